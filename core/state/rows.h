/* Writing rows. Private to this folder: these keep every index in step and tell the observers. */
#pragma once

#include "state/registry.h"

typedef struct {
    const Type *type;
    const TreeOrder *order;
    int64_t since; /* the cluster version that brought it, unless that is the first */
} TableKind;
extern const TableKind table_kinds[TABLE_COUNT];

/* Takes over the caller's reference. */
void state_put(State *state, Table table, void *row);
/* Indexes a new row that the caller put straight in its table. */
void state_index_new(State *state, Table table, const void *row);
/* Removes a row that is in the table. */
void state_remove(State *state, Table table, const void *row);

/* Each keeps one index in step with a change, and fills in the entries that the change names. */
void index_job(State *state, Change *change);
void index_eval(State *state, Change *change);
void index_deployment(State *state, Change *change);
void index_alloc_by_job(State *state, Change *change);
void index_token(State *state, const Change *change);
void index_node(State *state, Change *change);
void index_alloc_by_node(State *state, Change *change);
void index_services(State *state, const Change *change);
void index_scaling_policies(State *state, const Change *change);
void index_volume(State *state, Change *change);
void index_claim(State *state, const Change *change);
/* For a state that comes from a backup: a deletion in it may have failed since, and the volume be in use again. */
void call_off_deletions(State *state);

NamespaceEntry *namespace_entry_for(State *state, const char *name);
/* These free an entry that nothing refers to any more. */
void job_entry_drop_if_empty(State *state, JobEntry *entry);
void node_entry_drop_if_empty(State *state, NodeEntry *entry);

void job_entry_free(JobEntry *entry);
void node_entry_free(NodeEntry *entry);
void service_entry_free(ServiceEntry *entry);
void state_free_entries(State *state);
