/* Sends an allocation's file or log to a caller. Workers read, one chunk at a time, and the loop sends. */
#include "api/client_routes/stream.h"

#include <inttypes.h>

#include "client/context/allocs.h"

enum {
    /* An idle stream says so this often, which also shows whether the caller is still there. */
    IDLE_MS = 1000,
    /* One that ends with its allocation looks for that this often. */
    END_POLL_MS = 100,
};

typedef struct {
    ClientStream stream;
    Client *client;
    Id alloc_id;
    Exchange *exchange; /* NULL once it has ended */
    StreamStyle style;
    FileReader reader; /* these two are the worker's while `reading` */
    Buf chunk;
    Work work;
    Alarm *idle;
    uv_fs_event_t *watch;
    bool reading, stale, begun;
    bool behind; /* the last read did not reach the end */
} Stream;

static void read_next(void *context);

/* The exchange has been ended. */
static void stream_release(Stream *stream)
{
    stream->exchange = NULL;
    link_remove(&stream->stream.link);
    alarm_free(TAKE(stream->idle));
    handle_free(TAKE(stream->watch));
    if (stream->reading)
        return;
    file_reader_free(&stream->reader);
    buf_free(&stream->chunk);
    free(stream);
}

static void on_gone(void *context)
{
    Stream *stream = context;
    exchange_abort(stream->exchange);
    stream_release(stream);
}

static void on_abort(ClientStream *stream)
{
    on_gone(CONTAINER_OF(stream, Stream, stream));
}

/* With no event, it carries the chunk. */
static void send_frame(Stream *stream, const char *event, const char *message)
{
    AUTO_BUF Buf frame = {0};
    JsonWriter json = {.out = &frame};
    json_begin_object(&json);
    json_put_string(&json, "File", stream->reader.path);
    json_put_int(&json, "Offset", stream->reader.offset);
    if (event) {
        json_put_string(&json, "FileEvent", event);
        if (message)
            json_put_string(&json, "Message", message);
    } else {
        json_write_key(&json, "Data");
        json_write_base64(&json, stream->chunk.data, stream->chunk.size);
    }
    json_end_object(&json);
    exchange_write(stream->exchange, frame.data, frame.size);
}

/* A plain stream has no other place for it than among the task's own lines. */
static void tell_of_gap(Stream *stream, const char *message)
{
    if (stream->style.framed) {
        send_frame(stream, "output skipped", message);
        return;
    }
    AUTO_FREE char *line = xasprintf("\n[orch: %s]\n", message);
    exchange_write(stream->exchange, line, strlen(line));
}

static void tell_of_skipped_logs(Stream *stream)
{
    const FileReader *reader = &stream->reader;
    /* Whoever asks only for the bytes that are there has had them all. */
    if (reader->skipped_logs == 0 || (reader->skipped_start && !stream->style.framed))
        return;
    AUTO_FREE char *message = xasprintf(
        "skipped %" PRId64 " log file%s that rotation removed before %s read; to keep more, raise "
        "max_files or max_file_size in the task's logs block",
        reader->skipped_logs, reader->skipped_logs == 1 ? "" : "s", reader->skipped_logs == 1 ? "it was" : "they were");
    tell_of_gap(stream, message);
}

static void on_change(uv_fs_event_t *watch, const char *name, int events, int status)
{
    (void)name, (void)events, (void)status;
    read_next(watch->data);
}

/* Without a watch, which the kernel may refuse, the idle alarm finds what is new. */
static void watch_for_more(Stream *stream)
{
    if (stream->watch)
        return;
    AUTO_FREE char *path =
        xasprintf("%s/%s", stream->reader.root, stream->reader.log_name ? "alloc/logs" : stream->reader.path);
    stream->watch = NEW(uv_fs_event_t);
    uv_fs_event_init(stream->client->loop, stream->watch);
    stream->watch->data = stream;
    if (uv_fs_event_start(stream->watch, on_change, path, 0) == 0)
        stream->stale = true;
    else
        handle_free(TAKE(stream->watch));
}

static void end_with(Stream *stream, Error *error)
{
    bool is_removal = error && error->code == ERROR_NOT_FOUND && stream->begun;
    if (is_removal && stream->behind && stream->reader.log_name)
        tell_of_gap(stream, "skipped any further output, since the node has collected the allocation's folder");
    if (is_removal && stream->style.framed)
        send_frame(stream, "file deleted", NULL);
    /* Nomad's clients expect a 400 for a file that is not there to be followed. */
    if (error && error->code == ERROR_NOT_FOUND && stream->style.framed && !stream->reader.log_name)
        error->code = ERROR_INVALID;
    if (!stream->begun)
        exchange_fail_with(stream->exchange, TAKE(error));
    else if (error && !is_removal)
        exchange_abort(stream->exchange);
    else
        exchange_finish(stream->exchange);
    error_free(error);
    stream_release(stream);
}

static Error *run_read(Work *work)
{
    Stream *stream = CONTAINER_OF(work, Stream, work);
    return file_reader_read(&stream->reader, &stream->chunk);
}

static void on_read(Work *work, Error *error)
{
    Stream *stream = CONTAINER_OF(work, Stream, work);
    stream->reading = false;
    if (!stream->exchange) {
        error_free(error);
        stream_release(stream);
        return;
    }
    if (error) {
        end_with(stream, error);
        return;
    }
    if (!stream->begun) {
        exchange_set_header(stream->exchange, "X-Content-Type-Options", "nosniff");
        exchange_begin(stream->exchange, 200, stream->style.framed ? "application/json" : "text/plain; charset=utf-8");
    }
    stream->begun = true;
    if (stream->reader.truncated && stream->style.framed)
        send_frame(stream, "file truncated", NULL);
    tell_of_skipped_logs(stream);
    stream->behind = stream->chunk.size > 0;

    if (stream->chunk.size > 0) {
        if (stream->style.framed)
            send_frame(stream, NULL, NULL);
        else
            exchange_write(stream->exchange, stream->chunk.data, stream->chunk.size);
        buf_resize(&stream->chunk, 0);
        stream->stale = true;
    } else if (stream->reader.skipped_logs) {
        stream->stale = true;
    } else if (stream->style.follow && allocs_find(stream->client, stream->alloc_id)) {
        buf_free(&stream->chunk);
        watch_for_more(stream);
    } else {
        end_with(stream, NULL);
        return;
    }
    if (stream->stale)
        read_next(stream);
}

static bool has_ended(const AllocRunner *alloc)
{
    VEC_EACH (task, &alloc->tasks)
        if (task->progress->stage != STAGE_DEAD)
            return false;
    return true;
}

static void read_next(void *context)
{
    static const WorkKind kind = {"reading", WORK_SESSION, 0, run_read, on_read, NULL};
    Stream *stream = context;
    stream->stale = stream->reading || exchange_congested(stream->exchange);
    if (stream->stale)
        return;
    /* Seen before the read, which then misses nothing. */
    const AllocRunner *alloc = stream->style.until_ended ? allocs_find(stream->client, stream->alloc_id) : NULL;
    if (alloc && has_ended(alloc))
        stream->style.follow = false;
    stream->reading = true;
    workers_submit(stream->client->workers, &stream->work, &kind, NULL);
}

static void set_idle_alarm(Stream *stream)
{
    alarm_set(stream->idle, stream->style.until_ended ? END_POLL_MS : IDLE_MS);
}

static void on_idle(void *context)
{
    Stream *stream = context;
    set_idle_alarm(stream);
    if (stream->begun && stream->style.framed && !exchange_congested(stream->exchange))
        exchange_write(stream->exchange, "{}", 2);
    read_next(stream);
}

Error *request_position(const Request *request, FileReader *reader)
{
    const char *origin = text_or(exchange_query(request->exchange, "origin"), "start");
    if (!text_equal(origin, "start") && !text_equal(origin, "end"))
        return error_new(ERROR_INVALID, "origin must be \"start\" or \"end\", not \"%s\"", origin);
    reader->from_end = text_equal(origin, "end");
    TRY(request_int(request, "offset", &reader->offset));
    return reader->offset < 0 ? error_new(ERROR_INVALID, "offset cannot be negative") : NULL;
}

Error *request_stream(Request *request, const AllocRunner *alloc, FileReader reader, StreamStyle style)
{
    static const ExchangeWatcher watcher = {.gone = on_gone, .writable = read_next};
    Stream *stream = NEW(Stream);
    *stream = (Stream){
        .stream.abort = on_abort,
        .client = request->client,
        .alloc_id = alloc->stored.alloc->id,
        .exchange = request_take(request),
        .style = style,
        .reader = reader,
        .idle = alarm_new(request->loop, on_idle, stream),
    };
    stream->reader.root = xstrdup(alloc->dir);
    list_append(&request->client->streams, &stream->stream.link);
    exchange_watch(stream->exchange, &watcher, stream);
    if (style.follow)
        set_idle_alarm(stream);
    if (exchange_is_gone(stream->exchange))
        on_gone(stream);
    else
        read_next(stream);
    return NULL;
}
