/* A task's secrets folder. It is a tmpfs of its own if the agent may mount one, and otherwise on the allocation's disk.
 * These calls block, and all are safe to repeat. */
#pragma once

#include <sys/types.h>

#include "base/data/error.h"

typedef struct {
    int64_t size_mb; /* 0 for the default */
    mode_t mode;
    uid_t uid;
    gid_t gid;
    bool takes_artifacts; /* a new tmpfs then counts as unfilled until secrets_folder_mark_filled */
    bool was_in_use;      /* an earlier agent may have mounted it, out of this one's sight */
} SecretsFolder;

/* Mounts it, unless it is mounted or in use on the disk, where a mount would hide it. Sets its owner and mode. */
MUST_USE Error *secrets_folder_set_up(const char *task_dir, const SecretsFolder *wanted);
/* The mark is in the tmpfs itself, so that it is right after a reboot, and after a crash at any moment. */
bool secrets_folder_is_unfilled(const char *task_dir);
MUST_USE Error *secrets_folder_mark_filled(const char *task_dir);
/* Leaves it empty and unmounted, if it exists. */
MUST_USE Error *secrets_folder_wipe(const char *task_dir);
