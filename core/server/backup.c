/* Writes and reads the file of a backup. */
#include "server/backup.h"

#include <gnutls/crypto.h>

#include "model/record/record_wire.h"
#include "state/snapshot.h"

static const char title[] = "orch snapshot 1\n";
enum {
    TITLE_SIZE = sizeof title - 1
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

void backup_encode(Backup *backup, const Snapshot *view, Buf *out)
{
    unsigned char digest[BACKUP_DIGEST_SIZE];
    size_t start = out->size;
    buf_add_text(out, title);
    record_pack(out, backup);
    snapshot_encode(view, append, out);
    backup_digest(out->data + start, out->size - start, digest);
    buf_add(out, digest, sizeof digest);
}

Error *backup_decode(const void *data, size_t size, Backup **backup)
{
    const char *bytes = data;
    unsigned char digest[BACKUP_DIGEST_SIZE];
    if (size < TITLE_SIZE + sizeof digest || memcmp(bytes, title, TITLE_SIZE) != 0)
        return error_new(ERROR_INVALID, "this is not a snapshot that orch " ORCH_VERSION " can read");
    size -= sizeof digest;
    backup_digest(bytes, size, digest);
    if (memcmp(digest, bytes + size, sizeof digest) != 0)
        return error_new(ERROR_INVALID, "the snapshot's checksum is wrong: it is cut short or damaged");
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
