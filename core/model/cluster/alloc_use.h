/* What a node has just measured of its allocations. It travels as JSON, and is never stored. */
#pragma once

#include "model/record/record.h"

typedef struct {
    Record record;
    Id id;
    int64_t cpu_mhz, memory_bytes;
} AllocUse;

typedef struct {
    Record record;
    VEC(AllocUse *) allocs;
} NodeUse;

extern const Type alloc_use_type, node_use_type;
