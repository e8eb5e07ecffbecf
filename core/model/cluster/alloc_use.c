/* The field tables of what a node has measured. */
#include "model/cluster/alloc_use.h"

/* clang-format off */
const Type alloc_use_type = TYPE(AllocUse,
    FIELD(AllocUse, id, ID, 0, "ID"),
    FIELD(AllocUse, cpu_mhz, INT, 0, "CPU"),
    FIELD(AllocUse, memory_bytes, INT, 0, "MemoryBytes"));

const Type node_use_type = TYPE(NodeUse,
    FIELD(NodeUse, allocs, LIST, 0, "Allocations", .type = &alloc_use_type));
/* clang-format on */
