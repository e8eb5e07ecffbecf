/* The table and the rules of the volume interface. */
#include "plugin/interfaces/volume.h"

#include <sys/stat.h>

#include "base/os/file.h"
#include "model/record/record_wire.h"
#include "orch/volume.h"
#include "plugin/check/rules.h"
#include "plugin/host/export.h"

enum {
    CALL_CREATE,
    CALL_REMOVE,
    CALL_MOUNT,
    CALL_UNMOUNT,
};

/* clang-format off */
static const Type mode_type = SDK_TYPE(OrchVolumeMode,
    MEMBER(OrchVolumeMode, access, STRING), MEMBER(OrchVolumeMode, attachment, STRING));
ENDS_WITH(OrchVolumeMode, attachment);

static const Type spec_type = SDK_TYPE(OrchVolumeSpec,
    MEMBER(OrchVolumeSpec, id, STRING), MEMBER(OrchVolumeSpec, name, STRING),
    MEMBER(OrchVolumeSpec, namespace_name, STRING), MEMBER(OrchVolumeSpec, node_id, STRING),
    MEMBER(OrchVolumeSpec, volumes_dir, STRING), MEMBER(OrchVolumeSpec, parameters, TREE),
    MEMBER(OrchVolumeSpec, capabilities, STRUCT_ARRAY, .type = &mode_type),
    MEMBER(OrchVolumeSpec, capacity_min_bytes, INT), MEMBER(OrchVolumeSpec, capacity_max_bytes, INT),
    MEMBER(OrchVolumeSpec, host_path, STRING), MEMBER(OrchVolumeSpec, handle, STRING),
    MEMBER(OrchVolumeSpec, capacity_bytes, INT));
ENDS_WITH(OrchVolumeSpec, capacity_bytes);

static const Type info_type = SDK_TYPE(OrchVolumeInfo,
    CHARS(OrchVolumeInfo, host_path), CHARS(OrchVolumeInfo, handle), MEMBER(OrchVolumeInfo, capacity_bytes, INT));
ENDS_WITH(OrchVolumeInfo, capacity_bytes);

static const Type use_type = SDK_TYPE(OrchVolumeUse,
    MEMBER(OrchVolumeUse, volume, STRUCT, .type = &spec_type), MEMBER(OrchVolumeUse, alloc_id, STRING),
    MEMBER(OrchVolumeUse, label, STRING), MEMBER(OrchVolumeUse, mode, STRUCT, .type = &mode_type),
    MEMBER(OrchVolumeUse, read_only, BOOL));
ENDS_WITH(OrchVolumeUse, read_only);

static const Type mounted_type = SDK_TYPE(OrchVolumeMounted, CHARS(OrchVolumeMounted, path));
ENDS_WITH(OrchVolumeMounted, path);
/* clang-format on */

INVOKER(invoke_create, OrchVolume, OrchVolumeSpec, OrchVolumeInfo)
{
    results->size = sizeof *results;
    return table->create(plugin->self, call, arguments, results);
}

INVOKER(invoke_remove, OrchVolume, OrchVolumeSpec, void)
{
    return table->remove(plugin->self, call, arguments);
}

INVOKER(invoke_mount, OrchVolume, OrchVolumeUse, OrchVolumeMounted)
{
    OrchVolumeMount own;
    plugin_copy_table(plugin, ORCH_VOLUME_MOUNT, &own, sizeof own);
    results->size = sizeof *results;
    return own.mount(plugin->self, call, arguments, results);
}

INVOKER(invoke_unmount, OrchVolume, OrchVolumeUse, void)
{
    OrchVolumeMount own;
    plugin_copy_table(plugin, ORCH_VOLUME_MOUNT, &own, sizeof own);
    return own.unmount(plugin->self, call, arguments);
}

#define OF_ALL .timeout_ns = 2 * MINUTE, .needs_data_dir = true, .survives_restart = true
static const PluginMethod methods[] = {
    [CALL_CREATE] = {METHOD(OrchVolume, create, invoke_create), &spec_type, &info_type, OF_ALL},
    [CALL_REMOVE] = {METHOD(OrchVolume, remove, invoke_remove), &spec_type, OF_ALL},
    [CALL_MOUNT] = {METHOD(OrchVolumeMount, mount, invoke_mount), &use_type, &mounted_type, OF_ALL,
                    .extension = ORCH_VOLUME_MOUNT},
    [CALL_UNMOUNT] = {METHOD(OrchVolumeMount, unmount, invoke_unmount), &use_type, OF_ALL,
                      .extension = ORCH_VOLUME_MOUNT},
};

Plugin *volume_find_plugin(const PluginRegistry *registry, const char *name)
{
    Plugin *plugin = text_is_empty(name) ? NULL : plugin_registry_find(registry, name);
    return plugin && plugin_serves(plugin, &volume_interface) ? plugin : NULL;
}

bool volume_plugin_mounts(const Plugin *plugin)
{
    return plugin_has_method(plugin, &volume_interface, CALL_MOUNT);
}

static Error *call_method(VolumeCall what, size_t method, Call *call, void *results)
{
    const Volume *volume = what.volume;
    const VolumeOptions *options = volume->operation ? &volume->operation->options : &volume->options;
    AUTO_VALUE Value *map = value_new(VALUE_MAP);
    VEC_EACH (pair, &options->parameters)
        value_set(map, pair.key, value_string(text_or_empty(pair.value)));
    AUTO_FREE OrchValue *parameters = value_export(map);
    AUTO_FREE OrchVolumeMode *modes = xcalloc(options->capabilities.count + 1, sizeof *modes);
    AUTO_FREE const OrchVolumeMode **capabilities = xcalloc(options->capabilities.count + 1, sizeof(void *));
    VEC_EACH (each, &options->capabilities) {
        modes[each_at] = (OrchVolumeMode){sizeof *modes, each->access_mode, each->attachment_mode};
        capabilities[each_at] = &modes[each_at];
    }
    IdText id = id_format(volume->id), node_id = id_format(volume->node_id), alloc_id = id_format(what.alloc_id);
    OrchVolumeSpec spec = {
        .size = sizeof spec,
        .id = id.text,
        .name = volume->name,
        .namespace_name = volume->namespace_name,
        .node_id = node_id.text,
        .volumes_dir = what.volumes_dir,
        .parameters = parameters,
        .capabilities = capabilities,
        .capacity_min_bytes = options->min_bytes,
        .capacity_max_bytes = options->max_bytes,
        .host_path = text_or_empty(options->host_path),
        .handle = text_or_empty(volume->handle),
        .capacity_bytes = options->capacity_bytes,
    };
    if (method == CALL_CREATE || method == CALL_REMOVE)
        return plugin_call(what.plugin, &volume_interface, method, call, &spec, results);
    OrchVolumeMode mode = {sizeof mode, volume_request_access(what.request), volume_request_attachment(what.request)};
    OrchVolumeUse use = {sizeof use,         &spec, alloc_id.text,
                         what.request->name, &mode, volume_request_use(what.request) == VOLUME_USE_READ};
    return plugin_call(what.plugin, &volume_interface, method, call, &use, results);
}

static Error *check_path(const Plugin *plugin, const char *path)
{
    if (*path == '/')
        return NULL;
    return error_new(ERROR_FAILED, "the plugin %s gives \"%s\", which is not an absolute path", plugin->name, path);
}

Error *volume_plugin_create(VolumeCall what, Call *call, VolumeReport *report)
{
    OrchVolumeInfo info = {0};
    /* An engine that is not root's must be able to pass through it, and nobody to list it. */
    TRY(folder_make(what.volumes_dir, 0711));
    TRY(call_method(what, CALL_CREATE, call, &info));
    info.host_path[ORCH_VOLUME_TEXT_MAX - 1] = info.handle[ORCH_VOLUME_TEXT_MAX - 1] = '\0';
    if (*info.host_path || !volume_plugin_mounts(what.plugin))
        TRY(check_path(what.plugin, info.host_path));
    text_set(&report->host_path, info.host_path);
    text_set(&report->handle, info.handle);
    report->capacity_bytes = info.capacity_bytes;
    return NULL;
}

Error *volume_plugin_remove(VolumeCall what, Call *call)
{
    return call_method(what, CALL_REMOVE, call, NULL);
}

Error *volume_plugin_mount(VolumeCall what, Call *call, char **path)
{
    if (!volume_plugin_mounts(what.plugin)) {
        text_set(path, what.volume->options.host_path);
        return NULL;
    }
    OrchVolumeMounted mounted = {0};
    TRY(call_method(what, CALL_MOUNT, call, &mounted));
    mounted.path[ORCH_VOLUME_TEXT_MAX - 1] = '\0';
    text_set(path, mounted.path);
    return check_path(what.plugin, mounted.path);
}

Error *volume_plugin_unmount(VolumeCall what, Call *call)
{
    return volume_plugin_mounts(what.plugin) ? call_method(what, CALL_UNMOUNT, call, NULL) : NULL;
}

/* The volume that the input "sample" describes. The rule's folder keeps it from one step to the next, as servers do. */
typedef struct {
    VolumeCall what;
    Volume *volume;
    char *volumes_dir, *row_path;
} Sample;

static void sample_free(Sample *sample)
{
    record_unref(sample->volume);
    free(sample->volumes_dir);
    free(sample->row_path);
}

static Error *sample_describe(const RuleContext *context, Volume *volume)
{
    const Value *input = rule_input(context, "sample"), *parameters = value_get(input, "parameters");
    REQUIRE(id_parse(context->id.text, &volume->id), "the rule has no id");
    volume->node_id = id_new();
    volume->name = xstrdup("sample");
    volume->namespace_name = xstrdup("default");
    volume->options.min_bytes = volume->options.max_bytes = message_int(input, "capacity_bytes");
    for (size_t at = 0; value_kind(parameters) == VALUE_MAP && at < parameters->map.count; at++) {
        const char *key = parameters->map.items[at].key;
        REQUIRE(message_text(parameters, key), "the sample's parameter %s must be a string", key);
        string_map_set(&volume->options.parameters, key, message_text(parameters, key));
    }
    return volume_prepare(volume, VOLUME_CREATE);
}

static Error *sample_open(const RuleContext *context, Sample *sample)
{
    static const VolumeRequest request = {.name = "data"};
    sample->volumes_dir = xasprintf("%s/volumes", context->folder);
    sample->row_path = xasprintf("%s/volume", context->folder);
    AUTO_BUF Buf row = {0};
    AUTO_ERROR Error *unsaved = file_read(sample->row_path, MEBIBYTE, &row);
    if (unsaved)
        TRY(sample_describe(context, sample->volume = record_new(&volume_type)));
    else
        TRY(record_unpack(&volume_type, row.data, row.size, WIRE_STORED, &sample->volume));
    sample->what = (VolumeCall){context->plugin, sample->volumes_dir, sample->volume, sample->volume->id, &request};
    return NULL;
}

static Error *create_sample(RuleContext *context)
{
    CLEANUP(sample_free) Sample sample = {0};
    AUTO_RECORD VolumeReport *report = record_new(&volume_report_type);
    TRY(sample_open(context, &sample));
    TRY(volume_plugin_create(sample.what, &context->call, report));
    text_set(&sample.volume->options.host_path, report->host_path);
    text_set(&sample.volume->handle, report->handle);
    sample.volume->options.capacity_bytes = report->capacity_bytes;
    AUTO_BUF Buf row = {0};
    record_pack(&row, sample.volume);
    return file_replace(sample.row_path, row.data, row.size, 0600, WRITE_ATOMIC);
}

static Error *unmount_sample(RuleContext *context)
{
    CLEANUP(sample_free) Sample sample = {0};
    TRY(sample_open(context, &sample));
    return volume_plugin_unmount(sample.what, &context->call);
}

static Error *remove_sample(RuleContext *context)
{
    CLEANUP(sample_free) Sample sample = {0};
    TRY(sample_open(context, &sample));
    TRY(volume_plugin_unmount(sample.what, &context->call));
    return volume_plugin_remove(sample.what, &context->call);
}

/* Gives the path of a file in the volume: the volume itself, unless that is a folder. */
static Error *mount_sample(RuleContext *context, char **file)
{
    CLEANUP(sample_free) Sample sample = {0};
    AUTO_FREE char *path = NULL;
    struct stat status;
    TRY(sample_open(context, &sample));
    TRY(volume_plugin_mount(sample.what, &context->call, &path));
    REQUIRE(stat(path, &status) == 0, "there is nothing at %s, which tasks would get", path);
    *file = xasprintf("%s%s", path, S_ISDIR(status.st_mode) ? "/file" : "");
    return NULL;
}

static Error *write_to_sample(RuleContext *context)
{
    AUTO_FREE char *path = NULL;
    TRY(create_sample(context));
    TRY(mount_sample(context, &path));
    FILE *file = fopen(path, "we");
    REQUIRE(file, "%s cannot be written", path);
    fputs(context->id.text, file);
    REQUIRE(fclose(file) == 0, "%s cannot be written", path);
    return NULL;
}

static Error *check_data(RuleContext *context, const char *after)
{
    AUTO_FREE char *path = NULL;
    char text[sizeof context->id.text] = "";
    TRY_WRAP(mount_sample(context, &path), "after %s", after);
    FILE *file = fopen(path, "re");
    bool is_there = file && fgets(text, sizeof text, file) && text_equal(text, context->id.text);
    if (file)
        fclose(file);
    REQUIRE(is_there, "the data is gone after %s", after);
    return NULL;
}

static Error *keeps_data(RuleContext *context)
{
    TRY(check_data(context, "a crash and a second mount"));
    TRY(unmount_sample(context));
    TRY_WRAP(unmount_sample(context), "the second unmount");
    TRY(check_data(context, "an unmount"));
    TRY(unmount_sample(context));
    TRY_WRAP(create_sample(context), "the second create");
    return check_data(context, "a second create");
}

static Error *removes_twice(RuleContext *context)
{
    TRY(remove_sample(context));
    AUTO_FREE char *path = NULL;
    AUTO_ERROR Error *gone = mount_sample(context, &path);
    REQUIRE(gone, "tasks could still use the volume after remove");
    return error_wrap(remove_sample(context), "the second remove");
}

static Error *create_cancelled(RuleContext *context)
{
    return rule_returns_when_cancelled(context, create_sample);
}

static const Rule rules[] = {
    {"unmounting and removing what it never made succeeds", .check = remove_sample},
    {"data outlives a crash, an unmount and a second create", .needs = "sample", .before = write_to_sample,
     .check = keeps_data, .after = remove_sample},
    {"a new process removes a volume, and again once that is gone", .needs = "sample", .before = write_to_sample,
     .check = removes_twice, .after = remove_sample},
    {"a cancelled create returns", .needs = "sample", .check = create_cancelled, .after = remove_sample},
    {0},
};

const Interface volume_interface = {
    .name = "volume",
    .id = ORCH_VOLUME,
    .table_size = sizeof(OrchVolume),
    .runs_on = RUNS_ON_CLIENT,
    METHODS(methods),
    .rules = rules,
    .check_flags = "-sample '{}'",
    .has_data_dir = true,
};
