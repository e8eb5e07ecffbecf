/* Linux capabilities, by the names that jobs give them. */
#include "orch/util/capabilities.h"

#include <strings.h>

/* In the kernel's order. */
static const char *const capability_names[] = {
    "chown",
    "dac_override",
    "dac_read_search",
    "fowner",
    "fsetid",
    "kill",
    "setgid",
    "setuid",
    "setpcap",
    "linux_immutable",
    "net_bind_service",
    "net_broadcast",
    "net_admin",
    "net_raw",
    "ipc_lock",
    "ipc_owner",
    "sys_module",
    "sys_rawio",
    "sys_chroot",
    "sys_ptrace",
    "sys_pacct",
    "sys_admin",
    "sys_boot",
    "sys_nice",
    "sys_resource",
    "sys_time",
    "sys_tty_config",
    "mknod",
    "lease",
    "audit_write",
    "audit_control",
    "setfcap",
    "mac_override",
    "mac_admin",
    "syslog",
    "wake_alarm",
    "block_suspend",
    "audit_read",
    "perfmon",
    "bpf",
    "checkpoint_restore",
};

enum {
    CAPABILITY_COUNT = ORCH_COUNT_OF(capability_names),
};

const char *orch_capability_name(int capability)
{
    return capability >= 0 && capability < CAPABILITY_COUNT ? capability_names[capability] : NULL;
}

static const char *without_prefix(const char *name)
{
    return strncasecmp(name, "cap_", strlen("cap_")) == 0 ? name + strlen("cap_") : name;
}

bool orch_capability_covers(const char *listed, const char *name)
{
    listed = without_prefix(listed);
    return strcasecmp(listed, "all") == 0 || strcasecmp(listed, without_prefix(name)) == 0;
}

bool orch_capabilities_read(OrchCall *call, const OrchValue *map, const char *key, uint64_t *set)
{
    if (orch_get(map, key))
        *set = 0;
    ORCH_EACH (item, orch_get(map, key)) {
        uint64_t found = 0;
        for (int capability = 0; capability < CAPABILITY_COUNT; capability++)
            if (orch_capability_covers(item->string, capability_names[capability]))
                found |= ORCH_CAPABILITY(capability);
        if (!found)
            return orch_fail(call, ORCH_INVALID, "%s: there is no capability \"%s\"; see capabilities(7)", key,
                             item->string);
        *set |= found;
    }
    return true;
}

bool orch_capabilities_choose(OrchCall *call, const char *plugin_name, const OrchValue *settings,
                              const OrchValue *config, bool is_root, uint64_t *set)
{
    uint64_t allowed = ORCH_DEFAULT_CAPABILITIES, added = 0, dropped = 0;
    if (!orch_capabilities_read(call, settings, "allow_caps", &allowed) ||
        !orch_capabilities_read(call, config, "cap_add", &added) ||
        !orch_capabilities_read(call, config, "cap_drop", &dropped))
        return false;
    if (added & ~allowed)
        return orch_fail(call, ORCH_DENIED, "cap_add: the operator has not put \"%s\" in the %s plugin's allow_caps",
                         capability_names[__builtin_ctzll(added & ~allowed)], plugin_name);
    *set = ((is_root ? ORCH_DEFAULT_CAPABILITIES : ORCH_CAPABILITY(CAP_NET_BIND_SERVICE)) & allowed & ~dropped) | added;
    return true;
}
