/* Writes and reads snapshots. */
#include "state/snapshot.h"

#include <inttypes.h>

#include "base/data/text.h"
#include "base/os/huge_pages.h"
#include "model/record/record_wire.h"
#include "state/apply.h"

enum {
    PIECE_BYTES = 256 << 10,
    ROWS_PER_STEP = 1024,
    ALLOCS_PER_BATCH = 32,
};

typedef struct {
    Record record;
    int64_t format, index, time_ns, plan_index;
    Ints row_counts, table_indexes; /* by Table */
    /* Versions that allocations still refer to and jobs no longer keep. They come before the allocations. */
    int64_t orphan_versions;
    int64_t index_offset;
    /* The removed_index of each node, in the table's order. Without it, each node would be sent all of its work anew.
     */
    Ints removal_indexes;
    ClockSteps clock_steps;
    bool shares_parts; /* see is_shared_part */
} Header;

/* clang-format off */
static const Type header_type = TYPE(Header,
    FIELD(Header, format, INT, 1, NULL),
    FIELD(Header, index, INT, 2, NULL),
    FIELD(Header, time_ns, INT, 3, NULL),
    FIELD(Header, plan_index, INT, 4, NULL),
    FIELD(Header, row_counts, INTS, 5, NULL),
    FIELD(Header, table_indexes, INTS, 6, NULL),
    FIELD(Header, orphan_versions, INT, 7, NULL),
    FIELD(Header, index_offset, INT, 8, NULL),
    FIELD(Header, removal_indexes, INTS, 9, NULL),
    FIELD(Header, clock_steps, LIST, 10, NULL, .since = 2, .type = &clock_step_type),
    FIELD(Header, shares_parts, BOOL, 11, NULL, .since = 2));
/* clang-format on */

/* A child has its parent's groups, and a version that scales or stops a job has the tasks and the source of the one
 * before. A gang's members share their list of hosts. They are written once. This choice is part of the format. */
static bool is_shared_part(const Type *owner, const Field *field)
{
    return owner == &job_type || field->type == &task_type || field->type == &submission_type ||
           field->type == &gang_type;
}

static Sharing *if_used(Sharing *sharing)
{
    return sharing->may_share ? sharing : NULL;
}

struct Snapshot {
    Header *header;
    Tree tables[TABLE_COUNT];
};

Snapshot *snapshot_pin(const State *state)
{
    Snapshot *snapshot = NEW(Snapshot);
    Header *header = snapshot->header = record_new(&header_type);
    header->format = SNAPSHOT_FORMAT;
    header->index = state->index;
    header->time_ns = state->time_ns;
    header->plan_index = state->plan_index;
    header->index_offset = state->index_offset;
    VEC_EACH (step, &state->clock_steps)
        vec_push(&header->clock_steps, record_ref(step));
    for (Table table = 0; table < TABLE_COUNT; table++) {
        snapshot->tables[table] = tree_pin(&state->tables[table]);
        vec_push(&header->row_counts, (int64_t)state->tables[table].count);
        vec_push(&header->table_indexes, state->table_index[table]);
    }
    TREE_EACH (Node, node, &state->tables[TABLE_NODES])
        vec_push(&header->removal_indexes, state_node_entry(state, node->id)->removed_index);
    return snapshot;
}

void snapshot_free(Snapshot *snapshot)
{
    if (!snapshot)
        return;
    for (Table table = 0; table < TABLE_COUNT; table++)
        tree_free(&snapshot->tables[table]);
    record_unref(snapshot->header);
    free(snapshot);
}

void snapshot_free_later(Snapshot *snapshot, uv_loop_t *loop)
{
    for (Table table = 0; snapshot && table < TABLE_COUNT; table++)
        tree_free_later(loop, &snapshot->tables[table]);
    snapshot_free(snapshot);
}

/* Returns whether the revision was new. */
static bool remember(Hash *by_revision, Job *job)
{
    return !hash_put(by_revision, &job->revision, sizeof job->revision, job);
}

static void remember_kept(Hash *by_revision, const Tree *jobs)
{
    TREE_EACH (JobRow, row, jobs)
        VEC_EACH (version, &row->versions)
            if (!version->job->stop)
                remember(by_revision, version->job);
}

/* Borrows them. */
static Jobs find_orphans(const Snapshot *snapshot)
{
    AUTO_HASH Hash known = {0};
    remember_kept(&known, &snapshot->tables[TABLE_JOBS]);
    Jobs orphans = {0};
    TREE_EACH (Alloc, alloc, &snapshot->tables[TABLE_ALLOCS])
        if (remember(&known, alloc->job))
            vec_push(&orphans, alloc->job);
    return orphans;
}

typedef struct {
    void (*write)(void *context, const void *data, size_t size);
    void *context;
    int64_t version; /* the cluster's: any of its servers may be sent this */
    Sharing sharing;
    Buf piece;
} Writer;

static void write_row(Writer *writer, const void *row)
{
    record_pack_shared(&writer->piece, row, writer->version, if_used(&writer->sharing));
    if (writer->piece.size >= PIECE_BYTES) {
        writer->write(writer->context, writer->piece.data, writer->piece.size);
        buf_resize(&writer->piece, 0);
    }
}

/* Their parts lie anywhere in memory, so those of several are asked for together. */
static void write_allocs(Writer *writer, const Tree *allocs)
{
    TreeCursor cursor;
    for (const Alloc *next = tree_seek(allocs, NULL, &cursor); next;) {
        const Alloc *batch[ALLOCS_PER_BATCH];
        size_t count = 0;
        for (; next && count < COUNT_OF(batch); next = tree_next(&cursor)) {
            batch[count++] = next;
            prefetch(next->report, sizeof(AllocReport));
            prefetch(next->history, sizeof(AllocHistory));
            prefetch(next->assignment, sizeof(Assignment));
        }
        for (size_t at = 0; at < count; at++)
            if (batch[at]->report)
                prefetch(batch[at]->report->tasks.data, batch[at]->report->tasks.size);
        for (size_t at = 0; at < count; at++)
            write_row(writer, batch[at]);
    }
}

void snapshot_encode(const Snapshot *snapshot, void (*write)(void *context, const void *data, size_t size),
                     void *context)
{
    AUTO_VEC Jobs orphans = find_orphans(snapshot);
    Header header = *snapshot->header;
    header.orphan_versions = (int64_t)orphans.count;
    const Cluster *cluster = tree_first(&snapshot->tables[TABLE_CLUSTER]);
    Writer writer = {write, context, .version = cluster ? cluster->version : FIRST_CLUSTER_VERSION};
    header.shares_parts = writer.version >= record_field_at(&header, &header.shares_parts)->since;
    writer.sharing.may_share = header.shares_parts ? is_shared_part : NULL;
    /* An older server refuses a table that it does not know, even an empty one. */
    while (table_kinds[header.row_counts.count - 1].since > writer.version)
        header.table_indexes.count = --header.row_counts.count;
    write_row(&writer, &header);
    for (Table table = 0; table < header.row_counts.count; table++) {
        if (table == TABLE_ALLOCS) {
            VEC_EACH (job, &orphans)
                write_row(&writer, job);
            write_allocs(&writer, &snapshot->tables[table]);
        } else {
            TREE_EACH (void, row, &snapshot->tables[table])
                write_row(&writer, row);
        }
    }
    write(context, writer.piece.data, writer.piece.size);
    buf_free(&writer.piece);
    sharing_free(&writer.sharing);
}

typedef struct {
    const void *data;
    size_t size, offset, rows;
    Sharing sharing;
} Reader;

/* An empty text is not written, so the next snapshot would lack it. */
static bool both_given(const char *first, const char *second)
{
    return !text_is_empty(first) && !text_is_empty(second);
}

static bool job_is_whole(const Job *job)
{
    bool whole = both_given(job->id, job->namespace_name) && !text_is_empty(job->node_pool);
    VEC_EACH (group, &job->groups) {
        whole = whole && !text_is_empty(group->name) && group->disk && group->restart;
        VEC_EACH (task, &group->tasks)
            whole = whole && both_given(task->name, task->driver) && task->resources && task->restart && task->logs;
    }
    return whole;
}

/* Whether it has what the indexes count on, as any that came through the API does. */
static bool is_whole(const void *record)
{
    const Type *type = record_type(record);
    if (type == &job_row_type)
        VEC_EACH (version, &((const JobRow *)record)->versions)
            if (!job_is_whole(version->job))
                return false;
    if (type == &eval_type)
        return both_given(((const Eval *)record)->namespace_name, ((const Eval *)record)->job_id);
    if (type == &volume_type)
        return both_given(((const Volume *)record)->namespace_name, ((const Volume *)record)->name);
    if (type == &variable_type)
        return both_given(((const Variable *)record)->namespace_name, ((const Variable *)record)->path);
    return type != &job_type || job_is_whole(record);
}

static Error *read_next(Reader *reader, const Type *type, void *record)
{
    if (++reader->rows % ROWS_PER_STEP == 0)
        memory_follow_growth(true);
    AUTO_RECORD void *read = NULL;
    TRY(record_unpack_shared(type, reader->data, reader->size, &reader->offset, if_used(&reader->sharing), &read));
    if (!is_whole(read))
        return error_new(ERROR_INVALID, "a %s in it lacks a part that each must have", type->name);
    *(void **)record = TAKE(read);
    return NULL;
}

static Error *read_table(Reader *reader, const Header *header, Table table, State *state)
{
    for (int64_t left = header->row_counts.items[table]; left > 0; left--) {
        void *row;
        TRY(read_next(reader, table_kinds[table].type, &row));
        state_put(state, table, row);
    }
    return NULL;
}

/* Lists of allocations, by their job's revision. */
static void batches_free(Hash *batches)
{
    HASH_EACH (slot, batches) {
        vec_free((Allocs *)slot->value);
        free(slot->value);
    }
    hash_free(batches);
}

static Error *add_alloc(Reader *reader, State *state, Hash *batches)
{
    Alloc *alloc;
    TRY(read_next(reader, &alloc_type, &alloc));
    AUTO_RECORD Alloc *twin = tree_exchange(&state->tables[TABLE_ALLOCS], alloc);
    if (twin)
        return error_new(ERROR_INVALID, "it has allocation %s twice", ID_TEXT(twin->id));
    Allocs *batch = hash_get(batches, &alloc->job_revision, sizeof alloc->job_revision);
    if (!batch)
        hash_put(batches, &alloc->job_revision, sizeof alloc->job_revision, batch = NEW(Allocs));
    vec_push(batch, alloc);
    return NULL;
}

/* They come by id, and are indexed by job, so that each job is fetched into the cache once. */
static Error *read_allocs(Reader *reader, const Header *header, State *state)
{
    AUTO_RECORDS Jobs orphans = {0};
    AUTO_HASH Hash versions = {0};
    remember_kept(&versions, &state->tables[TABLE_JOBS]);
    while ((int64_t)orphans.count < header->orphan_versions) {
        Job *job;
        TRY(read_next(reader, &job_type, &job));
        vec_push(&orphans, job);
        remember(&versions, job);
    }
    CLEANUP(batches_free) Hash batches = {0};
    for (int64_t left = header->row_counts.items[TABLE_ALLOCS]; left > 0; left--)
        TRY(add_alloc(reader, state, &batches));
    AUTO_VEC Allocs awaiting = {0};
    HASH_EACH (slot, &batches) {
        const Allocs *batch = slot->value;
        const Job *job = hash_get(&versions, hash_key(slot).bytes, hash_key(slot).size);
        for (size_t at = 0; at < batch->count; at++) {
            alloc_prefetch(batch, at);
            __builtin_prefetch(batch->items[MIN(at + ALLOCS_AHEAD / 2, batch->count - 1)]->report);
            TRY(alloc_link_job(batch->items[at], job));
            if (alloc_history(batch->items[at])->awaits_quota)
                vec_push(&awaiting, batch->items[at]);
            else
                state_index_new(state, TABLE_ALLOCS, batch->items[at]);
        }
    }
    /* Their charge depends on another allocation, which has its job by now. */
    VEC_EACH (alloc, &awaiting)
        state_index_new(state, TABLE_ALLOCS, alloc);
    return NULL;
}

/* Before the allocations, each of which can only raise its node's desired_index. */
static Error *read_nodes(Reader *reader, const Header *header, State *state)
{
    TRY(read_table(reader, header, TABLE_NODES, state));
    size_t at = 0;
    TREE_EACH (Node, node, &state->tables[TABLE_NODES]) {
        NodeEntry *entry = state_node_entry(state, node->id);
        if (at < header->removal_indexes.count)
            entry->desired_index = entry->removed_index = header->removal_indexes.items[at++];
    }
    return NULL;
}

static Error *read_rows(Reader *reader, const Header *header, Table table, State *state)
{
    if (table == TABLE_NODES)
        return read_nodes(reader, header, state);
    return table == TABLE_ALLOCS ? read_allocs(reader, header, state) : read_table(reader, header, table, state);
}

/* The format is read first, leniently, so that a newer one is refused by its number. */
static Error *read_header(Reader *reader, Header **header)
{
    AUTO_RECORD Header *lenient = NULL;
    size_t offset = reader->offset;
    TRY(record_unpack_next(&header_type, reader->data, reader->size, &offset, WIRE_MESSAGE, &lenient));
    if (lenient->format != SNAPSHOT_FORMAT)
        return error_new(ERROR_UNSUPPORTED, "its format is %" PRId64 ", and orch " ORCH_VERSION " reads format %d",
                         lenient->format, SNAPSHOT_FORMAT);
    return record_unpack_next(&header_type, reader->data, reader->size, &reader->offset, WIRE_STORED, header);
}

Error *snapshot_cluster_version(const void *data, size_t size, int64_t *version)
{
    Reader reader = {data, .size = size};
    AUTO_RECORD Header *header = NULL;
    AUTO_RECORD Cluster *cluster = NULL;
    TRY(read_header(&reader, &header));
    if (header->row_counts.count && header->row_counts.items[TABLE_CLUSTER])
        TRY(read_next(&reader, &cluster_type, &cluster));
    *version = cluster ? cluster->version : FIRST_CLUSTER_VERSION;
    return NULL;
}

/* The state's index may be set already, to the least that it should have. */
static Error *read_all(Reader *reader, State *state)
{
    AUTO_RECORD Header *header = NULL;
    TRY(read_header(reader, &header));
    if (header->row_counts.count > TABLE_COUNT || header->table_indexes.count != header->row_counts.count)
        return error_new(ERROR_UNSUPPORTED, "it has %zu tables, and orch " ORCH_VERSION " knows %d",
                         header->row_counts.count, TABLE_COUNT);
    reader->sharing.may_share = header->shares_parts ? is_shared_part : NULL;
    state->index = MAX(state->index, header->index + (state->index > 0));
    state->index_offset = header->index_offset;
    state->time_ns = header->time_ns;
    VEC_EACH (step, &header->clock_steps)
        vec_push(&state->clock_steps, record_ref(step));
    state->plan_index = header->plan_index;
    for (Table table = 0; table < header->row_counts.count; table++)
        TRY(read_rows(reader, header, table, state));
    for (Table table = 0; table < header->row_counts.count; table++)
        state->table_index[table] = header->table_indexes.items[table];
    state->services_index = state->scaling_index = state->restored_index = state->index;
    const Cluster *cluster = state_cluster(state);
    if (cluster && cluster->version > CLUSTER_VERSION)
        return error_new(ERROR_UNSUPPORTED,
                         "its cluster is at version %" PRId64 ", and orch " ORCH_VERSION " knows only %d",
                         cluster->version, CLUSTER_VERSION);
    return reader->offset == reader->size ? NULL : error_new(ERROR_INVALID, "stray bytes follow its last row");
}

Error *snapshot_read(const void *data, size_t size, State *state)
{
    Reader reader = {data, .size = size};
    Error *error = read_all(&reader, state);
    sharing_free(&reader.sharing);
    return error_wrap(error, "cannot restore the snapshot");
}

/* Leaves the former state in `read`. */
static void take_over(State *state, State *read)
{
    AUTO_VEC VEC(Observation) warned = {0};
    VEC_EACH (each, &state->observers)
        if (each.observer->restoring)
            vec_push(&warned, each);
    VEC_EACH (each, &warned)
        each.observer->restoring(each.context);
    State former = *state;
    *state = *read;
    state->observers = former.observers;
    former.observers = read->observers;
    *read = former;
    VEC_EACH (each, &state->observers)
        if (each.observer->restored)
            each.observer->restored(each.context);
}

Error *state_restore(State *state, const void *data, size_t size)
{
    AUTO_STATE State *read = state_new();
    TRY(snapshot_read(data, size, read));
    take_over(state, read);
    return NULL;
}

Error *restore_read(const Restore *command, int64_t index, State **restored)
{
    AUTO_STATE State *read = state_new();
    read->index = MAX(index, command->least_index);
    TRY(snapshot_read(command->snapshot.data, command->snapshot.size, read));
    *restored = TAKE(read);
    return NULL;
}

Error *restore_finish(State *state, const Restore *command, State *read, Outcome *outcome)
{
    if (!state_cluster(read))
        return error_new(ERROR_INVALID, "the snapshot is of a cluster that had not started");
    read->index_offset = state->index_offset + read->index - state->index;
    read->plan_index = outcome->index = read->index;
    read->time_ns = state->time_ns;
    for (Table table = 0; table < TABLE_COUNT; table++)
        read->table_index[table] = read->index;

    Cluster *cluster = record_clone(state_cluster(state));
    cluster->epoch = command->epoch;
    record_replace(&cluster->scheduler, record_ref(state_cluster(read)->scheduler));
    /* The keys go with the variables that are under them. */
    records_free(&cluster->root_keys);
    VEC_EACH (key, &state_cluster(read)->root_keys)
        vec_push(&cluster->root_keys, record_ref(key));
    vec_free(&cluster->removed_keys);
    VEC_EACH (id, &state_cluster(read)->removed_keys)
        vec_push(&cluster->removed_keys, id);
    state_put(read, TABLE_CLUSTER, cluster);
    call_off_deletions(read);
    take_over(state, read);
    return NULL;
}

Error *apply_restore(State *state, Restore *command, Outcome *outcome)
{
    AUTO_STATE State *read = NULL;
    TRY(restore_read(command, state->index, &read));
    return restore_finish(state, command, read, outcome);
}
