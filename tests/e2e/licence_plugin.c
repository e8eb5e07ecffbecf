/* A third party's plugin that is both a fingerprinter and a policy: it allows the namespace "barred" nothing. */
#include "orch/fingerprint.h"
#include "orch/quota.h"

static void admit(void *self, const OrchNamespace *space, const OrchAmount *each, OrchVerdict *verdict)
{
    (void)self, (void)each;
    if (strcmp(space->name, "barred") != 0)
        return;
    verdict->allowed = 0;
    snprintf(verdict->resource, sizeof verdict->resource, "licences");
    snprintf(verdict->reason, sizeof verdict->reason, "this namespace has no licence");
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    (void)self, (void)call;
    facts->attribute(facts, "licence.kind", "site", ORCH_PROBED, "the licence file");
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchQuota quota = {.size = sizeof quota, .admit = admit};
    static const OrchFingerprint fingerprint = {.size = sizeof fingerprint, .probe = probe};
    if (strcmp(id, ORCH_FINGERPRINT) == 0)
        return &fingerprint;
    return strcmp(id, ORCH_QUOTA) == 0 ? &quota : NULL;
}

const OrchPlugin orch_plugin = {ORCH_PLUGIN_HEAD, .name = "licence", .version = "1.0.0", .summary = "Counts licences.",
                                .interface = find_interface};
