/* orch-qemu-launcher runs a program that can open files only beneath the paths given, which Landlock sees to. It needs
 * no privilege. A path that is missing, or that the user cannot reach, is passed over.
 *
 *     orch-qemu-launcher [-r PATH | -w PATH]... PROGRAM [ARG...] */
#include <errno.h>
#include <fcntl.h>

#include "orch/process.h"
#include "orch/util/landlock.h"
#include "orch/util/text.h"

static int fail(const char *step, const char *subject)
{
    dprintf(ORCH_LAUNCHER_ERROR_FD, "cannot %s %s: %s", step, subject, strerror(errno));
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc < 2 || fcntl(ORCH_LAUNCHER_ERROR_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("orch-qemu-launcher confines a virtual machine. The agent starts it; it has no use by hand.\n", stderr);
        return 2;
    }
    int rules = orch_landlock_new();
    if (rules < 0)
        return fail("confine", "qemu");
    for (argv++; argv[0][0] == '-' && argv[1] && argv[2]; argv += 2)
        if (!orch_landlock_allow(rules, argv[1], orch_equal(argv[0], "-w")))
            return fail("let qemu reach", argv[1]);
    if (!orch_landlock_enforce(rules))
        return fail("confine", "qemu");
    execv(argv[0], argv);
    return fail("run", argv[0]);
}
