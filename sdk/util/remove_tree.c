/* Removes a folder with all that is in it. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "orch/util/paths.h"
#include "orch/util/text.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static bool remove_entry(int parent, const char *name, bool is_folder)
{
    if (!is_folder && unlinkat(parent, name, 0) == 0)
        return true;
    return ((is_folder || errno == EISDIR) && unlinkat(parent, name, AT_REMOVEDIR) == 0) || errno == ENOENT;
}

/* Removes entries until one stays. Returns its name, "" if none is left, or NULL. */
static const char *remove_entries(DIR *folder)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (orch_equal(entry->d_name, ".") || orch_equal(entry->d_name, ".."))
            continue;
        if (!remove_entry(dirfd(folder), entry->d_name, entry->d_type == DT_DIR))
            return errno == ENOTEMPTY ? entry->d_name : NULL;
    }
    return "";
}

/* It holds one folder open at a time, and climbs by "..", so no depth runs out of descriptors or of room for a path. */
bool orch_remove_tree(OrchCall *call, int parent, const char *name)
{
    if (remove_entry(parent, name, false))
        return true;
    int fd = errno == ENOTEMPTY ? openat(parent, name, FOLDER_FLAGS) : -1;
    for (size_t depth = 0; fd >= 0;) {
        DIR *folder = orch_allocated(fdopendir(fd));
        const char *full = remove_entries(folder);
        bool is_done = full && !*full && depth == 0;
        fd = full && !is_done ? openat(fd, *full ? full : "..", FOLDER_FLAGS) : -1;
        depth = full && *full ? depth + 1 : depth - 1;
        closedir(folder);
        if (call && fd >= 0)
            call->progress(call, NULL);
        if (is_done)
            return remove_entry(parent, name, true);
    }
    return false;
}
