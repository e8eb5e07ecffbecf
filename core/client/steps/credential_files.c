/* The step that writes a task's credentials to their files, opens its socket of the Task API, and tells the task when a
 * credential has changed. */
#include "base/os/clock.h"
#include "base/os/signals.h"
#include "client/secrets/attempts.h"
#include "client/secrets/credentials.h"
#include "client/secrets/secret_files.h"
#include "client/secrets/task_api.h"
#include "client/steps/tables.h"
#include "client/steps/walk.h"
#include "model/cluster/query.h"
#include "plugin/interfaces/driver.h"

#define EVENT "Identity"
#define WHAT "the files of its tokens"

typedef struct {
    Attempts attempts;
    int64_t written; /* the digest of the credentials in the files, or 0 */
    Id written_for;  /* the last run that started with them */
    Acceptor *socket;
    Error *failure;

    /* The work in flight. */
    bool is_working;
    Work work;
    char *task_dir;
    StringMap files;
    int64_t writing;
    bool opens_socket;
    int socket_fd;
    const Plugin *driver;
    IdText run_id;
    int signal;
} CredentialFiles;

static CredentialFiles **state_of(TaskRunner *runner)
{
    return (CredentialFiles **)step_walk_state(runner->steps, &credential_files_step);
}

/* NULL if it goes in no file. */
static char *path_of(const Task *task, const Credential *credential)
{
    const Identity *identity = task_identity_named(task, credential->name);
    if (!identity)
        return task->vault->disable_file ? NULL : xstrdup("secrets/vault_token");
    if (!identity->file || !text_is_empty(identity->filepath))
        return identity->file ? xstrdup(identity->filepath) : NULL;
    return text_equal(credential->name, DEFAULT_IDENTITY) ? xstrdup("secrets/nomad_token")
                                                          : xasprintf("secrets/nomad_%s.jwt", credential->name);
}

static int64_t digest_of(const TaskProgress *task)
{
    int64_t digest = 0;
    VEC_EACH (credential, &task->credentials)
        digest = digest_add_text(digest, credential->secret);
    return digest;
}

static Error *write_files(Work *work)
{
    CredentialFiles *files = CONTAINER_OF(work, CredentialFiles, work);
    VEC_EACH (file, &files->files)
        TRY(secret_file_replace(files->task_dir, file.key, 0644, file.value, strlen(file.value)));
    return files->opens_socket ? task_api_listen(files->task_dir, &files->socket_fd) : NULL;
}

static void on_written(Work *work, Error *error)
{
    CredentialFiles *files = CONTAINER_OF(work, CredentialFiles, work);
    TaskRunner *runner = files->attempts.runner;
    files->is_working = false;
    string_map_free(&files->files);
    if (files->opens_socket && !error) {
        acceptor_close(files->socket);
        files->socket = task_api_accept(runner->owner, files->socket_fd);
    }
    error_free(files->failure);
    files->failure = error;
    if (runner->owner->client->halted)
        return;
    files->written = error ? 0 : files->writing;
    if (error)
        attempts_fail(&files->attempts, EVENT, WHAT, runner->progress->stage == STAGE_STARTING ? NULL : error);
    else
        attempts_succeed(&files->attempts, EVENT, WHAT);
    alloc_runner_wake(runner->owner, false);
}

static CredentialFiles *files_of(TaskRunner *runner)
{
    CredentialFiles **state = state_of(runner);
    if (!*state) {
        *state = NEW(CredentialFiles);
        (*state)->attempts = attempts_begin(runner, NULL, NULL);
        (*state)->task_dir = xasprintf("%s/%s", runner->owner->dir, runner->progress->name);
    }
    return *state;
}

/* Returns whether they are as they should be. */
static bool keep_written(TaskRunner *runner, CredentialFiles *files)
{
    static const WorkKind kind = {"write tokens", WORK_QUICK, 0, write_files, on_written, NULL};
    const Task *task = task_runner_task(runner);
    int64_t digest = digest_of(runner->progress);
    if (files->is_working || files->written == digest || !attempts_is_due(&files->attempts, 0))
        return !files->is_working && files->written == digest;
    VEC_EACH (credential, &runner->progress->credentials) {
        AUTO_FREE char *path = path_of(task, credential);
        if (path)
            string_map_set(&files->files, path, credential->secret);
    }
    files->writing = digest;
    files->opens_socket =
        task_exposes_identities(task) && (!files->socket || runner->progress->stage == STAGE_STARTING);
    files->is_working = true;
    workers_submit(runner->owner->client->workers, &files->work, &kind, NULL);
    return false;
}

static StepResult prepare(void *context)
{
    TaskRunner *runner = context;
    if (!runner->progress->credentials.count)
        return (StepResult){0};
    CredentialFiles *files = files_of(runner);
    if (files->is_working)
        return (StepResult){.waits = true};
    /* The last run may have removed them. */
    if (!id_equal(files->written_for, runner->progress->run_id)) {
        files->written = 0;
        error_free(TAKE(files->failure));
    }
    files->written_for = runner->progress->run_id;
    if (files->failure)
        return (StepResult){.error = TAKE(files->failure)};
    VEC_EACH (credential, &runner->progress->credentials)
        credential->is_untold = false;
    return (StepResult){.waits = !keep_written(runner, files)};
}

static Error *send_signal(Work *work)
{
    const CredentialFiles *files = CONTAINER_OF(work, CredentialFiles, work);
    return driver_signal(files->driver, &work->call, files->run_id.text, files->signal);
}

static void on_signalled(Work *work, Error *result)
{
    CredentialFiles *files = CONTAINER_OF(work, CredentialFiles, work);
    TaskRunner *runner = files->attempts.runner;
    AUTO_ERROR Error *error = result;
    files->is_working = false;
    if (runner->owner->client->halted)
        return;
    if (error && runner->progress->stage == STAGE_RUNNING)
        task_add_event(runner->progress, clock_unix_ns(), EVENT, "The signal for its new token could not be sent: %s",
                       error->message);
    alloc_runner_wake(runner->owner, true);
}

static void tell(TaskRunner *runner, CredentialFiles *files, Credential *credential)
{
    static const WorkKind kind = {"signal", WORK_QUICK, 0, send_signal, on_signalled, NULL};
    const Task *task = task_runner_task(runner);
    const Identity *identity = task_identity_named(task, credential->name);
    const char *mode = identity ? identity->change_mode : task->vault->change_mode;
    const char *signal = identity ? identity->change_signal : text_or(task->vault->change_signal, "SIGHUP");
    AUTO_FREE char *reason =
        identity ? xasprintf("Its identity \"%s\" is renewed", credential->name) : xstrdup("It has a new Vault token");
    AUTO_ERROR Error *no_signal = text_equal(mode, "signal") ? signal_parse(signal, &files->signal) : NULL;
    credential->is_untold = false;
    if (text_equal(mode, "restart")) {
        TaskContext context = task_runner_context(runner);
        task_on_restart(runner->progress, &context, reason);
    } else if (text_equal(mode, "signal") && !no_signal) {
        task_add_event(runner->progress, clock_unix_ns(), "Signaling", "%s, so it is sent %s", reason, signal);
        files->driver = runner->driver->plugin;
        files->run_id = id_format(runner->progress->run_id);
        files->is_working = true;
        workers_submit(runner->driver->workers, &files->work, &kind, files->run_id.text);
    }
    alloc_runner_wake(runner->owner, text_equal(mode, "restart"));
}

static void advance(void *context)
{
    TaskRunner *runner = context;
    if (!task_needs_upkeep(runner->progress) || !runner->progress->credentials.count || !runner->owner->adopted)
        return;
    CredentialFiles *files = files_of(runner);
    if (!keep_written(runner, files) || runner->progress->stage != STAGE_RUNNING || runner->unverified ||
        !runner->driver)
        return;
    VEC_EACH (credential, &runner->progress->credentials) {
        if (credential->is_untold) {
            tell(runner, files, credential);
            return;
        }
    }
}

static void free_files(void *runner)
{
    CredentialFiles *files = TAKE(*state_of(runner));
    if (!files)
        return;
    acceptor_close(files->socket);
    attempts_free(&files->attempts);
    if (files->is_working) /* A thread that is stuck as the agent ends still holds it. */
        return;
    error_free(files->failure);
    free(files->task_dir);
    free(files);
}

static StepResult release(void *runner)
{
    const CredentialFiles *files = *state_of(runner);
    if (files && files->is_working)
        return (StepResult){.waits = true};
    free_files(runner);
    return (StepResult){0};
}

const RunnerStep credential_files_step = {.is_rechecked = true,
                                          .shares_worker = true,
                                          .prepare = prepare,
                                          .advance = advance,
                                          .release = release,
                                          .free = free_files};
