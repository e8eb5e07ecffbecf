/* A dynamic host volume: storage on one node that is made or registered through the API. */
#pragma once

#include "model/job/job.h"

#define DEFAULT_VOLUME_PLUGIN "mkdir"
/* A node's attribute for each of its volume plugins. */
#define VOLUME_PLUGIN_ATTRIBUTE "plugins.host_volume.%s.version"

#define ACCESS_READER_ONLY "single-node-reader-only"
#define ACCESS_WRITER "single-node-writer"
#define ACCESS_SINGLE_WRITER "single-node-single-writer"
#define ACCESS_MULTI_WRITER "single-node-multi-writer"
#define ATTACH_FILE_SYSTEM "file-system"
#define ATTACH_BLOCK_DEVICE "block-device"

typedef struct {
    Record record;
    char *access_mode, *attachment_mode;
} VolumeCapability;

/* The part of a volume that an update can change. */
typedef struct {
    int64_t min_bytes, max_bytes, capacity_bytes;
    VEC(VolumeCapability *) capabilities;
    StringMap parameters;
    char *host_path;
} VolumeOptions;

typedef enum {
    VOLUME_CREATE,
    VOLUME_REGISTER,
    VOLUME_DELETE,
    VOLUME_FORGET, /* drops the row, and leaves the data */
} VolumeAction;

/* What the volume's node has yet to do. It is sent with each pull until the node has reported on it. */
typedef struct {
    Record record;
    uint8_t action; /* VolumeAction */
    int64_t index;  /* of the command that asked for it */
    VolumeOptions options;
} VolumeOperation;

typedef enum {
    VOLUME_PENDING,
    VOLUME_READY,
    VOLUME_UNAVAILABLE,
} VolumeState;

typedef struct {
    Record record;
    Id id, node_id;
    char *namespace_name, *name, *pool;
    char *plugin; /* a registered volume may have none */
    Constraints constraints;
    VolumeOptions options;

    /* The server's. */
    uint8_t state;              /* VolumeState, whatever becomes of its node */
    bool is_registered;         /* no plugin made it, so none removes it */
    bool is_provisioned;        /* its node has made or found it */
    bool needs_mount;           /* its plugin had a `mount` then */
    char *handle;               /* see OrchVolumeInfo */
    char *error;                /* of the last operation */
    VolumeOperation *operation; /* may be NULL */
    int64_t create_time_ns, modify_time_ns, create_index, modify_index;
} Volume;
typedef VEC(Volume *) Volumes;

/* What came of an operation. */
typedef struct {
    Record record;
    Id id, node_id;
    int64_t operation_index;
    char *error; /* the rest is set only if this is empty */
    char *host_path, *handle;
    int64_t capacity_bytes;
    bool needs_mount;
} VolumeReport;

/* Ties one instance of a group with a `sticky` volume to the volume that it first got. */
typedef struct {
    Record record;
    Id id, volume_id;
    Id alloc_id; /* the latest that used it */
    char *namespace_name, *job_id, *group, *volume_name;
    int64_t number; /* see Alloc */
    int64_t create_index, modify_index;
} VolumeClaim;

typedef enum {
    VOLUME_USE_READ,
    VOLUME_USE_WRITE,
    VOLUME_USE_SOLE_WRITE, /* no other allocation may write */
} VolumeUse;

/* The dynamic volume that one `volume` block of an allocation got. */
typedef struct {
    Record record;
    char *label;
    Volume *volume; /* as it was then */
    uint8_t use;    /* VolumeUse */
} AssignedVolume;

extern const char *const volume_action_names[], *const volume_state_names[];
extern const Type volume_capability_type, volume_operation_type, volume_type, volume_report_type, volume_claim_type,
    assigned_volume_type;

/* Checks what a user may set, and fills in its defaults. */
MUST_USE Error *volume_prepare(Volume *volume, VolumeAction action);
/* Replaces `options` with a copy of `from`. */
void volume_options_set(VolumeOptions *options, const VolumeOptions *from);
/* What it counts as against a quota. 0 for NULL. */
int64_t volume_bytes(const Volume *volume);

/* Whether its plugin may have made something that deleting it must remove. */
static inline bool volume_may_have_data(const Volume *volume)
{
    return !volume->is_registered && (volume->is_provisioned || volume->operation);
}

/* A set of modes has one bit for each pair. The bit is 0 for a pair that is unknown. */
int64_t volume_mode_bit(const char *access_mode, const char *attachment_mode);
int64_t volume_modes(const Volume *volume);

/* For a group's `volume` block: its modes, with their defaults. */
const char *volume_request_access(const VolumeRequest *request);
const char *volume_request_attachment(const VolumeRequest *request);
VolumeUse volume_request_use(const VolumeRequest *request);
/* The name of the volume that the allocation with this number mounts. The caller frees it. */
char *volume_request_source(const VolumeRequest *request, int64_t number);
