/* Paths in the driver's data folder, and its lock. */
#include "drivers/oci/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "drivers/oci/files.h"

#define FNV_OFFSET UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

char *store_path(const OrchHost *host, const char *folder, const char *name)
{
    return orch_format("%s/%s%s%s", host->data_dir, folder, *name ? "/" : "", name);
}

/* A name may be too long for a file's. Two with one hash only take each other's place, since a record has its name. */
char *store_image_path(const OrchHost *host, const char *name)
{
    uint64_t hash = FNV_OFFSET;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * FNV_PRIME;
    return orch_format("%s/" IMAGES "/%016" PRIx64, host->data_dir, hash);
}

char *store_run_path(const OrchHost *host, const char *run_id, const char *file)
{
    return orch_format("%s/" RUNS "/%s/%s", host->data_dir, run_id, file);
}

OrchStrings store_list(const OrchHost *host, const char *folder)
{
    ORCH_AUTO_FREE char *path = store_path(host, folder, "");
    OrchStrings names = {0};
    DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            orch_strings_add(&names, "%s", entry->d_name);
    if (listing)
        closedir(listing);
    return names;
}

bool store_sync(const OrchHost *host, const char *folder)
{
    ORCH_AUTO_FREE char *path = store_path(host, folder, "");
    ORCH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && fsync(fd) == 0;
}

/* Only root may enter them, since images have set-uid programs and devices. */
bool store_create(const OrchHost *host, OrchCall *call)
{
    static const char *const folders[] = {IMAGES, LAYERS, STAGING, VOLUMES, RUNS};
    for (size_t i = 0; i < ORCH_COUNT_OF(folders); i++) {
        ORCH_AUTO_FREE char *path = store_path(host, folders[i], "");
        if (mkdir(path, 0700) != 0 && errno != EEXIST)
            return fail_to(call, "make", path);
    }
    return true;
}

int store_lock(const OrchHost *host, int operation)
{
    ORCH_AUTO_FREE char *path = store_path(host, LAYERS, "");
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, operation)) == 0)
        return fd;
    close(fd);
    return -1;
}
