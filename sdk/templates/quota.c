/* The starter quota policy: caps the allocations of each namespace. orch/quota.h says what else it could decide. */
#include <orch/quota.h>

/* The keys of the plugin's `config` block. The host refuses any other. */
static const OrchField *const settings_schema[] = {
    ORCH_FIELD("most", ORCH_FIELD_INT, .fallback = "100", .help = "How many allocations a namespace may have."),
    NULL,
};

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)host;
    *self = (void *)settings; /* They last as long as the instance. */
    return orch_get_int(settings, "most") >= 0 || orch_fail(call, ORCH_INVALID, "most cannot be negative");
}

/* What is refused waits, with this reason, and is asked about again when the namespace's use changes. */
static void admit(void *self, const OrchNamespace *space, const OrchAmount *each, OrchVerdict *verdict)
{
    (void)each;
    int64_t most = orch_get_int(self, "most"), used = orch_amount(space->used, ORCH_ALLOCATIONS);
    int64_t room = used < most ? most - used : 0;
    if (room >= verdict->allowed)
        return;
    verdict->allowed = room;
    snprintf(verdict->resource, sizeof verdict->resource, ORCH_ALLOCATIONS);
    snprintf(verdict->reason, sizeof verdict->reason, "a namespace may have %lld allocations", (long long)most);
}

static const void *find_interface(const char *id)
{
    static const OrchQuota quota = {.size = sizeof quota, .admit = admit};
    return strcmp(id, ORCH_QUOTA) == 0 ? &quota : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "starter",
    .version = "0.1.0",
    .summary = "Caps the allocations of each namespace.",
    .settings = settings_schema,
    .create = create,
    .interface = find_interface,
};
