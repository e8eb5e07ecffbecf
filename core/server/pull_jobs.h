/* The jobs that go to a node with its allocations. Each has only the groups that those belong to, or a job's traffic
 * would grow with its groups times its nodes. */
#pragma once

#include "model/cluster/protocol.h"

/* Jobs as they were last packed, since one goes to many nodes at about the same time. A zeroed one is empty. */
typedef struct {
    Hash by_key; /* the revision, and the groups' positions */
    size_t bytes;
} PackedJobs;

/* Empties it. */
void packed_jobs_free(PackedJobs *packed);

/* Adds the first of the allocations to the reply, with their jobs: as many as one piece holds. */
void pull_reply_fill(PullReply *reply, const Allocs *due, PackedJobs *packed);
