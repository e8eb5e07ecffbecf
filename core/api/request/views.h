/* Rows as the API shows them: with what the state derives or holds elsewhere, under the names that Nomad's clients
 * expect. A view is a record on the stack that borrows all it shows. */
#pragma once

#include "model/record/record_json.h"
#include "state/state.h"

typedef struct {
    Job job; /* with its status */
    const JobEntry *entry;
} JobView;

typedef struct {
    Alloc alloc;
    const Node *node; /* may be NULL */
    char *namespace_name, *job_id, *group_name, *node_name, *description;
    int64_t job_version;
    uint8_t job_kind;
    AllocHistory history;
    Id followup_eval, deployment;
} AllocView;

typedef struct {
    Node node;
    const NodeEntry *entry; /* may be NULL */
    char *address, *version, *status;
    bool drain;
} NodeView;

/* The short forms, for lists. The views' own tables are the full forms. */
extern const Type job_stub_type, alloc_stub_type, node_stub_type, volume_stub_type, alloc_view_type, node_view_type;
/* What lists add to the short forms on request. */
extern const Type job_meta_type, alloc_resources_type, node_resources_type, node_os_type;

/* `entry` may be NULL, for a job that is purged. */
JobView job_view(const JobEntry *entry, const Job *job);
AllocView alloc_view(const State *state, const Alloc *alloc);
NodeView node_view(const State *state, const Node *node);
/* With the state that its operation and its node give it. */
Volume volume_view(const State *state, const Volume *volume);

/* How many units of one of its devices a node's allocations hold. Their ids are added to `ids`, unless that is NULL. */
int64_t node_units_held(const NodeEntry *entry, const NodeDevice *device, Strings *ids);

/* For an entry that has a job. */
void job_write_summary(JsonWriter *json, const JobEntry *entry);

typedef union {
    JobView job;
    AllocView alloc;
    NodeView node;
    Volume volume;
} RowView;

/* The row itself, or its view in `view`. A job's status and summary are not in its row, so it is shown as it is now:
 * NULL if it has gone since. */
const void *row_view(const State *state, Table table, const void *row, RowView *view);
