/* Takes a command of any size through the log in pieces, so that heartbeats and other commands go on in between.
 *
 * A piece is an offset, the size of the whole, and some bytes. The last has no bytes, and the command is applied at
 * its index. Offset 0 drops whatever was gathered, so a piece of nothing clears away what a former leader left. No
 * snapshot is taken while a part is gathered, so the log from any snapshot on has only whole commands. */
#include "base/data/bytes.h"
#include "base/os/clock.h"
#include "server/raft/internal.h"

enum {
    PIECE_BYTES = 1 << 20,
    PIECE_TIMEOUT_MS = 3000,
    /* Far slower than any server applies. */
    BYTES_PER_MS = 10000,
};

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
    buf_free(&pieces->outgoing);
    pieces->sent = 0;
    pieces->sending = false;
    if (done)
        done(pieces->context, error, index, result);
    else
        error_free(error);
}

static void send_next(void *context, Error *error, uint64_t index, void *result)
{
    Consensus *consensus = context;
    size_t left = consensus->pieces.outgoing.size - consensus->pieces.sent;
    if (error)
        finished(consensus, error, index, result);
    else
        submit_piece(consensus, left ? send_next : finished, MIN(left, (size_t)PIECE_BYTES));
}

Error *consensus_submit_large(Consensus *consensus, Buf *command, ConsensusDone *done, void *context)
{
    Pieces *pieces = &consensus->pieces;
    assert(command->size && done);
    if (pieces->sending)
        return error_new(ERROR_UNAVAILABLE, "another large write is under way");
    pieces->outgoing = *command;
    *command = (Buf){0};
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

/* The pieces load every server, and applying the whole holds up each one's loop, the leader's first. An election
 * would throw all of it away. */
static void be_patient(Consensus *consensus, bool whole)
{
    unsigned timeout_ms = PIECE_TIMEOUT_MS + (whole ? (unsigned)(consensus->pieces.gathered.size / BYTES_PER_MS) : 0);
    raft_set_election_timeout(&consensus->raft, timeout_ms);
    end_timeout_in(consensus, timeout_ms);
}

Error *pieces_apply(Consensus *consensus, uint64_t index, const void *data, size_t size, void **result)
{
    Buf *gathered = &consensus->pieces.gathered;
    ByteReader reader = {.at = data, .left = size};
    uint64_t offset = bytes_read_number(&reader, 8), total = bytes_read_number(&reader, 8);
    if (!offset)
        buf_free(gathered);
    if (reader.overrun || offset != gathered->size || (!reader.left && offset != total))
        return error_new(ERROR_INVALID, "it is a piece that does not follow those before it");
    buf_add(gathered, reader.at, reader.left);
    if (reader.left)
        be_patient(consensus, gathered->size == total);
    if (reader.left || !total)
        return NULL;

    int64_t began_ns = clock_monotonic_ns();
    Error *error = consensus->machine->apply(consensus->context, index, gathered->data, gathered->size, result);
    buf_free(gathered);
    end_timeout_in(consensus, ELECTION_TIMEOUT_MS + 3 * (clock_monotonic_ns() - began_ns) / MILLISECOND);
    return error;
}

void pieces_free(Pieces *pieces)
{
    buf_free(&pieces->gathered);
    alarm_free(pieces->election_timeout);
}
