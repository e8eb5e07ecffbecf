/* Makes what a container mounts: its volumes, the folders that it binds, and its files in /etc. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "drivers/oci/files.h"
#include "drivers/oci/oci.h"
#include "drivers/oci/store.h"
#include "orch/util/etc.h"
#include "orch/util/paths.h"

#define VOLUME_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
/* From `exec` on they change nothing here: defaults, labels for SELinux, and hints for other systems. */
#define KNOWN_OPTIONS                                                                                                  \
    "ro rw nocopy noexec nosuid nodev private rprivate slave rslave shared rshared "                                   \
    "exec suid dev rbind z Z cached delegated consistent"

enum {
    IMAGE_VOLUMES_MAX = 256,
};

static bool is_same_path(const char *path, const char *other)
{
    ORCH_AUTO_STRINGS OrchStrings parts = orch_split(path, "/"), others = orch_split(other, "/");
    for (size_t i = 0; i < parts.count && parts.count == others.count; i++)
        if (!orch_equal(parts.items[i], others.items[i]))
            return false;
    return parts.count == others.count;
}

static bool check_volume(OrchCall *call, const OrchContainerMount *mount)
{
    const char *name = mount->source;
    const OrchValue *maker = orch_get(orch_get(mount->block, "volume_options"), "driver_config");
    if (name && (name[strspn(name, VOLUME_NAME_CHARACTERS)] || *name == '.'))
        return orch_fail(call, ORCH_INVALID,
                         "\"%s\" is not a volume's name, which has letters, digits, dots, dashes and underscores",
                         name);
    if (!orch_equal(orch_get_nonempty(maker, "name") ?: "local", "local") || orch_first(orch_get(maker, "options")))
        return orch_fail(call, ORCH_INVALID,
                         "the oci driver cannot honour a mount's driver_config: it has only plain local volumes");
    return true;
}

bool mounts_decode(OrchCall *call, OrchContainer *container)
{
    if (!orch_container_decode_mounts(call, container))
        return false;
    for (const OrchContainerMount *mount = container->mounts; mount < container->mounts + container->mount_count;
         mount++) {
        ORCH_AUTO_STRINGS OrchStrings options = orch_split(mount->options ?: "", ",");
        for (size_t i = 0; i < options.count; i++)
            if (!orch_has_word(KNOWN_OPTIONS, " ", options.items[i]))
                return orch_fail(call, ORCH_INVALID, "volumes: the mount on %s has the unknown option \"%s\"",
                                 mount->target, options.items[i]);
        if (mount->target[0] != '/' || !mount->target[strspn(mount->target, "/.")])
            return orch_fail(call, ORCH_INVALID, "a mount's target must be an absolute path below the root, not \"%s\"",
                             mount->target);
        if (mount->type == ORCH_MOUNT_VOLUME && !check_volume(call, mount))
            return false;
    }
    return true;
}

static bool is_mounted(const OrchContainer *container, const char *target)
{
    for (size_t i = 0; i < container->mount_count; i++)
        if (is_same_path(container->mounts[i].target, target))
            return true;
    return false;
}

/* Each has no name, and so ends with the container. */
static bool add_image_volumes(OrchCall *call, const json_t *image, OrchContainer *container)
{
    json_t *volumes = orch_json_at(image, "config.Volumes");
    if (json_object_size(volumes) > IMAGE_VOLUMES_MAX)
        return orch_fail(call, ORCH_INVALID, "the image has more than %d volumes", IMAGE_VOLUMES_MAX);
    for (void *at = json_object_iter(volumes); at; at = json_object_iter_next(volumes, at)) {
        const char *target = json_object_iter_key(at);
        if (target[strspn(target, "/.")] && !is_mounted(container, target))
            orch_container_add_mount(container, ORCH_MOUNT_VOLUME, NULL, target);
    }
    return true;
}

static bool make_source(OrchCall *call, const char *data_dir, const char *run_dir, OrchContainerMount *mount,
                        size_t number)
{
    if (mount->type == ORCH_MOUNT_VOLUME) {
        ORCH_AUTO_FREE char *name = mount->source;
        mount->source =
            name ? orch_format("%s/" VOLUMES "/%s", data_dir, name) : orch_format("%s/volume-%zu", run_dir, number);
    } else if (!mount->may_create) {
        return true;
    }
    ORCH_AUTO_CLOSE int fd = orch_open_without_links(mount->source, true);
    return fd >= 0 || fail_to(call, "make", mount->source);
}

/* The container may write to it, as with Docker. */
static bool add_etc_file(OrchCall *call, const char *run_dir, OrchContainer *container, const char *name,
                         const char *text)
{
    ORCH_AUTO_FREE char *path = orch_format("%s/%s", run_dir, name), *target = orch_format("/etc/%s", name);
    if (is_mounted(container, target))
        return true;
    ORCH_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) != 0 || dprintf(fd, "%s", text) < 0)
        return fail_to(call, "write", path);
    orch_container_add_mount(container, ORCH_MOUNT_BIND, path, target)->read_only =
        orch_get_bool(container->task->config, "readonly_rootfs");
    return true;
}

/* As with Docker, "host-gateway" stands for the node's address on its bridge. */
static bool hosts_text(const OrchHost *host, OrchCall *call, const Plan *plan, char **text)
{
    const OrchTask *task = plan->container.task;
    const OrchValue *given = orch_get(task->config, "extra_hosts");
    ORCH_AUTO_FREE char *gateway = bridge_address(host);
    ORCH_AUTO_FREE OrchValue *items = orch_allocated(calloc(orch_count(given) + 1, sizeof *items));
    ORCH_AUTO_STRINGS OrchStrings entries = {0};
    ORCH_EACH (item, given) {
        const char *colon = strchr(item->string, ':');
        if (gateway && orch_equal(colon, ":host-gateway"))
            orch_strings_add(&entries, "%.*s:%s", (int)(colon - item->string), item->string, gateway);
        else
            orch_strings_add(&entries, "%s", item->string);
        size_t at = entries.count - 1;
        items[at] = (OrchValue){sizeof *items, ORCH_STRING, .next = item->next ? &items[at + 1] : NULL,
                                .string = entries.items[at]};
    }
    const OrchValue list = {sizeof list, ORCH_LIST, .first = entries.count ? items : NULL};
    return orch_hosts_text(call, plan->sandbox.no_network ? NULL : "/etc/hosts", plan->hostname,
                           plan->sandbox.network_namespace ? task->address : NULL, &list, text);
}

static bool add_etc_files(const OrchHost *host, OrchCall *call, const char *run_dir, Plan *plan)
{
    const OrchTask *task = plan->container.task;
    const OrchValue *config = task->config;
    bool is_on_host = !plan->sandbox.no_network;
    ORCH_AUTO_FREE char *hosts = NULL, *resolver = NULL, *name = orch_format("%s\n", plan->hostname);
    return hosts_text(host, call, plan, &hosts) &&
           orch_resolv_conf_text(call,
                                 task->resolv_conf
                                     ?: is_on_host ? "/etc/resolv.conf"
                                                   : NULL,
                                 orch_get(config, "dns_servers"), orch_get(config, "dns_search_domains"),
                                 orch_get(config, "dns_options"), &resolver) &&
           add_etc_file(call, run_dir, &plan->container, "hosts", hosts) &&
           add_etc_file(call, run_dir, &plan->container, "resolv.conf", resolver) &&
           add_etc_file(call, run_dir, &plan->container, "hostname", name);
}

bool mounts_prepare(const Oci *driver, OrchCall *call, const json_t *image, Plan *plan)
{
    OrchContainer *container = &plan->container;
    /* The launcher follows no link in a source. */
    ORCH_AUTO_FREE char *data_dir = realpath(driver->host->data_dir, NULL), *shm = NULL;
    if (!data_dir)
        return fail_to(call, "find", driver->host->data_dir);
    ORCH_AUTO_FREE char *run_dir = orch_format("%s/" RUNS "/%s", data_dir, container->task->run_id);
    if (!add_image_volumes(call, image, container))
        return false;
    if (plan->sandbox.host_ipc && !is_mounted(container, "/dev/shm") && (shm = realpath("/dev/shm", NULL)))
        orch_container_add_mount(container, ORCH_MOUNT_BIND, shm, "/dev/shm");
    for (size_t i = 0; i < container->mount_count; i++)
        if (!make_source(call, data_dir, run_dir, &container->mounts[i], i))
            return false;
    return add_etc_files(driver->host, call, run_dir, plan);
}
