/* Orders waiting work between namespaces by weighted dominant share: the largest part that a namespace uses of
 * any one resource, now and in the past, divided by its weight. */
#include <math.h>
#include <stdlib.h>

#include "orch/quota.h"

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("weights", ORCH_FIELD_STRING_MAP,
               .help = "By namespace. One that weighs 2 gets twice as much as one that weighs 1, the default."),
    ORCH_FIELD("half_life", ORCH_FIELD_DURATION, .fallback = "168h",
               .help = "Past use counts half as much after this long. With 0, it does not count."),
    NULL,
};

enum {
    DAYS_KNOWN = 100,
    HALF_LIVES_READ = 6,
    MOST_RESOURCES = 32,
};
/* Against present use. At 1, a namespace that had the whole cluster would get none of it. */
#define PAST_WEIGHT 0.5
#define SECOND_NS 1e9

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)host;
    const OrchValue *weights = orch_get(settings, "weights");
    ORCH_EACH (item, weights) {
        char *end;
        double weight = strtod(item->string, &end);
        if (*end || !isfinite(weight) || weight <= 0)
            return orch_fail(call, ORCH_INVALID, "weights.%s is \"%s\", but must be a number above 0", item->key,
                             item->string);
    }
    if (orch_get(settings, "half_life")->integer < 0)
        return orch_fail(call, ORCH_INVALID, "half_life cannot be negative");
    *self = (void *)settings;
    return true;
}

static const char *device_of(const char *name)
{
    return strncmp(name, ORCH_DEVICE_PREFIX, strlen(ORCH_DEVICE_PREFIX)) == 0 ? name + strlen(ORCH_DEVICE_PREFIX)
                                                                              : NULL;
}

/* Jobs name one type of device in several ways. */
static double amount_of(const OrchAmount *list, const char *name)
{
    const char *device = device_of(name);
    double sum = device ? 0 : (double)orch_amount(list, name);
    for (; device && list; list = list->next)
        if (device_of(list->name) && orch_devices_overlap(device, device_of(list->name)))
            sum += (double)list->value;
    return sum;
}

/* Adds each resource's average use over the past, in which a moment's weight halves with each half-life. A day's use is
 * taken to be spread evenly over it. */
static void add_past_use(double *uses, const OrchNamespace *space, const OrchAmount *capacity, double half_life_s)
{
    double age_s = 0, length_s = fmax((double)(space->now_unix_ns % ORCH_DAY_NS) / SECOND_NS, 1);
    for (int day = 0; day < DAYS_KNOWN && age_s < HALF_LIVES_READ * half_life_s; day++) {
        const OrchAmount *used = space->past_use(space, day), *total = capacity;
        double weight = used ? exp2(-age_s / half_life_s) - exp2(-(age_s + length_s) / half_life_s) : 0;
        for (size_t at = 0; used && total && at < MOST_RESOURCES; at++, total = total->next)
            uses[at] += weight * amount_of(used, total->name) / length_s;
        age_s += length_s;
        length_s = (double)ORCH_DAY_NS / SECOND_NS;
    }
}

static double share(void *settings, const OrchNamespace *space, const OrchAmount *capacity)
{
    double past[MOST_RESOURCES] = {0}, dominant = 0;
    if (space->size > offsetof(OrchNamespace, past_use))
        add_past_use(past, space, capacity, (double)orch_get(settings, "half_life")->integer / SECOND_NS);
    size_t at = 0;
    for (const OrchAmount *total = capacity; total; total = total->next, at++) {
        double use = amount_of(space->used, total->name) + (at < MOST_RESOURCES ? PAST_WEIGHT * past[at] : 0);
        dominant = total->value > 0 ? fmax(dominant, use / (double)total->value) : dominant;
    }
    const char *weight = orch_get_string(orch_get(settings, "weights"), space->name);
    return weight ? dominant / strtod(weight, NULL) : dominant;
}

static const void *find_interface(const char *id)
{
    static const OrchQuota quota = {.size = sizeof quota, .share = share};
    return strcmp(id, ORCH_QUOTA) == 0 ? &quota : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "fairshare",
    .version = PLUGIN_VERSION,
    .summary = "Gives freed room to the namespace that has least of the cluster.",
    .activation = ORCH_OFF_BY_DEFAULT,
    .settings = settings_schema,
    .create = create,
    .interface = find_interface,
};
