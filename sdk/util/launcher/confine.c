/* Gives up root, capabilities and dangerous system calls. */
#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/launcher/options.h"

enum {
    NEVER = -1,
    CAPABILITY_BITS = 64,
};

/* Calls that reach past the namespaces, or into parts of the kernel that few programs need and many exploits do. Each
 * is allowed to a task that has been given the capability beside it. */
static const struct {
    const char *name;
    int unless;
} denied[] = {
    {"mount", CAP_SYS_ADMIN},
    {"umount2", CAP_SYS_ADMIN},
    {"pivot_root", CAP_SYS_ADMIN},
    {"fsopen", CAP_SYS_ADMIN},
    {"fsmount", CAP_SYS_ADMIN},
    {"fspick", CAP_SYS_ADMIN},
    {"open_tree", CAP_SYS_ADMIN},
    {"move_mount", CAP_SYS_ADMIN},
    {"setns", CAP_SYS_ADMIN},
    {"unshare", CAP_SYS_ADMIN},
    {"quotactl", CAP_SYS_ADMIN},
    {"bpf", CAP_BPF},
    {"perf_event_open", CAP_PERFMON},
    {"userfaultfd", CAP_SYS_PTRACE},
    {"open_by_handle_at", CAP_DAC_READ_SEARCH},
    {"init_module", CAP_SYS_MODULE},
    {"finit_module", CAP_SYS_MODULE},
    {"delete_module", CAP_SYS_MODULE},
    {"reboot", CAP_SYS_BOOT},
    {"syslog", CAP_SYSLOG},
    {"acct", CAP_SYS_PACCT},
    {"iopl", CAP_SYS_RAWIO},
    {"ioperm", CAP_SYS_RAWIO},
    {"kexec_load", NEVER},
    {"kexec_file_load", NEVER},
    {"swapon", NEVER},
    {"swapoff", NEVER},
    {"add_key", NEVER},
    {"request_key", NEVER},
    {"keyctl", NEVER},
    {"io_uring_setup", NEVER},
};

static bool has(uint64_t set, int capability)
{
    return capability != NEVER && (set >> capability & 1);
}

static void filter_system_calls(uint64_t capabilities)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int problem = filter ? 0 : -ENOMEM;
    /* Without these, a 32-bit program would be killed at its first call. */
    uint32_t native = seccomp_arch_native();
    if (!problem && (native == SCMP_ARCH_X86_64 || native == SCMP_ARCH_AARCH64))
        problem = seccomp_arch_add(filter, native == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM);
    for (size_t i = 0; !problem && i < sizeof denied / sizeof *denied; i++) {
        int call = seccomp_syscall_resolve_name(denied[i].name);
        if (call != __NR_SCMP_ERROR && !has(capabilities, denied[i].unless))
            problem = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 0);
    }
    /* A user namespace would give every capability back. A filter cannot see clone3's flags, but libc falls back. */
    if (!problem && !has(capabilities, CAP_SYS_ADMIN))
        problem = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                                   SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER))
                      ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    errno = -(problem ?: seccomp_load(filter));
    if (errno)
        launcher_die("cannot filter the task's system calls");
}

/* Returns those of `wanted` that the launcher had, and so still has. */
static uint64_t limit_bounding_set(uint64_t wanted)
{
    uint64_t kept = 0;
    for (int capability = 0, held; capability < CAPABILITY_BITS && (held = prctl(PR_CAPBSET_READ, capability)) >= 0;
         capability++) {
        if (held && has(wanted, capability))
            kept |= UINT64_C(1) << capability;
        else if (held && prctl(PR_CAPBSET_DROP, capability) != 0)
            launcher_die("cannot drop capability %d", capability);
    }
    return kept;
}

static void keep_capabilities(uint64_t set)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    uint32_t low = (uint32_t)set, high = (uint32_t)(set >> 32);
    struct __user_cap_data_struct halves[] = {{low, low, low}, {high, high, high}};
    if (syscall(SYS_capset, &header, halves) != 0)
        launcher_die("cannot set the task's capabilities");
    for (int capability = 0; capability < CAPABILITY_BITS; capability++)
        if (has(set, capability) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) != 0)
            launcher_die("cannot give the task capability %d", capability);
}

void launcher_confine(const Options *options)
{
    uint64_t kept = limit_bounding_set(options->capabilities);
    if (prctl(PR_SET_KEEPCAPS, 1) != 0 || setgroups(options->group_count, options->groups) != 0 ||
        setgid(options->gid) != 0 || setuid(options->uid) != 0)
        launcher_die("cannot become the user %u", options->uid);
    keep_capabilities(kept);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        launcher_die("cannot forbid new privileges");
    filter_system_calls(kept);
}
