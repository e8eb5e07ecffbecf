/* Runs each operation once, and reports on it until a server has logged that. */
#include "client/volume_operations.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/os/log.h"
#include "client/context/runners.h"
#include "plugin/interfaces/volume.h"

enum {
    RETRY_MS = 100,
    REPORT_WAIT_MS = 10000,
};

typedef enum {
    OPERATION_WAITING,
    OPERATION_RUNNING,
    OPERATION_DONE,
    OPERATION_REPORTED, /* it stays while a pull from before the report may still list it */
} OperationStage;

typedef struct {
    Work work;
    VolumeOperations *owner;
    Volume *volume;
    IdText key;
    Plugin *plugin; /* borrowed, until it has been called; may be NULL */
    VolumeReport *report;
    RpcCall *call;
    OperationStage stage;
    bool is_asked;
} Operation;

struct VolumeOperations {
    Client *client;
    Workers *workers; /* apart, so that slow storage holds up no task */
    Hash all;         /* by the operation's index */
    Alarm *retry;
    bool stopping;
};

static void operation_free(Operation *operation)
{
    rpc_cancel(operation->call);
    plugin_free(operation->plugin);
    record_unref(operation->volume);
    record_unref(operation->report);
    free(operation);
}

static Error *perform(Operation *operation)
{
    const Volume *volume = operation->volume;
    const char *path = text_or_empty(volume->operation->options.host_path);
    VolumeCall what = {operation->plugin, operation->owner->client->config->client.host_volumes_dir, .volume = volume};
    if (!what.plugin && !text_is_empty(volume->plugin))
        return error_new(ERROR_UNAVAILABLE, "the node has no volume plugin %s", volume->plugin);
    operation->report->needs_mount = what.plugin && volume_plugin_mounts(what.plugin);
    struct stat status;
    if (volume->operation->action == VOLUME_REGISTER || !what.plugin)
        return operation->report->needs_mount || stat(path, &status) == 0 ? NULL
                                                                          : error_system(errno, "cannot find %s", path);
    return volume->operation->action == VOLUME_CREATE
               ? volume_plugin_create(what, &operation->work.call, operation->report)
               : volume_plugin_remove(what, &operation->work.call);
}

static Error *run(Work *work)
{
    Operation *operation = CONTAINER_OF(work, Operation, work);
    Error *error = perform(operation);
    /* Here rather than on the loop: after a reload, this unloads the plugin, which blocks. */
    plugin_free(TAKE(operation->plugin));
    return error;
}

static void on_reported(void *context, Error *error, const void *data, size_t size)
{
    (void)data, (void)size;
    Operation *operation = context;
    operation->call = NULL;
    if (error)
        alarm_set(operation->owner->retry, RETRY_MS);
    else
        operation->stage = OPERATION_REPORTED;
    error_free(error);
}

static void report(Operation *operation)
{
    Client *client = operation->owner->client;
    VolumeReportRequest request = {RECORD_OF(volume_report_request_type), client->identity.secret, operation->report};
    operation->call =
        uplink_call(client->uplink, METHOD_REPORT_VOLUME, &request, REPORT_WAIT_MS, on_reported, operation);
    if (!operation->call)
        alarm_set(operation->owner->retry, RETRY_MS);
}

static void on_done(Work *work, Error *result)
{
    AUTO_ERROR Error *error = result;
    Operation *operation = CONTAINER_OF(work, Operation, work);
    const Volume *volume = operation->volume;
    operation->stage = OPERATION_DONE;
    if (operation->owner->stopping)
        return;
    const char *action = volume_action_names[volume->operation->action];
    if (error)
        log_warn("client", "cannot %s the volume \"%s\" (%s): %s", action, volume->name, operation->key.text,
                 error->message);
    else
        log_info("client", "volume \"%s\" (%s): %s is done", volume->name, operation->key.text, action);
    text_set(&operation->report->error, error ? text_or(error->message, "it failed") : NULL);
    report(operation);
}

/* The servers may count an allocation as lost while it runs, and as ended before its volumes are unmounted. */
static bool is_in_use(const Client *client, Id volume_id)
{
    HASH_EACH (slot, &client->allocs) {
        const AllocRunner *runner = slot->value;
        if (!runner->settled && alloc_has_volume(runner->stored.alloc, volume_id))
            return true;
    }
    return false;
}

static void begin(Operation *operation)
{
    static const WorkKind kind = {"volume", WORK_START, 0, run, on_done, NULL};
    const Client *client = operation->owner->client;
    if (operation->volume->is_provisioned && is_in_use(client, operation->volume->id)) {
        alarm_set(operation->owner->retry, RETRY_MS);
        return;
    }
    Plugin *plugin = volume_find_plugin(client->registry, operation->volume->plugin);
    operation->plugin = plugin ? plugin_borrow(plugin) : NULL;
    operation->stage = OPERATION_RUNNING;
    workers_submit(operation->owner->workers, &operation->work, &kind, operation->key.text);
}

static void advance(void *context)
{
    VolumeOperations *operations = context;
    AUTO_VEC VEC(Operation *) unasked = {0};
    HASH_EACH (slot, &operations->all) {
        Operation *operation = slot->value;
        if (!operation->is_asked)
            vec_push(&unasked, operation);
        else if (operation->stage == OPERATION_WAITING)
            begin(operation);
        else if (operation->stage == OPERATION_DONE && !operation->call)
            report(operation);
    }
    VEC_EACH (operation, &unasked) {
        if (operation->stage == OPERATION_RUNNING) {
            work_cancel(&operation->work);
            continue;
        }
        hash_remove(&operations->all, &operation->report->operation_index, sizeof(int64_t));
        operation_free(operation);
    }
}

static Operation *operation_new(VolumeOperations *operations, const Volume *volume)
{
    Operation *operation = NEW(Operation);
    VolumeReport report = {RECORD_OF(volume_report_type), volume->id, volume->node_id,
                           .operation_index = volume->operation->index};
    *operation = (Operation){.owner = operations,
                             .volume = record_ref(volume),
                             .key = id_format(volume->id),
                             .report = record_clone(&report)};
    hash_put(&operations->all, &report.operation_index, sizeof(int64_t), operation);
    return operation;
}

void volume_operations_take(VolumeOperations *operations, const Volumes *asked)
{
    HASH_EACH (slot, &operations->all)
        ((Operation *)slot->value)->is_asked = false;
    VEC_EACH (volume, asked) {
        if (!volume->operation)
            continue;
        Operation *known = hash_get(&operations->all, &volume->operation->index, sizeof(int64_t));
        (known ?: operation_new(operations, volume))->is_asked = true;
    }
    advance(operations);
}

VolumeOperations *volume_operations_new(Client *client)
{
    VolumeOperations *operations = NEW(VolumeOperations);
    *operations = (VolumeOperations){client, workers_new(client->loop, NULL, NULL),
                                     .retry = alarm_new(client->loop, advance, operations)};
    return operations;
}

void volume_operations_free(VolumeOperations *operations)
{
    if (!operations)
        return;
    operations->stopping = true;
    bool is_stuck = !workers_stop(operations->workers);
    alarm_free(operations->retry);
    HASH_EACH (slot, &operations->all) {
        Operation *operation = slot->value;
        if (operation->stage != OPERATION_RUNNING)
            operation_free(operation);
    }
    hash_free(&operations->all);
    if (is_stuck)
        log_warn("client", "a call of a volume plugin does not return; leaving it behind");
    else
        free(operations);
}

void volume_plugins_describe(const Client *client, Node *node)
{
    VEC_EACH (plugin, &client->registry->plugins) {
        if (plugin != volume_find_plugin(client->registry, plugin->name))
            continue;
        AUTO_FREE char *attribute = xasprintf(VOLUME_PLUGIN_ATTRIBUTE, plugin->name);
        string_map_set(&node->attributes, attribute, text_or(plugin->version, "0.0.0"));
    }
}
