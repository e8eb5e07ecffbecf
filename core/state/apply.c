/* Decodes a log entry and hands it to its command's function. */
#include "state/apply.h"

#include <inttypes.h>

#include "model/record_wire.h"

static Error *dispatch(State *state, Command *command, Outcome *outcome)
{
    if (command->initialize)
        return apply_initialize(state, command->initialize);
    if (!state_cluster(state))
        return error_new(ERROR_UNAVAILABLE, "the cluster has not finished starting");
    if (command->plan)
        return apply_plan(state, command->plan, outcome);
    if (command->report_allocs)
        return apply_report_allocs(state, command->report_allocs);
    if (command->register_job)
        return apply_register_job(state, command->register_job, outcome);
    if (command->stop_job)
        return apply_stop_job(state, command->stop_job, outcome);
    if (command->scale_job)
        return apply_scale_job(state, command->scale_job, outcome);
    if (command->evaluate_job)
        return apply_evaluate_job(state, command->evaluate_job, outcome);
    if (command->launch_child)
        return apply_launch_child(state, command->launch_child, outcome);
    if (command->stop_alloc)
        return apply_stop_alloc(state, command->stop_alloc, outcome);
    if (command->withdraw_service)
        return apply_withdraw_service(state, command->withdraw_service);
    if (command->register_node)
        return apply_register_node(state, command->register_node);
    if (command->update_nodes)
        return apply_update_nodes(state, command->update_nodes);
    if (command->drain_node)
        return apply_drain_node(state, command->drain_node);
    if (command->steer_deployment)
        return apply_steer_deployment(state, command->steer_deployment, outcome);
    if (command->mark_stable)
        return apply_mark_stable(state, command->mark_stable);
    if (command->collect)
        return apply_collect(state, command->collect);
    if (command->edit_row)
        return apply_edit_row(state, command->edit_row, outcome);
    if (command->edit_acl)
        return apply_edit_acl(state, command->edit_acl, outcome);
    if (command->set_members)
        return apply_set_members(state, command->set_members);
    if (command->restore)
        return apply_restore(state, command->restore, outcome);
    return error_new(ERROR_INVALID, "the command is empty");
}

Error *state_apply(State *state, int64_t index, const void *data, size_t size, Outcome *outcome)
{
    assert(index + state->index_offset > state->index);
    AUTO_RECORD Command *command = NULL;
    TRY_WRAP(record_unpack(&command_type, data, size, WIRE_STORED, &command), "log entry %" PRId64, index);
    int64_t version = command->initialize    ? command->initialize->version
                      : command->set_members ? command->set_members->version
                                             : 0;
    if (version > CLUSTER_VERSION)
        return error_new(ERROR_UNSUPPORTED,
                         "the cluster is at version %" PRId64 ", and orch " ORCH_VERSION
                         " knows only %d; upgrade this server",
                         version, CLUSTER_VERSION);

    state->index = index + state->index_offset;
    state->time_ns = command->time_ns;
    clock_steps_note(&state->clock_steps, state->index, command->clock_offset_ns);
    state->changed_tables = 0;
    *outcome = (Outcome){.index = state->index};
    outcome->refusal = dispatch(state, command, outcome);
    assert(!outcome->refusal || !state->changed_tables);
    VEC_EACH (each, &state->observers)
        if (each.observer->applied)
            each.observer->applied(each.context, state->changed_tables);
    return NULL;
}

void put_eval(State *state, Eval *eval)
{
    eval->modify_index = state->index;
    eval->modify_time_ns = state->time_ns;
    if (!eval->create_index) {
        eval->create_index = state->index;
        eval->create_time_ns = state->time_ns;
        eval->clock_offset_ns = eval->wait_until_ns ? state_clock_offset_ns(state) : 0;
    }
    state_put(state, TABLE_EVALS, eval);
}

void request_eval(State *state, const Job *job, Id id, EvalTrigger trigger, Outcome *outcome)
{
    put_eval(state, eval_new(id, job, trigger));
    outcome->eval_id = id;
}

Alloc *alloc_edit(const State *state, const Alloc *alloc)
{
    Alloc *edited = record_clone(alloc);
    record_replace(&edited->history, record_clone(alloc_history(alloc)));
    edited->modify_index = edited->desired_index = state->index;
    edited->modify_time_ns = state->time_ns;
    return edited;
}

void alloc_set_desired(Alloc *edited, DesiredStatus desired, StopReason reason)
{
    if (edited->desired != DESIRED_RUN)
        return;
    edited->desired = (uint8_t)desired;
    text_set(&edited->history->stop_reason, stop_reason_text(reason));
}

void release_successor(State *state, Id alloc_id)
{
    const Alloc *successor = state_alloc(state, alloc_history(state_alloc(state, alloc_id))->next);
    if (!successor || !alloc_history(successor)->awaits_quota)
        return;
    Alloc *released = alloc_edit(state, successor);
    released->history->awaits_quota = false;
    state_put(state, TABLE_ALLOCS, released);
}
