/* The memory fingerprinter: the smaller of the host's memory and the agent's cgroup's limit. */
#include <inttypes.h>

#include "orch/util/probe.h"

#define MEMINFO "/proc/meminfo"
#define OVERRIDE "client.memory_total_mb"

/* sysinfo and sysconf count in `long`, which on a 32-bit host cannot hold 2 GB. */
static bool host_bytes(const OrchProber *prober, int64_t *bytes)
{
    char value[64];
    int64_t kilobytes;
    ORCH_AUTO_FREE char *text = orch_probe_read(prober, ORCH_FILE_EXPECTED, MEMINFO);
    const char *unit =
        orch_parse_field(text, "MemTotal", value, sizeof value) ? orch_parse_number(value, &kilobytes) : NULL;
    if (unit && strcmp(unit, " kB") == 0 && !__builtin_mul_overflow(kilobytes, 1024, bytes))
        return true;
    if (text)
        orch_warn(prober->facts, MEMINFO " has no whole line for MemTotal");
    return false;
}

static bool report(OrchFacts *facts, int64_t bytes, OrchOrigin origin, const char *source)
{
    orch_attribute_int(facts, "memory.totalbytes", bytes, origin, source);
    facts->resource(facts, ORCH_MEMORY_MB, bytes / ORCH_BYTES_PER_MB, origin, source);
    return true;
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    OrchProber prober = {self, facts};
    int64_t given_mb = orch_get_int(prober.host->node_settings, "memory_total_mb"), bytes, limit;
    if (__builtin_mul_overflow(given_mb, ORCH_BYTES_PER_MB, &bytes))
        return orch_fail(call, ORCH_INVALID, OVERRIDE " is %" PRId64 ", which no machine has", given_mb);
    if (given_mb)
        return report(facts, bytes, ORCH_OVERRIDDEN, OVERRIDE);
    if (!host_bytes(&prober, &bytes))
        return orch_fail_for_now(call, ORCH_FAILED, MEMINFO " does not give the total; set " OVERRIDE);

    OrchCgroupPath source = {MEMINFO};
    OrchCgroup cgroup;
    for (bool more = orch_probe_cgroup(&prober, "memory", &cgroup); more; more = orch_cgroup_ascend(&cgroup)) {
        OrchCgroupPath path = orch_cgroup_file(&cgroup, cgroup.version == 1 ? "memory.limit_in_bytes" : "memory.max");
        if (orch_probe_cgroup_limit(&prober, path.text, &limit, NULL) && limit < bytes) {
            bytes = limit;
            source = path;
        }
    }
    return report(facts, bytes, ORCH_PROBED, source.text);
}

ORCH_STATELESS_FINGERPRINTER("memory", PLUGIN_VERSION, "Finds how much memory the node has.", probe);
