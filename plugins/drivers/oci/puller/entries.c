/* Writes a layer's entries. The archive is untrusted: the kernel keeps each entry's folder beneath the root, and the
 * last part of its name is never followed. */
#include "drivers/oci/puller/entries.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>

#include "drivers/oci/files.h"
#include "orch/util/text.h"

#define WHITEOUT ".wh."
#define OPAQUE_WHITEOUT WHITEOUT WHITEOUT ".opq"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY)

enum {
    PENDING_MAX_BYTES = 32 << 20,
    PENDING_OVERHEAD_BYTES = 100,
    /* Larger files go to the disk as they are written, which shortens the sync at the end. */
    WRITE_BEHIND_BYTES = 1 << 20,
};

LayerTree layer_tree_new(int root)
{
    return (LayerTree){root, json_object(), json_object(), .parent = -1};
}

/* Adding entries has changed its time. */
static void leave_parent(LayerTree *tree)
{
    if (tree->parent >= 0) {
        futimens(tree->parent, (struct timespec[]){tree->parent_before.st_mtim, tree->parent_before.st_mtim});
        close(tree->parent);
    }
    free(tree->parent_path);
    tree->parent_path = NULL;
    tree->parent = -1;
}

void layer_tree_free(LayerTree *tree)
{
    leave_parent(tree);
    json_decref(tree->implied_folders);
    json_decref(tree->outside_links);
    orch_close_pointee(&tree->root);
}

static bool fail_entry(OrchCall *call, const char *path)
{
    if (errno == EXDEV)
        return orch_fail(call, ORCH_DENIED, "its entry \"%.300s\" leads out of the image's root", path);
    return fail_to(call, "write its entry", path);
}

/* The path with no empty parts and no dots; "" for the root. NULL, with errno set, if it climbs out. */
static char *clean_path(const char *name)
{
    errno = ENAMETOOLONG;
    if (strlen(name) >= PATH_MAX)
        return NULL;
    ORCH_AUTO_STRINGS OrchStrings parts = orch_split(name, "/");
    char *path = orch_allocated(calloc(strlen(name) + 1, 1)), *end = path;
    for (size_t i = 0; i < parts.count; i++) {
        if (orch_equal(parts.items[i], "..") && end == path) {
            free(path);
            errno = EXDEV;
            return NULL;
        }
        if (orch_equal(parts.items[i], ".."))
            *(end = strrchr(path, '/') ?: path) = '\0';
        else if (!orch_equal(parts.items[i], "."))
            end = stpcpy(end == path ? end : stpcpy(end, "/"), parts.items[i]);
    }
    return path;
}

/* Returns the folder of a clean path, and points to its last part. */
static char *split_path(const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    return orch_format("%.*s", slash ? (int)(slash - path) : 0, path);
}

static bool add_pending(LayerTree *tree, json_t *map, const char *path, const char *value)
{
    tree->pending_bytes += strlen(path) + strlen(value) + PENDING_OVERHEAD_BYTES;
    errno = E2BIG;
    return tree->pending_bytes <= PENDING_MAX_BYTES &&
           json_object_set_new_nocheck(map, path, json_string_nocheck(value)) == 0;
}

static bool is_whiteout(const struct stat *file)
{
    return S_ISCHR(file->st_mode) && file->st_rdev == 0;
}

static bool make_opaque(int parent, const char *name)
{
    ORCH_AUTO_CLOSE int fd = openat(parent, name, FOLDER_FLAGS | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && fsetxattr(fd, OPAQUE_ATTRIBUTE, "y", 1, 0) == 0;
}

/* One that takes the place of a file or a whiteout hides whatever the layers below have there. */
static bool make_folder(int parent, const char *name)
{
    struct stat old;
    if (mkdirat(parent, name, 0755) == 0)
        return true;
    if (errno != EEXIST || fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    return S_ISDIR(old.st_mode) ||
           (unlinkat(parent, name, 0) == 0 && mkdirat(parent, name, 0755) == 0 && make_opaque(parent, name));
}

/* Opens a folder, and makes those on the way to it that are missing. */
static int open_folder(LayerTree *tree, const char *path)
{
    int fd = open_beneath(tree->root, path, FOLDER_FLAGS, 0);
    if (fd >= 0 || (errno != ENOENT && errno != ENOTDIR) || !*path)
        return fd;
    const char *name;
    ORCH_AUTO_FREE char *above = split_path(path, &name);
    ORCH_AUTO_CLOSE int parent = open_folder(tree, above);
    struct stat old;
    if (parent < 0)
        return -1;
    if (fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && !is_whiteout(&old)) {
        errno = ENOTDIR;
        return -1;
    }
    bool made = make_folder(parent, name) && add_pending(tree, tree->implied_folders, path, "");
    return made ? open_beneath(tree->root, path, FOLDER_FLAGS, 0) : -1;
}

/* Sets tree->parent to the folder of the path. Returns the path's last part, or NULL. */
static const char *enter_parent(LayerTree *tree, const char *path)
{
    const char *name;
    ORCH_AUTO_FREE char *folder = split_path(path, &name);
    if (orch_equal(folder, tree->parent_path))
        return name;
    leave_parent(tree);
    tree->parent = open_folder(tree, folder);
    if (tree->parent < 0 || fstat(tree->parent, &tree->parent_before) != 0)
        return NULL;
    tree->parent_path = orch_format("%s", folder);
    return name;
}

/* A whiteout hides only what the layers below have. */
static bool add_whiteout(int parent, const char *name)
{
    const char *hidden = name + strlen(WHITEOUT);
    struct stat own;
    if (orch_equal(name, OPAQUE_WHITEOUT))
        return make_opaque(parent, ".");
    if (orch_skip_prefix(hidden, WHITEOUT)) /* the bookkeeping of aufs */
        return true;
    errno = orch_equal(hidden, "..") ? EXDEV : EINVAL;
    if (!*hidden || orch_equal(hidden, ".") || orch_equal(hidden, ".."))
        return false;
    if (fstatat(parent, hidden, &own, AT_SYMLINK_NOFOLLOW) == 0)
        return !S_ISDIR(own.st_mode) || make_opaque(parent, hidden);
    /* Without this, overlayfs would list the whiteout in a folder that no other layer has. */
    fsetxattr(parent, "trusted.overlay.origin", "", 0, XATTR_CREATE);
    return mknodat(parent, hidden, S_IFCHR, 0) == 0;
}

/* Others would let an image give orders to overlayfs, or to a security module. */
static bool is_kept_attribute(const char *name)
{
    return orch_equal(name, "security.capability") || orch_skip_prefix(name, "system.posix_acl_") ||
           (orch_skip_prefix(name, "user.") && !orch_skip_prefix(name, "user.overlay."));
}

/* In this order, since a change of owner clears set-id bits and capabilities. */
static bool describe_file(int fd, struct archive_entry *entry)
{
    const struct timespec time = archive_entry_stat(entry)->st_mtim;
    if (fchown(fd, (uid_t)archive_entry_uid(entry), (gid_t)archive_entry_gid(entry)) != 0 ||
        fchmod(fd, archive_entry_perm(entry)) != 0)
        return false;
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (is_kept_attribute(name) && fsetxattr(fd, name, value, size, 0) != 0 && errno != ENOTSUP)
            return false;
    futimens(fd, (struct timespec[]){time, time});
    return true;
}

static bool add_folder(LayerTree *tree, const char *path, const char *name, struct archive_entry *entry)
{
    json_object_del(tree->implied_folders, path);
    ORCH_AUTO_CLOSE int fd =
        make_folder(tree->parent, name) ? openat(tree->parent, name, FOLDER_FLAGS | O_NOFOLLOW | O_CLOEXEC) : -1;
    return fd >= 0 && describe_file(fd, entry);
}

/* On a failure to read, errno is 0. */
static bool write_contents(int fd, struct archive *tar, int64_t file_size)
{
    const void *block;
    size_t size;
    la_int64_t offset, end = 0, flushed = 0;
    for (int result; (result = archive_read_data_block(tar, &block, &size, &offset)) != ARCHIVE_EOF;) {
        errno = 0;
        if (result != ARCHIVE_OK || offset < 0 || offset > file_size || (int64_t)size > file_size - offset)
            return false;
        for (end = offset; size > 0;) {
            ssize_t written = pwrite(fd, (const char *)block + (end - offset), size, end);
            if (written < 0)
                return false;
            end += written;
            size -= (size_t)written;
        }
        if (end - flushed >= WRITE_BEHIND_BYTES) {
            sync_file_range(fd, flushed, end - flushed, SYNC_FILE_RANGE_WRITE);
            flushed = end;
        }
    }
    return end == file_size || ftruncate(fd, file_size) == 0;
}

static bool add_file(int parent, const char *name, struct archive *tar, struct archive_entry *entry)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    ORCH_AUTO_CLOSE int fd = openat(parent, name, flags, 0600);
    if (fd < 0 && errno == EEXIST && remove_tree(parent, name))
        fd = openat(parent, name, flags, 0600);
    return fd >= 0 && write_contents(fd, tar, archive_entry_size(entry)) && describe_file(fd, entry);
}

/* A symbolic link, a device or a FIFO. A link's target is only text, which the container reads in its own root. */
static bool add_special(int parent, const char *name, struct archive_entry *entry)
{
    const struct stat *wanted = archive_entry_stat(entry);
    bool is_link = S_ISLNK(wanted->st_mode);
    if (!remove_tree(parent, name) ||
        (is_link ? symlinkat(archive_entry_symlink(entry) ?: "", parent, name)
                 : mknodat(parent, name, wanted->st_mode, wanted->st_rdev)) != 0 ||
        fchownat(parent, name, wanted->st_uid, wanted->st_gid, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    utimensat(parent, name, (struct timespec[]){wanted->st_mtim, wanted->st_mtim}, AT_SYMLINK_NOFOLLOW);
    return true;
}

/* `target` is a clean path in the layer whose root is given. */
static bool link_from(int root, const char *target, int parent, const char *name)
{
    const char *target_name;
    ORCH_AUTO_FREE char *folder = split_path(target, &target_name);
    ORCH_AUTO_CLOSE int fd = open_beneath(root, folder, O_PATH | O_DIRECTORY, 0);
    struct stat file;
    if (fd < 0 || fstatat(fd, target_name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    errno = EINVAL;
    return !is_whiteout(&file) && linkat(fd, target_name, parent, name, 0) == 0;
}

static bool add_hard_link(LayerTree *tree, const char *path, const char *name, const char *written)
{
    ORCH_AUTO_FREE char *target = clean_path(written);
    if (!target || orch_equal(target, path))
        return target != NULL;
    const char *further = json_string_value(json_object_get(tree->outside_links, target));
    return remove_tree(tree->parent, name) &&
           (link_from(tree->root, target, tree->parent, name) ||
            (errno == ENOENT && add_pending(tree, tree->outside_links, path, further ?: target)));
}

static bool add_entry(LayerTree *tree, const char *path, struct archive *tar, struct archive_entry *entry)
{
    const char *name = enter_parent(tree, path);
    if (!name)
        return false;
    if (orch_skip_prefix(name, WHITEOUT))
        return add_whiteout(tree->parent, name);
    json_object_del(tree->outside_links, path);
    if (archive_entry_hardlink(entry))
        return add_hard_link(tree, path, name, archive_entry_hardlink(entry));
    switch (archive_entry_filetype(entry)) {
    case AE_IFDIR:
        return add_folder(tree, path, name, entry);
    case AE_IFREG:
        return add_file(tree->parent, name, tar, entry);
    default:
        return add_special(tree->parent, name, entry);
    }
}

bool layer_tree_add(LayerTree *tree, OrchCall *call, struct archive *tar, struct archive_entry *entry)
{
    const char *written = archive_entry_pathname(entry) ?: "", *target = archive_entry_hardlink(entry);
    ORCH_AUTO_FREE char *path = clean_path(written);
    /* A container's root has the same owner and mode whatever its image says. */
    if (path && (!*path || add_entry(tree, path, tar, entry)))
        return true;
    if (errno == 0)
        return orch_fail(call, ORCH_INVALID, "its entry \"%.300s\" is damaged: %s", written,
                         archive_error_string(tar) ?: "it has data past its size");
    if (errno == EXDEV && target)
        return orch_fail(call, ORCH_DENIED, "its link \"%.300s\", to \"%.300s\", leads out of the image's root",
                         written, target);
    if (errno == E2BIG)
        return orch_fail(call, ORCH_INVALID, "it leaves too many folders and links to the layers below it");
    return fail_entry(call, written);
}

/* Overlayfs shows a folder as the top layer has it, so one that is only implied must not change how it looks. */
static bool inherit_folder(const LayerTree *tree, const char *path, const int *below, size_t count)
{
    ORCH_AUTO_CLOSE int own = open_beneath(tree->root, path, FOLDER_FLAGS, RESOLVE_NO_SYMLINKS);
    while (own >= 0 && count-- > 0) {
        ORCH_AUTO_CLOSE int lower = open_beneath(below[count], path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
        struct stat folder;
        if (lower >= 0)
            return fstat(lower, &folder) == 0 && fchown(own, folder.st_uid, folder.st_gid) == 0 &&
                   fchmod(own, folder.st_mode) == 0;
        if (errno != ENOENT)
            break;
    }
    return true;
}

static bool link_below(LayerTree *tree, const char *path, const char *target, const int *below, size_t count)
{
    const char *name = enter_parent(tree, path);
    errno = name ? ENOENT : errno;
    while (name && errno == ENOENT && count-- > 0)
        if (link_from(below[count], target, tree->parent, name))
            return true;
    return false;
}

bool layer_tree_finish(LayerTree *tree, OrchCall *call, const int *below, size_t count)
{
    const char *path;
    json_t *value;
    json_object_foreach(tree->outside_links, path, value)
    {
        if (link_below(tree, path, json_string_value(value), below, count))
            continue;
        if (errno != ENOENT && errno != EINVAL)
            return fail_entry(call, path);
        return orch_fail(call, ORCH_INVALID, "its link \"%.300s\" is to \"%.300s\", which is not in the image", path,
                         json_string_value(value));
    }
    leave_parent(tree);
    json_object_foreach(tree->implied_folders, path, value)
    {
        if (!inherit_folder(tree, path, below, count))
            return fail_entry(call, path);
    }
    return true;
}
