/* Takes a command of any size through the log in pieces, so that heartbeats and other commands go on in between.
 *
 * A piece is an offset, the size of the whole, and some bytes. The last has no bytes, and the command is applied at
 * its index. Offset 0 drops whatever was gathered, so a piece of nothing clears away what a former leader left. No
 * snapshot is taken while a part is gathered, so the log from any snapshot on has only whole commands.
 *
 * A server that has all the bytes prepares the command on a worker. The leader holds the last piece back meanwhile. */
#include <pthread.h>

#include "base/data/bytes.h"
#include "base/loop/deferred_free.h"
#include "base/os/clock.h"
#include "server/raft/internal.h"

enum {
    PIECE_BYTES = 1 << 20,
    PIECE_TIMEOUT_MS = 3000,
    /* Far slower than any server applies. */
    BYTES_PER_MS = 10000,
};

struct Preparation {
    Work work;
    const ConsensusPreparer *preparer;
    Pieces *pieces; /* NULL once the command is applied or dropped: `command` is then this struct's own */
    Buf command;
    int64_t began_ns;
    bool is_back; /* from the worker */

    pthread_mutex_t lock; /* for the rest, and held while the worker prepares */
    bool is_claimed;      /* by the loop, so the worker need not begin */
    void *prepared;
};

static void free_later(Buf *bytes)
{
    if (bytes->capacity)
        block_free_later(buf_take(bytes));
}

static Error *prepare(Work *work)
{
    Preparation *preparation = CONTAINER_OF(work, Preparation, work);
    pthread_mutex_lock(&preparation->lock);
    if (!preparation->is_claimed)
        preparation->prepared = preparation->preparer->prepare(preparation->command.data, preparation->command.size);
    pthread_mutex_unlock(&preparation->lock);
    return NULL;
}

static void preparation_free(Preparation *preparation)
{
    if (preparation->prepared)
        preparation->preparer->discard(preparation->prepared);
    free_later(&preparation->command);
    pthread_mutex_destroy(&preparation->lock);
    free(preparation);
}

static void on_prepared(Work *work, Error *error)
{
    Preparation *preparation = CONTAINER_OF(work, Preparation, work);
    error_free(error);
    preparation->is_back = true;
    /* The other servers began a heartbeat later, and may be slower. */
    int64_t took_ms = (clock_monotonic_ns() - preparation->began_ns) / MILLISECOND;
    if (!preparation->pieces)
        preparation_free(preparation);
    else if (preparation->pieces->last_piece)
        alarm_set(preparation->pieces->last_piece, took_ms / 2 + MIN(took_ms, 2 * HEARTBEAT_MS));
}

static void start_preparing(Consensus *consensus)
{
    static const WorkKind kind = {"preparing a large command", WORK_COMPUTE, 0, prepare, on_prepared, NULL};
    Pieces *pieces = &consensus->pieces;
    if (!pieces->workers)
        pieces->workers = workers_new(consensus->loop, NULL, NULL);
    pieces->preparation = NEW(Preparation);
    *pieces->preparation = (Preparation){.preparer = pieces->preparer,
                                         .pieces = pieces,
                                         .command = pieces->gathered,
                                         .began_ns = clock_monotonic_ns(),
                                         .lock = PTHREAD_MUTEX_INITIALIZER};
    workers_submit(pieces->workers, &pieces->preparation->work, &kind, NULL);
}

/* Waits for a worker that has begun, which is quicker than to begin again. May give NULL. */
static void *take_prepared(Preparation *preparation)
{
    pthread_mutex_lock(&preparation->lock);
    preparation->is_claimed = true;
    void *prepared = TAKE(preparation->prepared);
    pthread_mutex_unlock(&preparation->lock);
    return prepared;
}

void pieces_drop_gathered(Pieces *pieces)
{
    Preparation *preparation = TAKE(pieces->preparation);
    if (pieces->last_piece)
        alarm_set(pieces->last_piece, 0);
    if (!preparation) {
        free_later(&pieces->gathered);
        return;
    }
    pieces->gathered = (Buf){0};
    preparation->pieces = NULL;
    if (preparation->is_back)
        preparation_free(preparation);
}

static void submit_piece(Consensus *consensus, ConsensusDone *done, size_t size)
{
    Pieces *pieces = &consensus->pieces;
    AUTO_BUF Buf piece = {0};
    buf_add_number(&piece, pieces->sent, 8);
    buf_add_number(&piece, pieces->outgoing.size, 8);
    buf_add(&piece, buf_text(&pieces->outgoing) + pieces->sent, size);
    pieces->sent += size;
    pieces->sending = true;
    commands_submit(consensus, ENTRY_PIECE, piece.data, piece.size, done, consensus);
}

static void finished(void *context, Error *error, uint64_t index, void *result)
{
    Pieces *pieces = &((Consensus *)context)->pieces;
    ConsensusDone *done = TAKE(pieces->done);
    free_later(&pieces->outgoing);
    pieces->sent = 0;
    pieces->sending = false;
    if (done)
        done(pieces->context, error, index, result);
    else
        error_free(error);
}

/* If another server has led meanwhile, it has dropped what was gathered. */
static void send_last_piece(void *context)
{
    Consensus *consensus = context;
    alarm_free(TAKE(consensus->pieces.last_piece));
    if (consensus->leading && consensus->pieces.term == raft_current_term(&consensus->raft))
        submit_piece(consensus, finished, 0);
    else
        finished(consensus, error_new(ERROR_UNAVAILABLE, "this server stopped leading before the write was made"), 0,
                 NULL);
}

static void send_next(void *context, Error *error, uint64_t index, void *result)
{
    Consensus *consensus = context;
    size_t left = consensus->pieces.outgoing.size - consensus->pieces.sent;
    const Preparation *preparation = consensus->pieces.preparation;
    if (error)
        finished(consensus, error, index, result);
    else if (left)
        submit_piece(consensus, send_next, MIN(left, (size_t)PIECE_BYTES));
    else if (preparation && !preparation->is_back)
        consensus->pieces.last_piece = alarm_new(consensus->loop, send_last_piece, consensus);
    else
        send_last_piece(consensus);
}

Error *consensus_submit_large(Consensus *consensus, Buf *command, ConsensusDone *done, void *context)
{
    Pieces *pieces = &consensus->pieces;
    assert(command->size && done);
    if (pieces->sending)
        return error_new(ERROR_UNAVAILABLE, "another large write is under way");
    pieces->outgoing = *command;
    *command = (Buf){0};
    pieces->term = raft_current_term(&consensus->raft);
    pieces->done = done;
    pieces->context = context;
    send_next(consensus, NULL, 0, NULL);
    return NULL;
}

void pieces_clear_leftovers(Consensus *consensus)
{
    if (consensus->leading && !consensus->transferring && consensus->pieces.gathered.size && !consensus->pieces.sending)
        submit_piece(consensus, finished, 0);
}

static void end_timeout(void *context)
{
    Consensus *consensus = context;
    if (!consensus->closing)
        raft_set_election_timeout(&consensus->raft, ELECTION_TIMEOUT_MS);
}

static void end_timeout_in(Consensus *consensus, int64_t delay_ms)
{
    if (!consensus->pieces.election_timeout)
        consensus->pieces.election_timeout = alarm_new(consensus->loop, end_timeout, consensus);
    alarm_set(consensus->pieces.election_timeout, delay_ms);
}

/* The pieces load every server, and applying the whole holds up the loop of one that has not prepared it. An
 * election would throw all of it away. */
static void be_patient(Consensus *consensus, bool whole)
{
    unsigned timeout_ms = PIECE_TIMEOUT_MS + (whole ? (unsigned)(consensus->pieces.gathered.size / BYTES_PER_MS) : 0);
    raft_set_election_timeout(&consensus->raft, timeout_ms);
    end_timeout_in(consensus, timeout_ms);
}

Error *pieces_apply(Consensus *consensus, uint64_t index, const void *data, size_t size, void **result)
{
    Pieces *pieces = &consensus->pieces;
    Buf *gathered = &pieces->gathered;
    ByteReader reader = {.at = data, .left = size};
    uint64_t offset = bytes_read_number(&reader, 8), total = bytes_read_number(&reader, 8);
    if (!offset)
        pieces_drop_gathered(pieces);
    if (reader.overrun || offset != gathered->size || (reader.left ? pieces->preparation != NULL : offset != total))
        return error_new(ERROR_INVALID, "it is a piece that does not follow those before it");
    if (reader.left) {
        buf_add(gathered, reader.at, reader.left);
        be_patient(consensus, gathered->size == total);
        if (gathered->size == total && pieces->preparer)
            start_preparing(consensus);
    }
    if (reader.left || !total)
        return NULL;

    int64_t began_ns = clock_monotonic_ns();
    void *prepared = pieces->preparation ? take_prepared(pieces->preparation) : NULL;
    Error *error = prepared
                       ? pieces->preparer->apply(consensus->context, index, prepared, result)
                       : consensus->machine->apply(consensus->context, index, gathered->data, gathered->size, result);
    pieces_drop_gathered(pieces);
    end_timeout_in(consensus, ELECTION_TIMEOUT_MS + 3 * (clock_monotonic_ns() - began_ns) / MILLISECOND);
    return error;
}

void pieces_free(Pieces *pieces)
{
    if (pieces->last_piece)
        send_last_piece(CONTAINER_OF(pieces, Consensus, pieces));
    pieces_drop_gathered(pieces);
    workers_close(pieces->workers);
    alarm_free(pieces->election_timeout);
}
