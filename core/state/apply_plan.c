/* Applies a plan, after checking each part against what has happened since it was made. */
#include "state/apply.h"
#include "state/draft.h"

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

static bool is_fresh(const State *state, const Plan *plan, const PlanPart *part)
{
    const JobEntry *entry = state_job_entry(state, part->namespace_name, part->job_id);
    const Job *job = job_entry_job(entry);
    if (!entry || (job ? job->revision : 0) != part->job_revision)
        return false;
    if (part->closes && was_asked_since(entry, plan))
        return false;
    VEC_EACH (step, &part->steps) {
        const Alloc *alloc = state_alloc(state, step->alloc_id);
        if (!alloc)
            return false;
        /* An end and a stop are both final, so whatever else happened, it can still be succeeded. */
        bool unchanged = alloc->desired_index == step->desired_index && alloc_has_ended(alloc) == step->ended;
        if (!unchanged && step->action != STEP_SUCCEED)
            return false;
        const Node *node = step->action == STEP_LOSE ? state_node(state, alloc->node_id) : NULL;
        if ((node && node->status != NODE_DOWN) || (step->action == STEP_UPDATE && job_find_group(job, alloc) < 0))
            return false;
    }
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
    const Job *job = job_entry_job(state_job_entry(state, part->namespace_name, part->job_id));
    VEC_EACH (alloc, &part->placements) {
        const NodeEntry *entry = state_node_entry(state, alloc->node_id);
        Usage *usage = draft_edit(&draft, entry);
        AUTO_ERROR Error *unlinked = alloc_link_job(alloc, job);
        if (unlinked || !entry->takes_work || alloc_shortage(alloc, entry->node, usage)) {
            vec_push(&outcome->rejected_nodes, alloc->node_id);
            return false;
        }
        usage_claim(usage, alloc);
    }
    return true;
}

static void apply_step(State *state, const PlanPart *part, const Step *step, const Job *job)
{
    Alloc *alloc = alloc_edit(state, state_alloc(state, step->alloc_id));
    AllocHistory *history = alloc->history;
    history->handed_over = history->handed_over || step->hands_over;
    if (step->action == STEP_EVICT) {
        history->preempted_by = alloc->desired == DESIRED_RUN ? step->successor : history->preempted_by;
        alloc_set_desired(alloc, DESIRED_EVICT, STOP_PREEMPTED);
    } else if (step->action == STEP_UPDATE) {
        alloc->group = job_find_group(job, alloc);
        alloc->job_revision = job->revision;
        alloc->eval_id = part->eval_id;
        record_replace(&alloc->job, record_ref(job));
    } else {
        const Eval *eval = state_eval(state, part->eval_id);
        history->no_shutdown_delay = history->no_shutdown_delay || (eval && eval->no_shutdown_delay);
        history->next = id_is_set(step->successor) ? step->successor : history->next;
        alloc_set_desired(alloc, DESIRED_STOP, step->reason);
    }
    if (step->action == STEP_LOSE) {
        alloc->status = CLIENT_LOST;
        alloc->ended_ns = state->time_ns;
        alloc->ended_index = state->index;
    }
    state_put(state, TABLE_ALLOCS, alloc);
}

static void apply_part(State *state, const PlanPart *part)
{
    JobEntry *entry = state_job_entry(state, part->namespace_name, part->job_id);
    const Job *job = job_entry_job(entry);
    VEC_EACH (step, &part->steps)
        apply_step(state, part, step, job);
    VEC_EACH (alloc, &part->placements) {
        alloc->job_revision = job->revision;
        alloc->eval_id = part->eval_id;
        alloc->create_index = alloc->modify_index = alloc->desired_index = state->index;
        alloc->create_time_ns = alloc->modify_time_ns = state->time_ns;
        state_put(state, TABLE_ALLOCS, record_ref(alloc));
    }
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
        /* A later part builds on the earlier turns of its job, and on the room and quota that others free. */
        const JobEntry *entry = state_job_entry(state, part->namespace_name, part->job_id);
        bool unfounded = hash_get(&dropped_jobs, &entry, sizeof(void *)) || (room_not_freed && part->placements.count);
        if (!outdated && !unfounded && is_fresh(state, plan, part) && fits(state, part, outcome)) {
            apply_part(state, part);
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
