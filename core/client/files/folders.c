/* An allocation's folder. Tasks may run as any user, so the folders in it are open to all, and it keeps others out
 * itself: see folder_access.h. A task's own folder is sticky, so that those in it, which drivers mount, cannot be
 * swapped. The shared one is not, since tasks replace each other's files there: follow no link in it. */
#include "client/files/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/sync.h"
#include "client/files/secrets_folder.h"

enum {
    PRIVATE_MODE = 0700,
    OPEN_MODE = 0777,
    STICKY_MODE = 01777,
    OPEN_FOLDERS = 32,
    /* A walk does not enter a folder that it has only just made readable. */
    UNLOCK_PASSES = 8,
};

typedef struct {
    const char *name;
    mode_t mode;
} Subfolder;

typedef struct {
    const char *dir;
    int root;
    bool is_new; /* so no task can be in it, to put a link in a folder's place */
} FolderSet;

/* The umask has taken from the mode that mkdir was given. */
static Error *set_mode(const FolderSet *folders, int parent, const char *name, mode_t mode)
{
    AUTO_CLOSE int fd = folders->is_new ? -1 : openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool is_set = folders->is_new ? fchmodat(parent, name, mode, 0) == 0 : fd >= 0 && fchmod(fd, mode) == 0;
    return is_set ? NULL : error_system(errno, "cannot set the mode of %s in %s", name, folders->dir);
}

static Error *make(const FolderSet *folders, int parent, const char *name, mode_t mode)
{
    if (mkdirat(parent, name, mode) != 0)
        return errno == EEXIST ? NULL : error_system(errno, "cannot make the folder %s in %s", name, folders->dir);
    return mode == PRIVATE_MODE ? NULL : set_mode(folders, parent, name, mode);
}

static Error *make_with(const FolderSet *folders, const char *name, mode_t mode, const Subfolder *inner)
{
    TRY(make(folders, folders->root, name, mode));
    AUTO_CLOSE int fd = openat(folders->root, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s/%s", folders->dir, name);
    for (; inner->name; inner++)
        TRY(make(folders, fd, inner->name, inner->mode));
    return NULL;
}

Error *folders_make(const char *dir, const Group *group)
{
    static const Subfolder shared[] = {{"data", OPEN_MODE}, {"logs", STICKY_MODE}, {"tmp", OPEN_MODE}, {0}};
    static const Subfolder own[] = {{"local", OPEN_MODE}, {"secrets", PRIVATE_MODE}, {"tmp", STICKY_MODE}, {0}};
    bool is_new = mkdir(dir, PRIVATE_MODE) == 0;
    if (!is_new && errno != EEXIST)
        return error_system(errno, "cannot make the folder %s in alloc_dir", dir);
    AUTO_CLOSE int root = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_system(errno, "cannot open %s", dir);
    FolderSet folders = {dir, root, is_new};
    TRY(make_with(&folders, "alloc", OPEN_MODE, shared));
    VEC_EACH (task, &group->tasks)
        TRY(make_with(&folders, task->name, STICKY_MODE, own));
    return NULL;
}

static Error *inherit(const char *dir, const char *previous_dir, const char *outer, const char *inner)
{
    AUTO_FREE char *from = xasprintf("%s/%s/%s", previous_dir, outer, inner),
                   *to = xasprintf("%s/%s/%s", dir, outer, inner);
    struct stat file;
    if (lstat(from, &file) != 0 || !S_ISDIR(file.st_mode))
        return NULL;
    if (rename(from, to) != 0)
        return errno == ENOTEMPTY ? NULL : error_system(errno, "cannot move %s to %s", from, to);
    /* Its old place is soon removed. */
    AUTO_FREE char *holder = path_parent(to);
    TRY(sync_entry(to));
    TRY(sync_entry(holder));
    return sync_entry(dir);
}

Error *folders_inherit(const char *dir, const char *previous_dir, const Group *group)
{
    TRY(inherit(dir, previous_dir, "alloc", "data"));
    VEC_EACH (task, &group->tasks)
        TRY(inherit(dir, previous_dir, task->name, "local"));
    return NULL;
}

static int unlock(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)place;
    if (kind == FTW_D || kind == FTW_DNR)
        chmod(path, file->st_mode | S_IRWXU);
    return 0;
}

Error *folders_remove_tree(const char *dir)
{
    Error *error = path_remove(dir);
    for (int pass = 0; error && geteuid() != 0 && pass < UNLOCK_PASSES; pass++) {
        error_free(error);
        nftw(dir, unlock, OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
        error = path_remove(dir);
    }
    return error;
}

Error *folders_wipe_secrets(const char *dir)
{
    struct stat folder;
    if (lstat(dir, &folder) != 0)
        return NULL;
    if ((folder.st_mode & S_IRWXO) && chmod(dir, PRIVATE_MODE) != 0)
        return error_system(errno, "cannot make %s private", dir);
    AUTO_STRINGS Strings names = {0};
    TRY(folder_list(dir, &names));
    Error *first = NULL;
    VEC_EACH (name, &names) {
        AUTO_FREE char *task_dir = xasprintf("%s/%s", dir, name);
        bool is_tasks = !text_equal(name, "alloc") && lstat(task_dir, &folder) == 0 && S_ISDIR(folder.st_mode);
        AUTO_ERROR Error *error = is_tasks ? secrets_folder_wipe(task_dir) : NULL;
        first = first ?: TAKE(error);
    }
    return first;
}

Error *folders_remove(const char *dir)
{
    error_free(folders_wipe_secrets(dir)); /* If a mount stays, the removal fails too. */
    return folders_remove_tree(dir);
}

bool folders_is_secret(const char *path)
{
    AUTO_STRINGS Strings parts = strings_split(path, '/');
    AUTO_VEC VEC(const char *) names = {0};
    VEC_EACH (part, &parts) {
        if (text_equal(part, "..") && names.count > 0)
            names.count--;
        else if (!text_equal(part, "."))
            vec_push(&names, part);
    }
    return names.count >= 2 && !text_equal(names.items[0], "alloc") && text_equal(names.items[1], "secrets");
}
