/* Writes and reads the file of a backup. */
#include "server/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "model/record/record_wire.h"
#include "server/keyring.h"
#include "state/snapshot.h"

static const char title[] = BACKUP_TITLE;
enum {
    TITLE_SIZE = sizeof title - 1,
    LARGEST_UNCHECKED = 32 << 20,
    PIECE_SIZE = 64 << 10
};

/* clang-format off */
const Type backup_type = TYPE(Backup,
    FIELD(Backup, index, INT, 1, NULL),
    FIELD(Backup, time_ns, INT, 2, NULL),
    FIELD(Backup, keys, BYTES, 3, NULL),
    FIELD(Backup, state, BYTES, 0, NULL));
/* clang-format on */

void backup_digest(const void *data, size_t size, unsigned char digest[BACKUP_DIGEST_SIZE])
{
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, data, size, digest) < 0)
        abort();
}

static void append(void *buf, const void *data, size_t size)
{
    buf_add(buf, data, size);
}

static void add_checksum(Buf *out, size_t start)
{
    unsigned char digest[BACKUP_DIGEST_SIZE];
    backup_digest(out->data + start, out->size - start, digest);
    buf_add(out, digest, sizeof digest);
}

void backup_encode(Backup *backup, const Snapshot *view, Buf *out)
{
    size_t start = out->size;
    buf_add_text(out, title);
    record_pack(out, backup);
    snapshot_encode(view, append, out);
    add_checksum(out, start);
}

void backup_encode_redacted(const Backup *backup, Buf *out)
{
    AUTO_RECORD Keyring *none = keyring_new();
    AUTO_BUF Buf keys = {0};
    record_pack(&keys, none);
    size_t start = out->size;
    buf_add_text(out, title);
    record_pack(out, &(Backup){RECORD_OF(backup_type), backup->index, backup->time_ns, .keys = keys});
    buf_add(out, backup->state.data, backup->state.size);
    add_checksum(out, start);
}

static Error *not_a_snapshot(void)
{
    return error_new(ERROR_INVALID, "this is not a snapshot that orch " ORCH_VERSION " can read");
}

static Error *wrong_checksum(void)
{
    return error_new(ERROR_INVALID, "the snapshot's checksum is wrong: it is cut short or damaged");
}

static Error *check_in_pieces(int fd, off_t size)
{
    unsigned char piece[PIECE_SIZE], digest[BACKUP_DIGEST_SIZE];
    gnutls_hash_hd_t hash;
    if (gnutls_hash_init(&hash, GNUTLS_DIG_SHA256) < 0)
        abort();
    off_t at = 0, end = size - BACKUP_DIGEST_SIZE;
    ssize_t got = 0;
    while (at < end && (got = pread(fd, piece, (size_t)MIN(end - at, PIECE_SIZE), at)) > 0) {
        gnutls_hash(hash, piece, (size_t)got);
        at += got;
    }
    gnutls_hash_deinit(hash, digest);
    if (got < 0 || (got = pread(fd, piece, sizeof digest, end)) < 0)
        return error_system(errno, "cannot read it");
    return got == sizeof digest && memcmp(piece, digest, sizeof digest) == 0 ? NULL : wrong_checksum();
}

static Error *check_file(int fd, size_t limit, Buf *out)
{
    for (ssize_t got = 1; got && out->size < TITLE_SIZE; buf_resize(out, out->size + (size_t)got)) {
        got = TEMP_FAILURE_RETRY(read(fd, buf_room(out, TITLE_SIZE), TITLE_SIZE - out->size));
        if (got < 0)
            return error_system(errno, "cannot read it");
    }
    if (out->size < TITLE_SIZE || memcmp(out->data, title, TITLE_SIZE) != 0)
        return not_a_snapshot();
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode) || status.st_size <= LARGEST_UNCHECKED)
        return NULL;
    if ((uint64_t)status.st_size > limit)
        return error_new(ERROR_INVALID, "it is larger than the limit of %zu bytes", limit);
    return check_in_pieces(fd, status.st_size);
}

Error *backup_read_file(const char *path, size_t limit, Buf *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s", path);
    TRY_WRAP(check_file(fd, limit, out), "%s", path);
    return fd_read_all(fd, path, limit - TITLE_SIZE, out);
}

Error *backup_decode(const void *data, size_t size, Backup **backup)
{
    const char *bytes = data;
    unsigned char digest[BACKUP_DIGEST_SIZE];
    if (size < TITLE_SIZE + sizeof digest || memcmp(bytes, title, TITLE_SIZE) != 0)
        return not_a_snapshot();
    size -= sizeof digest;
    backup_digest(bytes, size, digest);
    if (memcmp(digest, bytes + size, sizeof digest) != 0)
        return wrong_checksum();
    size_t offset = TITLE_SIZE;
    TRY(record_unpack_next(&backup_type, bytes, size, &offset, WIRE_STORED, backup));
    buf_add(&(*backup)->state, bytes + offset, size - offset);
    return NULL;
}

Error *backup_count_rows(const Backup *backup, StringMap *counts)
{
    static const char *const labels[TABLE_COUNT] = {[TABLE_QUOTAS] = "Quotas",
                                                    [TABLE_NAMESPACES] = "Namespaces",
                                                    [TABLE_POOLS] = "Node Pools",
                                                    [TABLE_NODES] = "Nodes",
                                                    [TABLE_JOBS] = "Jobs",
                                                    [TABLE_EVALS] = "Evaluations",
                                                    [TABLE_ALLOCS] = "Allocations",
                                                    [TABLE_VARIABLES] = "Variables",
                                                    [TABLE_DEPLOYMENTS] = "Deployments"};
    AUTO_STATE State *state = state_new();
    TRY(snapshot_read(backup->state.data, backup->state.size, state));
    for (Table table = 0; table < TABLE_COUNT; table++) {
        AUTO_FREE char *count = xasprintf("%zu", state->tables[table].count);
        if (labels[table])
            string_map_set(counts, labels[table], count);
    }
    return NULL;
}
