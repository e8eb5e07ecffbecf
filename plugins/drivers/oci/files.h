/* Work on files that the plugin and its puller share. */
#pragma once

#include <linux/openat2.h>
#include <stdint.h>

#include "orch/call.h"

/* Removes a file, or a folder of any depth, and follows no link. Nothing may be writing there. Succeeds if there is no
 * such file; otherwise sets errno. */
bool remove_tree(int parent, const char *name);
/* The same for one that may be large: it renews the call's deadline as it goes, and fails the call. */
bool remove_tree_in_call(OrchCall *call, const char *path);
/* Opens a path that may not lead out of the folder, or sets errno, to EXDEV if it does. `resolve` is for openat2. */
int open_beneath(int folder, const char *path, int flags, uint64_t resolve);
/* Fails with "cannot VERB PATH", and errno's text. A retry may help. Returns false. */
bool fail_to(OrchCall *call, const char *verb, const char *path);
