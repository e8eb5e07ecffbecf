/* Reloads a running agent's certificates, plugins and static host volumes. */
#include "cmd/orch/agent/reload.h"

#include <unistd.h>

#include "base/loop/workers.h"
#include "base/os/log.h"
#include "client/node/plugins.h"
#include "plugin/interfaces/quota.h"

struct Reloader {
    ReloadTarget target;
    Workers *workers;
    Work work;
    bool busy, again, stopping;
    TlsIdentity *next_identity;
    PluginRegistry *next;
    AgentConfig *wanted;
    Plugins displaced;
};

static Reloader *reloader_of(Work *work)
{
    return CONTAINER_OF(work, Reloader, work);
}

static Error *run_load(Work *work)
{
    const ReloadTarget *target = &reloader_of(work)->target;
    TRY(target->source.read(target->source.context, &reloader_of(work)->wanted));
    AgentConfig *wanted = reloader_of(work)->wanted;
    text_set(&wanted->data_dir, target->config->data_dir);
    TRY(config_finish(wanted));
    TRY(config_check_agent(wanted));
    const AgentConfig *present = target->config;
    if (wanted->tls.http != present->tls.http || wanted->tls.rpc != present->tls.rpc)
        return error_new(ERROR_UNSUPPORTED, "tls.http and tls.rpc change only with a restart");
    if (target->client)
        TRY(client_check_host_volumes(&wanted->client));
    text_set(&wanted->region, present->region);
    TRY(agent_load_identity(wanted, &reloader_of(work)->next_identity));
    return plugins_load_again(target->config, wanted, target->plugins, &reloader_of(work)->next);
}

static void free_displaced(Reloader *reloader)
{
    VEC_EACH (plugin, &reloader->displaced)
        plugin_free(plugin);
    vec_free(&reloader->displaced);
}

static Error *run_free(Work *work)
{
    free_displaced(reloader_of(work));
    return NULL;
}

static void on_finished(Work *work, Error *error)
{
    Reloader *reloader = reloader_of(work);
    error_free(error);
    tls_identity_unref(TAKE(reloader->next_identity));
    config_free(TAKE(reloader->wanted));
    reloader->busy = false;
    if (reloader->again && !reloader->stopping)
        reloader_ask(reloader);
}

/* Adds the running plugins of one list that the other lacks. Returns whether any that it lacks is a quota policy. */
static bool name_differences(const Plugins *from, const Plugins *other, Strings *names)
{
    bool has_policy = false;
    VEC_EACH (plugin, from) {
        if (plugins_contain(other, plugin))
            continue;
        has_policy |= plugin_offer(plugin, &quota_interface) != NULL;
        if (plugin_is_running(plugin))
            strings_add(names, plugin->name);
    }
    return has_policy;
}

/* One that has changed or gone stays as it is, since tasks may have it mounted. */
static void add_host_volumes(ClientConfig *present, ClientConfig *wanted)
{
    AUTO_HASH Hash known = {0};
    VEC_EACH (volume, &present->host_volumes)
        hash_put_text(&known, volume.name, volume.name);
    for (size_t at = wanted->host_volumes.count; at-- > 0;) {
        HostVolumeConfig volume = wanted->host_volumes.items[at];
        if (hash_get_text(&known, volume.name))
            continue;
        log_info("agent", "host_volume \"%s\" is added, at %s", volume.name, volume.path);
        vec_push(&present->host_volumes, volume);
        vec_remove(&wanted->host_volumes, at);
    }
}

static void adopt(Reloader *reloader)
{
    const ReloadTarget *target = &reloader->target;
    if (reloader->next_identity) {
        tls_adopt(TAKE(reloader->next_identity));
        log_info("agent", "certificates reloaded, for connections that are made from now on");
    }
    AUTO_STRINGS Strings loaded = {0}, retired = {0};
    bool has_policy = name_differences(&reloader->next->plugins, &target->plugins->plugins, &loaded);
    has_policy |= name_differences(&target->plugins->plugins, &reloader->next->plugins, &retired);
    reloader->displaced = plugin_registry_adopt(target->plugins, TAKE(reloader->next));
    if (target->server && has_policy)
        server_reload_plugins(target->server);
    if (target->client) {
        add_host_volumes(&target->config->client, &reloader->wanted->client);
        client_reload_plugins(target->client, &reloader->displaced);
    }

    plugin_registry_log(target->plugins);
    AUTO_FREE char *ins = strings_join(&loaded, ", "), *outs = strings_join(&retired, ", ");
    log_info("agent",
             "plugins reloaded (new: %s; retired: %s). Other settings, and a newer file of a plugin that is not "
             "isolated, take effect at the next start",
             text_or(ins, "none"), text_or(outs, "none"));
}

static void on_loaded(Work *work, Error *error)
{
    static const WorkKind freeing = {"freeing plugins", WORK_STOP, 0, run_free, on_finished, NULL};
    Reloader *reloader = reloader_of(work);
    if (reloader->stopping || error) {
        if (!reloader->stopping)
            log_error("agent", "not reloading, so the old configuration stays in force: %s", error->message);
        on_finished(work, error);
        return;
    }
    adopt(reloader);
    workers_submit(reloader->workers, work, &freeing, NULL);
}

Reloader *reloader_new(uv_loop_t *loop, ReloadTarget target)
{
    Reloader *reloader = NEW(Reloader);
    reloader->target = target;
    reloader->workers = workers_new(loop, NULL, NULL);
    return reloader;
}

void reloader_ask(Reloader *reloader)
{
    static const WorkKind loading = {"loading plugins", WORK_START, 0, run_load, on_loaded, NULL};
    reloader->again = reloader->busy;
    if (reloader->busy)
        return;
    reloader->busy = true;
    workers_submit(reloader->workers, &reloader->work, &loading, NULL);
}

void reloader_stop(Reloader *reloader)
{
    if (!reloader)
        return;
    reloader->stopping = true;
    if (!workers_stop(reloader->workers)) {
        /* The thread reads the configuration and the plugins, which an orderly stop would free under it. */
        log_warn("agent", "a plugin hangs while it loads: stopping at once");
        _exit(1);
    }
    if (reloader->next)
        plugin_registry_discard(reloader->next, reloader->target.plugins);
    free_displaced(reloader);
    tls_identity_unref(reloader->next_identity);
    config_free(reloader->wanted);
    free(reloader);
}
