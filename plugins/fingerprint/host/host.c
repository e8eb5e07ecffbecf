/* The host fingerprinter: name, kernel and distribution. */
#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <sys/utsname.h>

#include "orch/util/landlock.h"
#include "orch/util/probe.h"

#define DEBIAN_VERSION "/etc/debian_version"

/* Where Nomad's jobs know a distribution by another name than its own. */
static const char *usual_name(const char *id)
{
    static const char *const names[][2] = {{"rhel", "redhat"}, {"amzn", "amazon"}, {"ol", "oracle"}};
    for (size_t at = 0; at < ORCH_COUNT_OF(names); at++)
        if (strcmp(id, names[at][0]) == 0)
            return names[at][1];
    return id;
}

static void report_distribution(const OrchProber *prober)
{
    OrchFacts *facts = prober->facts;
    const char *path = "/etc/os-release";
    ORCH_AUTO_FREE char *release = orch_probe_read(prober, ORCH_FILE_OPTIONAL, path);
    if (!release) {
        path = "/usr/lib/os-release";
        release = orch_probe_read(prober, ORCH_FILE_OPTIONAL, path);
    }
    char value[128];
    if (!orch_parse_field(release, "ID", value, sizeof value)) {
        orch_warn(facts, "no os-release file names the distribution");
        return;
    }
    facts->attribute(facts, "os.name", usual_name(value), ORCH_PROBED, path);
    /* Debian's os-release leaves out the point release. */
    ORCH_AUTO_FREE char *point =
        strcmp(value, "debian") == 0 ? orch_probe_read(prober, ORCH_FILE_OPTIONAL, DEBIAN_VERSION) : NULL;
    if (point) {
        point[strcspn(point, "\n")] = '\0';
        facts->attribute(facts, "os.version", point, ORCH_PROBED, DEBIAN_VERSION);
    } else if (orch_parse_field(release, "VERSION_ID", value, sizeof value)) {
        facts->attribute(facts, "os.version", value, ORCH_PROBED, path);
    }
}

static void report_signals(OrchFacts *facts)
{
    /* The C library knows these two only as SIGPOLL and SIGABRT. */
    char names[512] = "SIGIO,SIGIOT";
    for (int number = 1; number < SIGRTMIN; number++)
        if (sigabbrev_np(number))
            snprintf(names + strlen(names), sizeof names - strlen(names), ",SIG%s", sigabbrev_np(number));
    facts->attribute(facts, "os.signals", names, ORCH_PROBED, "the C library");
}

static void report_landlock(OrchFacts *facts)
{
    int version = orch_landlock_version();
    if (!version)
        return;
    char text[24];
    snprintf(text, sizeof text, "v%d", version);
    facts->attribute(facts, "kernel.landlock", text, ORCH_PROBED, "landlock_create_ruleset");
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    OrchProber prober = {self, facts};
    struct utsname system;
    if (uname(&system) != 0)
        return orch_fail(call, ORCH_FAILED, "uname failed: %s", strerror(errno));
    for (char *at = system.sysname; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    facts->attribute(facts, "unique.hostname", system.nodename, ORCH_PROBED, "uname");
    facts->attribute(facts, "kernel.name", system.sysname, ORCH_PROBED, "uname");
    facts->attribute(facts, "kernel.version", system.release, ORCH_PROBED, "uname");
    facts->attribute(facts, "kernel.arch", system.machine, ORCH_PROBED, "uname");
    report_distribution(&prober);
    report_signals(facts);
    report_landlock(facts);
    OrchCgroup cgroup;
    if (orch_probe_cgroup(&prober, "memory", &cgroup))
        orch_attribute_int(facts, "os.cgroups.version", cgroup.version, ORCH_PROBED, "/proc/self/cgroup");
    return true;
}

ORCH_STATELESS_FINGERPRINTER("host", PLUGIN_VERSION, "Finds the node's name, kernel and distribution.", probe);
