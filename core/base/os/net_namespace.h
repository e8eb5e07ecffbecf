/* Network namespaces that a bind mount on a file keeps alive. These calls block. */
#pragma once

#include "base/data/error.h"

/* Makes the file, its folder, and a namespace with its loopback up. It needs root. */
MUST_USE Error *net_namespace_make(const char *path);
/* False for a plain file, such as is left after a reboot. */
bool net_namespace_exists(const char *path);
/* Removes the file too. Succeeds if neither is there. */
MUST_USE Error *net_namespace_remove(const char *path);
