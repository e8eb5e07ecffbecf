/* The route for what the running allocations use now, beside what they reserve. The leader asks their nodes. */
#include "api/request/long_reply.h"
#include "base/loop/deferred_free.h"
#include "model/cluster/alloc_use.h"
#include "net/http/transport.h"
#include "net/http/url.h"
#include "server/server.h"

enum {
    ANSWER_MS = 3000, /* a node gives its drivers two seconds */
    MOST_OPEN_QUESTIONS = 30000,
    QUESTION_WEIGHT = 10, /* in rows */
    MOST_ANSWER_BYTES = 1 << 20,
    DEFAULT_ROWS = 100,
};

typedef enum {
    BY_NAMESPACE,
    BY_JOB,
    BY_NODE,
    BY_ALLOC
} Grouping;

/* Of its names, only those are set that the rows are grouped by. */
typedef struct {
    char *namespace_name, *job_id, *node_name, *alloc_name;
    Id node_id, alloc_id;
    int64_t allocs, unmeasured, cpu_mhz, memory_bytes;
    Amounts reserved, capacity;
} Row;

typedef struct {
    LongReply reply;
    Server *server;
    Rights *rights;
    const char *namespace_name, *job_id; /* these two last as long as the exchange; the second may be NULL */
    Id node_id;
    Grouping by;
    int64_t most_rows;

    size_t next_slot;
    List asked, with_news; /* questions */
    Alarm *deadline;
    bool is_late;
    Tree rows, ranked; /* by their names, and then by their use */
    Row total;
} Top;

/* To one node, about one namespace. */
typedef struct {
    Link link;
    Top *top;
    Id node_id;
    char *namespace_name;
    Exchange *exchange;
} Question;

static size_t open_questions;

static void row_free(void *context)
{
    AUTO_FREE Row *row = context;
    free(row->namespace_name);
    free(row->job_id);
    free(row->node_name);
    free(row->alloc_name);
}

static int compare_names(const void *a, const void *b)
{
    const Row *left = a, *right = b;
    return text_compare(left->namespace_name, right->namespace_name) ?: text_compare(left->job_id, right->job_id) ?: memcmp(&left->node_id, &right->node_id, sizeof(Id)) ?: memcmp(&left->alloc_id, &right->alloc_id, sizeof(Id));
}

/* These two put the greatest first. */
static int compare_memory(const void *a, const void *b)
{
    return COMPARE(((const Row *)b)->memory_bytes, ((const Row *)a)->memory_bytes) ?: compare_names(a, b);
}

static int compare_cpu(const void *a, const void *b)
{
    return COMPARE(((const Row *)b)->cpu_mhz, ((const Row *)a)->cpu_mhz) ?: compare_memory(a, b);
}

static bool is_wanted(const Top *top, const Alloc *alloc)
{
    const Job *job = alloc->job;
    if (alloc->status != CLIENT_RUNNING)
        return false;
    if (!text_equal(top->namespace_name, "*") && !text_equal(top->namespace_name, job->namespace_name))
        return false;
    return !top->job_id || text_equal(top->job_id, job->id) || text_equal(top->job_id, job->parent_id);
}

static Row *row_of(Top *top, const NodeEntry *node, const Alloc *alloc)
{
    Job *job = alloc->job;
    Row key = {.namespace_name = top->by == BY_NODE ? NULL : job->namespace_name,
               .job_id = top->by == BY_JOB     ? (char *)text_or(job->parent_id, job->id)
                         : top->by == BY_ALLOC ? job->id
                                               : NULL};
    if (top->by >= BY_NODE)
        key.node_id = node->id;
    if (top->by == BY_ALLOC)
        key.alloc_id = alloc->id;
    Row *row = tree_find(&top->rows, &key);
    if (row)
        return row;
    row = xmemdup(&key, sizeof key);
    row->namespace_name = xstrdup(key.namespace_name);
    row->job_id = xstrdup(key.job_id);
    row->node_name = top->by >= BY_NODE ? xstrdup(node->node->name) : NULL;
    row->alloc_name = top->by == BY_ALLOC ? alloc_name(alloc) : NULL;
    if (top->by == BY_NODE && rights_permit(top->rights, "node:read", NULL, NULL))
        row->capacity = node->capacity;
    tree_put(&top->rows, row);
    return row;
}

/* `use` is NULL if the allocation was not measured. */
static void row_add(Row *row, Amounts reserved, const AllocUse *use)
{
    row->allocs++;
    row->unmeasured += !use;
    row->reserved.cpu_mhz = saturating_add(row->reserved.cpu_mhz, reserved.cpu_mhz);
    row->reserved.memory_mb = saturating_add(row->reserved.memory_mb, reserved.memory_mb);
    row->cpu_mhz = saturating_add(row->cpu_mhz, use ? MAX(use->cpu_mhz, 0) : 0);
    row->memory_bytes = saturating_add(row->memory_bytes, use ? MAX(use->memory_bytes, 0) : 0);
}

static NodeUse *read_answer(const Exchange *exchange)
{
    if (!exchange || !exchange->ended || exchange->aborted || exchange->status != 200)
        return NULL;
    size_t size;
    const char *text = exchange_output(exchange, &size);
    NodeUse *answer = NULL;
    AUTO_STRINGS Strings unknown = {0};
    error_free(size <= MOST_ANSWER_BYTES ? record_parse_json(&node_use_type, text, size, &unknown, &answer) : NULL);
    return answer;
}

static void question_free(Question *question)
{
    link_remove(&question->link);
    exchange_detach(question->exchange);
    free(question->namespace_name);
    free(question);
    open_questions--;
}

/* With its answer or without. The state says what runs on the node, so a node cannot speak of another's work. Returns
 * the effort, in rows. */
static int64_t settle(Question *question)
{
    Top *top = question->top;
    AUTO_RECORD NodeUse *answer = read_answer(question->exchange);
    AUTO_HASH Hash uses = {0};
    for (size_t at = 0; answer && at < answer->allocs.count; at++)
        hash_put(&uses, &answer->allocs.items[at]->id, sizeof(Id), answer->allocs.items[at]);
    const NodeEntry *node = state_node_entry(server_state(top->server), question->node_id);
    size_t count = node && node->node ? node->allocs.count : 0;
    for (size_t at = 0; at < count; at++) {
        const Alloc *alloc = node->allocs.items[at];
        if (!is_wanted(top, alloc) || !text_equal(alloc->job->namespace_name, question->namespace_name))
            continue;
        const AllocUse *use = hash_get(&uses, &alloc->id, sizeof(Id));
        Amounts reserved = alloc_amounts(alloc);
        row_add(row_of(top, node, alloc), reserved, use);
        row_add(&top->total, reserved, use);
    }
    question_free(question);
    return QUESTION_WEIGHT + (int64_t)(count + uses.count);
}

static void on_news(void *context)
{
    Question *question = context;
    link_remove(&question->link);
    list_append(&question->top->with_news, &question->link);
    long_reply_wake(&question->top->reply);
}

/* A node that is a server too judges the request again, so it carries the caller's token. */
static void relay(void *context, Exchange *exchange)
{
    const Question *question = context;
    const char *secret = exchange_secret(question->top->reply.exchange);
    if (secret)
        exchange_add_request_header(exchange, TOKEN_HEADER, secret);
    server_relay(question->top->server, state_node(server_state(question->top->server), question->node_id), exchange);
}

static void ask(Top *top, const Node *node, const char *namespace_name)
{
    Question *question = NEW(Question);
    *question = (Question){.top = top, node->id, xstrdup(namespace_name)};
    open_questions++;
    if (node->status == NODE_DOWN || top->is_late) {
        list_append(&top->with_news, &question->link);
        return;
    }
    list_append(&top->asked, &question->link);
    Buf target = {0};
    buf_printf(&target, "/v1/client/top?node_id=%s&namespace=", ID_TEXT(node->id));
    url_add_encoded(&target, namespace_name);
    Exchange *exchange = question->exchange = exchange_new(on_news, question);
    exchange->method = xstrdup("GET");
    exchange->target = buf_take(&target);
    exchange_dispatch(exchange, relay, question);
}

/* Returns the effort, in rows. */
static int64_t ask_node(Top *top, const NodeEntry *node)
{
    if (!node || !node->node || (id_is_set(top->node_id) && !id_equal(top->node_id, node->id)))
        return 1;
    AUTO_HASH Hash seen = {0};
    VEC_EACH (alloc, &node->allocs) {
        const char *name = alloc->job->namespace_name;
        if (is_wanted(top, alloc) && !hash_put_text(&seen, name, alloc) &&
            rights_permit(top->rights, "read-job", name, NULL))
            ask(top, node->node, name);
    }
    return 1 + (int64_t)node->allocs.count / 4 + QUESTION_WEIGHT * (int64_t)seen.count;
}

static int64_t take_news(Question *question)
{
    Exchange *exchange = question->exchange;
    if (!exchange || exchange->ended || exchange->output.size > MOST_ANSWER_BYTES)
        return settle(question);
    link_remove(&question->link);
    list_append(&question->top->asked, &question->link);
    exchange_gather(exchange);
    return 1;
}

static void rank_row(Top *top)
{
    Row *row = tree_first(&top->rows), *moved = xmemdup(row, sizeof *row);
    moved->namespace_name = xstrdup(row->namespace_name);
    moved->job_id = xstrdup(row->job_id);
    row->node_name = row->alloc_name = NULL;
    tree_remove(&top->rows, row);
    tree_put(&top->ranked, moved);
}

static void put_figures(JsonWriter *json, const Row *row)
{
    json_put_int(json, "Allocations", row->allocs);
    json_put_int(json, "Unmeasured", row->unmeasured);
    json_put_int(json, "UsedCPU", row->cpu_mhz);
    json_put_int(json, "ReservedCPU", row->reserved.cpu_mhz);
    json_put_int(json, "UsedMemoryBytes", row->memory_bytes);
    json_put_int(json, "ReservedMemoryMB", row->reserved.memory_mb);
}

static void begin_answer(Top *top)
{
    JsonWriter *json = &top->reply.json;
    json_begin_object(json);
    json_put_object(json, "Total");
    put_figures(json, &top->total);
    json_end_object(json);
    json_put_int(json, "RowCount", (int64_t)top->ranked.count);
    json_put_array(json, "Rows");
}

static Error *gather_some(LongReply *reply, bool *done)
{
    Top *top = CONTAINER_OF(reply, Top, reply);
    const State *state = server_state(top->server);
    for (int64_t left = ROWS_PER_SLICE; left > 0 && !*done;) {
        if (top->with_news.first) {
            left -= take_news(CONTAINER_OF(top->with_news.first, Question, link));
        } else if (top->next_slot < state->node_slots.count) {
            left -= ask_node(top, state->node_slots.items[top->next_slot++]);
        } else if (top->asked.first && !top->is_late) {
            long_reply_sleep(reply);
            break;
        } else if (top->asked.first) {
            left -= settle(CONTAINER_OF(top->asked.first, Question, link));
        } else if (top->rows.count) {
            top->next_slot = SIZE_MAX;
            rank_row(top);
            left--;
        } else {
            begin_answer(top);
            *done = true;
        }
    }
    return NULL;
}

static void write_row(JsonWriter *json, Grouping by, const Row *row)
{
    json_begin_object(json);
    if (by != BY_NODE)
        json_put_string(json, "Namespace", row->namespace_name);
    if (row->job_id)
        json_put_string(json, "JobID", row->job_id);
    if (by == BY_ALLOC) {
        json_put_string(json, "ID", ID_TEXT(row->alloc_id));
        json_put_string(json, "Name", row->alloc_name);
    }
    if (by >= BY_NODE) {
        json_put_string(json, "NodeID", ID_TEXT(row->node_id));
        json_put_string(json, "NodeName", row->node_name);
    }
    put_figures(json, row);
    if (row->capacity.cpu_mhz) {
        json_put_int(json, "CapacityCPU", row->capacity.cpu_mhz);
        json_put_int(json, "CapacityMemoryMB", row->capacity.memory_mb);
    }
    json_end_object(json);
}

static bool write_rows(LongReply *reply)
{
    Top *top = CONTAINER_OF(reply, Top, reply);
    for (; top->ranked.count && top->most_rows; top->most_rows--) {
        if (reply->body.size >= BYTES_PER_SLICE)
            return false;
        Row *row = tree_first(&top->ranked);
        write_row(&reply->json, top->by, row);
        tree_remove(&top->ranked, row);
    }
    json_end_array(&reply->json);
    json_end_object(&reply->json);
    return true;
}

static void top_free(LongReply *reply)
{
    AUTO_FREE Top *top = CONTAINER_OF(reply, Top, reply);
    for (Link *link; (link = top->asked.first ?: top->with_news.first);)
        question_free(CONTAINER_OF(link, Question, link));
    alarm_free(top->deadline);
    tree_free_later(reply->loop, &top->rows);
    tree_free_later(reply->loop, &top->ranked);
    record_unref(top->rights);
}

static void on_deadline(void *context)
{
    Top *top = context;
    top->is_late = true;
    long_reply_wake(&top->reply);
}

static Error *read_options(const Request *request, Top *top)
{
    static const char *const groupings[] = {"namespace", "job", "node", "alloc"};
    static const TreeOrder by_names = {.compare = compare_names, .release = row_free},
                           by_cpu = {.compare = compare_cpu, .release = row_free},
                           by_memory = {.compare = compare_memory, .release = row_free};
    const char *by = text_or(exchange_query(request->exchange, "by"), "job");
    const char *sort = text_or(exchange_query(request->exchange, "sort"), "cpu");
    const char *node = exchange_query(request->exchange, "node_id");
    while (top->by < COUNT_OF(groupings) && !text_equal(groupings[top->by], by))
        top->by++;
    if (top->by == COUNT_OF(groupings))
        return error_new(ERROR_INVALID, "by: \"%s\" is not one of namespace, job, node and alloc", by);
    if (!text_equal(sort, "cpu") && !text_equal(sort, "memory"))
        return error_new(ERROR_INVALID, "sort: \"%s\" is neither cpu nor memory", sort);
    if (!text_is_empty(node) && !id_parse(node, &top->node_id))
        return error_new(ERROR_INVALID, "node_id: \"%s\" is not a whole node id", node);
    top->rows.order = &by_names;
    top->ranked.order = text_equal(sort, "cpu") ? &by_cpu : &by_memory;
    top->job_id = text_or(exchange_query(request->exchange, "job"), NULL);
    TRY(request_int(request, "per_page", &top->most_rows));
    if (top->most_rows < 0)
        return error_new(ERROR_INVALID, "per_page cannot be negative");
    top->most_rows = top->most_rows ?: INT64_MAX;
    return NULL;
}

static Error *read_top(Request *request)
{
    static const LongReplySteps steps = {gather_some, write_rows, top_free};
    Top wanted = {.server = request->server, .namespace_name = request->namespace_name, .most_rows = DEFAULT_ROWS};
    TRY(read_options(request, &wanted));
    if (!server_leads(request->server))
        return error_new(ERROR_INVALID, "stale: only the leader can ask the nodes");
    if (open_questions > MOST_OPEN_QUESTIONS)
        return error_new(ERROR_UNAVAILABLE, "too many others are waiting for the nodes' figures; try again");
    Top *top = xmemdup(&wanted, sizeof wanted);
    top->rights = record_ref(request->rights);
    top->deadline = alarm_new(request->loop, on_deadline, top);
    alarm_set(top->deadline, ANSWER_MS);
    request_set_index(request, request->state->index);
    long_reply_start(&top->reply, &steps, request);
    return NULL;
}

const Route top_routes[] = {
    {"GET", "/v1/top", ON_SERVER, "read-job", ABOUT_NAMESPACE, read_top},
    {0},
};
