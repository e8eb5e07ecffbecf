/* Which drivers run the tasks of others on this node. */
#include "client/node/serving.h"

#include "base/data/text.h"
#include "plugin/interfaces/driver.h"

static const char *attribute_of(const Hosted *driver, const char *ending)
{
    AUTO_FREE char *name = xasprintf("driver.%s.%s", driver->plugin->name, ending);
    VEC_EACH (fact, &driver->facts.list)
        if (fact->kind == FACT_ATTRIBUTE && text_equal(fact->name, name))
            return fact->text;
    return NULL;
}

/* One that has yet to answer may still work. */
static bool any_may_work(const Hosting *hosting, const Strings *names)
{
    VEC_EACH (name, names) {
        const Hosted *driver = hosting_find(hosting, name);
        if (driver && plugin_serves(driver->plugin, &driver_interface) && !plugin_trouble(driver->plugin))
            return true;
    }
    return false;
}

StringMap serving_find(const Hosting *hosting, const PluginRegistry *registry, bool dev, const StringMap *before)
{
    StringMap served = {0}, by_default = {0};
    VEC_EACH (plugin, &registry->plugins) {
        const Hosted *driver = hosting_find(hosting, plugin->name);
        if (!driver || driver->plugin != plugin || !plugin_serves(plugin, &driver_interface))
            continue;
        VEC_EACH (pair, before)
            if (!driver->probed && text_equal(pair.value, plugin->name))
                string_map_set(&served, pair.key, pair.value);
        const char *chosen = attribute_of(driver, ORCH_SERVES);
        AUTO_STRINGS Strings names = strings_split(chosen ?: attribute_of(driver, ORCH_CAN_SERVE), ',');
        if (!chosen && (!dev || plugin_trouble(plugin) || any_may_work(hosting, &names)))
            continue;
        VEC_EACH (name, &names)
            string_map_set(chosen ? &served : &by_default, name, plugin->name);
    }
    string_map_merge(&by_default, &served);
    string_map_free(&served);
    return by_default;
}

/* Returns what follows "driver.NAME" in the name of one of that driver's attributes, or NULL. */
static const char *after_driver(const char *attribute, const char *name)
{
    const char *rest = text_after(text_or_empty(text_after(attribute, "driver.")), name);
    return rest && (*rest == '.' || !*rest) ? rest : NULL;
}

/* Jobs constrain on attributes such as driver.docker.volumes.enabled, so those are copied too. */
static void copy_attributes(StringMap *attributes, const char *from, const char *to)
{
    AUTO_STRING_MAP StringMap copies = {0};
    for (size_t at = attributes->count; at-- > 0;) {
        const StringPair pair = attributes->items[at];
        const char *rest = after_driver(pair.key, from);
        AUTO_FREE char *key = rest ? xasprintf("driver.%s%s", to, rest) : xstrdup(pair.key);
        if (!rest && after_driver(key, to))
            string_map_remove(attributes, key);
        else if (rest && !text_equal(rest, "." ORCH_SERVES) && !text_equal(rest, "." ORCH_CAN_SERVE))
            string_map_set(&copies, key, pair.value);
    }
    string_map_merge(attributes, &copies);
}

static void describe_served(Node *node, const char *name, const NodeDriver *server)
{
    NodeDriver *driver = records_find(&node->drivers, name) ?: records_add_new(&node->drivers, &node_driver_type);
    text_set(&driver->name, name);
    free(driver->description);
    driver->description = server->healthy
                              ? xasprintf("Served by %s", server->name)
                              : xasprintf("%s, which serves it, is unavailable: %s", server->name, server->description);
    driver->healthy = server->healthy;
    driver->detected = server->detected;
    driver->update_time_ns = server->update_time_ns;
    value_free(driver->task_schema);
    driver->task_schema = value_copy(server->task_schema);
    AUTO_STRING_MAP StringMap attributes = {0};
    string_map_merge(&attributes, &server->attributes);
    copy_attributes(&attributes, server->name, name);
    string_map_free(&driver->attributes);
    VEC_EACH (pair, &attributes)
        if (after_driver(pair.key, name))
            string_map_set(&driver->attributes, pair.key, pair.value);
    copy_attributes(&node->attributes, server->name, name);
}

void serving_describe(const StringMap *served, Node *node)
{
    VEC_EACH (pair, served) {
        const NodeDriver *server = records_find(&node->drivers, pair.value);
        if (server && !text_equal(pair.key, pair.value))
            describe_served(node, pair.key, server);
    }
}
