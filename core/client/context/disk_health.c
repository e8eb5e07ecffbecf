/* Checks the disks of alloc_dir and state_dir every few seconds, and has the node described anew when that changes. */
#include "client/context/disk_health.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/log.h"

enum {
    CHECK_MS = 2000,
    /* A disk is full with less than this free, or on a small one, less than a twentieth. */
    LEAST_BYTES = 64 << 20,
    LEAST_INODES = 256,
    LEAST_SHARE = 20,
    /* It must then have this many times as much, so that a node does not come and go. */
    RECOVERY_FACTOR = 2,
    TEST_WRITE_BYTES = 4096,
};

struct DiskHealth {
    Client *client;
    Callback *changed;
    Alarm *alarm;
    char *trouble;
    bool is_checking, has_failed;

    /* The worker's while it is checking. */
    Work work;
    bool is_recovering, tries_writing;
};

static bool is_short(uint64_t available, uint64_t total, uint64_t least, bool is_recovering)
{
    return available < MIN(least, total / LEAST_SHARE) * (is_recovering ? RECOVERY_FACTOR : 1);
}

/* A quota, or a failing device, shows in no figure. This is not done while all is well, so that an idle disk can sleep.
 */
static Error *try_writing(const char *folder)
{
    static const char zeros[TEST_WRITE_BYTES];
    AUTO_FREE char *path = xasprintf("%s/.disk-check", folder);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    int problem = fd < 0 || write(fd, zeros, sizeof zeros) < 0 || fdatasync(fd) != 0 ? errno : 0;
    unlink(path);
    return problem ? error_system(problem, "the disk of %s takes no writes", folder) : NULL;
}

/* The messages have no figures, since each change of them would be logged by the servers. */
static Error *check_folder(const DiskHealth *health, const char *folder)
{
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0)
        return error_system(errno, "cannot reach %s", folder);
    if (disk.f_flag & ST_RDONLY)
        return error_new(ERROR_FAILED, "the disk of %s is read-only", folder);
    uint64_t block_bytes = disk.f_frsize;
    if (is_short(disk.f_bavail * block_bytes, disk.f_blocks * block_bytes, LEAST_BYTES, health->is_recovering))
        return error_new(ERROR_FAILED, "the disk of %s is full", folder);
    if (is_short(disk.f_favail, disk.f_files, LEAST_INODES, health->is_recovering))
        return error_new(ERROR_FAILED, "the disk of %s has run out of inodes", folder);
    return health->tries_writing ? try_writing(folder) : NULL;
}

static Error *run_check(Work *work)
{
    const DiskHealth *health = CONTAINER_OF(work, DiskHealth, work);
    const ClientConfig *config = &health->client->config->client;
    TRY(check_folder(health, config->alloc_dir));
    return check_folder(health, config->state_dir);
}

/* Returns whether it differs from the last. */
static bool take_result(DiskHealth *health, const Error *error)
{
    const char *trouble = error ? error->message : NULL;
    if (text_equal(trouble, health->trouble))
        return false;
    if (trouble)
        log_error("client", "this node takes no new work, since %s", trouble);
    else
        log_info("client", "the disk takes writes again, and this node new work");
    text_set(&health->trouble, trouble);
    return true;
}

static void on_checked(Work *work, Error *result)
{
    AUTO_ERROR Error *error = result;
    DiskHealth *health = CONTAINER_OF(work, DiskHealth, work);
    Client *client = health->client;
    health->is_checking = false;
    if (client->halted)
        return;
    alarm_set(health->alarm, health->has_failed ? 0 : CHECK_MS);
    const Error *unsaved = client->store ? store_failure(client->store) : NULL;
    if (take_result(health, error ?: unsaved) && client->node)
        health->changed(client);
}

static void check(void *context)
{
    static const WorkKind kind = {"checking the disk", WORK_QUICK, 0, run_check, on_checked, NULL};
    DiskHealth *health = context;
    health->is_recovering = health->trouble != NULL;
    health->tries_writing = health->is_recovering || health->has_failed;
    health->has_failed = false;
    health->is_checking = true;
    workers_submit(health->client->workers, &health->work, &kind, NULL);
}

void disk_health_note_failure(DiskHealth *health, const Error *error)
{
    int cause = error->system_error;
    if (cause != ENOSPC && cause != EDQUOT && cause != EROFS && cause != EIO)
        return;
    health->has_failed = true;
    if (!health->is_checking)
        alarm_set(health->alarm, 0);
}

const char *disk_health_trouble(const DiskHealth *health)
{
    return health->trouble;
}

DiskHealth *disk_health_new(Client *client, Callback *changed)
{
    DiskHealth *health = NEW(DiskHealth);
    *health = (DiskHealth){.client = client, .changed = changed, .alarm = alarm_new(client->loop, check, health)};
    AUTO_ERROR Error *error = run_check(&health->work);
    take_result(health, error);
    alarm_set(health->alarm, CHECK_MS);
    return health;
}

void disk_health_free(DiskHealth *health)
{
    if (!health)
        return;
    alarm_free(health->alarm);
    free(health->trouble);
    if (!health->is_checking) /* Its thread is stuck on the disk. */
        free(health);
}
