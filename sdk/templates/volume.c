/* A volume plugin that gives each volume a folder with one file in it, `data`, and lets tasks mount that file. */
#include <errno.h>
#include <fcntl.h>
#include <orch/util/paths.h>
#include <orch/util/text.h>
#include <orch/volume.h>
#include <sys/stat.h>

static bool create(void *self, OrchCall *call, const OrchVolumeSpec *volume, OrchVolumeInfo *info)
{
    (void)self;
    /* A volume that exists keeps its place, even if the client's host_volumes_dir has changed since. */
    ORCH_AUTO_FREE char *folder =
        *volume->handle ? orch_format("%s", volume->handle) : orch_format("%s/%s", volume->volumes_dir, volume->id);
    snprintf(info->handle, sizeof info->handle, "%s", folder);
    snprintf(info->host_path, sizeof info->host_path, "%s/data", folder);
    /* Without O_TRUNC: a second create keeps the data. */
    ORCH_AUTO_CLOSE int fd =
        mkdir(folder, 0700) == 0 || errno == EEXIST ? open(info->host_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    return (fd >= 0 && fchmod(fd, 0666) == 0) ||
           orch_fail(call, ORCH_FAILED, "cannot make %s/data: %s", folder, strerror(errno));
}

static bool remove_volume(void *self, OrchCall *call, const OrchVolumeSpec *volume)
{
    (void)self;
    /* There is no handle if the volume is deleted before create has answered. */
    ORCH_AUTO_FREE char *folder =
        *volume->handle ? orch_format("%s", volume->handle) : orch_format("%s/%s", volume->volumes_dir, volume->id);
    return orch_remove_tree(call, AT_FDCWD, folder) ||
           orch_fail(call, ORCH_FAILED, "cannot remove %s: %s", folder, strerror(errno));
}

static const void *find_interface(const char *id)
{
    static const OrchVolume volume = {.size = sizeof volume, .create = create, .remove = remove_volume};
    return strcmp(id, ORCH_VOLUME) == 0 ? &volume : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "starter",
    .version = "0.1.0",
    .summary = "Makes volumes that are one file each.",
    .interface = find_interface,
};
