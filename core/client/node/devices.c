/* Gathers units by model, and finds the attributes that those of one model share. */
#include "client/node/devices.h"

#include "base/data/hash.h"

static NodeDevice *find_or_add(Node *node, const char *resource)
{
    AUTO_STRINGS Strings parts = strings_split(resource, '/');
    assert(parts.count == 3);
    VEC_EACH (known, &node->devices)
        if (text_equal(known->vendor, parts.items[0]) && text_equal(known->type, parts.items[1]) &&
            text_equal(known->name, parts.items[2]))
            return known;
    NodeDevice *device = records_add_new(&node->devices, &node_device_type);
    device->vendor = xstrdup(parts.items[0]);
    device->type = xstrdup(parts.items[1]);
    device->name = xstrdup(parts.items[2]);
    return device;
}

void node_add_counted_device(Node *node, const Fact *fact)
{
    NodeDevice *device = find_or_add(node, fact->name);
    device->count = fact->amount;
    strings_free(&device->unit_ids);
    string_map_free(&device->attributes);
    records_free(&device->details);
}

/* Leaves with the device what the new unit has too, and with each unit the rest. */
static void share_attributes(NodeDevice *device, StringMap *own)
{
    if (device->details.count == 0)
        string_map_merge(&device->attributes, own);
    for (size_t at = device->attributes.count; at-- > 0;) {
        StringPair shared = device->attributes.items[at];
        const char *value = string_map_get(own, shared.key);
        if (value && text_equal(value, shared.value)) {
            string_map_remove(own, shared.key);
            continue;
        }
        VEC_EACH (earlier, &device->details)
            string_map_set(&earlier->attributes, shared.key, shared.value);
        string_map_remove(&device->attributes, shared.key);
    }
}

static void add_unit(Node *node, const Fact *fact)
{
    NodeDevice *device = find_or_add(node, fact->name);
    UnitDetails *details = record_new(&unit_details_type);
    details->problem = xstrdup(fact->problem);
    VEC_EACH (pair, &fact->attributes)
        string_map_assign(&details->attributes, pair);
    share_attributes(device, &details->attributes);
    vec_push(&device->details, details);
    strings_add(&device->unit_ids, fact->text);
    device->count = (int64_t)device->unit_ids.count;
}

void node_add_units(Node *node, const Facts *facts, Probe *probe)
{
    AUTO_HASH Hash of_others = {0};
    VEC_EACH (device, &node->devices) {
        AUTO_FREE char *resource = xasprintf("%s/%s/", device->vendor, device->type);
        VEC_EACH (id, &device->unit_ids) {
            AUTO_FREE char *identity = unit_identity(resource, id);
            hash_put_text(&of_others, identity, device);
        }
    }
    VEC_EACH (fact, &facts->list) {
        AUTO_FREE char *identity = fact->kind == FACT_UNIT ? unit_identity(fact->name, fact->text) : NULL;
        if (identity && hash_get_text(&of_others, identity))
            vec_push(&probe->warnings,
                     xasprintf("its unit %s is left out, since another plugin has reported it", identity));
        else if (identity)
            add_unit(node, fact);
    }
}
