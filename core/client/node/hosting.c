/* The plugins that have a probe, as a client runs them. */
#include "client/node/hosting.h"

#include "base/data/text.h"
#include "base/loop/alarm.h"
#include "base/os/clock.h"
#include "base/os/log.h"
#include "plugin/host/loader.h"
#include "plugin/host/services.h"
#include "plugin/interfaces/driver.h"

enum {
    /* A node registers without a plugin that takes longer than this over its first probe. */
    FIRST_PROBES_MS = 2000,
    TICK_MS = 5000,
    HEALTHY_PROBE_MS = 30000,
};

struct Hosting {
    uv_loop_t *loop;
    PluginRegistry *registry;
    VEC(Hosted *) plugins;
    const HostingOwner *owner;
    void *context;
    Mailbox *mailbox;
    Alarm *alarm;
    bool announced, stopping;
};

typedef struct {
    MailboxMessage mail;
    Hosted *hosted;
    char *run_id;
} Hint;

typedef struct {
    Work work;
    Hosted *hosted;
    Strings run_ids;
} Sweep;

static void announce(Hosting *hosting)
{
    if (hosting->stopping)
        return;
    VEC_EACH (hosted, &hosting->plugins)
        if (!hosting->announced && !hosted->probed && !hosted->retired)
            return;
    hosting->announced = true;
    hosting->owner->facts_changed(hosting->context);
}

static Error *run_list(Work *work)
{
    Sweep *sweep = CONTAINER_OF(work, Sweep, work);
    return driver_list(sweep->hosted->plugin, &work->call, &sweep->run_ids);
}

static Error *run_removal(Work *work)
{
    Sweep *sweep = CONTAINER_OF(work, Sweep, work);
    return driver_remove(sweep->hosted->plugin, &work->call, sweep->run_ids.items[0]);
}

static void end_sweep(Work *work, Error *error)
{
    AUTO_FREE Sweep *sweep = CONTAINER_OF(work, Sweep, work);
    if (log_failure(sweep->hosted->hosting->stopping ? LEVEL_DEBUG : LEVEL_WARN, "client",
                    error_wrap(error, "cannot clear away stray runs of %s", sweep->hosted->plugin->name)))
        sweep->hosted->swept = false;
    strings_free(&sweep->run_ids);
}

static void on_listed(Work *work, Error *error)
{
    static const WorkKind removal = {"remove", WORK_STOP, 0, run_removal, end_sweep, NULL};
    Sweep *sweep = CONTAINER_OF(work, Sweep, work);
    Hosting *hosting = sweep->hosted->hosting;
    VEC_EACH (run_id, &sweep->run_ids) {
        if (hosting->stopping || hosting->owner->knows_run(hosting->context, run_id))
            continue;
        log_debug("client", "removing the run %s of %s, which belongs to no task", run_id, sweep->hosted->plugin->name);
        Sweep *stray = NEW(Sweep);
        stray->hosted = sweep->hosted;
        strings_add(&stray->run_ids, run_id);
        workers_submit(stray->hosted->workers, &stray->work, &removal, stray->run_ids.items[0]);
    }
    end_sweep(work, error);
}

static void sweep_strays(Hosted *hosted)
{
    static const WorkKind listing = {"list", WORK_QUICK, 0, run_list, on_listed, NULL};
    Sweep *sweep = NEW(Sweep);
    sweep->hosted = hosted;
    hosted->swept = true;
    workers_submit(hosted->workers, &sweep->work, &listing, NULL);
}

static void log_health_change(const Hosted *hosted, const Error *error)
{
    const Plugin *plugin = hosted->plugin;
    VEC_EACH (warning, &hosted->incoming.warnings)
        if (!strings_contain(&hosted->facts.warnings, warning))
            log_warn("client", "%s: %s", plugin->name, warning);
    bool absent_driver = plugin_serves(plugin, &driver_interface) && !hosted->probed;
    if (error && !text_equal(error->message, plugin->probe_error))
        log_write(absent_driver ? LEVEL_INFO : LEVEL_WARN, "client", "%s is unavailable: %s", plugin->name,
                  error->message);
    else if (!error && plugin->probe_error)
        log_info("client", "%s is healthy now", plugin->name);
}

static Error *run_probe(Work *work)
{
    Hosted *hosted = CONTAINER_OF(work, Hosted, work);
    return plugin_probe(hosted->plugin, &work->call, &hosted->incoming);
}

static void on_probed(Work *work, Error *result)
{
    AUTO_ERROR Error *error = result;
    Hosted *hosted = CONTAINER_OF(work, Hosted, work);
    Plugin *plugin = hosted->plugin;
    if (hosted->hosting->stopping)
        return;
    log_health_change(hosted, error);
    if (!hosted->probed || !error != !plugin->probe_error)
        hosted->health_changed_ns = clock_unix_ns();
    text_set(&plugin->probe_error, error ? error->message : NULL);
    /* A fingerprinter that has crashed says nothing of whether the node still has what it found. */
    if (!error || hosted->incoming.list.count > 0 || !plugin->isolated || plugin_serves(plugin, &driver_interface)) {
        facts_free(&hosted->facts);
        hosted->facts = hosted->incoming;
        hosted->incoming = (Facts){0};
    }
    facts_free(&hosted->incoming);
    hosted->probed = true;
    hosted->probing = false;
    hosted->next_probe_ns = clock_monotonic_ns() + (error ? 0 : HEALTHY_PROBE_MS * MILLISECOND);
    if (error)
        hosted->swept = false;
    else if (plugin_serves(plugin, &driver_interface) && !hosted->swept && !hosted->retired)
        sweep_strays(hosted);
    if (hosted->probe_again)
        hosted_probe(hosted);
    announce(hosted->hosting);
}

void hosted_probe(Hosted *hosted)
{
    static const WorkKind probe = {"probe", WORK_QUICK, 0, run_probe, on_probed, NULL};
    hosted->probe_again = hosted->probing;
    if (hosted->probing || hosted->retired || hosted->hosting->stopping)
        return;
    hosted->probing = true;
    workers_submit(hosted->workers, &hosted->work, &probe, NULL);
}

static Error *run_close(Work *work)
{
    plugin_close(CONTAINER_OF(work, Hosted, work)->plugin);
    return NULL;
}

static void on_closed(Work *work, Error *error)
{
    (void)work;
    error_free(error);
}

static void hosted_free(Hosted *hosted)
{
    if (hosted->retired)
        plugin_free(hosted->plugin);
    facts_free(&hosted->facts);
    facts_free(&hosted->incoming);
    free(hosted);
}

/* A tick closes a retired plugin that nothing needs, and a later one frees it, when its last hints have arrived. */
static void clear_retired(Hosting *hosting)
{
    static const WorkKind closing = {"destroy", WORK_STOP, 0, run_close, on_closed, NULL};
    for (size_t i = hosting->plugins.count; i-- > 0;) {
        Hosted *hosted = hosting->plugins.items[i];
        if (!hosted->retired || !workers_are_idle(hosted->workers) || hosted->plugin->borrowers > 0)
            continue;
        if (hosted->closing) {
            workers_stop(hosted->workers);
            hosted_free(hosted);
            vec_remove(&hosting->plugins, i);
        } else if (hosting->owner->release_driver(hosting->context, hosted)) {
            hosted->closing = true;
            services_listen(hosted->plugin->services, NULL, NULL);
            workers_submit(hosted->workers, &hosted->work, &closing, NULL);
        }
    }
}

static void on_tick(void *context)
{
    Hosting *hosting = context;
    alarm_set(hosting->alarm, TICK_MS);
    clear_retired(hosting);
    VEC_EACH (hosted, &hosting->plugins)
        if (!hosted->probing && clock_monotonic_ns() >= hosted->next_probe_ns)
            hosted_probe(hosted);
    if (!hosting->announced) {
        hosting->announced = true;
        announce(hosting);
    }
}

static void on_overdue(void *context, const Deadline *deadline)
{
    Hosted *hosted = context;
    free(hosted->plugin->overdue_call);
    hosted->plugin->overdue_call = deadline ? xasprintf("a call of %s has overrun its deadline of %s", deadline->name,
                                                        duration_format(deadline->timeout_ns).text)
                                            : NULL;
    if (deadline)
        log_error("client", "%s is unhealthy: %s", hosted->plugin->name, hosted->plugin->overdue_call);
    hosted->health_changed_ns = clock_unix_ns();
    announce(hosted->hosting);
}

static void deliver_hint(MailboxMessage *mail)
{
    AUTO_FREE Hint *hint = CONTAINER_OF(mail, Hint, mail);
    Hosting *hosting = hint->hosted->hosting;
    if (!hint->run_id)
        hosted_probe(hint->hosted);
    else if (!hosting->stopping && !*hint->run_id)
        hosting->owner->drivers_changed(hosting->context);
    else if (!hosting->stopping)
        hosting->owner->run_changed(hosting->context, hint->run_id);
    free(hint->run_id);
}

static void post_hint(void *context, const char *run_id)
{
    Hint *hint = NEW(Hint);
    *hint = (Hint){{.deliver = deliver_hint}, context, xstrdup(run_id)};
    mailbox_post(hint->hosted->hosting->mailbox, &hint->mail);
}

/* The node is described anew once these have all been probed, so that it is never seen without their facts. */
static void host_new_plugins(Hosting *hosting)
{
    VEC_EACH (plugin, &hosting->registry->plugins) {
        if (!plugin_can_probe(plugin) || hosting_find(hosting, plugin->name))
            continue;
        Hosted *hosted = NEW(Hosted);
        *hosted =
            (Hosted){.hosting = hosting, .plugin = plugin, .workers = workers_new(hosting->loop, on_overdue, hosted)};
        vec_push(&hosting->plugins, hosted);
        services_listen(plugin->services, post_hint, hosted);
        hosted_probe(hosted);
    }
    hosting->announced = false;
    alarm_set(hosting->alarm, hosting->plugins.count ? FIRST_PROBES_MS : 0);
}

Hosting *hosting_start(uv_loop_t *loop, PluginRegistry *registry, const HostingOwner *owner, void *context)
{
    Hosting *hosting = NEW(Hosting);
    *hosting = (Hosting){.loop = loop,
                         .registry = registry,
                         .owner = owner,
                         .context = context,
                         .mailbox = mailbox_open(loop),
                         .alarm = alarm_new(loop, on_tick, hosting)};
    host_new_plugins(hosting);
    return hosting;
}

void hosting_reload(Hosting *hosting, Plugins *displaced)
{
    for (size_t i = displaced->count; i-- > 0;) {
        Hosted *hosted = hosting_find(hosting, displaced->items[i]->name);
        if (hosted && hosted->plugin == displaced->items[i]) {
            hosted->retired = true;
            vec_remove(displaced, i);
        }
    }
    host_new_plugins(hosting);
    hosting->owner->drivers_changed(hosting->context);
    announce(hosting);
}

bool hosting_stop(Hosting *hosting)
{
    if (!hosting)
        return true;
    bool clean = true;
    hosting->stopping = true;
    VEC_EACH (hosted, &hosting->plugins) {
        if (!hosted->closing)
            services_listen(hosted->plugin->services, NULL, NULL);
        if (workers_stop(hosted->workers))
            continue;
        log_warn("client", "a call of %s does not return; leaving it behind", hosted->plugin->name);
        hosted->plugin->stuck = true;
        clean = false;
    }
    mailbox_close(hosting->mailbox);
    alarm_free(hosting->alarm);
    return clean;
}

void hosting_free(Hosting *hosting)
{
    if (!hosting)
        return;
    VEC_EACH (hosted, &hosting->plugins)
        hosted_free(hosted);
    vec_free(&hosting->plugins);
    free(hosting);
}

Hosted *hosting_find(const Hosting *hosting, const char *name)
{
    VEC_EACH (hosted, &hosting->plugins)
        if (!hosted->retired && text_equal(hosted->plugin->name, name))
            return hosted;
    return NULL;
}
