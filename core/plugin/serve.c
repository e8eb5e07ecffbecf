/* The helper's side of an isolated plugin. Each channel has a thread; the main one only takes new channels, so it sees
 * the agent go whatever the plugin is doing. */
#include "plugin/serve.h"

#include <poll.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "plugin/driver.h"
#include "plugin/launch.h"
#include "plugin/loader.h"
#include "plugin/marshal.h"
#include "plugin/message.h"
#include "plugin/services.h"
#include "plugin/workers.h"

enum {
    DESTROY_SECONDS = 1,
};

typedef struct {
    Call call;
    int channel;
    const Value *request;
    MessageFds fds;
    Value *result;
} Served;

static Plugin plugin;
/* Calls hold it to read. Opening, creating and the end hold it to write. */
static pthread_rwlock_t in_use = PTHREAD_RWLOCK_INITIALIZER;
/* A plugin's own threads may log, hint and report progress. */
static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;

/* Takes the message. If the agent has gone, the main thread is about to notice. */
static void tell(int socket, Value *message, const char *text)
{
    message_set_text(message, "text", text);
    pthread_mutex_lock(&sending);
    error_free(message_send(socket, NULL, message, NULL));
    pthread_mutex_unlock(&sending);
    value_free(message);
}

static void on_log(OrchLogLevel level, const char *text)
{
    Value *message = message_new("log");
    value_set(message, "level", value_int(level));
    tell(HELPER_CONTROL_FD, message, text);
}

static void on_hint(void *context, const char *run_id)
{
    (void)context;
    tell(HELPER_CONTROL_FD, message_new("hint"), run_id);
}

static void on_progress(Call *call, const char *text)
{
    tell(CONTAINER_OF(call, Served, call)->channel, message_new("progress"), text);
}

static int cancel_fd(OrchCall *call)
{
    return CONTAINER_OF(call, Served, call.table)->channel;
}

static bool is_cancelled(OrchCall *call)
{
    return poll(&(struct pollfd){.fd = cancel_fd(call), .events = POLLIN}, 1, 0) > 0;
}

static const char *run_of(const Served *served)
{
    return text_or_empty(message_text(served->request, "run"));
}

static Error *serve_open(Served *served)
{
    plugin.name = xstrdup(message_text(served->request, "name"));
    plugin.path = xstrdup(message_text(served->request, "path"));
    Error *error = plugin_open(&plugin);
    Value *description = served->result = value_new(VALUE_MAP);
    const struct {
        const char *key;
        int64_t number;
    } numbers[] = {
        {"kind", plugin.kind},
        {"is_policy", plugin.is_policy},
        {"abi_major", plugin.abi_major},
        {"abi_minor", plugin.abi_minor},
        {"activation", plugin.descriptor.activation},
        {"signal", plugin.signal.signal != NULL},
        {"stats", plugin.stats.stats != NULL},
        {"exec", plugin.exec.exec != NULL},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        value_set(description, numbers[i].key, value_int(numbers[i].number));
    message_set_text(description, "version", plugin.version);
    message_set_text(description, "summary", plugin.summary);
    value_set(description, "driver", marshal(&driver_layout, &plugin.driver));
    if (plugin.settings_schema)
        value_set(description, "settings_schema", value_copy(plugin.settings_schema));
    if (plugin.task_schema)
        value_set(description, "task_schema", value_copy(plugin.task_schema));
    return error;
}

static Error *serve_create(Served *served)
{
    const Value *request = served->request;
    launch_open_files = message_int(request, "open_files");
    PluginOptions options = {
        .data_dir = message_text(request, "data_dir"),
        .shim_path = message_text(request, "shim_path"),
        .system_root = message_text(request, "system_root"),
        .node_settings = value_get(request, "node_settings"),
        .log = on_log,
    };
    TRY(plugin_create(&plugin, &options, value_get(request, "settings")));
    services_listen(plugin.services, on_hint, NULL);
    return NULL;
}

static Error *serve_probe(Served *served)
{
    AUTO_FACTS Facts facts = {0};
    Error *error = plugin_probe(&plugin, &served->call, &facts);
    served->result = marshal_facts(&facts);
    return error;
}

static Error *serve_start(Served *served)
{
    AUTO_BLOCKS Blocks blocks = {0};
    OrchTask task;
    unmarshal(&task_layout, value_get(served->request, "task"), &task, &blocks);
    return driver_start(&plugin, &served->call, &task);
}

static Error *serve_inspect(Served *served)
{
    OrchRunStatus status;
    TRY(driver_inspect(&plugin, &served->call, run_of(served), &status));
    served->result = marshal(&run_status_layout, &status);
    return NULL;
}

static Error *serve_stats(Served *served)
{
    OrchUsage usage;
    TRY(driver_stats(&plugin, &served->call, run_of(served), &usage));
    served->result = marshal(&usage_layout, &usage);
    return NULL;
}

static Error *serve_stop(Served *served)
{
    return driver_stop(&plugin, &served->call, run_of(served), (int)message_int(served->request, "signal"));
}

static Error *serve_signal(Served *served)
{
    return driver_signal(&plugin, &served->call, run_of(served), (int)message_int(served->request, "signal"));
}

static Error *serve_kill(Served *served)
{
    return driver_kill(&plugin, &served->call, run_of(served));
}

static Error *serve_remove(Served *served)
{
    return driver_remove(&plugin, &served->call, run_of(served));
}

static Error *serve_list(Served *served)
{
    AUTO_STRINGS Strings runs = {0};
    TRY(driver_list(&plugin, &served->call, &runs));
    served->result = value_new(VALUE_LIST);
    VEC_EACH (run, &runs)
        value_append(served->result, value_string(run));
    return NULL;
}

static Error *serve_exec(Served *served)
{
    if (served->fds.count != MESSAGE_MOST_FDS)
        return error_new(ERROR_FAILED, "the plugin's process has run out of descriptors");
    AUTO_BLOCKS Blocks blocks = {0};
    const int *fds = served->fds.fds;
    OrchTask task;
    OrchCommand command = {.stdin_fd = fds[0], .stdout_fd = fds[1], .stderr_fd = fds[2], .resize_fd = fds[3]};
    unmarshal(&task_layout, value_get(served->request, "task"), &task, &blocks);
    unmarshal(&command_layout, value_get(served->request, "command"), &command, &blocks);
    int exit_code = 0;
    TRY(driver_exec(&plugin, &served->call, &task, &command, &exit_code));
    served->result = value_int(exit_code);
    return NULL;
}

static Error *dispatch(Served *served)
{
    static const struct {
        const char *type;
        Error *(*serve)(Served *served);
    } handlers[] = {
        {"open", serve_open},       {"create", serve_create}, {"probe", serve_probe}, {"start", serve_start},
        {"inspect", serve_inspect}, {"stats", serve_stats},   {"stop", serve_stop},   {"signal", serve_signal},
        {"kill", serve_kill},       {"remove", serve_remove}, {"list", serve_list},   {"exec", serve_exec},
    };
    const char *type = message_text(served->request, "type");
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (text_equal(handlers[i].type, type))
            return handlers[i].serve(served);
    return error_new(ERROR_UNSUPPORTED, "orch-plugin-host does not know the request \"%s\"; restart the agent", type);
}

static bool serve_one(int channel)
{
    Served served = {.channel = channel};
    AUTO_VALUE Value *request = NULL;
    AUTO_ERROR Error *error = message_receive(channel, NULL, &request, &served.fds);
    if (error)
        return false;
    served.request = request;
    call_init(&served.call);
    served.call.progress = on_progress;
    served.call.table.cancelled = is_cancelled;
    served.call.table.cancel_fd = cancel_fd;
    const char *type = message_text(request, "type");
    (text_equal(type, "open") || text_equal(type, "create") ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&in_use);
    error = dispatch(&served);
    pthread_rwlock_unlock(&in_use);
    call_free(&served.call);
    message_fds_close(&served.fds);

    Value *answer = message_new("answer");
    if (served.result)
        value_set(answer, "result", served.result);
    if (error) {
        value_set(answer, "code", value_int(error->code));
        message_set_text(answer, "error", error->message);
    }
    tell(channel, answer, NULL);
    return true;
}

static void *serve_channel(void *argument)
{
    AUTO_FREE int *channel = argument;
    while (serve_one(*channel))
        continue;
    close(*channel);
    return NULL;
}

int plugin_serve(void)
{
    for (;;) {
        AUTO_VALUE Value *message = NULL;
        MessageFds fds = {0};
        AUTO_ERROR Error *error = message_receive(HELPER_CONTROL_FD, NULL, &message, &fds);
        if (error)
            break;
        pthread_t thread;
        int *channel = xmemdup(fds.fds, sizeof(int));
        if (fds.count == 1 && thread_start(&thread, serve_channel, channel) == 0) {
            pthread_detach(thread);
        } else {
            message_fds_close(&fds);
            free(channel);
        }
    }
    alarm(DESTROY_SECONDS);
    if (pthread_rwlock_trywrlock(&in_use) == 0)
        plugin_close(&plugin);
    return 0;
}
