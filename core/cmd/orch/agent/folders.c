/* Locks are taken on the folders themselves, so there is no file that could be left stale or deleted by mistake. */
#include "cmd/orch/agent/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "base/os/log.h"

/* Tasks that run as other users must pass through to their own folders, and see nothing else. */
#define DATA_MODE 0711

enum {
    LOCK_TIMEOUT_MS = 5000,
    LOCK_PAUSE_MS = 10
};

Error *folders_provide(Folders *folders, AgentConfig *config)
{
    if (!config->dev || !text_is_empty(config->data_dir))
        return NULL;
    const char *parent = text_or(getenv("TMPDIR"), "/tmp");
    AUTO_FREE char *path = xasprintf("%s/orch-dev-XXXXXX", parent);
    if (!mkdtemp(path) || chmod(path, DATA_MODE) || !(folders->temporary = realpath(path, NULL)))
        return error_system(errno, "cannot make a temporary folder in %s", parent);
    text_set(&config->data_dir, folders->temporary);
    return NULL;
}

static bool is_held(const Folders *folders, int fd)
{
    struct stat wanted, held;
    VEC_EACH (lock, &folders->locks)
        if (!fstat(fd, &wanted) && !fstat(lock, &held) && wanted.st_dev == held.st_dev && wanted.st_ino == held.st_ino)
            return true;
    return false;
}

/* A program that a killed agent was just starting has all its descriptors, ports included, until the exec. */
static Error *await_lock(int fd, const char *path)
{
    for (int waited_ms = 0; flock(fd, LOCK_EX | LOCK_NB); waited_ms += LOCK_PAUSE_MS) {
        if (errno != EWOULDBLOCK)
            return error_system(errno, "cannot lock %s", path);
        if (waited_ms >= LOCK_TIMEOUT_MS)
            return error_new(ERROR_CONFLICT, "the folder %s is in use by another agent", path);
        if (!waited_ms)
            log_info("agent", "waiting for the lock on %s", path);
        usleep(LOCK_PAUSE_MS * 1000);
    }
    return NULL;
}

static Error *lock(Folders *folders, const char *path, mode_t mode)
{
    if (text_is_empty(path))
        return NULL;
    TRY(folder_make(path, mode));
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s", path);
    if (is_held(folders, fd))
        return NULL;
    /* One that was made by hand, or by a package, is usually open to all. */
    struct stat folder;
    if (!(mode & S_IXOTH) && (fstat(fd, &folder) || ((folder.st_mode & 077) && fchmod(fd, mode))))
        return error_system(errno, "cannot make %s private", path);
    TRY(await_lock(fd, path));
    vec_push(&folders->locks, fd);
    fd = -1;
    return NULL;
}

Error *folders_lock(Folders *folders, const AgentConfig *config)
{
    TRY(lock(folders, config->data_dir, DATA_MODE));
    if (config->server.enabled)
        TRY(lock(folders, config->server.data_dir, 0700));
    if (config->client.enabled) {
        TRY(lock(folders, config->client.state_dir, 0700));
        TRY(lock(folders, config->client.alloc_dir, DATA_MODE));
    }
    return NULL;
}

void folders_release(Folders *folders)
{
    if (folders->temporary)
        log_failure(LEVEL_WARN, "agent", path_remove(folders->temporary));
    free(folders->temporary);
    VEC_EACH (fd, &folders->locks)
        close(fd);
    vec_free(&folders->locks);
}
