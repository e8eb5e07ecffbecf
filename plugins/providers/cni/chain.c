/* Runs a network's chain of CNI plugins. */
#include "chain.h"

#include <errno.h>

#include "networks.h"
#include "orch/util/helper.h"
#include "orch/util/text.h"

static void add_mappings(json_t *list, const OrchPortMapping *port)
{
    static const char *const protocols[] = {"tcp", "udp"};
    for (size_t i = 0; i < ORCH_COUNT_OF(protocols); i++)
        json_array_append_new(list,
                              json_pack("{ss si si ss}", "hostIP", port->host_address, "hostPort", port->host_port,
                                        "containerPort", port->to_port, "protocol", protocols[i]));
}

static json_t *port_mappings(const OrchAttachment *attachment)
{
    json_t *list = json_array();
    for (const OrchPortMapping *const *port = attachment->ports; port && *port; port++)
        add_mappings(list, *port);
    /* The ports are not known. portmap finds its rules by the id, but looks only if it is told of some port. */
    if (!attachment->mode)
        add_mappings(list, &(OrchPortMapping){.host_address = "", .host_port = 1, .to_port = 1});
    return list;
}

static char *plugin_input(const Chain *chain, const json_t *plugin, json_t *previous)
{
    json_auto_t *input = json_deep_copy(plugin);
    json_object_set(input, "name", json_object_get(chain->network, "name"));
    json_object_set(input, "cniVersion", json_object_get(chain->network, "cniVersion"));
    if (previous)
        json_object_set(input, "prevResult", previous);
    if (json_is_true(orch_json_at(plugin, "capabilities.portMappings")))
        json_object_set_new(input, "runtimeConfig",
                            json_pack("{so}", "portMappings", port_mappings(chain->attachment)));
    return json_dumps(input, JSON_COMPACT);
}

static OrchStrings plugin_environment(const Chain *chain, const char *command)
{
    const OrchAttachment *attachment = chain->attachment;
    ORCH_AUTO_STRINGS OrchStrings args = {0};
    orch_strings_add(&args, "IgnoreUnknown=true;NOMAD_ALLOC_ID=%s", attachment->id);
    ORCH_EACH (arg, attachment->args)
        orch_strings_add(&args, "%s=%s", arg->key, arg->string);
    ORCH_AUTO_FREE char *joined = orch_join(&args, ";");
    OrchStrings env = {0};
    orch_strings_add_pair(&env, TOOL_PATH, "CNI_IFNAME=eth0");
    orch_strings_add(&env, "CNI_COMMAND=%s", command);
    orch_strings_add(&env, "CNI_CONTAINERID=%s", attachment->id);
    orch_strings_add(&env, "CNI_NETNS=%s", attachment->namespace_path ?: "");
    orch_strings_add(&env, "CNI_ARGS=%s", joined);
    orch_strings_add(&env, "CNI_PATH=%s", setting(chain->host, "cni_path"));
    return env;
}

/* `result` has the previous plugin's answer, if any, and after an ADD this one's. */
static bool run_plugin(const Chain *chain, OrchCall *call, const char *command, const json_t *plugin, json_t **result)
{
    const char *type = orch_json_text(plugin, "type");
    ORCH_AUTO_FREE char *program = find_program(chain->host, type);
    if (!program)
        return orch_fail(call, ORCH_NOT_FOUND, "the CNI plugin \"%s\" is not in %s", type,
                         setting(chain->host, "cni_path"));
    ORCH_AUTO_STRINGS OrchStrings env = plugin_environment(chain, command);
    ORCH_AUTO_FREE char *input = plugin_input(chain, plugin, *result);
    ORCH_AUTO_HELPER OrchHelper helper = {.argv = (const char *[]){program, NULL},
                                          .env = (const char *const *)env.items,
                                          .input = input,
                                          .supervisor = chain->host};
    if (!orch_helper_run(call, &helper))
        return false;

    json_auto_t *answer = json_loads(helper.output, 0, NULL);
    const char *reason = orch_json_text(answer, "msg");
    if (helper.exit_code != 0)
        return orch_fail(call, ORCH_FAILED, "the CNI plugin %s failed to %s, with status %d: %s", type, command,
                         helper.exit_code, *reason ? reason : helper.errors);
    if (answer) {
        json_decref(*result);
        *result = json_incref(answer);
    }
    return true;
}

static char *result_path(const Chain *chain)
{
    return orch_format("%s/%s.json", chain->state_dir, chain->attachment->id);
}

/* A DEL undoes more when it is given the result of the ADD, so each plugin's is kept. */
static bool keep_result(const Chain *chain, OrchCall *call, const json_t *result)
{
    ORCH_AUTO_FREE char *path = result_path(chain), *draft = orch_format("%s.new", path);
    if (!result || (json_dump_file(result, draft, JSON_COMPACT) == 0 && rename(draft, path) == 0))
        return true;
    orch_fail_for_now(call, ORCH_FAILED, "cannot write %s: %s", path, strerror(errno));
    unlink(draft);
    return false;
}

/* Keeps the first of each family. */
static void take_address(const char *cidr, OrchAttached *attached)
{
    char *slot = strchr(cidr, ':') ? attached->ipv6_address : attached->address;
    if (!*slot)
        snprintf(slot, ORCH_IP_MAX, "%.*s", (int)strcspn(cidr, "/"), cidr);
}

static void take_addresses(const json_t *result, OrchAttached *attached)
{
    const json_t *ips = json_object_get(result, "ips"), *interfaces = json_object_get(result, "interfaces");
    for (size_t i = 0; i < json_array_size(ips); i++) {
        const json_t *ip = json_array_get(ips, i), *index = json_object_get(ip, "interface");
        const json_t *interface = index ? json_array_get(interfaces, (size_t)json_integer_value(index)) : NULL;
        bool is_the_hosts = interface && !*orch_json_text(interface, "sandbox");
        if (!is_the_hosts && !orch_equal(orch_json_text(interface, "name"), "lo"))
            take_address(orch_json_text(ip, "address"), attached);
    }
    /* Where results had them before version 0.3. */
    take_address(orch_json_text(result, "ip4.ip"), attached);
    take_address(orch_json_text(result, "ip6.ip"), attached);
    if (!*attached->address)
        memcpy(attached->address, attached->ipv6_address, ORCH_IP_MAX);
}

static bool take_words(OrchCall *call, const json_t *list, char *words)
{
    for (size_t i = 0, length = 0; i < json_array_size(list); i++) {
        const char *word = json_string_value(json_array_get(list, i)) ?: "";
        length += (size_t)snprintf(words + length, ORCH_DNS_MAX - length, "%s%s", i ? " " : "", word);
        if (length >= ORCH_DNS_MAX)
            return orch_fail(call, ORCH_FAILED, "a list in the network's dns is longer than %d bytes",
                             ORCH_DNS_MAX - 1);
    }
    return true;
}

static bool take_dns(OrchCall *call, const json_t *dns, OrchAttached *attached)
{
    snprintf(attached->dns_searches, ORCH_DNS_MAX, "%s", orch_json_text(dns, "domain")); /* A `search` outweighs it. */
    return take_words(call, json_object_get(dns, "nameservers"), attached->dns_servers) &&
           take_words(call, json_object_get(dns, "search"), attached->dns_searches) &&
           take_words(call, json_object_get(dns, "options"), attached->dns_options);
}

bool chain_add(const Chain *chain, OrchCall *call, OrchAttached *attached)
{
    const json_t *plugins = json_object_get(chain->network, "plugins");
    json_auto_t *result = NULL;
    for (size_t i = 0; i < json_array_size(plugins); i++)
        if (!run_plugin(chain, call, "ADD", json_array_get(plugins, i), &result) || !keep_result(chain, call, result))
            return false;
    take_addresses(result, attached);
    return take_dns(call, json_object_get(result, "dns"), attached);
}

bool chain_delete(const Chain *chain, OrchCall *call)
{
    const json_t *plugins = json_object_get(chain->network, "plugins");
    ORCH_AUTO_FREE char *path = result_path(chain);
    json_auto_t *result = json_load_file(path, 0, NULL);
    bool deleted = true;
    /* After an ADD that was cut short, Debian 13's bridge plugin removes the link and then fails at a rule of iptables
     * that was never made. The second DEL finds nothing left. */
    for (size_t i = json_array_size(plugins); i-- > 0;) {
        bool is_done = false;
        for (int tries = 0; tries < 2 && !is_done; tries++)
            is_done = run_plugin(chain, call, "DEL", json_array_get(plugins, i), &result);
        deleted &= is_done;
    }
    if (deleted && unlink(path) != 0 && errno != ENOENT)
        return orch_fail(call, ORCH_FAILED, "cannot remove %s: %s", path, strerror(errno));
    return deleted;
}
