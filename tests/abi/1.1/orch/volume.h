/* A volume plugin makes the storage that `orch volume create` asks for, and gives it to allocations. Since 1.1.
 *
 * A volume names its plugin with `plugin_id`, and lives on one node. Its life is create, then mount and unmount for
 * each allocation that uses it, then remove. One that was only registered is never created or removed.
 *
 * The servers keep all that is known of a volume, and each call is given it, so a plugin needs no state of its own. Any
 * call may be repeated after a crash. Only remove may destroy data, and it is called only when a user has deleted the
 * volume and no allocation on the node uses it.
 *
 * For storage that a CSI plugin serves: create and remove are CreateVolume and DeleteVolume, with its id as `handle`;
 * mount is ControllerPublishVolume, NodeStageVolume and NodePublishVolume; and unmount undoes those. */
#pragma once

#include "orch/plugin.h"

#define ORCH_VOLUME "orch.volume/1"
#define ORCH_VOLUME_MOUNT "orch.volume-mount/1"

#define ORCH_VOLUME_TEXT_MAX 4096

typedef struct OrchVolumeMode {
    size_t size;
    /* "single-node-reader-only", "single-node-writer", "single-node-single-writer" or "single-node-multi-writer". The
     * scheduler enforces it. */
    const char *access;
    const char *attachment; /* "file-system" or "block-device" */
} OrchVolumeMode;

/* No text is NULL. `name` and `parameters` come from whoever may create volumes, who need not be an operator. */
typedef struct OrchVolumeSpec {
    size_t size;
    const char *id; /* A UUID, which is safe as a file's name. */
    const char *name;
    const char *namespace_name;
    const char *node_id;
    const char *volumes_dir;     /* The client's host_volumes_dir. It exists during create. */
    const OrchValue *parameters; /* A map of strings. */
    const OrchVolumeMode *const *capabilities;
    int64_t capacity_min_bytes; /* 0 if it was not asked for. */
    int64_t capacity_max_bytes;
    /* What the last create gave: "" and 0 before the first. A registered volume has the user's path and capacity. */
    const char *host_path;
    const char *handle;
    int64_t capacity_bytes;
} OrchVolumeSpec;

/* Comes zeroed, but for its size. */
typedef struct OrchVolumeInfo {
    size_t size;
    char host_path[ORCH_VOLUME_TEXT_MAX]; /* Absolute. A plugin with ORCH_VOLUME_MOUNT may leave it empty. */
    char handle[ORCH_VOLUME_TEXT_MAX];    /* Optional: whatever the plugin needs to find the storage again. */
    int64_t capacity_bytes;               /* 0 if it has no size of its own. */
} OrchVolumeInfo;

/* One `volume` block of one allocation. */
typedef struct OrchVolumeUse {
    size_t size;
    const OrchVolumeSpec *volume;
    const char *alloc_id;
    const char *label; /* The block's. */
    const OrchVolumeMode *mode;
    bool read_only; /* The task's driver enforces it. */
} OrchVolumeUse;

/* Comes zeroed, but for its size. */
typedef struct OrchVolumeMounted {
    size_t size;
    char path[ORCH_VOLUME_TEXT_MAX]; /* Absolute: what the drivers are to mount in the tasks. */
} OrchVolumeMounted;

/* Thread, for each function: a worker. Calls for different volumes overlap, and so do those for different allocations.
 */
typedef struct OrchVolume {
    size_t size;
    /* Makes the volume. If it exists, brings it in line with the spec and keeps its data. After a failure of the first
     * one, remove is not called: leave nothing behind. */
    bool (*create)(void *self, OrchCall *call, const OrchVolumeSpec *volume, OrchVolumeInfo *info);
    /* Destroys the volume and its data. It succeeds if there is no such volume. */
    bool (*remove)(void *self, OrchCall *call, const OrchVolumeSpec *volume);
} OrchVolume;

/* What a volume plugin may offer besides ORCH_VOLUME. Without it, tasks get `host_path`. Thread: as above. */
typedef struct OrchVolumeMount {
    size_t size;
    /* Called before the allocation's first task starts, and again before a
     * task starts under a new agent, which may be after a reboot. If the storage is gone, fail: a task must not start
     * on an empty one. */
    bool (*mount)(void *self, OrchCall *call, const OrchVolumeUse *use, OrchVolumeMounted *mounted);
    /* Undoes all or part of a mount once the tasks have ended, and succeeds if there is nothing to undo. */
    bool (*unmount)(void *self, OrchCall *call, const OrchVolumeUse *use);
} OrchVolumeMount;
