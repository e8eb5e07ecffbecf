/* One call into a plugin: how it fails, reports progress and learns that it is no longer wanted.
 *
 * A function that takes an OrchCall returns true, or says why not and returns false:
 *
 *     return orch_fail(call, ORCH_INVALID, "there is no image at %s", path);
 *
 * It may block. It has a deadline, which each report of progress renews. Past the deadline the call is cancelled, and
 * the plugin is shown as unhealthy until the function returns. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#if defined(__GNUC__)
#define ORCH_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define ORCH_PRINTF(text, first)
#endif

/* The helpers that format text cut it to this many bytes. */
#define ORCH_MESSAGE_MAX 1024

typedef enum OrchCode {
    ORCH_FAILED,      /* Anything not listed below. */
    ORCH_INVALID,     /* The user's input is wrong. */
    ORCH_NOT_FOUND,   /* The run, or something that it names, does not exist. */
    ORCH_DENIED,      /* The operator or the system does not allow it. */
    ORCH_UNAVAILABLE, /* The engine is missing or does not answer. */
    ORCH_CANCELLED,
} OrchCode;

typedef struct OrchError {
    size_t size;
    OrchCode code;
    bool retry;          /* The same call may succeed later. A start is then retried by the task's restart policy. */
    const char *message; /* For the user: what failed, on which value, and what to do. */
} OrchError;

/* Valid until the function that received it returns, on any thread. The host copies every argument. */
typedef struct OrchCall OrchCall;
struct OrchCall {
    size_t size;
    /* The last error given is the one reported, and only if the function returns false. */
    void (*fail)(OrchCall *call, const OrchError *error);
    /* During a start, the message becomes a task event. NULL only renews the deadline. */
    void (*progress)(OrchCall *call, const char *message);
    bool (*cancelled)(OrchCall *call);
    /* A descriptor to poll, which is readable once the call is cancelled. The host closes it. */
    int (*cancel_fd)(OrchCall *call);
};

static inline ORCH_PRINTF(4, 0) void orch_vfail(OrchCall *call, OrchCode code, bool retry, const char *format,
                                                va_list arguments)
{
    char message[ORCH_MESSAGE_MAX];
    vsnprintf(message, sizeof message, format, arguments);
    OrchError error = {sizeof error, code, retry, message};
    call->fail(call, &error);
}

/* Fails for good. Returns false. */
static inline ORCH_PRINTF(3, 4) bool orch_fail(OrchCall *call, OrchCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    orch_vfail(call, code, false, format, arguments);
    va_end(arguments);
    return false;
}

/* Fails in a way that a retry may fix. Returns false. */
static inline ORCH_PRINTF(3, 4) bool orch_fail_for_now(OrchCall *call, OrchCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    orch_vfail(call, code, true, format, arguments);
    va_end(arguments);
    return false;
}
