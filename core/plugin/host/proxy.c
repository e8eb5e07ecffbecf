/* The agent's side of an isolated plugin. cmd/plugin-host/serve.c is the other side of each function. */
#include "plugin/host/proxy.h"

#include "base/data/text.h"
#include "plugin/isolate/isolation.h"
#include "plugin/process/launch.h"

static Error *send_call(Isolation *isolation, const PluginMethod *method, OrchCall *call, const Value *request,
                        const MessageFds *fds, Value **answer)
{
    if (method->survives_restart && !isolation_await(isolation, call))
        return error_new(ERROR_UNAVAILABLE, "the plugin's process is not running");
    return isolation_call(isolation, call, request, fds, answer);
}

Error *proxy_call(const Plugin *plugin, const Interface *interface, const PluginMethod *method, Call *call,
                  const void *arguments, void *results)
{
    MessageFds fds = {0};
    AUTO_VALUE Value *request = message_new(method->name), *answer = NULL;
    message_set_text(request, "interface", interface->name);
    value_set(request, "arguments", marshal(method->arguments, arguments, &fds));
    value_set(request, "fds", value_int((int64_t)fds.count));
    Error *error = send_call(plugin->isolation, method, &call->table, request, &fds, &answer);
    if (error && method->survives_restart && !call->cancelled) {
        error_free(error);
        error = send_call(plugin->isolation, method, &call->table, request, &fds, &answer);
    }
    TRY(error);
    unmarshal(method->results, value_get(answer, "result"), results, &(MessageFds){0});
    return answer_error(answer);
}

static void read_offers(Plugin *plugin, const Value *offers)
{
    INTERFACE_EACH (interface) {
        const Value *given = value_get(offers, interface->name);
        if (!given)
            continue;
        PluginOffer *offer = plugin_add_offer(plugin, interface);
        offer->methods = (uint32_t)message_int(given, "methods");
        offer->owns_traits = true;
        unmarshal(interface->traits, value_get(given, "traits"), offer->table, &(MessageFds){0});
    }
}

Error *proxy_open(Plugin *plugin, const PluginOptions *options)
{
    Value *open = message_new("describe");
    message_set_text(open, "name", plugin->name);
    message_set_text(open, "path", plugin->path);
    const Value *answer = NULL;
    Error *error = isolation_start(options->helper_path, open, &plugin->isolation, &answer);

    /* Even a plugin that is refused may have said this much. */
    const Value *description = value_get(answer, "result");
    read_offers(plugin, value_get(description, "offers"));
    plugin->version = xstrdup(message_text(description, "version"));
    plugin->summary = xstrdup(message_text(description, "summary"));
    plugin->abi_major = (int)message_int(description, "abi_major");
    plugin->abi_minor = (int)message_int(description, "abi_minor");
    TRY(error);

    plugin->descriptor.activation = (OrchActivation)message_int(description, "activation");
    plugin->settings_schema = value_copy(value_get(description, "settings_schema"));
    if (value_get(description, "task_schema"))
        plugin->task_schema = value_copy(value_get(description, "task_schema"));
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
    /* While such a plugin is down everyone's work is refused, so one input that crashes it must not keep it down. */
    bool is_urgent = false;
    VEC_EACH (offer, &plugin->offers)
        is_urgent |= offer.served && offer.interface->fails_closed;
    return isolation_create(plugin->isolation, create, host, is_urgent);
}
