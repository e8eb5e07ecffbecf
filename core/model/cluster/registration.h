/* One instance of a service, as the registry holds it. */
#pragma once

#include "model/record/record.h"

/* From best to worst. */
typedef enum {
    CHECK_PASSING,
    CHECK_WARNING,
    CHECK_CRITICAL
} CheckStatus;
extern const char *const check_status_names[];

typedef struct {
    Record record;
    /* What the node reports, with every ${...} filled in. */
    char *key; /* tells it from the allocation's others */
    char *name, *address, *datacenter;
    int64_t port;
    Strings tags;
    StringMap meta;
    int64_t weight;
    uint8_t status; /* CheckStatus: the worst of its checks' */

    /* What the servers add. */
    char *id, *namespace_name, *job_id;
    Id alloc_id, node_id;
    int64_t create_index, modify_index;
    size_t slot; /* its place in its service's entry, which may change while it is shared */
} Registration;
typedef VEC(Registration *) Registrations;

extern const Type registration_type;

/* Keeps `count` of the list, which borrows them. The same `key` keeps choosing the same ones while they last, and
 * different keys spread over all. */
void registrations_choose(Registrations *registrations, size_t count, const char *key);
/* Those of the lowest rank are the ones that it keeps. */
uint64_t registration_rank(const Registration *registration, const char *key);
