/* The host fingerprinter: name, kernel and distribution. */
#include <ctype.h>
#include <sys/utsname.h>

#include "fingerprint/probe.h"

#define OS_RELEASE "/etc/os-release"

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    const OrchHost *host = self;
    struct utsname system;
    if (uname(&system) != 0)
        return orch_fail(call, ORCH_FAILED, "uname failed: %s", strerror(errno));
    for (char *at = system.sysname; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    facts->attribute(facts, "unique.hostname", system.nodename, ORCH_PROBED, "uname");
    facts->attribute(facts, "kernel.name", system.sysname, ORCH_PROBED, "uname");
    facts->attribute(facts, "kernel.version", system.release, ORCH_PROBED, "uname");
    facts->attribute(facts, "kernel.arch", system.machine, ORCH_PROBED, "uname");

    char text[256];
    if (probe_text(host, OS_RELEASE, "ID", text, sizeof text))
        facts->attribute(facts, "os.name", text, ORCH_PROBED, OS_RELEASE);
    else
        orch_warn(facts, OS_RELEASE " does not name the distribution");
    if (probe_text(host, OS_RELEASE, "VERSION_ID", text, sizeof text))
        facts->attribute(facts, "os.version", text, ORCH_PROBED, OS_RELEASE);
    return true;
}

STATELESS_FINGERPRINTER("host", "Finds the node's name, kernel and distribution.", probe);
