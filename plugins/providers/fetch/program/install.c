/* Puts what was fetched at its destination. libarchive only reads: every write goes through orch/util/beneath.h. */
#include "install.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "failure.h"
#include "orch/util/beneath.h"
#include "orch/util/text.h"
#include "orch/util/users.h"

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
    OrchCall *call;
    const Request *request;
    const Source *source;
    struct archive *archive; /* NULL for a download that is copied as it is */
    int plain_fd;
    const char *tree;       /* what the names of entries start with, when they are read from a folder */
    char *real_destination; /* from the root, if it is a folder */
    OrchUser owner;
    int64_t max_bytes, max_entries; /* 0 for no limit */
    int64_t bytes, entries, installed;
    FolderEntry *folders;
    size_t folder_count;
} Installer;

static void installer_free(Installer *installer)
{
    archive_read_free(installer->archive);
    free(installer->real_destination);
    for (size_t i = 0; i < installer->folder_count; i++)
        free(installer->folders[i].path);
    free(installer->folders);
}
#define AUTO_INSTALLER __attribute__((cleanup(installer_free)))

static bool fail_to_unpack(const Installer *installer)
{
    return orch_fail_for_now(installer->call, ORCH_FAILED, "cannot unpack it: %s",
                             archive_error_string(installer->archive) ?: "it is damaged");
}

static bool wants_one_file(const Installer *installer)
{
    return orch_equal(installer->request->mode, "file");
}

/* What is made inside a folder takes after the folder. */
static bool hand_over(const Installer *installer, int fd)
{
    const OrchUser *owner = &installer->owner;
    return !*owner->name || fchownat(fd, "", owner->uid, owner->gid, AT_EMPTY_PATH) == 0 ||
           orch_fail(installer->call, ORCH_FAILED, "cannot give it to the user %s: %s", owner->name, strerror(errno));
}

static struct timespec time_of(struct archive_entry *entry)
{
    if (!entry || !archive_entry_mtime_is_set(entry))
        return (struct timespec){.tv_nsec = UTIME_OMIT};
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

/* The descriptor may be one of O_PATH. A time that the file system cannot hold is no reason to fail. */
static bool set_attributes(OrchCall *call, int fd, mode_t mode, struct timespec modified)
{
    ORCH_AUTO_FREE char *opened = orch_format("/proc/self/fd/%d", fd);
    utimensat(AT_FDCWD, opened, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified}, 0);
    return chmod(opened, mode) == 0 || fail_to(call, "set its mode");
}

/* `entry` is NULL for a file that came by itself. */
static bool write_file(Installer *installer, const char *path, struct archive_entry *entry)
{
    OrchCall *call = installer->call;
    mode_t mode = (entry ? archive_entry_perm(entry) & PERMISSIONS : 0) ?: PLAIN_MODE;
    ORCH_AUTO_CLOSE int fd = orch_beneath_create(installer->request->root, path, mode);
    if (fd < 0)
        return orch_beneath_fail(call, "make", path);
    if (!hand_over(installer, fd))
        return false;
    for (;;) {
        char bytes[CHUNK_BYTES];
        ssize_t size = installer->archive ? archive_read_data(installer->archive, bytes, sizeof bytes)
                                          : read(installer->plain_fd, bytes, sizeof bytes);
        if (size < 0)
            return installer->archive ? fail_to_unpack(installer) : fail_to(call, "read the download");
        if (size == 0)
            return !entry || set_attributes(call, fd, mode, time_of(entry));
        installer->bytes += size;
        if (installer->max_bytes > 0 && installer->bytes > installer->max_bytes)
            return orch_fail(call, ORCH_INVALID,
                             "it unpacks to more than %" PRId64 " bytes, the node's artifact.decompression_size_limit",
                             installer->max_bytes);
        if (!write_all(call, fd, path, bytes, (size_t)size))
            return false;
    }
}

/* With ".." allowed only at its start, a target can be judged without following it: every link that it passes through
 * has been judged the same way. */
static bool stays_inside(const char *folder, const char *target)
{
    ORCH_AUTO_STRINGS OrchStrings above = orch_split(folder, "/"), parts = orch_split(target, "/");
    size_t room = above.count;
    for (size_t i = 0; i < parts.count; i++) {
        bool climbs = orch_equal(parts.items[i], "..");
        if (climbs && room-- == 0)
            return false;
        if (!climbs && !orch_equal(parts.items[i], "."))
            room = 0;
    }
    return target[0] != '/';
}

/* `folder` is the real path, from the root, of the folder that the link is to be in. */
static bool check_symlink(const Installer *installer, const char *folder, const char *target)
{
    if (!stays_inside(folder, target))
        return orch_fail(installer->call, ORCH_DENIED,
                         "it is a link to \"%s\", which may lead out of the allocation's folder", target);
    /* A driver counts on what it has checked in a task's own folder staying as it is. */
    ORCH_AUTO_FREE char *top = orch_format("%.*s", (int)strcspn(folder, "/"), folder);
    return orch_equal(top, "alloc") || orch_equal(top, installer->request->task) ||
           orch_fail(installer->call, ORCH_DENIED,
                     "it is a link, which may be made only in the task's own folder or the shared one");
}

/* Makes a symbolic link to `target`, or a hard link to the open file. */
static bool write_link(const Installer *installer, const char *path, const char *target, int file)
{
    const char *root = installer->request->root, *name = NULL;
    ORCH_AUTO_CLOSE int made = orch_beneath_make_parent(root, path, &name);
    if (made < 0)
        return orch_beneath_fail(installer->call, "make", path);
    ORCH_AUTO_FREE char *parent_path = orch_format("%.*s", (int)(name - path), path), *folder = NULL,
                        *opened = orch_format("/proc/self/fd/%d", file);
    ORCH_AUTO_CLOSE int parent = orch_beneath_open(root, parent_path, O_PATH, &folder);
    if (parent < 0)
        return orch_beneath_fail(installer->call, "open", parent_path);
    if (target && !check_symlink(installer, folder, target))
        return false;
    if ((unlinkat(parent, name, 0) != 0 && errno != ENOENT) ||
        (target ? symlinkat(target, parent, name) : linkat(AT_FDCWD, opened, parent, name, AT_SYMLINK_FOLLOW)) != 0)
        return fail_to(installer->call, "make the link");
    return true;
}

/* Tasks count on the modes of the folders that the client made, and the job chose the destination, not the archive. */
static bool keeps_its_mode(const char *real, const char *real_destination)
{
    static const char *const fixed[] = {"*/local", "*/secrets", "*/tmp", "alloc/data", "alloc/logs"};
    for (size_t i = 0; i < ORCH_COUNT_OF(fixed); i++)
        if (fnmatch(fixed[i], real, FNM_PATHNAME) == 0)
            return true;
    return !strchr(real, '/') || orch_equal(real, real_destination);
}

/* Returns its descriptor, and its real path from the root; or fails the call, and returns -1. */
static int make_folder(const Installer *installer, const char *path, char **real)
{
    const char *root = installer->request->root;
    ORCH_AUTO_CLOSE int made = orch_beneath_make_folder(root, path);
    int fd = made < 0 ? -1 : orch_beneath_open(root, path, O_PATH, real);
    if (fd < 0)
        orch_beneath_fail(installer->call, "make the folder", path);
    return fd;
}

static bool write_folder(Installer *installer, const char *path, struct archive_entry *entry)
{
    ORCH_AUTO_FREE char *real = NULL;
    ORCH_AUTO_CLOSE int fd = make_folder(installer, path, &real);
    if (fd < 0)
        return false;
    mode_t mode = archive_entry_perm(entry) & (PERMISSIONS | S_ISVTX);
    if (!mode || keeps_its_mode(real, installer->real_destination))
        return true;
    installer->folders =
        orch_allocated(reallocarray(installer->folders, installer->folder_count + 1, sizeof *installer->folders));
    installer->folders[installer->folder_count++] =
        (FolderEntry){orch_format("%s", real), mode | S_IRUSR | S_IXUSR, time_of(entry)};
    return set_attributes(installer->call, fd, mode | S_IRWXU, time_of(NULL));
}

static bool finish_folders(const Installer *installer)
{
    for (size_t i = 0; i < installer->folder_count; i++) {
        const FolderEntry *folder = &installer->folders[i];
        ORCH_AUTO_FREE char *real = NULL;
        ORCH_AUTO_CLOSE int fd = orch_beneath_open(installer->request->root, folder->path, O_PATH, &real);
        if (fd < 0)
            return orch_beneath_fail(installer->call, "open", folder->path);
        /* A task that runs meanwhile may have put a link there. */
        if (orch_equal(real, folder->path) && !set_attributes(installer->call, fd, folder->mode, folder->modified))
            return fail_within(installer->call, "the folder \"%s\"", folder->path);
    }
    return true;
}

static bool climbs(const char *name)
{
    return orch_has_word(name, "/", "..");
}

/* Where an entry goes, from the root. Leaves `path` NULL for one outside the subfolder that is wanted. */
static bool place_entry(const Installer *installer, const char *name, char **path)
{
    if (!name)
        return orch_fail(installer->call, ORCH_INVALID, "its name cannot be read");
    name = installer->tree ? orch_skip_prefix(name, installer->tree) : name;
    if ((name[0] == '/' && !installer->tree) || climbs(name))
        return orch_fail(installer->call, ORCH_DENIED, "\"%s\" leads out of the destination", name);
    ORCH_AUTO_STRINGS OrchStrings patterns = orch_split(installer->source->subfolder ?: "", "/");
    const char *rest = name;
    for (size_t i = 0; i < patterns.count; i++) {
        while (rest[0] == '/' || orch_skip_prefix(rest, "./"))
            rest++;
        ORCH_AUTO_FREE char *part = orch_format("%.*s", (int)strcspn(rest, "/"), rest);
        if (fnmatch(patterns.items[i], part, 0) != 0)
            return true;
        rest += strlen(part);
    }
    *path = orch_format("%s/%s", installer->request->destination, rest);
    return true;
}

static bool write_hard_link(const Installer *installer, const char *path, const char *original_name)
{
    ORCH_AUTO_FREE char *original = NULL;
    if (!place_entry(installer, original_name, &original))
        return false;
    if (!original)
        return orch_fail(installer->call, ORCH_INVALID, "it is a link to a file outside the subfolder");
    ORCH_AUTO_CLOSE int fd = orch_beneath_open(installer->request->root, original, O_RDONLY, NULL);
    return fd < 0 ? orch_beneath_fail(installer->call, "open", original) : write_link(installer, path, NULL, fd);
}

static bool install_entry(Installer *installer, struct archive_entry *entry)
{
    ORCH_AUTO_FREE char *path = NULL;
    if (!place_entry(installer, archive_entry_pathname(entry), &path))
        return false;
    if (!path)
        return true;
    mode_t type = archive_entry_filetype(entry);
    if (wants_one_file(installer)) {
        if (type != AE_IFDIR && (type != AE_IFREG || installer->installed++ > 0))
            return orch_fail(installer->call, ORCH_INVALID, "mode = \"file\" needs an archive of just one file");
        return type == AE_IFDIR || write_file(installer, installer->request->destination, entry);
    }
    installer->installed++;
    if (archive_entry_hardlink(entry))
        return write_hard_link(installer, path, archive_entry_hardlink(entry));
    if (type == AE_IFDIR)
        return write_folder(installer, path, entry);
    if (type == AE_IFLNK)
        return write_link(installer, path, archive_entry_symlink(entry) ?: "", -1);
    if (type != AE_IFREG)
        return orch_fail(installer->call, ORCH_DENIED,
                         "it is a device, pipe or socket, which an artifact may not hold");
    return write_file(installer, path, entry);
}

static bool install_entries(Installer *installer)
{
    if (!wants_one_file(installer)) {
        ORCH_AUTO_CLOSE int fd = make_folder(installer, installer->request->destination, &installer->real_destination);
        if (fd < 0 || !hand_over(installer, fd))
            return false;
    }
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(installer->archive, &entry)) != ARCHIVE_EOF;) {
        if (status < ARCHIVE_WARN)
            return fail_to_unpack(installer);
        if (installer->max_entries > 0 && ++installer->entries > installer->max_entries)
            return orch_fail(installer->call, ORCH_INVALID,
                             "it has more than %" PRId64 " entries, the node's artifact.decompression_file_count_limit",
                             installer->max_entries);
        if (installer->tree)
            archive_read_disk_descend(installer->archive);
        if (!install_entry(installer, entry))
            return fail_within(installer->call, "the entry \"%s\"", archive_entry_pathname(entry) ?: "");
    }
    const char *subfolder = installer->source->subfolder;
    if (installer->installed == 0 && (subfolder || wants_one_file(installer)))
        return orch_fail(installer->call, ORCH_NOT_FOUND, "it has nothing in \"%s\"", subfolder ?: "/");
    return finish_folders(installer);
}

static bool install_single(Installer *installer)
{
    const Request *request = installer->request;
    const char *name = installer->source->file_name;
    if (orch_equal(request->mode, "dir") || installer->source->subfolder)
        return orch_fail(
            installer->call, ORCH_INVALID,
            "only an archive or a repository can give a folder; if it is an archive, set the option archive");
    if (wants_one_file(installer))
        return write_file(installer, request->destination, NULL);
    if (!*name || strchr(name, '/'))
        return orch_fail(installer->call, ORCH_INVALID,
                         "its address gives no file name; set mode = \"file\" and name the file in destination");
    ORCH_AUTO_FREE char *path = orch_format("%s/%s", request->destination, name);
    return write_file(installer, path, NULL);
}

static bool find_owner(Installer *installer)
{
    const char *owner = installer->request->owner;
    return !*owner || orch_user_find(installer->call, owner, &installer->owner);
}

bool install_download(OrchCall *call, const Request *request, const Source *source, int fd)
{
    AUTO_INSTALLER Installer installer = {call, request, source, .plain_fd = fd};
    if (!find_owner(&installer))
        return false;
    if (source->packing == PACKING_NONE)
        return install_single(&installer);

    installer.max_bytes = request_limit(request, "decompression_size_limit");
    installer.max_entries = request_limit(request, "decompression_file_count_limit");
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
        return fail_to_unpack(&installer);
    if (source->packing == PACKING_ARCHIVE)
        return install_entries(&installer);
    struct archive_entry *entry;
    if (archive_read_next_header(archive, &entry) != ARCHIVE_OK)
        return fail_to_unpack(&installer);
    if (archive_filter_code(archive, 0) == ARCHIVE_FILTER_NONE)
        return orch_fail(call, ORCH_INVALID, "it is not compressed, despite its name; set the option archive = false");
    return install_single(&installer);
}

bool install_tree(OrchCall *call, const Request *request, const Source *source, const char *tree)
{
    AUTO_INSTALLER Installer installer = {call, request, source, archive_read_disk_new(), .tree = tree};
    if (!find_owner(&installer))
        return false;
    archive_read_disk_set_symlink_physical(installer.archive);
    if (archive_read_disk_open(installer.archive, tree) != ARCHIVE_OK)
        return fail_to_unpack(&installer);
    return install_entries(&installer);
}
