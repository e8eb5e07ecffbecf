/* Finds the shims of a supervisor's folder whose files are no longer in it, because it was emptied or moved aside.
 * /proc still leads to those files. These calls block. */
#pragma once

#include <sys/types.h>

#include "base/data/vec.h"

/* A shim's environment has this, with the path of its FIFO. */
#define SHIM_CONTROL_VARIABLE "ORCH_SHIM_CONTROL="
#define SHIM_CONTROL_SUFFIX ".control"

typedef struct {
    pid_t pid;
    char *run_id;
} LostShim;
typedef VEC(LostShim) LostShims;

LostShims lost_shims_find(const char *folder);
void lost_shims_free(LostShims *shims);
bool process_is_shim(pid_t pid);
/* The path that opens one of the shim's descriptors. The caller frees it. */
char *shim_descriptor_path(pid_t shim, int fd);
