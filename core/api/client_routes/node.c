/* The routes that act on a node, its plugins and its allocations. */
#include "api/request/body.h"
#include "api/request/route.h"
#include "client/meta.h"
#include "client/operations.h"
#include "client/runner/collector.h"
#include "client/steps/services.h"

typedef struct {
    Record record;
    char *task, *signal;
} SignalRequest;

typedef struct {
    Record record;
    char *task;
    bool all_tasks, no_shutdown_delay;
} RestartRequest;

typedef struct {
    Record record;
    Value *meta;
} MetaRequest;

/* clang-format off */
static const Type signal_request_type = TYPE(SignalRequest,
    FIELD(SignalRequest, task, STRING, 0, "Task"),
    FIELD(SignalRequest, signal, STRING, 0, "Signal"),
    COMPUTED("AllocID", NULL));

static const Type restart_request_type = TYPE(RestartRequest,
    FIELD(RestartRequest, task, STRING, 0, "TaskName"),
    FIELD(RestartRequest, all_tasks, BOOL, 0, "AllTasks"),
    FIELD(RestartRequest, no_shutdown_delay, BOOL, 0, "NoShutdownDelay"),
    COMPUTED("AllocID", NULL));

static const Type meta_request_type = TYPE(MetaRequest,
    FIELD(MetaRequest, meta, VALUE, 0, "Meta"),
    COMPUTED("NodeID", NULL));
/* clang-format on */

/* Every key is optional, and so is the body. */
static Error *optional_body(const Request *request, const Type *type, void *record)
{
    size_t size;
    exchange_body(request->exchange, &size);
    if (size > 0)
        return request_record(request, type, record);
    *(void **)record = record_new(type);
    return NULL;
}

static void answer(void *exchange, Error *error, Buf *json)
{
    if (error) {
        exchange_fail_with(exchange, error);
        return;
    }
    if (json->size == 0)
        buf_add_text(json, "{}");
    exchange_reply_buf(exchange, 200, "application/json", json);
}

/* For an operation that has been given the exchange, and answers only if it began. */
static Error *answer_unless_begun(Exchange *exchange, Error *error)
{
    if (error)
        exchange_fail_with(exchange, error);
    return NULL;
}

static Error *reply_empty_object(Request *request)
{
    json_begin_object(&request->json);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *alloc_stats(Request *request)
{
    AllocRunner *alloc = NULL;
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    Exchange *exchange = request_take(request);
    return answer_unless_begun(exchange, operation_stats(alloc, exchange_query(exchange, "task"), answer, exchange));
}

static Error *alloc_checks(Request *request)
{
    AllocRunner *alloc = NULL;
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    alloc_services_write_checks(alloc, &request->json);
    return request_reply_json(request);
}

static Error *alloc_signal(Request *request)
{
    AllocRunner *alloc = NULL;
    AUTO_RECORD SignalRequest *body = NULL;
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    TRY(optional_body(request, &signal_request_type, &body));
    Exchange *exchange = request_take(request);
    return answer_unless_begun(exchange,
                               operation_signal(alloc, body->task, text_or(body->signal, "SIGKILL"), answer, exchange));
}

static Error *alloc_restart(Request *request)
{
    AllocRunner *alloc = NULL;
    AUTO_RECORD RestartRequest *body = NULL;
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    TRY(optional_body(request, &restart_request_type, &body));
    TRY(operation_restart(alloc, body->task, body->all_tasks, body->no_shutdown_delay));
    return reply_empty_object(request);
}

static Error *alloc_collect(Request *request)
{
    AllocRunner *alloc = NULL;
    TRY(operation_find_alloc(request->client, request->argument, &alloc));
    TRY(operation_collect(alloc));
    return request_reply_empty(request);
}

static Error *node_collect(Request *request)
{
    collector_sweep(request->client->collector);
    return request_reply_empty(request);
}

static Error *node_stats(Request *request)
{
    operation_host_stats(request->client, answer, request_take(request));
    return NULL;
}

static Error *read_meta(Request *request)
{
    meta_write_json(request->client, &request->json);
    return request_reply_json(request);
}

static Error *apply_meta(Request *request)
{
    AUTO_RECORD MetaRequest *body = NULL;
    TRY(request_record(request, &meta_request_type, &body));
    Exchange *exchange = request_take(request);
    return answer_unless_begun(exchange, meta_apply(request->client, body->meta, answer, exchange));
}

static Error *list_plugins(Request *request)
{
    bool with_schemas = false;
    TRY(request_bool(request, "schemas", &with_schemas));
    plugin_registry_write_json(request->plugins, with_schemas, &request->json);
    return request_reply_json(request);
}

const Route client_routes[] = {
    {"GET", "/v1/client/allocation/*/stats", ON_ALLOC_NODE, "read-job", ABOUT_ALLOC, alloc_stats},
    {"GET", "/v1/client/allocation/*/checks", ON_ALLOC_NODE, "read-job", ABOUT_ALLOC, alloc_checks},
    {"GET", "/v1/allocation/*/checks", ON_ALLOC_NODE, "read-job", ABOUT_ALLOC, alloc_checks},
    {"PUT", "/v1/client/allocation/*/signal", ON_ALLOC_NODE, "alloc-lifecycle", ABOUT_ALLOC, alloc_signal},
    {"PUT", "/v1/client/allocation/*/restart", ON_ALLOC_NODE, "alloc-lifecycle", ABOUT_ALLOC, alloc_restart},
    {"GET", "/v1/client/allocation/*/gc", ON_ALLOC_NODE, "submit-job|gc-allocation", ABOUT_ALLOC, alloc_collect},
    {"PUT", "/v1/client/allocation/*/gc", ON_ALLOC_NODE, "submit-job|gc-allocation", ABOUT_ALLOC, alloc_collect},
    {"GET", "/v1/client/gc", ON_NAMED_NODE, "node:write", ABOUT_CLUSTER, node_collect},
    {"PUT", "/v1/client/gc", ON_NAMED_NODE, "node:write", ABOUT_CLUSTER, node_collect},
    {"GET", "/v1/client/stats", ON_NAMED_NODE, "node:read", ABOUT_CLUSTER, node_stats},
    {"GET", "/v1/client/metadata", ON_NAMED_NODE, "node:read", ABOUT_CLUSTER, read_meta},
    {"PUT", "/v1/client/metadata", ON_NAMED_NODE, "node:write", ABOUT_CLUSTER, apply_meta},
    {"GET", "/v1/agent/plugins", ON_AGENT, "agent:read", ABOUT_CLUSTER, list_plugins},
    {0},
};
