/* Times the turns of the process's one loop, and keeps the slowest. Only for the loop's thread. */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/data/units.h"

#define SLOW_ITERATION (10 * MILLISECOND)
enum {
    SLOWEST_ITERATIONS = 10,
    MOST_PEAKS = 16
};

typedef struct {
    int64_t number;    /* `count` when it began */
    int64_t ended_ns;  /* Unix time */
    int64_t length_ns; /* without the wait for events */
    int64_t cpu_ns;    /* far less if the thread was blocked, or had to wait for a core */
    const char *doing; /* the longest thing that TURN_DOES named, or NULL */
    int64_t doing_ns;
} LoopIteration;

typedef struct {
    int64_t count, slow_count, most_cpu_ns;
    LoopIteration slowest[SLOWEST_ITERATIONS]; /* the slowest first; unused ones are zeroed */
    /* The turns that no later one has passed in processor time, oldest first. So the first from any number on is the
     * costliest since. When there are too many, the last stands for the later ones too. */
    LoopIteration peaks[MOST_PEAKS];
    size_t peak_count;
} LoopLatency;

void loop_latency_start(uv_loop_t *loop);
/* The loop must turn again. */
void loop_latency_stop(void);
const LoopLatency *loop_latency(void);
/* Whether the present turn has taken SLOW_ITERATION already, so that what can wait for another should. */
bool loop_turn_is_slow(void);

typedef struct {
    const char *doing;
    int64_t began_ns;
} LoopActivity;
LoopActivity loop_activity_begin(const char *doing);
void loop_activity_end(const LoopActivity *part);
/* Names what the rest of the block does, with a text that lasts for ever. */
#define LOOP_ACTIVITY(doing) CLEANUP(loop_activity_end) LoopActivity loop_activity_ = loop_activity_begin(doing)
