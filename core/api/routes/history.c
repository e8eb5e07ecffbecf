/* Routes for the history: the allocations that have ended, and what work has used. */
#include <inttypes.h>

#include "api/request/long_reply.h"
#include "api/request/since.h"
#include "base/loop/deferred_free.h"
#include "server/server.h"
#include "state/history.h"

/* A summary is unpacked, and a row that is only gathered is not. */
enum {
    SUMMARIES_PER_SLICE = ROWS_PER_SLICE / 2,
    GATHERED_PER_SLICE = ROWS_PER_SLICE * 4
};

/* What both routes choose by. The strings are the exchange's. */
typedef struct {
    Rights *rights;
    const char *permission, *namespace_name, *job_id;
    int64_t now_ns, since_ns; /* by the wall clock */
} Scope;

static Error *scope_read(const Request *request, Scope *scope)
{
    *scope = (Scope){
        .permission = request->route->permission,
        .namespace_name = text_or(exchange_query(request->exchange, "namespace"), DEFAULT_NAMESPACE),
        .job_id = text_or(exchange_query(request->exchange, "job"), NULL),
        .now_ns = server_now(request->server).steady_ns + state_clock_offset_ns(request->state),
    };
    return request_since(request, scope->now_ns, &scope->since_ns);
}

static bool scope_has(const Scope *scope, const char *namespace_name, const char *job_id, const char *parent_id)
{
    if (!text_equal(scope->namespace_name, "*") && !text_equal(scope->namespace_name, namespace_name))
        return false;
    if (scope->job_id && !text_equal(scope->job_id, job_id) && !text_equal(scope->job_id, parent_id))
        return false;
    return rights_permit(scope->rights, scope->permission, namespace_name, NULL);
}

static double in_seconds(int64_t time_ns)
{
    return (double)time_ns / (double)SECOND;
}

/* A walk over a pinned table. */
typedef struct {
    Tree view;
    TreeCursor cursor;
    const void *next;
} Walk;

static void walk_begin(Walk *walk, const Tree *table, const void *from)
{
    walk->view = tree_pin(table);
    walk->next = tree_seek(&walk->view, from, &walk->cursor);
}

static const void *walk_take(Walk *walk)
{
    const void *row = walk->next;
    walk->next = tree_next(&walk->cursor);
    return row;
}

typedef struct {
    LongReply reply;
    Scope scope;
    Walk successes, failures;
    HistoryRow newest; /* only a key: that of the page's first row */
    int64_t page_size, oldest_ns;
    bool is_gathered;
    VEC(const HistoryRow *) unread; /* oldest first, and read from the end, only until the page is full */
    VEC(const HistoryRow *) rows;
    size_t written;
} Listing;

/* The older of the two tables' next rows, or NULL. */
static const HistoryRow *next_row(Listing *listing)
{
    Walk *successes = &listing->successes, *failures = &listing->failures;
    bool is_failure =
        !successes->next || (failures->next && history_order.compare(failures->next, successes->next) < 0);
    Walk *older = is_failure ? failures : successes;
    return older->next && history_order.compare(older->next, &listing->newest) <= 0 ? walk_take(older) : NULL;
}

static void gather_rows(Listing *listing)
{
    for (int left = GATHERED_PER_SLICE; left > 0 && !listing->is_gathered; left--) {
        const HistoryRow *row = next_row(listing);
        listing->is_gathered = !row;
        if (row && row->ended_ns > listing->oldest_ns)
            vec_push(&listing->unread, row);
    }
}

static bool is_wanted(const Scope *scope, const HistoryRow *row)
{
    AUTO_RECORD AllocSummary *summary = history_row_summary(row);
    return summary->ended_ns >= scope->since_ns &&
           scope_has(scope, summary->namespace_name, summary->job_id, summary->parent_id);
}

static Error *choose_rows(LongReply *reply, bool *done)
{
    Listing *listing = CONTAINER_OF(reply, Listing, reply);
    gather_rows(listing);
    for (int left = SUMMARIES_PER_SLICE; listing->is_gathered && left > 0 && listing->unread.count; left--) {
        const HistoryRow *row = vec_pop(&listing->unread);
        if (!is_wanted(&listing->scope, row))
            continue;
        if (!listing->page_size || (int64_t)listing->rows.count < listing->page_size) {
            vec_push(&listing->rows, row);
            continue;
        }
        AUTO_FREE char *token = xasprintf("%" PRId64 ".%s", row->index, ID_TEXT(row->id));
        exchange_set_header(reply->exchange, "X-Nomad-NextToken", token);
        vec_free(&listing->unread);
    }
    *done = listing->is_gathered && !listing->unread.count;
    if (*done)
        json_begin_array(&reply->json);
    return NULL;
}

static bool write_rows(LongReply *reply)
{
    Listing *listing = CONTAINER_OF(reply, Listing, reply);
    JsonWriter *json = &reply->json;
    while (listing->written < listing->rows.count) {
        if (reply->body.size >= BYTES_PER_SLICE)
            return false;
        const HistoryRow *row = listing->rows.items[listing->written++];
        AUTO_RECORD AllocSummary *summary = history_row_summary(row);
        json_begin_object(json);
        json_put_string(json, "ID", ID_TEXT(row->id));
        record_write_members(json, &alloc_summary_type, summary);
        json_put_float(json, "MeasuredCPUSeconds", in_seconds(summary->cpu_time_ns));
        json_put_float(json, "RunSeconds", in_seconds(summary_run_ns(summary)));
        json_put_float(json, "CPUMHzSeconds", (double)summary->cpu_mhz * in_seconds(summary_run_ns(summary)));
        json_end_object(json);
    }
    json_end_array(json);
    return true;
}

static void listing_free(LongReply *reply)
{
    Listing *listing = CONTAINER_OF(reply, Listing, reply);
    tree_free_later(reply->loop, &listing->successes.view);
    tree_free_later(reply->loop, &listing->failures.view);
    record_unref(listing->scope.rights);
    vec_free(&listing->unread);
    vec_free(&listing->rows);
    free(listing);
}

static Error *read_page(const Request *request, Listing *listing)
{
    TRY(request_int(request, "per_page", &listing->page_size));
    if (listing->page_size < 0)
        return error_new(ERROR_INVALID, "per_page: %" PRId64 " is negative", listing->page_size);
    const char *token = exchange_query(request->exchange, "next_token");
    char *end = NULL;
    listing->newest.index = text_is_empty(token) ? INT64_MAX : strtoll(token, &end, 10);
    if (end && (*end != '.' || !id_parse(end + 1, &listing->newest.id)))
        return error_new(ERROR_INVALID, "next_token: \"%s\" did not come from an X-Nomad-NextToken header", token);
    return NULL;
}

static Error *list_history(Request *request)
{
    static const LongReplySteps steps = {choose_rows, write_rows, listing_free};
    Listing wanted = {.oldest_ns = server_now(request->server).steady_ns - HISTORY_DAYS * DAY};
    bool only_failed = false;
    TRY(scope_read(request, &wanted.scope));
    TRY(request_bool(request, "failed", &only_failed));
    TRY(read_page(request, &wanted));
    Listing *listing = xmemdup(&wanted, sizeof wanted);
    listing->scope.rights = record_ref(request->rights);
    walk_begin(&listing->successes,
               only_failed ? &(Tree){.order = &history_order} : &request->state->tables[TABLE_SUCCESSES], NULL);
    walk_begin(&listing->failures, &request->state->tables[TABLE_FAILURES], NULL);
    request_set_index(request, request->state->index);
    long_reply_start(&listing->reply, &steps, request);
    return NULL;
}

enum {
    BY_NAMESPACE = 1 << 0,
    BY_JOB = 1 << 1,
    BY_SUBMITTER = 1 << 2,
    BY_DAY = 1 << 3,
};

/* Sums over many days can pass 64 bits. */
typedef struct {
    UsageTotal key; /* of which only what `by` names is set, and `device_ms` */
    double run_ms, cpu_mhz_ms, core_ms, memory_mb_ms, cpu_time_ms;
    int64_t ended, failed, running;
} Sum;

typedef struct {
    LongReply reply;
    Scope scope;
    unsigned by;
    bool only_failed;
    int64_t first_day, steady_ns, skipped, page_size;
    int64_t failed_sums; /* those that have a failure */
    ClockSteps clock_steps;
    Walk totals, allocs;
    Tree sums;
} Summing;

static void sum_free(void *row)
{
    Sum *sum = row;
    struct_clear(&usage_total_type, &sum->key);
    free(sum);
}

static int compare_sums(const void *a, const void *b)
{
    return usage_total_order.compare(a, b);
}

static Sum *add_total(Summing *summing, const UsageTotal *total)
{
    UsageTotal key = {.day = summing->by & BY_DAY ? total->day : 0,
                      .namespace_name = summing->by & BY_NAMESPACE ? total->namespace_name : NULL,
                      .job_id = summing->by & BY_JOB ? total->job_id : NULL,
                      .submitter = summing->by & BY_SUBMITTER ? total->submitter : NULL};
    Sum *sum = tree_find(&summing->sums, &key);
    if (!sum) {
        sum = NEW(Sum);
        sum->key =
            (UsageTotal){.day = key.day, xstrdup(key.namespace_name), xstrdup(key.job_id), xstrdup(key.submitter)};
        tree_put(&summing->sums, sum);
    }
    sum->run_ms += (double)total->run_ms;
    sum->cpu_mhz_ms += (double)total->cpu_mhz_ms;
    sum->core_ms += (double)total->core_ms;
    sum->memory_mb_ms += (double)total->memory_mb_ms;
    sum->cpu_time_ms += (double)total->cpu_time_ms;
    sum->ended += total->ended;
    summing->failed_sums += total->failed && !sum->failed;
    sum->failed += total->failed;
    VEC_EACH (device, &total->device_ms)
        int_map_add(&sum->key.device_ms, device.key, device.value);
    return sum;
}

/* Returns the effort, in summaries. */
static int64_t add_running(Summing *summing, const Alloc *alloc)
{
    const Job *job = alloc->job;
    const char *job_id = text_or(job->parent_id, job->id);
    if (alloc_has_ended(alloc) || !scope_has(&summing->scope, job->namespace_name, job_id, NULL))
        return 1;
    int64_t placed_ns = alloc->create_time_ns - clock_steps_offset_at(&summing->clock_steps, alloc->create_index);
    AUTO_RECORD AllocSummary *summary =
        alloc_summarize(alloc, NULL, summing->scope.now_ns, summing->steady_ns - placed_ns);
    int64_t today = summing->scope.now_ns / DAY, first_day = MAX(summary->started_ns / DAY, summing->first_day);
    if (!summary->started_ns)
        return 2;
    for (int64_t day = first_day; day <= today; day++) {
        UsageTotal total = {.day = day, job->namespace_name, (char *)job_id, job->submitter};
        usage_total_add_run(&total, summary);
        add_total(summing, &total)->running += day == today;
        int_map_free(&total.device_ms);
    }
    return 2 + MAX(today - first_day, 0);
}

static Error *add_some(LongReply *reply, bool *done)
{
    Summing *summing = CONTAINER_OF(reply, Summing, reply);
    int64_t left = ROWS_PER_SLICE;
    for (; left > 0 && summing->totals.next; left--) {
        const UsageTotal *total = walk_take(&summing->totals);
        if (!text_is_empty(total->job_id) && scope_has(&summing->scope, total->namespace_name, total->job_id, NULL))
            add_total(summing, total);
    }
    while (left > 0 && summing->allocs.next)
        left -= add_running(summing, walk_take(&summing->allocs));
    *done = left > 0;
    if (!*done)
        return NULL;
    int64_t next = saturating_add(summing->skipped, summing->page_size);
    AUTO_FREE char *token = xasprintf("%" PRId64, next);
    if (next < (summing->only_failed ? summing->failed_sums : (int64_t)summing->sums.count))
        exchange_set_header(reply->exchange, "X-Nomad-NextToken", token);
    json_begin_array(&reply->json);
    return NULL;
}

static void write_sum(JsonWriter *json, unsigned by, const Sum *sum)
{
    const double ms = 1000;
    json_begin_object(json);
    if (by & BY_DAY) {
        ShortText day = time_format(sum->key.day * DAY);
        day.text[strcspn(day.text, "T")] = '\0';
        json_put_string(json, "Day", day.text);
    }
    if (by & BY_NAMESPACE)
        json_put_string(json, "Namespace", sum->key.namespace_name);
    if (by & BY_JOB)
        json_put_string(json, "JobID", sum->key.job_id);
    if (by & BY_SUBMITTER)
        json_put_string(json, "Submitter", sum->key.submitter);
    json_put_int(json, "Running", sum->running);
    json_put_int(json, "Ended", sum->ended);
    json_put_int(json, "Failed", sum->failed);
    json_put_float(json, "RunSeconds", sum->run_ms / ms);
    json_put_float(json, "CPUMHzSeconds", sum->cpu_mhz_ms / ms);
    json_put_float(json, "CoreSeconds", sum->core_ms / ms);
    json_put_float(json, "MemoryMBSeconds", sum->memory_mb_ms / ms);
    json_put_object(json, "DeviceSeconds");
    VEC_EACH (device, &sum->key.device_ms)
        json_put_float(json, device.key, (double)device.value / ms);
    json_end_object(json);
    json_put_float(json, "MeasuredCPUSeconds", sum->cpu_time_ms / ms);
    json_end_object(json);
}

static bool write_sums(LongReply *reply)
{
    Summing *summing = CONTAINER_OF(reply, Summing, reply);
    for (int left = ROWS_PER_SLICE; summing->sums.count && summing->page_size; left--) {
        if (left == 0 || reply->body.size >= BYTES_PER_SLICE)
            return false;
        Sum *sum = tree_first(&summing->sums);
        bool is_listed = sum->failed || !summing->only_failed;
        if (is_listed && summing->skipped) {
            summing->skipped--;
        } else if (is_listed) {
            write_sum(&reply->json, summing->by, sum);
            summing->page_size--;
        }
        tree_remove(&summing->sums, sum);
    }
    json_end_array(&reply->json);
    return true;
}

static void summing_free(LongReply *reply)
{
    Summing *summing = CONTAINER_OF(reply, Summing, reply);
    tree_free_later(reply->loop, &summing->totals.view);
    tree_free_later(reply->loop, &summing->allocs.view);
    tree_free_later(reply->loop, &summing->sums);
    records_free(&summing->clock_steps);
    record_unref(summing->scope.rights);
    free(summing);
}

static Error *read_grouping(const Request *request, unsigned *by)
{
    static const char *const names[] = {"namespace", "job", "submitter", "day"};
    AUTO_STRINGS Strings asked = strings_split(text_or(exchange_query(request->exchange, "by"), "namespace"), ',');
    VEC_EACH (name, &asked) {
        size_t at = 0;
        while (at < COUNT_OF(names) && !text_equal(names[at], name))
            at++;
        if (at == COUNT_OF(names))
            return error_new(ERROR_INVALID, "by: \"%s\" is not one of namespace, job, submitter and day", name);
        *by |= 1U << at;
    }
    if (!*by)
        return error_new(ERROR_INVALID, "by: name at least one of namespace, job, submitter and day");
    /* A job's name says nothing without its namespace. */
    *by |= *by & BY_JOB ? BY_NAMESPACE : 0;
    return NULL;
}

static Error *list_usage(Request *request)
{
    static const LongReplySteps steps = {add_some, write_sums, summing_free};
    static const TreeOrder sum_order = {.compare = compare_sums, .release = sum_free};
    Summing wanted = {.steady_ns = server_now(request->server).steady_ns, .sums = {.order = &sum_order}};
    TRY(scope_read(request, &wanted.scope));
    TRY(read_grouping(request, &wanted.by));
    TRY(request_bool(request, "failed", &wanted.only_failed));
    TRY(request_int(request, "per_page", &wanted.page_size));
    TRY(request_int(request, "next_token", &wanted.skipped));
    if (wanted.page_size < 0 || wanted.skipped < 0)
        return error_new(ERROR_INVALID, "neither per_page nor next_token may be negative");
    Summing *summing = xmemdup(&wanted, sizeof wanted);
    summing->page_size = wanted.page_size ?: INT64_MAX;
    summing->scope.rights = record_ref(request->rights);
    summing->first_day = MAX(MAX(wanted.scope.since_ns / DAY, wanted.scope.now_ns / DAY - USAGE_DAYS + 1), 0);
    VEC_EACH (step, &request->state->clock_steps)
        vec_push(&summing->clock_steps, record_ref(step));
    walk_begin(&summing->totals, &request->state->tables[TABLE_USAGE], &(UsageTotal){.day = summing->first_day});
    walk_begin(&summing->allocs, &request->state->tables[TABLE_ALLOCS], NULL);
    request_set_index(request, request->state->index);
    long_reply_start(&summing->reply, &steps, request);
    return NULL;
}

const Route history_routes[] = {
    {"GET", "/v1/history", ON_SERVER, "read-job", ABOUT_NAMESPACE, list_history},
    {"GET", "/v1/usage", ON_SERVER, "read-job", ABOUT_NAMESPACE, list_usage},
    {0},
};
