/* Ends the process, with the cause, when a write to the log cannot even begin, as for lack of a descriptor. libraft
 * 0.22.1 is left inconsistent by that, and crashes at its next step, so there is no stopping in order. Nothing that was
 * acknowledged is lost. The linker puts the function named __wrap_ in place. */
#include <unistd.h>

#include "base/os/log.h"
#include "server/raft/internal.h"

typedef int InitWriter(void *writer, uv_loop_t *loop, uv_file fd, bool direct, bool async, unsigned most_writes,
                       char *message);
InitWriter __real_UvWriterInit, __wrap_UvWriterInit;

static int exit_on_failure(int status, const char *message)
{
    if (!status)
        return 0;
    log_error("raft", "stopping, since the log cannot be written: %s", *message ? message : raft_strerror(status));
    _exit(EXIT_FAILURE);
}

int __wrap_UvWriterInit(void *writer, uv_loop_t *loop, uv_file fd, bool direct, bool async, unsigned most_writes,
                        char *message)
{
    return exit_on_failure(__real_UvWriterInit(writer, loop, fd, direct, async, most_writes, message), message);
}

static const struct raft_io *backend_of(struct raft_io *io)
{
    return &CONTAINER_OF(io, Consensus, io)->backend;
}

static int append(struct raft_io *io, struct raft_io_append *request, const struct raft_entry entries[], unsigned count,
                  raft_io_append_cb answer)
{
    return exit_on_failure(backend_of(io)->append(io, request, entries, count, answer), io->errmsg);
}

static int set_term(struct raft_io *io, raft_term term)
{
    return exit_on_failure(backend_of(io)->set_term(io, term), io->errmsg);
}

static int set_vote(struct raft_io *io, raft_id server)
{
    return exit_on_failure(backend_of(io)->set_vote(io, server), io->errmsg);
}

void write_failures_intercept(Consensus *consensus)
{
    consensus->io.append = append;
    consensus->io.set_term = set_term;
    consensus->io.set_vote = set_vote;
}
