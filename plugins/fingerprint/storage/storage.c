/* The storage fingerprinter. Capacity is the size of the file system, which unlike its free space does not depend on
 * what allocations have written. */
#include <errno.h>
#include <limits.h>
#include <mntent.h>
#include <sys/statvfs.h>

#include "orch/util/probe.h"

#define MOUNTS "/proc/self/mounts"

/* The folder may not have been made yet, and will be on the file system of its nearest ancestor. */
static void nearest_folder(const char *wanted, char found[PATH_MAX])
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", wanted ? wanted : "/");
    for (char *slash; !realpath(path, found) && (slash = strrchr(path, '/')) && path[1];)
        slash[slash == path] = '\0';
    if (!realpath(path, found))
        snprintf(found, PATH_MAX, "/");
}

static void report_volume(const OrchProber *prober, const char *folder)
{
    ORCH_AUTO_FREE char *text = orch_probe_read(prober, ORCH_FILE_EXPECTED, MOUNTS);
    FILE *mounts = text ? fmemopen(text, strlen(text), "r") : NULL;
    if (!mounts)
        return;
    struct mntent entry;
    char line[2 * PATH_MAX], device[PATH_MAX] = "";
    size_t longest = 0;
    while (getmntent_r(mounts, &entry, line, sizeof line)) {
        size_t length = strlen(entry.mnt_dir);
        if (length && length >= longest && strncmp(folder, entry.mnt_dir, length) == 0 &&
            (length == 1 || !folder[length] || folder[length] == '/')) {
            longest = length;
            snprintf(device, sizeof device, "%s", entry.mnt_fsname);
        }
    }
    fclose(mounts);
    if (device[0])
        prober->facts->attribute(prober->facts, "unique.storage.volume", device, ORCH_PROBED, MOUNTS);
    else
        orch_warn(prober->facts, MOUNTS " does not list the file system of %s", folder);
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    const OrchHost *host = self;
    char folder[PATH_MAX], source[PATH_MAX + 32] = "client.disk_total_mb";
    nearest_folder(orch_get_string(host->node_settings, "alloc_dir"), folder);
    report_volume(&(OrchProber){host, facts}, folder);

    int64_t given_mb = orch_get_int(host->node_settings, "disk_total_mb"), bytes;
    if (!given_mb && (given_mb = orch_get_int(host->node_settings, "disk_free_mb")))
        snprintf(source, sizeof source, "client.disk_free_mb");
    struct statvfs disk = {0};
    if (!given_mb) {
        snprintf(source, sizeof source, "statvfs of %s", folder);
        if (statvfs(folder, &disk) != 0)
            return orch_fail(call, ORCH_FAILED, "%s failed: %s; set client.disk_total_mb", source, strerror(errno));
    }
    if (given_mb ? __builtin_mul_overflow(given_mb, ORCH_BYTES_PER_MB, &bytes)
                 : __builtin_mul_overflow(disk.f_blocks, disk.f_frsize, &bytes))
        return orch_fail(call, ORCH_FAILED, "%s gives no usable size; set client.disk_total_mb", source);
    OrchOrigin origin = given_mb ? ORCH_OVERRIDDEN : ORCH_PROBED;
    orch_attribute_int(facts, "unique.storage.bytestotal", bytes, origin, source);
    facts->resource(facts, ORCH_DISK_MB, bytes / ORCH_BYTES_PER_MB, origin, source);
    return true;
}

ORCH_STATELESS_FINGERPRINTER("storage", PLUGIN_VERSION, "Finds the size of the disk that holds the allocations.",
                             probe);
