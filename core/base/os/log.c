/* The agent's log. */
#include "base/os/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <strings.h>

#include "base/data/json_writer.h"
#include "base/data/text.h"
#include "base/os/clock.h"

enum {
    KEPT_MESSAGES = 2048,
    KEPT_TEXT_BYTES = 4096,
};

typedef struct {
    int64_t time_ns;
    LogLevel level;
    char *part, *text;
} Message;

static const char *const level_names[] = {"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "OFF"};
static LogLevel lowest_level = LEVEL_INFO;
static bool json_lines;

static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;
static Message kept[KEPT_MESSAGES];
static uint64_t kept_count; /* ever */
static atomic_int tracers;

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

static void add_line(Buf *out, const Message *message, bool as_json)
{
    AUTO_FREE char *when =
        xasprintf("%.19s.%03dZ", time_format(message->time_ns).text, (int)(message->time_ns % SECOND / MILLISECOND));
    if (as_json) {
        JsonWriter json = {.out = out};
        json_begin_object(&json);
        json_put_string(&json, "@timestamp", when);
        json_put_string(&json, "@level", level_names[message->level]);
        json_put_string(&json, "@module", message->part);
        json_put_string(&json, "@message", message->text);
        json_end_object(&json);
    } else {
        buf_printf(out, "%s [%s] %s: ", when, level_names[message->level], message->part);
        text_add_printable(out, message->text);
    }
    buf_add_char(out, '\n');
}

static void keep(Message message)
{
    message.part = xstrdup(message.part);
    message.text = xmemdup(message.text, strnlen(message.text, KEPT_TEXT_BYTES));
    pthread_mutex_lock(&kept_lock);
    Message *slot = &kept[kept_count++ % KEPT_MESSAGES];
    free(slot->part);
    free(slot->text);
    *slot = message;
    pthread_mutex_unlock(&kept_lock);
}

void log_write(LogLevel level, const char *part, const char *format, ...)
{
    if (level == LEVEL_TRACE && lowest_level > LEVEL_TRACE && !tracers)
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);

    Message message = {clock_unix_ns(), level, (char *)part, text};
    keep(message);
    if (level < lowest_level)
        return;
    AUTO_BUF Buf line = {0};
    add_line(&line, &message, json_lines);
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

void log_follow(LogReader *reader)
{
    tracers += reader->level == LEVEL_TRACE;
    pthread_mutex_lock(&kept_lock);
    reader->next = kept_count;
    pthread_mutex_unlock(&kept_lock);
}

void log_unfollow(const LogReader *reader)
{
    tracers -= reader->level == LEVEL_TRACE;
}

void log_read(LogReader *reader, Buf *out, size_t enough)
{
    pthread_mutex_lock(&kept_lock);
    uint64_t oldest = kept_count - MIN(kept_count, (uint64_t)KEPT_MESSAGES);
    if (reader->next < oldest) {
        AUTO_FREE char *text = xasprintf("%" PRIu64 " messages are left out here", oldest - reader->next);
        add_line(out, &(Message){kept[oldest % KEPT_MESSAGES].time_ns, LEVEL_WARN, (char *)"log", text},
                 reader->as_json);
        reader->next = oldest;
    }
    for (; reader->next < kept_count && out->size < enough; reader->next++)
        if (kept[reader->next % KEPT_MESSAGES].level >= reader->level)
            add_line(out, &kept[reader->next % KEPT_MESSAGES], reader->as_json);
    pthread_mutex_unlock(&kept_lock);
}

void log_read_recent(Buf *out)
{
    log_read(&(LogReader){.level = LEVEL_TRACE}, out, SIZE_MAX);
}
