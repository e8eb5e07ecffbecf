/* Takes snapshots off the loop, and restores them.
 *
 * libraft labels a snapshot with the index at which it asks for one, and wants the bytes at once. So the machine only
 * pins a view then, and the bytes are made by a thread, inside a wrapper around the call that stores them. */
#include <inttypes.h>
#include <zlib.h>

#include "base/bytes.h"
#include "base/log.h"
#include "base/mailbox.h"
#include "base/shredder.h"
#include "base/text.h"
#include "consensus/internal.h"

#define MAGIC "ORCHSNAP"

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    HEADER_BYTES = MAGIC_BYTES + 4 + 4, /* then the format, and a CRC-32 of the rest: libraft checks none */
    CHUNK_BYTES = 1 << 20,
    DEFAULT_THRESHOLD = 8192,
    DEFAULT_TRAILING_COMMANDS = 1024,
    /* libraft keeps the log in memory. Large commands bring the snapshot forward, when they outweigh both this and
     * a quarter of the last one, and fewer of them are kept behind it. */
    MIN_LOG_BYTES = 64 << 20,
    TRAILING_BYTES = 32 << 20,
    /* A lull after a burst of large commands is the time to spare a restart their replay. */
    LARGE_COMMAND_BYTES = 8 << 10,
    LULL_MS = 1000,
};

struct SnapshotWriter {
    VEC(struct raft_buffer) chunks;
};

typedef enum {
    SNAPSHOT_IDLE,
    SNAPSHOT_ENCODING,
    SNAPSHOT_STORING,
    SNAPSHOT_ABANDONED, /* libraft takes no answer but success until it is closing */
} SnapshotStage;

struct Snapshots {
    Consensus *consensus;
    struct raft_io backend; /* the functions that are wrapped */
    raft_io_recv_cb receive;
    Mailbox *mailbox;
    unsigned threshold, most_trailing;
    uint64_t taken, log_commands, log_bytes, last_bytes;
    Alarm *lull;
    bool in_lull;

    SnapshotStage stage;
    void *view;
    uv_thread_t thread;
    Letter encoded;
    SnapshotWriter writer;
    struct raft_snapshot snapshot;
    unsigned trailing;
    struct raft_io_snapshot_put put, *asked;
    raft_io_snapshot_put_cb answer;

    raft_term loaded_term; /* of the snapshot that was last read, to be sent */
};

typedef struct {
    struct raft_io_snapshot_get get, *asked;
    raft_io_snapshot_get_cb answer;
    Snapshots *snapshots;
} Loading;

static Snapshots *snapshots_of_io(struct raft_io *io)
{
    return CONTAINER_OF(io, Consensus, io)->snapshots;
}

static Snapshots *snapshots_of_fsm(struct raft_fsm *fsm)
{
    return CONTAINER_OF(fsm, Consensus, fsm)->snapshots;
}

void snapshot_write(SnapshotWriter *writer, const void *data, size_t size)
{
    for (const char *at = data; size;) {
        if (!writer->chunks.count || vec_last(&writer->chunks).len == CHUNK_BYTES)
            vec_push(&writer->chunks, (struct raft_buffer){.base = xmalloc(CHUNK_BYTES)});
        struct raft_buffer *chunk = &vec_last(&writer->chunks);
        size_t part = MIN(size, CHUNK_BYTES - chunk->len);
        memcpy((char *)chunk->base + chunk->len, at, part);
        chunk->len += part;
        at += part;
        size -= part;
    }
}

static void encode(void *context)
{
    Snapshots *snapshots = context;
    SnapshotWriter *writer = &snapshots->writer;
    snapshot_write(writer, (char[HEADER_BYTES]){MAGIC}, HEADER_BYTES);
    snapshots->consensus->machine->snapshot_encode(snapshots->view, writer);

    uLong checksum = 0;
    size_t skip = HEADER_BYTES;
    VEC_EACH (chunk, &writer->chunks) {
        checksum = crc32_z(checksum, (const Bytef *)chunk.base + skip, chunk.len - skip);
        skip = 0;
    }
    char *header = writer->chunks.items[0].base;
    bytes_store(header + MAGIC_BYTES, CONSENSUS_FORMAT, 4);
    bytes_store(header + MAGIC_BYTES + 4, checksum, 4);
    mailbox_post(snapshots->mailbox, &snapshots->encoded);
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
        abandon(snapshots, status == RAFT_NOSPACE ? "the disk is full" : raft_strerror(status));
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

static void store(Letter *letter)
{
    Snapshots *snapshots = CONTAINER_OF(letter, Snapshots, encoded);
    Consensus *consensus = snapshots->consensus;
    uv_thread_join(&snapshots->thread);
    release_view(snapshots);
    if (consensus->stopping) {
        snapshots->stage = SNAPSHOT_ABANDONED;
        consensus_close_when_ready(consensus);
        return;
    }
    snapshots->stage = SNAPSHOT_STORING;
    snapshots->snapshot.bufs = snapshots->writer.chunks.items;
    snapshots->snapshot.n_bufs = (unsigned)snapshots->writer.chunks.count;
    snapshots->last_bytes = 0;
    VEC_EACH (chunk, &snapshots->writer.chunks)
        snapshots->last_bytes += chunk.len;
    int status = snapshots->backend.snapshot_put(&consensus->io, snapshots->trailing, &snapshots->put,
                                                 &snapshots->snapshot, stored);
    if (status)
        abandon(snapshots, raft_strerror(status));
}

static int put_snapshot(struct raft_io *io, unsigned trailing, struct raft_io_snapshot_put *request,
                        const struct raft_snapshot *snapshot, raft_io_snapshot_put_cb answer)
{
    Snapshots *snapshots = snapshots_of_io(io);
    bool from_leader = snapshot->n_bufs > 0;
    if (from_leader) {
        snapshots->last_bytes = snapshot->bufs[0].len;
        return snapshots->backend.snapshot_put(io, trailing, request, snapshot, answer);
    }

    snapshots->stage = SNAPSHOT_ENCODING;
    snapshots->snapshot = *snapshot;
    snapshots->trailing = trailing;
    snapshots->asked = request;
    snapshots->answer = answer;
    /* Not libuv's pool, which the log's own writes wait for. */
    int status = uv_thread_create(&snapshots->thread, encode, snapshots);
    if (status) {
        release_view(snapshots);
        abandon(snapshots, uv_strerror(status));
    }
    return 0;
}

static int pin(struct raft_fsm *fsm, struct raft_buffer *buffers[], unsigned *count)
{
    Snapshots *snapshots = snapshots_of_fsm(fsm);
    Consensus *consensus = snapshots->consensus;
    /* After a failure the machine is behind the index that the snapshot would claim. */
    if (consensus->failure || consensus->stopping || !consensus->watcher || consensus->pieces.gathered.size)
        return RAFT_BUSY;
    snapshots->view = consensus->machine->snapshot_pin(consensus->context);
    uint64_t fitting = snapshots->log_commands * TRAILING_BYTES / MAX(snapshots->log_bytes, 1U);
    raft_set_snapshot_trailing(&consensus->raft, (unsigned)MIN(fitting + 1, snapshots->most_trailing));
    snapshots->log_commands = snapshots->log_bytes = 0;
    raft_set_snapshot_threshold(&consensus->raft, snapshots->threshold);
    *buffers = NULL;
    *count = 0;
    return 0;
}

static int finalize(struct raft_fsm *fsm, struct raft_buffer *buffers[], unsigned *count)
{
    (void)buffers;
    (void)count;
    Snapshots *snapshots = snapshots_of_fsm(fsm);
    Blocks blocks = {0};
    VEC_EACH (chunk, &snapshots->writer.chunks)
        vec_push(&blocks, chunk.base);
    blocks_shred(&blocks);
    vec_free(&snapshots->writer.chunks);
    snapshots->stage = SNAPSHOT_IDLE;
    return 0;
}

static Error *verify(const struct raft_buffer *buffer)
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
    TRY(verify(buffer));
    buf_free(&consensus->pieces.gathered);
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

static bool can_install(const Snapshots *snapshots, const struct raft_message *message)
{
    /* libraft 0.22.1 crashes if the leader's snapshot arrives during one of our own, and leaks it if it arrives
     * while another is being installed. The leader sends it again. */
    if (snapshots->stage != SNAPSHOT_IDLE || snapshots->consensus->raft.snapshot.installing) {
        log_debug("raft", "the leader's snapshot arrived during %s, and is dropped",
                  snapshots->stage != SNAPSHOT_IDLE ? "this server's own" : "another");
        return false;
    }
    /* It comes straight from the leader's disk, and would replace all that is on ours. */
    Error *error = verify(&message->install_snapshot.data);
    return !log_failure(LEVEL_ERROR, "raft",
                        error_wrap(error, "refusing the newest snapshot of the server at %s", message->server_address));
}

static void receive(struct raft_io *io, struct raft_message *message)
{
    Snapshots *snapshots = snapshots_of_io(io);
    consensus_note_contact(snapshots->consensus, message->server_id);
    if (message->type == RAFT_INSTALL_SNAPSHOT && !can_install(snapshots, message)) {
        raft_configuration_close(&message->install_snapshot.conf);
        raft_free(message->install_snapshot.data.base);
        return;
    }
    snapshots->receive(io, message);
}

static void loaded(struct raft_io_snapshot_get *get, struct raft_snapshot *snapshot, int status)
{
    AUTO_FREE Loading *loading = CONTAINER_OF(get, Loading, get);
    if (!status)
        loading->snapshots->loaded_term = snapshot->term;
    loading->answer(loading->asked, snapshot, status);
}

static int get_snapshot(struct raft_io *io, struct raft_io_snapshot_get *request, raft_io_snapshot_get_cb answer)
{
    Loading *loading = NEW(Loading);
    *loading = (Loading){.asked = request, answer, snapshots_of_io(io)};
    int status = loading->snapshots->backend.snapshot_get(io, &loading->get, loaded);
    if (status)
        free(loading);
    return status;
}

/* libraft 0.22.1 sends a snapshot as soon as it has read it. If that is newer than the one that it meant, it sends the
 * new index with the old term, and the follower then aborts at every start. */
static int send_message(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                        raft_io_send_cb sent)
{
    const Snapshots *snapshots = snapshots_of_io(io);
    struct raft_message mended = *message;
    /* It also does so when it is closing, which makes a connection that outlives it. */
    if (message->type == RAFT_INSTALL_SNAPSHOT && snapshots->consensus->closing)
        return RAFT_CANCELED;
    if (message->type == RAFT_INSTALL_SNAPSHOT)
        mended.install_snapshot.last_term = snapshots->loaded_term;
    return snapshots->backend.send(io, request, &mended, sent);
}

static int start_io(struct raft_io *io, unsigned tick_ms, raft_io_tick_cb tick, raft_io_recv_cb on_message)
{
    Snapshots *snapshots = snapshots_of_io(io);
    snapshots->receive = on_message;
    return snapshots->backend.start(io, tick_ms, tick, receive);
}

static void set_threshold(Snapshots *snapshots)
{
    bool heavy = snapshots->log_bytes > MAX(snapshots->last_bytes / 4, (uint64_t)MIN_LOG_BYTES);
    /* A large state is not written again for a few small commands. */
    bool large = snapshots->last_bytes > MIN_LOG_BYTES, slight = snapshots->log_bytes < snapshots->last_bytes / 16;
    bool due = heavy || (large && !slight && snapshots->in_lull);
    raft_set_snapshot_threshold(&snapshots->consensus->raft, due               ? 1
                                                             : large && slight ? INT32_MAX
                                                                               : snapshots->threshold);
}

static void begin_lull(void *context)
{
    Snapshots *snapshots = context;
    snapshots->in_lull = true;
    set_threshold(snapshots);
}

Snapshots *snapshots_new(Consensus *consensus, int64_t threshold, int64_t trailing)
{
    Snapshots *snapshots = NEW(Snapshots);
    snapshots->consensus = consensus;
    snapshots->threshold = threshold > 0 ? (unsigned)MIN(threshold, INT32_MAX) : DEFAULT_THRESHOLD;
    snapshots->most_trailing = trailing > 0 ? (unsigned)MIN(trailing, INT32_MAX) : DEFAULT_TRAILING_COMMANDS;
    snapshots->mailbox = mailbox_open(consensus->loop);
    snapshots->lull = alarm_new(consensus->loop, begin_lull, snapshots);
    snapshots->encoded.deliver = store;
    snapshots->backend = consensus->io;
    consensus->io.start = start_io;
    consensus->io.snapshot_put = put_snapshot;
    consensus->io.snapshot_get = get_snapshot;
    consensus->io.send = send_message;
    consensus->fsm.snapshot = pin;
    consensus->fsm.snapshot_finalize = finalize;
    consensus->fsm.restore = restore;
    return snapshots;
}

void snapshots_count(Snapshots *snapshots, size_t size)
{
    snapshots->log_bytes += size;
    snapshots->log_commands++;
    if (size >= LARGE_COMMAND_BYTES) {
        snapshots->in_lull = false;
        alarm_set(snapshots->lull, LULL_MS);
    }
    set_threshold(snapshots);
}

bool snapshots_encoding(const Snapshots *snapshots)
{
    return snapshots && snapshots->stage == SNAPSHOT_ENCODING;
}

uint64_t snapshots_bytes_storing(const Snapshots *snapshots)
{
    bool storing = snapshots->stage == SNAPSHOT_STORING || snapshots->consensus->raft.snapshot.installing;
    return storing ? snapshots->last_bytes : 0;
}

uint64_t snapshots_taken(const Snapshots *snapshots)
{
    return snapshots->taken;
}

unsigned snapshots_threshold(const Snapshots *snapshots)
{
    return snapshots->threshold;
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
    alarm_free(snapshots->lull);
    mailbox_close(snapshots->mailbox);
    free(snapshots);
}
