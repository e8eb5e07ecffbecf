/* Decodes a log entry and hands it to its command's function. */
#include "state/apply.h"

#include <inttypes.h>

#include "base/loop/deferred_free.h"
#include "model/record/record_wire.h"
#include "state/history.h"
#include "state/snapshot.h"

struct PreparedCommand {
    Command *command;
    State *restored; /* see restore_read; NULL for other commands, and for a snapshot that will be refused */
};

static Error *dispatch(State *state, const PreparedCommand *prepared, Outcome *outcome)
{
    Command *command = prepared->command;
    if (!state_cluster(state) && !command->initialize)
        return error_new(ERROR_UNAVAILABLE, "the cluster has not finished starting");
    /* What was read ahead has the index that the restore gives it now, unless the log has passed that. */
    if (prepared->restored && prepared->restored->index > state->index)
        return restore_finish(state, command->restore, prepared->restored, outcome);
#define APPLY_IF_SET(member, number, Struct, table, apply, ...)                                                        \
    if (command->member)                                                                                               \
        return apply(state, command->member, outcome);
    COMMAND_TABLE(APPLY_IF_SET)
    return error_new(ERROR_INVALID, "the command is empty");
}

PreparedCommand *command_prepare(const void *data, size_t size)
{
    Command *command = NULL;
    AUTO_ERROR Error *unreadable = record_unpack(&command_type, data, size, WIRE_STORED, &command);
    if (unreadable)
        return NULL;
    PreparedCommand *prepared = NEW(PreparedCommand);
    prepared->command = command;
    if (command->restore)
        error_free(restore_read(command->restore, 1, &prepared->restored));
    return prepared;
}

void prepared_command_free(PreparedCommand *prepared)
{
    if (!prepared)
        return;
    if (prepared->command->restore)
        block_free_later(buf_take(&prepared->command->restore->snapshot));
    record_unref(prepared->command);
    state_free(prepared->restored);
    free(prepared);
}

Error *state_apply(State *state, int64_t index, const void *data, size_t size, Outcome *outcome)
{
    AUTO_RECORD Command *command = NULL;
    TRY_WRAP(record_unpack(&command_type, data, size, WIRE_STORED, &command), "log entry %" PRId64, index);
    return state_apply_prepared(state, index, &(PreparedCommand){.command = command}, outcome);
}

Error *state_apply_prepared(State *state, int64_t index, PreparedCommand *prepared, Outcome *outcome)
{
    assert(index + state->index_offset > state->index);
    const Command *command = prepared->command;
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
    outcome->refusal = dispatch(state, prepared, outcome);
    assert(!outcome->refusal || !state->changed_tables);
    if (!outcome->refusal)
        history_expire(state);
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
    const AllocHistory *ended = alloc_history(state_alloc(state, alloc_id));
    const Alloc *heir = state_alloc(state, ended->yields_quota ? ended->preempted_by : ended->next);
    if (!heir || !alloc_history(heir)->awaits_quota || (heir->history->awaited.count > 0) != ended->yields_quota)
        return;
    Alloc *released = alloc_edit(state, heir);
    Ids *awaited = &released->history->awaited;
    for (size_t at = awaited->count; at-- > 0;)
        if (id_equal(awaited->items[at], alloc_id))
            vec_remove(awaited, at);
    released->history->awaits_quota = awaited->count > 0;
    state_put(state, TABLE_ALLOCS, released);
}
