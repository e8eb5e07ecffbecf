/* A container task's `config`, as the docker and oci drivers take it: its keys, what the operator must consent to, and
 * what the keys and the task's resources come to. A key that needs no decoding, such as `init`, is read from the
 * config.
 */
#pragma once

#include <pthread.h>

#include "orch/schema.h"
#include "orch/task.h"
#include "orch/util/text.h"

ORCH_BEGIN_C

/* Docker's keys. A driver's schema may also have Podman's `tmpfs`, and take its `devices` as ORCH_FIELD_ANY. */
extern const OrchField *const orch_container_fields[];

extern const OrchField *const orch_container_auth_fields[], *const orch_container_logging_fields[];
/* Rows for the schema of a plugin's settings, beside a block `volumes` with `enabled` in it. */
#define ORCH_CONTAINER_SETTINGS                                                                                        \
    ORCH_FIELD("auth", ORCH_FIELD_BLOCK, .help = "Credentials for tasks that bring none.",                             \
               .fields = orch_container_auth_fields),                                                                  \
        ORCH_FIELD("allow_privileged", ORCH_FIELD_BOOL,                                                                \
                   .help = "Let tasks be privileged, and share the host's namespaces."),                               \
        ORCH_FIELD("allow_caps", ORCH_FIELD_STRINGS, .help = "The capabilities that tasks may have."),                 \
        ORCH_FIELD("pids_limit", ORCH_FIELD_INT, .help = "The most processes and threads of any task."),               \
        ORCH_FIELD("image_pull_timeout", ORCH_FIELD_DURATION, .fallback = "5m",                                        \
                   .help = "How long a pull may take, unless the task says."),                                         \
        ORCH_FIELD("pull_activity_timeout", ORCH_FIELD_DURATION, .fallback = "2m",                                     \
                   .help = "How long a pull may be silent.")

typedef enum OrchMountType {
    ORCH_MOUNT_BIND,
    ORCH_MOUNT_VOLUME,
    ORCH_MOUNT_TMPFS,
} OrchMountType;

typedef enum OrchMountOrigin {
    ORCH_MOUNT_OF_OTHER, /* A `mount` block, OrchTask.mounts, or the driver. */
    ORCH_MOUNT_OF_TASK,  /* One of its own three folders. */
    ORCH_MOUNT_OF_LIST,  /* An item of `volumes`. */
} OrchMountOrigin;

typedef struct OrchContainerMount {
    OrchMountType type;
    char *source; /* A path with no link in it; a volume's name, or NULL for one with none; or NULL for a tmpfs. */
    char *target;
    bool read_only;
    const char *propagation; /* Such as "rslave", or NULL. */
    bool no_copy;            /* A new volume or tmpfs is not filled from the image. */
    bool may_create;         /* A source that is missing is to be made a folder. */
    bool is_shared;          /* Another task of the group could still put a link in the source's way. */

    /* As it was written. Either of the last two may be NULL. */
    OrchMountOrigin origin;
    char *options; /* The third part of an item of `volumes`. */
    const OrchValue *block;
} OrchContainerMount;

typedef struct OrchUlimit {
    const char *name;
    int64_t soft, hard;
} OrchUlimit;

/* It points into the task and the settings. */
typedef struct OrchContainer {
    const char *plugin_name;
    const OrchValue *settings;
    const OrchTask *task;

    OrchStrings command; /* `command` and `args`, which follow the entry point. */
    OrchStrings env;     /* The task's, with the ports of port_map. */
    uint64_t capabilities;
    OrchContainerMount *mounts; /* /alloc, /local and /secrets; the config's; and OrchTask.mounts. */
    size_t mount_count;
    OrchDeviceNode *devices; /* The config's, and OrchTask.device_nodes. */
    size_t device_count;
    OrchStrings device_texts; /* What they point to, where the config has it in one string. */
    OrchUlimit *ulimits;
    size_t ulimit_count;

    /* Each 0, or NULL, for no limit. */
    int64_t pids;
    int64_t memory_mb, memory_soft_mb;
    int64_t cpu_period_us, cpu_quota_us;
    const char *cpu_set;
} OrchContainer;

/* Free it after a failure too. `plugin_name` is for errors. */
bool orch_container_decode(OrchCall *call, const char *plugin_name, const OrchValue *settings, const OrchTask *task,
                           OrchContainer *container);
/* After that, for a start: `mounts` and `devices`, by what is on the disk now. */
bool orch_container_decode_mounts(OrchCall *call, OrchContainer *container);
void orch_container_free(OrchContainer *container);
#define ORCH_AUTO_CONTAINER __attribute__((cleanup(orch_container_free)))

/* Copies the strings. The mount stays where it is until the next is added. */
OrchContainerMount *orch_container_add_mount(OrchContainer *container, OrchMountType type, const char *source,
                                             const char *target);
/* Where a path that the config names leads, from the task's folder. Fails if that is outside the allocation's folder,
 * unless the operator has set volumes.enabled. */
char *orch_container_path(OrchCall *call, const OrchContainer *container, const char *path);
/* Opens the archive that `load` names. Returns -1 if the call has failed. */
int orch_container_open_archive(OrchCall *call, const OrchTask *task);

/* Checks `ports` and `port_map`, for a task that has no namespace from its group or is in it. */
bool orch_container_check_ports(OrchCall *call, const OrchTask *task, bool is_in_groups_network);
/* After that: the port in the container to which this one is to lead, or 0 if the config does not publish it. */
int orch_container_port(const OrchTask *task, const OrchPort *port);

/* The pulls that a driver has under way. Make it with PTHREAD_MUTEX_INITIALIZER for `lock`. */
typedef struct OrchPull OrchPull;
typedef struct OrchPulls {
    pthread_mutex_t lock;
    OrchPull *first;
} OrchPulls;

/* Calls `pull`, unless one with this key is under way: then it waits for that, and shares its progress and its outcome.
 * If that one is cancelled, a task that waited takes its place. `notice` is a waiting task's first event, or NULL. */
bool orch_pull_shared(OrchPulls *pulls, OrchCall *call, const char *key, const char *notice,
                      bool (*pull)(void *context, OrchCall *call), void *context);

ORCH_END_C
