/* The host fingerprinter: name, kernel and distribution. */
#include <ctype.h>
#include <linux/landlock.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "fingerprint/common/cgroup.h"

#define DEBIAN_VERSION "/etc/debian_version"

/* Where Nomad's jobs know a distribution by another name than its own. */
static const char *usual_name(const char *id)
{
    static const char *const names[][2] = {{"rhel", "redhat"}, {"amzn", "amazon"}, {"ol", "oracle"}};
    for (size_t at = 0; at < COUNT_OF(names); at++)
        if (strcmp(id, names[at][0]) == 0)
            return names[at][1];
    return id;
}

static void report_distribution(const Prober *prober)
{
    OrchFacts *facts = prober->facts;
    const char *path = "/etc/os-release";
    AUTO_FREE char *release = probe_read(prober, FILE_OPTIONAL, path);
    if (!release) {
        path = "/usr/lib/os-release";
        release = probe_read(prober, FILE_OPTIONAL, path);
    }
    char value[128];
    if (!text_field(release, "ID", value, sizeof value)) {
        orch_warn(facts, "no os-release file names the distribution");
        return;
    }
    facts->attribute(facts, "os.name", usual_name(value), ORCH_PROBED, path);
    /* Debian's os-release leaves out the point release. */
    AUTO_FREE char *point = strcmp(value, "debian") == 0 ? probe_read(prober, FILE_OPTIONAL, DEBIAN_VERSION) : NULL;
    if (point) {
        point[strcspn(point, "\n")] = '\0';
        facts->attribute(facts, "os.version", point, ORCH_PROBED, DEBIAN_VERSION);
    } else if (text_field(release, "VERSION_ID", value, sizeof value)) {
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
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version <= 0)
        return;
    char text[24];
    snprintf(text, sizeof text, "v%ld", version);
    facts->attribute(facts, "kernel.landlock", text, ORCH_PROBED, "landlock_create_ruleset");
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    Prober prober = {self, facts};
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
    Cgroup cgroup;
    if (cgroup_find(&prober, "memory", &cgroup))
        orch_attribute_int(facts, "os.cgroups.version", cgroup.version, ORCH_PROBED, "/proc/self/cgroup");
    return true;
}

STATELESS_FINGERPRINTER("host", "Finds the node's name, kernel and distribution.", probe);
