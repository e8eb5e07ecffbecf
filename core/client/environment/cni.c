/* Runs chains of CNI plugins. */
#include "client/environment/cni.h"

#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "client/environment/helper.h"

#define TOOL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define ADMIN_CHAIN "ORCH-ADMIN"

enum {
    LARGEST_CONFIG_BYTES = 1 << 20,
};

static const char *text_member(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_t *bridge_network(const ClientConfig *config)
{
    AUTO_FREE char *leases = xasprintf("%s/cni/leases", config->state_dir);
    return json_pack("{s:s, s:s, s:[{s:s, s:s, s:b, s:b, s:b, s:b, s:{s:s, s:s, s:[[{s:s}]], s:[{s:s}]}},"
                     "{s:s, s:s, s:s}, {s:s, s:b, s:{s:b}}]}",
                     "cniVersion", "0.4.0", "name", config->bridge_network_name, "plugins", "type", "bridge", "bridge",
                     config->bridge_network_name, "isGateway", 1, "ipMasq", 1, "forceAddress", 1, "hairpinMode",
                     config->bridge_network_hairpin_mode, "ipam", "type", "host-local", "dataDir", leases, "ranges",
                     "subnet", config->bridge_network_subnet, "routes", "dst", "0.0.0.0/0", "type", "firewall",
                     "backend", "iptables", "iptablesAdminChainName", ADMIN_CHAIN, "type", "portmap", "snat", 1,
                     "capabilities", "portMappings", 1);
}

/* A file holds a list of plugins, or one plugin. */
static Error *read_network(const char *path, json_t **network)
{
    AUTO_BUF Buf text = {0};
    AUTO_JSON json_t *json = NULL;
    TRY(file_read(path, LARGEST_CONFIG_BYTES, &text));
    TRY_WRAP(json_parse(buf_text(&text), text.size, &json), "%s", path);
    if (!text_member(json, "name") || !text_member(json, "cniVersion"))
        return error_new(ERROR_INVALID, "%s lacks \"name\" or \"cniVersion\"", path);
    *network = json_object_get(json, "plugins")
                   ? TAKE(json)
                   : json_pack("{s:s, s:s, s:[O]}", "name", text_member(json, "name"), "cniVersion",
                               text_member(json, "cniVersion"), "plugins", json);
    return NULL;
}

/* The operator's networks by name. */
static json_t *configured_networks(const ClientConfig *config)
{
    json_t *networks = json_object();
    AUTO_STRINGS Strings files = {0};
    error_free(folder_list(config->cni_config_dir, &files)); /* Most hosts have no such folder. */
    VEC_EACH (file, &files) {
        AUTO_FREE char *path = xasprintf("%s/%s", config->cni_config_dir, file);
        json_t *network = NULL;
        if ((text_ends_with(file, ".conflist") || text_ends_with(file, ".conf") || text_ends_with(file, ".json")) &&
            !log_failure(LEVEL_WARN, "client", read_network(path, &network)))
            json_object_set_new(networks, text_member(network, "name"), network);
    }
    return networks;
}

static char *find_plugin(const ClientConfig *config, const char *type)
{
    AUTO_STRINGS Strings folders = strings_split(config->cni_path, ':');
    VEC_EACH (folder, &folders) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, text_or_empty(type));
        if (!text_is_empty(type) && !strchr(type, '/') && access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

void cni_find_modes(const ClientConfig *config, Strings *modes)
{
    static const char *const needed[] = {"bridge", "host-local", "firewall", "portmap"};
    bool complete = true;
    for (size_t i = 0; i < COUNT_OF(needed) && complete; i++) {
        AUTO_FREE char *path = find_plugin(config, needed[i]);
        complete = path != NULL;
    }
    if (complete)
        strings_add(modes, "bridge");
    AUTO_JSON json_t *networks = configured_networks(config);
    for (void *at = json_object_iter(networks); at; at = json_object_iter_next(networks, at))
        vec_push(modes, xasprintf("cni/%s", json_object_iter_key(at)));
}

static Error *find_network(const CniAttachment *attachment, json_t **network)
{
    const char *name = text_after(attachment->mode, "cni/");
    AUTO_JSON json_t *networks = name ? configured_networks(attachment->config) : NULL;
    *network = name ? json_incref(json_object_get(networks, name)) : bridge_network(attachment->config);
    if (!*network)
        return error_new(ERROR_NOT_FOUND, "%s has no network for the mode \"%s\"", attachment->config->cni_config_dir,
                         attachment->mode);
    return NULL;
}

static char *plugin_input(const CniAttachment *attachment, const json_t *network, const json_t *plugin,
                          json_t *previous)
{
    AUTO_JSON json_t *input = json_deep_copy(plugin);
    json_object_set(input, "name", json_object_get(network, "name"));
    json_object_set(input, "cniVersion", json_object_get(network, "cniVersion"));
    if (previous)
        json_object_set(input, "prevResult", previous);
    if (json_is_true(json_object_get(json_object_get(plugin, "capabilities"), "portMappings"))) {
        AUTO_BUF Buf ports = {0};
        value_write_json(&(JsonWriter){.out = &ports}, attachment->port_mappings);
        json_object_set_new(input, "runtimeConfig",
                            json_pack("{s:o}", "portMappings", json_loads(buf_text(&ports), 0, NULL)));
    }
    return json_dumps(input, JSON_COMPACT);
}

/* `result` has the previous plugin's answer, if any, and after an ADD this one's. */
static Error *run_plugin(const CniAttachment *attachment, Call *call, const char *command, const json_t *network,
                         size_t position, json_t **result)
{
    const json_t *plugin = json_array_get(json_object_get(network, "plugins"), position);
    const char *type = text_or_empty(text_member(plugin, "type"));
    AUTO_FREE char *program = find_plugin(attachment->config, type);
    const char *search = attachment->config->cni_path;
    if (!program)
        return error_new(ERROR_NOT_FOUND, "the CNI plugin \"%s\" is not in %s", type, search);
    AUTO_STRINGS Strings env = {0};
    strings_add(&env, TOOL_PATH);
    strings_add(&env, "CNI_IFNAME=eth0");
    vec_push(&env, xasprintf("CNI_COMMAND=%s", command));
    vec_push(&env, xasprintf("CNI_CONTAINERID=%s", attachment->container_id));
    vec_push(&env, xasprintf("CNI_NETNS=%s", text_or_empty(attachment->namespace_path)));
    vec_push(&env, xasprintf("CNI_ARGS=%s", attachment->args));
    vec_push(&env, xasprintf("CNI_PATH=%s", search));
    vec_push(&env, NULL);
    AUTO_FREE char *input = plugin_input(attachment, network, plugin, *result);
    AUTO_HELPER Helper helper = {.shim_path = attachment->shim_path,
                                 .argv = (const char *[]){program, NULL},
                                 .env = (const char *const *)env.items,
                                 .input = input};
    TRY(helper_run(&helper, call));

    AUTO_JSON json_t *answer = json_loads(buf_text(&helper.output), 0, NULL);
    if (helper.exit_code != 0)
        return error_new(ERROR_FAILED, "the CNI plugin %s failed to %s, with status %d: %s", type, command,
                         helper.exit_code, text_or(text_member(answer, "msg"), buf_text(&helper.errors)));
    if (answer) {
        json_decref(*result);
        *result = TAKE(answer);
    }
    return NULL;
}

/* The firewall plugin lets only replies in, where the host's policy is to drop what is forwarded, as Docker's is. */
static Error *admit_new_connections(const CniAttachment *attachment, Call *call)
{
    const ClientConfig *config = attachment->config;
    const char *argv[] = {
        "iptables", "-w",     "-C", ADMIN_CHAIN, "-o", config->bridge_network_name, "-d", config->bridge_network_subnet,
        "-j",       "ACCEPT", NULL};
    AUTO_HELPER Helper helper = {
        .shim_path = attachment->shim_path, .argv = argv, .env = (const char *[]){TOOL_PATH, NULL}};
    TRY(helper_run(&helper, call));
    if (helper.exit_code == 0)
        return NULL;
    helper_free(&helper);
    argv[2] = "-A";
    TRY(helper_run(&helper, call));
    return helper.exit_code ? error_new(ERROR_FAILED, "iptables failed: %s", buf_text(&helper.errors)) : NULL;
}

static char *result_path(const CniAttachment *attachment)
{
    return xasprintf("%s/cni/%s.json", attachment->config->state_dir, attachment->container_id);
}

/* A DEL undoes more when it is given the result of the ADD, so each plugin's is kept. */
static Error *keep_result(const CniAttachment *attachment, const json_t *result)
{
    AUTO_FREE char *path = result_path(attachment), *folder = path_parent(path),
                   *text = json_dumps(result, JSON_COMPACT);
    TRY(folder_make(folder, 0700));
    return text ? file_replace(path, text, strlen(text), 0600, WRITE_ATOMIC) : NULL;
}

Error *cni_add(const CniAttachment *attachment, Call *call, char **address)
{
    AUTO_JSON json_t *network = NULL, *result = NULL;
    TRY(find_network(attachment, &network));
    for (size_t i = 0; i < json_array_size(json_object_get(network, "plugins")); i++) {
        TRY(run_plugin(attachment, call, "ADD", network, i, &result));
        TRY(keep_result(attachment, result));
    }
    const char *cidr = text_member(json_array_get(json_object_get(result, "ips"), 0), "address");
    if (cidr)
        *address = xmemdup(cidr, strcspn(cidr, "/"));
    return text_equal(attachment->mode, "bridge") ? admit_new_connections(attachment, call) : NULL;
}

Error *cni_delete(const CniAttachment *attachment, Call *call)
{
    AUTO_FREE char *path = result_path(attachment);
    AUTO_JSON json_t *network = NULL, *result = json_load_file(path, 0, NULL);
    TRY(find_network(attachment, &network));
    AUTO_ERROR Error *first = NULL;
    for (size_t i = json_array_size(json_object_get(network, "plugins")); i-- > 0;) {
        AUTO_ERROR Error *error = run_plugin(attachment, call, "DEL", network, i, &result);
        if (!first)
            first = TAKE(error);
    }
    return first ? TAKE(first) : path_remove(path);
}
