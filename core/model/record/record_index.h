/* Finds records in a list by their first field, as records_find does, when the list may be long. */
#pragma once

#include "base/data/hash.h"
#include "model/record/record.h"

/* The position of the record with this key, or -1. The search spreads out from `near`. */
int64_t records_position_near(const void *list, const char *key, size_t near);

/* Set `list`, which may be NULL, and leave the rest zero. The list must not change while it is in use. */
typedef struct {
    const void *list;
    Hash by_key;
} RecordIndex;

/* The position in the list, or -1. */
int64_t record_index_position(RecordIndex *index, const char *key);
/* The record, or NULL. */
void *record_index_find(RecordIndex *index, const char *key);
void record_index_free(RecordIndex *index);
#define AUTO_RECORD_INDEX CLEANUP(record_index_free)
