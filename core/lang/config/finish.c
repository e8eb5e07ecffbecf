/* The settings that follow from others, and those that must agree. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/os/net.h"
#include "lang/config/settings.h"

enum {
    HIGHEST_IN_RANGE = 65535,
    DNS_PORT = 53,
};

static Error *mark_range(const char *range, bool *marks)
{
    AUTO_STRINGS Strings ends = strings_split(range, '-');
    const char *dash = strchr(range, '-');
    int64_t first = -1, last = -1;
    if (ends.count == (dash ? 2U : 1U) && dash == strrchr(range, '-')) {
        error_free(int_parse(ends.items[0], &first));
        error_free(int_parse(vec_last(&ends), &last));
    }
    if (first < 0 || last < first || last > HIGHEST_IN_RANGE)
        return error_new(ERROR_INVALID, "\"%s\" is not a number up to %d, or a rising range such as 8000-8100", range,
                         HIGHEST_IN_RANGE);
    memset(marks + first, true, (size_t)(last - first + 1));
    return NULL;
}

Error *ranges_parse(const char *text, Ints *numbers)
{
    AUTO_STRINGS Strings ranges = strings_split(text, ',');
    if (!ranges.count)
        return NULL;
    AUTO_FREE bool *marks = xcalloc(HIGHEST_IN_RANGE + 1, sizeof *marks);
    VEC_EACH (range, &ranges)
        TRY(mark_range(range, marks));
    for (int64_t number = 0; number <= HIGHEST_IN_RANGE; number++)
        if (marks[number])
            vec_push(numbers, number);
    return NULL;
}

static void default_below_data(const AgentConfig *config, char **folder, const char *name)
{
    if (text_is_empty(*folder) && !text_is_empty(config->data_dir)) {
        free(*folder);
        *folder = xasprintf("%s/%s", config->data_dir, name);
    }
}

static void remove_brackets(char *host)
{
    size_t size = strlen(host);
    if (size > 1 && host[0] == '[' && host[size - 1] == ']') {
        memmove(host, host + 1, size - 2);
        host[size - 2] = '\0';
    }
}

static bool is_wildcard(const char *host)
{
    return text_equal(host, "0.0.0.0") || text_equal(host, "::");
}

static bool has_port(const char *address)
{
    const char *colon = strchr(address, ':');
    return *address == '[' ? strstr(address, "]:") != NULL : colon && colon == strrchr(address, ':');
}

/* An agent that listens everywhere offers a private address, else a public one, else its loopback. */
static char *address_to_advertise(const char *host)
{
    static const char *const templates[] = {"{{ GetPrivateIP }}", "{{ GetPublicIP }}"};
    for (size_t i = 0; is_wildcard(host) && i < COUNT_OF(templates); i++) {
        AUTO_FREE char *address = xstrdup(templates[i]);
        AUTO_ERROR Error *error = address_template_expand(&address);
        if (!error)
            return TAKE(address);
    }
    return xstrdup(is_wildcard(host) ? "127.0.0.1" : host);
}

static Error *finish_host(const AgentConfig *config, ListenerConfig *listener, const char *name)
{
    if (text_is_empty(listener->host))
        text_set(&listener->host, config->bind_addr);
    TRY_WRAP(address_template_expand(&listener->host), "addresses.%s", name);
    if (strchr(listener->host, ' '))
        return error_new(ERROR_UNSUPPORTED,
                         "addresses.%s: orch listens on one address for each port; use 0.0.0.0 in place of \"%s\"",
                         name, listener->host);
    if (has_port(listener->host))
        return error_new(ERROR_INVALID, "the address to listen on, \"%s\", must not have a port; set ports.%s",
                         listener->host, name);
    remove_brackets(listener->host);
    return NULL;
}

static Error *finish_listener(AgentConfig *config, ListenerConfig *listener, const char *name)
{
    TRY(finish_host(config, listener, name));
    TRY_WRAP(address_template_expand(&listener->advertise), "advertise.%s", name);
    int port = (int)listener->port;
    text_set(&listener->advertise_host, NULL);
    if (has_port(listener->advertise))
        TRY_WRAP(address_split(listener->advertise, &listener->advertise_host, &port), "advertise.%s", name);
    else
        listener->advertise_host =
            *listener->advertise ? xstrdup(listener->advertise) : address_to_advertise(listener->host);
    remove_brackets(listener->advertise_host);
    if (is_wildcard(listener->advertise_host))
        return error_new(ERROR_INVALID, "advertise.%s must be an address that others can reach, not %s", name,
                         listener->advertise_host);
    listener->advertise_port = port;
    free(listener->advertise);
    listener->advertise = address_join(listener->advertise_host, port);
    return NULL;
}

static Error *expand_addresses(Strings *addresses, const char *key)
{
    for (size_t i = 0; i < addresses->count; i++) {
        if (strstr(addresses->items[i], "provider="))
            return error_new(ERROR_UNSUPPORTED,
                             "%s: orch does not ask a cloud provider for servers; list their addresses or names", key);
        TRY_WRAP(address_template_expand(&addresses->items[i]), "%s", key);
    }
    return NULL;
}

static Error *finish_recursor(const ListenerConfig *own, char **recursor)
{
    AUTO_FREE char *address = address_with_port(*recursor, DNS_PORT), *host = NULL;
    int port;
    struct in6_addr bytes;
    SocketAddress resolver;
    TRY(address_split(address, &host, &port));
    if (inet_pton(AF_INET, host, &bytes) != 1 && inet_pton(AF_INET6, host, &bytes) != 1)
        return error_new(ERROR_INVALID, "\"%s\" is not an IP address, with or without a port", *recursor);
    TRY(address_resolve(host, port, &resolver));
    if (port == own->port &&
        (text_equal(host, own->host) || (is_wildcard(own->host) && address_is_loopback(&resolver))))
        return error_new(ERROR_INVALID, "%s is this agent itself", address);
    text_set(recursor, address);
    return NULL;
}

static Error *finish_dns(AgentConfig *config)
{
    TRY(finish_host(config, &config->dns, "dns"));
    for (size_t at = 0; at < config->recursors.count; at++) {
        char **recursor = &config->recursors.items[at];
        TRY_WRAP(address_template_expand(recursor) ?: finish_recursor(&config->dns, recursor), "recursors");
    }
    if (config->recursors.count && !config->dns.port)
        strings_add(&config->warnings, "recursors has no effect without ports.dns");
    return NULL;
}

/* Where it listens as the API does, it is reached as that is. */
static Error *finish_consul(AgentConfig *config)
{
    ListenerConfig *consul = &config->consul;
    TRY(finish_host(config, consul, "consul"));
    AUTO_FREE char *host = text_equal(consul->host, config->http.host) ? xstrdup(config->http.advertise_host)
                                                                       : address_to_advertise(consul->host);
    free(consul->advertise);
    consul->advertise = consul->port ? address_join(host, consul->port) : xstrdup("");
    return NULL;
}

static Error *finish_server(AgentConfig *config)
{
    ServerConfig *server = &config->server;
    default_below_data(config, &server->data_dir, "server");
    if (server->job_default_priority > server->job_max_priority)
        return error_new(ERROR_INVALID,
                         "server.job_default_priority is %" PRId64 ", above server.job_max_priority of %" PRId64,
                         server->job_default_priority, server->job_max_priority);
    return NULL;
}

/* Nomad's older way to switch a driver: the option "driver.NAME.enable". */
static void apply_driver_options(AgentConfig *config)
{
    VEC_EACH (option, &config->client.options) {
        const char *rest = text_after(option.key, "driver."), *dot = rest ? strchr(rest, '.') : NULL;
        if (!text_equal(dot, ".enable"))
            continue;
        AUTO_FREE char *name = xmemdup(rest, (size_t)(dot - rest));
        const PluginConfig *known = config_plugin(config, name);
        if (!known || known->enabled == SWITCH_UNSET)
            config_add_plugin(config, name, "client.options")->enabled =
                text_equal(option.value, "1") || text_equal(option.value, "true") ? SWITCH_ON : SWITCH_OFF;
    }
}

static Error *finish_host_blocks(ClientConfig *client)
{
    VEC_EACH (volume, &client->host_volumes)
        if (*volume.path != '/')
            return error_new(ERROR_INVALID, "client.host_volume \"%s\" needs an absolute path, not \"%s\"", volume.name,
                             volume.path);
    for (HostNetworkConfig *network = client->host_networks.items;
         client->host_networks.count && network <= &vec_last(&client->host_networks); network++) {
        TRY_WRAP(address_template_expand(&network->interface), "client.host_network \"%s\"", network->name);
        TRY(ranges_parse(network->reserved_ports, &network->reserved_port_list));
    }
    return NULL;
}

static Error *check_reserved(const char *resource, int64_t reserved, const char *total_key, int64_t total)
{
    if (total && reserved > total)
        return error_new(ERROR_INVALID, "client.reserved.%s is %" PRId64 ", more than client.%s of %" PRId64, resource,
                         reserved, total_key, total);
    return NULL;
}

static Error *finish_client(AgentConfig *config)
{
    ClientConfig *client = &config->client;
    default_below_data(config, &client->state_dir, "client");
    default_below_data(config, &client->alloc_dir, "alloc");
    default_below_data(config, &client->host_volumes_dir, "host_volumes");
    apply_driver_options(config);
    TRY(expand_addresses(&client->servers, "client.servers"));
    TRY(expand_addresses(&config->server.join.retry_join, "server.server_join.retry_join"));
    if (!client->servers.count && config->server.enabled)
        vec_push(&client->servers,
                 address_join(is_wildcard(config->rpc.host) ? "127.0.0.1" : config->rpc.host, config->rpc.port));

    if (config->dev && text_is_empty(client->network_interface))
        text_set(&client->network_interface, "lo");
    TRY_WRAP(address_template_expand(&client->network_interface), "client.network_interface");
    TRY(ranges_parse(client->reservable_cores, &client->reservable_core_list));
    TRY(ranges_parse(client->reserved.cores, &client->reserved.core_list));
    TRY(ranges_parse(client->reserved.ports, &client->reserved.port_list));
    TRY(check_reserved("cpu", client->reserved.cpu_mhz, "cpu_total_compute", client->cpu_total_compute_mhz));
    TRY(check_reserved("memory", client->reserved.memory_mb, "memory_total_mb", client->memory_total_mb));
    TRY(check_reserved("disk", client->reserved.disk_mb, "disk_total_mb", client->disk_total_mb));
    if (client->min_dynamic_port > client->max_dynamic_port)
        return error_new(ERROR_INVALID,
                         "client.min_dynamic_port is %" PRId64 ", above client.max_dynamic_port of %" PRId64,
                         client->min_dynamic_port, client->max_dynamic_port);
    if (text_equal(client->node_pool, "all"))
        return error_new(ERROR_INVALID, "client.node_pool cannot be \"all\", which stands for every pool");
    return finish_host_blocks(client);
}

/* A timeout of 0 is none. */
static void finish_limits(LimitsConfig *limits)
{
    int64_t *const timeouts[] = {&limits->https_handshake_ns, &limits->rpc_handshake_ns, &limits->http_request_ns};
    for (size_t at = 0; at < COUNT_OF(timeouts); at++)
        *timeouts[at] = *timeouts[at] ? *timeouts[at] : INT64_MAX;
}

static void warn_of_leaving(AgentConfig *config)
{
    bool leaves = config->leave_on_interrupt || config->leave_on_terminate;
    if (leaves && config->server.enabled)
        strings_add(&config->warnings, "a server that is stopped stays a member, whatever leave_on_interrupt and "
                                       "leave_on_terminate say; `orch server force-leave` removes it");
    if (!leaves && config->client.shutdown_drain.enabled)
        strings_add(&config->warnings,
                    "client.drain_on_shutdown has no effect without leave_on_interrupt or leave_on_terminate");
}

Error *config_finish(AgentConfig *config)
{
    char host_name[HOST_NAME_MAX + 1] = "";
    if (text_is_empty(config->name))
        text_set(&config->name, gethostname(host_name, sizeof host_name - 1) == 0 ? host_name : "localhost");
    if (strchr(config->datacenter, '*'))
        return error_new(ERROR_INVALID, "datacenter cannot have a *, which jobs use as a wildcard");
    default_below_data(config, &config->plugin_dir, "plugins");
    if (text_is_empty(config->bind_addr))
        text_set(&config->bind_addr, "127.0.0.1");
    TRY_WRAP(address_template_expand(&config->bind_addr), "bind_addr");
    TRY(finish_listener(config, &config->http, "http"));
    TRY(finish_listener(config, &config->rpc, "rpc"));
    TRY(finish_listener(config, &config->raft, "serf"));
    TRY(finish_consul(config));
    TRY(finish_dns(config));
    finish_limits(&config->limits);
    config_finish_vaults(config);
    warn_of_leaving(config);
    TRY(finish_server(config));
    return finish_client(config);
}

static Error *check_folder(const char *key, const char *folder)
{
    if (!*folder)
        return error_new(ERROR_INVALID, "data_dir is not set; give the agent a folder for its state, or try -dev");
    return *folder == '/' ? NULL : error_new(ERROR_INVALID, "%s must be an absolute path, not \"%s\"", key, folder);
}

static Error *check_tls(const TlsConfig *tls)
{
    if (tls->verify_https_client && !tls->http)
        return error_new(ERROR_INVALID, "tls.verify_https_client needs tls.http, or the API would be open to anyone");
    if ((tls->http || tls->rpc) && (!*tls->cert_file || !*tls->key_file))
        return error_new(ERROR_INVALID, "TLS needs tls.cert_file and tls.key_file; see \"orch tls cert create -help\"");
    if ((tls->rpc || tls->verify_https_client) && !*tls->ca_file)
        return error_new(ERROR_INVALID, "tls.ca_file is not set, so no certificate could be verified");
    if (tls->renews && (!tls->rpc || !text_equal(tls->cert_file, tls->key_file)))
        return error_new(ERROR_INVALID, "tls.renew needs tls.rpc, and one file as both tls.cert_file and tls.key_file");
    return NULL;
}

Error *config_check_agent(const AgentConfig *config)
{
    if (!config->server.enabled && !config->client.enabled)
        return error_new(ERROR_INVALID, "the agent is neither a server nor a client; enable one of them, or try -dev");
    TRY(check_tls(&config->tls));
    TRY(check_folder("data_dir", config->data_dir));
    TRY(check_folder("server.data_dir", config->server.data_dir));
    TRY(check_folder("client.state_dir", config->client.state_dir));
    TRY(check_folder("client.alloc_dir", config->client.alloc_dir));
    TRY(check_folder("client.host_volumes_dir", config->client.host_volumes_dir));

    if (config->client.enabled && !config->client.servers.count)
        return error_new(
            ERROR_INVALID,
            "the client has no server to ask; set client.servers, as orch does not find them through Consul");
    return NULL;
}
