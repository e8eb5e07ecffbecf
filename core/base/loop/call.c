/* The host's side of an OrchCall. */
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/loop/call.h"

enum {
    /* How often a wait looks at the flag, when there is no descriptor to spare for a signal. */
    CANCEL_POLL_MS = 100,
};

/* The SDK's codes in the core's terms, for errors that no retry fixes. */
static const ErrorCode codes[] = {
    [ORCH_FAILED] = ERROR_FAILED, [ORCH_INVALID] = ERROR_INVALID,    [ORCH_NOT_FOUND] = ERROR_NOT_FOUND,
    [ORCH_DENIED] = ERROR_DENIED, [ORCH_UNAVAILABLE] = ERROR_FAILED, [ORCH_CANCELLED] = ERROR_CANCELED,
};

void sized_copy(void *to, size_t size, const void *from)
{
    size_t given = *(const size_t *)from;
    memset(to, 0, size);
    memcpy(to, from, MIN(size, given));
}

static Call *call_of(OrchCall *table)
{
    return CONTAINER_OF(table, Call, table);
}

static void on_fail(OrchCall *table, const OrchError *given)
{
    OrchError error;
    sized_copy(&error, sizeof error, given);
    ErrorCode code = error.retry                            ? ERROR_UNAVAILABLE
                     : (size_t)error.code < COUNT_OF(codes) ? codes[error.code]
                                                            : ERROR_FAILED;
    error_free(atomic_exchange(&call_of(table)->error, error_new(code, "%s", text_or_empty(error.message))));
}

static void on_progress(OrchCall *table, const char *message)
{
    Call *call = call_of(table);
    if (call->progress)
        call->progress(call, message);
}

static bool is_cancelled(OrchCall *table)
{
    return call_of(table)->cancelled;
}

/* Made on demand, since few calls wait. The flag is read after the descriptor is published, and call_cancel does the
 * reverse, so one of the two signals it. */
static int cancel_fd(OrchCall *table)
{
    Call *call = call_of(table);
    if (call->cancel_fd < 0) {
        int none = -1, fd = eventfd(0, EFD_CLOEXEC);
        if (fd >= 0 && !atomic_compare_exchange_strong(&call->cancel_fd, &none, fd))
            close(fd);
        if (call->cancelled)
            call_cancel(call);
    }
    return call->cancel_fd;
}

void call_init(Call *call)
{
    *call = (Call){.table = {sizeof call->table, on_fail, on_progress, is_cancelled, cancel_fd}, .cancel_fd = -1};
}

void call_set_deadline(Call *call, const Deadline *deadline)
{
    if (call->set_deadline)
        call->set_deadline(call, deadline);
}

void call_cancel(Call *call)
{
    call->cancelled = true;
    int fd = call->cancel_fd;
    if (fd >= 0)
        eventfd_write(fd, 1);
}

Error *call_result(Call *call, bool succeeded)
{
    AUTO_ERROR Error *error = atomic_exchange(&call->error, NULL);
    if (succeeded)
        return NULL;
    return error ? TAKE(error) : error_new(ERROR_FAILED, "the plugin failed without giving a reason");
}

void call_free(Call *call)
{
    error_free(atomic_exchange(&call->error, NULL));
    int fd = atomic_exchange(&call->cancel_fd, -1);
    if (fd >= 0)
        close(fd);
}

bool call_report(OrchCall *call, Error *error)
{
    if (!error)
        return true;
    OrchError report = {sizeof report, ORCH_FAILED, error->code == ERROR_UNAVAILABLE, error->message};
    for (size_t i = COUNT_OF(codes); i-- > 0;)
        if (codes[i] == error->code)
            report.code = (OrchCode)i;
    call->fail(call, &report);
    error_free(error);
    return false;
}

Error *call_wait(OrchCall *call, int fd, short events)
{
    struct pollfd waits[] = {{.fd = fd, .events = events}, {.fd = call->cancel_fd(call), .events = POLLIN}};
    for (;;) {
        int ready = poll(waits, COUNT_OF(waits), waits[1].fd < 0 ? CANCEL_POLL_MS : -1);
        if (ready < 0 && errno != EINTR)
            return error_system(errno, "cannot wait");
        if (call->cancelled(call))
            return error_new(ERROR_CANCELED, "cancelled");
        if (ready > 0 && waits[0].revents)
            return NULL;
    }
}
