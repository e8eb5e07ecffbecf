/* Describes to the engine what a container mounts. */
#include <sys/stat.h>

#include "drivers/docker/docker.h"

/* An engine that does not see the agent's tmpfs would give the task the empty folder beneath it, and a pin tells. */
static bool is_mounted_secrets(const Plan *plan, const OrchContainerMount *mount)
{
    struct stat outer, inner;
    return mount->origin == ORCH_MOUNT_OF_TASK && orch_equal(mount->target, "/secrets") &&
           stat(plan->task->task_dir, &outer) == 0 && stat(mount->source, &inner) == 0 && inner.st_dev != outer.st_dev;
}

static bool add_bind(Plan *plan, const char *source, const OrchContainerMount *mount)
{
    if (strchr(source, ':'))
        return orch_fail(plan->call, ORCH_INVALID, "Docker cannot bind %s, which has a colon in it", source);
    const char *label = orch_get_string(orch_get(plan->driver->settings, "volumes"), "selinuxlabel") ?: "";
    const char *options = mount->options ?: "";
    ORCH_AUTO_FREE char *bind = orch_format("%s:%s%s%s%s%s", source, mount->target, *options || *label ? ":" : "",
                                            options, *options && *label ? "," : "", label);
    json_array_append_new(json_object_get(plan->host, "Binds"), json_string_nocheck(bind));
    return true;
}

static void set_options(json_t *mount, const OrchValue *block)
{
    const OrchValue *tmpfs = orch_get(block, "tmpfs_options");
    const OrchValue *volume = orch_get(block, "volume_options"), *maker = orch_get(volume, "driver_config");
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

static bool add_mount(Plan *plan, const OrchContainerMount *mount)
{
    static const char *const types[] = {
        [ORCH_MOUNT_BIND] = "bind", [ORCH_MOUNT_VOLUME] = "volume", [ORCH_MOUNT_TMPFS] = "tmpfs"};
    bool needs_pin = mount->is_shared || is_mounted_secrets(plan, mount);
    ORCH_AUTO_FREE char *pin = needs_pin ? pin_source(plan, mount->source, mount->may_create) : NULL;
    if (needs_pin && !pin)
        return false;
    if (mount->origin == ORCH_MOUNT_OF_TASK || mount->origin == ORCH_MOUNT_OF_LIST)
        return add_bind(plan, pin ?: mount->source, mount);
    json_t *added = append_mount(plan, types[mount->type], pin ?: mount->source, mount->target, mount->read_only);
    set_options(added, mount->block);
    if (mount->propagation)
        json_object_set_new(added, "BindOptions", json_pack("{ss}", "Propagation", mount->propagation));
    return true;
}

static void add_devices(Plan *plan)
{
    const OrchContainer *container = &plan->container;
    json_t *devices = json_array();
    json_object_set_new(plan->host, "Devices", devices);
    for (const OrchDeviceNode *node = container->devices; node < container->devices + container->device_count; node++)
        json_array_append_new(devices, json_pack("{ss ss ss}", "PathOnHost", node->host_path, "PathInContainer",
                                                 node->task_path, "CgroupPermissions", node->permissions));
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
    const OrchTask *task = plan->task;
    json_object_set_new(plan->host, "Binds", json_array());
    json_object_set_new(plan->host, "Mounts", json_array());
    if (!orch_container_decode_mounts(plan->call, &plan->container))
        return false;
    for (size_t i = 0; i < plan->container.mount_count; i++)
        if (!add_mount(plan, &plan->container.mounts[i]))
            return false;
    /* The task's own resolver settings outweigh its group's. */
    if (task->resolv_conf && !orch_get(task->config, "dns_servers") && !orch_get(task->config, "dns_search_domains") &&
        !orch_get(task->config, "dns_options"))
        plan_default_file(plan, task->resolv_conf, "/etc/resolv.conf");
    add_devices(plan);
    return true;
}
