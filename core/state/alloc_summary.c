/* Sums up an allocation for the history. */
#include "state/alloc_summary.h"

enum {
    NO_EXIT_CODE = -1,
    LONGEST_REASON = 160,
};

static const char *const outcome_names[] = {"complete", "failed", "lost", "stopped", "preempted", NULL};

/* clang-format off */
const Type alloc_summary_type = TYPE(AllocSummary,
    FIELD(AllocSummary, namespace_name, STRING, 1, "Namespace", .since = 2),
    FIELD(AllocSummary, job_id, STRING, 2, "JobID", .since = 2),
    FIELD(AllocSummary, parent_id, STRING, 3, "ParentID", .since = 2),
    FIELD(AllocSummary, job_version, INT, 4, "JobVersion", .since = 2),
    FIELD(AllocSummary, kind, ENUM, 5, "Type", .since = 2, .names = job_kind_names),
    FIELD(AllocSummary, priority, INT, 6, "Priority", .since = 2),
    FIELD(AllocSummary, group, STRING, 7, "TaskGroup", .since = 2),
    FIELD(AllocSummary, number, INT, 8, "Index", .since = 2),
    FIELD(AllocSummary, submitter, STRING, 9, "Submitter", .since = 2),
    FIELD(AllocSummary, node_id, ID, 10, "NodeID", .since = 2),
    FIELD(AllocSummary, node_name, STRING, 11, "NodeName", .since = 2),
    FIELD(AllocSummary, node_pool, STRING, 12, "NodePool", .since = 2),
    FIELD(AllocSummary, submitted_ns, TIME, 13, "SubmittedAt", .since = 2),
    FIELD(AllocSummary, started_ns, TIME, 14, "StartedAt", .since = 2),
    FIELD(AllocSummary, ended_ns, TIME, 15, "EndedAt", .since = 2),
    FIELD(AllocSummary, outcome, ENUM, 16, "Outcome", .since = 2, .names = outcome_names),
    FIELD(AllocSummary, exit_code, INT, 17, "ExitCode", .since = 2),
    FIELD(AllocSummary, signal, INT, 18, "Signal", .since = 2),
    FIELD(AllocSummary, out_of_memory, BOOL, 19, "OOMKilled", .since = 2),
    FIELD(AllocSummary, timed_out, BOOL, 20, "TimedOut", .since = 2),
    FIELD(AllocSummary, reason, STRING, 21, "Reason", .since = 2),
    FIELD(AllocSummary, restarts, INT, 22, "Restarts", .since = 2),
    FIELD(AllocSummary, cpu_mhz, INT, 23, "CPU", .since = 2),
    FIELD(AllocSummary, cores, INT, 24, "Cores", .since = 2),
    FIELD(AllocSummary, memory_mb, INT, 25, "MemoryMB", .since = 2),
    FIELD(AllocSummary, devices, INT_MAP, 26, "Devices", .since = 2),
    FIELD(AllocSummary, cpu_time_ns, INT, 27, NULL, .since = 2),
    FIELD(AllocSummary, peak_memory_bytes, INT, 28, "MeasuredPeakMemoryBytes", .since = 2));

const Type usage_total_type = TYPE(UsageTotal,
    FIELD(UsageTotal, day, INT, 1, NULL, .since = 2),
    FIELD(UsageTotal, namespace_name, STRING, 2, NULL, .since = 2),
    FIELD(UsageTotal, job_id, STRING, 3, NULL, .since = 2),
    FIELD(UsageTotal, submitter, STRING, 4, NULL, .since = 2),
    FIELD(UsageTotal, day_start_ns, INT, 5, NULL, .since = 2),
    FIELD(UsageTotal, job_totals, INT, 6, NULL, .since = 2),
    FIELD(UsageTotal, run_ms, INT, 7, NULL, .since = 2),
    FIELD(UsageTotal, cpu_mhz_ms, INT, 8, NULL, .since = 2),
    FIELD(UsageTotal, core_ms, INT, 9, NULL, .since = 2),
    FIELD(UsageTotal, memory_mb_ms, INT, 10, NULL, .since = 2),
    FIELD(UsageTotal, device_ms, INT_MAP, 11, NULL, .since = 2),
    FIELD(UsageTotal, ended, INT, 12, NULL, .since = 2),
    FIELD(UsageTotal, failed, INT, 13, NULL, .since = 2),
    FIELD(UsageTotal, cpu_time_ms, INT, 14, NULL, .since = 2));
/* clang-format on */

static AllocOutcome outcome_of(const Alloc *alloc)
{
    if (alloc->status == CLIENT_LOST)
        return ENDED_LOST;
    if (alloc->status == CLIENT_FAILED)
        return ENDED_FAILED;
    return alloc->desired == DESIRED_EVICT  ? ENDED_PREEMPTED
           : alloc->desired == DESIRED_STOP ? ENDED_STOPPED
                                            : ENDED_COMPLETE;
}

/* The first that failed, or else the first main task. NULL if none was reported. */
static const TaskState *deciding_task(const Alloc *alloc, const TaskStates *states)
{
    const TaskState *first = NULL;
    VEC_EACH (task, &states->tasks)
        if (task->failed && (!first || task->finished_ns < first->finished_ns))
            first = task;
    if (first)
        return first;
    VEC_EACH (task, &alloc_group(alloc)->tasks)
        if (!task->lifecycle)
            return records_find(&states->tasks, task->name);
    return NULL;
}

static char *shortened(const char *text)
{
    size_t length = strnlen(text_or_empty(text), LONGEST_REASON);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    return length ? xmemdup(text, length) : NULL;
}

static bool explains_failure(const TaskEvent *event)
{
    /* That there is no restart follows from what went before. */
    return !text_equal(event->type, "Not Restarting") &&
           (event->fails_task || strstr(text_or_empty(event->type), "Fail") || text_equal(event->type, "Terminated"));
}

static void describe_outcome(AllocSummary *summary, const Alloc *alloc, const TaskStates *states)
{
    const TaskState *task = deciding_task(alloc, states);
    const TaskEvent *exit = NULL, *cause = NULL;
    for (size_t at = 0; task && at < task->events.count; at++) {
        const TaskEvent *event = task->events.items[at];
        if (text_equal(event->type, "Started"))
            exit = cause = NULL;
        if (text_equal(event->type, "Terminated"))
            exit = event;
        /* A task that is killed for a failure exits afterwards. */
        if (explains_failure(event) && !(cause && cause->fails_task))
            cause = event;
    }
    summary->outcome = (uint8_t)outcome_of(alloc);
    summary->timed_out = alloc_timed_out(alloc);
    summary->exit_code = exit ? exit->exit_code : NO_EXIT_CODE;
    summary->signal = exit ? exit->signal : 0;
    summary->out_of_memory = exit && text_equal(string_map_get(&exit->details, "oom_killed"), "true");
    bool is_own_fault = summary->outcome == ENDED_FAILED && cause && task->failed;
    summary->reason = shortened(is_own_fault ? cause->message : alloc_history(alloc)->stop_reason);
}

static void describe_run(AllocSummary *summary, const Alloc *alloc, const TaskStates *states, int64_t now_ns,
                         int64_t age_ns)
{
    int64_t first_ns = INT64_MAX, last_ns = 0;
    bool all_finished = states->tasks.count;
    VEC_EACH (task, &states->tasks) {
        first_ns = task->started_ns > 0 ? MIN(first_ns, task->started_ns) : first_ns;
        last_ns = MAX(last_ns, task->finished_ns);
        all_finished = all_finished && task->phase == TASK_DEAD;
        summary->restarts = saturating_add(summary->restarts, task->restarts);
        summary->cpu_time_ns = saturating_add(summary->cpu_time_ns, MAX(task->cpu_time_ns, 0));
        summary->peak_memory_bytes = saturating_add(summary->peak_memory_bytes, MAX(task->peak_memory_bytes, 0));
    }
    int64_t placed_ns = now_ns - age_ns;
    summary->ended_ns = now_ns;
    /* Its node said that it ran, in words that this server cannot read. */
    if (!states->tasks.count && alloc->report && alloc->report->status != CLIENT_PENDING)
        summary->started_ns = placed_ns;
    if (first_ns == INT64_MAX)
        return;
    first_ns = states->began_ns > 0 ? MIN(first_ns, states->began_ns) : first_ns;
    int64_t run_ns = MAX(MIN((all_finished ? last_ns : now_ns) - first_ns, age_ns), 0);
    if (all_finished)
        summary->ended_ns = MAX(MIN(last_ns, now_ns), placed_ns + run_ns);
    summary->started_ns = summary->ended_ns - run_ns;
}

AllocSummary *alloc_summarize(const Alloc *alloc, const Node *node, int64_t now_ns, int64_t age_ns)
{
    const Job *job = alloc->job;
    QuotaUse use = quota_use_of_alloc(alloc);
    AllocSummary *summary = record_new(&alloc_summary_type);
    *summary = (AllocSummary){
        summary->record,
        .namespace_name = xstrdup(job->namespace_name),
        .job_id = xstrdup(job->id),
        .parent_id = xstrdup(job->parent_id),
        .group = xstrdup(alloc_group(alloc)->name),
        .submitter = xstrdup(job->submitter),
        .node_name = xstrdup(node ? node->name : NULL),
        .node_pool = xstrdup(node ? node->pool : job->node_pool),
        .node_id = alloc->node_id,
        .kind = job->kind,
        .number = alloc->number,
        .job_version = job->version,
        .priority = job->priority,
        .submitted_ns = job->submit_time_ns,
        .cpu_mhz = use.cpu_mhz,
        .cores = use.cores,
        .memory_mb = use.memory_mb,
        .devices = use.devices,
    };
    AUTO_RECORD TaskStates *states = alloc_task_states(alloc);
    describe_outcome(summary, alloc, states);
    describe_run(summary, alloc, states, now_ns, MAX(age_ns, 0));
    return summary;
}

static void add_product(int64_t *sum, int64_t amount, int64_t time_ms)
{
    *sum = saturating_add(*sum, saturating_multiply(amount, time_ms));
}

void usage_total_add_run(UsageTotal *total, const AllocSummary *summary)
{
    int64_t from_ns = MAX(summary->started_ns, total->day * DAY),
            to_ns = MIN(summary->ended_ns, (total->day + 1) * DAY);
    int64_t time_ms = to_ns / MILLISECOND - from_ns / MILLISECOND;
    if (!summary->started_ns || time_ms <= 0)
        return;
    add_product(&total->run_ms, 1, time_ms);
    add_product(&total->cpu_mhz_ms, summary->cpu_mhz, time_ms);
    add_product(&total->core_ms, summary->cores, time_ms);
    add_product(&total->memory_mb_ms, summary->memory_mb, time_ms);
    VEC_EACH (device, &summary->devices)
        int_map_add(&total->device_ms, device.key, device.value * time_ms);
}
