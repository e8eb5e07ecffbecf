/* Orders waiting work between namespaces by weighted dominant share: the largest part that a namespace uses of
 * any one resource, divided by its weight. */
#include <math.h>
#include <stdlib.h>

#include "orch/quota.h"

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("weights", ORCH_FIELD_STRING_MAP,
               .help = "By namespace. One that weighs 2 gets twice as much as one that weighs 1, the default."),
    NULL,
};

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
    *self = (void *)weights;
    return true;
}

static double share(void *self, const OrchNamespace *space, const OrchAmount *capacity)
{
    double dominant = 0;
    for (const OrchAmount *total = capacity; total; total = total->next) {
        double part = total->value > 0 ? (double)orch_amount(space->used, total->name) / (double)total->value : 0;
        dominant = part > dominant ? part : dominant;
    }
    const char *weight = orch_get_string(self, space->name);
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
