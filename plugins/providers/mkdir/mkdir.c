/* The volume plugin whose volumes are plain folders, each named by its id. It keeps no state, so `self` is the
 * OrchHost. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "orch/util/paths.h"
#include "orch/util/text.h"
#include "orch/volume.h"

#define NOT_GIVEN INT64_C(-1)
#define HIGHEST_ID (INT64_C(0xffffffff) - 1)

typedef struct {
    int64_t mode, uid, gid; /* each may be NOT_GIVEN */
} Ownership;

static bool read_parameter(OrchCall *call, const OrchVolumeSpec *volume, const char *key, int64_t *number)
{
    const char *text = orch_get_nonempty(volume->parameters, key);
    bool is_mode = orch_equal(key, "mode");
    *number = text ? strtoll(text, NULL, is_mode ? 8 : 10) : NOT_GIVEN;
    if (!text ||
        (!text[strspn(text, is_mode ? "01234567" : "0123456789")] && *number <= (is_mode ? 07777 : HIGHEST_ID)))
        return true;
    return orch_fail(call, ORCH_INVALID, "the parameter %s must be %s, not \"%.100s\"", key,
                     is_mode ? "in octal, such as \"0750\"" : "a number, such as \"1000\"", text);
}

static bool read_ownership(const OrchHost *host, OrchCall *call, const OrchVolumeSpec *volume, Ownership *wanted)
{
    ORCH_EACH (parameter, volume->parameters)
        if (!orch_has_word("mode uid gid", " ", parameter->key))
            orch_log(host, ORCH_LOG_WARNING, "volume %s: the parameter \"%.100s\" is none of mode, uid and gid",
                     volume->id, parameter->key);
    return read_parameter(call, volume, "mode", &wanted->mode) && read_parameter(call, volume, "uid", &wanted->uid) &&
           read_parameter(call, volume, "gid", &wanted->gid);
}

/* A volume stays where it was made, even if the client's host_volumes_dir has changed since. */
static char *folder_of(const OrchVolumeSpec *volume)
{
    return *volume->host_path ? orch_format("%s", volume->host_path)
                              : orch_format("%s/%s", volume->volumes_dir, volume->id);
}

/* The owner comes first, since changing it clears the set-id bits. Sets errno. */
static bool settle(const char *folder, Ownership wanted)
{
    ORCH_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool has_owner = wanted.uid != NOT_GIVEN || wanted.gid != NOT_GIVEN;
    if (fd < 0 || (has_owner && fchown(fd, (uid_t)wanted.uid, (gid_t)wanted.gid) != 0) ||
        (wanted.mode != NOT_GIVEN && fchmod(fd, (mode_t)wanted.mode) != 0) || fsync(fd) != 0)
        return false;
    ORCH_AUTO_FREE char *above = orch_format("%.*s/", (int)(strrchr(folder, '/') - folder), folder);
    ORCH_AUTO_CLOSE int parent = open(above, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return parent >= 0 && fsync(parent) == 0;
}

static bool create(void *self, OrchCall *call, const OrchVolumeSpec *volume, OrchVolumeInfo *info)
{
    Ownership wanted;
    if (!read_ownership(self, call, volume, &wanted))
        return false;
    ORCH_AUTO_FREE char *folder = folder_of(volume);
    bool is_new = mkdir(folder, 0700) == 0;
    if (!is_new && errno != EEXIST)
        return orch_fail(call, ORCH_FAILED, "cannot make %s: %s", folder, strerror(errno));
    if (!settle(folder, wanted)) {
        orch_fail(call, errno == EPERM ? ORCH_DENIED : ORCH_FAILED, "cannot give %s its owner and mode: %s", folder,
                  strerror(errno));
        if (is_new)
            rmdir(folder);
        return false;
    }
    snprintf(info->host_path, sizeof info->host_path, "%s", folder);
    return true;
}

static bool remove_volume(void *self, OrchCall *call, const OrchVolumeSpec *volume)
{
    (void)self;
    ORCH_AUTO_FREE char *folder = folder_of(volume);
    const char *slash = strrchr(folder, '/');
    if (!slash || !orch_equal(slash + 1, volume->id))
        return orch_fail(call, ORCH_DENIED, "%s is not a folder that mkdir made, so it stays", folder);
    return orch_remove_tree(call, AT_FDCWD, folder) ||
           orch_fail(call, ORCH_FAILED, "cannot remove %s: %s", folder,
                     errno == EBUSY ? "something is mounted in it" : strerror(errno));
}

static const void *find_interface(const char *id)
{
    static const OrchVolume volume = {.size = sizeof volume, .create = create, .remove = remove_volume};
    return strcmp(id, ORCH_VOLUME) == 0 ? &volume : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "mkdir",
    .version = PLUGIN_VERSION,
    .summary = "Makes volumes that are folders on the node.",
    .interface = find_interface,
};
