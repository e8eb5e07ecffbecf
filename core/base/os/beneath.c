/* The SDK's orch/util/beneath.h, with the core's errors. */
#include "base/os/beneath.h"

#include "base/data/memory.h"
#include "orch/util/beneath.h"

static Error *result(int opened, const char *verb, const char *path, int *fd)
{
    *fd = opened;
    if (opened >= 0)
        return NULL;
    if (errno != ORCH_ERRNO_LEADS_OUT && errno != ORCH_ERRNO_SPECIAL_FILE)
        return error_system(errno, "cannot %s \"%s\"", verb, path);
    ErrorCode code = errno == ORCH_ERRNO_LEADS_OUT ? ERROR_DENIED : ERROR_INVALID;
    AUTO_FREE char *reason = orch_beneath_explain(verb, path);
    return error_new(code, "%s", reason);
}

Error *beneath_open(const char *root, const char *path, int flags, int *fd, char **resolved)
{
    return result(orch_beneath_open(root, path, flags, resolved), "open", path, fd);
}

Error *beneath_make_folder(const char *root, const char *path, int *fd)
{
    return result(orch_beneath_make_folder(root, path), "make the folder", path, fd);
}

Error *beneath_make_parent(const char *root, const char *path, int *fd, const char **name)
{
    return result(orch_beneath_make_parent(root, path, name), "make the folder for", path, fd);
}

Error *beneath_create(const char *root, const char *path, mode_t mode, int *fd)
{
    return result(orch_beneath_create(root, path, mode), "make", path, fd);
}
