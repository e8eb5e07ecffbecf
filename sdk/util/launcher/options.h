/* What a sandbox asks of its launcher, as arguments:
 *
 *     --root DIR             the task's folder, which becomes its root; or
 *     --join PID             the launcher of a running task, whose namespaces to enter
 *     --mount KIND FROM TO   KIND is "system", or "ro" or "rw" and the names of other flags of Mount, after commas
 *     --device FROM TO       a device of the host's, and its path in the root
 *     --cpu-share FILE N     what to write to that file of its cgroup as the last step before the task runs
 *     --private pid|ipc|net|cgroup
 *     --hostname NAME   --work-dir DIR   --capabilities MASK   --uid N   --gid N   --group N
 *     -- PROGRAM ARG...
 *
 * and the rest of the table in options.c. With --image the task is a container: its root is an overlay of each --layer,
 * from the top down, and --root takes what it writes. Its --user and each --group-name are looked up in that root.
 *
 * The launcher runs as root, so the task's variables must not act on it: each comes behind LAUNCHER_ENV_PREFIX. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define LAUNCHER_ENV_PREFIX "TASK_"
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

typedef struct {
    const char *source, *target;
    bool system; /* a part of the host's root: read-only, and passed over if the host lacks it */
    bool read_only, slave;
    /* For a container. A tmpfs has its options for a source. `fill` first copies into an empty source what it covers.
     */
    bool shared, tmpfs, fill, noexec, nosuid, nodev;
} Mount;

/* The values of an option that repeats, in one row. */
typedef struct {
    const char **items;
    size_t count;
} Values;

typedef struct {
    const char *root, *join, *hostname, *work_dir;
    const char *share_file, *share;
    Mount *mounts;
    size_t mount_count;
    Values devices; /* in pairs */
    bool private_pids, private_ipc, private_network, private_cgroups, no_pivot;
    uid_t uid;
    gid_t gid, *groups;
    size_t group_count;
    uint64_t capabilities; /* a bit for each */
    char **argv;

    /* For a container. */
    bool image, read_only, init, terminal, interactive, no_new_privileges;
    bool privileged; /* all of /proc and /sys shows, and can be written */
    const char *user, *shm_bytes;
    const char *filter_cache; /* a folder; without it, system calls are not filtered */
    Values layers, group_names;
    Values sysctls; /* a path in /proc/sys, and its value */
    Values ulimits; /* the resource's number, and the soft and hard limits */
} Options;

void launcher_read_options(Options *options, int count, char **args);
/* Tells the host that a step failed, with errno's text, and exits. */
_Noreturn void launcher_die(const char *format, ...) __attribute__((format(printf, 1, 2)));
