/* Keeps a process to some files, with Landlock. */
#include "orch/util/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Newer than some systems' headers. */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_UNIX_SOCKET (UINT64_C(1) << 16)

#define READING (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define OF_FILES                                                                                                       \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE |     \
     ACCESS_UNIX_SOCKET)

int orch_landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return version > 0 ? (int)version : 0;
}

static uint64_t known_rights(void)
{
    int version = orch_landlock_version();
    return (LANDLOCK_ACCESS_FS_REFER - 1) | (version >= 2 ? LANDLOCK_ACCESS_FS_REFER : 0) |
           (version >= 3 ? ACCESS_TRUNCATE : 0) | (version >= 9 ? ACCESS_UNIX_SOCKET : 0);
}

int orch_landlock_new(void)
{
    struct landlock_ruleset_attr all = {.handled_access_fs = known_rights()};
    return (int)syscall(SYS_landlock_create_ruleset, &all, sizeof all, 0);
}

bool orch_landlock_allow(int rules, const char *path, bool writable)
{
    uint64_t rights = writable ? known_rights() : READING;
    ORCH_AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return true;
    struct landlock_path_beneath_attr rule = {S_ISDIR(file.st_mode) ? rights : rights & OF_FILES, fd};
    /* EBADFD is for a pipe or the like, as behind /dev/stdout, which needs no rule. */
    return syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 || errno == EBADFD;
}

bool orch_landlock_enforce(int rules)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(SYS_landlock_restrict_self, rules, 0) == 0;
}
