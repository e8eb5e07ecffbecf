/* One error object, which gains context on its way up and is reported once. NULL means success. */
#pragma once

#include "base/data/macros.h"

/* The numbers travel between agents, so they never change. */
typedef enum {
    ERROR_FAILED = 1,  /* none of the kinds below */
    ERROR_INVALID = 2, /* the input is wrong */
    ERROR_NOT_FOUND = 3,
    ERROR_CONFLICT = 4, /* the input is right, but not in the present state */
    ERROR_DENIED = 5,
    ERROR_UNSUPPORTED = 6, /* orch does not do that */
    ERROR_UNAVAILABLE = 7, /* no leader, no connection, shutting down: a retry may help */
    ERROR_TIMEOUT = 8,
    ERROR_CANCELED = 9,
} ErrorCode;

typedef struct {
    ErrorCode code;
    int system_error; /* the errno behind it, or 0 */
    char *message;
} Error;

MUST_USE Error *error_new(ErrorCode code, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((returns_nonnull));
/* Appends ": " and the text of an errno value (a negative one, as libuv's, works too). ENOENT gives ERROR_NOT_FOUND. */
MUST_USE Error *error_system(int number, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((returns_nonnull));
/* Puts "context: " before the message and returns the same error. NULL stays NULL. */
MUST_USE Error *error_wrap(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
MUST_USE Error *error_copy(const Error *error);
void error_free(Error *error);

static inline void error_free_pointee(Error **variable)
{
    error_free(*variable);
}
#define AUTO_ERROR CLEANUP(error_free_pointee)

/* Returns the call's error, if it has one, from the calling function. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        Error *tried_ = (call);                                                                                        \
        if (tried_)                                                                                                    \
            return tried_;                                                                                             \
    } while (0)
/* As TRY, adding context. */
#define TRY_WRAP(call, ...)                                                                                            \
    do {                                                                                                               \
        Error *tried_ = (call);                                                                                        \
        if (tried_)                                                                                                    \
            return error_wrap(tried_, __VA_ARGS__);                                                                    \
    } while (0)
