/* Keeps the history. No index or observer depends on its tables, so they are written directly. */
#include "state/history.h"

#include "model/record/record_wire.h"

enum {
    EXPIRED_PER_COMMAND = 200
};

/* clang-format off */
const Type history_row_type = TYPE(HistoryRow,
    FIELD(HistoryRow, index, INT, 1, NULL, .since = 2),
    FIELD(HistoryRow, id, ID, 2, NULL, .since = 2),
    FIELD(HistoryRow, ended_ns, INT, 3, NULL, .since = 2),
    FIELD(HistoryRow, summary, BYTES, 4, NULL, .since = 2));
/* clang-format on */

static void retain_row(void *row)
{
    record_ref(row);
}

static void release_row(void *row)
{
    record_unref(row);
}

static uint64_t index_of(const void *row)
{
    return (uint64_t)((const HistoryRow *)row)->index;
}

static int compare_rows(const void *a, const void *b)
{
    return COMPARE(index_of(a), index_of(b)) ?: id_compare(((const HistoryRow *)a)->id, ((const HistoryRow *)b)->id);
}

static uint64_t day_of(const void *total)
{
    return (uint64_t)((const UsageTotal *)total)->day;
}

static int compare_totals(const void *a, const void *b)
{
    const UsageTotal *left = a, *right = b;
    int order = COMPARE(day_of(a), day_of(b)) ?: text_compare(left->namespace_name, right->namespace_name);
    order = order ?: text_compare(left->job_id, right->job_id);
    return order ?: text_compare(left->submitter, right->submitter);
}

const TreeOrder history_order = {index_of, compare_rows, retain_row, release_row};
const TreeOrder usage_total_order = {day_of, compare_totals, retain_row, release_row};

AllocSummary *history_row_summary(const HistoryRow *row)
{
    AllocSummary *summary = NULL;
    error_free(record_unpack(&alloc_summary_type, row->summary.data, row->summary.size, WIRE_MESSAGE, &summary));
    return summary ?: record_new(&alloc_summary_type);
}

static void put(State *state, Table table, void *row)
{
    tree_put(&state->tables[table], row);
    state->table_index[table] = state->index;
}

static void drop_first(State *state, Table table)
{
    AUTO_RECORD void *first = record_ref(tree_first(&state->tables[table]));
    tree_remove(&state->tables[table], first);
    state->table_index[table] = state->index;
}

static void add_row(State *state, const Alloc *alloc, const AllocSummary *summary)
{
    AUTO_BUF Buf packed = {0};
    record_pack(&packed, summary);
    HistoryRow *row = record_new(&history_row_type);
    row->index = state->index;
    row->id = alloc->id;
    row->ended_ns = state_steady_ns(state);
    row->summary = (Buf){xmemdup(packed.data, packed.size), packed.size, packed.size + 1};
    put(state, summary_is_failure(summary) ? TABLE_FAILURES : TABLE_SUCCESSES, row);
    size_t successes = state->tables[TABLE_SUCCESSES].count;
    if (successes + state->tables[TABLE_FAILURES].count > HISTORY_ROWS)
        drop_first(state, successes > HISTORY_LEAST_SUCCESSES ? TABLE_SUCCESSES : TABLE_FAILURES);
}

/* The total of this key, ready to be changed. No view is pinned during a command, so one copy serves for all of it. */
static UsageTotal *edit_total(State *state, UsageTotal *present, const UsageTotal *key)
{
    if (present && present->made_index == state->index)
        return present;
    UsageTotal *copy = record_clone(present ?: key);
    copy->made_index = state->index;
    put(state, TABLE_USAGE, copy);
    return copy;
}

static void add_to_total(UsageTotal *total, const AllocSummary *summary)
{
    usage_total_add_run(total, summary);
    if (total->day != summary->ended_ns / DAY)
        return;
    total->ended++;
    total->failed += summary_is_failure(summary);
    total->cpu_time_ms = saturating_add(total->cpu_time_ms, summary->cpu_time_ns / MILLISECOND);
}

static void add_to_day(State *state, const AllocSummary *summary, int64_t day)
{
    const Tree *totals = &state->tables[TABLE_USAGE];
    UsageTotal key = {RECORD_OF(usage_total_type), day, summary->namespace_name,
                      .day_start_ns = day * DAY - state_clock_offset_ns(state)};
    UsageTotal *whole = edit_total(state, tree_find(totals, &key), &key);
    key.job_id = (char *)text_or(summary->parent_id, summary->job_id);
    key.submitter = summary->submitter;
    UsageTotal *part = tree_find(totals, &key);
    if (!part && whole->job_totals >= USAGE_JOB_TOTALS) {
        key.job_id = (char *)OTHER_JOBS;
        key.submitter = NULL;
        part = tree_find(totals, &key);
    }
    whole->job_totals += !part;
    add_to_total(whole, summary);
    add_to_total(edit_total(state, part, &key), summary);
}

void history_add(State *state, const Alloc *alloc)
{
    if (!state_has(state, CHANGE_HISTORY))
        return;
    int64_t age_ns = state_steady_ns(state) - state_steady_time_of(state, alloc->create_time_ns, alloc->create_index);
    AUTO_RECORD AllocSummary *summary =
        alloc_summarize(alloc, state_node(state, alloc->node_id), state->time_ns, age_ns);
    add_row(state, alloc, summary);
    int64_t first_day = MAX((summary->started_ns ?: summary->ended_ns) / DAY, state->time_ns / DAY - USAGE_DAYS + 1);
    for (int64_t day = MAX(first_day, 0); day <= summary->ended_ns / DAY; day++)
        add_to_day(state, summary, day);
}

static bool has_expired(const State *state, Table table, int64_t now_ns)
{
    const void *first = tree_first(&state->tables[table]);
    if (first && table == TABLE_USAGE)
        return now_ns - ((const UsageTotal *)first)->day_start_ns >= USAGE_DAYS * DAY;
    return first && now_ns - ((const HistoryRow *)first)->ended_ns >= HISTORY_DAYS * DAY;
}

void history_expire(State *state)
{
    static const Table tables[] = {TABLE_SUCCESSES, TABLE_FAILURES, TABLE_USAGE};
    int64_t now_ns = state_steady_ns(state);
    for (size_t at = 0; at < COUNT_OF(tables); at++)
        for (int left = EXPIRED_PER_COMMAND; left > 0 && has_expired(state, tables[at], now_ns); left--)
            drop_first(state, tables[at]);
}

void history_count_running(NamespaceEntry *space, const Alloc *alloc, const QuotaUse *use, int64_t sign)
{
    int64_t day = alloc->create_time_ns / DAY;
    size_t at = space->running.count;
    while (at > 0 && space->running.items[at - 1].day != day)
        at--;
    if (at == 0) {
        vec_push(&space->running, (RunningUse){.day = day, .index = alloc->create_index});
        at = space->running.count;
    }
    RunningUse *running = &space->running.items[at - 1];
    running->allocs += sign;
    quota_use_add(&running->use, use, sign);
    quota_use_add(&running->starts, use, sign * (alloc->create_time_ns % DAY / SECOND));
    if (running->allocs)
        return;
    quota_use_free(&running->use);
    quota_use_free(&running->starts);
    vec_remove(&space->running, at - 1);
}

/* A span of time, in seconds from the start of the day on which some allocations were placed. */
typedef struct {
    int64_t from_s, to_s;
} Span;

/* Exact if the span begins before all of them or after all of them. It does, unless the clock was stepped. */
static int64_t use_in(Span span, int64_t amount, int64_t starts)
{
    return MAX(amount * span.to_s - MAX(amount * span.from_s, starts), 0);
}

static void add_running(QuotaUse *use, const RunningUse *running, Span span)
{
    use->cpu_mhz += use_in(span, running->use.cpu_mhz, running->starts.cpu_mhz);
    use->cores += use_in(span, running->use.cores, running->starts.cores);
    use->memory_mb += use_in(span, running->use.memory_mb, running->starts.memory_mb);
    use->allocations += use_in(span, running->use.allocations, running->starts.allocations);
    VEC_EACH (device, &running->use.devices)
        int_map_add(&use->devices, device.key,
                    use_in(span, device.value, int_map_get(&running->starts.devices, device.key)));
}

QuotaUse namespace_use_on_day(const State *state, const char *name, int64_t day, int64_t now_ns)
{
    enum {
        MS = SECOND / MILLISECOND
    };
    QuotaUse use = {0};
    const UsageTotal *total =
        tree_find(&state->tables[TABLE_USAGE], &(UsageTotal){.day = day, .namespace_name = (char *)name});
    if (total) {
        use = (QuotaUse){total->cpu_mhz_ms / MS, total->core_ms / MS, total->memory_mb_ms / MS,
                         .allocations = total->run_ms / MS};
        VEC_EACH (device, &total->device_ms)
            int_map_add(&use.devices, device.key, device.value / MS);
    }
    int64_t from_ns = day * DAY - state_clock_offset_ns(state), to_ns = MIN(from_ns + DAY, now_ns);
    const NamespaceEntry *space = state_namespace_entry(state, name);
    for (size_t at = 0; at < space->running.count; at++) {
        const RunningUse *running = &space->running.items[at];
        int64_t origin_ns = state_steady_time_of(state, running->day * DAY, running->index);
        if (to_ns > origin_ns)
            add_running(&use, running, (Span){(from_ns - origin_ns) / SECOND, (to_ns - origin_ns) / SECOND});
    }
    return use;
}
