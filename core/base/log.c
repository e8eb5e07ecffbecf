/* The agent's log. */
#include "base/log.h"

#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/json_writer.h"
#include "base/text.h"

static const char *const level_names[] = {"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "OFF"};
static LogLevel lowest_level = LEVEL_INFO;
static bool json_lines;

Error *log_level_parse(const char *name, LogLevel *level)
{
    for (LogLevel each = LEVEL_TRACE; each <= LEVEL_OFF; each++) {
        if (strcasecmp(name, level_names[each]) == 0) {
            *level = each;
            return NULL;
        }
    }
    return error_new(ERROR_INVALID, "\"%s\" is not a log level; use trace, debug, info, warn, error or off", name);
}

void log_configure(LogLevel level, bool as_json)
{
    lowest_level = level;
    json_lines = as_json;
}

void log_write(LogLevel level, const char *part, const char *format, ...)
{
    if (level < lowest_level)
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = xvasprintf(format, arguments);
    va_end(arguments);

    int64_t now_ns = clock_unix_ns();
    AUTO_FREE char *when = xasprintf("%.19s.%03dZ", time_format(now_ns).text, (int)(now_ns % SECOND / MILLISECOND));
    AUTO_BUF Buf line = {0};
    if (json_lines) {
        JsonWriter json = {.out = &line};
        json_begin_object(&json);
        json_put_string(&json, "@timestamp", when);
        json_put_string(&json, "@level", level_names[level]);
        json_put_string(&json, "@module", part);
        json_put_string(&json, "@message", message);
        json_end_object(&json);
    } else {
        buf_printf(&line, "%s [%s] %s: ", when, level_names[level], part);
        text_add_printable(&line, message);
    }
    buf_add_char(&line, '\n');
    fwrite(line.data, 1, line.size, stderr);
}

bool log_failure(LogLevel level, const char *part, Error *error)
{
    if (!error)
        return false;
    log_write(level, part, "%s", error->message);
    error_free(error);
    return true;
}
