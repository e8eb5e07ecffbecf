/* The memory fingerprinter. */
#include "fingerprint/probe.h"

#define MEMINFO "/proc/meminfo"

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    const OrchHost *host = self;
    int64_t given_mb = orch_get_int(host->node_settings, "memory_total_mb"), bytes;
    OrchOrigin origin = given_mb ? ORCH_OVERRIDDEN : ORCH_PROBED;
    const char *source = given_mb ? "client.memory_total_mb" : MEMINFO;
    if (__builtin_mul_overflow(given_mb ? given_mb : probe_number(host, MEMINFO, "MemTotal"),
                               given_mb ? BYTES_PER_MB : 1024, &bytes) ||
        bytes <= 0)
        return orch_fail(call, ORCH_FAILED, "%s gives no usable total; set client.memory_total_mb", source);
    orch_attribute_int(facts, "memory.totalbytes", bytes, origin, source);
    facts->resource(facts, ORCH_MEMORY_MB, bytes / BYTES_PER_MB, origin, source);
    return true;
}

STATELESS_FINGERPRINTER("memory", "Finds how much memory the node has.", probe);
