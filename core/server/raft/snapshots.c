/* Takes snapshots off the loop, and restores them.
 *
 * libraft labels a snapshot with the index at which it asks for one, and wants the bytes at once. So the machine only
 * pins a view then, and a thread writes the bytes straight to a file, inside a wrapper around the call that stores
 * them. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>
#include <zlib.h>

#include "base/data/bytes.h"
#include "base/data/text.h"
#include "base/loop/workers.h"
#include "base/os/log.h"
#include "server/raft/internal.h"

#define MAGIC "ORCHSNAP"

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    HEADER_BYTES = MAGIC_BYTES + 4 + 4, /* then the format, and a CRC-32 of the rest: libraft checks none */
    DESCRIPTOR_WAIT_MS = 100,
};

struct SnapshotWriter {
    BulkFile file;
    uLong checksum;
};

typedef enum {
    SNAPSHOT_IDLE,
    SNAPSHOT_ENCODING,
    SNAPSHOT_STORING,
    SNAPSHOT_ABANDONED, /* libraft takes no answer but success until it is closing */
} SnapshotStage;

struct Snapshots {
    Consensus *consensus;
    Workers *workers;
    uint64_t taken, last_bytes;

    SnapshotStage stage;
    void *view;
    Work encoding;
    SnapshotWriter writer;
    struct raft_buffer buffer;
    struct raft_snapshot snapshot;
    unsigned trailing;
    struct raft_io_snapshot_put put, *asked;
    raft_io_snapshot_put_cb answer;
};

static Snapshots *snapshots_of_fsm(struct raft_fsm *fsm)
{
    return CONTAINER_OF(fsm, Consensus, fsm)->snapshots;
}

void snapshot_write(SnapshotWriter *writer, const void *data, size_t size)
{
    if (size)
        writer->checksum = crc32_z(writer->checksum, data, size);
    bulk_file_write(&writer->file, data, size);
}

/* Connections may hold them all for a while, and the log goes on without. */
static bool lacks_descriptor(const BulkFile *file)
{
    return file->failure == EMFILE || file->failure == ENFILE;
}

static void write_file(Snapshots *snapshots)
{
    SnapshotWriter *writer = &snapshots->writer;
    char header[HEADER_BYTES] = MAGIC;
    bulk_file_write(&writer->file, header, sizeof header);
    snapshots->consensus->machine->snapshot_encode(snapshots->view, writer);
    bytes_store(header + MAGIC_BYTES, CONSENSUS_FORMAT, 4);
    bytes_store(header + MAGIC_BYTES + 4, writer->checksum, 4);
    bulk_file_finish(&writer->file, header, sizeof header);
}

static Error *encode(Work *work)
{
    Snapshots *snapshots = CONTAINER_OF(work, Snapshots, encoding);
    snapshots->writer = (SnapshotWriter){.file = bulk_file_open(snapshots->consensus->folder)};
    if (lacks_descriptor(&snapshots->writer.file))
        uv_sleep(DESCRIPTOR_WAIT_MS);
    else
        write_file(snapshots);
    return NULL;
}

static void abandon(Snapshots *snapshots, const char *cause)
{
    Consensus *consensus = snapshots->consensus;
    snapshots->stage = SNAPSHOT_ABANDONED;
    consensus_fail(consensus, error_new(ERROR_FAILED, "cannot store a snapshot in %s: %s", consensus->folder, cause));
}

static void stored(struct raft_io_snapshot_put *put, int status)
{
    Snapshots *snapshots = CONTAINER_OF(put, Snapshots, put);
    if (status && !snapshots->consensus->closing) {
        abandon(snapshots, raft_strerror(status));
        return;
    }
    if (!status) {
        snapshots->taken++;
        log_debug("raft", "stored a snapshot of %" PRIu64 " bytes at index %llu", snapshots->last_bytes,
                  snapshots->snapshot.index);
    }
    snapshots->answer(snapshots->asked, status);
}

static void release_view(Snapshots *snapshots)
{
    Consensus *consensus = snapshots->consensus;
    consensus->machine->snapshot_release(consensus->context, TAKE(snapshots->view));
}

static void store(Work *work, Error *result);

static void start_encoding(Snapshots *snapshots)
{
    static const WorkKind kind = {"encoding a snapshot", WORK_COMPUTE, 0, encode, store, NULL};
    workers_submit(snapshots->workers, &snapshots->encoding, &kind, NULL);
}

static void store(Work *work, Error *result)
{
    AUTO_ERROR Error *error = result;
    Snapshots *snapshots = CONTAINER_OF(work, Snapshots, encoding);
    Consensus *consensus = snapshots->consensus;
    BulkFile *file = &snapshots->writer.file;
    if (!error && lacks_descriptor(file) && !consensus->stopping) {
        start_encoding(snapshots);
        return;
    }
    release_view(snapshots);
    if (consensus->stopping) {
        snapshots->stage = SNAPSHOT_ABANDONED;
        consensus_close_when_ready(consensus);
        return;
    }
    if (error) {
        abandon(snapshots, error->message);
        return;
    }
    if (file->failure) {
        abandon(snapshots, file->failure == ENOSPC ? "the disk is full" : uv_strerror(-file->failure));
        return;
    }
    snapshots->stage = SNAPSHOT_STORING;
    snapshots->last_bytes = file->size;
    snapshots->buffer = bulk_file_as_buffer(file);
    snapshots->snapshot.bufs = &snapshots->buffer;
    snapshots->snapshot.n_bufs = 1;
    int status = consensus->backend.snapshot_put(&consensus->io, snapshots->trailing, &snapshots->put,
                                                 &snapshots->snapshot, stored);
    if (status)
        abandon(snapshots, raft_strerror(status));
}

static int put_snapshot(struct raft_io *io, unsigned trailing, struct raft_io_snapshot_put *request,
                        const struct raft_snapshot *snapshot, raft_io_snapshot_put_cb answer)
{
    Consensus *consensus = CONTAINER_OF(io, Consensus, io);
    Snapshots *snapshots = consensus->snapshots;
    bool from_leader = snapshot->n_bufs > 0;
    if (from_leader) {
        snapshots->last_bytes = snapshot->bufs[0].len;
        return consensus->backend.snapshot_put(io, trailing, request, snapshot, answer);
    }

    snapshots->stage = SNAPSHOT_ENCODING;
    snapshots->snapshot = *snapshot;
    snapshots->trailing = trailing;
    snapshots->asked = request;
    snapshots->answer = answer;
    start_encoding(snapshots);
    return 0;
}

static int pin(struct raft_fsm *fsm, struct raft_buffer *buffers[], unsigned *count)
{
    Snapshots *snapshots = snapshots_of_fsm(fsm);
    Consensus *consensus = snapshots->consensus;
    /* After a failure the machine is behind the index that the snapshot would claim. */
    if (consensus->failure || consensus->stopping || !consensus->watcher || consensus->pieces.gathered.size)
        return RAFT_BUSY;
    /* It can wait, while the log goes on in its reserve. The state may have grown since the last. */
    if (reserve_is_needed(consensus->folder, 2 * snapshots->last_bytes))
        return RAFT_BUSY;
    snapshots->view = consensus->machine->snapshot_pin(consensus->context);
    timing_note_snapshot(consensus);
    *buffers = NULL;
    *count = 0;
    return 0;
}

static int finalize(struct raft_fsm *fsm, struct raft_buffer *buffers[], unsigned *count)
{
    (void)buffers;
    (void)count;
    Snapshots *snapshots = snapshots_of_fsm(fsm);
    if (snapshots->writer.file.fd >= 0)
        close(snapshots->writer.file.fd);
    snapshots->writer.file.fd = -1;
    snapshots->stage = SNAPSHOT_IDLE;
    return 0;
}

Error *snapshot_verify(const struct raft_buffer *buffer)
{
    ByteReader reader = {.at = buffer->base, .left = buffer->len};
    const void *magic = bytes_read(&reader, MAGIC_BYTES);
    uint64_t format = bytes_read_number(&reader, 4), checksum = bytes_read_number(&reader, 4);
    if (reader.overrun || memcmp(magic, MAGIC, MAGIC_BYTES) != 0)
        return error_new(ERROR_INVALID, "it is damaged: it does not start as a snapshot does");
    if (format != CONSENSUS_FORMAT)
        return error_new(ERROR_UNSUPPORTED, "it has format %" PRIu64 ", which this orch does not know", format);
    if (crc32_z(0, reader.at, reader.left) != checksum)
        return error_new(ERROR_INVALID, "it is damaged: its checksum is wrong");
    return NULL;
}

static Error *restore_checked(Consensus *consensus, const struct raft_buffer *buffer)
{
    TRY(snapshot_verify(buffer));
    pieces_drop_gathered(&consensus->pieces);
    return consensus->machine->restore(consensus->context, (char *)buffer->base + HEADER_BYTES,
                                       buffer->len - HEADER_BYTES);
}

static int restore(struct raft_fsm *fsm, struct raft_buffer *buffer)
{
    Snapshots *snapshots = snapshots_of_fsm(fsm);
    Consensus *consensus = snapshots->consensus;
    Error *error = consensus->failure ? NULL : restore_checked(consensus, buffer);
    if (error) {
        AUTO_FREE char *path = log_folder_newest_snapshot(consensus->folder);
        consensus_fail(consensus, error_wrap(error, "cannot restore %s", text_or(path, "the newest snapshot")));
        /* Only while starting can libraft take a refusal, and then it frees the bytes. */
        if (!consensus->watcher)
            return RAFT_CORRUPT;
    }
    snapshots->last_bytes = buffer->len;
    raft_free(buffer->base);
    return 0;
}

Snapshots *snapshots_new(Consensus *consensus)
{
    Snapshots *snapshots = NEW(Snapshots);
    snapshots->consensus = consensus;
    snapshots->workers = workers_new(consensus->loop, NULL, NULL);
    snapshots->writer.file.fd = -1;
    consensus->io.snapshot_put = put_snapshot;
    consensus->fsm.snapshot = pin;
    consensus->fsm.snapshot_finalize = finalize;
    consensus->fsm.restore = restore;
    return snapshots;
}

bool snapshots_encoding(const Snapshots *snapshots)
{
    return snapshots && snapshots->stage == SNAPSHOT_ENCODING;
}

bool snapshots_idle(const Snapshots *snapshots)
{
    return snapshots->stage == SNAPSHOT_IDLE;
}

uint64_t snapshots_last_bytes(const Snapshots *snapshots)
{
    return snapshots->last_bytes;
}

uint64_t snapshots_taken(const Snapshots *snapshots)
{
    return snapshots->taken;
}

void snapshots_cancel(Snapshots *snapshots)
{
    if (snapshots->stage == SNAPSHOT_ABANDONED)
        snapshots->answer(snapshots->asked, RAFT_CANCELED);
}

void snapshots_free(Snapshots *snapshots)
{
    if (!snapshots)
        return;
    workers_close(snapshots->workers);
    free(snapshots);
}
