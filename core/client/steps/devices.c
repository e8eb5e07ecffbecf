/* The step that asks device plugins what a task needs to use its units. It runs before each start, so that no task
 * starts on a unit that has failed or gone since it was placed. */
#include "client/steps/tables.h"
#include "model/fit/device.h"
#include "plugin/interfaces/driver.h"

/* The units of the task that one plugin has. */
typedef struct {
    Plugin *plugin; /* borrowed, until it has been called */
    Strings resources, ids;
} Share;

typedef struct {
    Id run_id;
    bool isolated;
    VEC(Share) shares;
    Grant grant;
} Preparation;

static void preparation_free(void *data)
{
    AUTO_FREE Preparation *preparation = data;
    VEC_EACH (share, &preparation->shares) {
        plugin_free(share.plugin);
        strings_free(&share.resources);
        strings_free(&share.ids);
    }
    vec_free(&preparation->shares);
    grant_free(&preparation->grant);
}

static Error *ask_plugin(Preparation *preparation, const Share *share, Call *call)
{
    AUTO_FREE OrchUnitName *names = xcalloc(share->ids.count, sizeof *names);
    AUTO_FREE const OrchUnitName **units = xcalloc(share->ids.count + 1, sizeof(OrchUnitName *));
    VEC_EACH (id, &share->ids) {
        names[id_at] = (OrchUnitName){sizeof *names, share->resources.items[id_at], id};
        units[id_at] = &names[id_at];
    }
    IdText run_id = id_format(preparation->run_id);
    const OrchDeviceRequest request = {sizeof request, run_id.text, units, preparation->isolated};
    return error_wrap(device_prepare(share->plugin, call, &request, &preparation->grant), "cannot prepare its devices");
}

static Error *ask_plugins(void *data, Call *call)
{
    Preparation *preparation = data;
    Error *error = NULL;
    for (size_t at = 0; at < preparation->shares.count; at++) {
        error = error ?: ask_plugin(preparation, &preparation->shares.items[at], call);
        /* Here rather than on the loop: after a reload, this unloads the plugin, which blocks. */
        plugin_free(TAKE(preparation->shares.items[at].plugin));
    }
    return error;
}

static void take_grant(void *data, void *context, const Error *error)
{
    Preparation *preparation = data;
    TaskRunner *runner = context;
    if (error)
        return;
    grant_free(&runner->devices);
    runner->devices = preparation->grant;
    runner->devices_run = preparation->run_id;
    preparation->grant = (Grant){0};
    /* They are stored for `alloc exec`, checks and templates under a later agent. */
    AUTO_STRING_MAP StringMap variables = {0};
    VEC_EACH (variable, &runner->devices.variables)
        string_map_assign(&variables, variable);
    if (string_map_equal(&variables, &runner->progress->device_env))
        return;
    string_map_free(&runner->progress->device_env);
    string_map_merge(&runner->progress->device_env, &variables);
    alloc_runner_wake(runner->owner, true);
}

static bool has_devices(const TaskRunner *runner)
{
    return task_runner_task(runner)->resources->devices.count > 0;
}

/* A task without devices waits too, for the variables that keep them from it. */
static bool awaits_probe(const TaskRunner *runner)
{
    const Client *client = runner->owner->client;
    VEC_EACH (plugin, &client->registry->plugins) {
        if (!has_devices(runner) && !plugin_serves(plugin, &device_interface))
            continue;
        const Hosted *hosted = hosting_find(client->hosting, plugin->name);
        if (hosted && !hosted->probed && !plugin_trouble(plugin) && !plugin_serves(plugin, &driver_interface))
            return true;
    }
    return false;
}

static bool is_the_unit(const Fact *fact, const char *resource, const char *id)
{
    if (fact->kind != FACT_UNIT)
        return fact->kind == FACT_RESOURCE && text_equal(fact->name, resource);
    size_t without_model = (size_t)(strrchr(resource, '/') + 1 - resource);
    return text_equal(fact->text, id) && strncmp(fact->name, resource, without_model) == 0;
}

/* By the latest probes. Sets `owner` to the plugin that reports it. */
static const Fact *find_unit(const Client *client, const char *resource, const char *id, Plugin **owner)
{
    VEC_EACH (plugin, &client->registry->plugins) {
        const Hosted *hosted = hosting_find(client->hosting, plugin->name);
        for (size_t at = 0; hosted && hosted->plugin == plugin && at < hosted->facts.list.count; at++) {
            *owner = plugin;
            if (is_the_unit(hosted->facts.list.items[at], resource, id))
                return hosted->facts.list.items[at];
        }
    }
    return NULL;
}

static Share *share_of(Preparation *preparation, Plugin *plugin)
{
    for (size_t at = 0; at < preparation->shares.count; at++)
        if (preparation->shares.items[at].plugin == plugin)
            return &preparation->shares.items[at];
    vec_push(&preparation->shares, (Share){.plugin = plugin_borrow(plugin)});
    return &vec_last(&preparation->shares);
}

static Error *add_units(Preparation *preparation, const Client *client, const AssignedDevice *assigned)
{
    AUTO_FREE char *resource = xasprintf("%s/%s/%s", assigned->vendor, assigned->type, assigned->name);
    for (size_t at = 0; at < assigned->units.count; at++) {
        AUTO_FREE char *id = assigned_unit_id(assigned, at, client->node);
        Plugin *plugin = NULL;
        const Fact *fact = find_unit(client, resource, id, &plugin);
        if (!fact)
            return error_new(ERROR_NOT_FOUND, "the node no longer has the unit %s of %s", id, resource);
        if (fact->problem)
            return error_new(ERROR_FAILED, "the unit %s of %s is unhealthy: %s", id, resource, fact->problem);
        if (!plugin_serves(plugin, &device_interface))
            continue;
        Share *share = share_of(preparation, plugin);
        strings_add(&share->resources, fact->name);
        strings_add(&share->ids, id);
    }
    return NULL;
}

static void add_default_variables(Grant *grant, const Client *client)
{
    VEC_EACH (plugin, &client->registry->plugins) {
        const Hosted *hosted =
            plugin_serves(plugin, &device_interface) ? hosting_find(client->hosting, plugin->name) : NULL;
        for (size_t at = 0; hosted && at < hosted->facts.list.count; at++) {
            const char *variable = hosted->facts.list.items[at]->default_variable;
            if (variable && !strings_contain(&grant->variables, variable))
                strings_add(&grant->variables, variable);
        }
    }
}

static StepResult prepare(void *context)
{
    static const StepJob job = {"prepare", WORK_START, 0, ask_plugins, take_grant, preparation_free};
    TaskRunner *runner = context;
    const Client *client = runner->owner->client;
    if (id_equal(runner->devices_run, runner->progress->run_id))
        return (StepResult){0};
    if (awaits_probe(runner)) {
        alloc_runner_park(runner->owner);
        return (StepResult){.waits = true};
    }
    Preparation *preparation = NEW(Preparation);
    preparation->run_id = runner->progress->run_id;
    preparation->isolated = driver_traits(runner->driver->plugin)->filesystem != ORCH_FILESYSTEM_HOST;
    add_default_variables(&preparation->grant, client);
    Error *error = NULL;
    VEC_EACH (assigned, &alloc_assignment(runner->owner->stored.alloc)->devices)
        if (!error && text_equal(assigned->task, runner->progress->name))
            error = add_units(preparation, client, assigned);
    if (!error && preparation->shares.count > 0)
        return (StepResult){&job, .data = preparation};
    take_grant(preparation, runner, error);
    preparation_free(preparation);
    return (StepResult){.error = error};
}

static void free_grant(void *context)
{
    TaskRunner *runner = context;
    grant_free(&runner->devices);
}

const RunnerStep devices_step = {.is_rechecked = true, .prepare = prepare, .free = free_grant};
