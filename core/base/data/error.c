/* Making and extending errors. */
#include "base/data/error.h"

#include <errno.h>
#include <string.h>

#include "base/data/memory.h"

static Error *make(ErrorCode code, int system_error, char *message)
{
    Error *error = NEW(Error);
    error->code = code;
    error->system_error = system_error;
    error->message = message;
    return error;
}

Error *error_new(ErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = xvasprintf(format, arguments);
    va_end(arguments);
    return make(code, 0, message);
}

Error *error_system(int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *what = xvasprintf(format, arguments);
    va_end(arguments);

    number = abs(number);
    char room[128];
    return make(number == ENOENT ? ERROR_NOT_FOUND : ERROR_FAILED, number,
                xasprintf("%s: %s", what, strerror_r(number, room, sizeof room)));
}

Error *error_wrap(Error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *context = xvasprintf(format, arguments);
    va_end(arguments);

    AUTO_FREE char *cause = error->message;
    error->message = xasprintf("%s: %s", context, cause);
    return error;
}

Error *error_copy(const Error *error)
{
    return error ? make(error->code, error->system_error, xstrdup(error->message)) : NULL;
}

void error_free(Error *error)
{
    if (!error)
        return;
    free(error->message);
    free(error);
}
