/* Sorts a job's allocations by what is wrong with them, and describes one of each kind. */
#include "scheduler/explain_health.h"

#include <inttypes.h>

#include "model/cluster/reschedule.h"
#include "model/record/record_index.h"

/* A task that has run for this long since it failed is well again. */
#define RECOVERED_AFTER (5 * MINUTE)

enum {
    UNPACK_EFFORT = 20,
    BYTES_PER_EFFORT = 8,
};

/* The worst first. */
typedef enum {
    TROUBLE_RESTARTING,
    TROUBLE_UNHEALTHY,
    TROUBLE_FAILING_CHECK,
    TROUBLE_UNSTARTED,
    TROUBLE_UNPROVEN,
    TROUBLE_FAILED, /* and not replaced yet */
    TROUBLE_NONE,
} Trouble;

static const struct {
    Verdict verdict;
    const char *of_one, *of_several;
    const char *command, *shows; /* for the advice */
} kinds[] = {
    {VERDICT_RESTARTING, "fails and restarts", "fail and restart", "logs -stderr", "its errors"},
    {VERDICT_UNHEALTHY, "did not become healthy", "did not become healthy", "status", "its events"},
    {VERDICT_UNHEALTHY, "fails a check", "fail a check", "checks", "the check's output"},
    {VERDICT_STARTING, "is placed, and yet to start", "are placed, and yet to start", "status", "its events"},
    {VERDICT_STARTING, "runs, and has yet to prove healthy", "run, and have yet to prove healthy", NULL, NULL},
    {VERDICT_FAILED, "has failed", "have failed", "logs -stderr", "its errors"},
};

typedef struct {
    int64_t given_up;
    int64_t counts[TROUBLE_NONE];
    const Alloc *examples[TROUBLE_NONE]; /* the oldest of each */
} GroupHealth;

struct HealthSurvey {
    const EvalPass *pass;
    int64_t wall_ns, troubled;
    size_t next;
    RecordIndex group_index;
    GroupHealth *groups;
};

/* What is wrong with one allocation. It borrows from the task states. */
typedef struct {
    Trouble trouble;
    const TaskState *task;
    const TaskEvent *event;
    const Registration *service;
} Finding;

static bool is_one_of(const TaskEvent *event, const char *const *types)
{
    while (*types && !text_equal(*types, event->type))
        types++;
    return *types;
}
#define IS_ONE_OF(event, ...) is_one_of(event, (const char *const[]){__VA_ARGS__, NULL})

/* What ended the run that the event at this position follows. A failed check comes before the exit that it brings. */
static const TaskEvent *cause_of_end(const TaskState *task, size_t position)
{
    const TaskEvent *cause = NULL;
    for (size_t at = position; at-- > 0 && !IS_ONE_OF(task->events.items[at], "Started", "Restarting");) {
        const TaskEvent *event = task->events.items[at];
        if (IS_ONE_OF(event, "Restart Signaled") ||
            (!cause && !IS_ONE_OF(event, "Killing", "Killed", "Not Restarting", "Alloc Unhealthy")))
            cause = event;
    }
    return cause;
}

/* The position of its last event of this type, or the count. */
static size_t last_event(const TaskState *task, const char *type)
{
    for (size_t at = task->events.count; at-- > 0;)
        if (text_equal(task->events.items[at]->type, type))
            return at;
    return task->events.count;
}

static Finding examine_task(const HealthSurvey *survey, const Alloc *alloc, const TaskState *task)
{
    size_t count = task->events.count, restart = last_event(task, "Restarting");
    if (task->failed)
        return (Finding){TROUBLE_FAILED, task, .event = cause_of_end(task, count)};
    bool has_recovered = task->phase == TASK_DEAD ||
                         (task->phase == TASK_RUNNING && survey->wall_ns - task->started_ns >= RECOVERED_AFTER);
    if (restart < count && !has_recovered &&
        !text_equal(string_map_get(&task->events.items[restart]->details, "restart_reason"), RESTART_WAS_ASKED_FOR))
        return (Finding){TROUBLE_RESTARTING, task, .event = cause_of_end(task, restart) ?: task->events.items[restart]};
    size_t verdict = last_event(task, "Alloc Unhealthy");
    if (verdict < count && alloc->health == HEALTH_BAD)
        return (Finding){TROUBLE_UNHEALTHY, task, .event = task->events.items[verdict]};
    const Task *block = records_find(&alloc_group(alloc)->tasks, task->name);
    bool runs_last = block && block->lifecycle && text_equal(block->lifecycle->hook, "poststop");
    if (task->phase == TASK_PENDING && count && !runs_last)
        return (Finding){TROUBLE_UNSTARTED, task, .event = vec_last(&task->events)};
    return (Finding){.trouble = TROUBLE_NONE};
}

/* A task that only waits for another has no event after its first, so the newest event is the one that tells. */
static bool tells_more(const Finding *one, const Finding *other)
{
    if (one->trouble != other->trouble)
        return one->trouble < other->trouble;
    return one->event && (!other->event || one->event->time_ns > other->event->time_ns);
}

/* What the row says by itself. */
static Finding examine_row(const Alloc *alloc)
{
    if (alloc->status == CLIENT_FAILED)
        return (Finding){.trouble = TROUBLE_FAILED};
    if (alloc->health == HEALTH_BAD)
        return (Finding){.trouble = TROUBLE_UNHEALTHY};
    if (alloc->status == CLIENT_PENDING)
        return (Finding){.trouble = TROUBLE_UNSTARTED};
    for (size_t at = 0; alloc->report && at < alloc->report->services.count; at++)
        if (alloc->report->services.items[at]->status == CHECK_CRITICAL)
            return (Finding){TROUBLE_FAILING_CHECK, .service = alloc->report->services.items[at]};
    return (Finding){.trouble = alloc->deployed && alloc->health == HEALTH_UNDECIDED ? TROUBLE_UNPROVEN : TROUBLE_NONE};
}

/* `states` may be NULL. */
static Finding examine(const HealthSurvey *survey, const Alloc *alloc, const TaskStates *states)
{
    Finding worst = examine_row(alloc);
    for (size_t at = 0; states && at < states->tasks.count; at++) {
        Finding finding = examine_task(survey, alloc, states->tasks.items[at]);
        if ((finding.trouble == TROUBLE_FAILED) == (alloc->status == CLIENT_FAILED) && tells_more(&finding, &worst))
            worst = finding;
    }
    return worst;
}

/* Most allocations have run without news for long, and their events need not be unpacked. */
static bool may_have_trouble_in_events(const HealthSurvey *survey, const Alloc *alloc)
{
    return alloc->report && alloc->status != CLIENT_FAILED &&
           (alloc->status != CLIENT_RUNNING || alloc_group(alloc)->tasks.count > 1 ||
            survey->wall_ns - alloc->modify_time_ns < RECOVERED_AFTER);
}

static void survey_alloc(HealthSurvey *survey, const Alloc *alloc)
{
    const EvalPass *pass = survey->pass;
    bool has_failed = alloc->status == CLIENT_FAILED && alloc_fills_slot(alloc, pass->row);
    if (!has_failed && (!alloc_is_live(alloc) || alloc->status == CLIENT_UNKNOWN))
        return;
    int64_t position = group_index_position(&survey->group_index, alloc);
    if (position < 0 || (has_failed && alloc->number >= pass->groups.items[position].group->count))
        return;
    AUTO_RECORD TaskStates *states = may_have_trouble_in_events(survey, alloc) ? alloc_task_states(alloc) : NULL;
    pass->plan_context->effort += states ? UNPACK_EFFORT + (int64_t)alloc->report->tasks.size / BYTES_PER_EFFORT : 1;
    Trouble trouble = examine(survey, alloc, states).trouble;
    if (trouble == TROUBLE_NONE)
        return;
    GroupHealth *group = &survey->groups[position];
    survey->troubled++;
    group->given_up += has_failed && alloc_retry_time(alloc, pass->row) == NEVER;
    group->counts[trouble]++;
    if (!group->examples[trouble] || alloc->create_index < group->examples[trouble]->create_index)
        group->examples[trouble] = alloc;
}

HealthSurvey *health_survey_new(const EvalPass *pass)
{
    const PlanContext *plan_context = pass->plan_context;
    HealthSurvey made = {pass, .wall_ns = plan_context->now_ns + state_clock_offset_ns(plan_context->state),
                         .group_index.list = &pass->job->groups,
                         .groups = xcalloc(pass->groups.count, sizeof *made.groups)};
    return xmemdup(&made, sizeof made);
}

bool health_survey_continue(HealthSurvey *survey, int64_t last_effort)
{
    const EvalPass *pass = survey->pass;
    for (; pass->entry && pass->groups.count && survey->next < pass->entry->allocs.count; survey->next++) {
        if (pass->plan_context->effort++ >= last_effort)
            return false;
        survey_alloc(survey, pass->entry->allocs.items[survey->next]);
    }
    return true;
}

void health_survey_free(HealthSurvey *survey)
{
    if (!survey)
        return;
    record_index_free(&survey->group_index);
    free(survey->groups);
    free(survey);
}

static const GroupHealth *health_of(const HealthSurvey *survey, const GroupPass *group)
{
    return &survey->groups[group - survey->pass->groups.items];
}

int64_t health_survey_given_up(const HealthSurvey *survey, const GroupPass *group)
{
    return health_of(survey, group)->given_up;
}

int64_t health_survey_troubled(const HealthSurvey *survey)
{
    return survey->troubled;
}

/* Returns whether the task at fault has never run, and so has no logs. */
static bool describe_example(Buf *text, const HealthSurvey *survey, const Alloc *alloc)
{
    AUTO_RECORD TaskStates *states = alloc_task_states(alloc);
    survey->pass->plan_context->effort += UNPACK_EFFORT * (int64_t)(1 + states->tasks.count);
    Finding finding = examine(survey, alloc, states);
    if (finding.event) {
        buf_printf(text, " Task \"%s\" of allocation %.8s", finding.task->name, ID_TEXT(alloc->id));
        if (finding.trouble == TROUBLE_RESTARTING)
            buf_printf(text, ", restarted %" PRId64 " time%s", finding.task->restarts,
                       finding.task->restarts == 1 ? "" : "s");
        buf_printf(text, ": %s", text_or(finding.event->message, finding.event->type));
    } else if (finding.service) {
        buf_printf(text, " The service \"%s\" of allocation %.8s is critical.", finding.service->name,
                   ID_TEXT(alloc->id));
    } else if (!alloc->report && finding.trouble == TROUBLE_UNSTARTED) {
        buf_printf(text,
                   alloc_awaits_quota(alloc) ? " Allocation %.8s waits for the work whose quota it takes over to end."
                                             : " Allocation %.8s has not been reported by its node yet.",
                   ID_TEXT(alloc->id));
    }
    return finding.task && !finding.task->started_ns;
}

void health_survey_explain(const HealthSurvey *survey, const GroupPass *group, GroupExplanation *out)
{
    const GroupHealth *health = health_of(survey, group);
    for (Trouble trouble = 0; trouble < TROUBLE_NONE; trouble++) {
        int64_t count = health->counts[trouble];
        if (!count)
            continue;
        const Alloc *example = health->examples[trouble];
        Buf text = {0};
        buf_printf(&text, "%" PRId64 " %s.", count, count == 1 ? kinds[trouble].of_one : kinds[trouble].of_several);
        Trouble advised = describe_example(&text, survey, example) ? TROUBLE_UNSTARTED : trouble;
        if (out->verdict == VERDICT_PLACED) {
            out->verdict = (uint8_t)kinds[trouble].verdict;
            free(out->summary);
            out->summary = buf_take(&text);
        } else {
            Reason *reason = records_add_new(&out->reasons, &reason_type);
            reason->text = buf_take(&text);
        }
        if (kinds[advised].command)
            vec_push(&out->advice, xasprintf("`orch alloc %s %.8s` shows %s.", kinds[advised].command,
                                             ID_TEXT(example->id), kinds[advised].shows));
    }
}
