/* What a container mounts, and whether it may. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "orch/util/container.h"
#include "orch/util/paths.h"
#include "util/devices.h"

#define VOLUMES_DISABLED "the operator has not set volumes.enabled in the %s plugin"

static const char *const propagations[] = {"private", "rprivate", "slave", "rslave", "shared", "rshared"};

static bool volumes_enabled(const OrchContainer *container)
{
    return orch_get_bool(orch_get(container->settings, "volumes"), "enabled");
}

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

static char *resolve(OrchCall *call, const OrchContainer *container, const char *path, bool anywhere)
{
    const OrchTask *task = container->task;
    ORCH_AUTO_FREE char *whole = path[0] == '/' ? orch_format("%s", path) : orch_format("%s/%s", task->task_dir, path);
    char *real = real_path(whole);
    if (!real)
        orch_fail(call, ORCH_INVALID, "cannot follow the path %s: %s", path, strerror(errno));
    else if (anywhere || orch_path_is_in_allocation(real, task))
        return real;
    else
        orch_fail(call, ORCH_DENIED, "%s is outside the allocation's folder, and " VOLUMES_DISABLED, path,
                  container->plugin_name);
    free(real);
    return NULL;
}

char *orch_container_path(OrchCall *call, const OrchContainer *container, const char *path)
{
    return resolve(call, container, path, volumes_enabled(container));
}

int orch_container_open_archive(OrchCall *call, const OrchTask *task)
{
    const char *name = orch_get_nonempty(task->config, "load");
    ORCH_AUTO_FREE char *path = orch_format("%s/local/%s", task->task_dir, name);
    ORCH_AUTO_CLOSE int found = open(path, O_PATH | O_CLOEXEC);
    ORCH_AUTO_FREE char *alias = orch_format("/proc/self/fd/%d", found),
                        *real = found < 0 ? NULL : realpath(alias, NULL);
    struct stat file;
    bool is_allowed =
        real && orch_path_is_in_allocation(real, task) && fstat(found, &file) == 0 && S_ISREG(file.st_mode);
    int fd = is_allowed ? open(alias, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        orch_fail(call, ORCH_NOT_FOUND, "local/%s is not a file in the allocation's folder", name);
    return fd;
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

OrchContainerMount *orch_container_add_mount(OrchContainer *container, OrchMountType type, const char *source,
                                             const char *target)
{
    container->mounts =
        orch_allocated(reallocarray(container->mounts, container->mount_count + 1, sizeof *container->mounts));
    OrchContainerMount *mount = &container->mounts[container->mount_count++];
    *mount = (OrchContainerMount){type, source ? orch_format("%s", source) : NULL, .target = orch_format("%s", target)};
    return mount;
}

/* Replaces the source as it was written with where it leads. */
static bool resolve_source(OrchCall *call, const OrchContainer *container, OrchContainerMount *mount, bool anywhere)
{
    const OrchTask *task = container->task;
    const char *plugin = container->plugin_name;
    ORCH_AUTO_FREE char *written = mount->source;
    const char *real = mount->source = resolve(call, container, written, anywhere);
    if (!real || volumes_enabled(container) || !orch_path_is_shared(real, task))
        return real != NULL;
    if (holds_task_folders(real, task))
        return orch_fail(call, ORCH_DENIED, "%s would let it replace another task's folders, and " VOLUMES_DISABLED,
                         written, plugin);
    if (is_in_secrets(real, task))
        return orch_fail(call, ORCH_DENIED, "%s is among another task's secrets, and " VOLUMES_DISABLED, written,
                         plugin);
    /* What is in a task's own folder may be bound by its path, so no other task may be able to write there. */
    if (!mount->read_only && !orch_path_is_beneath(real, task->alloc_dir))
        return orch_fail(call, ORCH_DENIED,
                         "%s is in another task's folder, so it must be read-only: " VOLUMES_DISABLED, written, plugin);
    mount->is_shared = true;
    return true;
}

static bool add_own_folder(OrchCall *call, OrchContainer *container, const char *path, const char *target)
{
    OrchContainerMount *mount = orch_container_add_mount(container, ORCH_MOUNT_BIND, path, target);
    mount->origin = ORCH_MOUNT_OF_TASK;
    return resolve_source(call, container, mount, false);
}

static const char *find_propagation(const char *options)
{
    for (size_t i = 0; i < ORCH_COUNT_OF(propagations); i++)
        if (orch_has_word(options, ",", propagations[i]))
            return propagations[i];
    return NULL;
}

static bool add_volume(OrchCall *call, OrchContainer *container, const char *volume)
{
    ORCH_AUTO_FREE char *source = orch_format("%s", volume);
    char *rest = source;
    strsep(&rest, ":");
    const char *target = strsep(&rest, ":"), *options = rest ?: "";
    if (!*source || !target || *target != '/')
        return orch_fail(call, ORCH_INVALID, "volumes: \"%s\" must be SOURCE:/TARGET or SOURCE:/TARGET:OPTIONS",
                         volume);
    bool is_named = orch_get_nonempty(container->task->config, "volume_driver") && source[0] != '/';
    OrchContainerMount *mount =
        orch_container_add_mount(container, is_named ? ORCH_MOUNT_VOLUME : ORCH_MOUNT_BIND, source, target);
    mount->origin = ORCH_MOUNT_OF_LIST;
    mount->options = orch_format("%s", options);
    mount->read_only = orch_has_word(options, ",", "ro");
    mount->no_copy = orch_has_word(options, ",", "nocopy");
    mount->propagation = find_propagation(options);
    mount->may_create = true;
    return is_named || resolve_source(call, container, mount, volumes_enabled(container));
}

static bool add_block(OrchCall *call, OrchContainer *container, const OrchValue *block)
{
    const char *name = orch_get_nonempty(block, "type") ?: "volume", *source = orch_get_nonempty(block, "source");
    const char *propagation = orch_get_nonempty(orch_get(block, "bind_options"), "propagation");
    OrchMountType type = orch_equal(name, "bind")    ? ORCH_MOUNT_BIND
                         : orch_equal(name, "tmpfs") ? ORCH_MOUNT_TMPFS
                                                     : ORCH_MOUNT_VOLUME;
    if (type == ORCH_MOUNT_VOLUME && !orch_equal(name, "volume"))
        return orch_fail(call, ORCH_INVALID, "mount: the type must be bind, volume or tmpfs, not \"%s\"", name);
    if (type == ORCH_MOUNT_VOLUME && !volumes_enabled(container))
        return orch_fail(call, ORCH_DENIED, "mount: a volume outlives the allocation, and " VOLUMES_DISABLED,
                         container->plugin_name);
    if (type == ORCH_MOUNT_BIND && !source)
        return orch_fail(call, ORCH_INVALID, "mount: the type bind needs a source");
    if (propagation && !orch_equal(find_propagation(propagation), propagation))
        return orch_fail(
            call, ORCH_INVALID,
            "mount: the propagation must be private, slave or shared, with or without an r before it, not \"%s\"",
            propagation);
    OrchContainerMount *mount = orch_container_add_mount(container, type, source, orch_get_string(block, "target"));
    mount->block = block;
    mount->read_only = orch_get_bool(block, "readonly");
    mount->no_copy = type == ORCH_MOUNT_TMPFS || orch_get_bool(orch_get(block, "volume_options"), "no_copy");
    mount->propagation = propagation;
    return type != ORCH_MOUNT_BIND || resolve_source(call, container, mount, volumes_enabled(container));
}

static bool add_host_volume(OrchCall *call, OrchContainer *container, const OrchMount *volume)
{
    ORCH_AUTO_FREE char *target = orch_format("%s%s", volume->task_path[0] == '/' ? "" : "/", volume->task_path);
    ORCH_AUTO_FREE char *real = realpath(volume->host_path, NULL);
    if (!real)
        return orch_fail_for_now(call, ORCH_NOT_FOUND, "cannot mount %s: %s", volume->host_path, strerror(errno));
    OrchContainerMount *mount = orch_container_add_mount(container, ORCH_MOUNT_BIND, real, target);
    mount->read_only = volume->read_only;
    mount->propagation = orch_equal(volume->propagation, "bidirectional")  ? "rshared"
                         : orch_equal(volume->propagation, "host-to-task") ? "rslave"
                                                                           : "rprivate";
    return true;
}

static bool add_mounts(OrchCall *call, OrchContainer *container)
{
    static const char *const block_keys[] = {"mount", "mounts"};
    const OrchTask *task = container->task;
    if (orch_get_nonempty(task->config, "volume_driver") && !volumes_enabled(container))
        return orch_fail(call, ORCH_DENIED, "volume_driver: " VOLUMES_DISABLED, container->plugin_name);
    if (!add_own_folder(call, container, task->alloc_dir, "/alloc") ||
        !add_own_folder(call, container, "local", "/local") || !add_own_folder(call, container, "secrets", "/secrets"))
        return false;
    ORCH_EACH (volume, orch_get(task->config, "volumes"))
        if (!add_volume(call, container, volume->string))
            return false;
    for (size_t i = 0; i < ORCH_COUNT_OF(block_keys); i++)
        ORCH_EACH (block, orch_get(task->config, block_keys[i]))
            if (!add_block(call, container, block))
                return false;
    ORCH_EACH (path, orch_get(task->config, "tmpfs"))
        orch_container_add_mount(container, ORCH_MOUNT_TMPFS, NULL, path->string);
    for (const OrchMount *const *volume = task->mounts; *volume; volume++)
        if (!add_host_volume(call, container, *volume))
            return false;
    return true;
}

static void add_device(OrchContainer *container, OrchDeviceNode device)
{
    container->devices = orch_allocated(reallocarray(container->devices, container->device_count + 1, sizeof device));
    container->devices[container->device_count++] = device;
}

static bool add_named_device(OrchCall *call, OrchContainer *container, const char *path, const char *target,
                             const char *permissions)
{
    if (!volumes_enabled(container) && !orch_get_bool(container->settings, "allow_privileged"))
        return orch_fail(call, ORCH_DENIED, "devices: %s is the host's, and " VOLUMES_DISABLED, path,
                         container->plugin_name);
    if (permissions && permissions[strspn(permissions, "rwm")])
        return orch_fail(call, ORCH_INVALID, "devices: cgroup_permissions must be some of r, w and m, not \"%s\"",
                         permissions);
    add_device(container, (OrchDeviceNode){sizeof(OrchDeviceNode), path, target ?: path, permissions ?: "rwm"});
    return true;
}

/* Podman's form: HOST, then :CONTAINER or :PERMISSIONS or both. */
static bool add_device_text(OrchCall *call, OrchContainer *container, const char *text)
{
    orch_strings_add(&container->device_texts, "%s", text);
    char *rest = container->device_texts.items[container->device_texts.count - 1];
    const char *path = strsep(&rest, ":"), *target = rest && *rest == '/' ? strsep(&rest, ":") : NULL;
    if (*path != '/')
        return orch_fail(call, ORCH_INVALID,
                         "devices: \"%s\" must start with a path; ask for a GPU with a `device` block", text);
    return add_named_device(call, container, path, target, rest && *rest ? rest : NULL);
}

/* A schema that takes both forms has checked neither. */
static bool add_device_item(OrchCall *call, OrchContainer *container, const OrchValue *item)
{
    if (item->type == ORCH_STRING)
        return add_device_text(call, container, item->string);
    const char *path = orch_get_nonempty(item, "host_path");
    if (!path)
        return orch_fail(call, ORCH_INVALID, "devices: each needs a host_path");
    ORCH_EACH (key, item)
        if (key->type != ORCH_STRING || !orch_has_word("host_path container_path cgroup_permissions", " ", key->key))
            return orch_fail(call, ORCH_INVALID,
                             "devices: \"%s\" is not one of the strings host_path, container_path and "
                             "cgroup_permissions",
                             key->key);
    return add_named_device(call, container, path, orch_get_nonempty(item, "container_path"),
                            orch_get_nonempty(item, "cgroup_permissions"));
}

static bool add_devices(OrchCall *call, OrchContainer *container)
{
    const OrchValue *given = orch_get(container->task->config, "devices");
    bool is_single = given && given->type != ORCH_LIST;
    if (is_single && !add_device_item(call, container, given))
        return false;
    ORCH_EACH (item, is_single ? NULL : given)
        if (!add_device_item(call, container, item))
            return false;
    for (const OrchDeviceNode *const *node = orch_task_device_nodes(container->task); *node; node++)
        add_device(container, **node);
    return true;
}

bool orch_container_decode_mounts(OrchCall *call, OrchContainer *container)
{
    return add_mounts(call, container) && add_devices(call, container);
}
