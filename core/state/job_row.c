/* A job's stored row. */
#include "state/job_row.h"

#include "model/cluster/reschedule.h"

/* clang-format off */
const Type submission_type = TYPE(Submission,
    FIELD(Submission, source, STRING, 1, "Source"),
    FIELD(Submission, format, STRING, 2, "Format"),
    FIELD(Submission, variables, STRING, 3, "Variables"),
    FIELD(Submission, variable_flags, STRING_MAP, 4, "VariableFlags"));

const Type job_version_type = TYPE(JobVersion,
    FIELD(JobVersion, job, RECORD, 1, NULL, .flags = FIELD_REQUIRED, .type = &job_type),
    FIELD(JobVersion, submission, RECORD, 2, NULL, .type = &submission_type),
    FIELD(JobVersion, stable, BOOL, 3, NULL),
    FIELD(JobVersion, tag, RECORD, 4, NULL, .type = &version_tag_type, .since = 2));

const Type scaling_event_type = TYPE(ScalingEvent,
    FIELD(ScalingEvent, time_ns, INT, 1, "Time"),
    FIELD(ScalingEvent, count, INT, 2, "Count"),
    FIELD(ScalingEvent, previous_count, INT, 3, "PreviousCount"),
    FIELD(ScalingEvent, create_index, INT, 4, "CreateIndex"),
    FIELD(ScalingEvent, message, STRING, 5, "Message"),
    FIELD(ScalingEvent, error, BOOL, 6, "Error"),
    FIELD(ScalingEvent, meta, VALUE, 7, "Meta"),
    FIELD(ScalingEvent, eval_id, ID, 8, "EvalID"));

const Type group_ledger_type = TYPE(GroupLedger,
    FIELD(GroupLedger, group, STRING, 1, NULL),
    FIELD(GroupLedger, finished_numbers, INTS, 2, NULL),
    FIELD(GroupLedger, finished_nodes, IDS, 3, NULL),
    FIELD(GroupLedger, complete, INT, 4, NULL),
    FIELD(GroupLedger, failed, INT, 5, NULL),
    FIELD(GroupLedger, lost, INT, 6, NULL),
    FIELD(GroupLedger, scalings, LIST, 7, NULL, .type = &scaling_event_type));

const Type job_row_type = TYPE(JobRow,
    FIELD(JobRow, versions, LIST, 1, NULL, .flags = FIELD_REQUIRED, .type = &job_version_type),
    FIELD(JobRow, work_revision, INT, 2, NULL),
    FIELD(JobRow, ledgers, LIST, 3, NULL, .type = &group_ledger_type),
    FIELD(JobRow, closed, BOOL, 4, NULL),
    FIELD(JobRow, last_launch_ns, INT, 5, NULL),
    FIELD(JobRow, collected_children, INT, 6, NULL),
    FIELD(JobRow, forced_index, INT, 7, NULL),
    FIELD(JobRow, awaited, STRINGS, 8, NULL, .since = 2),
    FIELD(JobRow, cancel_index, INT, 9, NULL, .since = 2),
    FIELD(JobRow, cancel_pending_index, INT, 10, NULL, .since = 2),
    FIELD(JobRow, rebalanced, IDS, 11, NULL, .since = 2));
/* clang-format on */

const JobVersion *job_row_version(const JobRow *row, int64_t version)
{
    VEC_EACH (each, &row->versions)
        if (each->job->version == version)
            return each;
    return NULL;
}

const JobVersion *job_row_revision(const JobRow *row, int64_t revision)
{
    VEC_EACH (each, &row->versions)
        if (each->job->revision == revision)
            return each;
    return NULL;
}

const JobVersion *job_row_stable_version(const JobRow *row)
{
    VEC_EACH (each, &row->versions)
        if (each->stable)
            return each;
    return NULL;
}

const JobVersion *job_row_tagged(const JobRow *row, const char *name)
{
    VEC_EACH (each, &row->versions)
        if (each->tag && text_equal(each->tag->name, name))
            return each;
    return NULL;
}

size_t job_row_count_tags(const JobRow *row)
{
    size_t count = 0;
    VEC_EACH (each, &row->versions)
        count += each->tag != NULL;
    return count;
}

/* Tagged versions do not count. */
static void trim_versions(JobRow *row, int64_t kept)
{
    const JobVersion *stable = job_row_stable_version(row);
    size_t tags = job_row_count_tags(row);
    for (size_t at = row->versions.count - 1; kept > 0 && at > 0 && (int64_t)(row->versions.count - tags) > kept;
         at--) {
        if (row->versions.items[at] == stable || row->versions.items[at]->tag)
            continue;
        record_unref(row->versions.items[at]);
        vec_remove(&row->versions, at);
    }
}

/* Keeps the ledgers of the groups that remain, without their finished work. */
static void start_afresh(JobRow *row, const Job *job)
{
    AUTO_RECORD_INDEX RecordIndex groups = {.list = &job->groups};
    for (size_t at = row->ledgers.count; at-- > 0;) {
        GroupLedger **ledger = &row->ledgers.items[at];
        if (record_index_find(&groups, (*ledger)->group)) {
            record_replace(ledger, record_clone(*ledger));
            vec_free(&(*ledger)->finished_numbers);
            vec_free(&(*ledger)->finished_nodes);
        } else {
            record_unref(row->ledgers.items[at]);
            vec_remove(&row->ledgers, at);
        }
    }
    row->work_revision = job->revision;
}

JobRow *job_row_next(const JobRow *row, Job *job, const VersionOptions *options)
{
    const Job *previous = job_row_job(row);
    job->version = previous ? previous->version + 1 : 0;
    job->create_index = previous ? previous->create_index : options->index;
    job->revision = job->modify_index = options->index;
    job->submit_time_ns = options->time_ns;
    job->status = JOB_UNSUBMITTED;
    job->outcome = JOB_UNDECIDED;
    job->stable = false; /* The row knows. */

    JobRow *next = row ? record_clone(row) : record_new(&job_row_type);
    JobVersion *version = record_new(&job_version_type);
    version->job = record_ref(job);
    version->submission = record_ref(options->submission);
    vec_insert(&next->versions, 0, version);
    trim_versions(next, options->versions_kept);
    next->closed = false;
    vec_free(&next->rebalanced);
    if (!options->only_scales)
        start_afresh(next, job);
    return next;
}

void job_inherit_parent(Job *job, const Job *present)
{
    text_set(&job->parent_id, present ? present->parent_id : NULL);
    text_set(&job->idempotency_token, present ? present->idempotency_token : NULL);
    job->dispatched = present && present->dispatched;
}

static const GroupLedger empty_ledger = {RECORD_OF(group_ledger_type)};

const GroupLedger *job_row_ledger(const JobRow *row, const char *group)
{
    const GroupLedger *ledger = row ? records_find(&row->ledgers, group) : NULL;
    return ledger ? ledger : &empty_ledger;
}

const GroupLedger *ledger_index_find(RecordIndex *ledgers, const char *group)
{
    const GroupLedger *ledger = record_index_find(ledgers, group);
    return ledger ? ledger : &empty_ledger;
}

GroupLedger *job_row_edit_ledger(JobRow *row, const char *group)
{
    for (size_t at = 0; at < row->ledgers.count; at++) {
        GroupLedger **ledger = &row->ledgers.items[at];
        if (!text_equal((*ledger)->group, group))
            continue;
        if ((*ledger)->record.references > 1)
            record_replace(ledger, record_clone(*ledger));
        return *ledger;
    }
    GroupLedger *ledger = records_add_new(&row->ledgers, &group_ledger_type);
    ledger->group = xstrdup(group);
    return ledger;
}

int64_t job_find_group(const Job *job, const Alloc *alloc)
{
    if (job == alloc->job)
        return alloc->group;
    /* Most new versions move their groups little. */
    return job ? records_position_near(&job->groups, alloc_group(alloc)->name, (size_t)alloc->group) : -1;
}

int64_t group_index_position(RecordIndex *groups, const Alloc *alloc)
{
    return groups->list == &alloc->job->groups ? alloc->group : record_index_position(groups, alloc_group(alloc)->name);
}

bool alloc_fills_slot(const Alloc *alloc, const JobRow *row)
{
    if (!row || alloc->desired != DESIRED_RUN || (alloc->history && id_is_set(alloc->history->next)))
        return false;
    const DisconnectStrategy *disconnect = alloc->status == CLIENT_UNKNOWN ? alloc_group(alloc)->disconnect : NULL;
    if ((alloc->canary || (disconnect && disconnect->replace)) && !job_is_per_node(alloc->job))
        return false;
    return !alloc_has_ended(alloc) || alloc->job_revision >= row->work_revision;
}

int64_t alloc_retry_time(const Alloc *alloc, const JobRow *row)
{
    return alloc->status == CLIENT_FAILED && alloc->ended_index < row->forced_index ? 0 : alloc_reschedule_time(alloc);
}
