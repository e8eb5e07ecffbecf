/* A plugin that offers the toy interface, and is a fingerprinter too. */
#include <poll.h>
#include <unistd.h>

#include "orch/fingerprint.h"
#include "toy.h"

static bool greet(void *self, OrchCall *call, const char *const *names, int fd, OrchGreeting *greeting)
{
    (void)self;
    if (!names[0])
        return orch_fail(call, ORCH_INVALID, "there is nobody to greet");
    greeting->pid = getpid();
    snprintf(greeting->text, sizeof greeting->text, "hello %s and %s", names[0], names[1] ? names[1] : "nobody");
    return fd < 0 || write(fd, greeting->text, strlen(greeting->text)) > 0;
}

static bool wait_for_cancel(void *self, OrchCall *call)
{
    (void)self;
    poll(&(struct pollfd){.fd = call->cancel_fd(call), .events = POLLIN}, 1, -1);
    return orch_fail(call, ORCH_CANCELLED, "gave up");
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    (void)self;
    (void)call;
    facts->attribute(facts, "greeter.language", "en", ORCH_PROBED, "its code");
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchToy toy = {sizeof toy, 11, greet, wait_for_cancel};
    static const OrchFingerprint fingerprint = {sizeof fingerprint, probe};
    if (strcmp(id, ORCH_TOY) == 0)
        return &toy;
    return strcmp(id, ORCH_FINGERPRINT) == 0 ? &fingerprint : NULL;
}

const OrchPlugin orch_plugin = {ORCH_PLUGIN_HEAD, .name = "greeter", .version = "1.0.0", .interface = find_interface};
