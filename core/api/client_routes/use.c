/* The route by which a node says what its allocations of one namespace use. The leader asks it for `orch top`. */
#include "api/request/route.h"
#include "client/context/allocs.h"
#include "client/meter.h"
#include "model/cluster/alloc_use.h"

typedef struct {
    MeterReader reader;
    const Client *client;
    Exchange *exchange;
    const char *namespace_name; /* lasts as long as the exchange */
} Question;

static NodeUse *sum_up(const Question *question, const TaskUsages *usages)
{
    NodeUse *node = record_new(&node_use_type);
    AUTO_HASH Hash by_id = {0};
    VEC_EACH (usage, usages) {
        const TaskRunner *task = allocs_find_run(question->client, ID_TEXT(usage.run));
        const Alloc *alloc = task ? task->owner->stored.alloc : NULL;
        if (!alloc || !text_equal(alloc->job->namespace_name, question->namespace_name))
            continue;
        AllocUse *use = hash_get(&by_id, &alloc->id, sizeof alloc->id);
        if (!use) {
            use = records_add_new(&node->allocs, &alloc_use_type);
            use->id = alloc->id;
            hash_put(&by_id, &use->id, sizeof use->id, use);
        }
        const OrchUsage *totals = &usage.totals;
        int64_t bytes = totals->memory_rss_bytes >= 0 ? totals->memory_rss_bytes : totals->memory_usage_bytes;
        use->cpu_mhz = saturating_add(use->cpu_mhz, (int64_t)MIN(usage.mhz, (double)INT32_MAX));
        use->memory_bytes = saturating_add(use->memory_bytes, MAX(bytes, 0));
    }
    return node;
}

static void on_measured(MeterReader *reader, const MeterReading *reading)
{
    AUTO_FREE Question *question = CONTAINER_OF(reader, Question, reader);
    if (!reading) {
        exchange_abort(question->exchange);
        return;
    }
    AUTO_RECORD NodeUse *use = sum_up(question, &reading->tasks);
    Buf body = {0};
    record_write_json(&(JsonWriter){.out = &body}, use);
    exchange_reply_buf(question->exchange, 200, "application/json", &body);
}

static Error *read_use(Request *request)
{
    /* Only a server can tell which namespaces a token may see. */
    TRY(request_check_one_namespace(request));
    Question *question = NEW(Question);
    *question = (Question){
        {.wants_tasks = true, .done = on_measured}, request->client, request_take(request), request->namespace_name};
    meter_read(request->client->meter, &question->reader);
    return NULL;
}

const Route client_use_routes[] = {
    {"GET", "/v1/client/top", ON_NAMED_NODE, "read-job", ABOUT_NAMESPACE, read_use},
    {0},
};
