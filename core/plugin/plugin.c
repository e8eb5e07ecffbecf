/* Questions about one plugin. */
#include "plugin/plugin.h"

const char *plugin_kind_name(PluginKind kind)
{
    static const char *const names[PLUGIN_KIND_COUNT] = {"", "driver", "fingerprint", "quota"};
    return names[kind];
}

const char *plugin_trouble(const Plugin *plugin)
{
    if (plugin->load_error)
        return plugin->load_error->message;
    return plugin->overdue_call ? plugin->overdue_call : plugin->probe_error;
}

void sized_copy(void *to, size_t size, const void *from)
{
    size_t given = *(const size_t *)from;
    memset(to, 0, size);
    memcpy(to, from, MIN(size, given));
}

bool plugin_copy_interface(const Plugin *plugin, const char *id, void *table, size_t size)
{
    const void *found = plugin->descriptor.interface(id);
    if (found)
        sized_copy(table, size, found);
    else
        memset(table, 0, size);
    return found != NULL;
}
