/* A quota policy that caps namespaces by the pattern of their names, so that one which a pipeline has just made is
 * limited before anyone has given it a quota. The first rule that matches applies:
 *
 *     plugin "ceiling" { config { rule { namespaces = "ci-*"  cpu = 4000  memory = 8192 } } }
 */
#include <fnmatch.h>

#include <orch/quota.h>

static const OrchField *const rule_schema[] = {
    ORCH_FIELD("namespaces", ORCH_FIELD_STRING, .required = true, .help = "A pattern, such as \"ci-*\"."),
    ORCH_FIELD(ORCH_CPU_MHZ, ORCH_FIELD_INT, .help = "The most MHz that each may use."),
    ORCH_FIELD(ORCH_MEMORY_MB, ORCH_FIELD_INT, .help = "The most MB."),
    ORCH_FIELD(ORCH_ALLOCATIONS, ORCH_FIELD_INT, .help = "The most allocations."),
    NULL,
};

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("rule", ORCH_FIELD_BLOCKS, .fields = rule_schema, .help = "Limits for namespaces that have no quota."),
    NULL,
};

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)host;
    *self = (void *)settings;
    ORCH_EACH (rule, orch_get(settings, "rule"))
        ORCH_EACH (limit, rule)
            if (limit->integer < 0)
                return orch_fail(call, ORCH_INVALID, "%s cannot be negative", limit->key);
    return true;
}

static void admit(void *settings, const OrchNamespace *space, const OrchAmount *each, OrchVerdict *verdict)
{
    const OrchValue *rule = space->quota ? NULL : orch_first(orch_get(settings, "rule"));
    while (rule && fnmatch(orch_get_string(rule, "namespaces"), space->name, 0) != 0)
        rule = rule->next;
    ORCH_EACH (limit, rule) {
        int64_t needed = orch_amount(each, limit->key), used = orch_amount(space->used, limit->key);
        if (limit->type != ORCH_INT || needed <= 0)
            continue;
        int64_t room = used < limit->integer ? (limit->integer - used) / needed : 0;
        if (room >= verdict->allowed)
            continue;
        verdict->allowed = room;
        snprintf(verdict->resource, sizeof verdict->resource, "%s", limit->key);
        snprintf(verdict->reason, sizeof verdict->reason, "namespaces like \"%s\" have a ceiling of %lld on %s",
                 orch_get_string(rule, "namespaces"), (long long)limit->integer, limit->key);
    }
}

static const void *find_interface(const char *id)
{
    static const OrchQuota quota = {.size = sizeof quota, .admit = admit};
    return strcmp(id, ORCH_QUOTA) == 0 ? &quota : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "ceiling",
    .version = "1.0.0",
    .summary = "Caps namespaces that have no quota, by the pattern of their names.",
    .settings = settings_schema,
    .create = create,
    .interface = find_interface,
};
