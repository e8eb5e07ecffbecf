/* Who an exec task runs as, and with which capabilities. */
#include "drivers/exec/privileges.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <strings.h>

#include "drivers/exec/launcher/plan.h"
#include "drivers/users.h"

#define BIT(capability) (UINT64_C(1) << (capability))
/* What a root in a container commonly has. */
#define USUAL_CAPABILITIES                                                                                             \
    (BIT(CAP_AUDIT_WRITE) | BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) |               \
     BIT(CAP_KILL) | BIT(CAP_MKNOD) | BIT(CAP_NET_BIND_SERVICE) | BIT(CAP_SETFCAP) | BIT(CAP_SETGID) |                 \
     BIT(CAP_SETPCAP) | BIT(CAP_SETUID) | BIT(CAP_SYS_CHROOT))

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
    CAPABILITY_COUNT = sizeof capability_names / sizeof *capability_names,
};

/* Leaves the set alone if the key is absent. */
static bool read_capabilities(OrchCall *call, const OrchValue *map, const char *key, uint64_t *set)
{
    if (orch_get(map, key))
        *set = 0;
    ORCH_EACH (item, orch_get(map, key)) {
        const char *name = item->string + (strncasecmp(item->string, "cap_", 4) == 0 ? 4 : 0);
        uint64_t found = strcasecmp(name, "all") == 0 ? BIT(CAPABILITY_COUNT) - 1 : 0;
        for (int capability = 0; capability < CAPABILITY_COUNT; capability++)
            found |= strcasecmp(name, capability_names[capability]) == 0 ? BIT(capability) : 0;
        if (!found)
            return orch_fail(call, ORCH_INVALID, "%s: there is no capability \"%s\"; see capabilities(7)", key,
                             item->string);
        *set |= found;
    }
    return true;
}

static bool describe_capabilities(const OrchValue *settings, OrchCall *call, const OrchValue *config, bool is_root,
                                  Words *args)
{
    uint64_t allowed = USUAL_CAPABILITIES, added = 0, dropped = 0;
    if (!read_capabilities(call, settings, "allow_caps", &allowed) ||
        !read_capabilities(call, config, "cap_add", &added) || !read_capabilities(call, config, "cap_drop", &dropped))
        return false;
    if (added & ~allowed)
        return orch_fail(call, ORCH_DENIED, "cap_add: the operator has not put \"%s\" in the exec plugin's allow_caps",
                         capability_names[__builtin_ctzll(added & ~allowed)]);
    /* Most of the usual ones would make root of any user, who therefore gets only what it takes to serve port 80. */
    uint64_t set = ((is_root ? USUAL_CAPABILITIES : BIT(CAP_NET_BIND_SERVICE)) & allowed & ~dropped) | added;
    words_add(args, "--capabilities");
    words_add(args, "%" PRIu64, set);
    return true;
}

bool privileges_check_settings(OrchCall *call, const OrchValue *settings)
{
    uint64_t set;
    return read_capabilities(call, settings, "allow_caps", &set) && denied_ids_are_sound(call, settings);
}

static bool has_word(const char *list, const char *word)
{
    for (size_t length; *(list += strspn(list, ", ")); list += length)
        if ((length = strcspn(list, ", ")) == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    return false;
}

static bool check_denylist(const OrchHost *host, OrchCall *call, const struct passwd *user)
{
    const OrchValue *options = orch_get(host->node_settings, "options");
    const char *denylist = orch_get_string(options, "user.denylist") ?: orch_get_string(options, "user.blacklist") ?: "root";
    if (has_word(denylist, user->pw_name) || (user->pw_uid == 0 && has_word(denylist, "root")))
        return orch_fail(call, ORCH_DENIED, "the client's option user.denylist keeps tasks from running as \"%s\"",
                         user->pw_name);
    return true;
}

/* What the task only inherited from the agent would describe the wrong user, and folders that it cannot see. */
static void describe_env(const OrchTask *task, const struct passwd *user, Words *env)
{
    const char *const own[][2] = {
        {"USER", user->pw_name}, {"LOGNAME", user->pw_name}, {"HOME", "/local"}, {"TMPDIR", "/tmp"}};
    bool from_job[sizeof own / sizeof *own] = {false};
    for (const char *const *variable = task->env; *variable; variable++) {
        bool is_inherited = false;
        for (size_t i = 0; i < sizeof own / sizeof *own; i++) {
            size_t length = strlen(own[i][0]);
            if (strncmp(*variable, own[i][0], length) != 0 || (*variable)[length] != '=')
                continue;
            const char *agents = getenv(own[i][0]);
            is_inherited = agents && strcmp(agents, *variable + length + 1) == 0;
            from_job[i] = !is_inherited;
        }
        if (!is_inherited)
            words_add(env, LAUNCHER_ENV_PREFIX "%s", *variable);
    }
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (!from_job[i])
            words_add(env, LAUNCHER_ENV_PREFIX "%s=%s", own[i][0], own[i][1]);
}

bool privileges_describe(const OrchHost *host, const OrchValue *settings, OrchCall *call, const OrchTask *task,
                         Words *args, Words *env)
{
    User user;
    if (!user_find(call, task->user ? task->user : "nobody", &user) || !check_denylist(host, call, &user.entry) ||
        !user_is_allowed(call, settings, &user))
        return false;
    words_add(args, "--uid");
    words_add(args, "%u", user.entry.pw_uid);
    words_add(args, "--gid");
    words_add(args, "%u", user.entry.pw_gid);
    for (int i = 0; i < user.group_count; i++) {
        words_add(args, "--group");
        words_add(args, "%u", user.groups[i]);
    }
    describe_env(task, &user.entry, env);
    return describe_capabilities(settings, call, task->config, user.entry.pw_uid == 0, args);
}
