/* Counts what the calls of one turn have taken, and keeps the rest in order. */
#include "base/loop/pacer.h"

#include "base/loop/loop_latency.h"
#include "base/os/clock.h"

static void begin_turn(Pacer *pacer)
{
    pacer->turn = loop_latency()->count;
    pacer->spent_ns = 0;
}

static void run_timed(Pacer *pacer, PacedCall *call)
{
    int64_t began_ns = clock_monotonic_ns();
    link_remove(&call->link);
    pacer->is_calling = true;
    call->run(call->context);
    pacer->is_calling = false;
    pacer->spent_ns += clock_monotonic_ns() - began_ns;
}

static void serve_backlog(void *context)
{
    Pacer *pacer = context;
    begin_turn(pacer);
    while (pacer->backlog.first && pacer->spent_ns < pacer->budget_ns)
        run_timed(pacer, CONTAINER_OF(pacer->backlog.first, PacedCall, link));
    if (pacer->backlog.first)
        deferred_schedule(pacer->serve);
}

void pacer_start(Pacer *pacer, uv_loop_t *loop, int64_t budget_ns)
{
    *pacer = (Pacer){.serve = deferred_new(loop, serve_backlog, pacer), .budget_ns = budget_ns};
}

bool pacer_call(Pacer *pacer, PacedCall *call)
{
    if (call->link.list)
        return true;
    if (pacer->is_calling) {
        call->run(call->context);
        return false;
    }
    if (pacer->turn != loop_latency()->count)
        begin_turn(pacer);
    if (!pacer->backlog.first && pacer->spent_ns < pacer->budget_ns) {
        run_timed(pacer, call);
        return false;
    }
    list_append(&pacer->backlog, &call->link);
    deferred_schedule(pacer->serve);
    return true;
}

void pacer_stop(Pacer *pacer)
{
    assert(!pacer->backlog.first);
    deferred_free(TAKE(pacer->serve));
}
