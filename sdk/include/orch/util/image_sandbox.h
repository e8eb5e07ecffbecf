/* Runs a container as the oci driver does: in the sandbox of orch/util/sandbox.h, with an overlay of an image's layers
 * as its root, confined as Docker confines one. It needs Linux 5.12. Nothing is mounted outside its own namespace.
 *
 * The driver sets `supervised` and ORCH_FILESYSTEM_IMAGE, and takes its inspect, remove, list and stats from
 * orch/util/cgroups.h. */
#pragma once

#include "orch/abilities.h"
#include "orch/util/container.h"

ORCH_BEGIN_C

typedef struct OrchImageSandbox {
    int programs;         /* From orch_image_sandbox_open. */
    const char *launcher; /* Its name there. */
    /* The source of a volume is its folder by now. A device's path may be a folder, for all the devices in it. Also
     * read from its task's config: init, tty, interactive, readonly_rootfs, privileged, group_add, sysctl and
     * oom_score_adj. */
    const OrchContainer *container;
    const char *user; /* USER or USER:GROUP, each a number or a name in the image; NULL for root. */
    const char *work_dir;
    const OrchStrings *env;
    bool no_filter, no_new_privileges;

    /* The rest is read only by orch_image_sandbox_start. */
    const OrchStrings *layers; /* Folders, in overlayfs's form, from the top down. */
    const char *scratch_dir;   /* Takes what it writes. The driver removes it after the run. */
    const char *hostname;      /* NULL to share the host's. */
    const char *network_namespace;
    bool no_network; /* Without a namespace to join: it has one with only loopback, and not the host's. */
    bool host_pids, host_ipc;
    const char *cgroup_namespace; /* "host", "private", or NULL for Docker's choice. */
    bool no_pivot_root;
    int64_t shm_bytes; /* The size of /dev/shm, or 0 for Docker's. */
} OrchImageSandbox;

/* After orch_sandbox_probe: fails unless the kernel has the rest. */
bool orch_image_sandbox_probe(OrchCall *call);
/* Opens a read-only mount of OrchHost.plugin_dir, or returns -1. A container can reach the file that its launcher was
 * run from, and must not be able to write it. Keep it for all runs, since closing it is slow. */
int orch_image_sandbox_open(const OrchHost *host, OrchCall *call);
bool orch_image_sandbox_start(const OrchHost *host, OrchCall *call, const OrchImageSandbox *sandbox,
                              const char *const *argv);
bool orch_image_sandbox_exec(const OrchHost *host, OrchCall *call, const OrchImageSandbox *sandbox,
                             const OrchCommand *command, int *exit_code);

ORCH_END_C
