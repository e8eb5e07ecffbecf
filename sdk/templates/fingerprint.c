/* The starter fingerprinter: reports the size of a memory page. orch/fingerprint.h says what else it could report. */
#include <unistd.h>

#include <orch/fingerprint.h>

/* Called before the node registers, and from time to time after that. */
static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    (void)self;
    long bytes = sysconf(_SC_PAGESIZE);
    if (bytes <= 0)
        return orch_fail(call, ORCH_FAILED, "sysconf gives no page size");
    /* A job's constraint reads this as ${attr.starter.page_bytes}. */
    orch_attribute_int(facts, "starter.page_bytes", bytes, ORCH_PROBED, "sysconf");
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchFingerprint fingerprint = {.size = sizeof fingerprint, .probe = probe};
    return strcmp(id, ORCH_FINGERPRINT) == 0 ? &fingerprint : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "starter",
    .version = "0.1.0",
    .summary = "Finds the size of a memory page.",
    .interface = find_interface,
};
