/* The step that logs a task in to Vault with its identity, keeps the token alive, and revokes it at the task's end. */
#include "client/lifecycle/lifecycle.h"
#include "client/secrets/attempts.h"
#include "client/secrets/credentials.h"
#include "client/secrets/provider_call.h"
#include "client/secrets/reads.h"
#include "client/steps/tables.h"
#include "client/steps/walk.h"

#define EVENT "Vault"
#define WHAT "its Vault token"

typedef struct {
    Attempts attempts;
    RpcCall *signing;
    bool is_calling;
    Work work;
    ProviderCall call;
    Error *refusal; /* of the last login, which fails a start */
} VaultLogin;

static VaultLogin **state_of(TaskRunner *runner)
{
    return (VaultLogin **)step_walk_state(runner->steps, &vault_step);
}

static const Lease *lease_of(const TaskRunner *runner)
{
    const Credential *token = task_credential(runner, VAULT_CREDENTIAL);
    return token ? token->lease : NULL;
}

typedef enum {
    THEN_WAIT,
    THEN_RESTART, /* as the restart policy says */
    THEN_GIVE_UP,
} Consequence;

/* The consequence is for a task that needs the token to start. */
static void fail(VaultLogin *login, const Error *error, Consequence consequence)
{
    TaskRunner *runner = login->attempts.runner;
    bool fails_start =
        runner->progress->stage == STAGE_STARTING && consequence != THEN_WAIT && !lease_holds(lease_of(runner));
    attempts_fail(&login->attempts, EVENT, WHAT, fails_start ? NULL : error);
    error_free(login->refusal);
    ErrorCode code = consequence == THEN_RESTART ? ERROR_UNAVAILABLE : ERROR_DENIED;
    login->refusal = fails_start ? error_new(code, "cannot log in to Vault: %s", error->message) : NULL;
}

static Error *run_call(Work *work)
{
    return provider_call_run(&CONTAINER_OF(work, VaultLogin, work)->call, &work->call);
}

static void take_outcome(VaultLogin *login, const Error *error)
{
    TaskRunner *runner = login->attempts.runner;
    Client *client = runner->owner->client;
    const GivenSecret *given = &login->call.given;
    bool renews = login->call.method == SECRETS_RENEW;
    if (error && renews && !error_may_pass(error)) {
        task_keep_credential(runner, VAULT_CREDENTIAL, NULL, lease_ended(lease_of(runner)));
    } else if (error) {
        fail(login, error, error_may_pass(error) ? THEN_WAIT : THEN_RESTART);
    } else if (renews) {
        task_keep_credential(runner, VAULT_CREDENTIAL, NULL,
                             lease_extended(client, lease_of(runner), given->ttl_ns, given->renewable));
    } else {
        task_keep_credential(runner, VAULT_CREDENTIAL, given->content,
                             lease_new(client, given->ttl_ns, given->renewable));
        secret_reads_follow_token(runner);
    }
    if (!error)
        attempts_succeed(&login->attempts, EVENT, WHAT);
    alloc_runner_wake(runner->owner, false);
}

static void on_called(Work *work, Error *result)
{
    VaultLogin *login = CONTAINER_OF(work, VaultLogin, work);
    AUTO_ERROR Error *error = result;
    login->is_calling = false;
    if (!login->attempts.runner->owner->client->halted)
        take_outcome(login, error);
    provider_call_free(&login->call);
}

static void call_vault(VaultLogin *login, SecretsMethod method, const char *identity)
{
    static const WorkKind kind = {"ask Vault", WORK_START, 0, run_call, on_called, NULL};
    TaskRunner *runner = login->attempts.runner;
    login->call = provider_call_begin(runner, VAULT_PROVIDER, method);
    login->call.request.identity = xstrdup(identity);
    login->is_calling = true;
    workers_submit(runner->owner->client->workers, &login->work, &kind, NULL);
}

static void on_signed(void *context, Error *failure, const void *data, size_t size)
{
    VaultLogin *login = context;
    AUTO_RECORD SignReply *reply = NULL;
    AUTO_ERROR Error *error = identity_read_reply(failure, data, size, &reply);
    login->signing = NULL;
    if (error)
        fail(login, error, identity_is_refused(error) ? THEN_GIVE_UP : THEN_WAIT);
    else
        call_vault(login, SECRETS_LOGIN, reply->jwt);
}

static VaultLogin *keep_up(TaskRunner *runner)
{
    VaultLogin **state = state_of(runner);
    if (!*state)
        *state = xmemdup(&(VaultLogin){.attempts = attempts_begin(runner, NULL, NULL)}, sizeof **state);
    VaultLogin *login = *state;
    const Vault *vault = task_runner_task(runner)->vault;
    const Lease *lease = lease_of(runner);
    bool is_left =
        vault->allow_token_expiration && (lease_holds(lease) || (lease && runner->progress->stage != STAGE_STARTING));
    if (login->signing || login->is_calling || login->refusal || is_left ||
        !attempts_is_due(&login->attempts, lease_due_ns(lease)))
        return login;
    if (lease_holds(lease) && lease->renewable) {
        call_vault(login, SECRETS_RENEW, NULL);
        return login;
    }
    AUTO_FREE char *name = vault_identity_name(vault);
    login->signing = identity_request(runner, name, on_signed, login);
    AUTO_ERROR Error *error = login->signing ? NULL : error_no_server();
    if (error)
        fail(login, error, THEN_WAIT);
    return login;
}

static StepResult prepare(void *runner)
{
    if (!task_runner_task(runner)->vault)
        return (StepResult){0};
    Error *refusal = TAKE(keep_up(runner)->refusal);
    return (StepResult){.error = refusal, .waits = !refusal && !lease_holds(lease_of(runner))};
}

static void advance(void *context)
{
    TaskRunner *runner = context;
    if (runner->progress->stage != STAGE_DEAD && lease_of(runner))
        keep_up(runner);
}

static void free_login(void *context)
{
    TaskRunner *runner = context;
    VaultLogin *login = TAKE(*state_of(runner));
    if (!login)
        return;
    if (!runner->owner->client->halted)
        rpc_cancel(login->signing);
    attempts_free(&login->attempts);
    error_free(login->refusal);
    if (!login->is_calling) /* A thread that is stuck in the plugin as the agent ends still holds it. */
        free(login);
}

static Error *revoke_token(void *call, Call *context)
{
    return error_wrap(provider_call_run(call, context), "its Vault token is left to expire");
}

static void free_revocation(void *call)
{
    provider_call_free(call);
    free(call);
}

/* What a prestart task has fetched for the others would end with its token. */
static bool is_revoked_at_end(const Task *task)
{
    return !task->vault->allow_token_expiration && (task_role(task) != ROLE_PRESTART || task_is_sidecar(task));
}

static StepResult release(void *context)
{
    static const StepJob job = {"revoke", WORK_STOP, .run = revoke_token, .free = free_revocation};
    TaskRunner *runner = context;
    VaultLogin *login = *state_of(runner);
    if (login && login->is_calling) {
        work_cancel(&login->work);
        return (StepResult){.waits = true};
    }
    free_login(runner);
    StepResult result = {0};
    if (lease_holds(lease_of(runner)) && is_revoked_at_end(task_runner_task(runner))) {
        ProviderCall call = provider_call_begin(runner, VAULT_PROVIDER, SECRETS_REVOKE);
        result = (StepResult){&job, .data = xmemdup(&call, sizeof call)};
    }
    task_drop_credential(runner, VAULT_CREDENTIAL);
    return result;
}

const RunnerStep vault_step = {.failure_event = "Vault Failure",
                               .is_rechecked = true,
                               .shares_worker = true,
                               .prepare = prepare,
                               .advance = advance,
                               .release = release,
                               .free = free_login};
