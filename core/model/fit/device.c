/* Picks units of countable resources. */
#include "model/fit/device.h"

#include <inttypes.h>
#include <math.h>

#include "base/data/hash.h"

enum {
    UNIT_BITS = 20,
    MOST_TRIALS = 256
};

int64_t device_unit_key(const char *vendor, const char *type, const char *name, int64_t unit)
{
    const char *parts[] = {text_or_empty(vendor), text_or_empty(type), text_or_empty(name)};
    uint64_t code = 0;
    for (size_t at = 0; at < COUNT_OF(parts); at++)
        code = random_mix(code + hash_bytes(parts[at], strlen(parts[at])) + 1);
    return (int64_t)(code >> (UNIT_BITS + 1) << UNIT_BITS) + unit;
}

char *device_unit_id(const NodeDevice *device, int64_t unit)
{
    bool named = device && unit >= 0 && (uint64_t)unit < device->unit_ids.count;
    return named ? xstrdup(device->unit_ids.items[unit]) : xasprintf("%" PRId64, unit);
}

const NodeDevice *node_find_device(const Node *node, const AssignedDevice *assigned)
{
    VEC_EACH (device, &node->devices)
        if (text_equal(device->vendor, assigned->vendor) && text_equal(device->type, assigned->type) &&
            text_equal(device->name, assigned->name))
            return device;
    return NULL;
}

static bool has_name(const NodeDevice *device, const char *name)
{
    if (!strchr(name, '/'))
        return text_equal(name, device->type);
    const char *rest = text_after(text_after(text_after(name, device->vendor), "/"), device->type);
    return rest && (!*rest || (*rest == '/' && text_equal(rest + 1, device->name)));
}

/* A copy of the text, in which a quantity such as "8 GiB" has become a plain number of its base unit. */
static char *without_unit(const char *text)
{
    static const char *const bases[] = {"B", "B/s", "Hz", "W"};
    static const char multiples[] = "kMGTPE";
    char *unit;
    double number = strtod(text_or_empty(text), &unit);
    if (!text || unit == text)
        return xstrdup(text);
    unit += strspn(unit, " ");
    const char *multiple = *unit ? strchr(multiples, *unit == 'K' ? 'k' : *unit) : NULL;
    if (multiple) {
        bool binary = unit[1] == 'i';
        number *= pow(binary ? 1024 : 1000, (double)(multiple - multiples + 1));
        unit += 1 + binary;
    } else if (*unit == 'm') {
        number /= 1000;
        unit++;
    }
    for (size_t at = 0; at < COUNT_OF(bases); at++)
        if (text_equal(unit, bases[at]))
            return xasprintf("%.17g", number);
    return xstrdup(text);
}

static char *resolve(const char *target, const NodeDevice *device)
{
    const char *rest = text_after(target, "${device.");
    if (!rest)
        return without_unit(text_or_empty(target));
    AUTO_FREE char *name = xmemdup(rest, strcspn(rest, "}"));
    if (text_after(name, "attr."))
        return without_unit(string_map_get(&device->attributes, text_after(name, "attr.")));
    if (text_equal(name, "ids"))
        return strings_join(&device->unit_ids, ",");
    return xstrdup(text_equal(name, "vendor")  ? device->vendor
                   : text_equal(name, "type")  ? device->type
                   : text_equal(name, "model") ? device->name
                                               : NULL);
}

static bool holds(const char *left, const char *operand, const char *right, const NodeDevice *device)
{
    AUTO_FREE char *left_value = resolve(left, device);
    AUTO_FREE char *right_value = resolve(right, device);
    Matcher *matcher = matcher_new(operand);
    bool result = matcher_test(matcher, left_value, right_value);
    matcher_free(matcher);
    return result;
}

static bool suits(const NodeDevice *device, const DeviceRequest *request)
{
    bool suitable = has_name(device, request->name);
    VEC_EACH (each, &request->constraints)
        suitable = suitable && holds(each->left, each->operand, each->right, device);
    return suitable;
}

/* A constraint that lists ids also says which units to take. */
static bool unit_is_wanted(const NodeDevice *device, int64_t unit, const DeviceRequest *request)
{
    VEC_EACH (each, &request->constraints) {
        if (!text_equal(each->left, "${device.ids}") || !text_after(each->operand, "set_contains"))
            continue;
        AUTO_STRINGS Strings ids = strings_split(each->right, ',');
        AUTO_FREE char *id = device_unit_id(device, unit);
        if (!strings_contain(&ids, id))
            return false;
    }
    return true;
}

/* The first free units, up to `most` of them. */
static Ints free_units(const NodeDevice *device, const DeviceRequest *request, const Ints *taken, const Ints *picked,
                       int64_t most)
{
    Ints units = {0};
    int64_t first_key = device_unit_key(device->vendor, device->type, device->name, 0);
    for (int64_t unit = 0; unit < device->count && (int64_t)units.count < most; unit++)
        if (!ints_contain(taken, first_key + unit) && !ints_contain(picked, first_key + unit) &&
            unit_is_wanted(device, unit, request))
            vec_push(&units, unit);
    return units;
}

int64_t device_free_units(const DeviceRequest *request, const Node *node, const Ints *taken)
{
    size_t most = 0;
    VEC_EACH (device, &node->devices) {
        AUTO_VEC Ints units =
            free_units(device, request, taken, &(Ints){0}, suits(device, request) ? device->count : 0);
        most = MAX(most, units.count);
    }
    return (int64_t)most;
}

typedef struct {
    const NodeDevice *device;
    int64_t liking;
} Choice;
typedef VEC(Choice) Choices;

/* The kinds of device that suit the request, those that its affinities like best first. */
static Choices choices_for(const DeviceRequest *request, const Node *node)
{
    Choices choices = {0};
    VEC_EACH (device, &node->devices) {
        if (!suits(device, request))
            continue;
        Choice choice = {device, 0};
        VEC_EACH (each, &request->affinities)
            choice.liking += holds(each->left, each->operand, each->right, device) ? each->weight : 0;
        size_t at = choices.count;
        while (at && choices.items[at - 1].liking < choice.liking)
            at--;
        vec_insert(&choices, at, choice);
    }
    return choices;
}

typedef struct {
    const Task *task;
    const DeviceRequest *request;
} Wish;

typedef struct {
    const Node *node;
    const Ints *taken;
    VEC(Wish) wishes;
    Ints picked;
    int trials;
    Assignment *out;
} Search;

static void assign(Search *search, Wish wish, const NodeDevice *device, Ints *units)
{
    AssignedDevice *assigned = record_new(&assigned_device_type);
    assigned->task = xstrdup(wish.task->name);
    assigned->vendor = xstrdup(device->vendor);
    assigned->type = xstrdup(device->type);
    assigned->name = xstrdup(device->name);
    assigned->units = *units;
    *units = (Ints){0};
    vec_insert(&search->out->devices, 0, assigned);
}

/* Backtracks, so that a request for any GPU does not take the only one that suits a later request. */
static bool serve_from(Search *search, size_t position)
{
    if (position == search->wishes.count)
        return true;
    Wish wish = search->wishes.items[position];
    AUTO_VEC Choices choices = choices_for(wish.request, search->node);
    VEC_EACH (choice, &choices) {
        const NodeDevice *device = choice.device;
        AUTO_VEC Ints units = free_units(device, wish.request, search->taken, &search->picked, wish.request->count);
        if ((int64_t)units.count < wish.request->count || ++search->trials > MOST_TRIALS + (int)search->wishes.count)
            continue;
        int64_t first_key = device_unit_key(device->vendor, device->type, device->name, 0);
        VEC_EACH (unit, &units)
            ints_insert(&search->picked, first_key + unit);
        if (serve_from(search, position + 1)) {
            if (search->out)
                assign(search, wish, device, &units);
            return true;
        }
        VEC_EACH (unit, &units)
            ints_remove(&search->picked, first_key + unit);
    }
    return false;
}

bool devices_pick(const Group *group, const Node *node, const Ints *taken, Assignment *out)
{
    Search search = {.node = node, .taken = taken, .out = out};
    VEC_EACH (task, &group->tasks)
        VEC_EACH (request, &task->resources->devices)
            vec_push(&search.wishes, (Wish){task, request});
    bool served = serve_from(&search, 0);
    vec_free(&search.wishes);
    vec_free(&search.picked);
    return served;
}
