/* The network plugin for the modes "bridge" and "cni/NAME". */
#include <errno.h>
#include <sys/stat.h>

#include "chain.h"
#include "networks.h"
#include "orch/util/helper.h"
#include "orch/util/text.h"
#include "versions.h"

typedef struct {
    const OrchHost *host;
    json_t *versions;
} Cni;

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)call, (void)settings;
    Cni *cni = *self = orch_allocated(malloc(sizeof *cni));
    *cni = (Cni){host, json_object()};
    return true;
}

static void destroy(void *self)
{
    ORCH_AUTO_FREE Cni *cni = self;
    json_decref(cni->versions);
}

static bool probe_versions(void *self, OrchCall *call, OrchFacts *facts)
{
    const Cni *cni = self;
    versions_report(cni->host, call, cni->versions, facts);
    return true;
}

static bool probe(void *self, OrchCall *call, OrchModes *modes)
{
    (void)call;
    const Cni *cni = self;
    json_auto_t *problems = json_array(), *networks = networks_find(cni->host, "", problems);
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
    const Cni *cni = self;
    ORCH_AUTO_FREE char *state_dir = open_state_dir(cni->host, call);
    if (!state_dir)
        return false;
    json_auto_t *networks = networks_find(cni->host, state_dir, NULL);
    const Chain chain = {cni->host, attachment, json_object_get(networks, attachment->mode), state_dir};
    if (!chain.network)
        return fail_for_lack_of(cni->host, call, attachment->mode);
    return chain_add(&chain, call, attached) &&
           (!orch_equal(attachment->mode, BRIDGE_MODE) || admit_new_connections(cni->host, call));
}

static bool detach(void *self, OrchCall *call, const OrchAttachment *attachment)
{
    const Cni *cni = self;
    const char *mode = attachment->mode;
    if (mode && !orch_equal(mode, BRIDGE_MODE) && !orch_skip_prefix(mode, NAMED_MODE_PREFIX))
        return true;
    ORCH_AUTO_FREE char *state_dir = open_state_dir(cni->host, call);
    if (!state_dir)
        return false;
    json_auto_t *networks = networks_find(cni->host, state_dir, NULL);
    if (mode && !json_object_get(networks, mode))
        return fail_for_lack_of(cni->host, call, mode);
    bool detached = true;
    for (void *at = json_object_iter(networks); at; at = json_object_iter_next(networks, at))
        if (!mode || orch_equal(mode, json_object_iter_key(at)))
            detached &= chain_delete(&(Chain){cni->host, attachment, json_object_iter_value(at), state_dir}, call);
    return detached;
}

static const void *find_interface(const char *id)
{
    static const OrchNetwork network = {.size = sizeof network, .probe = probe, .attach = attach, .detach = detach};
    static const OrchFingerprint fingerprint = {sizeof fingerprint, probe_versions};
    if (orch_equal(id, ORCH_FINGERPRINT))
        return &fingerprint;
    return strcmp(id, ORCH_NETWORK) == 0 ? &network : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "cni",
    .version = PLUGIN_VERSION,
    .summary = "Connects groups to the node's bridge, or to the CNI networks in cni_config_dir.",
    .create = create,
    .destroy = destroy,
    .interface = find_interface,
};
