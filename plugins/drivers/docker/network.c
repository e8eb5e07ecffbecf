/* A container's network: published ports on one of the engine's, or its group's namespace by way of a holder. */
#include "drivers/docker/docker.h"
#include "orch/util/etc.h"

#define HOLDER_IMAGE "orch-network:empty"

enum {
    HOLDER_READY_MS = 30000,
};

static bool joins_group(const OrchTask *task)
{
    return task->network_namespace && !orch_get_nonempty(task->config, "network_mode");
}

/* It then has the name of the container that it joins. */
static bool shares_network(const char *mode)
{
    return orch_skip_prefix(mode, "container:");
}

static void publish(Plan *plan, const OrchPort *port, int inside)
{
    static const char *const protocols[] = {"tcp", "udp"};
    /* A group's namespace has its ports mapped already. */
    for (size_t i = 0; i < ORCH_COUNT_OF(protocols) && !plan->task->network_namespace; i++) {
        ORCH_AUTO_FREE char *name = orch_format("%d/%s", inside, protocols[i]);
        json_t *bindings = json_object_get(plan->host, "PortBindings");
        if (!json_object_get(bindings, name))
            json_object_set_new(bindings, name, json_array());
        json_array_append_new(
            json_object_get(bindings, name),
            json_pack("{ss so}", "HostIp", port->host_address, "HostPort", json_sprintf("%d", port->host_port)));
        json_object_set_new(json_object_get(plan->body, "ExposedPorts"), name, json_object());
    }
}

static bool plan_ports(Plan *plan)
{
    const OrchTask *task = plan->task;
    json_object_set_new(plan->body, "ExposedPorts", json_object());
    json_object_set_new(plan->host, "PortBindings", json_object());
    if (!orch_container_check_ports(plan->call, task, task->network_namespace != NULL))
        return false;
    for (const OrchPort *const *port = task->ports; *port; port++)
        if (orch_container_port(task, *port))
            publish(plan, *port, orch_container_port(task, *port));
    return true;
}

bool plan_network(Plan *plan)
{
    const OrchValue *config = plan->task->config, *aliases = orch_get(config, "network_aliases");
    const char *mode = orch_get_nonempty(config, "network_mode");
    const char *ipv4 = orch_get_nonempty(config, "ipv4_address"), *ipv6 = orch_get_nonempty(config, "ipv6_address");
    if (orch_first(aliases) || ipv4 || ipv6) {
        if (!mode)
            return orch_fail(plan->call, ORCH_INVALID,
                             "network_aliases, ipv4_address and ipv6_address need a network_mode that names a network");
        json_object_set_new(plan->body, "NetworkingConfig",
                            json_pack("{s{s{so* s{ss* ss*}}}}", "EndpointsConfig", mode, "Aliases",
                                      orch_json_from_value(aliases), "IPAMConfig", "IPv4Address", ipv4, "IPv6Address",
                                      ipv6));
    }
    ORCH_AUTO_FREE char *hostname = orch_container_hostname(plan->task);
    if (!orch_get_nonempty(config, "hostname") &&
        (joins_group(plan->task) || (plan->task->hostname && !shares_network(mode))))
        json_object_set_new(plan->body, "Hostname", json_string_nocheck(hostname));
    if (plan->task->network_namespace && mode)
        plan->call->progress(plan->call,
                             "Its network_mode keeps it out of the group's network, and from the group's ports");
    return plan_ports(plan);
}

static void move_member(json_t *from, json_t *to, const char *key)
{
    json_object_set(to, key, json_object_get(from, key));
    json_object_del(from, key);
}

static size_t await_line(void *context, const char *bytes, size_t size)
{
    (void)context;
    return size > FRAME_HEADER_BYTES && bytes[size - 1] == '\n' ? CONSUMED_ENOUGH : 0;
}

/* Its standard error has the engine's word if it could not be started. */
static bool await_holder(Docker *driver, const Plan *plan, const char *name)
{
    AUTO_REQUEST Request log = {.consume = await_line, .timeout_ms = HOLDER_READY_MS};
    if (!engine_request(&driver->engine, plan->call, &log, "/containers/%s/logs?stdout=1&stderr=1&follow=1", name))
        return false;
    const char *word = log.rest_size > FRAME_HEADER_BYTES ? log.rest + FRAME_HEADER_BYTES : "it ended without a word";
    return orch_equal(word, "ready\n") ||
           orch_fail_for_now(
               plan->call, ORCH_FAILED,
               "a container cannot enter the group's network, %s, which the engine must see as a mount: %.*s",
               plan->task->network_namespace, (int)strcspn(word, "\n"), word);
}

static const char *const resolver_fields[] = {"ExtraHosts", "Dns", "DnsSearch", "DnsOptions"};

/* Docker gives a container the host name and the resolver's files of the one whose network it shares. */
static void move_names(Plan *plan, json_t *holder, json_t *holder_host)
{
    move_member(plan->body, holder, "Hostname");
    for (size_t i = 0; i < ORCH_COUNT_OF(resolver_fields); i++)
        move_member(plan->host, holder_host, resolver_fields[i]);
    if (!json_object_get(holder_host, "ExtraHosts"))
        json_object_set_new(holder_host, "ExtraHosts", json_array());
    json_array_append_new(
        json_object_get(holder_host, "ExtraHosts"),
        json_sprintf("%s:%s", orch_json_text(holder, "Hostname"), plan->task->address ?: "127.0.0.1"));
}

/* Podman would write those files for a holder that has no network. */
static bool mount_names(Plan *plan)
{
    const OrchHost *host = plan->driver->host;
    const OrchValue *config = plan->task->config;
    OrchTask task = *plan->task;
    task.hostname = orch_json_text(plan->body, "Hostname");
    for (size_t i = 0; i < ORCH_COUNT_OF(resolver_fields); i++)
        json_object_del(plan->host, resolver_fields[i]);
    ORCH_AUTO_FREE char *hosts = orch_etc_hosts(host, plan->call, &task, orch_get(config, "extra_hosts"));
    ORCH_AUTO_FREE char *resolver =
        orch_etc_resolv_conf(host, plan->call, &task, orch_get(config, "dns_servers"),
                             orch_get(config, "dns_search_domains"), orch_get(config, "dns_options"));
    if (!hosts || !resolver)
        return false;
    plan_default_file(plan, hosts, "/etc/hosts");
    plan_default_file(plan, resolver, "/etc/resolv.conf");
    return true;
}

bool network_hold(Docker *driver, Plan *plan)
{
    const OrchTask *task = plan->task;
    if (!joins_group(task))
        return true;
    ORCH_AUTO_FREE char *name = orch_format(HOLDER, task->run_id);
    ORCH_AUTO_FREE char *program = orch_format("%s/orch-docker-holder", driver->host->plugin_dir);
    ORCH_AUTO_FREE char *real = realpath(task->network_namespace, NULL);
    ORCH_AUTO_FREE char *namespace = pin_source(plan, real ?: task->network_namespace, false);
    if (!namespace)
        return false;
    json_t *mounts = json_pack("[{ss ss ss sb} {ss ss ss}]", "Type", "bind", "Source", program, "Target", "/holder",
                               "ReadOnly", true, "Type", "bind", "Source", namespace, "Target", "/network");
    json_t *host =
        json_pack("{ss so s[s] s[sss] sb s{ss}}", "NetworkMode", "none", "Mounts", mounts, "CapDrop", "ALL", "CapAdd",
                  "SYS_ADMIN", "SETUID", "SETGID", "Init", false, "LogConfig", "Type", "json-file");
    json_auto_t *body = json_pack("{ss s[ss] so so}", "Image", HOLDER_IMAGE, "Cmd", "/holder", "/network", "Labels",
                                  container_labels(driver, task), "HostConfig", host);
    if (!driver->engine.is_podman)
        move_names(plan, body, host);
    else if (!mount_names(plan))
        return false;
    json_object_set_new(plan->host, "NetworkMode", json_sprintf("container:%s", name));

    AUTO_REQUEST Request start = {.method = "POST"};
    return image_instantiate(driver, plan->call, task, IMAGE_EMPTY, name, body, &(ContainerId){0}) &&
           (engine_request(&driver->engine, plan->call, &start, "/containers/%s/start", name) ||
            pins_explain(plan->call, &start)) &&
           await_holder(driver, plan, name);
}
