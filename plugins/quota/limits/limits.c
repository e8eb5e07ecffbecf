/* Holds each namespace to the limits of its quota. */
#include <inttypes.h>

#include "orch/quota.h"

static int64_t counted_against(const OrchAmount *limit, const OrchAmount *amounts)
{
    const size_t prefix = strlen(ORCH_DEVICE_PREFIX);
    if (strncmp(limit->name, ORCH_DEVICE_PREFIX, prefix) != 0)
        return orch_amount(amounts, limit->name);
    int64_t sum = 0;
    for (const OrchAmount *each = amounts; each; each = each->next)
        if (strncmp(each->name, ORCH_DEVICE_PREFIX, prefix) == 0 &&
            orch_devices_overlap(limit->name + prefix, each->name + prefix))
            sum += each->value;
    return sum;
}

static void admit(void *self, const OrchNamespace *space, const OrchAmount *each, OrchVerdict *verdict)
{
    (void)self;
    for (const OrchAmount *limit = space->limits; limit; limit = limit->next) {
        int64_t needed = counted_against(limit, each), used = counted_against(limit, space->quota_used);
        if (needed <= 0)
            continue;
        int64_t room = used < limit->value ? (limit->value - used) / needed : 0;
        if (room >= verdict->allowed)
            continue;
        verdict->allowed = room;
        snprintf(verdict->resource, sizeof verdict->resource, "%s", limit->name);
        snprintf(verdict->reason, sizeof verdict->reason,
                 "quota \"%s\" limits %s to %" PRId64 "; %" PRId64 " is in use, and each allocation needs %" PRId64,
                 space->quota, limit->name, limit->value, used, needed);
    }
}

static const void *find_interface(const char *id)
{
    static const OrchQuota quota = {.size = sizeof quota, .enforces_limits = true, .admit = admit};
    return strcmp(id, ORCH_QUOTA) == 0 ? &quota : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "limits",
    .version = PLUGIN_VERSION,
    .summary = "Caps a namespace's CPU, cores, memory, devices and allocations at its quota.",
    .interface = find_interface,
};
