/* Simulated nodes. They speak to the servers through the client's own uplink, and start no task. */
#pragma once

#include <uv.h>

#include "base/data/hash.h"
#include "base/data/id.h"
#include "base/data/text.h"

typedef struct {
    uv_loop_t *loop;
    Strings servers;
    int64_t nodes, cpu_mhz, memory_mb;
    int64_t first;  /* the number in the first one's name */
    bool unlike;    /* no two have the same resources or facts */
    bool runs;      /* allocations are reported running, and batch ones then complete */
    int64_t run_ms; /* in between */
    int64_t started, joined;
    Hash jobs; /* that any node has unpacked, by their bytes */
} Fleet;

/* Starts the next node. Each one that joins starts another, and the last prints "ready". */
void fleet_add_node(Fleet *fleet);
