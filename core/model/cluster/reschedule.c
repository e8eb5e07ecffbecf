/* Reschedule policies. */
#include "model/cluster/reschedule.h"

/* A system job has no policy, but a node should not go without its daemon for good. */
#define SYSTEM_RETRY_DELAY (30 * SECOND)
enum {
    ATTEMPTS_KEPT = 5
};

static int64_t next_delay(const Alloc *alloc, const ReschedulePolicy *policy)
{
    const AllocHistory *history = alloc_history(alloc);
    size_t count = history->reschedules.count;
    if (!count || text_equal(policy->delay_function, "constant"))
        return policy->delay_ns;
    const RescheduleEvent *last = history->reschedules.items[count - 1];
    int64_t longest_ns = policy->max_delay_ns > 0 ? policy->max_delay_ns : INT64_MAX;
    /* One that ran for longer than the longest delay has earned a fresh start. */
    if (alloc->ended_ns - last->time_ns > longest_ns)
        return policy->delay_ns;
    int64_t step_ns = last->delay_ns;
    if (text_equal(policy->delay_function, "fibonacci")) {
        step_ns = count > 1 ? history->reschedules.items[count - 2]->delay_ns : 0;
        step_ns = step_ns > last->delay_ns ? 0 : step_ns;
    }
    int64_t delay_ns = MIN(saturating_add(last->delay_ns, step_ns), longest_ns);
    return MAX(delay_ns, policy->delay_ns);
}

static bool counts_against(const RescheduleEvent *event, const ReschedulePolicy *policy, int64_t at_ns)
{
    return !policy->unlimited && at_ns - event->time_ns < policy->interval_ns;
}

int64_t alloc_reschedule_time(const Alloc *alloc)
{
    const AllocHistory *history = alloc_history(alloc);
    if ((alloc->status == CLIENT_COMPLETE && job_is_batch(alloc->job)) || alloc_timed_out(alloc))
        return NEVER;
    if (alloc->job->kind == JOB_SYSTEM)
        return alloc->ended_ns + SYSTEM_RETRY_DELAY;
    const ReschedulePolicy *policy = alloc_group(alloc)->reschedule;
    if (!policy || alloc->job->kind == JOB_SYSBATCH)
        return NEVER;
    int64_t attempts = 0;
    VEC_EACH (event, &history->reschedules)
        attempts += counts_against(event, policy, alloc->ended_ns);
    return policy->unlimited || attempts < policy->attempts ? saturating_add(alloc->ended_ns, next_delay(alloc, policy))
                                                            : NEVER;
}

void alloc_record_reschedule(const Alloc *alloc, int64_t now_ns, int64_t clock_offset_ns, AllocHistory *next)
{
    const ReschedulePolicy *policy = alloc_group(alloc)->reschedule;
    if (!policy || job_is_per_node(alloc->job))
        return;
    const AllocHistory *history = alloc_history(alloc);
    for (size_t at = 0; at < history->reschedules.count; at++)
        if (at + ATTEMPTS_KEPT >= history->reschedules.count ||
            counts_against(history->reschedules.items[at], policy, now_ns))
            vec_push(&next->reschedules, record_ref(history->reschedules.items[at]));
    RescheduleEvent *event = records_add_new(&next->reschedules, &reschedule_event_type);
    event->alloc_id = alloc->id;
    event->node_id = alloc->node_id;
    event->time_ns = now_ns;
    event->clock_offset_ns = clock_offset_ns;
    event->delay_ns = next_delay(alloc, policy);
}
