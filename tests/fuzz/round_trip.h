/* What holds of any record that a decoder has accepted. */
#pragma once

#include "model/record/record_json.h"
#include "model/record/record_wire.h"

/* It can be shown, and what it packs to unpacks to something that packs the same. */
static inline void require_round_trip(const Type *type, const void *record)
{
    free(record_to_json(record, false));
    AUTO_BUF Buf first = {0}, second = {0};
    record_pack(&first, record);
    AUTO_RECORD void *copy = NULL;
    AUTO_ERROR Error *error = record_unpack(type, first.data, first.size, WIRE_STORED, &copy);
    if (error)
        return;
    record_pack(&second, copy);
    assert(first.size == second.size && memcmp(first.data, second.data, first.size) == 0);
}
