/* Replaces a file in a task's folder by a rename. */
#include "client/secrets/secret_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/data/id.h"
#include "base/data/text.h"
#include "base/os/beneath.h"
#include "base/os/file.h"

Error *secret_file_replace(const char *task_dir, const char *path, mode_t mode, const void *data, size_t size)
{
    AUTO_CLOSE int folder = -1;
    const char *name = NULL;
    TRY(beneath_make_parent(task_dir, path, &folder, &name));
    AUTO_FREE char *draft = xasprintf(".orch-%s", ID_TEXT(id_new()));
    AUTO_CLOSE int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(errno, "cannot write \"%s\"", path);
    Error *error = fd_write_all(fd, path, data, size);
    if (!error && (fchmod(fd, mode) != 0 || renameat(folder, draft, folder, name) != 0))
        error = error_system(errno, "cannot replace \"%s\"", path);
    if (error)
        unlinkat(folder, draft, 0);
    return error;
}
