/* Finds interfaces and methods in their tables, and calls a method of a plugin. */
#include "plugin/host/interface.h"

#include "base/data/buf.h"
#include "base/data/text.h"
#include "base/os/file.h"
#include "plugin/host/proxy.h"
#include "plugin/host/services.h"

const Interface *interface_find(const char *name)
{
    INTERFACE_EACH (interface)
        if (text_equal(interface->name, name))
            return interface;
    return NULL;
}

const PluginMethod *interface_method(const Interface *interface, const char *name)
{
    for (size_t i = 0; i < interface->method_count; i++)
        if (text_equal(interface->methods[i].name, name))
            return &interface->methods[i];
    return NULL;
}

char *interface_choices(bool ids)
{
    AUTO_BUF Buf text = {0};
    for (const Interface *const *at = plugin_interfaces; *at; at++)
        buf_printf(&text, "%s%s", at == plugin_interfaces ? "" : at[1] ? ", " : " or ", ids ? (*at)->id : (*at)->name);
    return xstrdup(buf_text(&text));
}

bool method_is_optional(const void *table)
{
    (void)table;
    return true;
}

bool plugin_has_method(const Plugin *plugin, const Interface *interface, size_t method)
{
    const PluginOffer *offer = plugin_offer(plugin, interface);
    return offer && offer->methods & 1U << method;
}

static Error *call_in_process(const Plugin *plugin, const PluginOffer *offer, const PluginMethod *method, Call *call,
                              const void *arguments, void *results)
{
    if (method->needs_data_dir && plugin->services->data_dir)
        TRY(folder_make(plugin->services->data_dir, 0700));
    return call_result(call, method->invoke(plugin, offer->table, &call->table, arguments, results));
}

Error *plugin_call(const Plugin *plugin, const Interface *interface, size_t method, Call *call, const void *arguments,
                   void *results)
{
    assert(method < interface->method_count);
    const PluginMethod *row = &interface->methods[method];
    const PluginOffer *offer = plugin_offer(plugin, interface);
    if (!offer || !plugin_is_running(plugin))
        return error_new(ERROR_UNSUPPORTED, "the plugin %s does not run here with the %s interface", plugin->name,
                         interface->name);
    if (!plugin_has_method(plugin, interface, method))
        return error_new(ERROR_UNSUPPORTED, "the %s %s cannot %s", interface->name, plugin->name,
                         row->ability ?: row->name);
    call_set_deadline(call, &(Deadline){row->name, row->timeout_ns});
    Error *error = plugin->isolation ? proxy_call(plugin, interface, row, call, arguments, results)
                                     : call_in_process(plugin, offer, row, call, arguments, results);
    call_set_deadline(call, NULL);
    return error;
}
