/* The CPU fingerprinter: the cores that the agent may use, and the sum of their speeds. */
#include "fingerprint/cpu/cpu.h"

#include <inttypes.h>

#include "orch/util/probe.h"

#define OVERRIDE "client.cpu_total_compute"
#define NUMA_FOLDER "/sys/devices/system/node"

/* By the names that Nomad's jobs use. */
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
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
#define ARCHITECTURE "ppc64le"
#elif defined(__s390x__)
#define ARCHITECTURE "s390x"
#elif defined(__loongarch64)
#define ARCHITECTURE "loong64"
#else
#define ARCHITECTURE "unknown"
#endif

enum {
    ESTIMATED_MHZ = 1000,
    SLOWEST_MHZ = 50,
    FASTEST_MHZ = 20000
};

typedef struct {
    bool has[MOST_CPUS];
    int count;
} CpuSet;

typedef struct {
    OrchProber prober;
    CpuInfo info;
    CpuSet cores;
    const char *cores_source;
    int32_t mhz[MOST_CPUS];
    OrchOrigin speed_origin;
    const char *speed_source;
} Survey;

#define EACH_CPU(cpu, set)                                                                                             \
    for (int cpu = 0; cpu < MOST_CPUS; cpu++)                                                                          \
        if ((set)->has[cpu])

static void set_add(CpuSet *set, int64_t cpu)
{
    set->count += !set->has[cpu];
    set->has[cpu] = true;
}

/* Reads "0,3-5" as far as `end`. */
static bool set_parse(CpuSet *set, const char *text, char end)
{
    *set = (CpuSet){0};
    for (;; text++) {
        int64_t first, last;
        text = orch_parse_number(text + strspn(text, " "), &first);
        last = first;
        if (text && *text == '-')
            text = orch_parse_number(text + 1, &last);
        if (!text || last < first || last >= MOST_CPUS)
            return false;
        while (first <= last)
            set_add(set, first++);
        if (*text != ',')
            return *text == end;
    }
}

static bool set_read(const OrchProber *prober, OrchFileKind kind, const char *path, CpuSet *set)
{
    ORCH_AUTO_FREE char *text = orch_probe_read(prober, kind, path);
    if (text && set_parse(set, text, '\n'))
        return true;
    if (text)
        orch_warn(prober->facts, "%s is cut short or is not a list of numbers", path);
    *set = (CpuSet){0};
    return false;
}

static void read_cpuinfo(Survey *survey)
{
    CpuInfo *info = &survey->info;
    info->first = info->text = orch_probe_read(&survey->prober, ORCH_FILE_EXPECTED, CPUINFO);
    for (char *paragraph = info->text, *end; paragraph && *paragraph; paragraph = end ? end + 2 : NULL) {
        end = strstr(paragraph, "\n\n");
        if (end)
            end[1] = '\0';
        char value[16];
        int64_t cpu;
        bool numbered = orch_parse_field(paragraph, "processor", value, sizeof value) ||
                        orch_parse_field(paragraph, "cpu number", value, sizeof value);
        if (numbered && orch_parse_number(value, &cpu) && cpu < MOST_CPUS)
            info->by_cpu[cpu] = paragraph;
        info->last = paragraph;
    }
}

static void find_online(Survey *survey)
{
    survey->cores_source = CPU_FOLDER "/online";
    if (set_read(&survey->prober, ORCH_FILE_EXPECTED, survey->cores_source, &survey->cores))
        return;
    survey->cores_source = CPUINFO;
    for (int cpu = 0; cpu < MOST_CPUS; cpu++)
        if (survey->info.by_cpu[cpu])
            set_add(&survey->cores, cpu);
}

/* The kernel's list for the process takes in both its cpuset and its affinity. */
static void keep_allowed(Survey *survey)
{
    ORCH_AUTO_FREE char *status = orch_probe_read(&survey->prober, ORCH_FILE_EXPECTED, "/proc/self/status");
    char list[4096];
    CpuSet allowed, both = {0};
    if (orch_parse_field(status, "Cpus_allowed_list", list, sizeof list) && set_parse(&allowed, list, '\0')) {
        EACH_CPU (cpu, &survey->cores)
            if (allowed.has[cpu])
                set_add(&both, cpu);
    }
    if (!both.count && status && survey->cores.count)
        orch_warn(survey->prober.facts,
                  "/proc/self/status does not say which of the CPUs the agent may use, so all are counted");
    if (both.count && both.count < survey->cores.count) {
        survey->cores = both;
        survey->cores_source = "the agent's cpuset, in /proc/self/status";
    }
}

static bool accept_speed(Survey *survey, int cpu, int64_t mhz, const char *source)
{
    if (mhz < SLOWEST_MHZ || mhz > FASTEST_MHZ) {
        if (mhz)
            orch_warn(survey->prober.facts, "%s gives CPU %d a speed of %" PRId64 " MHz, which cannot be right", source,
                      cpu, mhz);
        return false;
    }
    survey->mhz[cpu] = (int32_t)mhz;
    survey->speed_source = survey->speed_source ? survey->speed_source : source;
    return true;
}

/* Figures that do not move with the load come first, so that the node's size holds still. */
static bool find_speed(Survey *survey, int cpu)
{
    static const struct {
        const char *source;
        int64_t per_mhz;
        OrchFileKind kind;
    } files[] = {
        {CPU_FOLDER "/cpu*/cpufreq/base_frequency", 1000, ORCH_FILE_OPTIONAL},
        {CPU_FOLDER "/cpu*/cpufreq/cpuinfo_max_freq", 1000, ORCH_FILE_OPTIONAL},
        {CPU_FOLDER "/cpu*/acpi_cppc/nominal_freq", 1, ORCH_FILE_UNRELIABLE},
    };
    static const char *const keys[] = {"cpu MHz", "cpu MHz static", "CPU MHz", "clock"};
    int64_t number;
    char text[128];
    for (size_t at = 0; at < ORCH_COUNT_OF(files); at++) {
        snprintf(text, sizeof text, CPU_FOLDER "/cpu%d%s", cpu, strchr(files[at].source, '*') + 1);
        if (orch_probe_number(&survey->prober, files[at].kind, text, &number) &&
            accept_speed(survey, cpu, number / files[at].per_mhz, files[at].source))
            return true;
    }
    for (size_t at = 0; at < ORCH_COUNT_OF(keys); at++)
        if (orch_parse_field(survey->info.by_cpu[cpu], keys[at], text, sizeof text) &&
            orch_parse_number(text, &number) && accept_speed(survey, cpu, number, CPUINFO))
            return true;
    return false;
}

static void find_speeds(Survey *survey, bool overridden)
{
    int unknown = 0;
    int32_t slowest = FASTEST_MHZ;
    EACH_CPU (cpu, &survey->cores) {
        if (!find_speed(survey, cpu))
            unknown++;
        else if (survey->mhz[cpu] < slowest)
            slowest = survey->mhz[cpu];
    }
    if (!unknown)
        return;
    bool none = unknown == survey->cores.count;
    int32_t guess = none ? ESTIMATED_MHZ : slowest;
    survey->speed_origin = ORCH_ESTIMATED;
    survey->speed_source = none ? "no clock speed is given" : "cores that give no speed count as the slowest that does";
    EACH_CPU (cpu, &survey->cores)
        survey->mhz[cpu] = survey->mhz[cpu] ? survey->mhz[cpu] : guess;
    if (!overridden)
        orch_warn(survey->prober.facts,
                  "%d of %d cores give no clock speed, so each counts as %d MHz; set " OVERRIDE " if that is wrong",
                  unknown, survey->cores.count, guess);
}

static void report_speeds(const Survey *survey)
{
    OrchFacts *facts = survey->prober.facts;
    int64_t fastest = 0, slowest = FASTEST_MHZ, little = 0;
    EACH_CPU (cpu, &survey->cores) {
        fastest = survey->mhz[cpu] > fastest ? survey->mhz[cpu] : fastest;
        slowest = survey->mhz[cpu] < slowest ? survey->mhz[cpu] : slowest;
    }
    /* Cores of one design differ by a few percent. */
    EACH_CPU (cpu, &survey->cores)
        little += (int64_t)survey->mhz[cpu] * 10 < slowest * 11;
    orch_attribute_int(facts, "cpu.frequency", fastest, survey->speed_origin, survey->speed_source);
    if (little < survey->cores.count) {
        orch_attribute_int(facts, "cpu.frequency.performance", fastest, survey->speed_origin, survey->speed_source);
        orch_attribute_int(facts, "cpu.frequency.efficiency", slowest, survey->speed_origin, survey->speed_source);
        orch_attribute_int(facts, "cpu.numcores.performance", survey->cores.count - little, survey->speed_origin,
                           survey->speed_source);
        orch_attribute_int(facts, "cpu.numcores.efficiency", little, survey->speed_origin, survey->speed_source);
    }
}

/* Lowers the total to what the tightest CPU quota above the agent allows. Returns whether it did. */
static bool apply_quota(const Survey *survey, int64_t *total_mhz, OrchCgroupPath *source)
{
    double core_mhz = (double)*total_mhz / survey->cores.count;
    bool lowered = false;
    OrchCgroup cgroup;
    for (bool more = orch_probe_cgroup(&survey->prober, "cpu", &cgroup); more; more = orch_cgroup_ascend(&cgroup)) {
        int64_t quota, period = 0;
        OrchCgroupPath path = orch_cgroup_file(&cgroup, cgroup.version == 1 ? "cpu.cfs_quota_us" : "cpu.max");
        if (!orch_probe_cgroup_limit(&survey->prober, path.text, &quota, &period))
            continue;
        if (cgroup.version == 1 && !orch_probe_number(&survey->prober, ORCH_FILE_EXPECTED,
                                                      orch_cgroup_file(&cgroup, "cpu.cfs_period_us").text, &period))
            continue;
        double allowed_mhz = period > 0 ? core_mhz * (double)quota / (double)period : (double)*total_mhz;
        if (allowed_mhz < (double)*total_mhz) {
            *total_mhz = allowed_mhz < 1 ? 1 : (int64_t)allowed_mhz;
            *source = path;
            lowered = true;
        }
    }
    return lowered;
}

/* Leaves in the survey only the cores that the operator offers, since one is worth the total over their number. */
static void keep_reservable(Survey *survey)
{
    OrchFacts *facts = survey->prober.facts;
    const char *given = orch_get_string(survey->prober.host->node_settings, "reservable_cores");
    CpuSet chosen;
    if (given && !set_parse(&chosen, given, '\0')) {
        orch_warn(facts, "client.reservable_cores is not a list of CPUs below %d, so all are reservable", MOST_CPUS);
        given = NULL;
    }
    const CpuSet *reservable = given ? &chosen : &survey->cores;
    CpuSet present = {0};
    EACH_CPU (cpu, reservable) {
        facts->core(facts, cpu);
        if (survey->cores.has[cpu])
            set_add(&present, cpu);
    }
    if (present.count < reservable->count)
        orch_warn(facts, "%d of the CPUs in client.reservable_cores are offline or outside the agent's cpuset",
                  reservable->count - present.count);
    orch_attribute_int(facts, "cpu.reservablecores", reservable->count, given ? ORCH_OVERRIDDEN : ORCH_PROBED,
                       given ? "client.reservable_cores" : survey->cores_source);
    if (present.count)
        survey->cores = present;
}

static void report_numa(const OrchProber *prober)
{
    CpuSet nodes;
    bool known = set_read(prober, ORCH_FILE_OPTIONAL, NUMA_FOLDER "/online", &nodes);
    orch_attribute_int(prober->facts, "numa.node.count", known ? nodes.count : 1, known ? ORCH_PROBED : ORCH_ESTIMATED,
                       known ? NUMA_FOLDER "/online" : "the kernel lists no NUMA nodes");
    EACH_CPU (node, &nodes) {
        char name[32], path[64];
        snprintf(name, sizeof name, "numa.node%d.cores", node);
        snprintf(path, sizeof path, NUMA_FOLDER "/node%d/cpulist", node);
        ORCH_AUTO_FREE char *list = orch_probe_read(prober, ORCH_FILE_UNRELIABLE, path);
        if (!list)
            continue;
        list[strcspn(list, "\n")] = '\0';
        prober->facts->attribute(prober->facts, name, list, ORCH_PROBED, path);
    }
}

static bool survey_cpus(Survey *survey, OrchCall *call)
{
    OrchFacts *facts = survey->prober.facts;
    int64_t total_mhz = orch_get_int(survey->prober.host->node_settings, "cpu_total_compute");
    OrchOrigin origin = ORCH_OVERRIDDEN;
    OrchCgroupPath source = {OVERRIDE};
    facts->attribute(facts, "cpu.arch", ARCHITECTURE, ORCH_PROBED, "the agent's build");
    read_cpuinfo(survey);
    report_identity(&survey->prober, &survey->info);
    report_numa(&survey->prober);
    find_online(survey);
    keep_allowed(survey);
    if (!survey->cores.count && !total_mhz)
        return orch_fail_for_now(call, ORCH_FAILED,
                                 "neither " CPU_FOLDER "/online nor " CPUINFO " lists a CPU; set " OVERRIDE);

    if (survey->cores.count) {
        orch_attribute_int(facts, "cpu.numcores", survey->cores.count, ORCH_PROBED, survey->cores_source);
        find_speeds(survey, total_mhz);
        report_speeds(survey);
        keep_reservable(survey);
        if (!total_mhz) {
            EACH_CPU (cpu, &survey->cores)
                total_mhz += survey->mhz[cpu];
            origin = survey->speed_origin;
            if (!apply_quota(survey, &total_mhz, &source))
                snprintf(source.text, sizeof source.text, "%s", survey->speed_source);
        }
    }
    orch_attribute_int(facts, "cpu.totalcompute", total_mhz, origin, source.text);
    facts->resource(facts, ORCH_CPU_MHZ, total_mhz, origin, source.text);
    return true;
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    ORCH_AUTO_FREE Survey *survey = calloc(1, sizeof *survey);
    if (!survey)
        return orch_fail_for_now(call, ORCH_FAILED, "out of memory");
    survey->prober = (OrchProber){self, facts};
    bool succeeded = survey_cpus(survey, call);
    free(survey->info.text);
    return succeeded;
}

ORCH_STATELESS_FINGERPRINTER("cpu", PLUGIN_VERSION, "Finds the node's cores and their speed.", probe);
