/* Lets a group's allocations restart for a changed template `max_parallel` at a time. It is all in the leader's memory.
 */
#include "model/record/record_wire.h"
#include "server/parts.h"

enum {
    LONGEST_POLL_MS = 20000,
    /* A node that has not spoken for this long after a poll has lost its place. */
    GRACE_MS = 10000,
};

typedef struct {
    char *key;
    List waiting, holding;
    int64_t most;
} TurnQueue;

typedef struct {
    RestartTurns *turns;
    Id alloc_id;
    TurnQueue *queue;
    Link link;
    RpcRequest *request; /* may be NULL */
    Alarm *alarm;
} Turn;

struct RestartTurns {
    Server *server;
    Hash queues; /* by namespace, job and group */
    Hash turns;  /* by allocation */
};

/* Takes the error. */
static void answer(Turn *turn, Error *error)
{
    RpcRequest *request = TAKE(turn->request);
    if (request && error)
        rpc_reply_error(request, error);
    else if (request)
        rpc_reply(request, "", 0);
    else
        error_free(error);
    alarm_set(turn->alarm, GRACE_MS);
}

static void grant(TurnQueue *queue)
{
    for (Link *link = queue->waiting.first, *next; link && (int64_t)queue->holding.count < queue->most; link = next) {
        next = link->next;
        Turn *turn = CONTAINER_OF(link, Turn, link);
        if (!turn->request)
            continue;
        list_append(&queue->holding, link);
        answer(turn, NULL);
    }
}

static void end_turn(Turn *turn)
{
    RestartTurns *turns = turn->turns;
    TurnQueue *queue = turn->queue;
    answer(turn, error_new(ERROR_UNAVAILABLE, "the turn has ended"));
    hash_remove(&turns->turns, &turn->alloc_id, sizeof(Id));
    link_remove(&turn->link);
    alarm_free(turn->alarm);
    free(turn);
    if (turns->server->leader)
        grant(queue);
    if (queue->waiting.count || queue->holding.count)
        return;
    hash_remove_text(&turns->queues, queue->key);
    free(queue->key);
    free(queue);
}

static void end_poll(void *turn)
{
    answer(turn, error_new(ERROR_TIMEOUT, "nothing has changed"));
}

static void on_alarm(void *context)
{
    Turn *turn = context;
    if (turn->request)
        end_poll(turn);
    else
        end_turn(turn);
}

static Turn *add_turn(RestartTurns *turns, const Alloc *alloc)
{
    AUTO_FREE char *key = xasprintf("%s %zu %s%s", alloc->job->namespace_name, strlen(alloc->job->id), alloc->job->id,
                                    alloc_group(alloc)->name);
    TurnQueue *queue = hash_get_text(&turns->queues, key);
    if (!queue) {
        queue = xmemdup(&(TurnQueue){.key = xstrdup(key)}, sizeof *queue);
        hash_put_text(&turns->queues, key, queue);
    }
    const UpdateStrategy *update = alloc_group(alloc)->update;
    queue->most = update && update->max_parallel ? update->max_parallel : INT64_MAX;
    Turn *turn = NEW(Turn);
    *turn = (Turn){turns, alloc->id, queue, .alarm = alarm_new(turns->server->loop, on_alarm, turn)};
    hash_put(&turns->turns, &alloc->id, sizeof(Id), turn);
    list_append(&queue->waiting, &turn->link);
    return turn;
}

static Error *serve(Server *server, RpcRequest *request, const void *data, size_t size)
{
    AUTO_RECORD TurnRequest *asked = NULL;
    TRY(server->leader ? record_unpack(&turn_request_type, data, size, WIRE_MESSAGE, &asked) : error_not_leading());
    TRY(node_calls_identify(server->node_calls, asked->node_id, asked->secret));
    const Alloc *alloc = state_alloc(server->state, asked->alloc_id);
    if (!alloc || !id_equal(alloc->node_id, asked->node_id))
        return error_new(ERROR_DENIED, "node %s does not have allocation %s", ID_TEXT(asked->node_id),
                         ID_TEXT(asked->alloc_id));
    RestartTurns *turns = server->leader->restart_turns;
    Turn *turn = hash_get(&turns->turns, &alloc->id, sizeof(Id));
    if (asked->stage == TURN_NONE) {
        if (turn)
            end_turn(turn);
        rpc_reply(request, "", 0);
        return NULL;
    }
    turn = turn ?: add_turn(turns, alloc);
    end_poll(turn);
    turn->request = request;
    rpc_request_watch(request, end_poll, turn);
    alarm_set(turn->alarm, LONGEST_POLL_MS);
    if (asked->stage == TURN_HELD)
        list_append(&turn->queue->holding, &turn->link);
    else if (turn->link.list == &turn->queue->holding)
        answer(turn, NULL);
    else
        grant(turn->queue);
    return NULL;
}

void restart_turns_take(void *server, RpcRequest *request, const void *data, size_t size)
{
    Error *error = serve(server, request, data, size);
    if (error)
        rpc_reply_error(request, error);
}

RestartTurns *restart_turns_new(Server *server)
{
    return xmemdup(&(RestartTurns){.server = server}, sizeof(RestartTurns));
}

void restart_turns_free(RestartTurns *turns)
{
    AUTO_VEC VEC(Turn *) all = {0};
    HASH_EACH (slot, &turns->turns)
        vec_push(&all, slot->value);
    VEC_EACH (turn, &all)
        end_turn(turn);
    hash_free(&turns->turns);
    hash_free(&turns->queues);
    free(turns);
}
