/* The step that downloads a task's artifacts. Downloading and unpacking is orch-fetch's job, which keeps their
 * libraries and their parsing of strangers' bytes out of the agent. */
#include <unistd.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/sync.h"
#include "client/environment/helper.h"
#include "client/environment/task_spec.h"
#include "client/files/folders.h"
#include "client/files/secrets_folder.h"
#include "client/steps/tables.h"
#include "model/cluster/fetch.h"
#include "model/record/record_json.h"

typedef struct {
    const Client *client;
    char *dir, *task_dir;
    bool is_refill;       /* all was put in place once, and only what was in memory may be gone */
    Strings requests;     /* FetchRequests, as JSON */
    Strings destinations; /* of those, relative to `dir` */
} Provisions;

static void expand_map(const Environment *environment, const StringMap *from, StringMap *to)
{
    VEC_EACH (pair, from) {
        AUTO_FREE char *value = environment_expand(environment, pair.value);
        string_map_set(to, pair.key, value);
    }
}

/* A destination is relative to the task's folder, unless it starts with a variable that names a folder. */
static char *destination_of(const TaskRunner *runner, const Environment *environment, const char *given)
{
    AUTO_FREE char *path = environment_expand(environment, text_or(given, "local/"));
    const char *inside = text_after(path, runner->owner->dir);
    return inside && *inside == '/' ? xstrdup(inside + 1) : xasprintf("%s/%s", runner->progress->name, path);
}

/* One that is unpacked at the top of the task's folder does not count: it would overwrite the task's work. */
static bool goes_to_secrets(const TaskRunner *runner, const Environment *environment, const Artifact *artifact)
{
    AUTO_FREE char *destination = destination_of(runner, environment, artifact->destination);
    return folders_is_secret(destination);
}

static char *request_for(const TaskRunner *runner, const Environment *environment, const Artifact *artifact)
{
    const ArtifactConfig *limits = &runner->owner->client->config->client.artifact;
    AUTO_RECORD FetchRequest *request = record_new(&fetch_request_type);
    request->source = environment_expand(environment, artifact->source);
    request->root = xstrdup(runner->owner->dir);
    request->task = xstrdup(runner->progress->name);
    request->destination = destination_of(runner, environment, artifact->destination);
    request->mode = xstrdup(artifact->mode);
    expand_map(environment, &artifact->options, &request->options);
    expand_map(environment, &artifact->headers, &request->headers);
    request->insecure = artifact->insecure;
    request->owner = artifact->chown ? environment_expand(environment, task_runner_task(runner)->user) : NULL;
    request->http_timeout_ns = limits->http_read_timeout_ns;
    request->git_timeout_ns = limits->git_timeout_ns;
    request->max_download_bytes = limits->http_max_bytes;
    request->max_unpacked_bytes = limits->decompression_max_bytes;
    request->max_unpacked_files = limits->decompression_max_files;
    return record_to_json(request, false);
}

static Provisions *provisions_new(const TaskRunner *runner)
{
    const Task *task = task_runner_task(runner);
    bool is_refill = runner->progress->prepared;
    Provisions *provisions = NEW(Provisions);
    *provisions = (Provisions){.client = runner->owner->client,
                               .dir = xstrdup(runner->owner->dir),
                               .task_dir = xasprintf("%s/%s", runner->owner->dir, task->name),
                               .is_refill = is_refill};
    AUTO_ENVIRONMENT Environment environment = task_environment(runner, true);
    VEC_EACH (artifact, &task->artifacts) {
        if (is_refill && !goes_to_secrets(runner, &environment, artifact))
            continue;
        vec_push(&provisions->requests, request_for(runner, &environment, artifact));
        char *destination = destination_of(runner, &environment, artifact->destination);
        if (strings_contain(&provisions->destinations, destination))
            free(destination);
        else
            vec_push(&provisions->destinations, destination);
    }
    return provisions;
}

static Error *fetch(const Client *client, Call *call, const char *request)
{
    /* The agent's environment has its proxies and certificate authorities. */
    AUTO_HELPER Helper helper = {.shim_path = client->shim_path,
                                 .argv = (const char *[]){client->fetch_path, NULL},
                                 .env = (const char *const *)environ,
                                 .input = request};
    call->table.progress(&call->table, NULL); /* so that a slow server holds up nobody else's start */
    TRY(helper_run(&helper, call));
    if (helper.exit_code == 0)
        return NULL;
    ErrorCode code = helper.exit_code == FETCH_EXIT_FINAL ? ERROR_FAILED : ERROR_UNAVAILABLE;
    AUTO_FREE char *reason = text_trimmed(buf_text(&helper.errors));
    return *reason ? error_new(code, "%s", reason)
                   : error_new(code, "orch-fetch ended with status %d", helper.exit_code);
}

static Error *install(void *data, Call *call)
{
    const Provisions *provisions = data;
    bool is_unfilled = secrets_folder_is_unfilled(provisions->task_dir);
    if (is_unfilled || !provisions->is_refill)
        VEC_EACH (request, &provisions->requests)
            TRY(fetch(provisions->client, call, request));
    VEC_EACH (destination, &provisions->destinations)
        TRY(sync_tree(provisions->dir, destination));
    return is_unfilled ? secrets_folder_mark_filled(provisions->task_dir) : NULL;
}

static void on_installed(void *data, void *context, const Error *error)
{
    (void)data;
    TaskRunner *runner = context;
    runner->progress->prepared |= !error;
    alloc_runner_wake(runner->owner, true);
}

static void provisions_free(void *data)
{
    AUTO_FREE Provisions *provisions = data;
    free(provisions->dir);
    free(provisions->task_dir);
    strings_free(&provisions->requests);
    strings_free(&provisions->destinations);
}

static StepResult prepare(void *context)
{
    static const StepJob job = {"prepare", WORK_START, 0, install, on_installed, provisions_free};
    TaskRunner *runner = context;
    if (task_runner_task(runner)->artifacts.count == 0)
        return (StepResult){0};
    if (!runner->progress->prepared) {
        task_add_event(runner->progress, clock_unix_ns(), "Downloading Artifacts",
                       "The node is downloading its artifacts");
        alloc_runner_wake(runner->owner, true);
    }
    return (StepResult){&job, .data = provisions_new(runner)};
}

const Step artifacts_step = {.failure_event = "Failed Artifact Download", .shares_worker = true, .prepare = prepare};
