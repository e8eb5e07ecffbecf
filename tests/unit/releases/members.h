/* Puts "Struct.member" in the place of each field's JSON name. Many fields have no name of their own, and two such of
 * one kind could swap their numbers unseen. */
#pragma once

#include "model/record/record.h"

#undef FIELD
#define FIELD(Struct, member, KIND, number, json_name, ...)                                                            \
    {                                                                                                                  \
        .wire = (number), .kind = FIELD_##KIND, .json = #Struct "." #member, __VA_ARGS__                               \
    }
