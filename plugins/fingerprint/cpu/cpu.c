/* The CPU fingerprinter: the cores that the agent may use, and the sum of their speeds. */
#include <sched.h>

#include "fingerprint/probe.h"

#define CPUINFO "/proc/cpuinfo"

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__i386__)
#define ARCHITECTURE "386"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__arm__)
#define ARCHITECTURE "arm"
#elif defined(__riscv)
#define ARCHITECTURE "riscv64"
#else
#define ARCHITECTURE "unknown"
#endif

enum {
    ESTIMATED_MHZ = 1000,
};

typedef struct {
    int64_t mhz;
    OrchOrigin origin;
    const char *source;
} Speed;

static Speed core_speed(const OrchHost *host, size_t core)
{
    char path[96];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%zu/cpufreq/cpuinfo_max_freq", core);
    int64_t mhz = probe_number(host, path, "") / 1000;
    if (mhz > 0)
        return (Speed){mhz, ORCH_PROBED, "/sys/devices/system/cpu/cpu*/cpufreq/cpuinfo_max_freq"};
    mhz = probe_number(host, CPUINFO, "cpu MHz");
    return mhz > 0 ? (Speed){mhz, ORCH_PROBED, CPUINFO}
                   : (Speed){ESTIMATED_MHZ, ORCH_ESTIMATED, "no clock speed is given"};
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    const OrchHost *host = self;
    char model[256];
    facts->attribute(facts, "cpu.arch", ARCHITECTURE, ORCH_PROBED, "the agent's build");
    if (probe_text(host, CPUINFO, "model name", model, sizeof model))
        facts->attribute(facts, "cpu.modelname", model, ORCH_PROBED, CPUINFO);

    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        return orch_fail(call, ORCH_FAILED, "sched_getaffinity failed: %s; set client.cpu_total_compute",
                         strerror(errno));
    Speed core = {0}, total = {0};
    for (size_t id = 0; id < CPU_SETSIZE; id++) {
        if (!CPU_ISSET(id, &cores))
            continue;
        core = core_speed(host, id);
        total = (Speed){total.mhz + core.mhz, core.origin, core.source};
        facts->core(facts, (int32_t)id);
    }
    orch_attribute_int(facts, "cpu.numcores", CPU_COUNT(&cores), ORCH_PROBED, "sched_getaffinity");
    orch_attribute_int(facts, "cpu.reservablecores", CPU_COUNT(&cores), ORCH_PROBED, "sched_getaffinity");
    orch_attribute_int(facts, "cpu.frequency", core.mhz, core.origin, core.source);

    int64_t given_mhz = orch_get_int(host->node_settings, "cpu_total_compute");
    if (given_mhz)
        total = (Speed){given_mhz, ORCH_OVERRIDDEN, "client.cpu_total_compute"};
    else if (total.origin == ORCH_ESTIMATED)
        orch_warn(facts, "no clock speed is given, so each core counts as %d MHz; set client.cpu_total_compute",
                  ESTIMATED_MHZ);
    orch_attribute_int(facts, "cpu.totalcompute", total.mhz, total.origin, total.source);
    facts->resource(facts, ORCH_CPU_MHZ, total.mhz, total.origin, total.source);
    return true;
}

STATELESS_FINGERPRINTER("cpu", "Finds the node's cores and their speed.", probe);
