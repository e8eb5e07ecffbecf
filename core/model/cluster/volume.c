/* The field tables of volumes, and the rules for what a user may ask of one. */
#include "model/cluster/volume.h"

#include <inttypes.h>

#include "model/cluster/cluster.h"

enum {
    LONGEST_NAME = 256,
    MOST_CONSTRAINTS = 32,
    MOST_CAPABILITIES = 32,
    /* Each allocation that uses the volume has a copy. */
    MOST_TEXT_BYTES = 16 << 10,
};
/* Low enough that the sum for a quota cannot overflow. */
#define MOST_BYTES (INT64_C(1) << 60)

const char *const volume_action_names[] = {"create", "register", "delete", "forget", NULL};
const char *const volume_state_names[] = {"pending", "ready", "unavailable", NULL};
static const char *const use_names[] = {"read", "write", "sole write", NULL};

/* clang-format off */
const Type volume_capability_type = TYPE(VolumeCapability,
    FIELD(VolumeCapability, access_mode, STRING, 1, "AccessMode", .file = "access_mode"),
    FIELD(VolumeCapability, attachment_mode, STRING, 2, "AttachmentMode", .file = "attachment_mode"));

#define OPTION_FIELDS(Struct)                                                                                          \
    FIELD(Struct, options.min_bytes, INT, 20, "RequestedCapacityMinBytes"),                                            \
    FIELD(Struct, options.max_bytes, INT, 21, "RequestedCapacityMaxBytes"),                                            \
    FIELD(Struct, options.capacity_bytes, INT, 22, "CapacityBytes"),                                                   \
    FIELD(Struct, options.capabilities, LIST, 23, "RequestedCapabilities", .file = "capability",                       \
          .type = &volume_capability_type),                                                                            \
    FIELD(Struct, options.parameters, STRING_MAP, 24, "Parameters", .file = "parameters"),                             \
    FIELD(Struct, options.host_path, STRING, 25, "HostPath", .file = "host_path")

const Type volume_operation_type = TYPE(VolumeOperation,
    FIELD(VolumeOperation, action, ENUM, 1, NULL, .names = volume_action_names),
    FIELD(VolumeOperation, index, INT, 2, NULL),
    OPTION_FIELDS(VolumeOperation));

const Type volume_type = TYPE(Volume,
    FIELD(Volume, id, ID, 1, "ID", .file = "id", .flags = FIELD_REQUIRED),
    FIELD(Volume, namespace_name, STRING, 2, "Namespace", .file = "namespace"),
    FIELD(Volume, name, STRING, 3, "Name", .file = "name"),
    FIELD(Volume, plugin, STRING, 4, "PluginID", .file = "plugin_id"),
    FIELD(Volume, pool, STRING, 5, "NodePool", .file = "node_pool"),
    FIELD(Volume, node_id, ID, 6, "NodeID", .file = "node_id", .flags = FIELD_REQUIRED),
    FIELD(Volume, constraints, LIST, 7, "Constraints", .file = "constraint", .type = &constraint_type),
    OPTION_FIELDS(Volume),
    FIELD(Volume, state, ENUM, 8, "State", .names = volume_state_names),
    FIELD(Volume, error, STRING, 9, "StateDescription"),
    FIELD(Volume, is_registered, BOOL, 10, "Registered"),
    FIELD(Volume, is_provisioned, BOOL, 11, NULL),
    FIELD(Volume, needs_mount, BOOL, 12, NULL),
    FIELD(Volume, handle, STRING, 13, NULL),
    FIELD(Volume, operation, RECORD, 14, NULL, .type = &volume_operation_type),
    COMPUTED("Allocations", NULL),
    FIELD(Volume, create_time_ns, INT, 15, "CreateTime"),
    FIELD(Volume, modify_time_ns, INT, 16, "ModifyTime"),
    FIELD(Volume, create_index, INT, 17, "CreateIndex"),
    FIELD(Volume, modify_index, INT, 18, "ModifyIndex"));

const Type volume_report_type = TYPE(VolumeReport,
    FIELD(VolumeReport, id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(VolumeReport, node_id, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(VolumeReport, operation_index, INT, 3, NULL),
    FIELD(VolumeReport, error, STRING, 4, NULL),
    FIELD(VolumeReport, host_path, STRING, 5, NULL),
    FIELD(VolumeReport, handle, STRING, 6, NULL),
    FIELD(VolumeReport, capacity_bytes, INT, 7, NULL),
    FIELD(VolumeReport, needs_mount, BOOL, 8, NULL));

const Type volume_claim_type = TYPE(VolumeClaim,
    FIELD(VolumeClaim, id, ID, 1, "ID", .flags = FIELD_REQUIRED),
    FIELD(VolumeClaim, namespace_name, STRING, 2, "Namespace"),
    FIELD(VolumeClaim, job_id, STRING, 3, "JobID"),
    FIELD(VolumeClaim, group, STRING, 4, "TaskGroupName"),
    FIELD(VolumeClaim, number, INT, 5, "AllocIndex"),
    FIELD(VolumeClaim, alloc_id, ID, 6, "AllocID"),
    FIELD(VolumeClaim, volume_id, ID, 7, "VolumeID"),
    FIELD(VolumeClaim, volume_name, STRING, 8, "VolumeName"),
    FIELD(VolumeClaim, create_index, INT, 9, "CreateIndex"),
    FIELD(VolumeClaim, modify_index, INT, 10, "ModifyIndex"));

const Type assigned_volume_type = TYPE(AssignedVolume,
    FIELD(AssignedVolume, label, STRING, 1, NULL),
    FIELD(AssignedVolume, volume, RECORD, 2, NULL, .flags = FIELD_REQUIRED, .type = &volume_type),
    FIELD(AssignedVolume, use, ENUM, 3, NULL, .names = use_names));
/* clang-format on */

int64_t volume_mode_bit(const char *access_mode, const char *attachment_mode)
{
    /* The bits are stored. */
    static const char *const access_modes[] = {ACCESS_READER_ONLY, ACCESS_WRITER, ACCESS_SINGLE_WRITER,
                                               ACCESS_MULTI_WRITER};
    int64_t first = text_equal(attachment_mode, ATTACH_FILE_SYSTEM)    ? 1
                    : text_equal(attachment_mode, ATTACH_BLOCK_DEVICE) ? 2
                                                                       : 0;
    for (size_t at = 0; at < COUNT_OF(access_modes); at++)
        if (text_equal(access_mode, access_modes[at]))
            return first << 2 * at;
    return 0;
}

int64_t volume_modes(const Volume *volume)
{
    int64_t modes = 0;
    VEC_EACH (each, &volume->options.capabilities)
        modes |= volume_mode_bit(each->access_mode, each->attachment_mode);
    return modes;
}

const char *volume_request_access(const VolumeRequest *request)
{
    return text_or(request->access_mode, request->read_only ? ACCESS_READER_ONLY : ACCESS_WRITER);
}

const char *volume_request_attachment(const VolumeRequest *request)
{
    return text_or(request->attachment_mode, ATTACH_FILE_SYSTEM);
}

VolumeUse volume_request_use(const VolumeRequest *request)
{
    if (request->read_only || text_equal(request->access_mode, ACCESS_READER_ONLY))
        return VOLUME_USE_READ;
    return text_equal(request->access_mode, ACCESS_SINGLE_WRITER) ? VOLUME_USE_SOLE_WRITE : VOLUME_USE_WRITE;
}

char *volume_request_source(const VolumeRequest *request, int64_t number)
{
    const char *source = text_or_empty(request->source);
    return request->per_alloc ? xasprintf("%s[%" PRId64 "]", source, number) : xstrdup(source);
}

void volume_options_set(VolumeOptions *options, const VolumeOptions *from)
{
    AUTO_RECORD VolumeOperation *copy =
        record_clone(&(VolumeOperation){RECORD_OF(volume_operation_type), .options = *from});
    VolumeOptions former = *options;
    *options = copy->options;
    copy->options = former;
}

int64_t volume_bytes(const Volume *volume)
{
    if (!volume)
        return 0;
    const VolumeOptions *has = &volume->options, *wants = volume->operation ? &volume->operation->options : has;
    return MIN(MAX(MAX(has->min_bytes, has->capacity_bytes), MAX(wants->min_bytes, wants->capacity_bytes)), MOST_BYTES);
}

static Error *prepare_capabilities(VolumeOptions *options)
{
    if (options->capabilities.count > MOST_CAPABILITIES)
        return error_new(ERROR_INVALID, "capability: a volume may have at most %d", MOST_CAPABILITIES);
    if (!options->capabilities.count) {
        VolumeCapability *usual = records_add_new(&options->capabilities, &volume_capability_type);
        usual->access_mode = xstrdup(ACCESS_WRITER);
        usual->attachment_mode = xstrdup(ATTACH_FILE_SYSTEM);
    }
    VEC_EACH (each, &options->capabilities) {
        if (!volume_mode_bit(each->access_mode, ATTACH_FILE_SYSTEM))
            return error_new(ERROR_INVALID,
                             "capability: the access_mode \"%.100s\" is none of " ACCESS_READER_ONLY ", " ACCESS_WRITER
                             ", " ACCESS_SINGLE_WRITER " and " ACCESS_MULTI_WRITER,
                             text_or_empty(each->access_mode));
        if (!volume_mode_bit(ACCESS_WRITER, each->attachment_mode))
            return error_new(ERROR_INVALID,
                             "capability: the attachment_mode \"%.100s\" is neither " ATTACH_FILE_SYSTEM
                             " nor " ATTACH_BLOCK_DEVICE,
                             text_or_empty(each->attachment_mode));
    }
    return NULL;
}

static Error *prepare_constraints(const Volume *volume)
{
    if (volume->constraints.count > MOST_CONSTRAINTS)
        return error_new(ERROR_INVALID, "constraint: a volume may have at most %d", MOST_CONSTRAINTS);
    VEC_EACH (each, &volume->constraints) {
        record_fill_defaults(each);
        if (text_equal(each->operand, OPERAND_DISTINCT_HOSTS) || text_equal(each->operand, OPERAND_DISTINCT_PROPERTY))
            return error_new(ERROR_INVALID, "constraint: %s is for jobs; a node has only one volume of a name anyway",
                             each->operand);
        TRY_WRAP(operand_validate(each->operand, each->right), "constraint");
    }
    return NULL;
}

static Error *check_sizes(const Volume *volume)
{
    const VolumeOptions *options = &volume->options;
    if (MIN(MIN(options->min_bytes, options->max_bytes), options->capacity_bytes) < 0 ||
        MAX(MAX(options->min_bytes, options->max_bytes), options->capacity_bytes) > MOST_BYTES)
        return error_new(ERROR_INVALID, "capacity, capacity_min and capacity_max must be from 0 to 1 EiB");
    if (options->max_bytes && options->max_bytes < options->min_bytes)
        return error_new(ERROR_INVALID, "capacity_max, %" PRId64 " bytes, is less than capacity_min, %" PRId64,
                         options->max_bytes, options->min_bytes);
    size_t bytes = strlen(text_or_empty(options->host_path));
    VEC_EACH (pair, &options->parameters)
        bytes += strlen(pair.key) + strlen(text_or_empty(pair.value)) + 2;
    VEC_EACH (each, &volume->constraints)
        bytes += strlen(text_or_empty(each->left)) + strlen(text_or_empty(each->right));
    if (bytes > MOST_TEXT_BYTES)
        return error_new(ERROR_INVALID, "a volume's parameters, constraints and path may have %d bytes, not %zu",
                         MOST_TEXT_BYTES, bytes);
    return NULL;
}

static Error *check_name(const char *name)
{
    if (text_is_empty(name))
        return error_new(ERROR_INVALID, "name: a volume needs one, which jobs then give as its source");
    AUTO_BUF Buf printable = {0};
    text_add_printable(&printable, name);
    if (printable.size > LONGEST_NAME || !text_equal(buf_text(&printable), name))
        return error_new(ERROR_INVALID, "name: it may have %d bytes, and no control characters", LONGEST_NAME);
    return NULL;
}

Error *volume_prepare(Volume *volume, VolumeAction action)
{
    TRY(check_name(volume->name));
    TRY(check_sizes(volume));
    TRY(prepare_capabilities(&volume->options));
    TRY(prepare_constraints(volume));
    if (action == VOLUME_CREATE && text_is_empty(volume->plugin))
        text_set(&volume->plugin, DEFAULT_VOLUME_PLUGIN);
    if (!text_is_empty(volume->plugin))
        TRY_WRAP(name_validate("plugin", volume->plugin, NULL), "plugin_id");
    if (action == VOLUME_CREATE)
        return NULL;
    if (!id_is_set(volume->node_id))
        return error_new(ERROR_INVALID, "node_id: say which node has the volume that is to be registered");
    if (!text_after(volume->options.host_path, "/"))
        return error_new(ERROR_INVALID, "host_path: a volume that is registered needs an absolute path, not \"%.200s\"",
                         text_or_empty(volume->options.host_path));
    return NULL;
}
