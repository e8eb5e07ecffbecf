/* The routes that show an allocation's files and logs. */
#include "api/client_routes/stream.h"
#include "api/request/since.h"
#include "base/os/clock.h"
#include "client/operations.h"

typedef Error *Look(const char *root, const char *path, JsonWriter *json);

typedef struct {
    Work work;
    Exchange *exchange;
    Look *look;
    char *root, *path;
    Buf json;
} Lookup;

static Error *run_lookup(Work *work)
{
    Lookup *lookup = CONTAINER_OF(work, Lookup, work);
    return lookup->look(lookup->root, lookup->path, &(JsonWriter){.out = &lookup->json});
}

static void on_looked_up(Work *work, Error *error)
{
    AUTO_FREE Lookup *lookup = CONTAINER_OF(work, Lookup, work);
    if (error)
        exchange_fail_with(lookup->exchange, error);
    else
        exchange_reply_buf(lookup->exchange, 200, "application/json", &lookup->json);
    buf_free(&lookup->json);
    free(lookup->root);
    free(lookup->path);
}

static Error *look_up(Request *request, Look *look)
{
    static const WorkKind kind = {"looking at files", WORK_SESSION, 0, run_lookup, on_looked_up, NULL};
    AllocRunner *alloc = NULL;
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    Lookup *lookup = NEW(Lookup);
    *lookup = (Lookup){.look = look,
                       .root = xstrdup(alloc->dir),
                       .path = xstrdup(text_or(exchange_query(request->exchange, "path"), "/"))};
    lookup->exchange = request_take(request);
    workers_submit(request->client->workers, &lookup->work, &kind, NULL);
    return NULL;
}

static Error *list_folder(Request *request)
{
    return look_up(request, files_list);
}

static Error *stat_file(Request *request)
{
    return look_up(request, files_stat);
}

static Error *send_file(Request *request, StreamStyle style)
{
    AllocRunner *alloc = NULL;
    FileReader reader = {0};
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    TRY(request_position(request, &reader));
    TRY(request_int(request, "limit", &reader.limit));
    const char *path = exchange_query(request->exchange, "path");
    if (text_is_empty(path))
        return error_new(ERROR_INVALID, "give the file's path in the allocation's folder as ?path=");
    if (reader.limit > 0)
        style.follow = false;
    else
        reader.limit = INT64_MAX;
    reader.path = xstrdup(path);
    return request_stream(request, alloc, reader, style);
}

static Error *read_file(Request *request)
{
    return send_file(request, (StreamStyle){0});
}

static Error *stream_file(Request *request)
{
    StreamStyle style = {.follow = true, .framed = true};
    TRY(request_bool(request, "follow", &style.follow));
    return send_file(request, style);
}

static Error *stream_log(Request *request)
{
    AllocRunner *alloc = NULL;
    TaskRunner *task = NULL;
    FileReader reader = {.limit = INT64_MAX};
    bool follow = false, plain = false, until_ended = false;
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    TRY(alloc_runner_find_task(alloc, exchange_query(request->exchange, "task"), &task));
    TRY(request_position(request, &reader));
    TRY(request_bool(request, "follow", &follow));
    TRY(request_bool(request, "plain", &plain));
    TRY(request_bool(request, "until_ended", &until_ended));
    TRY(request_since(request, clock_unix_ns(), &reader.since_ns));
    const char *name = task->progress->name, *type = exchange_query(request->exchange, "type");
    if (!text_equal(type, "stdout") && !text_equal(type, "stderr"))
        return error_new(ERROR_INVALID, "type must be \"stdout\" or \"stderr\", not \"%s\"", text_or_empty(type));
    if (task_runner_task(task)->logs->disabled)
        return error_new(ERROR_NOT_FOUND, "the task \"%s\" keeps no logs: its job disables them", name);
    bool is_dead = task->progress->stage == STAGE_DEAD;
    if (!task->progress->state->started_ns && !task_has_run(task->progress) && (!follow || is_dead))
        return error_new(ERROR_NOT_FOUND, "the task \"%s\" has no logs, since it %s; its events say why", name,
                         is_dead ? "never started" : "has not started yet");
    reader.log_name = xasprintf("%s.%s", name, type);
    return request_stream(request, alloc, reader,
                          (StreamStyle){.follow = follow, .framed = !plain, .until_ended = until_ended});
}

const Route client_file_routes[] = {
    {"GET", "/v1/client/fs/ls/*", ON_ALLOC_NODE, "read-fs", ABOUT_ALLOC, list_folder},
    {"GET", "/v1/client/fs/stat/*", ON_ALLOC_NODE, "read-fs", ABOUT_ALLOC, stat_file},
    {"GET", "/v1/client/fs/cat/*", ON_ALLOC_NODE, "read-fs", ABOUT_ALLOC, read_file},
    {"GET", "/v1/client/fs/readat/*", ON_ALLOC_NODE, "read-fs", ABOUT_ALLOC, read_file},
    {"GET", "/v1/client/fs/stream/*", ON_ALLOC_NODE, "read-fs", ABOUT_ALLOC, stream_file},
    {"GET", "/v1/client/fs/logs/*", ON_ALLOC_NODE, "read-logs|read-fs", ABOUT_ALLOC, stream_log},
    {0},
};
