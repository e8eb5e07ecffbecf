/* The starter network plugin: the mode "starter/private" gives a group an address that only its own tasks can reach.
 * A real one would add an interface, as `ip link add ... netns` does, and forward the attachment's ports. */
#include <orch/network.h>
#include <orch/util/helper.h>
#include <orch/util/text.h>

#define ADDRESS "192.0.2.1"

/* Jobs that ask for a mode are placed only on nodes that offer it. */
static bool probe(void *self, OrchCall *call, OrchModes *modes)
{
    (void)self;
    (void)call;
    modes->offer(modes, "starter/private");
    return true;
}

static bool attach(void *self, OrchCall *call, const OrchAttachment *attachment, OrchAttached *attached)
{
    ORCH_AUTO_FREE char *where = orch_format("--net=%s", attachment->namespace_path);
    const char *const argv[] = {"nsenter", where, "ip", "address", "add", ADDRESS, "dev", "lo", NULL};
    ORCH_AUTO_HELPER OrchHelper ip = {.argv = argv, .supervisor = self};
    if (!orch_helper_run(call, &ip))
        return false;
    if (ip.exit_code != 0)
        return orch_fail(call, ORCH_FAILED, "cannot add the address %s: %s", ADDRESS, ip.errors);
    snprintf(attached->address, sizeof attached->address, "%s", ADDRESS);
    return true;
}

/* What is inside the namespace goes with it. Undo here what attach did outside: leases, routes and firewall rules. */
static bool detach(void *self, OrchCall *call, const OrchAttachment *attachment)
{
    (void)self;
    (void)call;
    (void)attachment;
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchNetwork network = {.size = sizeof network, .probe = probe, .attach = attach, .detach = detach};
    return strcmp(id, ORCH_NETWORK) == 0 ? &network : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "starter",
    .version = "0.1.0",
    .summary = "Gives a group a private address.",
    .interface = find_interface,
};
