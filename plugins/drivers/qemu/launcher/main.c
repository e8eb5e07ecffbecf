/* orch-qemu-launcher runs a program that can open files only beneath the paths given, which Landlock sees to. It needs
 * no privilege. A path that is missing, or that the user cannot reach, is passed over.
 *
 *     orch-qemu-launcher [-r PATH | -w PATH]... PROGRAM [ARG...] */
#include <linux/landlock.h>
#include <sys/prctl.h>

#include "drivers/qemu/confinement.h"
#include "orch/process.h"

/* Newer than some systems' headers. */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_UNIX_SOCKET (UINT64_C(1) << 16)

#define READING (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define OF_FILES                                                                                                       \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE |     \
     ACCESS_UNIX_SOCKET)

static int fail(const char *step, const char *subject)
{
    dprintf(ORCH_LAUNCHER_ERROR_FD, "cannot %s %s: %s", step, subject, strerror(errno));
    return EXIT_FAILURE;
}

static uint64_t known_rights(long version)
{
    return (LANDLOCK_ACCESS_FS_REFER - 1) | (version >= 2 ? LANDLOCK_ACCESS_FS_REFER : 0) |
           (version >= 3 ? ACCESS_TRUNCATE : 0) | (version >= 9 ? ACCESS_UNIX_SOCKET : 0);
}

static bool allow(int rules, const char *path, uint64_t rights)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return true;
    struct landlock_path_beneath_attr rule = {S_ISDIR(file.st_mode) ? rights : rights & OF_FILES, fd};
    /* EBADFD is for a pipe or the like, as behind /dev/stdout, which needs no rule. */
    return syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 || errno == EBADFD;
}

int main(int argc, char **argv)
{
    if (argc < 2 || fcntl(ORCH_LAUNCHER_ERROR_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("orch-qemu-launcher confines a virtual machine. The agent starts it; it has no use by hand.\n", stderr);
        return 2;
    }
    struct landlock_ruleset_attr all = {.handled_access_fs = known_rights(landlock_version())};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &all, sizeof all, 0);
    if (rules < 0)
        return fail("confine", "qemu");
    for (argv++; argv[0][0] == '-' && argv[1] && argv[2]; argv += 2)
        if (!allow(rules, argv[1], same(argv[0], "-w") ? all.handled_access_fs : READING))
            return fail("let qemu reach", argv[1]);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || syscall(SYS_landlock_restrict_self, rules, 0) != 0)
        return fail("confine", "qemu");
    execv(argv[0], argv);
    return fail("run", argv[0]);
}
