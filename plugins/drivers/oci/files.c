/* Work on files that the plugin and its puller share. */
#include "drivers/oci/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "orch/util/paths.h"

bool remove_tree(int parent, const char *name)
{
    return orch_remove_tree(NULL, parent, name);
}

bool remove_tree_in_call(OrchCall *call, const char *path)
{
    return orch_remove_tree(call, AT_FDCWD, path) || fail_to(call, "remove", path);
}

int open_beneath(int folder, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC), .resolve = (uint64_t)RESOLVE_BENEATH | resolve};
    long fd;
    do /* Any rename or mount on the host can interrupt a walk through "..". */
        fd = syscall(SYS_openat2, folder, *path ? path : ".", &how, sizeof how);
    while (fd < 0 && errno == EAGAIN);
    return (int)fd;
}

bool fail_to(OrchCall *call, const char *verb, const char *path)
{
    return orch_fail_for_now(call, ORCH_FAILED, "cannot %s %.400s: %s", verb, path, strerror(errno));
}
