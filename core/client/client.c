/* Puts a client together, keeps its node's description current, and takes it apart. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/log.h"
#include "client/alloc_sync.h"
#include "client/assembly.h"
#include "client/context/allocs.h"
#include "client/context/disk_health.h"
#include "client/context/wall_clock.h"
#include "client/meta.h"
#include "client/meter.h"
#include "client/node/describe.h"
#include "client/node/serving.h"
#include "client/rejoin.h"
#include "client/runner/alloc_runner.h"
#include "client/runner/clock_step.h"
#include "client/runner/collector.h"
#include "client/runner/heartbeat_stop.h"
#include "client/runner/task_runner.h"
#include "client/secrets/provider_call.h"
#include "client/stray_networks.h"
#include "client/templates/feed.h"
#include "client/volume_operations.h"
#include "model/cluster/disk_trouble.h"
#include "model/cluster/instance.h"
#include "net/http/listener.h"

enum {
    PURGE_WAIT_MS = 10000,
    CERTIFICATE_WAIT_MS = 30000,
    DRAIN_WAIT_MS = 10000,
};

static Node *describe(const Client *client, const char **problem)
{
    static const Facts none = {0};
    Node *node = node_describe(client->config, client->identity.id);
    string_map_set(&node->attributes, INSTANCE_ATTRIBUTE, ID_TEXT(client->identity.instance));
    meta_overlay(client->meta, &node->meta);
    VEC_EACH (plugin, &client->registry->plugins) {
        const Hosted *hosted = hosting_find(client->hosting, plugin->name);
        if (plugin != plugin_registry_find(client->registry, plugin->name))
            continue;
        if (hosted && (hosted->probed || plugin_trouble(plugin)))
            node_add_facts(node, client->config, plugin, &hosted->facts, hosted->health_changed_ns);
        else if (plugin->enabled && plugin->load_error && plugin_runs_on(plugin, RUNS_ON_CLIENT))
            node_add_facts(node, client->config, plugin, &none, 0);
    }
    serving_describe(&client->served_drivers, node);
    providers_describe(client, node);
    volume_plugins_describe(client, node);
    *problem = node_apply_overrides(node, &client->config->client);
    if (disk_health_trouble(client->disk_health))
        node_set_disk_trouble(node, disk_health_trouble(client->disk_health));
    return node;
}

static void on_drivers_changed(void *context)
{
    const Client *client = context;
    HASH_EACH (slot, &client->allocs)
        VEC_EACH (task, &((AllocRunner *)slot->value)->tasks)
            task_runner_rebind(task);
}

static void refresh_served_drivers(Client *client)
{
    AUTO_STRING_MAP StringMap before = client->served_drivers;
    client->served_drivers = serving_find(client->hosting, client->registry, client->config->dev, &before);
    VEC_EACH (pair, &client->served_drivers)
        if (!text_equal(string_map_get(&before, pair.key), pair.value))
            log_info("client", "the driver %s runs this node's tasks for %s", pair.value, pair.key);
    if (!string_map_equal(&before, &client->served_drivers))
        on_drivers_changed(client);
}

void client_refresh_node(Client *client)
{
    refresh_served_drivers(client);
    const char *problem;
    AUTO_RECORD Node *node = describe(client, &problem);
    if (problem && !text_equal(problem, client->node_problem))
        log_error("client", "%s", problem);
    text_set(&client->node_problem, problem);
    if (client->node && record_equal(node, client->node))
        return;
    record_replace(&client->node, TAKE(node));
    uplink_set_node(client->uplink, client->node);
    allocs_unpark(client);
}

static void on_facts_changed(void *context)
{
    client_refresh_node(context);
    allocs_unpark(context); /* even if the node is as it was: see network_awaits_probe */
}

static void on_run_changed(void *context, const char *run_id)
{
    TaskRunner *task = allocs_find_run(context, run_id);
    if (!task || !text_equal(run_id, ID_TEXT(task->progress->run_id)))
        return;
    task->stale = true;
    task->paused = false;
    alloc_runner_wake(task->owner, false);
}

static bool release_driver(void *context, const Hosted *driver)
{
    const Client *client = context;
    bool released = true;
    HASH_EACH (slot, &client->allocs) {
        VEC_EACH (task, &((AllocRunner *)slot->value)->tasks) {
            if (task->driver == driver && !task_has_run(task->progress) && task->progress->spent_runs.count == 0)
                task->driver = NULL;
            released &= task->driver != driver;
        }
    }
    return released;
}

static bool knows_run(void *context, const char *run_id)
{
    const Client *client = context;
    return client->identity.is_copy || allocs_find_run(client, run_id) != NULL;
}

/* Tasks of any user must be able to pass through it, and nobody to list it. */
static Error *make_alloc_dir(const char *path)
{
    struct stat folder;
    if (stat(path, &folder) == 0 && S_ISDIR(folder.st_mode))
        return NULL;
    TRY(folder_make(path, 0711));
    return chmod(path, 0711) == 0 ? NULL : error_system(errno, "cannot set the mode of %s", path);
}

Error *client_check_host_volumes(const ClientConfig *config)
{
    struct stat file;
    VEC_EACH (volume, &config->host_volumes)
        if (stat(volume.path, &file) != 0)
            return error_system(errno, "host_volume \"%s\": cannot find %s", volume.name, volume.path);
    return NULL;
}

static Error *assemble(Client *client)
{
    static const HostingOwner hosting_owner = {on_facts_changed, on_run_changed, on_drivers_changed, release_driver,
                                               knows_run};
    const ClientConfig *config = &client->config->client;
    TRY(client_check_host_volumes(config));
    TRY(make_alloc_dir(config->alloc_dir));
    if (path_is_same_file(config->alloc_dir, config->host_volumes_dir))
        return error_new(ERROR_INVALID,
                         "client.host_volumes_dir and client.alloc_dir are both %s, where a volume would be cleaned "
                         "up as an allocation's folder; give each its own",
                         config->alloc_dir);
    TRY(folder_make(config->state_dir, 0700));
    TRY(identity_load(config->state_dir, !config->no_host_uuid, &client->identity));
    TRY(meta_load(client));

    client->workers = workers_new(client->loop, NULL, NULL);
    client->advance = deferred_new(client->loop, allocs_advance, client);
    client->wall_clock = wall_clock_new(client, clock_step_apply);
    client->collector = collector_new(client);
    client->disk_health = disk_health_new(client, on_facts_changed);
    client->meter = meter_new(client);
    client->feed = feed_new(client);
    client->volume_operations = volume_operations_new(client);
    client->hosting = hosting_start(client->loop, client->registry, &hosting_owner, client);
    AUTO_FREE char *path = xasprintf("%s/allocations", config->state_dir);
    if (client->identity.is_copy)
        log_warn("client",
                 "%s has been moved or copied: nothing starts until a server has ruled out that another "
                 "agent has node %s",
                 config->state_dir, ID_TEXT(client->identity.id));
    else
        TRY(store_open(client->loop, client->workers, path, &allocs_store_owner, client, &client->store));
    if (client->store)
        stray_networks_remove(client);
    if (client->allocs.count > 0)
        log_info("client", "taking up %zu allocations", client->allocs.count);

    client->heartbeat_stop = heartbeat_stop_new(client);
    client->uplink = uplink_new(client->loop, &config->servers, client->identity, &allocs_uplink_owner, client);
    client->tunnel = tunnel_start(client->loop, ID_TEXT(client->identity.id), ID_TEXT(client->identity.secret),
                                  client->api, client->api_context);
    if (config->servers.count == 0)
        log_warn("client", "this node cannot join a cluster: set client.servers");
    else if (!client->identity.is_copy)
        tunnel_set_server(client->tunnel, uplink_servers(client->uplink)->items[0]);
    return NULL;
}

static void dismantle(Client *client)
{
    client->halted = true;
    tunnel_stop(TAKE(client->tunnel));
    while (client->streams.first) {
        ClientStream *stream = CONTAINER_OF(client->streams.first, ClientStream, link);
        link_remove(&stream->link);
        stream->abort(stream);
    }
    http_listener_stop(TAKE(client->task_api));
    feed_halt(client->feed);
    volume_operations_free(client->volume_operations);
    uplink_free(client->uplink);
    store_halt(client->store);
    if (hosting_stop(client->hosting))
        hosting_free(client->hosting);
    /* A thread that is stuck in a plugin holds only its own call. One that is stuck on the disk may hold the store. */
    if (workers_stop(client->workers))
        store_close(client->store);
    AUTO_VEC AllocRunners runners = allocs_list(client);
    VEC_EACH (runner, &runners)
        alloc_runner_free(runner);
    meter_free(client->meter);
    disk_health_free(client->disk_health);
    heartbeat_stop_free(client->heartbeat_stop);
    wall_clock_free(client->wall_clock);
    rejoin_free(client->rejoin);
    feed_free(client->feed);
    collector_free(client->collector);
    deferred_free(client->advance);
    alarm_free(client->stop_alarm);
    hash_free(&client->allocs);
    hash_free(&client->runs);
    record_unref(client->node);
    record_unref(client->meta);
    free(client->node_problem);
    string_map_free(&client->served_drivers);
    *client = (Client){client->loop, client->config,      client->registry,
                       client->api,  client->api_context, .random = client->random};
}

Error *client_start(uv_loop_t *loop, const AgentConfig *config, PluginRegistry *plugins, ExchangeHandler *handler,
                    void *context, Client **started)
{
    AUTO_FREE Client *client = NEW(Client);
    *client = (Client){loop, config, plugins, handler, context, .random = random_seeded()};
    Error *error = assemble(client);
    if (error)
        dismantle(client);
    else
        *started = TAKE(client);
    return error;
}

void client_restart(Client *client)
{
    if (client->stopped)
        return;
    dismantle(client);
    /* A new agent would fail in the same way, and there is no client left to stop in order. */
    if (log_failure(LEVEL_ERROR, "client", assemble(client)))
        _exit(EXIT_FAILURE);
}

static void finish_stop(void *context)
{
    AUTO_FREE Client *client = context;
    Callback *done = client->stopped;
    void *done_context = client->stopped_context;
    dismantle(client);
    done(done_context);
}

void client_stop(Client *client, void (*done)(void *context), void *context)
{
    client->stopped = done;
    client->stopped_context = context;
    client->stop_alarm = alarm_new(client->loop, finish_stop, client);
    client->purging = client->config->dev && client->allocs.count > 0;
    alarm_set(client->stop_alarm, client->purging ? PURGE_WAIT_MS : 0);
    if (client->purging)
        HASH_EACH (slot, &client->allocs)
            allocs_abandon(slot->value);
}

void client_reload_plugins(Client *client, Plugins *displaced)
{
    hosting_reload(client->hosting, displaced);
}

Id client_node_id(const Client *client)
{
    return client->identity.id;
}

const Node *client_node(const Client *client)
{
    return client->node;
}

bool client_has_alloc(const Client *client, Id alloc_id)
{
    return allocs_find(client, alloc_id) != NULL;
}

void client_forward(Client *client, Exchange *exchange)
{
    tunnel_forward(client->tunnel, exchange);
}

RpcCall *client_ask_for_certificate(Client *client, RpcDone *done, void *context)
{
    HeartbeatRequest caller = {RECORD_OF(heartbeat_request_type), client->identity.id,
                               .secret = client->identity.secret};
    return uplink_call(client->uplink, METHOD_CERTIFY, &caller, CERTIFICATE_WAIT_MS, done, context);
}

RpcCall *client_ask_for_drain(Client *client, const Drain *drain, RpcDone *done, void *context)
{
    const NodeIdentity *self = &client->identity;
    DrainRequest request = {RECORD_OF(drain_request_type), self->id, self->secret, self->instance, (Drain *)drain};
    /* One that rejoins is about to replace its uplink, and the call with it. */
    return client->rejoin ? NULL : uplink_call(client->uplink, METHOD_DRAIN, &request, DRAIN_WAIT_MS, done, context);
}

bool client_is_connected(const Client *client)
{
    return uplink_is_connected(client->uplink);
}

int64_t client_leader_version(const Client *client)
{
    return uplink_leader_version(client->uplink);
}

const Strings *client_servers(const Client *client)
{
    return uplink_servers(client->uplink);
}

void client_set_servers(Client *client, const Strings *servers)
{
    uplink_set_servers(client->uplink, servers);
}
