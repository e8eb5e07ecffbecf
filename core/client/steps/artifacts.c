/* The step that has artifact plugins fetch a task's artifacts into its folder. */
#include "base/os/clock.h"
#include "base/os/sync.h"
#include "client/environment/task_spec.h"
#include "client/files/folders.h"
#include "client/files/secrets_folder.h"
#include "client/steps/tables.h"
#include "plugin/host/export.h"
#include "plugin/interfaces/artifact.h"

/* Owns the members of an OrchFetch. */
typedef struct {
    char *source, *root, *task, *destination, *mode, *owner;
    OrchValue *options, *headers;
    bool insecure;
    Plugin *plugin; /* borrowed, until it has been called */
    Error *refusal; /* why there is no plugin */
} Download;

typedef struct {
    char *task_dir;
    bool is_refill; /* all was put in place once, and only what was in memory may be gone */
    VEC(Download *) list;
} Downloads;

static OrchValue *expand_map(const Environment *environment, const StringMap *map)
{
    AUTO_VALUE Value *expanded = value_new(VALUE_MAP);
    VEC_EACH (pair, map) {
        AUTO_FREE char *value = environment_expand(environment, pair.value);
        value_set(expanded, pair.key, value_string(text_or_empty(value)));
    }
    return value_export(expanded);
}

/* A destination is relative to the task's folder, unless it starts with a variable that names a folder. */
static char *destination_of(const TaskRunner *runner, const Environment *environment, const char *given)
{
    AUTO_FREE char *path = environment_expand(environment, text_or(given, "local/"));
    const char *inside = text_after(path, runner->owner->dir);
    return inside && *inside == '/' ? xstrdup(inside + 1) : xasprintf("%s/%s", runner->progress->name, path);
}

/* Takes the destination. */
static Download *download_new(const TaskRunner *runner, const Environment *environment, const Artifact *artifact,
                              char *destination)
{
    const char *user = task_runner_task(runner)->user;
    Download *download = NEW(Download);
    *download = (Download){
        .source = environment_expand(environment, text_or_empty(artifact->source)),
        .root = xstrdup(runner->owner->dir),
        .task = xstrdup(runner->progress->name),
        .destination = destination,
        .mode = xstrdup(text_or(artifact->mode, "any")),
        .owner = artifact->chown && !text_is_empty(user) ? environment_expand(environment, user) : NULL,
        .options = expand_map(environment, &artifact->options),
        .headers = expand_map(environment, &artifact->headers),
        .insecure = artifact->insecure,
    };
    download->refusal = artifact_find_plugin(runner->owner->client->registry, download->source, &download->plugin);
    if (download->plugin)
        plugin_borrow(download->plugin);
    return download;
}

static Downloads *downloads_new(const TaskRunner *runner)
{
    Downloads *downloads = NEW(Downloads);
    downloads->task_dir = xasprintf("%s/%s", runner->owner->dir, runner->progress->name);
    downloads->is_refill = runner->progress->prepared;
    AUTO_ENVIRONMENT Environment environment = task_environment(runner, true);
    VEC_EACH (artifact, &task_runner_task(runner)->artifacts) {
        AUTO_FREE char *destination = destination_of(runner, &environment, artifact->destination);
        /* One that is unpacked at the top of the task's folder is no secret: it would overwrite the task's work. */
        if (!downloads->is_refill || folders_is_secret(destination))
            vec_push(&downloads->list, download_new(runner, &environment, artifact, TAKE(destination)));
    }
    return downloads;
}

static void downloads_free(void *data)
{
    AUTO_FREE Downloads *downloads = data;
    VEC_EACH (download, &downloads->list) {
        void *owned[] = {download->source, download->root,  download->task,    download->destination,
                         download->mode,   download->owner, download->options, download->headers};
        for (size_t i = 0; i < COUNT_OF(owned); i++)
            free(owned[i]);
        plugin_free(download->plugin);
        error_free(download->refusal);
        free(download);
    }
    vec_free(&downloads->list);
    free(downloads->task_dir);
}

static Error *fetch(Download *download, Call *call)
{
    if (download->refusal)
        return TAKE(download->refusal);
    const OrchFetch request = {
        .size = sizeof request,
        .source = download->source,
        .root = download->root,
        .task = download->task,
        .destination = download->destination,
        .mode = download->mode,
        .options = download->options,
        .headers = download->headers,
        .insecure = download->insecure,
        .owner = download->owner,
    };
    call->table.progress(&call->table, NULL); /* so that a slow server holds up nobody else's start */
    return artifact_fetch(download->plugin, call, &request);
}

static Error *sync_destinations(const Downloads *downloads)
{
    AUTO_STRINGS Strings synced = {0};
    VEC_EACH (download, &downloads->list) {
        if (!strings_contain(&synced, download->destination))
            TRY(sync_tree(download->root, download->destination));
        strings_add(&synced, download->destination);
    }
    return NULL;
}

static Error *install(void *data, Call *call)
{
    const Downloads *downloads = data;
    bool is_unfilled = secrets_folder_is_unfilled(downloads->task_dir);
    Error *error = NULL;
    VEC_EACH (download, &downloads->list) {
        if (!error && (is_unfilled || !downloads->is_refill))
            error = fetch(download, call);
        /* Here rather than on the loop: after a reload, this unloads the plugin, which blocks. */
        plugin_free(TAKE(download->plugin));
    }
    TRY(error);
    TRY(sync_destinations(downloads));
    return is_unfilled ? secrets_folder_mark_filled(downloads->task_dir) : NULL;
}

static void on_installed(void *data, void *context, const Error *error)
{
    (void)data;
    TaskRunner *runner = context;
    runner->progress->prepared |= !error;
    alloc_runner_wake(runner->owner, true);
}

static StepResult prepare(void *context)
{
    static const StepJob job = {"prepare", WORK_START, 0, install, on_installed, downloads_free};
    TaskRunner *runner = context;
    if (task_runner_task(runner)->artifacts.count == 0)
        return (StepResult){0};
    if (!runner->progress->prepared) {
        task_add_event(runner->progress, clock_unix_ns(), "Downloading Artifacts",
                       "The node is downloading its artifacts");
        alloc_runner_wake(runner->owner, true);
    }
    return (StepResult){&job, .data = downloads_new(runner)};
}

const RunnerStep artifacts_step = {
    .failure_event = "Failed Artifact Download", .shares_worker = true, .prepare = prepare};
