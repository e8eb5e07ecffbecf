/* Makes what has been written survive a loss of power. These calls block. */
#pragma once

#include "base/data/error.h"

/* The entry that names `path` in its folder: that it was made, renamed or removed. */
MUST_USE Error *sync_entry(const char *path);
/* A file, or a folder with all in it, and every entry that leads to it from the parent of `root`. `path` is as in
 * base/os/beneath.h. It enters no other file system, and passes over what is missing or not the agent's to read. */
MUST_USE Error *sync_tree(const char *root, const char *path);
