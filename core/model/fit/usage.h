/* What is taken on a node, and whether one more allocation fits beside it. */
#pragma once

#include "model/fit/ports.h"

/* The lists are ascending and may repeat a number. A zeroed one is nothing. */
typedef struct {
    Amounts amounts;
    int64_t allocs;
    Ints ports; /* see port_key */
    Ints cores;
    Ints units;   /* see assigned_unit_key */
    Ints writers; /* see volume_writer_key */
} Usage;

/* Whether the allocation counts against its node. One that was told to stop does until it has. */
static inline bool alloc_holds_room(const Alloc *alloc)
{
    return !alloc_has_ended(alloc) && !(alloc->history && alloc->history->handed_over);
}

void usage_claim(Usage *usage, const Alloc *alloc);
void usage_release(Usage *usage, const Alloc *alloc);
Usage usage_copy(const Usage *usage);
/* About what a claim, a release or a copy costs: see demand_effort. */
int64_t usage_effort(const Usage *usage);
void usage_free(Usage *usage);
#define AUTO_USAGE CLEANUP(usage_free)

/* What a group asks of a node's room, worked out once for many nodes. Borrows the group. */
typedef struct {
    const Group *group;
    Amounts amounts; /* without the speed of its cores, which depends on the node */
    int64_t cores;
    int64_t device_rules;  /* its `device` blocks, with their constraints and affinities */
    int64_t device_weight; /* of those affinities together */
    PortWishes ports;
    bool ports_by_address; /* see port_is_free */
    bool picks;            /* it has ports, cores or devices, or writes to a volume */
} Demand;

Demand demand_of(const Group *group, bool ports_by_address);
void demand_free(Demand *demand);
Amounts demand_amounts(const Demand *demand, const Node *node);

typedef enum {
    SHORT_OF_CPU = 1 << 0,
    SHORT_OF_MEMORY = 1 << 1,
    SHORT_OF_DISK = 1 << 2,
    SHORT_OF_CORES = 1 << 3,
    SHORT_OF_STATIC_PORT = 1 << 4,
    SHORT_OF_DYNAMIC_PORTS = 1 << 5,
    SHORT_OF_DEVICES = 1 << 6,
    SHORT_OF_ALLOCS = 1 << 7,
    SHORT_OF_VOLUME = 1 << 8,
} Shortage;

static inline unsigned amounts_shortage(Amounts wanted, Amounts used, Amounts capacity)
{
    return (wanted.cpu_mhz > capacity.cpu_mhz - used.cpu_mhz ? SHORT_OF_CPU : 0U) |
           (wanted.memory_mb > capacity.memory_mb - used.memory_mb ? SHORT_OF_MEMORY : 0U) |
           (wanted.disk_mb > capacity.disk_mb - used.disk_mb ? SHORT_OF_DISK : 0U);
}

/* Every Shortage that keeps the demand off the node; 0 if it fits. */
unsigned demand_shortage(const Demand *demand, const Node *node, const Usage *usage);
/* About what that test costs for a demand that `picks`, where a look at a node's CPU and memory costs 1. */
int64_t demand_effort(const Demand *demand, const Node *node, const Usage *usage);
/* From -1 to 1, for a demand that fits and has a `device_weight`. It costs as much again. */
double demand_device_affinity(const Demand *demand, const Node *node, const Usage *usage);
/* Picks ports, cores and devices for a demand that fits. NULL if it has none. */
Assignment *demand_assign(const Demand *demand, const Node *node, const Usage *usage, Random *random);
/* Every Shortage of an allocation whose picks are made. */
unsigned alloc_shortage(const Alloc *alloc, const Node *node, const Usage *usage, bool ports_by_address);
/* Says by how much a node has shrunk below what runs on it; NULL if it has not. The caller frees it. */
char *usage_excess(const Usage *usage, Amounts capacity);
/* The name of the first in a set of shortages. */
const char *shortage_name(unsigned shortages);
