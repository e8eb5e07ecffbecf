/* A turn runs from one moment before the loop sleeps to the next, less the sleep. */
#include "base/loop/loop_latency.h"

#include <string.h>

#include "base/os/clock.h"

static uv_prepare_t watcher;
static LoopLatency turns;
static LoopIteration present;
static int64_t last_awake_ns, last_cpu_ns;

static int64_t awake_ns(void)
{
    return clock_monotonic_ns() - (int64_t)uv_metrics_idle_time(watcher.loop);
}

static void keep_if_slowest(LoopIteration turn)
{
    size_t rank = SLOWEST_ITERATIONS;
    while (rank && turn.length_ns > turns.slowest[rank - 1].length_ns)
        rank--;
    if (rank == SLOWEST_ITERATIONS)
        return;
    memmove(&turns.slowest[rank + 1], &turns.slowest[rank], (SLOWEST_ITERATIONS - rank - 1) * sizeof turn);
    turn.ended_ns = clock_unix_ns();
    turns.slowest[rank] = turn;
}

static void keep_as_peak(LoopIteration turn)
{
    while (turns.peak_count && turns.peaks[turns.peak_count - 1].cpu_ns <= turn.cpu_ns)
        turns.peak_count--;
    if (turns.peak_count == MOST_PEAKS)
        turns.peaks[MOST_PEAKS - 1].number = turn.number;
    else
        turns.peaks[turns.peak_count++] = turn;
}

static void end_turn(uv_prepare_t *handle)
{
    (void)handle;
    int64_t now_ns = awake_ns(), cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    present.length_ns = now_ns - last_awake_ns;
    present.cpu_ns = cpu_ns - last_cpu_ns;
    last_awake_ns = now_ns;
    last_cpu_ns = cpu_ns;
    present.number = turns.count++;
    turns.slow_count += present.length_ns > SLOW_ITERATION;
    turns.most_cpu_ns = MAX(turns.most_cpu_ns, present.cpu_ns);
    keep_if_slowest(present);
    keep_as_peak(present);
    present = (LoopIteration){0};
}

void loop_latency_start(uv_loop_t *loop)
{
    uv_loop_configure(loop, UV_METRICS_IDLE_TIME);
    uv_prepare_init(loop, &watcher);
    uv_prepare_start(&watcher, end_turn);
    present = (LoopIteration){0};
    last_awake_ns = awake_ns();
    last_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

void loop_latency_stop(void)
{
    if (watcher.loop)
        uv_close((uv_handle_t *)&watcher, NULL);
}

const LoopLatency *loop_latency(void)
{
    return &turns;
}

bool loop_turn_is_slow(void)
{
    return watcher.loop && awake_ns() - last_awake_ns > SLOW_ITERATION;
}

LoopActivity loop_activity_begin(const char *doing)
{
    return (LoopActivity){doing, clock_monotonic_ns()};
}

void loop_activity_end(const LoopActivity *part)
{
    int64_t length_ns = clock_monotonic_ns() - part->began_ns;
    if (length_ns > present.doing_ns) {
        present.doing = part->doing;
        present.doing_ns = length_ns;
    }
}
