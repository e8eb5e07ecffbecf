/* What the sandbox asks of its launcher, as arguments:
 *
 *     --root DIR            the task's folder, which becomes its root; or
 *     --join PID            the launcher of a running task, whose namespaces to enter
 *     --mount KIND FROM TO  KIND is "system", "ro" or "rw"; the last two may end in ",slave"
 *     --cpu-share FILE N    what to write to that file of its cgroup as the last step before the task runs
 *     --private pid|ipc     --hostname NAME     --no-pivot
 *     --uid N   --gid N   --group N   --capabilities MASK   --work-dir DIR
 *     -- PROGRAM ARG...
 *
 * The launcher runs as root, so the task's variables must not act on it: each comes behind LAUNCHER_ENV_PREFIX. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define LAUNCHER_ENV_PREFIX "TASK_"

typedef struct {
    const char *source, *target;
    bool system; /* a part of the host's root: read-only, and passed over if the host lacks it */
    bool read_only, slave;
} Mount;

typedef struct {
    const char *root, *hostname, *work_dir;
    const char *share_file, *share;
    pid_t join;
    Mount *mounts;
    size_t mount_count;
    bool private_pids, private_ipc, no_pivot;
    uid_t uid;
    gid_t gid, *groups;
    size_t group_count;
    uint64_t capabilities; /* a bit for each */
    char **argv;
} Options;

/* Tells the host that a step failed, with errno's text, and exits. */
_Noreturn void launcher_die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* In a new mount namespace: builds the task's root, and enters it. */
void launcher_enter_root(const Options *options);
/* Gives up for good all that the task is not to have: root, capabilities and dangerous system calls. */
void launcher_confine(const Options *options);
