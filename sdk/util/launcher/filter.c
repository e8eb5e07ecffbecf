/* Filters on a task's system calls. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "orch/util/text.h"
#include "util/launcher/steps.h"

enum {
    NEVER = -1,
    BINARY_TREE = 2,
};

/* Calls that reach past the namespaces, or into parts of the kernel that few programs need and many exploits do. Each
 * row is allowed to a task that has been given its capability. */
static const struct {
    int unless;
    const char *names;
    bool for_containers; /* Only: without the capability, the kernel refuses an exec task all that matters. */
} guarded[] = {
    {CAP_SYS_ADMIN, "mount umount2 pivot_root fsopen fsmount fspick open_tree move_mount setns unshare quotactl",
     false},
    {CAP_BPF, "bpf", false},
    {CAP_PERFMON, "perf_event_open", false},
    {CAP_SYS_PTRACE, "userfaultfd", false},
    {CAP_DAC_READ_SEARCH, "open_by_handle_at", false},
    {CAP_SYS_MODULE, "init_module finit_module delete_module", false},
    {CAP_SYS_BOOT, "reboot", false},
    {CAP_SYSLOG, "syslog", false},
    {CAP_SYS_PACCT, "acct", false},
    {CAP_SYS_RAWIO, "iopl ioperm", false},
    {NEVER, "kexec_load kexec_file_load swapon swapoff add_key request_key keyctl io_uring_setup", false},
    {CAP_SYS_ADMIN, "umount fsconfig mount_setattr quotactl_fd sethostname setdomainname fanotify_init", true},
    {CAP_SYS_CHROOT, "chroot", true},
    {CAP_SYS_PTRACE, "kcmp pidfd_getfd process_madvise", true},
    {CAP_SYS_TIME, "settimeofday stime clock_settime clock_settime64", true},
    {CAP_SYS_TTY_CONFIG, "vhangup", true},
    {CAP_SYS_NICE, "get_mempolicy set_mempolicy set_mempolicy_home_node mbind", true},
    {NEVER, "move_pages migrate_pages", true},
};

/* What any container may call, on any architecture. The rest looks as if the kernel lacked it, which is what a C
 * library expects of a call that is newer than this list. */
static const char *const ordinary[] = {
    /* Descriptors. */
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek _llseek close close_range dup dup2 "
    "dup3 fcntl fcntl64 ioctl flock pipe pipe2 sendfile sendfile64 splice tee vmsplice copy_file_range",
    /* Files. */
    "open openat openat2 creat access faccessat faccessat2 stat stat64 lstat lstat64 fstat fstat64 fstatat64 "
    "newfstatat "
    "statx statfs statfs64 fstatfs fstatfs64 getdents getdents64 getcwd chdir fchdir umask name_to_handle_at mkdir "
    "mkdirat rmdir mknod mknodat link linkat unlink unlinkat symlink symlinkat readlink readlinkat rename renameat "
    "renameat2 truncate truncate64 ftruncate ftruncate64 fallocate",
    "chmod fchmod fchmodat fchmodat2 chown chown32 fchown fchown32 lchown lchown32 fchownat utime utimes futimesat "
    "utimensat utimensat_time64 getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr "
    "flistxattr removexattr lremovexattr fremovexattr",
    "sync syncfs fsync fdatasync sync_file_range sync_file_range2 arm_sync_file_range readahead fadvise64 fadvise64_64 "
    "arm_fadvise64_64 cachestat io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents "
    "io_pgetevents_time64",
    /* Waiting. */
    "poll ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 epoll_create epoll_create1 epoll_ctl "
    "epoll_wait "
    "epoll_pwait epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch "
    "fanotify_mark futex futex_time64 futex_waitv futex_wait futex_wake futex_requeue get_robust_list set_robust_list "
    "pause restart_syscall",
    /* Memory. */
    "brk mmap mmap2 munmap mremap mprotect msync madvise mincore mlock mlock2 mlockall munlock munlockall mseal "
    "remap_file_pages membarrier memfd_create memfd_secret map_shadow_stack pkey_alloc pkey_free pkey_mprotect",
    /* Processes. */
    "fork vfork execve execveat exit exit_group wait4 waitid waitpid getpid getppid gettid getpgid setpgid getpgrp "
    "getsid setsid set_tid_address rseq prctl pidfd_open process_mrelease ptrace process_vm_readv process_vm_writev "
    "getrlimit ugetrlimit setrlimit prlimit64 getrusage times uname sysinfo getrandom",
    "getcpu getpriority setpriority ioprio_get ioprio_set sched_yield sched_getaffinity sched_setaffinity "
    "sched_getattr "
    "sched_setattr sched_getparam sched_setparam sched_getscheduler sched_setscheduler sched_get_priority_max "
    "sched_get_priority_min sched_rr_get_interval sched_rr_get_interval_time64",
    /* Identity, and confining oneself further. */
    "getuid getuid32 geteuid geteuid32 getresuid getresuid32 setuid setuid32 setreuid setreuid32 setresuid setresuid32 "
    "setfsuid setfsuid32 getgid getgid32 getegid getegid32 getresgid getresgid32 setgid setgid32 setregid setregid32 "
    "setresgid setresgid32 setfsgid setfsgid32 getgroups getgroups32 setgroups setgroups32 capget capset seccomp "
    "landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    /* Signals. */
    "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask sigprocmask rt_sigpending rt_sigsuspend "
    "rt_sigreturn sigreturn rt_sigqueueinfo rt_tgsigqueueinfo rt_sigtimedwait rt_sigtimedwait_time64 sigaltstack "
    "signalfd signalfd4",
    /* Time. */
    "time gettimeofday adjtimex clock_adjtime clock_adjtime64 clock_getres clock_getres_time64 clock_gettime "
    "clock_gettime64 clock_nanosleep clock_nanosleep_time64 nanosleep alarm getitimer setitimer timer_create "
    "timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime timer_settime64 timerfd_create "
    "timerfd_gettime timerfd_gettime64 timerfd_settime timerfd_settime64",
    /* Sockets, and other ways between processes. */
    "socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt send sendto "
    "sendmsg sendmmsg recv recvfrom recvmsg recvmmsg recvmmsg_time64",
    "msgget msgctl msgsnd msgrcv semget semctl semop semtimedop semtimedop_time64 shmget shmctl shmat shmdt mq_open "
    "mq_unlink mq_notify mq_getsetattr mq_timedsend mq_timedsend_time64 mq_timedreceive mq_timedreceive_time64",
    /* Of one architecture. */
    "arch_prctl modify_ldt get_thread_area set_thread_area set_tls cacheflush breakpoint swapcontext "
    "riscv_flush_icache "
    "riscv_hwprobe",
};

static bool has(uint64_t set, int capability)
{
    return capability != NEVER && (set >> capability & 1);
}

static void check(int result)
{
    errno = -result;
    if (result != 0)
        launcher_die("cannot filter the task's system calls");
}

static scmp_filter_ctx filter_new(uint32_t otherwise)
{
    scmp_filter_ctx filter = orch_allocated(seccomp_init(otherwise));
    /* Without these, a 32-bit program would be killed at its first call. */
    uint32_t native = seccomp_arch_native();
    if (native == SCMP_ARCH_X86_64 || native == SCMP_ARCH_AARCH64)
        check(seccomp_arch_add(filter, native == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM));
    return filter;
}

static void add_rules(scmp_filter_ctx filter, uint32_t action, const char *names)
{
    ORCH_AUTO_STRINGS OrchStrings list = orch_split(names, " ");
    for (size_t i = 0; i < list.count; i++) {
        int call = seccomp_syscall_resolve_name(list.items[i]);
        if (call != __NR_SCMP_ERROR)
            check(seccomp_rule_add(filter, action, call, 0));
    }
}

static void add_rule_if(scmp_filter_ctx filter, uint32_t action, int call, struct scmp_arg_cmp condition)
{
    check(seccomp_rule_add(filter, action, call, 1, condition));
}

/* A user namespace would give every capability back. A filter cannot see clone3's flags, but libc falls back. */
static void refuse_user_namespaces(scmp_filter_ctx filter)
{
    add_rule_if(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone),
                SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER));
}

void launcher_filter_task(uint64_t capabilities)
{
    scmp_filter_ctx filter = filter_new(SCMP_ACT_ALLOW);
    for (size_t i = 0; i < ORCH_COUNT_OF(guarded); i++)
        if (!guarded[i].for_containers && !has(capabilities, guarded[i].unless))
            add_rules(filter, SCMP_ACT_ERRNO(EPERM), guarded[i].names);
    if (!has(capabilities, CAP_SYS_ADMIN)) {
        refuse_user_namespaces(filter);
        add_rules(filter, SCMP_ACT_ERRNO(ENOSYS), "clone3");
    }
    check(seccomp_load(filter));
}

static void add_container_rules(scmp_filter_ctx filter, uint64_t capabilities)
{
    static const uint32_t personalities[] = {PER_LINUX, PER_LINUX32, UNAME26, UNAME26 | PER_LINUX32, UINT32_MAX};
    /* It was the capability for these before they had their own. */
    if (has(capabilities, CAP_SYS_ADMIN))
        capabilities |= UINT64_C(1) << CAP_BPF | UINT64_C(1) << CAP_PERFMON | UINT64_C(1) << CAP_SYSLOG;
    for (size_t i = 0; i < ORCH_COUNT_OF(ordinary); i++)
        add_rules(filter, SCMP_ACT_ALLOW, ordinary[i]);
    for (size_t i = 0; i < ORCH_COUNT_OF(guarded); i++)
        add_rules(filter, has(capabilities, guarded[i].unless) ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM),
                  guarded[i].names);
    for (size_t i = 0; i < ORCH_COUNT_OF(personalities); i++)
        add_rule_if(filter, SCMP_ACT_ALLOW, SCMP_SYS(personality), SCMP_A0(SCMP_CMP_EQ, personalities[i]));
    /* No namespace holds the sockets to a hypervisor, and those to the kernel's ciphers have been a way to root. */
    add_rule_if(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_LT, AF_ALG));
    for (unsigned family = AF_ALG + 1; family < AF_MAX; family++)
        if (family != AF_VSOCK)
            add_rule_if(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, family));
    if (has(capabilities, CAP_SYS_ADMIN)) {
        add_rules(filter, SCMP_ACT_ALLOW, "clone clone3");
    } else {
        refuse_user_namespaces(filter);
        add_rule_if(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, 0));
    }
}

static void compile_container_filter(uint64_t capabilities, const char *path)
{
    scmp_filter_ctx filter = filter_new(SCMP_ACT_ERRNO(ENOSYS));
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE));
    add_container_rules(filter, capabilities);
    /* By way of memory, where a write is never cut short. */
    ORCH_AUTO_CLOSE int program = memfd_create("filter", MFD_CLOEXEC);
    check(seccomp_export_bpf(filter, program));
    seccomp_release(filter);
    ORCH_AUTO_FREE char *draft = orch_format("%s.XXXXXX", path);
    ORCH_AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    off_t size = lseek(program, 0, SEEK_END);
    errno = ENOSPC;
    if (fd >= 0 && sendfile(fd, program, &(off_t){0}, (size_t)size) == size && fsync(fd) == 0 &&
        rename(draft, path) == 0)
        return;
    int cause = errno;
    unlink(draft);
    errno = cause;
    launcher_die("cannot write %s", path);
}

/* To compile it takes longer than all the rest of a start, so it is kept, for this very launcher and these
 * capabilities. */
int launcher_open_filter(const Options *options)
{
    struct stat own;
    if (!options->filter_cache)
        return -1;
    if (stat("/proc/self/exe", &own) != 0)
        launcher_die("cannot find the launcher's own file");
    ORCH_AUTO_FREE char *path = orch_format("%s/seccomp-%llx-%llx-%" PRIx64, options->filter_cache,
                                            (long long)own.st_mtime, (long long)own.st_size, options->capabilities);
    if (access(path, F_OK) != 0)
        compile_container_filter(options->capabilities, path);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        launcher_die("cannot open %s", path);
    return fd;
}

void launcher_filter_container(int filter)
{
    ORCH_AUTO_FREE struct sock_filter *code = orch_allocated(calloc(BPF_MAXINSNS, sizeof *code));
    ssize_t size = pread(filter, code, BPF_MAXINSNS * sizeof *code, 0);
    struct sock_fprog program = {(unsigned short)(size > 0 ? (size_t)size / sizeof *code : 0), code};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        launcher_die("cannot filter the task's system calls");
    close(filter);
}
