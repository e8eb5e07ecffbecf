/* The memory fingerprinter: the smaller of the host's memory and the agent's cgroup's limit. */
#include "fingerprint/common/cgroup.h"

#define MEMINFO "/proc/meminfo"
#define OVERRIDE "client.memory_total_mb"

/* sysinfo and sysconf count in `long`, which on a 32-bit host cannot hold 2 GB. */
static bool host_bytes(const Prober *prober, int64_t *bytes)
{
    char value[64];
    int64_t kilobytes;
    AUTO_FREE char *text = probe_read(prober, FILE_EXPECTED, MEMINFO);
    const char *unit = text_field(text, "MemTotal", value, sizeof value) ? text_number(value, &kilobytes) : NULL;
    if (unit && strcmp(unit, " kB") == 0 && !__builtin_mul_overflow(kilobytes, 1024, bytes))
        return true;
    if (text)
        orch_warn(prober->facts, MEMINFO " has no whole line for MemTotal");
    return false;
}

static bool report(OrchFacts *facts, int64_t bytes, OrchOrigin origin, const char *source)
{
    orch_attribute_int(facts, "memory.totalbytes", bytes, origin, source);
    facts->resource(facts, ORCH_MEMORY_MB, bytes / BYTES_PER_MB, origin, source);
    return true;
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    Prober prober = {self, facts};
    int64_t given_mb = orch_get_int(prober.host->node_settings, "memory_total_mb"), bytes, limit;
    if (__builtin_mul_overflow(given_mb, BYTES_PER_MB, &bytes))
        return orch_fail(call, ORCH_INVALID, OVERRIDE " is %" PRId64 ", which no machine has", given_mb);
    if (given_mb)
        return report(facts, bytes, ORCH_OVERRIDDEN, OVERRIDE);
    if (!host_bytes(&prober, &bytes))
        return orch_fail_for_now(call, ORCH_FAILED, MEMINFO " does not give the total; set " OVERRIDE);

    CgroupPath source = {MEMINFO};
    Cgroup cgroup;
    for (bool more = cgroup_find(&prober, "memory", &cgroup); more; more = cgroup_ascend(&cgroup)) {
        CgroupPath path = cgroup_file(&cgroup, cgroup.version == 1 ? "memory.limit_in_bytes" : "memory.max");
        if (cgroup_limit(&prober, path.text, &limit, NULL) && limit < bytes) {
            bytes = limit;
            source = path;
        }
    }
    return report(facts, bytes, ORCH_PROBED, source.text);
}

STATELESS_FINGERPRINTER("memory", "Finds how much memory the node has.", probe);
