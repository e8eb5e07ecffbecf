/* Keeps the variables and client secrets under the active root key, a few at a time, and deletes the keys that have
 * been removed. */
#include "base/os/clock.h"
#include "base/os/log.h"
#include "server/parts.h"

enum {
    MOST_READ = 5000,
    MOST_RESEALED = 200,
    MOST_BYTES = 1 << 20,
    RETRY_MS = 1000,
};

struct Resealer {
    Leader *leader;
    Alarm *next;
    bool is_logging;
    Id done_for;    /* the key that a whole pass has found every variable under */
    Variable *from; /* where the pass goes on; NULL at its start */
    bool has_found; /* in this pass */
};

static void on_logged(void *context, Outcome *outcome)
{
    Resealer *resealer = context;
    resealer->is_logging = false;
    alarm_set(resealer->next, outcome->refusal ? RETRY_MS : 0);
}

/* Replaces the variable in the slot. */
static Error *reseal(Server *server, Variable **variable)
{
    AUTO_STRING_MAP StringMap items = {0};
    TRY(server_open_variable(server, *variable, &items));
    record_replace(variable, record_clone(*variable));
    return server_seal_variable(server, *variable, &items);
}

static Error *reseal_variable(Server *server, const Variable *variable, ResealVariables *command)
{
    AUTO_RECORD Variable *resealed = record_ref(variable);
    TRY(reseal(server, &resealed));
    vec_push(&command->variables, TAKE(resealed));
    return NULL;
}

static Error *reseal_method(Server *server, const AuthMethod *method, ResealVariables *command)
{
    AUTO_RECORD AuthMethod *resealed = record_copy(method);
    TRY_WRAP(reseal(server, &resealed->config->client_secret), "the client secret of auth method %s", method->name);
    vec_push(&command->methods, TAKE(resealed));
    return NULL;
}

static void reseal_some(Resealer *resealer, Id key_id)
{
    Server *server = resealer->leader->server;
    AUTO_RECORD ResealVariables *command = record_new(&reseal_variables_type);
    TreeCursor cursor;
    const Variable *variable = tree_seek(&server->state->tables[TABLE_VARIABLES], resealer->from, &cursor);
    for (int64_t read = 0, bytes = 0;
         variable && read < MOST_READ && bytes < MOST_BYTES && command->variables.count < MOST_RESEALED;
         variable = tree_next(&cursor), read++) {
        if (id_equal(variable->key_id, key_id) || !variable->sealed.size)
            continue;
        bytes += variable_bytes(variable);
        log_failure(LEVEL_WARN, "server", reseal_variable(server, variable, command));
    }
    TREE_EACH (AuthMethod, method, &server->state->tables[TABLE_AUTH_METHODS]) {
        const Variable *secret = method->config->client_secret;
        if (!variable && secret && !id_equal(secret->key_id, key_id) && command->methods.count < MOST_RESEALED)
            log_failure(LEVEL_WARN, "server", reseal_method(server, method, command));
    }
    resealer->is_logging = command->variables.count || command->methods.count;
    record_replace(&resealer->from, record_ref(variable));
    resealer->has_found = resealer->has_found || resealer->is_logging;
    /* A write that was on its way during a pass may have used the old key, so only a pass that finds none ends it. */
    if (!variable && !resealer->has_found)
        resealer->done_for = key_id;
    resealer->has_found = resealer->has_found && variable;
    if (resealer->is_logging)
        leader_submit(resealer->leader, command, on_logged, resealer);
    else
        alarm_set(resealer->next, 0);
}

static void work(void *context)
{
    Resealer *resealer = context;
    Server *server = resealer->leader->server;
    const Cluster *cluster = state_cluster(server->state);
    const RootKey *active = server_active_key(server);
    log_failure(LEVEL_WARN, "server", keyring_remove(server->keyring_path, &server->keyring, &cluster->removed_keys));
    if (!active || resealer->is_logging)
        return;
    if (!id_equal(resealer->done_for, active->id))
        reseal_some(resealer, active->id);
    else if (active != vec_last(&cluster->root_keys))
        alarm_set(resealer->next,
                  (int64_t)timer_ms(MIN(vec_last(&cluster->root_keys)->publish_time_ns - clock_unix_ns(), MINUTE)));
}

bool server_lacks_active_key(const Server *server)
{
    const RootKey *active = server_active_key(server);
    return active && !keyring_has(server->keyring, active->id);
}

void server_reseal_variables(Server *server)
{
    if (!server->leader)
        return;
    Resealer *resealer = server->leader->resealer;
    resealer->done_for = (Id){0};
    record_replace(&resealer->from, NULL);
    alarm_set(resealer->next, 0);
}

static void applied(void *context, unsigned tables)
{
    if (tables & TABLE_BIT(TABLE_CLUSTER))
        server_reseal_variables(((Resealer *)context)->leader->server);
}

Resealer *resealer_new(Leader *leader)
{
    static const StateObserver observer = {.applied = applied};
    Resealer *resealer = NEW(Resealer);
    *resealer = (Resealer){leader, .next = alarm_new(leader->server->loop, work, resealer)};
    state_observe(leader->server->state, &observer, resealer);
    alarm_set(resealer->next, 0);
    return resealer;
}

void resealer_free(Resealer *resealer)
{
    state_forget_observer(resealer->leader->server->state, resealer);
    alarm_free(resealer->next);
    record_unref(resealer->from);
    free(resealer);
}
