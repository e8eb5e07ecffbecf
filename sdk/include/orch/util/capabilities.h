/* Linux capabilities. A set has a bit for each, by its number. A name may be in either case, and start with "cap_". */
#pragma once

#include <linux/capability.h>

#include "orch/call.h"
#include "orch/util/base.h"
#include "orch/value.h"

ORCH_BEGIN_C

#define ORCH_CAPABILITY(number) (UINT64_C(1) << (number))
/* What root has in a Docker container, but for NET_RAW, with which a task could forge its neighbours' packets. */
#define ORCH_DEFAULT_CAPABILITIES                                                                                      \
    (ORCH_CAPABILITY(CAP_AUDIT_WRITE) | ORCH_CAPABILITY(CAP_CHOWN) | ORCH_CAPABILITY(CAP_DAC_OVERRIDE) |               \
     ORCH_CAPABILITY(CAP_FOWNER) | ORCH_CAPABILITY(CAP_FSETID) | ORCH_CAPABILITY(CAP_KILL) |                           \
     ORCH_CAPABILITY(CAP_MKNOD) | ORCH_CAPABILITY(CAP_NET_BIND_SERVICE) | ORCH_CAPABILITY(CAP_SETFCAP) |               \
     ORCH_CAPABILITY(CAP_SETGID) | ORCH_CAPABILITY(CAP_SETPCAP) | ORCH_CAPABILITY(CAP_SETUID) |                        \
     ORCH_CAPABILITY(CAP_SYS_CHROOT))

/* Such as "net_raw". NULL past the last. */
const char *orch_capability_name(int capability);
/* Whether `listed`, which is a name or "all", includes `name`. */
bool orch_capability_covers(const char *listed, const char *name);
/* Reads a list of names from a map. Leaves the set alone if the key is absent. */
bool orch_capabilities_read(OrchCall *call, const OrchValue *map, const char *key, uint64_t *set);
/* A task's set, from its config's cap_add and cap_drop, within the settings' allow_caps. Root starts with the default
 * ones. Most of those would make root of any other user, who starts with only NET_BIND_SERVICE. */
bool orch_capabilities_choose(OrchCall *call, const char *plugin_name, const OrchValue *settings,
                              const OrchValue *config, bool is_root, uint64_t *set);

ORCH_END_C
