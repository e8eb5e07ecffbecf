/* The network plugin for the modes "bridge" and "cni/NAME". It keeps nothing in memory, so `self` is the OrchHost. */
#include <errno.h>
#include <sys/stat.h>

#include "chain.h"
#include "networks.h"
#include "orch/util/helper.h"
#include "orch/util/text.h"

static bool probe(void *self, OrchCall *call, OrchModes *modes)
{
    (void)call;
    json_auto_t *problems = json_array(), *networks = networks_find(self, "", problems);
    for (void *at = json_object_iter(networks); at; at = json_object_iter_next(networks, at))
        modes->offer(modes, json_object_iter_key(at));
    for (size_t i = 0; i < json_array_size(problems); i++)
        modes->warn(modes, json_string_value(json_array_get(problems, i)));
    return true;
}

/* The folder of the leases and results. 0.1.0 kept it at the top of the client's state_dir, and its networks still hold
 * those addresses, so it is moved. */
static char *open_state_dir(const OrchHost *host, OrchCall *call)
{
    ORCH_AUTO_FREE char *released = orch_format("%s/../../cni", host->data_dir);
    char *path = orch_format("%s/networks", host->data_dir);
    if (access(path, F_OK) == 0 || rename(released, path) == 0)
        return path;
    if (errno == ENOENT && (mkdir(path, 0700) == 0 || errno == EEXIST))
        return path;
    orch_fail_for_now(call, ORCH_FAILED, "cannot make %s: %s", path, strerror(errno));
    free(path);
    return NULL;
}

static bool fail_for_lack_of(const OrchHost *host, OrchCall *call, const char *mode)
{
    if (orch_equal(mode, BRIDGE_MODE))
        return orch_fail(call, ORCH_NOT_FOUND, "the CNI plugins for a bridge are not all in %s",
                         setting(host, "cni_path"));
    return orch_fail(call, ORCH_NOT_FOUND, "%s has no network for the mode \"%s\"", setting(host, "cni_config_dir"),
                     mode);
}

/* The firewall plugin lets only replies in, where the host's policy is to drop what is forwarded, as Docker's is. */
static bool admit_new_connections(const OrchHost *host, OrchCall *call)
{
    const char *bridge = setting(host, "bridge_network_name"), *subnet = setting(host, "bridge_network_subnet");
    const char *argv[] = {"iptables", "-w", "-C", ADMIN_CHAIN, "-o", bridge, "-d", subnet, "-j", "ACCEPT", NULL};
    ORCH_AUTO_HELPER OrchHelper helper = {.argv = argv, .env = (const char *[]){TOOL_PATH, NULL}, .supervisor = host};
    if (!orch_helper_run(call, &helper))
        return false;
    if (helper.exit_code == 0)
        return true;
    argv[2] = "-A";
    return orch_helper_run(call, &helper) &&
           (helper.exit_code == 0 || orch_fail(call, ORCH_FAILED, "iptables failed: %s", helper.errors));
}

static bool attach(void *self, OrchCall *call, const OrchAttachment *attachment, OrchAttached *attached)
{
    ORCH_AUTO_FREE char *state_dir = open_state_dir(self, call);
    if (!state_dir)
        return false;
    json_auto_t *networks = networks_find(self, state_dir, NULL);
    const Chain chain = {self, attachment, json_object_get(networks, attachment->mode), state_dir};
    if (!chain.network)
        return fail_for_lack_of(self, call, attachment->mode);
    return chain_add(&chain, call, attached) &&
           (!orch_equal(attachment->mode, BRIDGE_MODE) || admit_new_connections(self, call));
}

static bool detach(void *self, OrchCall *call, const OrchAttachment *attachment)
{
    const char *mode = attachment->mode;
    if (mode && !orch_equal(mode, BRIDGE_MODE) && !orch_skip_prefix(mode, NAMED_MODE_PREFIX))
        return true;
    ORCH_AUTO_FREE char *state_dir = open_state_dir(self, call);
    if (!state_dir)
        return false;
    json_auto_t *networks = networks_find(self, state_dir, NULL);
    if (mode && !json_object_get(networks, mode))
        return fail_for_lack_of(self, call, mode);
    bool detached = true;
    for (void *at = json_object_iter(networks); at; at = json_object_iter_next(networks, at))
        if (!mode || orch_equal(mode, json_object_iter_key(at)))
            detached &= chain_delete(&(Chain){self, attachment, json_object_iter_value(at), state_dir}, call);
    return detached;
}

static const void *find_interface(const char *id)
{
    static const OrchNetwork network = {.size = sizeof network, .probe = probe, .attach = attach, .detach = detach};
    return strcmp(id, ORCH_NETWORK) == 0 ? &network : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "cni",
    .version = PLUGIN_VERSION,
    .summary = "Connects groups to the node's bridge, or to the CNI networks in cni_config_dir.",
    .interface = find_interface,
};
