/* Who a node is. */
#include "client/uplink/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/data/hash.h"
#include "base/data/text.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "cmd/shim/procfs.h"
#include "model/cluster/instance.h"
#include "model/cluster/query.h"

#define ID_FILE "client-id"
#define SECRET_FILE "secret-id"
/* Three lines on the folder's last use: the instance, the kernel's boot id, and the folder's path. */
#define INSTANCE_FILE "instance"

enum {
    LINE_INSTANCE,
    LINE_BOOT_ID,
    LINE_PATH,
    LINE_COUNT,
};

enum {
    LARGEST_FILE_BYTES = 256,
};

/* The machine's id is meant to stay private, so it only seeds the node's. */
static Id id_of_host(void)
{
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = file_read("/etc/machine-id", LARGEST_FILE_BYTES, &text);
    return error || text.size < sizeof(Id) ? id_new() : id_from(&(Random){hash_bytes(text.data, text.size)});
}

static Error *save(const char *state_dir, const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", state_dir, name);
    return file_replace(path, text, strlen(text), 0600, WRITE_DURABLE);
}

static Error *load(const char *state_dir, const char *name, Id (*make)(void), Id *id)
{
    AUTO_FREE char *path = xasprintf("%s/%s", state_dir, name);
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = file_read(path, LARGEST_FILE_BYTES, &text);
    if (error && error->code == ERROR_NOT_FOUND) {
        *id = make();
        return save(state_dir, name, ID_TEXT(*id));
    }
    if (error)
        return TAKE(error);
    AUTO_FREE char *trimmed = text_trimmed(buf_text(&text));
    if (!id_parse(trimmed, id) || !id_is_set(*id))
        return error_new(ERROR_INVALID, "%s does not hold a UUID; restore it, or remove %s to join as a new node", path,
                         state_dir);
    return NULL;
}

/* Whichever of these the machine has, and lets the agent read. A machine image often carries the first along. */
static int64_t digest_of_machine(void)
{
    static const char *const marks[] = {"/etc/machine-id", "/sys/class/dmi/id/product_uuid",
                                        "/sys/firmware/devicetree/base/serial-number"};
    int64_t digest = 0;
    for (size_t at = 0; at < COUNT_OF(marks); at++) {
        AUTO_BUF Buf text = {0};
        error_free(file_read(marks[at], LARGEST_FILE_BYTES, &text));
        digest = digest_add_text(digest, buf_text(&text));
    }
    return digest;
}

static Error *find_instance(const char *state_dir, Id *instance, char boot_id[SHIM_BOOT_ID_SIZE])
{
    char path[PATH_MAX];
    struct stat folder;
    if (!realpath(state_dir, path) || stat(path, &folder) != 0)
        return error_system(errno, "cannot find %s", state_dir);
    procfs_boot_id(boot_id);
    /* A device's number may change with a reboot. */
    AUTO_FREE char *location = xasprintf("%ju %s", (uintmax_t)folder.st_ino, path);
    AUTO_FREE char *lock = xasprintf("%ju %ju %s", (uintmax_t)folder.st_ino, (uintmax_t)folder.st_dev, boot_id);
    *instance = instance_make(digest_add_text(digest_of_machine(), location), digest_add_text(0, lock));
    return NULL;
}

Error *identity_claim_folder(const char *state_dir)
{
    Id instance;
    char boot_id[SHIM_BOOT_ID_SIZE];
    TRY(find_instance(state_dir, &instance, boot_id));
    AUTO_FREE char *text = xasprintf("%s\n%s\n%s\n", ID_TEXT(instance), boot_id, state_dir);
    return save(state_dir, INSTANCE_FILE, text);
}

/* Empty if it is not known, as in a folder of 0.1.0. */
static Strings read_last_use(const char *state_dir)
{
    AUTO_FREE char *path = xasprintf("%s/" INSTANCE_FILE, state_dir);
    AUTO_BUF Buf text = {0};
    error_free(file_read(path, LARGEST_FILE_BYTES + PATH_MAX, &text));
    Strings lines = strings_split(buf_text(&text), '\n');
    if (lines.count < LINE_COUNT)
        strings_free(&lines);
    return lines;
}

bool identity_has_local_original(const char *state_dir)
{
    AUTO_STRINGS Strings last_use = read_last_use(state_dir);
    AUTO_CLOSE int fd = last_use.count ? open(last_use.items[LINE_PATH], O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    struct stat theirs, ours;
    if (fd < 0 || fstat(fd, &theirs) != 0 || stat(state_dir, &ours) != 0)
        return false;
    bool is_ours = theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
    return !is_ours && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static Error *load_instance(const char *state_dir, NodeIdentity *identity)
{
    char boot_id[SHIM_BOOT_ID_SIZE];
    TRY(find_instance(state_dir, &identity->instance, boot_id));
    AUTO_STRINGS Strings last_use = read_last_use(state_dir);
    Id last = {0};
    if (last_use.count && id_parse(last_use.items[LINE_INSTANCE], &last) &&
        !instances_share_lock(last, identity->instance)) {
        bool has_rebooted = !text_equal(last_use.items[LINE_BOOT_ID], boot_id);
        identity->is_copy = !has_rebooted || instances_differ_in_location(last, identity->instance);
    }
    /* A full disk must not keep the agent from starting. */
    if (!identity->is_copy && !id_equal(last, identity->instance))
        log_failure(LEVEL_WARN, "client", identity_claim_folder(state_dir));
    return NULL;
}

Error *identity_renew(const char *state_dir)
{
    TRY(save(state_dir, ID_FILE, ID_TEXT(id_new())));
    return save(state_dir, SECRET_FILE, ID_TEXT(id_new()));
}

Error *identity_load(const char *state_dir, bool from_host, NodeIdentity *identity)
{
    TRY(load(state_dir, SECRET_FILE, id_new, &identity->secret));
    TRY(load(state_dir, ID_FILE, from_host ? id_of_host : id_new, &identity->id));
    return load_instance(state_dir, identity);
}
