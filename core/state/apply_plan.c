/* Applies a plan, after checking each part against what has happened since it was made. */
#include "state/apply.h"
#include "state/batch.h"
#include "state/draft.h"
#include "state/history.h"

static bool changed_since(const State *state, Table table, const Plan *plan)
{
    return state->table_index[table] > plan->read_index;
}

static bool was_asked_since(const JobEntry *entry, const Plan *plan)
{
    VEC_EACH (eval, &entry->evals)
        if (eval->status == EVAL_PENDING && eval->create_index > plan->read_index)
            return true;
    return false;
}

static bool step_is_fresh(const State *state, const Plan *plan, const Step *step, RecordIndex *groups)
{
    const Alloc *alloc = state_alloc(state, step->alloc_id);
    if (!alloc)
        return false;
    /* An end and a stop are both final, so whatever else happened, it can still be succeeded. But what has been stopped
     * meanwhile is replaced without using up an attempt to reschedule. */
    if (step->action == STEP_SUCCEED)
        return step->reason != STOP_RESCHEDULED || alloc->desired_index == step->desired_index;
    /* An earlier time slice in this plan may have disconnected it. */
    bool own_doing = step->action == STEP_STAND_BY && alloc->desired_index == state->index;
    if ((alloc->desired_index != step->desired_index && !own_doing) || alloc_has_ended(alloc) != step->ended)
        return false;
    const Node *node = state_node(state, alloc->node_id);
    switch (step->action) {
    case STEP_LOSE:
        return !node || node->status == NODE_DOWN;
    case STEP_UPDATE:
        return group_index_position(groups, alloc) >= 0;
    case STEP_DISCONNECT:
        return node && node->status == NODE_DOWN;
    case STEP_RECONNECT:
        return node && node->status != NODE_DOWN && alloc->report;
    default:
        /* The rebalancing or the drain may have been called off. */
        if (step->reason == STOP_REBALANCED)
            return sorted_ids_have(&state_job_of(state, alloc)->row->rebalanced, alloc->id);
        return (step->reason != STOP_DRAINED && step->reason != STOP_DRAIN_DEADLINE) ||
               (node && node->modify_index <= plan->read_index);
    }
}

/* The version of the job that a placement is for, or NULL. */
static const Job *version_of(const JobEntry *entry, const Alloc *placement)
{
    const JobVersion *older =
        placement->job_revision && entry->row ? job_row_revision(entry->row, placement->job_revision) : NULL;
    return placement->job_revision ? (older ? older->job : NULL) : job_entry_job(entry);
}

static bool child_may_start(const JobEntry *entry, const Plan *plan)
{
    const Job *parent = job_entry_job(entry->parent);
    bool cap_may_be_new =
        job_entry_cap(entry) && (!parent || parent->revision > plan->read_index) && entry->phase != CHILD_RUNNING;
    return !job_entry_is_cancelled(entry) && !(cap_may_be_new && job_entry_is_capped(entry, 0));
}

static bool is_fresh(const State *state, const Plan *plan, const PlanPart *part)
{
    const JobEntry *entry = state_job_entry(state, part->namespace_name, part->job_id);
    const Job *job = job_entry_job(entry);
    if (!entry || (job ? job->revision : 0) != part->job_revision)
        return false;
    if (part->closes && was_asked_since(entry, plan))
        return false;
    if (part->stops ? !job_entry_is_cancelled(entry) : part->placements.count && !child_may_start(entry, plan))
        return false;
    int64_t decided_index = entry->deployment ? entry->deployment->decided_index : 0;
    if (decided_index > plan->read_index && decided_index < state->index)
        return false;
    if (part->verdict != ROLLOUT_GOES_ON && !part->deployment && !deployment_is_active(entry->deployment))
        return false;
    AUTO_RECORD_INDEX RecordIndex groups = {.list = job ? &job->groups : NULL};
    VEC_EACH (step, &part->steps)
        if (!step_is_fresh(state, plan, step, &groups))
            return false;
    VEC_EACH (alloc, &part->placements) {
        const Node *node = state_node(state, alloc->node_id);
        if (!node || (node->modify_index > plan->read_index))
            return false;
    }
    return true;
}

/* The last line of defence against over-committing a node. */
static bool fits(const State *state, const PlanPart *part, Outcome *outcome)
{
    AUTO_DRAFT Draft draft = {0};
    VEC_EACH (step, &part->steps) {
        const Alloc *alloc = step->hands_over ? state_alloc(state, step->alloc_id) : NULL;
        if (alloc && alloc_holds_room(alloc))
            usage_release(draft_edit(&draft, state_node_entry(state, alloc->node_id)), alloc);
    }
    const JobEntry *job = state_job_entry(state, part->namespace_name, part->job_id);
    VEC_EACH (alloc, &part->placements) {
        const NodeEntry *entry = state_node_entry(state, alloc->node_id);
        Usage *usage = draft_edit(&draft, entry);
        AUTO_ERROR Error *unlinked = alloc_link_job(alloc, version_of(job, alloc));
        if (unlinked || !entry->takes_work ||
            alloc_shortage(alloc, entry->node, usage, state_has(state, CHANGE_PORTS_BY_ADDRESS))) {
            vec_push(&outcome->rejected_nodes, alloc->node_id);
            return false;
        }
        usage_claim(usage, alloc);
    }
    return true;
}

static void stop(const State *state, const PlanPart *part, const Step *step, Alloc *alloc)
{
    AllocHistory *history = alloc->history;
    const Eval *eval = state_eval(state, part->eval_id);
    history->no_shutdown_delay = history->no_shutdown_delay || (eval && eval->no_shutdown_delay);
    history->next = id_is_set(step->successor) ? step->successor : history->next;
    if (step->reason == STOP_DRAINED || step->reason == STOP_DRAIN_DEADLINE || step->reason == STOP_REBALANCED) {
        history->migrated = true;
        history->cut_short = job_is_batch(alloc->job);
    }
    history->cut_short = history->cut_short || (step->action == STEP_STOP && step->reason == STOP_GANG_FAILED);
    alloc_set_desired(alloc, DESIRED_STOP, step->reason);
    if (step->action == STEP_LOSE) {
        alloc->status = CLIENT_LOST;
        alloc->ended_ns = state_steady_ns(state);
        alloc->ended_index = state->index;
    }
}

static void apply_step(State *state, const PlanPart *part, const Step *step, const Job *job, RecordIndex *groups,
                       Deployment **counted)
{
    const Alloc *present = state_alloc(state, step->alloc_id);
    Alloc *alloc = alloc_edit(state, present);
    AllocHistory *history = alloc->history;
    history->handed_over = history->handed_over || step->hands_over;
    switch ((StepAction)step->action) {
    case STEP_STOP:
    case STEP_LOSE:
    case STEP_SUCCEED:
        stop(state, part, step, alloc);
        break;
    case STEP_EVICT:
        history->preempted_by = alloc->desired == DESIRED_RUN ? step->successor : history->preempted_by;
        history->yields_quota = history->yields_quota || step->yields_quota;
        alloc_set_desired(alloc, DESIRED_EVICT, step->reason == STOP_RECLAIMED ? STOP_RECLAIMED : STOP_PREEMPTED);
        break;
    case STEP_UPDATE:
        alloc->group = group_index_position(groups, alloc);
        alloc->job_revision = job->revision;
        alloc->eval_id = part->eval_id;
        alloc->deployed = step->deployed;
        alloc->canary = false;
        history->was_up = present->health != HEALTH_BAD && (history->was_up || alloc_is_up(present));
        alloc->health = HEALTH_UNDECIDED;
        record_replace(&alloc->job, record_ref(job));
        break;
    case STEP_PROMOTE:
        alloc->canary = false;
        break;
    case STEP_DISCONNECT:
        alloc->status = CLIENT_UNKNOWN;
        break;
    case STEP_RECONNECT:
        alloc->status = MIN(alloc->report->status, CLIENT_RUNNING);
        break;
    case STEP_STAND_BY:
    case STEP_REINSTATE:
        history->next = step->successor;
        break;
    }
    deployment_count(state, counted, present, alloc);
    if (alloc_has_ended(alloc) && !alloc_has_ended(present))
        history_add(state, alloc);
    Id node_id = alloc->node_id;
    state_put(state, TABLE_ALLOCS, alloc);
    if (step->action == STEP_LOSE) {
        release_successor(state, step->alloc_id);
        finish_drain(state, node_id);
    }
}

static bool has_yet_to_end(const State *state, Id alloc_id)
{
    const Alloc *alloc = state_alloc(state, alloc_id);
    return alloc && !alloc_has_ended(alloc);
}

static void stop_awaiting(State *state, const JobEntry *entry, const Strings *satisfied)
{
    AUTO_HASH Hash names = {0};
    VEC_EACH (name, satisfied)
        hash_put_text(&names, name, name);
    JobRow *row = record_clone(entry->row);
    strings_free(&row->awaited);
    VEC_EACH (name, &entry->row->awaited)
        if (!hash_get_text(&names, name))
            strings_add(&row->awaited, name);
    state_put(state, TABLE_JOBS, row);
}

/* Returns the gang of the placement, which follows those of `gang`. */
static Gang *join_gang(Alloc *placement, Gang *gang)
{
    if (!alloc_group(placement)->gang)
        return NULL;
    placement->assignment = placement->assignment ?: record_new(&assignment_type);
    placement->assignment->gang = placement->assignment->gang ?: record_ref(gang);
    return placement->assignment->gang;
}

static void apply_part(State *state, const PlanPart *part, Outcome *outcome)
{
    JobEntry *entry = state_job_entry(state, part->namespace_name, part->job_id);
    const Job *job = job_entry_job(entry);
    if (part->stops)
        add_stopped_version(state, entry, 0, outcome);
    if (part->satisfied.count && entry->row)
        stop_awaiting(state, entry, &part->satisfied);
    if (part->deployment)
        put_deployment(state, record_ref(part->deployment));
    Deployment *counted = NULL;
    AUTO_RECORD_INDEX RecordIndex groups = {.list = job ? &job->groups : NULL};
    VEC_EACH (step, &part->steps)
        apply_step(state, part, step, job, &groups, &counted);
    const Tree *allocs = &state->tables[TABLE_ALLOCS];
    Gang *gang = NULL;
    VEC_EACH (alloc, &part->placements) {
        tree_warm(allocs, &part->placements, alloc_at, allocs->order->prefix);
        alloc->job_revision = alloc->job->revision;
        alloc->eval_id = part->eval_id;
        alloc->create_index = alloc->modify_index = alloc->desired_index = state->index;
        alloc->create_time_ns = alloc->modify_time_ns = state->time_ns;
        /* What it was to wait for may have ended while the plan was out. */
        if (alloc_history(alloc)->awaits_quota && !alloc->history->awaited.count)
            alloc->history->awaits_quota = has_yet_to_end(state, alloc->history->previous);
        gang = join_gang(alloc, gang);
        deployment_count(state, &counted, NULL, alloc);
        state_put(state, TABLE_ALLOCS, record_ref(alloc));
        claim_volumes(state, alloc);
    }
    if (counted)
        put_deployment(state, counted);
    if (part->verdict != ROLLOUT_GOES_ON)
        deployment_take_verdict(state, entry, part->verdict, outcome);
    if (part->closes && entry->row) {
        JobRow *row = record_clone(entry->row);
        row->closed = true;
        state_put(state, TABLE_JOBS, row);
    }
    VEC_EACH (eval, &part->evals)
        put_eval(state, record_ref(eval));
}

Error *apply_plan(State *state, Plan *plan, Outcome *outcome)
{
    /* Capacity was handed out, or the rules changed, behind the scheduler's back. */
    bool outdated = state->plan_index > plan->read_index || changed_since(state, TABLE_CLUSTER, plan) ||
                    changed_since(state, TABLE_QUOTAS, plan) || changed_since(state, TABLE_NAMESPACES, plan);
    bool room_not_freed = false;
    AUTO_HASH Hash dropped_jobs = {0};
    state->planning = true;
    for (size_t at = 0; at < plan->parts.count; at++) {
        PlanPart *part = plan->parts.items[at];
        /* A later part builds on the earlier time slices of its job, and on the room and quota that others free. */
        const JobEntry *entry = state_job_entry(state, part->namespace_name, part->job_id);
        bool unfounded = hash_get(&dropped_jobs, &entry, sizeof(void *)) || (room_not_freed && part->placements.count);
        if (!outdated && !unfounded && is_fresh(state, plan, part) && fits(state, part, outcome)) {
            apply_part(state, part, outcome);
            continue;
        }
        vec_push(&outcome->dropped_parts, (int64_t)at);
        hash_put(&dropped_jobs, &entry, sizeof(void *), part);
        room_not_freed = room_not_freed || part->steps.count;
    }
    state->planning = false;
    if (outcome->dropped_parts.count < plan->parts.count)
        state->plan_index = state->index;
    return NULL;
}
