/* NVIDIA's generator lists a card under its index, its UUID and "all", and Intel's and AMD's do likewise. To offer each
 * name would give one card to several tasks, so devices are compared by their device nodes. */
#include "units.h"

#include "orch/util/text.h"

static json_t *node_set(const json_t *device)
{
    json_t *set = json_object();
    JSON_EACH (node, orch_json_at(device, "edits.deviceNodes")) {
        ORCH_AUTO_FREE char *key = orch_format("%s\n%s", edit_task_path(node), edit_host_path(node));
        json_object_set(set, key, json_true());
    }
    return set;
}

/* Whether `whole` has each device node of `part`, which has some. */
static bool covers(const json_t *whole, const json_t *part)
{
    json_t *wanted = json_object_get(part, "nodes");
    for (void *at = json_object_iter(wanted); at; at = json_object_iter_next(wanted, at))
        if (!json_object_get(json_object_get(whole, "nodes"), json_object_iter_key(at)))
            return false;
    return json_object_size(wanted) > 0;
}

static bool is_all(const json_t *device)
{
    return orch_equal(orch_json_text(device, "name"), "all");
}

/* The plainest kind, as nvidia.com/gpu is beside management.nvidia.com/gpu. Then the longest name, as a UUID is beside
 * an index, which may mean another card after a reboot. */
static bool is_better_name(const json_t *device, const json_t *other)
{
    size_t kind = strlen(orch_json_text(device, "kind")), other_kind = strlen(orch_json_text(other, "kind"));
    if (is_all(device) != is_all(other))
        return is_all(other);
    return kind != other_kind ? kind < other_kind
                              : strlen(orch_json_text(device, "name")) > strlen(orch_json_text(other, "name"));
}

/* Gives the list one entry for each set of device nodes. */
static void add_or_merge(json_t *units, json_t *device)
{
    JSON_EACH (known, units) {
        if (!covers(known, device) || !covers(device, known))
            continue;
        json_array_extend(json_object_get(known, "names"), json_object_get(device, "names"));
        json_object_set(device, "names", json_object_get(known, "names"));
        if (is_better_name(device, known))
            json_array_set(units, known_at, device);
        return;
    }
    json_array_append(units, device);
}

/* Whether it only stands for others together. */
static bool is_bundle(const json_t *units, const json_t *device)
{
    const json_t *first = NULL;
    JSON_EACH (other, units) {
        if (other == device)
            continue;
        bool is_of_kind = json_equal(json_object_get(device, "kind"), json_object_get(other, "kind"));
        if (is_all(device) && (is_of_kind || covers(device, other)))
            return true;
        if (covers(device, other) && first && !covers(first, other) && !covers(other, first))
            return true;
        first = first ?: covers(device, other) ? other : NULL;
    }
    return false;
}

/* Whether it is split into partitions, each of which has its device nodes and more. */
static bool is_partitioned(const json_t *units, const json_t *device)
{
    JSON_EACH (other, units)
        if (other != device && covers(other, device))
            return true;
    return false;
}

static json_t *without(const json_t *units, bool (*is_left_out)(const json_t *units, const json_t *device))
{
    json_t *kept = json_array();
    JSON_EACH (device, units)
        if (!is_left_out(units, device))
            json_array_append(kept, device);
    return kept;
}

static void describe(json_t *device)
{
    const char *kind = orch_json_text(device, "kind"), *slash = strchr(kind, '/');
    const char *ending = memrchr(kind, '.', (size_t)(slash - kind)) ?: slash;
    json_object_update_new(device,
                           json_pack("{ss% ss so s[O]}", "vendor", kind, (size_t)(ending - kind), "type", slash + 1,
                                     "nodes", node_set(device), "names", json_object_get(device, "name")));
}

json_t *units_of(const json_t *devices)
{
    json_auto_t *distinct = json_array();
    JSON_EACH (device, devices) {
        describe(device);
        add_or_merge(distinct, device);
    }
    json_auto_t *single = without(distinct, is_bundle);
    return without(single, is_partitioned);
}
