/* The helper's side of an isolated plugin. Each channel has a thread; the main one only takes new channels, so it sees
 * the agent go whatever the plugin is doing. */
#include "cmd/plugin-host/serve.h"

#include <poll.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "base/os/thread.h"
#include "plugin/host/interface.h"
#include "plugin/host/loader.h"
#include "plugin/host/services.h"
#include "plugin/process/launch.h"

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

static Error *serve_describe(Served *served)
{
    plugin.name = xstrdup(message_text(served->request, "name"));
    plugin.path = xstrdup(message_text(served->request, "path"));
    Error *error = plugin_open(&plugin);
    Value *description = served->result = value_new(VALUE_MAP), *offers = value_new(VALUE_MAP);
    VEC_EACH (offer, &plugin.offers) {
        Value *described = value_new(VALUE_MAP);
        value_set(described, "methods", value_int(offer.methods));
        value_set(described, "traits", marshal(offer.interface->traits, offer.table, &(MessageFds){0}));
        value_set(offers, offer.interface->name, described);
    }
    value_set(description, "offers", offers);
    value_set(description, "abi_major", value_int(plugin.abi_major));
    value_set(description, "abi_minor", value_int(plugin.abi_minor));
    value_set(description, "activation", value_int(plugin.descriptor.activation));
    message_set_text(description, "version", plugin.version);
    message_set_text(description, "summary", plugin.summary);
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

static Error *serve_method(Served *served)
{
    const char *type = message_text(served->request, "type");
    const Interface *interface = interface_find(message_text(served->request, "interface"));
    const PluginMethod *method = interface ? interface_method(interface, type) : NULL;
    if (!method)
        return error_new(ERROR_UNSUPPORTED, "orch-plugin-host does not know the request \"%s\"; restart the agent",
                         type);
    if ((int64_t)served->fds.count != message_int(served->request, "fds"))
        return error_new(ERROR_FAILED, "the plugin's process has run out of descriptors");
    void *arguments = struct_new(method->arguments), *results = struct_new(method->results);
    unmarshal(method->arguments, value_get(served->request, "arguments"), arguments, &served->fds);
    size_t number = (size_t)(method - interface->methods);
    Error *error = plugin_call(&plugin, interface, number, &served->call, arguments, results);
    served->result = marshal(method->results, results, &(MessageFds){0});
    struct_free(method->arguments, arguments);
    struct_free(method->results, results);
    return error;
}

static Error *dispatch(Served *served)
{
    const char *type = message_text(served->request, "type");
    Error *(*serve)(Served *) = value_get(served->request, "interface") ? serve_method
                                : text_equal(type, "describe")          ? serve_describe
                                : text_equal(type, "create")            ? serve_create
                                                                        : serve_method;
    (serve == serve_method ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&in_use);
    Error *error = serve(served);
    pthread_rwlock_unlock(&in_use);
    return error;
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
    error = dispatch(&served);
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
