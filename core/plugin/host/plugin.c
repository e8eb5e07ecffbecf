/* Questions about one plugin. */
#include "plugin/host/plugin.h"

#include "plugin/host/interface.h"

const char *plugin_trouble(const Plugin *plugin)
{
    if (plugin->load_error)
        return plugin->load_error->message;
    return plugin->overdue_call ? plugin->overdue_call : plugin->probe_error;
}

const PluginOffer *plugin_offer(const Plugin *plugin, const Interface *interface)
{
    for (size_t i = 0; i < plugin->offers.count; i++)
        if (plugin->offers.items[i].interface == interface)
            return &plugin->offers.items[i];
    return NULL;
}

bool plugin_serves(const Plugin *plugin, const Interface *interface)
{
    const PluginOffer *offer = plugin_offer(plugin, interface);
    return offer && offer->served && plugin_is_running(plugin);
}

bool plugin_runs_on(const Plugin *plugin, AgentRole role)
{
    VEC_EACH (offer, &plugin->offers)
        if (offer.interface->runs_on == role)
            return true;
    return false;
}

bool plugin_overrides(const Plugin *later, const Plugin *earlier)
{
    return earlier->bundled && !later->bundled;
}

PluginOffer *plugin_add_offer(Plugin *plugin, const Interface *interface)
{
    vec_push(&plugin->offers, (PluginOffer){interface, .table = xcalloc(1, interface->table_size)});
    return &vec_last(&plugin->offers);
}

void plugin_drop_offers(Plugin *plugin)
{
    VEC_EACH (offer, &plugin->offers)
        struct_free(offer.owns_traits ? offer.interface->traits : NULL, offer.table);
    vec_free(&plugin->offers);
}

Plugin *plugin_borrow(Plugin *plugin)
{
    plugin->borrowers++;
    return plugin;
}

bool plugin_copy_table(const Plugin *plugin, const char *id, void *table, size_t size)
{
    const void *found = plugin->descriptor.interface(id);
    if (found)
        sized_copy(table, size, found);
    else
        memset(table, 0, size);
    return found != NULL;
}
