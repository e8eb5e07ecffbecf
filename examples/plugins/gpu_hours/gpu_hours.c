/* A quota policy that allows each namespace so many GPU-hours a week. Once they are spent, its batch work that asks for
 * a GPU waits for Monday, 00:00 UTC. What runs is left to finish, and services count but are not held back.
 *
 *     plugin "gpu_hours" { config { hours = 200 } }
 */
#include <orch/quota.h>

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("hours", ORCH_FIELD_FLOAT, .required = true, .help = "What each namespace may use in a week."),
    ORCH_FIELD("device", ORCH_FIELD_STRING, .fallback = "gpu", .help = "The devices that count."),
    NULL,
};

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)host;
    *self = (void *)settings;
    return orch_get(settings, "hours")->number >= 0 || orch_fail(call, ORCH_INVALID, "hours cannot be negative");
}

static int64_t device_amount(const OrchAmount *list, const char *device)
{
    size_t prefix = strlen(ORCH_DEVICE_PREFIX);
    int64_t sum = 0;
    for (; list; list = list->next)
        if (strncmp(list->name, ORCH_DEVICE_PREFIX, prefix) == 0 && orch_devices_overlap(device, list->name + prefix))
            sum += list->value;
    return sum;
}

static void admit(void *settings, const OrchNamespace *space, const OrchAmount *each, OrchVerdict *verdict)
{
    const char *device = orch_get_string(settings, "device");
    if (space->size < sizeof *space) { /* An orch with ABI 1.0 knows no past. */
        verdict->allowed = device_amount(each, device) ? 0 : verdict->allowed;
        return;
    }
    if (!device_amount(each, device) || !strstr(space->job->type, "batch"))
        return;
    int64_t today = space->now_unix_ns / ORCH_DAY_NS;
    int days_since_monday = (int)((today + 3) % 7); /* 1970 began on a Thursday. */
    double used = 0, allowed = orch_get(settings, "hours")->number;
    for (int days_ago = 0; days_ago <= days_since_monday; days_ago++)
        used += (double)device_amount(space->past_use(space, days_ago), device) / 3600;
    if (used < allowed)
        return;
    verdict->allowed = 0;
    verdict->ask_again_unix_ns = (today - days_since_monday + 7) * ORCH_DAY_NS;
    snprintf(verdict->resource, sizeof verdict->resource, "%s hours", device);
    snprintf(verdict->reason, sizeof verdict->reason, "namespace \"%s\" has used %.1f of its %g %s hours this week",
             space->name, used, allowed, device);
}

static const void *find_interface(const char *id)
{
    static const OrchQuota quota = {.size = sizeof quota, .admit = admit};
    return strcmp(id, ORCH_QUOTA) == 0 ? &quota : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "gpu_hours",
    .version = "1.0.0",
    .summary = "Allows each namespace so many GPU-hours a week.",
    .settings = settings_schema,
    .create = create,
    .interface = find_interface,
};
