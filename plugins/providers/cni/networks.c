/* Finds the node's CNI networks. */
#include "networks.h"

#include <dirent.h>

#include "orch/util/text.h"

const char *setting(const OrchHost *host, const char *name)
{
    return orch_get_string(host->node_settings, name) ?: "";
}

char *find_program(const OrchHost *host, const char *type)
{
    ORCH_AUTO_STRINGS OrchStrings folders = orch_split(setting(host, "cni_path"), ":");
    for (size_t i = 0; i < folders.count && *type && !strchr(type, '/'); i++) {
        ORCH_AUTO_FREE char *folder = orch_trimmed(folders.items[i]);
        char *path = orch_format("%s/%s", folder, type);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

static bool has_bridge_programs(const OrchHost *host)
{
    static const char *const needed[] = {"bridge", "host-local", "firewall", "portmap"};
    for (size_t i = 0; i < ORCH_COUNT_OF(needed); i++) {
        ORCH_AUTO_FREE char *path = find_program(host, needed[i]);
        if (!path)
            return false;
    }
    return true;
}

static json_t *bridge_network(const OrchHost *host, const char *state_dir)
{
    const char *name = setting(host, "bridge_network_name");
    json_t *ipam = json_pack("{ss ss+ s[[{ss}]] s[{ss}]}", "type", "host-local", "dataDir", state_dir, "/leases",
                             "ranges", "subnet", setting(host, "bridge_network_subnet"), "routes", "dst", "0.0.0.0/0");
    json_t *bridge = json_pack("{ss ss sb sb sb sb so}", "type", "bridge", "bridge", name, "isGateway", true, "ipMasq",
                               true, "forceAddress", true, "hairpinMode",
                               orch_get_bool(host->node_settings, "bridge_network_hairpin_mode"), "ipam", ipam);
    json_t *firewall =
        json_pack("{ss ss ss}", "type", "firewall", "backend", "iptables", "iptablesAdminChainName", ADMIN_CHAIN);
    json_t *portmap = json_pack("{ss sb s{sb}}", "type", "portmap", "snat", true, "capabilities", "portMappings", true);
    return json_pack("{ss ss s[ooo]}", "cniVersion", "0.4.0", "name", name, "plugins", bridge, firewall, portmap);
}

/* A file holds a list of plugins, or one plugin. */
static void add_file(json_t *networks, const char *path, json_t *problems)
{
    json_error_t error;
    json_auto_t *file = json_load_file(path, 0, &error);
    const char *name = orch_json_text(file, "name"), *version = orch_json_text(file, "cniVersion");
    if (!*name || !*version) {
        json_array_append_new(problems, file ? json_sprintf("%s lacks \"name\" or \"cniVersion\"", path)
                                             : json_sprintf("%s:%d: %s", path, error.line, error.text));
        return;
    }
    ORCH_AUTO_FREE char *mode = orch_format(NAMED_MODE_PREFIX "%s", name);
    json_object_set_new(networks, mode,
                        json_object_get(file, "plugins")
                            ? json_incref(file)
                            : json_pack("{ss ss s[O]}", "name", name, "cniVersion", version, "plugins", file));
}

static int is_network_file(const struct dirent *entry)
{
    const char *ending = strrchr(entry->d_name, '.');
    return ending && orch_has_word(".conflist .conf .json", " ", ending);
}

json_t *networks_find(const OrchHost *host, const char *state_dir, json_t *problems)
{
    json_t *networks = json_object();
    if (has_bridge_programs(host))
        json_object_set_new(networks, BRIDGE_MODE, bridge_network(host, state_dir));
    const char *folder = setting(host, "cni_config_dir");
    ORCH_AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_network_file, alphasort); /* Most hosts have no such folder. */
    for (int i = 0; i < count; i++) {
        ORCH_AUTO_FREE char *path = orch_format("%s/%s", folder, entries[i]->d_name);
        add_file(networks, path, problems);
        free(entries[i]);
    }
    return networks;
}
