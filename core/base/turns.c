/* A turn runs from one moment before the loop sleeps to the next, less the sleep. */
#include "base/turns.h"

#include <string.h>

#include "base/clock.h"

static uv_prepare_t watcher;
static Turns turns;
static Turn present;
static int64_t last_awake_ns, last_cpu_ns;

static int64_t awake_ns(void)
{
    return clock_monotonic_ns() - (int64_t)uv_metrics_idle_time(watcher.loop);
}

static void keep_if_slowest(Turn turn)
{
    size_t rank = SLOWEST_TURNS;
    while (rank && turn.length_ns > turns.slowest[rank - 1].length_ns)
        rank--;
    if (rank == SLOWEST_TURNS)
        return;
    memmove(&turns.slowest[rank + 1], &turns.slowest[rank], (SLOWEST_TURNS - rank - 1) * sizeof turn);
    turn.ended_ns = clock_unix_ns();
    turns.slowest[rank] = turn;
}

static void end_turn(uv_prepare_t *handle)
{
    (void)handle;
    int64_t now_ns = awake_ns(), cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    present.length_ns = now_ns - last_awake_ns;
    present.cpu_ns = cpu_ns - last_cpu_ns;
    last_awake_ns = now_ns;
    last_cpu_ns = cpu_ns;
    turns.count++;
    turns.slow_count += present.length_ns > SLOW_TURN;
    turns.most_cpu_ns = MAX(turns.most_cpu_ns, present.cpu_ns);
    keep_if_slowest(present);
    present = (Turn){0};
}

void turns_start(uv_loop_t *loop)
{
    uv_loop_configure(loop, UV_METRICS_IDLE_TIME);
    uv_prepare_init(loop, &watcher);
    uv_prepare_start(&watcher, end_turn);
    present = (Turn){0};
    last_awake_ns = awake_ns();
    last_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

void turns_stop(void)
{
    if (watcher.loop)
        uv_close((uv_handle_t *)&watcher, NULL);
}

const Turns *turns_so_far(void)
{
    return &turns;
}

TurnPart turn_part_begin(const char *doing)
{
    return (TurnPart){doing, clock_monotonic_ns()};
}

void turn_part_end(const TurnPart *part)
{
    int64_t length_ns = clock_monotonic_ns() - part->began_ns;
    if (length_ns > present.doing_ns) {
        present.doing = part->doing;
        present.doing_ns = length_ns;
    }
}
