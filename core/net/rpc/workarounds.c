/* Works around faults of nng 1.5 and 1.10, by standing between its own object files: the linker's --wrap sends their
 * calls of each function X here, and __real_X is the original. Each does no harm to the version that lacks its fault.
 */
#include <errno.h>
#include <netdb.h>
#include <nng/nng.h>
#include <unistd.h>

#include "base/os/descriptors.h"

int __real_nni_aio_begin(nng_aio *aio);
int __real_nni_aio_schedule(nng_aio *aio, nng_aio_cancelfn cancel, void *context);
void __real_nni_task_abort(void *task);
void __real_nng_stream_send(nng_stream *stream, nng_aio *aio);
void __real_nng_stream_recv(nng_stream *stream, nng_aio *aio);
void __real_nni_pipe_send(void *pipe, nng_aio *aio);
int __real_nni_plat_errno(int number);
void __real_nni_aio_finish_error(nng_aio *aio, int status);
__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
__typeof__(accept) __real_accept, __wrap_accept;

__typeof__(__real_nni_aio_begin) __wrap_nni_aio_begin;
__typeof__(__real_nni_aio_schedule) __wrap_nni_aio_schedule;
__typeof__(__real_nni_task_abort) __wrap_nni_task_abort;
__typeof__(__real_nng_stream_send) __wrap_nng_stream_send, __wrap_nng_stream_recv;
__typeof__(__real_nni_pipe_send) __wrap_nni_pipe_send;
__typeof__(__real_nni_plat_errno) __wrap_nni_plat_errno;
__typeof__(__real_nni_aio_finish_error) __wrap_nni_aio_finish_error;
int __wrap_nni_plat_ncpu(void);

/* An operation on an aio that has been closed is dropped, with no callback. This notes which was. */
static _Thread_local nng_aio *dropped;

int __wrap_nni_aio_begin(nng_aio *aio)
{
    int status = __real_nni_aio_begin(aio);
    if (status)
        dropped = aio;
    return status;
}

static _Thread_local bool is_scheduling;

int __wrap_nni_aio_schedule(nng_aio *aio, nng_aio_cancelfn cancel, void *context)
{
    is_scheduling = true;
    int status = __real_nni_aio_schedule(aio, cancel, context);
    is_scheduling = false;
    return status;
}

/* In 1.10, stopping an aio that another thread is just finishing calls this, and then does not wait for that thread:
 * the aio is freed before its callback runs. Only the thread that began an operation may call it off. */
void __wrap_nni_task_abort(void *task)
{
    if (is_scheduling)
        __real_nni_task_abort(task);
}

/* An aio that moves a connection's bytes is marked so, in an input that nng leaves free. */
enum {
    MARK_AT = 3
};
static char moves_bytes;

/* If a connection closes between two parts of a message, the next part is dropped so, and the one thread that frees
 * connections waits for it for ever: nng_close never returns, and no later loss is reported. */
static void transfer(void (*start)(nng_stream *, nng_aio *), nng_stream *stream, nng_aio *aio)
{
    dropped = NULL;
    nng_aio_set_input(aio, MARK_AT, &moves_bytes);
    start(stream, aio);
    if (dropped == aio)
        nng_aio_finish(aio, NNG_ECONNRESET);
}

void __wrap_nng_stream_send(nng_stream *stream, nng_aio *aio)
{
    transfer(__real_nng_stream_send, stream, aio);
}

void __wrap_nng_stream_recv(nng_stream *stream, nng_aio *aio)
{
    transfer(__real_nng_stream_recv, stream, aio);
}

/* A message that is sent just as its connection closes is leaked. */
void __wrap_nni_pipe_send(void *pipe, nng_aio *aio)
{
    dropped = NULL;
    __real_nni_pipe_send(pipe, aio);
    if (dropped == aio && nng_aio_get_msg(aio)) {
        nng_msg_free(nng_aio_get_msg(aio));
        nng_aio_set_msg(aio, NULL);
    }
}

/* A listener takes a broken pipe during a handshake for its own closing, and never accepts again. */
int __wrap_nni_plat_errno(int number)
{
    return __real_nni_plat_errno(number == EPIPE ? ECONNRESET : number);
}

/* The same goes for a connection that its TLS layer has closed. */
void __wrap_nni_aio_finish_error(nng_aio *aio, int status)
{
    bool misleads = status == NNG_ECLOSED && nng_aio_get_input(aio, MARK_AT) == &moves_bytes;
    __real_nni_aio_finish_error(aio, misleads ? NNG_ECONNRESET : status);
}

/* nng passes AI_ADDRCONFIG, which hides every address of a family in which the host has only loopback: 127.0.0.1 where
 * its other addresses are IPv6, and ::1 where they are IPv4. The flag may only choose among the addresses of a name. */
int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found)
{
    int status = __real_getaddrinfo(host, service, hints, found);
    if (!status || !hints || !(hints->ai_flags & AI_ADDRCONFIG))
        return status;
    struct addrinfo any_family = *hints;
    any_family.ai_flags &= ~AI_ADDRCONFIG;
    return __real_getaddrinfo(host, service, &any_family, found);
}

/* It accepts for as long as there are descriptors. After this error it goes on to the next caller. */
int __wrap_accept(int listener, __SOCKADDR_ARG peer, socklen_t *size)
{
    int fd = __real_accept(listener, peer, size);
    if (fd < 0 || descriptor_is_within(fd, SHARE_OF_NODES))
        return fd;
    close(fd);
    errno = ECONNABORTED;
    return -1;
}

/* It starts three threads a core, and has no setting for that. They only move bytes, so one core's worth will do. */
int __wrap_nni_plat_ncpu(void)
{
    return 1;
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* One fault is out of reach, among the static functions of its TCP transport: a connection whose handshake ends just as
 * its socket closes is never freed. That costs 4 kB and a descriptor. Nothing of orch's hangs from such a connection.
 */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:tcptran_pipe_alloc\nleak:tlstran_pipe_alloc\n";
}

__attribute__((visibility("default"))) const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}
#endif
