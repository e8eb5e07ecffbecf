/* Whole files and folders. These calls block. Errors name the path. */
#pragma once

#include <sys/types.h>

#include "base/data/buf.h"
#include "base/data/error.h"
#include "base/data/vec.h"

/* Appends the file to `out`. One of more than `limit` bytes is an error. */
MUST_USE Error *file_read(const char *path, size_t limit, Buf *out);
/* The same for an open file, which errors call `name`. */
MUST_USE Error *fd_read_all(int fd, const char *name, size_t limit, Buf *out);
MUST_USE Error *fd_write_all(int fd, const char *name, const void *data, size_t size);

typedef enum {
    WRITE_ATOMIC,  /* a reader, or a process that starts after a crash, sees the old content or the new */
    WRITE_DURABLE, /* and the new content survives a loss of power */
} WriteSafety;
MUST_USE Error *file_replace(const char *path, const void *data, size_t size, mode_t mode, WriteSafety safety);

/* Makes the folder and its missing parents, durably. */
MUST_USE Error *folder_make(const char *path, mode_t mode);
/* Appends the names in a folder, without "." and "..", and sorts the list. */
MUST_USE Error *folder_list(const char *path, Strings *names);
/* Removes a file, or a folder with all in it. Follows no link and enters no other file system.
 * A missing path is not an error. */
MUST_USE Error *path_remove(const char *path);
/* Whether both exist, and lead to one file. */
bool path_is_same_file(const char *a, const char *b);
/* The part before the last slash, or ".". */
char *path_parent(const char *path);

/* The full path of `relative` below the folder that holds this program's bin folder. */
MUST_USE Error *installation_path(const char *relative, char **path);

void close_pointee(const int *fd);
#define AUTO_CLOSE CLEANUP(close_pointee)
