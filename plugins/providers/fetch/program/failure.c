/* How the parts of orch-fetch fail. */
#include "failure.h"

#include <errno.h>
#include <string.h>

#include "orch/util/text.h"

bool fail_within(OrchCall *call, const char *format, ...)
{
    const OrchLocalCall *local = (const OrchLocalCall *)call;
    char context[ORCH_MESSAGE_MAX / 4]; /* so that a long name leaves room for the cause */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    ORCH_AUTO_FREE char *message = orch_format("%s: %s", context, local->message);
    call->fail(call, &(OrchError){sizeof(OrchError), local->code, local->retry, message});
    return false;
}

bool fail_to(OrchCall *call, const char *what)
{
    return orch_fail(call, ORCH_FAILED, "cannot %s: %s", what, strerror(errno));
}

bool write_all(OrchCall *call, int fd, const char *name, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written < 0)
            return orch_fail(call, ORCH_FAILED, "cannot write %s: %s", name, strerror(errno));
        done += (size_t)written;
    }
    return true;
}
