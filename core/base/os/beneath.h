/* Opens paths inside a folder that someone else can write, such as a task's. Links and ".." work, but only as long as
 * they end inside the root. The check is on the file that was reached, so no race defeats it. These calls block.
 *
 * A path is relative to the root, even with a leading slash. One that leads out gives ERROR_DENIED. */
#pragma once

#include <sys/types.h>

#include "base/data/error.h"

/* Opens a regular file or a folder that exists; with O_PATH, anything. `resolved`, unless NULL, gets its real path from
 * the root, "" for the root itself. */
MUST_USE Error *beneath_open(const char *root, const char *path, int flags, int *fd, char **resolved);
/* Opens a folder, with O_PATH, making it and its parents where they are missing. */
MUST_USE Error *beneath_make_folder(const char *root, const char *path, int *fd);
/* Opens the folder in which `path` would be, as beneath_make_folder does, and points `name` at its last part. */
MUST_USE Error *beneath_make_parent(const char *root, const char *path, int *fd, const char **name);
/* Opens a new file for writing, in place of any file or link of that name. */
MUST_USE Error *beneath_create(const char *root, const char *path, mode_t mode, int *fd);
