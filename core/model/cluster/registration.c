/* The field table of a registration, and the choice among several. */
#include "model/cluster/registration.h"

#include "base/data/hash.h"

const char *const check_status_names[] = {"passing", "warning", "critical", NULL};

/* clang-format off */
const Type registration_type = TYPE(Registration,
    FIELD(Registration, key, STRING, 1, NULL),
    FIELD(Registration, id, STRING, 0, "ID"),
    FIELD(Registration, name, STRING, 2, "ServiceName"),
    FIELD(Registration, namespace_name, STRING, 0, "Namespace"),
    FIELD(Registration, node_id, ID, 0, "NodeID"),
    FIELD(Registration, datacenter, STRING, 3, "Datacenter"),
    FIELD(Registration, job_id, STRING, 0, "JobID"),
    FIELD(Registration, alloc_id, ID, 0, "AllocID"),
    FIELD(Registration, tags, STRINGS, 4, "Tags", .flags = FIELD_NEVER_NULL),
    FIELD(Registration, address, STRING, 5, "Address"),
    FIELD(Registration, port, INT, 6, "Port"),
    FIELD(Registration, meta, STRING_MAP, 7, "Meta"),
    FIELD(Registration, weight, INT, 8, "Weight"),
    FIELD(Registration, status, ENUM, 9, "Status", .names = check_status_names),
    FIELD(Registration, create_index, INT, 0, "CreateIndex"),
    FIELD(Registration, modify_index, INT, 0, "ModifyIndex"));
/* clang-format on */

typedef struct {
    uint64_t score;
    Registration *registration;
} Candidate;

static int compare_candidates(const void *a, const void *b)
{
    return COMPARE(((const Candidate *)a)->score, ((const Candidate *)b)->score);
}

/* Rendezvous hashing. */
uint64_t registration_rank(const Registration *registration, const char *key)
{
    AUTO_FREE char *pair = xasprintf("%s %s", text_or_empty(key), registration->id);
    return random_next(&(Random){hash_bytes(pair, strlen(pair))});
}

void registrations_choose(Registrations *registrations, size_t count, const char *key)
{
    AUTO_VEC VEC(Candidate) candidates = {0};
    VEC_EACH (each, registrations)
        vec_push(&candidates, (Candidate){registration_rank(each, key), each});
    vec_sort(&candidates, compare_candidates);
    registrations->count = MIN(count, candidates.count);
    for (size_t at = 0; at < registrations->count; at++)
        registrations->items[at] = candidates.items[at].registration;
}
