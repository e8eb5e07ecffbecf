/* Stands in for an isolated plugin. plugin/serve.c is the other side of each function. */
#include "plugin/proxy.h"

#include "base/text.h"
#include "plugin/isolation.h"
#include "plugin/launch.h"
#include "plugin/marshal.h"

enum {
    /* Starting is safe to repeat, so a crash that another call caused need not cost a task an attempt. */
    START_ATTEMPTS = 2,
};

/* Takes the request. `answer` may be NULL, and is set even if the plugin failed. */
static bool ask(void *self, OrchCall *call, Value *request, const MessageFds *fds, Value **answer)
{
    AUTO_VALUE Value *taken = request, *given = NULL;
    Error *error = isolation_call(self, call, taken, fds, &given);
    if (!error)
        error = answer_error(given);
    if (answer)
        *answer = TAKE(given);
    return call_report(call, error);
}

static Value *about_run(const char *type, const char *run_id, int signal)
{
    Value *request = message_new(type);
    message_set_text(request, "run", run_id);
    value_set(request, "signal", value_int(signal));
    return request;
}

static Value *about_task(const char *type, const OrchTask *task)
{
    Value *request = message_new(type);
    value_set(request, "task", marshal(&task_layout, task));
    return request;
}

static bool ask_for(void *self, OrchCall *call, const char *type, const char *run_id, const Layout *layout,
                    void *result)
{
    AUTO_VALUE Value *answer = NULL;
    AUTO_BLOCKS Blocks none = {0};
    if (!ask(self, call, about_run(type, run_id, 0), NULL, &answer))
        return false;
    unmarshal(layout, value_get(answer, "result"), result, &none);
    return true;
}

static bool proxy_probe(void *self, OrchCall *call, OrchFacts *facts)
{
    AUTO_VALUE Value *answer = NULL;
    bool succeeded = ask(self, call, message_new("probe"), NULL, &answer);
    replay_facts(value_get(answer, "result"), facts);
    return succeeded;
}

static bool proxy_start(void *self, OrchCall *call, const OrchTask *task)
{
    for (int attempt = 1;; attempt++) {
        AUTO_VALUE Value *answer = NULL;
        if (!isolation_await(self, call))
            return orch_fail_for_now(call, ORCH_UNAVAILABLE, "the driver's process is not running");
        bool started = ask(self, call, about_task("start", task), NULL, &answer);
        if (answer || attempt == START_ATTEMPTS || call->cancelled(call))
            return started;
    }
}

static bool proxy_inspect(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status)
{
    return ask_for(self, call, "inspect", run_id, &run_status_layout, status);
}

static bool proxy_stats(void *self, OrchCall *call, const char *run_id, OrchUsage *usage)
{
    return ask_for(self, call, "stats", run_id, &usage_layout, usage);
}

static bool proxy_stop(void *self, OrchCall *call, const char *run_id, int signal)
{
    return ask(self, call, about_run("stop", run_id, signal), NULL, NULL);
}

static bool proxy_signal(void *self, OrchCall *call, const char *run_id, int signal)
{
    return ask(self, call, about_run("signal", run_id, signal), NULL, NULL);
}

static bool proxy_kill(void *self, OrchCall *call, const char *run_id)
{
    return ask(self, call, about_run("kill", run_id, 0), NULL, NULL);
}

static bool proxy_remove(void *self, OrchCall *call, const char *run_id)
{
    return ask(self, call, about_run("remove", run_id, 0), NULL, NULL);
}

static bool proxy_list(void *self, OrchCall *call, OrchRuns *runs)
{
    AUTO_VALUE Value *answer = NULL;
    bool succeeded = ask(self, call, message_new("list"), NULL, &answer);
    VEC_EACH (run, &message_list(answer, "result")->list)
        if (value_kind(run) == VALUE_STRING)
            runs->add(runs, run->string);
    return succeeded;
}

static bool proxy_exec(void *self, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code)
{
    AUTO_VALUE Value *answer = NULL;
    Value *request = about_task("exec", task);
    value_set(request, "command", marshal(&command_layout, command));
    MessageFds streams = {{command->stdin_fd, command->stdout_fd, command->stderr_fd, command->resize_fd},
                          MESSAGE_MOST_FDS};
    bool succeeded = ask(self, call, request, &streams, &answer);
    *exit_code = (int)message_int(answer, "result");
    return succeeded;
}

static void fill_driver(Plugin *plugin, const Value *description)
{
    AUTO_BLOCKS Blocks none = {0};
    plugin->driver = (OrchDriver){.start = proxy_start,
                                  .inspect = proxy_inspect,
                                  .stop = proxy_stop,
                                  .kill = proxy_kill,
                                  .remove = proxy_remove,
                                  .list = proxy_list};
    unmarshal(&driver_layout, value_get(description, "driver"), &plugin->driver, &none);
    bool supervised = plugin->driver.supervised;
    plugin->signal.signal = supervised || message_int(description, "signal") ? proxy_signal : NULL;
    plugin->stats.stats = supervised || message_int(description, "stats") ? proxy_stats : NULL;
    plugin->exec.exec = message_int(description, "exec") ? proxy_exec : NULL;
}

Error *proxy_open(Plugin *plugin, const PluginOptions *options)
{
    Value *open = message_new("open");
    message_set_text(open, "name", plugin->name);
    message_set_text(open, "path", plugin->path);
    const Value *answer = NULL;
    Error *error = isolation_start(options->helper_path, open, &plugin->isolation, &answer);

    /* Even a plugin that is refused may have said this much. */
    const Value *description = value_get(answer, "result");
    int64_t kind = message_int(description, "kind");
    plugin->kind = kind > PLUGIN_UNKNOWN && kind < PLUGIN_KIND_COUNT ? (PluginKind)kind : PLUGIN_UNKNOWN;
    plugin->is_policy = message_int(description, "is_policy");
    plugin->version = xstrdup(message_text(description, "version"));
    plugin->summary = xstrdup(message_text(description, "summary"));
    plugin->abi_major = (int)message_int(description, "abi_major");
    plugin->abi_minor = (int)message_int(description, "abi_minor");
    TRY(error);

    plugin->descriptor.activation = (OrchActivation)message_int(description, "activation");
    plugin->settings_schema = value_copy(value_get(description, "settings_schema"));
    plugin->fingerprint.probe = proxy_probe; /* The helper calls whichever probes there are. */
    if (plugin->kind == PLUGIN_DRIVER) {
        plugin->task_schema = value_copy(value_get(description, "task_schema"));
        fill_driver(plugin, description);
    }
    return NULL;
}

Error *proxy_create(Plugin *plugin, const PluginOptions *options, const Value *settings, const OrchHost *host)
{
    Value *create = message_new("create");
    message_set_text(create, "data_dir", options->data_dir);
    message_set_text(create, "shim_path", options->shim_path);
    message_set_text(create, "system_root", options->system_root);
    value_set(create, "open_files", value_int(launch_open_files));
    if (settings)
        value_set(create, "settings", value_copy(settings));
    if (options->node_settings)
        value_set(create, "node_settings", value_copy(options->node_settings));
    plugin->self = plugin->isolation;
    return isolation_create(plugin->isolation, create, host);
}
