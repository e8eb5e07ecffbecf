/* The part of `node status` that shows a node's devices, their health, and which allocations hold them. */
#include "cmd/orch/cluster_commands/show_cluster.h"

static char *unit_key(const json_t *device, const char *id)
{
    return xasprintf("%s/%s/%s", get_text(device, "Vendor"), get_text(device, "Type"), id);
}

/* Maps each unit that is held to its allocation's id, and each model to the number of its units that are held. */
static void find_holders(const json_t *allocs, json_t *holders, json_t *counts)
{
    JSON_EACH (alloc, allocs) {
        json_t *tasks = alloc_is_unended(alloc) ? get(alloc, "AllocatedResources.Tasks") : NULL;
        for (void *at = json_object_iter(tasks); at; at = json_object_iter_next(tasks, at)) {
            JSON_EACH (device, get(json_object_iter_value(at), "Devices")) {
                AUTO_FREE char *model = unit_key(device, get_text(device, "Name"));
                json_int_t held = json_integer_value(json_object_get(counts, model));
                json_object_set_new(counts, model,
                                    json_integer(held + (json_int_t)json_array_size(get(device, "DeviceIDs"))));
                JSON_EACH (id, get(device, "DeviceIDs")) {
                    AUTO_FREE char *key = unit_key(device, get_text(id, ""));
                    json_object_set(holders, key, get(alloc, "ID"));
                }
            }
        }
    }
}

/* Adds the units that are held by work that the token may not see. A server of an older release does not tell them. */
static void add_hidden_holders(const json_t *node, json_t *holders, json_t *counts)
{
    JSON_EACH (device, get(node, "NodeResources.Devices")) {
        AUTO_FREE char *model = unit_key(device, get_text(device, "Name"));
        const json_t *held = json_object_get(get(node, "Allocated.Devices"), model);
        if (held)
            json_object_set_new(counts, model, json_integer((json_int_t)json_array_size(held)));
        JSON_EACH (id, held) {
            AUTO_FREE char *key = unit_key(device, get_text(id, ""));
            if (!json_object_get(holders, key))
                json_object_set_new(holders, key, json_string("(hidden)"));
        }
    }
}

/* "memory=80 GiB, power=700 W". */
static char *join_attributes(const json_t *attributes)
{
    Buf text = {0};
    AUTO_STRINGS Strings names = get_keys(attributes);
    VEC_EACH (name, &names) {
        const json_t *value = json_object_get(attributes, name);
        const char *unit = get_text(value, "Unit");
        buf_printf(&text, "%s%s=%s%s%s", text.size ? ", " : "", name,
                   get(value, "Int")    ? NUM(get_int(value, "Int"))
                   : get(value, "Bool") ? true_or_false(get_bool(value, "Bool"))
                                        : get_text(value, "String"),
                   *unit ? " " : "", unit);
    }
    return buf_take(&text);
}

void show_devices(const Cli *cli, const json_t *node, const json_t *allocs)
{
    const json_t *devices = get(node, "NodeResources.Devices");
    if (json_array_size(devices) == 0)
        return;
    AUTO_JSON json_t *holders = json_object();
    AUTO_JSON json_t *counts = json_object();
    find_holders(allocs, holders, counts);
    add_hidden_holders(node, holders, counts);
    Table models = {0}, units = {0};
    table_add(&models, "Device", "Units", "Healthy", "Allocated", "Attributes");
    table_add(&units, "Unit", "Device", "Alloc ID", "Attributes", "Health");
    JSON_EACH (device, devices) {
        AUTO_FREE char *model = unit_key(device, get_text(device, "Name")),
                       *shared = join_attributes(get(device, "Attributes"));
        int64_t healthy = get_int(device, "Count");
        JSON_EACH (unit, get(device, "Instances")) {
            AUTO_FREE char *key = unit_key(device, get_text(unit, "ID")),
                           *own = join_attributes(get(unit, "Attributes"));
            AUTO_FREE char *problem = xasprintf("unhealthy: %s", get_text(unit, "HealthDescription"));
            table_add(&units, get_text(unit, "ID"), model, SHORT(cli, get_text(json_object_get(holders, key), "")),
                      text_or_empty(own), get_bool(unit, "Healthy") ? "healthy" : problem);
            healthy -= !get_bool(unit, "Healthy");
        }
        table_add(&models, model, NUM(get_int(device, "Count")), NUM(healthy),
                  NUM(json_integer_value(json_object_get(counts, model))), text_or_empty(shared));
    }
    heading("Devices");
    table_print(&models, "");
    say("%s", "");
    table_print(&units, "Their units have no ids");
}
