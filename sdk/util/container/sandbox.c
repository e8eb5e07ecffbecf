/* Describes a container to the launcher. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "orch/util/image_sandbox.h"
#include "util/launch.h"
#include "util/launcher/options.h"

#define CGROUPS "/sys/fs/cgroup"

/* The devices that a container gets, with their strings. */
typedef struct {
    OrchDeviceNode *items;
    size_t count;
    OrchStrings paths;
} Devices;

bool orch_image_sandbox_probe(OrchCall *call)
{
    return mount_setattr(-1, "", 0, NULL, 0) == 0 || errno != ENOSYS ||
           orch_fail(call, ORCH_UNAVAILABLE, "it needs Linux 5.12 or later");
}

int orch_image_sandbox_open(const OrchHost *host, OrchCall *call)
{
    int fd = open_tree(AT_FDCWD, host->plugin_dir, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    if (fd >= 0 && mount_setattr(fd, "", AT_EMPTY_PATH, &attributes, sizeof attributes) == 0)
        return fd;
    orch_fail_for_now(call, ORCH_FAILED, "cannot mount %s: %s", host->plugin_dir, strerror(errno));
    orch_close_pointee(&fd);
    return -1;
}

static bool is_set(const OrchImageSandbox *sandbox, const char *key)
{
    return orch_get_bool(sandbox->container->task->config, key);
}

static void add_flag(Launch *launch, const char *name, bool is_wanted)
{
    if (is_wanted)
        orch_strings_add(&launch->args, "%s", name);
}

static void add_namespace(Launch *launch, const char *kind, bool is_wanted)
{
    if (is_wanted)
        orch_strings_add_pair(&launch->args, "--private", kind);
}

static bool add_ulimit(Launch *launch, OrchCall *call, const OrchUlimit *limit)
{
    static const char *const names[RLIM_NLIMITS] = {
        [RLIMIT_AS] = "as",           [RLIMIT_CORE] = "core",         [RLIMIT_CPU] = "cpu",
        [RLIMIT_DATA] = "data",       [RLIMIT_FSIZE] = "fsize",       [RLIMIT_LOCKS] = "locks",
        [RLIMIT_MEMLOCK] = "memlock", [RLIMIT_MSGQUEUE] = "msgqueue", [RLIMIT_NICE] = "nice",
        [RLIMIT_NOFILE] = "nofile",   [RLIMIT_NPROC] = "nproc",       [RLIMIT_RSS] = "rss",
        [RLIMIT_RTPRIO] = "rtprio",   [RLIMIT_RTTIME] = "rttime",     [RLIMIT_SIGPENDING] = "sigpending",
        [RLIMIT_STACK] = "stack",
    };
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++) {
        if (!orch_equal(names[resource], limit->name))
            continue;
        launch_add_number(launch, "--ulimit", resource);
        orch_strings_add(&launch->args, "%" PRId64, limit->soft);
        orch_strings_add(&launch->args, "%" PRId64, limit->hard);
        return true;
    }
    return orch_fail(call, ORCH_INVALID, "ulimit: there is no limit \"%s\"; they have names such as nofile and memlock",
                     limit->name);
}

/* What a container shares with the commands that are run beside it. */
static bool describe_process(const OrchHost *host, OrchCall *call, const OrchImageSandbox *sandbox, Launch *launch)
{
    const OrchContainer *container = sandbox->container;
    const OrchValue *config = container->task->config;
    bool is_privileged = is_set(sandbox, "privileged");
    *launch = (Launch){host, container->task,
                       orch_format("/proc/%d/fd/%d/%s", getpid(), sandbox->programs, sandbox->launcher),
                       .oom_score_adj = (int32_t)orch_get_int(config, "oom_score_adj")};
    orch_strings_add(&launch->args, "--image");
    orch_strings_add_pair(&launch->args, "--user", sandbox->user ?: "");
    orch_strings_add_pair(&launch->args, "--work-dir", sandbox->work_dir);
    ORCH_EACH (group, orch_get(config, "group_add"))
        orch_strings_add_pair(&launch->args, "--group-name", group->string);
    launch_add_number(launch, "--capabilities", is_privileged ? UINT64_MAX : container->capabilities);
    add_flag(launch, "--no-new-privileges", sandbox->no_new_privileges);
    if (!is_privileged && !sandbox->no_filter)
        orch_strings_add_pair(&launch->args, "--filter-cache", host->data_dir);
    for (size_t i = 0; i < sandbox->env->count; i++)
        orch_strings_add(&launch->env, LAUNCHER_ENV_PREFIX "%s", sandbox->env->items[i]);
    for (size_t i = 0; i < container->ulimit_count; i++)
        if (!add_ulimit(launch, call, &container->ulimits[i]))
            return false;
    return true;
}

/* Any other would be set for the whole host. */
static bool is_own_sysctl(const OrchImageSandbox *sandbox, const char *path)
{
    static const char *const of_ipc[] = {"kernel/msg*", "kernel/sem", "kernel/shm*", "fs/mqueue/*"};
    for (size_t i = 0; i < ORCH_COUNT_OF(of_ipc); i++)
        if (fnmatch(of_ipc[i], path, FNM_PATHNAME) == 0)
            return !sandbox->host_ipc;
    if (orch_equal(path, "kernel/domainname"))
        return sandbox->hostname != NULL;
    return orch_skip_prefix(path, "net/") && (sandbox->network_namespace || sandbox->no_network) && !strstr(path, "..");
}

static void add_sysctl(Launch *launch, const char *path, const char *value)
{
    orch_strings_add(&launch->args, "--sysctl");
    orch_strings_add_pair(&launch->args, path, value);
}

static bool describe_sysctls(OrchCall *call, const OrchImageSandbox *sandbox, Launch *launch)
{
    /* As with Docker, any user may listen on any port of a network that is not the host's, and ping. */
    if (is_own_sysctl(sandbox, "net/")) {
        add_sysctl(launch, "net/ipv4/ip_unprivileged_port_start", "0");
        add_sysctl(launch, "net/ipv4/ping_group_range", "0 2147483647");
    }
    ORCH_EACH (item, orch_get(launch->task->config, "sysctl")) {
        ORCH_AUTO_FREE char *path = orch_format("%s", item->key);
        for (char *dot; !strchr(item->key, '/') && (dot = strchr(path, '.'));)
            *dot = '/';
        if (!is_own_sysctl(sandbox, path))
            return orch_fail(call, ORCH_DENIED, "sysctl: %s is not of a namespace that the container has to itself",
                             item->key);
        add_sysctl(launch, path, item->string);
    }
    return true;
}

static size_t depth_of(const char *target)
{
    ORCH_AUTO_STRINGS OrchStrings parts = orch_split(target, "/");
    return parts.count;
}

/* A mount comes after those that it lies in, and otherwise in the order that it was given. */
static int by_depth(const void *a, const void *b)
{
    const OrchContainerMount *first = *(const OrchContainerMount *const *)a,
                             *second = *(const OrchContainerMount *const *)b;
    size_t first_depth = depth_of(first->target), second_depth = depth_of(second->target);
    return first_depth != second_depth ? (first_depth > second_depth) - (first_depth < second_depth)
                                       : (first > second) - (first < second);
}

/* `flag` starts with a comma. */
static const char *flag_of(const OrchContainerMount *mount, const char *flag)
{
    return orch_has_word(mount->options ?: "", ",", flag + 1) ? flag : "";
}

static void describe_mount(Launch *launch, const OrchContainerMount *mount)
{
    const OrchValue *tmpfs = orch_get(mount->block, "tmpfs_options");
    const char *propagation = mount->propagation ?: "";
    ORCH_AUTO_FREE char *kind = orch_format(
        "%s,%s,%s,%s%s%s%s", mount->read_only ? "ro" : "rw", propagation + (*propagation == 'r'),
        mount->type == ORCH_MOUNT_TMPFS ? "tmpfs" : "", mount->type != ORCH_MOUNT_BIND && !mount->no_copy ? "fill" : "",
        flag_of(mount, ",noexec"), flag_of(mount, ",nosuid"), flag_of(mount, ",nodev"));
    ORCH_AUTO_FREE char *size =
        orch_get_int(tmpfs, "size") > 0 ? orch_format(",size=%" PRId64, orch_get_int(tmpfs, "size")) : NULL;
    ORCH_AUTO_FREE char *options =
        orch_format("mode=%o%s", (unsigned)orch_get_int(tmpfs, "mode") & 07777 ?: 01777, size ?: "");
    launch_add_mount(launch, kind, mount->type == ORCH_MOUNT_TMPFS ? options : mount->source, mount->target);
}

static void describe_mounts(const OrchContainer *container, Launch *launch)
{
    ORCH_AUTO_FREE const OrchContainerMount **order = orch_allocated(calloc(container->mount_count + 1, sizeof *order));
    for (size_t i = 0; i < container->mount_count; i++)
        order[i] = &container->mounts[i];
    qsort(order, container->mount_count, sizeof *order, by_depth);
    for (size_t i = 0; i < container->mount_count; i++)
        describe_mount(launch, order[i]);
}

/* Runtimes such as Java's size themselves by the limits that they find there. */
static void describe_cgroups(const OrchImageSandbox *sandbox, const OrchStrings *folders, Launch *launch)
{
    const char *kind = is_set(sandbox, "privileged") ? "rw" : "ro";
    bool is_unified = folders->count == 1;
    bool is_private = sandbox->cgroup_namespace ? orch_equal(sandbox->cgroup_namespace, "private") : is_unified;
    add_namespace(launch, "cgroup", is_private);
    if (is_unified) {
        launch_add_mount(launch, kind, is_private ? folders->items[0] : CGROUPS, CGROUPS);
        return;
    }
    launch_add_mount(launch, "ro,tmpfs", "mode=755", CGROUPS);
    for (size_t i = 0; i < folders->count; i++) {
        const char *below = orch_skip_prefix(folders->items[i], CGROUPS "/") ?: "";
        ORCH_AUTO_FREE char *hierarchy = orch_format("%.*s", (int)strcspn(below, "/"), below);
        ORCH_AUTO_STRINGS OrchStrings names = orch_split(hierarchy, ",");
        if (names.count > 1) /* such as "cpu,cpuacct", which is known by each name too */
            orch_strings_add(&names, "%s", hierarchy);
        for (size_t j = 0; j < names.count; j++) {
            ORCH_AUTO_FREE char *target = orch_format(CGROUPS "/%s", names.items[j]);
            launch_add_mount(launch, kind, folders->items[i], target);
        }
    }
}

static void add_device(Devices *devices, const char *source, const char *target, const char *permissions)
{
    orch_strings_add_pair(&devices->paths, source, target);
    char *const *kept = devices->paths.items + devices->paths.count - 2;
    devices->items = orch_allocated(reallocarray(devices->items, devices->count + 1, sizeof *devices->items));
    devices->items[devices->count++] = (OrchDeviceNode){sizeof(OrchDeviceNode), kept[0], kept[1], permissions};
}

/* Returns false if the source is no folder. */
static bool add_folder_of_devices(Devices *devices, const char *source, const char *target, const char *permissions)
{
    DIR *folder = opendir(source);
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        ORCH_AUTO_FREE char *from = orch_format("%s/%s", source, entry->d_name),
                            *to = orch_format("%s/%s", target, entry->d_name);
        if (entry->d_name[0] == '.' || orch_has_word("/dev/pts /dev/ptmx /dev/shm /dev/mqueue /dev/console", " ", from))
            continue;
        if (entry->d_type == DT_DIR)
            add_folder_of_devices(devices, from, to, permissions);
        else if (entry->d_type == DT_CHR || entry->d_type == DT_BLK)
            add_device(devices, from, to, permissions);
    }
    closedir(folder);
    return true;
}

static Devices list_devices(const OrchImageSandbox *sandbox)
{
    Devices devices = {0};
    if (is_set(sandbox, "privileged"))
        add_folder_of_devices(&devices, "/dev", "/dev", "rwm");
    for (size_t i = 0; i < sandbox->container->device_count; i++) {
        const OrchDeviceNode *node = &sandbox->container->devices[i];
        if (!add_folder_of_devices(&devices, node->host_path, node->task_path, node->permissions))
            add_device(&devices, node->host_path, node->task_path, node->permissions);
    }
    return devices;
}

static void devices_free(Devices *devices)
{
    free(devices->items);
    orch_strings_free(&devices->paths);
}

static void describe_root(const OrchImageSandbox *sandbox, Launch *launch)
{
    launch->network_namespace = sandbox->network_namespace;
    orch_strings_add_pair(&launch->args, "--root", sandbox->scratch_dir);
    for (size_t i = 0; i < sandbox->layers->count; i++)
        orch_strings_add_pair(&launch->args, "--layer", sandbox->layers->items[i]);
    if (sandbox->hostname)
        orch_strings_add_pair(&launch->args, "--hostname", sandbox->hostname);
    if (sandbox->shm_bytes)
        launch_add_number(launch, "--shm-bytes", (uint64_t)sandbox->shm_bytes);
    add_namespace(launch, "pid", !sandbox->host_pids);
    add_namespace(launch, "ipc", !sandbox->host_ipc);
    add_namespace(launch, "net", sandbox->no_network && !sandbox->network_namespace);
    add_flag(launch, "--no-pivot", sandbox->no_pivot_root);
    add_flag(launch, "--privileged", is_set(sandbox, "privileged"));
    add_flag(launch, "--read-only", is_set(sandbox, "readonly_rootfs"));
    add_flag(launch, "--init", is_set(sandbox, "init"));
    add_flag(launch, "--terminal", is_set(sandbox, "tty"));
    add_flag(launch, "--interactive", is_set(sandbox, "interactive"));
}

static bool make_cgroups(const OrchHost *host, OrchCall *call, const OrchImageSandbox *sandbox, const Devices *devices,
                         OrchStrings *folders)
{
    const OrchContainer *container = sandbox->container;
    OrchTask limited = {0};
    memcpy(&limited, container->task, container->task->size < sizeof limited ? container->task->size : sizeof limited);
    limited.cpu_set = container->cpu_set;
    limited.memory_mb = container->memory_soft_mb ?: limited.memory_mb;
    limited.memory_max_mb = container->memory_soft_mb ? container->memory_mb ?: -1 : 0;
    const OrchCgroupLimits limits = {
        .pids = container->pids ? container->pids + 1 : 0, /* with the launcher */
        .defer_cpu_share = true,
        .cpu_period_us = container->cpu_period_us,
        .cpu_quota_us = container->cpu_quota_us,
        .limits_devices = !is_set(sandbox, "privileged"),
        .devices = devices->items,
        .device_count = devices->count,
    };
    return orch_cgroups_make(host, call, &limited, &limits, folders);
}

bool orch_image_sandbox_start(const OrchHost *host, OrchCall *call, const OrchImageSandbox *sandbox,
                              const char *const *argv)
{
    AUTO_LAUNCH Launch launch = {0};
    ORCH_AUTO_STRINGS OrchStrings cgroups = {0};
    __attribute__((cleanup(devices_free))) Devices devices = list_devices(sandbox);
    if (!describe_process(host, call, sandbox, &launch) || !describe_sysctls(call, sandbox, &launch) ||
        !make_cgroups(host, call, sandbox, &devices, &cgroups))
        return false;
    describe_root(sandbox, &launch);
    describe_cgroups(sandbox, &cgroups, &launch);
    describe_mounts(sandbox->container, &launch);
    for (size_t i = 0; i < devices.count; i++)
        launch_add_device(&launch, &devices.items[i]);
    return launch_start(&launch, call, &cgroups, argv);
}

bool orch_image_sandbox_exec(const OrchHost *host, OrchCall *call, const OrchImageSandbox *sandbox,
                             const OrchCommand *command, int *exit_code)
{
    AUTO_LAUNCH Launch launch = {0};
    return describe_process(host, call, sandbox, &launch) && launch_exec(&launch, call, command, exit_code);
}
