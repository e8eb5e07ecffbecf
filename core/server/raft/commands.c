/* Commands and barriers on their way through the log, from submission to callback. */
#include <inttypes.h>

#include "base/data/bytes.h"
#include "server/raft/internal.h"

/* An entry is its kind, a format number, a size, that many bytes, and zeros: libraft needs a multiple of 8. */
enum {
    ENVELOPE_BYTES = 8,
    MAX_COMMAND_BYTES = 256 << 20,
};

typedef struct {
    Link link;
    Consensus *consensus;
    union {
        struct raft_apply apply;
        struct raft_barrier barrier;
    };
    raft_term term;
    uint64_t index;
    bool settled, applied;
    Error *error;
    void *result;
    ConsensusDone *done;
    void *context;
} Submission;

typedef struct {
    Link link;
    ConsensusDone *done;
    void *context;
} Reader;

static Error *refusal(const Consensus *consensus, int status)
{
    if (consensus->failure)
        return error_new(ERROR_UNAVAILABLE, "this server's log has failed: %s", consensus->failure->message);
    if (consensus->stopping)
        return error_new(ERROR_UNAVAILABLE, "the server is stopping");
    if (status == RAFT_NOTLEADER)
        return error_new(ERROR_UNAVAILABLE, "this server is not the leader");
    return error_new(ERROR_UNAVAILABLE, "the write may not have been made: %s", raft_strerror(status));
}

void commands_deliver(Consensus *consensus)
{
    /* What the callbacks add waits for the next turn, so that one which always retries cannot hold the loop. */
    for (size_t left = consensus->submissions.count; left && consensus->submissions.first; left--) {
        Submission *first = CONTAINER_OF(consensus->submissions.first, Submission, link);
        if (!first->settled)
            return;
        link_remove(&first->link);
        if (first->done)
            first->done(first->context, first->error, first->index, first->result);
        else
            error_free(first->error);
        free(first);
    }
}

static void settle(Submission *submission, int status)
{
    Consensus *consensus = submission->consensus;
    if (hash_get(&consensus->awaited, &submission->index, sizeof submission->index) == submission)
        hash_remove(&consensus->awaited, &submission->index, sizeof submission->index);
    submission->settled = true;
    if (!submission->error && (status || (consensus->failure && !submission->applied)))
        submission->error = refusal(consensus, status);
    if (!consensus->closing)
        deferred_schedule(consensus->review);
}

static void apply_done(struct raft_apply *request, int status, void *result)
{
    (void)result;
    settle(CONTAINER_OF(request, Submission, apply), status);
}

static void barrier_done(struct raft_barrier *request, int status)
{
    settle(CONTAINER_OF(request, Submission, barrier), status);
}

static Submission *submission_new(Consensus *consensus, ConsensusDone *done, void *context)
{
    Submission *submission = NEW(Submission);
    *submission = (Submission){.consensus = consensus, .done = done, .context = context};
    list_append(&consensus->submissions, &submission->link);
    return submission;
}

void commands_submit(Consensus *consensus, EntryKind kind, const void *data, size_t size, ConsensusDone *done,
                     void *context)
{
    Submission *submission = submission_new(consensus, done, context);
    if (size > MAX_COMMAND_BYTES)
        submission->error = error_new(ERROR_INVALID, "a command of %zu bytes is too large for the log", size);
    if (submission->error || !consensus->leading || consensus->stopping || consensus->failure) {
        settle(submission, RAFT_NOTLEADER);
        return;
    }
    struct raft_buffer entry = {.len = ENVELOPE_BYTES + (size + 7) / 8 * 8};
    char *bytes = entry.base = xcalloc(1, entry.len);
    bytes_store(bytes, kind, 2);
    bytes_store(bytes + 2, CONSENSUS_FORMAT, 2);
    bytes_store(bytes + 4, size, 4);
    if (size)
        memcpy(bytes + ENVELOPE_BYTES, data, size);

    int status = raft_apply(&consensus->raft, &submission->apply, &entry, 1, apply_done);
    if (status) {
        /* These two are decided before libraft takes the bytes. */
        if (status == RAFT_NOTLEADER || status == RAFT_NOSPACE)
            free(bytes);
        settle(submission, status);
        return;
    }
    submission->term = raft_current_term(&consensus->raft);
    submission->index = submission->apply.index;
    hash_put(&consensus->awaited, &submission->index, sizeof submission->index, submission);
}

void consensus_submit(Consensus *consensus, const void *data, size_t size, ConsensusDone *done, void *context)
{
    commands_submit(consensus, ENTRY_COMMAND, data, size, done, context);
}

void commands_submit_barrier(Consensus *consensus, ConsensusDone *done, void *context)
{
    Submission *submission = submission_new(consensus, done, context);
    int status = RAFT_SHUTDOWN;
    if (!consensus->stopping && !consensus->failure)
        status = raft_barrier(&consensus->raft, &submission->barrier, barrier_done);
    if (status)
        settle(submission, status);
    else
        submission->index = submission->barrier.index;
}

static Error *apply_entry(Consensus *consensus, uint64_t index, const struct raft_buffer *entry)
{
    ByteReader reader = {.at = entry->base, .left = entry->len};
    uint64_t kind = bytes_read_number(&reader, 2), format = bytes_read_number(&reader, 2);
    if (format != CONSENSUS_FORMAT || kind > ENTRY_PIECE)
        return error_new(ERROR_UNSUPPORTED,
                         "it has format %" PRIu64 " and kind %" PRIu64 ", which this orch does not know", format, kind);
    size_t size;
    const void *command = bytes_read_counted(&reader, &size);
    if (reader.overrun)
        return error_new(ERROR_INVALID, "it is cut short");

    /* After a change of leader, another's command may arrive under an index that one of ours had. */
    Submission *submission = hash_get(&consensus->awaited, &index, sizeof index);
    if (submission &&
        (raft_state(&consensus->raft) != RAFT_LEADER || submission->term != raft_current_term(&consensus->raft)))
        submission = NULL;
    void **result = submission && submission->done ? &submission->result : NULL;
    TRY(kind == ENTRY_PIECE ? pieces_apply(consensus, index, command, size, result)
                            : consensus->machine->apply(consensus->context, index, command, size, result));
    if (submission)
        submission->applied = true;
    timing_note_command(consensus, entry->len);
    return NULL;
}

/* libraft asserts that this succeeds, so a failure is kept here and stops all that follows. */
int commands_apply(struct raft_fsm *fsm, const struct raft_buffer *entry, void **result)
{
    Consensus *consensus = fsm->data;
    *result = NULL;
    uint64_t index = raft_last_applied(&consensus->raft) + 1;
    Error *error = consensus->failure ? NULL : apply_entry(consensus, index, entry);
    if (error)
        consensus_fail(consensus,
                       error_wrap(error, "cannot apply entry %" PRIu64 " of the log in %s", index, consensus->folder));
    return 0;
}

static void submit_read_barrier(Consensus *consensus);

static void read_barrier_done(void *context, Error *error, uint64_t index, void *result)
{
    (void)result;
    Consensus *consensus = context;
    /* A reader stays listed during its callback, so that a new one cannot join this barrier. */
    while (consensus->readers.first) {
        AUTO_FREE Reader *reader = CONTAINER_OF(consensus->readers.first, Reader, link);
        reader->done(reader->context, error_copy(error), index, NULL);
        link_remove(&reader->link);
    }
    error_free(error);
    if (consensus->next_readers.count)
        submit_read_barrier(consensus);
}

static void submit_read_barrier(Consensus *consensus)
{
    while (consensus->next_readers.first)
        list_append(&consensus->readers, consensus->next_readers.first);
    commands_submit_barrier(consensus, read_barrier_done, consensus);
}

static bool is_sole_voter(const Consensus *consensus)
{
    ConsensusPeer peer;
    for (size_t nth = 0; consensus_peer(consensus, nth, &peer); nth++)
        if (peer.voter && !peer.self)
            return false;
    return true;
}

void consensus_read_barrier(Consensus *consensus, ConsensusDone *done, void *context)
{
    if (consensus->leading && !consensus->failure && !consensus->stopping && is_sole_voter(consensus)) {
        done(context, NULL, raft_last_applied(&consensus->raft), NULL);
        return;
    }
    Reader *reader = NEW(Reader);
    *reader = (Reader){.done = done, .context = context};
    list_append(&consensus->next_readers, &reader->link);
    if (!consensus->readers.count)
        submit_read_barrier(consensus);
}
