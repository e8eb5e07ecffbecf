/* Puts what was fetched at its destination. libarchive only reads: every write goes through base/beneath. */
#include "fetch/install.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/account.h"
#include "base/os/beneath.h"
#include "base/os/file.h"

enum {
    CHUNK_BYTES = 64 * 1024,
    PLAIN_MODE = 0644,
    PERMISSIONS = 0777, /* never set-user-id */
};

/* What an archive says of a folder. It applies once the folder is full, since it may forbid writing. */
typedef struct {
    char *path;
    mode_t mode;
    struct timespec modified;
} FolderEntry;

typedef struct {
    const FetchRequest *request;
    const Source *source;
    struct archive *archive; /* NULL for a download that is copied as it is */
    int plain_fd;
    const char *tree;       /* what the names of entries start with, when they are read from a folder */
    char *real_destination; /* from the root, if it is a folder */
    Account owner;
    bool is_limited;
    int64_t bytes, entries, installed;
    VEC(FolderEntry) folders;
} Installer;

static void installer_free(Installer *installer)
{
    archive_read_free(installer->archive);
    free(installer->real_destination);
    account_free(&installer->owner);
    VEC_EACH (folder, &installer->folders)
        free(folder.path);
    vec_free(&installer->folders);
}
#define AUTO_INSTALLER CLEANUP(installer_free)

static Error *archive_failure(const Installer *installer)
{
    return error_new(ERROR_UNAVAILABLE, "cannot unpack it: %s",
                     text_or(archive_error_string(installer->archive), "it is damaged"));
}

/* What is made inside a folder takes after the folder. */
static Error *hand_over(const Installer *installer, int fd)
{
    if (installer->owner.name && fchownat(fd, "", installer->owner.uid, installer->owner.gid, AT_EMPTY_PATH) != 0)
        return error_system(errno, "cannot give it to the user %s", installer->owner.name);
    return NULL;
}

static struct timespec time_of(struct archive_entry *entry)
{
    if (!entry || !archive_entry_mtime_is_set(entry))
        return (struct timespec){.tv_nsec = UTIME_OMIT};
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

/* The descriptor may be one of O_PATH. A time that the file system cannot hold is no reason to fail. */
static Error *set_attributes(int fd, mode_t mode, struct timespec modified)
{
    AUTO_FREE char *opened = xasprintf("/proc/self/fd/%d", fd);
    utimensat(AT_FDCWD, opened, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified}, 0);
    return chmod(opened, mode) == 0 ? NULL : error_system(errno, "cannot set its mode");
}

/* `entry` is NULL for a file that came by itself. */
static Error *write_file(Installer *installer, const char *path, struct archive_entry *entry)
{
    mode_t mode = (entry ? archive_entry_perm(entry) & PERMISSIONS : 0) ?: PLAIN_MODE;
    AUTO_CLOSE int fd = -1;
    TRY(beneath_create(installer->request->root, path, mode, &fd));
    TRY(hand_over(installer, fd));
    int64_t limit = installer->is_limited ? installer->request->max_unpacked_bytes : 0;
    for (;;) {
        char bytes[CHUNK_BYTES];
        ssize_t size = installer->archive ? archive_read_data(installer->archive, bytes, sizeof bytes)
                                          : read(installer->plain_fd, bytes, sizeof bytes);
        if (size < 0)
            return installer->archive ? archive_failure(installer) : error_system(errno, "cannot read the download");
        if (size == 0)
            return entry ? set_attributes(fd, mode, time_of(entry)) : NULL;
        installer->bytes += size;
        if (limit > 0 && installer->bytes > limit)
            return error_new(ERROR_INVALID,
                             "it unpacks to more than %" PRId64 " bytes, the node's artifact.decompression_size_limit",
                             limit);
        TRY(fd_write_all(fd, path, bytes, (size_t)size));
    }
}

/* With ".." allowed only at its start, a target can be judged without following it: every link that it passes through
 * has been judged the same way. */
static bool stays_inside(const char *folder, const char *target)
{
    AUTO_STRINGS Strings above = strings_split(folder, '/'), parts = strings_split(target, '/');
    size_t room = above.count;
    VEC_EACH (part, &parts) {
        if (text_equal(part, "..") && room-- == 0)
            return false;
        if (!text_equal(part, "..") && !text_equal(part, "."))
            room = 0;
    }
    return target[0] != '/';
}

/* Makes a symbolic link to `target`, or a hard link to the open file. */
static Error *write_link(const Installer *installer, const char *path, const char *target, int file)
{
    const char *root = installer->request->root, *name = NULL;
    AUTO_CLOSE int parent = -1, again = -1;
    AUTO_FREE char *parent_path = path_parent(path), *folder = NULL, *opened = xasprintf("/proc/self/fd/%d", file);
    TRY(beneath_make_parent(root, path, &parent, &name));
    TRY(beneath_open(root, parent_path, O_PATH, &again, &folder));
    if (target && !stays_inside(folder, target))
        return error_new(ERROR_DENIED, "it is a link to \"%s\", which may lead out of the allocation's folder", target);
    /* A driver counts on what it has checked in a task's own folder staying as it is. */
    AUTO_FREE char *top = xmemdup(folder, strcspn(folder, "/"));
    if (target && !text_equal(top, "alloc") && !text_equal(top, installer->request->task))
        return error_new(ERROR_DENIED,
                         "it is a link, which may be made only in the task's own folder or the shared one");
    if ((unlinkat(parent, name, 0) != 0 && errno != ENOENT) ||
        (target ? symlinkat(target, parent, name) : linkat(AT_FDCWD, opened, parent, name, AT_SYMLINK_FOLLOW)) != 0)
        return error_system(errno, "cannot make the link");
    return NULL;
}

/* Tasks count on the modes of the folders that the client made, and the job chose the destination, not the archive. */
static bool keeps_its_mode(const char *real, const char *real_destination)
{
    static const char *const fixed[] = {"*/local", "*/secrets", "*/tmp", "alloc/data", "alloc/logs"};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (fnmatch(fixed[i], real, FNM_PATHNAME) == 0)
            return true;
    return !strchr(real, '/') || text_equal(real, real_destination);
}

static Error *write_folder(Installer *installer, const char *path, struct archive_entry *entry)
{
    const char *root = installer->request->root;
    AUTO_CLOSE int made = -1, fd = -1;
    AUTO_FREE char *real = NULL;
    TRY(beneath_make_folder(root, path, &made));
    TRY(beneath_open(root, path, O_PATH, &fd, &real));
    mode_t mode = archive_entry_perm(entry) & (PERMISSIONS | S_ISVTX);
    if (!mode || keeps_its_mode(real, installer->real_destination))
        return NULL;
    vec_push(&installer->folders, (FolderEntry){TAKE(real), mode | S_IRUSR | S_IXUSR, time_of(entry)});
    return set_attributes(fd, mode | S_IRWXU, time_of(NULL));
}

static Error *finish_folders(const Installer *installer)
{
    VEC_EACH (folder, &installer->folders) {
        AUTO_CLOSE int fd = -1;
        AUTO_FREE char *real = NULL;
        TRY(beneath_open(installer->request->root, folder.path, O_PATH, &fd, &real));
        if (text_equal(real, folder.path)) /* A task that runs meanwhile may have put a link there. */
            TRY_WRAP(set_attributes(fd, folder.mode, folder.modified), "the folder \"%s\"", folder.path);
    }
    return NULL;
}

/* Where an entry goes, from the root. Leaves `path` NULL for one outside the subfolder that is wanted. */
static Error *place_entry(const Installer *installer, const char *name, char **path)
{
    if (!name)
        return error_new(ERROR_INVALID, "its name cannot be read");
    name = installer->tree ? text_after(name, installer->tree) : name;
    AUTO_STRINGS Strings parts = strings_split(name, '/'), wanted = strings_split(installer->source->subfolder, '/');
    if ((name[0] == '/' && !installer->tree) || strings_contain(&parts, ".."))
        return error_new(ERROR_DENIED, "\"%s\" leads out of the destination", name);
    const char *rest = name;
    VEC_EACH (pattern, &wanted) {
        while (rest[0] == '/' || text_after(rest, "./"))
            rest++;
        AUTO_FREE char *part = xmemdup(rest, strcspn(rest, "/"));
        if (fnmatch(pattern, part, 0) != 0)
            return NULL;
        rest += strlen(part);
    }
    *path = xasprintf("%s/%s", installer->request->destination, rest);
    return NULL;
}

static Error *install_entry(Installer *installer, struct archive_entry *entry)
{
    const char *root = installer->request->root;
    AUTO_FREE char *path = NULL, *original = NULL;
    AUTO_CLOSE int fd = -1;
    TRY(place_entry(installer, archive_entry_pathname(entry), &path));
    if (!path)
        return NULL;
    mode_t type = archive_entry_filetype(entry);
    if (text_equal(installer->request->mode, "file")) {
        if (type != AE_IFDIR && (type != AE_IFREG || installer->installed++ > 0))
            return error_new(ERROR_INVALID, "mode = \"file\" needs an archive of just one file");
        return type == AE_IFDIR ? NULL : write_file(installer, installer->request->destination, entry);
    }
    installer->installed++;
    if (archive_entry_hardlink(entry)) {
        TRY(place_entry(installer, archive_entry_hardlink(entry), &original));
        if (!original)
            return error_new(ERROR_INVALID, "it is a link to a file outside the subfolder");
        TRY(beneath_open(root, original, O_RDONLY, &fd, NULL));
        return write_link(installer, path, NULL, fd);
    }
    if (type == AE_IFDIR)
        return write_folder(installer, path, entry);
    if (type == AE_IFLNK)
        return write_link(installer, path, text_or_empty(archive_entry_symlink(entry)), -1);
    if (type != AE_IFREG)
        return error_new(ERROR_DENIED, "it is a device, pipe or socket, which an artifact may not hold");
    return write_file(installer, path, entry);
}

static Error *install_entries(Installer *installer)
{
    const FetchRequest *request = installer->request;
    AUTO_CLOSE int destination = -1, again = -1;
    if (!text_equal(request->mode, "file")) {
        TRY(beneath_make_folder(request->root, request->destination, &destination));
        TRY(hand_over(installer, destination));
        TRY(beneath_open(request->root, request->destination, O_PATH, &again, &installer->real_destination));
    }
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(installer->archive, &entry)) != ARCHIVE_EOF;) {
        if (status < ARCHIVE_WARN)
            return archive_failure(installer);
        if (installer->is_limited && request->max_unpacked_files > 0 &&
            ++installer->entries > request->max_unpacked_files)
            return error_new(ERROR_INVALID,
                             "it has more than %" PRId64 " entries, the node's artifact.decompression_file_count_limit",
                             request->max_unpacked_files);
        if (installer->tree)
            archive_read_disk_descend(installer->archive);
        TRY_WRAP(install_entry(installer, entry), "the entry \"%s\"", text_or_empty(archive_entry_pathname(entry)));
    }
    if (installer->installed == 0 && (installer->source->subfolder || text_equal(request->mode, "file")))
        return error_new(ERROR_NOT_FOUND, "it has nothing in \"%s\"", text_or(installer->source->subfolder, "/"));
    return finish_folders(installer);
}

static Error *install_single(Installer *installer)
{
    const FetchRequest *request = installer->request;
    const char *name = installer->source->file_name;
    if (text_equal(request->mode, "dir") || installer->source->subfolder)
        return error_new(
            ERROR_INVALID,
            "only an archive or a repository can give a folder; if it is an archive, set the option archive");
    if (text_equal(request->mode, "file"))
        return write_file(installer, request->destination, NULL);
    if (text_is_empty(name) || strchr(name, '/'))
        return error_new(ERROR_INVALID,
                         "its address gives no file name; set mode = \"file\" and name the file in destination");
    AUTO_FREE char *path = xasprintf("%s/%s", request->destination, name);
    return write_file(installer, path, NULL);
}

static Error *find_owner(Installer *installer)
{
    return text_is_empty(installer->request->owner) ? NULL : account_find(installer->request->owner, &installer->owner);
}

Error *install_download(const FetchRequest *request, const Source *source, int fd)
{
    AUTO_INSTALLER Installer installer = {
        .request = request, .source = source, .plain_fd = fd, .is_limited = source->packing != PACKING_NONE};
    TRY(find_owner(&installer));
    if (source->packing == PACKING_NONE)
        return install_single(&installer);

    struct archive *archive = installer.archive = archive_read_new();
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    if (source->packing == PACKING_ARCHIVE) {
        archive_read_support_format_tar(archive);
        archive_read_support_format_zip(archive);
    } else {
        archive_read_support_format_raw(archive);
    }
    if (archive_read_open_fd(archive, fd, CHUNK_BYTES) != ARCHIVE_OK)
        return archive_failure(&installer);
    if (source->packing == PACKING_ARCHIVE)
        return install_entries(&installer);
    struct archive_entry *entry;
    if (archive_read_next_header(archive, &entry) != ARCHIVE_OK)
        return archive_failure(&installer);
    if (archive_filter_code(archive, 0) == ARCHIVE_FILTER_NONE)
        return error_new(ERROR_INVALID, "it is not compressed, despite its name; set the option archive = false");
    return install_single(&installer);
}

Error *install_tree(const FetchRequest *request, const Source *source, const char *tree)
{
    AUTO_INSTALLER Installer installer = {
        .request = request, .source = source, .archive = archive_read_disk_new(), .tree = tree};
    TRY(find_owner(&installer));
    archive_read_disk_set_symlink_physical(installer.archive);
    if (archive_read_disk_open(installer.archive, tree) != ARCHIVE_OK)
        return archive_failure(&installer);
    return install_entries(&installer);
}
