/* Times the turns of the process's one loop, and keeps the slowest. Only for the loop's thread. */
#pragma once

#include <uv.h>

#include "base/units.h"

#define SLOW_TURN (10 * MILLISECOND)
enum {
    SLOWEST_TURNS = 10
};

typedef struct {
    int64_t ended_ns;  /* Unix time */
    int64_t length_ns; /* without the wait for events */
    int64_t cpu_ns;    /* far less if the thread was blocked, or had to wait for a core */
    const char *doing; /* the longest thing that TURN_DOES named, or NULL */
    int64_t doing_ns;
} Turn;

typedef struct {
    int64_t count, slow_count, most_cpu_ns;
    Turn slowest[SLOWEST_TURNS]; /* the slowest first; unused ones are zeroed */
} Turns;

void turns_start(uv_loop_t *loop);
/* The loop must turn again. */
void turns_stop(void);
const Turns *turns_so_far(void);

typedef struct {
    const char *doing;
    int64_t began_ns;
} TurnPart;
TurnPart turn_part_begin(const char *doing);
void turn_part_end(const TurnPart *part);
/* Names what the rest of the block does, with a text that lasts for ever. */
#define TURN_DOES(doing) CLEANUP(turn_part_end) TurnPart turn_part_ = turn_part_begin(doing)
