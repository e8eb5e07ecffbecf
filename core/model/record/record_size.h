/* How large a record is, with all that it holds. Each walk over it costs about as much. */
#pragma once

#include "model/record/record.h"

typedef struct {
    size_t records;
    size_t entries; /* of lists, maps and value trees */
    size_t bytes;   /* of texts */
} RecordSize;

static inline bool record_size_exceeds(RecordSize size, RecordSize limit)
{
    return size.records > limit.records || size.entries > limit.entries || size.bytes > limit.bytes;
}

/* Adds the record, which may be NULL, to `size`. It may stop once that exceeds the limit. */
void record_measure(const void *record, RecordSize limit, RecordSize *size);
