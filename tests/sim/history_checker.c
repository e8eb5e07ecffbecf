/* Requires that the history has each end once, and that the sums of what still runs are right. */
#include "sim/checker.h"
#include "state/history.h"

void history_check_end(const State *state, const Alloc *ended)
{
    if (!state_has(state, CHANGE_HISTORY))
        return;
    Table table = ended->status == CLIENT_COMPLETE ? TABLE_SUCCESSES : TABLE_FAILURES;
    const HistoryRow *row = tree_find(&state->tables[table], &(HistoryRow){.index = state->index, .id = ended->id});
    if (!row)
        sim_fail("job %s: an allocation has ended, and is not in the history", ended->job->id);
    AUTO_RECORD AllocSummary *summary = history_row_summary(row);
    if (!text_equal(summary->job_id, ended->job->id) || summary->number != ended->number ||
        (summary->outcome == ENDED_COMPLETE) != (ended->status == CLIENT_COMPLETE && ended->desired == DESIRED_RUN))
        sim_fail("job %s: the history misdescribes an allocation", ended->job->id);
}

static void check_rows(const State *state)
{
    AUTO_HASH Hash seen = {0};
    for (Table table = TABLE_SUCCESSES; table <= TABLE_FAILURES; table++)
        TREE_EACH (HistoryRow, row, &state->tables[table])
            if (hash_put(&seen, &row->id, sizeof row->id, row))
                sim_fail("the history has an allocation twice");
    int64_t by_namespace = 0, by_job = 0;
    TREE_EACH (UsageTotal, total, &state->tables[TABLE_USAGE])
        *(text_is_empty(total->job_id) ? &by_namespace : &by_job) += total->ended;
    if (by_namespace != by_job || by_job != (int64_t)seen.count)
        sim_fail("the history has %zu rows, and its totals count %lld by namespace and %lld by job", seen.count,
                 (long long)by_namespace, (long long)by_job);
}

void history_check_at_rest(const State *state)
{
    check_rows(state);
    int64_t unended = 0, seconds = 0;
    TREE_EACH (Alloc, alloc, &state->tables[TABLE_ALLOCS]) {
        unended += alloc->status < CLIENT_COMPLETE;
        if (alloc->status < CLIENT_COMPLETE && !naive_has_lender(state, alloc))
            seconds += alloc->create_time_ns / SECOND;
    }
    HASH_EACH (slot, &state->namespace_entries) {
        VEC_EACH (running, &((const NamespaceEntry *)slot->value)->running) {
            unended -= running.allocs;
            seconds -= running.day * (DAY / SECOND) * running.use.allocations + running.starts.allocations;
        }
    }
    if (unended || seconds)
        sim_fail("the sums of running work are off by %lld allocations and %lld seconds", (long long)unended,
                 (long long)seconds);
}
