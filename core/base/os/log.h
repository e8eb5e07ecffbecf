/* The agent's log: one line a message, on standard error. Any thread may write. */
#pragma once

#include "base/data/buf.h"
#include "base/data/error.h"

typedef enum {
    LEVEL_TRACE,
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR,
    LEVEL_OFF
} LogLevel;

MUST_USE Error *log_level_parse(const char *name, LogLevel *level);
/* Call it before other threads start. */
void log_configure(LogLevel level, bool as_json);

/* `part` names who speaks, such as "scheduler". Control characters in the message are escaped. */
void log_write(LogLevel level, const char *part, const char *format, ...) PRINTF_LIKE(3, 4);
#define log_trace(...) log_write(LEVEL_TRACE, __VA_ARGS__)
#define log_debug(...) log_write(LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LEVEL_ERROR, __VA_ARGS__)

/* Logs and frees an error that has no caller left to go to. Returns whether there was one. */
bool log_failure(LogLevel level, const char *part, Error *error);

/* The last few thousand messages are kept in memory, down to debug level whatever the configured one. */
void log_read_recent(Buf *out);

/* Set `level` and `as_json`. */
typedef struct {
    LogLevel level;
    bool as_json;
    uint64_t next;
} LogReader;

/* Starts the reader at the present. While one follows at trace level, those messages are kept too. */
void log_follow(LogReader *reader);
void log_unfollow(const LogReader *reader);
/* Appends the lines since the last call, until `out` has `enough` bytes. If some are no longer kept, a line says how
 * many. */
void log_read(LogReader *reader, Buf *out, size_t enough);
