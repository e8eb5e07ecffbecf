/* Opens paths inside a folder that someone else can write, such as an allocation's. Links and ".." work, but only as
 * long as they end inside the root. The check is on the file that was reached, so no race defeats it.
 *
 * A path is relative to the root, even with a leading slash. Each function returns a descriptor, or -1 with errno set:
 *
 *     ORCH_AUTO_CLOSE int fd = orch_beneath_create(root, path, 0644);
 *     if (fd < 0)
 *         return orch_beneath_fail(call, "make", path);
 *
 * What root makes is given to the owner of the folder that it is made in. */
#pragma once

#include <errno.h>
#include <sys/types.h>

#include "orch/call.h"
#include "orch/util/base.h"

ORCH_BEGIN_C

/* Values of errno. */
#define ORCH_ERRNO_LEADS_OUT EXDEV
#define ORCH_ERRNO_SPECIAL_FILE ENXIO

/* Opens a regular file or a folder that exists; with O_PATH, anything. `resolved`, unless NULL, gets its real path from
 * the root, "" for the root itself. */
int orch_beneath_open(const char *root, const char *path, int flags, char **resolved);
/* Opens a folder, with O_PATH, making it and its parents where they are missing. */
int orch_beneath_make_folder(const char *root, const char *path);
/* Opens the folder in which `path` would be, in the same way, and points `name` at the path's last part. */
int orch_beneath_make_parent(const char *root, const char *path, const char **name);
/* Opens a new file for writing, in place of any file or link of that name. */
int orch_beneath_create(const char *root, const char *path, mode_t mode);

/* Says what errno means after one of these failed to `verb` the path. */
char *orch_beneath_explain(const char *verb, const char *path);
/* Fails the call with that. Returns false. */
bool orch_beneath_fail(OrchCall *call, const char *verb, const char *path);

ORCH_END_C
