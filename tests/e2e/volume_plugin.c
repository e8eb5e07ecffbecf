/* A volume plugin for tests, which mounts. It notes each call in the file TRACE. A call waits while TRACE.VERB.hold
 * exists, and fails while TRACE.VERB.fail does. With FORGETFUL, create wipes the data, which `plugin check` must find.
 */
#include <orch/volume.h>
#include <sys/stat.h>
#include <unistd.h>

static bool exists(const char *verb, const char *suffix)
{
    char path[4096];
    snprintf(path, sizeof path, TRACE ".%s.%s", verb, suffix);
    return access(path, F_OK) == 0;
}

static bool note(OrchCall *call, const char *verb, const OrchVolumeSpec *volume, const char *more)
{
    FILE *trace = fopen(TRACE, "ae");
    fprintf(trace, "%s %s %s\n", verb, volume->name, more);
    fclose(trace);
    while (exists(verb, "hold") && !call->cancelled(call))
        usleep(10000);
    return (!exists(verb, "fail") && !call->cancelled(call)) ||
           orch_fail(call, ORCH_FAILED, "the array cannot %s", verb);
}

static void wipe(const char *folder)
{
    char path[4200];
    snprintf(path, sizeof path, "%s/file", folder);
    unlink(path);
}

static bool create(void *self, OrchCall *call, const OrchVolumeSpec *volume, OrchVolumeInfo *info)
{
    (void)self;
    if (!note(call, "create", volume, orch_get_string(volume->parameters, "tier") ?: "-"))
        return false;
    snprintf(info->handle, sizeof info->handle, "%s/lun-%s", volume->volumes_dir, volume->id);
    info->capacity_bytes = volume->capacity_min_bytes;
    mkdir(info->handle, 0777);
#ifdef FORGETFUL
    wipe(info->handle);
#endif
    return chmod(info->handle, 0777) == 0;
}

static bool remove_volume(void *self, OrchCall *call, const OrchVolumeSpec *volume)
{
    (void)self;
    if (!note(call, "remove", volume, "-"))
        return false;
    if (*volume->handle) {
        wipe(volume->handle);
        rmdir(volume->handle);
    }
    return true;
}

static bool mount(void *self, OrchCall *call, const OrchVolumeUse *use, OrchVolumeMounted *mounted)
{
    (void)self;
    snprintf(mounted->path, sizeof mounted->path, "%s", use->volume->handle);
    return note(call, "mount", use->volume, use->mode->access);
}

static bool unmount(void *self, OrchCall *call, const OrchVolumeUse *use)
{
    (void)self;
    return note(call, "unmount", use->volume, use->label);
}

static const void *find_interface(const char *id)
{
    static const OrchVolume volume = {sizeof volume, create, remove_volume};
    static const OrchVolumeMount mounts = {sizeof mounts, mount, unmount};
    if (strcmp(id, ORCH_VOLUME) == 0)
        return &volume;
    return strcmp(id, ORCH_VOLUME_MOUNT) == 0 ? &mounts : NULL;
}

const OrchPlugin orch_plugin = {ORCH_PLUGIN_HEAD, .name = NAME, .version = "1", .interface = find_interface};
