/* A variable: secret items under a path. The state holds them only encrypted. */
#pragma once

#include "model/record/record.h"

typedef struct {
    Record record;
    char *namespace_name, *path;
    Id key_id;
    Buf sealed; /* the nonce, the encrypted items and the tag */
    int64_t create_time_ns, modify_time_ns, create_index, modify_index;
} Variable;

extern const Type variable_type;

/* 0 for NULL. */
static inline int64_t variable_bytes(const Variable *variable)
{
    return variable ? (int64_t)variable->sealed.size : 0;
}

MUST_USE Error *variable_validate(const char *path, const StringMap *items);
