/* Runs a task as the exec driver does: in namespaces and cgroups of its own, as an unprivileged user, with a filter on
 * its system calls. Its root is its task folder, with /alloc, its volumes and devices, and the client's chroot_env
 * mounted in it.
 *
 * The driver sets `supervised`, ORCH_FILESYSTEM_CHROOT, `mounts_volumes` and `joins_network_namespace`, and takes its
 * inspect, remove, list and stats from orch/util/cgroups.h. examples/plugins/jail is such a driver.
 *
 * What must happen between fork and exec is done by a launcher, a program that the plugin ships beside its own file.
 * In CMake, orch_add_launcher(NAME) builds one. Its main only calls orch_launcher_main, and it links with libseccomp.
 */
#pragma once

#include "orch/abilities.h"
#include "orch/util/users.h"

ORCH_BEGIN_C

typedef struct OrchSandbox {
    const char *launcher; /* Its name, in OrchHost.plugin_dir. */
    const OrchUser *user;
    uint64_t capabilities; /* See orch/util/capabilities.h. */
    const char *work_dir;  /* An absolute path in the task's root; NULL for "/". */

    /* The rest is optional, and only orch_sandbox_start reads it. */
    const char *hosts;              /* A file to show as /etc/hosts: see orch/util/etc.h. */
    const char *resolv_conf;        /* The same, in place of OrchTask.resolv_conf. */
    const OrchMount *const *mounts; /* Besides the task's volumes. */
    int64_t pids_limit;             /* The task's processes and threads; 0 for no limit. */
    bool host_pids;                 /* It sees the host's processes. */
    bool host_ipc;                  /* It shares the host's IPC objects. */
    bool no_pivot_root;             /* Use the weaker chroot, for a host that runs from an initramfs. */
} OrchSandbox;

/* For a driver's probe: fails unless the agent has the privileges, the launcher and the cgroups that it takes. */
bool orch_sandbox_probe(const OrchHost *host, OrchCall *call, const char *launcher, int *cgroup_version);
/* For its start. A program's bare name is looked for in /local, in /, and then in the task's PATH. */
bool orch_sandbox_start(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchSandbox *sandbox,
                        const char *const *argv);
/* For OrchExec.exec: runs a command in the namespaces and cgroups of the running task. */
bool orch_sandbox_exec(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchSandbox *sandbox,
                       const OrchCommand *command, int *exit_code);

int orch_launcher_main(int argc, char **argv);

ORCH_END_C
