/* Begins and ends the passes over a job, and carries over what one plan or one turn of the loop had no time for. */
#include "broker/index.h"
#include "state/batch.h"
#include "state/pinned.h"

enum {
    PASS_EFFORT = 40
};

/* A pass that reads a pinned view. Apply checks its plan against what has changed meanwhile, as it does any other. */
struct PinnedPass {
    QueueEntry *queued;
    State *view;
    PlanContext plan_context;
    EvalPass *pass;
    int64_t rows;
};

static bool was_woken(const QueueEntry *queued)
{
    /* A queue stays awake while caps hold its jobs back. */
    if (job_entry_is_capped(queued->job, 0))
        return false;
    VEC_EACH (group, &queued->progress->groups) {
        const Wait *wait = group_at < queued->wait_count ? queued->waits[group_at] : NULL;
        if (group.searched && (verdict_is_cap(group.refusal) || (wait && wait->queue->awake)))
            return true;
    }
    return false;
}

EvalPass *queue_entry_begin_pass(QueueEntry *queued, PlanContext *plan_context, const JobEntry *entry)
{
    PassProgress *progress = queued->progress;
    if (progress)
        pass_progress_check(progress, plan_context->state, entry);
    bool skips_requests = progress && progress->index;
    queued->stale = skips_requests && (queued->stale || entry->index > progress->index || was_woken(queued));
    plan_context->effort += PASS_EFFORT;
    return pass_new(plan_context, entry, entry->row, progress);
}

/* Arranges for the job to be woken by whatever the pass found that it waits for. */
static void await_changes(Broker *broker, QueueEntry *queued, const EvalPass *pass)
{
    int64_t retry_ns = pass->next_pass_ns;
    bool is_held = false;
    VEC_EACH (group, &pass->groups) {
        retry_ns = MIN(retry_ns, group.next_retry_ns);
        is_held |= group.withheld && pass->job->kind == JOB_BATCH;
    }
    if (!is_held)
        link_remove(&queued->held);
    else if (!queued->held.list)
        list_append(&broker->held, &queued->held);
    queue_entry_set_retry(broker, queued, retry_ns);
    queued->paced = pass->paced;
    if (pass->watches_nodes || (pass->groups.count && job_is_per_node(pass->job) && !pass->row->closed))
        list_append(&broker->per_node, &queued->per_node);
    else
        link_remove(&queued->per_node);
    queues_settle(broker, queued, pass);
}

static void finish_pass(Broker *broker, QueueEntry *queued, const EvalPass *pass)
{
    int64_t placed = 0;
    VEC_EACH (group, &pass->groups)
        placed += group.placed + group.replaced;
    if ((placed || pass->cancelled) && queued->job->parent)
        queued->job->parent->last_turn = ++broker->last_ticket;
    queue_entry_make_unready(broker, queued);
    if (placed)
        queue_entry_renew_ticket(broker, queued);
    await_changes(broker, queued, pass);
    queue_entry_forget_progress(queued);
    /* Leaving one queue must not make it ready again as the first in another that it is leaving too. */
    queue_entry_make_unready(broker, queued);
    if (queued->stale)
        enqueue_job(broker, queued->job);
    queue_entry_tidy(broker, queued);
}

void queue_entry_end_pass(Broker *broker, QueueEntry *queued, const EvalPass *pass)
{
    if (pass->finished) {
        finish_pass(broker, queued, pass);
        return;
    }
    queued->progress = queued->progress ? queued->progress : NEW(PassProgress);
    if (pass_progress_record(queued->progress, pass))
        await_changes(broker, queued, pass);
}

void queue_entry_forget_progress(QueueEntry *queued)
{
    if (queued->progress)
        pass_progress_free(queued->progress);
    free(TAKE(queued->progress));
}

void broker_take_plan(Broker *broker, const PlanContext *plan_context)
{
    if (!plan_context->plan->parts.count)
        return;
    broker->plan = record_ref(plan_context->plan);
    broker->counts.audit_repairs += broker->audited_index == broker->state->index;
    broker->audited_index = 0;
}

bool needs_pinned_pass(const Broker *broker, const QueueEntry *queued)
{
    return pass_reconciling_effort(broker->state, queued->job) > broker_plan_effort(broker);
}

void pinned_pass_begin(Broker *broker, QueueEntry *queued, int64_t rows, int64_t now_ns)
{
    PinnedPass *pinned = broker->pinned_pass = NEW(PinnedPass);
    *pinned = (PinnedPass){queued, state_pin(broker->state), .rows = rows};
    broker->scheduler.state = pinned->view;
    plan_context_begin(&pinned->plan_context, &broker->scheduler, now_ns);
    pinned->plan_context.pinned = true;
    pinned->pass =
        queue_entry_begin_pass(queued, &pinned->plan_context, state_pin_job(pinned->view, broker->state, queued->job));
}

static void pinned_pass_free(Broker *broker, PinnedPass *pinned)
{
    plan_context_end(&pinned->plan_context);
    broker->scheduler.state = broker->state;
    state_free(pinned->view);
    free(pinned);
}

void pinned_pass_cancel(Broker *broker, const QueueEntry *queued)
{
    if (broker->pinned_pass && broker->pinned_pass->queued == queued)
        pinned_pass_free(broker, TAKE(broker->pinned_pass));
}

/* Some changes to its allocations queue a job only once the broker knows that it waits for them. */
static bool missed_a_change(const QueueEntry *queued, const EvalPass *pass)
{
    bool heeds_its_allocs = pass->paced;
    VEC_EACH (group, &pass->groups)
        heeds_its_allocs = heeds_its_allocs || group.waits_alone;
    return heeds_its_allocs && queued->job->index > pass->entry->index;
}

void pinned_pass_continue(Broker *broker)
{
    PinnedPass *pinned = broker->pinned_pass;
    PlanContext *plan_context = &pinned->plan_context;
    EvalPass *pass = pinned->pass;
    pass_run_slice(pass, pinned->rows - plan_context->rows);
    broker->progress++;
    /* What was costly to begin may go on for as long again, or the next plan would only pay for it once more. */
    int64_t allowed = pass->reconciling_effort + MAX(pass->reconciling_effort, broker_plan_effort(broker));
    bool is_spent = plan_context->rows >= pinned->rows ||
                    (plan_context->effort >= allowed && !pass->reconciler && (!pass->reconciled || pass->slices));
    if (!pass->finished && !is_spent)
        return;

    QueueEntry *queued = pinned->queued;
    broker->pinned_pass = NULL;
    queued->stale = queued->stale || missed_a_change(queued, pass);
    if (queued->ready->large)
        throttle_note_large_plan(&broker->throttle, plan_context->now_ns);
    if (!pass->finished)
        queue_entry_send_back(broker, queued);
    queue_entry_end_pass(broker, queued, pass);
    broker_take_plan(broker, plan_context);
    pinned_pass_free(broker, pinned);
}
