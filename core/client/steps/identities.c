/* The step that gets a task's identities from the servers, and new ones before those expire. */
#include "api/acl/secrets.h"
#include "client/secrets/attempts.h"
#include "client/secrets/credentials.h"
#include "client/steps/tables.h"
#include "client/steps/walk.h"
#include "model/record/cluster_version.h"

#define EVENT "Identity"
#define WHAT "its identity"

typedef struct {
    Attempts attempts;
    RpcCall *call;
    char *asked_for;
    Error *refusal; /* which fails a start */
} Identities;

static Identities **state_of(TaskRunner *runner)
{
    return (Identities **)step_walk_state(runner->steps, &identities_step);
}

static const Lease *lease_of(const TaskRunner *runner, const Identity *identity)
{
    const Credential *credential = task_credential(runner, identity_name(identity));
    return credential ? credential->lease : NULL;
}

/* An election takes a moment, and is not worth an event. */
static void fail(Identities *identities, const Error *error)
{
    bool is_brief = error->code == ERROR_UNAVAILABLE && identities->attempts.failures < 6;
    bool fails_start = identities->attempts.runner->progress->stage == STAGE_STARTING && identity_is_refused(error);
    attempts_fail(&identities->attempts, EVENT, WHAT, is_brief || fails_start ? NULL : error);
    error_free(identities->refusal);
    identities->refusal = fails_start ? error_wrap(error_copy(error), "cannot get its identity") : NULL;
}

static void on_signed(void *context, Error *failure, const void *data, size_t size)
{
    Identities *identities = context;
    TaskRunner *runner = identities->attempts.runner;
    AUTO_RECORD SignReply *reply = NULL;
    AUTO_ERROR Error *error = identity_read_reply(failure, data, size, &reply);
    identities->call = NULL;
    if (error) {
        fail(identities, error);
        return;
    }
    attempts_succeed(&identities->attempts, EVENT, WHAT);
    task_keep_credential(runner, identities->asked_for, reply->jwt,
                         lease_new(runner->owner->client, reply->ttl_ns, true));
}

/* Servers of the first version sign nothing. They take a token that the node makes, and know no other identities. */
static bool servers_sign(const TaskRunner *runner)
{
    return uplink_cluster_version(runner->owner->client->uplink) != FIRST_CLUSTER_VERSION;
}

static bool is_wanted(const TaskRunner *runner, const Identity *identity)
{
    return identity_is_exposed(identity) && (servers_sign(runner) || identity == task_runner_task(runner)->identity);
}

static void keep_node_made_token(TaskRunner *runner)
{
    Client *client = runner->owner->client;
    AUTO_FREE char *token =
        workload_token_make(client->identity.secret, runner->owner->stored.alloc->id, runner->progress->name);
    task_keep_credential(runner, DEFAULT_IDENTITY, token, lease_new(client, 0, false));
}

static void renew(Identities *identities, const char *name)
{
    TaskRunner *runner = identities->attempts.runner;
    if (!servers_sign(runner)) {
        keep_node_made_token(runner);
        return;
    }
    text_set(&identities->asked_for, name);
    identities->call = identity_request(runner, name, on_signed, identities);
    AUTO_ERROR Error *error = identities->call ? NULL : error_no_server();
    if (error)
        fail(identities, error);
}

/* Returns whether the task has all that it needs to start. */
static bool keep_up(TaskRunner *runner)
{
    Identities **state = state_of(runner);
    if (!*state)
        *state = xmemdup(&(Identities){.attempts = attempts_begin(runner, NULL, NULL)}, sizeof **state);
    const Identity *identity, *first_due = NULL;
    bool has_all = true;
    for (size_t at = 0; (identity = task_identity_at(task_runner_task(runner), at)); at++) {
        if (!is_wanted(runner, identity))
            continue;
        has_all = has_all && lease_holds(lease_of(runner, identity));
        if (!first_due || lease_due_ns(lease_of(runner, identity)) < lease_due_ns(lease_of(runner, first_due)))
            first_due = identity;
    }
    if (first_due && !(*state)->call && attempts_is_due(&(*state)->attempts, lease_due_ns(lease_of(runner, first_due))))
        renew(*state, identity_name(first_due));
    return has_all;
}

static StepResult prepare(void *context)
{
    TaskRunner *runner = context;
    if (!task_exposes_identities(task_runner_task(runner)))
        return (StepResult){0};
    const Credential *own = task_credential(runner, DEFAULT_IDENTITY);
    if (own && workload_token_names_alloc(own->secret, &(Id){0}) && servers_sign(runner) &&
        uplink_is_connected(runner->owner->client->uplink))
        task_drop_credential(runner, DEFAULT_IDENTITY);
    bool has_all = keep_up(runner);
    AUTO_ERROR Error *refusal = TAKE((*state_of(runner))->refusal);
    return has_all ? (StepResult){0} : (StepResult){.waits = !refusal, .error = error_copy(refusal)};
}

static void advance(void *context)
{
    TaskRunner *runner = context;
    const Task *task = task_runner_task(runner);
    if (!task_needs_upkeep(runner->progress) || !task_exposes_identities(task))
        return;
    /* Version 0.1.0 stored no token. Its task keeps the one it has until its next start, since with another a template
     * that reads it would restart the task. */
    if (task->identity && identity_is_exposed(task->identity) && !task_credential(runner, DEFAULT_IDENTITY))
        keep_node_made_token(runner);
    keep_up(runner);
}

static void free_identities(void *context)
{
    TaskRunner *runner = context;
    AUTO_FREE Identities *identities = TAKE(*state_of(runner));
    if (!identities)
        return;
    if (!runner->owner->client->halted)
        rpc_cancel(identities->call);
    attempts_free(&identities->attempts);
    free(identities->asked_for);
    error_free(identities->refusal);
}

static StepResult release(void *runner)
{
    const Identity *identity;
    free_identities(runner);
    for (size_t at = 0; (identity = task_identity_at(task_runner_task(runner), at)); at++)
        task_drop_credential(runner, identity_name(identity));
    return (StepResult){0};
}

const RunnerStep identities_step = {.failure_event = "Identity Failure",
                                    .is_rechecked = true,
                                    .shares_worker = true,
                                    .prepare = prepare,
                                    .advance = advance,
                                    .release = release,
                                    .free = free_identities};
