/* Puts a task's dispatch payload, token and artifacts in its folder. Downloading and unpacking is orch-fetch's job,
 * which keeps their libraries and their parsing of strangers' bytes out of the agent. */
#include "client/steps/provision.h"

#include <unistd.h>

#include "api/acl/secrets.h"
#include "base/os/beneath.h"
#include "base/os/file.h"
#include "base/os/sync.h"
#include "client/environment/helper.h"
#include "client/environment/task_spec.h"
#include "client/files/folders.h"
#include "client/files/secrets_folder.h"
#include "model/cluster/fetch.h"
#include "model/record/record_json.h"

struct Provisions {
    const Client *client;
    const Job *job;
    char *dir, *task_dir;
    bool is_refill;                          /* all was put in place once, and only what was in memory may be gone */
    char *token, *token_path, *payload_path; /* relative to `dir`; may be NULL */
    Strings requests;                        /* FetchRequests, as JSON */
    Strings destinations;                    /* of those, relative to `dir` */
};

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

Provisions *provisions_new(const TaskRunner *runner)
{
    const Task *task = task_runner_task(runner);
    const Job *job = runner->owner->stored.alloc->job;
    bool is_refill = runner->progress->prepared;
    /* Writing the payload again after a loss of power spares every dispatch a wait for the disk. */
    bool has_payload = task->dispatch_payload && !text_is_empty(task->dispatch_payload->file) && job->payload.size > 0;
    bool has_token = task->identity && task->identity->file;
    if (!has_payload && !has_token && task->artifacts.count == 0)
        return NULL;
    Provisions *provisions = NEW(Provisions);
    *provisions = (Provisions){.client = runner->owner->client,
                               .job = record_ref(job),
                               .dir = xstrdup(runner->owner->dir),
                               .task_dir = xasprintf("%s/%s", runner->owner->dir, task->name),
                               .is_refill = is_refill};
    if (has_payload)
        provisions->payload_path = xasprintf("%s/local/%s", task->name, task->dispatch_payload->file);
    if (has_token) {
        provisions->token =
            workload_token_make(provisions->client->identity.secret, runner->owner->stored.alloc->id, task->name);
        provisions->token_path =
            xasprintf("%s/%s", task->name, text_or(task->identity->filepath, "secrets/nomad_token"));
    }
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

static Error *write_file(const Provisions *provisions, const char *path, const void *data, size_t size)
{
    AUTO_CLOSE int fd = -1;
    TRY(beneath_create(provisions->dir, path, 0644, &fd));
    return fd_write_all(fd, path, data, size);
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

Error *provisions_install(const Provisions *provisions, Call *call)
{
    if (provisions->payload_path)
        TRY_WRAP(write_file(provisions, provisions->payload_path, provisions->job->payload.data,
                            provisions->job->payload.size),
                 "cannot write the dispatch payload");
    if (provisions->token)
        TRY_WRAP(write_file(provisions, provisions->token_path, provisions->token, strlen(provisions->token)),
                 "cannot write the identity's token");
    bool is_unfilled = secrets_folder_is_unfilled(provisions->task_dir);
    if (is_unfilled || !provisions->is_refill)
        VEC_EACH (request, &provisions->requests)
            TRY(fetch(provisions->client, call, request));
    VEC_EACH (destination, &provisions->destinations)
        TRY(sync_tree(provisions->dir, destination));
    return is_unfilled ? secrets_folder_mark_filled(provisions->task_dir) : NULL;
}

void provisions_free(Provisions *provisions)
{
    if (!provisions)
        return;
    record_unref(provisions->job);
    free(provisions->dir);
    free(provisions->task_dir);
    free(provisions->token);
    free(provisions->token_path);
    free(provisions->payload_path);
    strings_free(&provisions->requests);
    strings_free(&provisions->destinations);
    free(provisions);
}
