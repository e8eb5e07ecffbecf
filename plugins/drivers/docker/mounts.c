/* What a container mounts, and whether it may. */
#include <sys/stat.h>

#include "drivers/docker/docker.h"
#include "orch/util/paths.h"

#define VOLUMES_DISABLED "the operator has not set volumes.enabled in the docker plugin"

/* How a source is used. */
enum {
    MAY_CREATE = 1,
    READ_ONLY = 2,
    OWN_FOLDER = 4,
};

/* realpath for a path whose end need not exist yet. A link that leads nowhere is refused. */
static char *real_path(const char *path)
{
    char *real = realpath(path, NULL);
    struct stat link;
    if (real || errno != ENOENT || lstat(path, &link) == 0)
        return real;
    const char *name = strrchr(path, '/') + 1;
    ORCH_AUTO_FREE char *parent = orch_format("%.*s", (int)(name - path > 1 ? name - path - 1 : 1), path);
    ORCH_AUTO_FREE char *real_parent = orch_equal(name, "..") ? NULL : real_path(parent);
    return real_parent ? orch_format("%s/%s", orch_equal(real_parent, "/") ? "" : real_parent, name) : NULL;
}

char *resolve_path(OrchCall *call, const OrchTask *task, const char *base, const char *path, bool anywhere)
{
    ORCH_AUTO_FREE char *whole = path[0] == '/' ? orch_format("%s", path) : orch_format("%s/%s", base, path);
    char *real = real_path(whole);
    if (!real)
        orch_fail(call, ORCH_INVALID, "cannot follow the path %s: %s", path, strerror(errno));
    else if (anywhere || orch_path_is_in_allocation(real, task))
        return real;
    else
        orch_fail(call, ORCH_DENIED, "%s is outside the allocation's folder, and " VOLUMES_DISABLED, path);
    free(real);
    return NULL;
}

static const OrchValue *volume_settings(const Plan *plan)
{
    return orch_get(plan->driver->settings, "volumes");
}

static bool volumes_enabled(const Plan *plan)
{
    return orch_get_bool(volume_settings(plan), "enabled");
}

/* Whether it is the allocation's folder, or directly in it. */
static bool holds_task_folders(const char *real, const OrchTask *task)
{
    ORCH_AUTO_FREE char *parent = orch_format("%.*s", (int)(strrchr(real, '/') - real), real);
    ORCH_AUTO_FREE char *own = realpath(task->task_dir, NULL);
    return !own || orch_path_is_beneath(own, real) || orch_path_is_beneath(own, parent);
}

/* Whether a path in the allocation's folder is a task's secrets folder, or lies in one. */
static bool is_in_secrets(const char *real, const OrchTask *task)
{
    ORCH_AUTO_FREE char *above = orch_format("%s/..", task->task_dir), *root = realpath(above, NULL);
    const char *inside = root ? orch_skip_prefix(real, root) : NULL;
    const char *rest = inside && *inside ? orch_skip_prefix(strchr(inside + 1, '/'), "/secrets") : NULL;
    return rest && (*rest == '/' || *rest == '\0') && !orch_path_is_beneath(real, task->alloc_dir);
}

/* What is in a task's own folder is bound by its path, so no other task may be able to write there. */
static char *resolve_source(Plan *plan, const char *source, unsigned use)
{
    const OrchTask *task = plan->task;
    char *real = resolve_path(plan->call, task, task->task_dir, source, volumes_enabled(plan) && !(use & OWN_FOLDER));
    if (!real || volumes_enabled(plan) || !orch_path_is_shared(real, task))
        return real;
    ORCH_AUTO_FREE char *exposed = real;
    if (holds_task_folders(exposed, task))
        orch_fail(plan->call, ORCH_DENIED, "%s would let it replace another task's folders, and " VOLUMES_DISABLED,
                  source);
    else if (is_in_secrets(exposed, task))
        orch_fail(plan->call, ORCH_DENIED, "%s is among another task's secrets, and " VOLUMES_DISABLED, source);
    else if (!(use & READ_ONLY) && !orch_path_is_beneath(exposed, task->alloc_dir))
        orch_fail(plan->call, ORCH_DENIED, "%s is in another task's folder, so it must be read-only: " VOLUMES_DISABLED,
                  source);
    else
        return pin_source(plan, exposed, use & MAY_CREATE);
    return NULL;
}

static bool add_bind(Plan *plan, const char *source, const char *target, const char *options)
{
    if (strchr(source, ':'))
        return orch_fail(plan->call, ORCH_INVALID, "Docker cannot bind %s, which has a colon in it", source);
    const char *label = orch_get_nonempty(volume_settings(plan), "selinuxlabel");
    ORCH_AUTO_FREE char *bind = orch_format("%s:%s%s%s%s%s", source, target, options ? ":" : "", options ?: "",
                                            !label    ? ""
                                            : options ? ","
                                                      : ":",
                                            label ?: "");
    json_array_append_new(json_object_get(plan->host, "Binds"), json_string_nocheck(bind));
    return true;
}

static bool add_own_folder(Plan *plan, const char *path, const char *target)
{
    ORCH_AUTO_FREE char *source = resolve_source(plan, path, OWN_FOLDER);
    return source && add_bind(plan, source, target, NULL);
}

/* An engine that does not see the agent's tmpfs would give the task the empty folder beneath it, and a pin tells. */
static bool add_secrets(Plan *plan)
{
    ORCH_AUTO_FREE char *source = resolve_source(plan, "secrets", OWN_FOLDER);
    struct stat outer, inner;
    if (!source)
        return false;
    if (stat(plan->task->task_dir, &outer) != 0 || stat(source, &inner) != 0 || inner.st_dev == outer.st_dev)
        return add_bind(plan, source, "/secrets", NULL);
    ORCH_AUTO_FREE char *pin = pin_source(plan, source, false);
    return pin && add_bind(plan, pin, "/secrets", NULL);
}

static bool add_volume(Plan *plan, const char *volume)
{
    ORCH_AUTO_FREE char *source = orch_format("%s", volume);
    char *options = source;
    strsep(&options, ":");
    const char *target = strsep(&options, ":");
    if (!*source || !target || *target != '/')
        return orch_fail(plan->call, ORCH_INVALID, "volumes: \"%s\" must be SOURCE:/TARGET or SOURCE:/TARGET:OPTIONS",
                         volume);
    if (orch_get_nonempty(plan->task->config, "volume_driver") && source[0] != '/')
        return add_bind(plan, source, target, options);
    ORCH_AUTO_FREE char *listed = orch_format(",%s,", options ?: "");
    ORCH_AUTO_FREE char *path = resolve_source(plan, source, MAY_CREATE | (strstr(listed, ",ro,") ? READ_ONLY : 0));
    return path && add_bind(plan, path, target, options);
}

static void set_options(json_t *mount, const OrchValue *block)
{
    const OrchValue *bind = orch_get(block, "bind_options"), *tmpfs = orch_get(block, "tmpfs_options");
    const OrchValue *volume = orch_get(block, "volume_options"), *maker = orch_get(volume, "driver_config");
    if (bind)
        json_object_set_new(mount, "BindOptions",
                            json_pack("{ss*}", "Propagation", orch_get_nonempty(bind, "propagation")));
    if (tmpfs)
        json_object_set_new(mount, "TmpfsOptions",
                            json_pack("{so* so*}", "SizeBytes", orch_json_from_value(orch_get(tmpfs, "size")), "Mode",
                                      orch_json_from_value(orch_get(tmpfs, "mode"))));
    if (volume)
        json_object_set_new(mount, "VolumeOptions",
                            json_pack("{sb so* s{ss* so*}}", "NoCopy", orch_get_bool(volume, "no_copy"), "Labels",
                                      orch_json_from_value(orch_get(volume, "labels")), "DriverConfig", "Name",
                                      orch_get_nonempty(maker, "name"), "Options",
                                      orch_json_from_value(orch_get(maker, "options"))));
}

static json_t *append_mount(Plan *plan, const char *type, const char *source, const char *target, bool read_only)
{
    json_t *mount = json_pack("{ss so so sb}", "Type", type, "Source", json_string_nocheck(source ?: ""), "Target",
                              json_string_nocheck(target), "ReadOnly", read_only);
    json_array_append_new(json_object_get(plan->host, "Mounts"), mount);
    return mount;
}

static bool add_mount(Plan *plan, const OrchValue *block)
{
    const char *type = orch_get_nonempty(block, "type") ?: "volume", *source = orch_get_nonempty(block, "source");
    ORCH_AUTO_FREE char *path = NULL;
    if (orch_equal(type, "bind")) {
        if (!source)
            return orch_fail(plan->call, ORCH_INVALID, "mount: the type bind needs a source");
        if (!(source = path = resolve_source(plan, source, orch_get_bool(block, "readonly") ? READ_ONLY : 0)))
            return false;
    } else if (orch_equal(type, "volume")) {
        if (!volumes_enabled(plan))
            return orch_fail(plan->call, ORCH_DENIED, "mount: a volume outlives the allocation, and " VOLUMES_DISABLED);
    } else if (!orch_equal(type, "tmpfs")) {
        return orch_fail(plan->call, ORCH_INVALID, "mount: the type must be bind, volume or tmpfs, not \"%s\"", type);
    }
    set_options(append_mount(plan, type, source, orch_get_string(block, "target"), orch_get_bool(block, "readonly")),
                block);
    return true;
}

static void add_host_volume(Plan *plan, const OrchMount *volume)
{
    const char *propagation = orch_equal(volume->propagation, "bidirectional")  ? "rshared"
                              : orch_equal(volume->propagation, "host-to-task") ? "rslave"
                                                                                : "rprivate";
    ORCH_AUTO_FREE char *target = orch_format("%s%s", volume->task_path[0] == '/' ? "" : "/", volume->task_path);
    json_object_set_new(append_mount(plan, "bind", volume->host_path, target, volume->read_only), "BindOptions",
                        json_pack("{ss}", "Propagation", propagation));
}

static void add_device(Plan *plan, const char *host_path, const char *task_path, const char *permissions)
{
    json_array_append_new(json_object_get(plan->host, "Devices"),
                          json_pack("{ss ss ss}", "PathOnHost", host_path, "PathInContainer", task_path,
                                    "CgroupPermissions", permissions));
}

static bool add_devices(Plan *plan)
{
    json_object_set_new(plan->host, "Devices", json_array());
    for (const OrchDeviceNode *const *node = plan->task->device_nodes; node && *node; node++)
        add_device(plan, (*node)->host_path, (*node)->task_path, (*node)->permissions);
    ORCH_EACH (device, orch_get(plan->task->config, "devices")) {
        const char *path = orch_get_string(device, "host_path");
        if (!volumes_enabled(plan) && !orch_get_bool(plan->driver->settings, "allow_privileged"))
            return orch_fail(plan->call, ORCH_DENIED, "devices: %s is the host's, and " VOLUMES_DISABLED, path);
        add_device(plan, path, orch_get_nonempty(device, "container_path") ?: path,
                   orch_get_nonempty(device, "cgroup_permissions") ?: "rwm");
    }
    return true;
}

void plan_default_file(Plan *plan, const char *source, const char *target)
{
    const json_t *mounts = json_object_get(plan->host, "Mounts"), *binds = json_object_get(plan->host, "Binds");
    for (size_t i = 0; i < json_array_size(mounts); i++)
        if (orch_equal(orch_json_text(json_array_get(mounts, i), "Target"), target))
            return;
    for (size_t i = 0; i < json_array_size(binds); i++)
        if (orch_has_word(strchr(json_string_value(json_array_get(binds, i)), ':'), ":", target))
            return;
    append_mount(plan, "bind", source, target, true);
}

bool plan_mounts(Plan *plan)
{
    static const char *const block_keys[] = {"mount", "mounts"};
    const OrchTask *task = plan->task;
    json_object_set_new(plan->host, "Binds", json_array());
    json_object_set_new(plan->host, "Mounts", json_array());
    if (orch_get_nonempty(task->config, "volume_driver") && !volumes_enabled(plan))
        return orch_fail(plan->call, ORCH_DENIED, "volume_driver: " VOLUMES_DISABLED);
    if (!add_own_folder(plan, task->alloc_dir, "/alloc") || !add_own_folder(plan, "local", "/local") ||
        !add_secrets(plan))
        return false;
    ORCH_EACH (volume, orch_get(task->config, "volumes"))
        if (!add_volume(plan, volume->string))
            return false;
    for (size_t i = 0; i < ORCH_COUNT_OF(block_keys); i++)
        ORCH_EACH (block, orch_get(task->config, block_keys[i]))
            if (!add_mount(plan, block))
                return false;
    for (const OrchMount *const *volume = task->mounts; *volume; volume++)
        add_host_volume(plan, *volume);
    /* The task's own resolver settings outweigh its group's. */
    if (task->resolv_conf && !orch_get(task->config, "dns_servers") && !orch_get(task->config, "dns_search_domains") &&
        !orch_get(task->config, "dns_options"))
        plan_default_file(plan, task->resolv_conf, "/etc/resolv.conf");
    return add_devices(plan);
}
