/* Counts the work of each turn that the leader takes, with no clock and without trusting the scheduler's own count.
 * The simulator's copy of the engine is compiled to call the first function here in every basic block. */
#include <inttypes.h>

#include "sim/sim.h"

static int64_t blocks, most_blocks, bound = TURN_BLOCKS;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming) */
void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void)
{
    blocks++;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming) */

void work_set_bound(int64_t most)
{
    bound = most;
}

int64_t work_longest_turn(void)
{
    return most_blocks;
}

Turn turn_begin(const char *doing)
{
    return (Turn){doing, blocks};
}

void turn_end(const Turn *turn)
{
    int64_t taken = blocks - turn->blocks;
    if (taken > most_blocks)
        sim_trace("the longest turn so far: %s, with %" PRId64 " basic blocks", turn->doing, taken);
    most_blocks = MAX(most_blocks, taken);
    if (taken > bound)
        sim_fail("%s held the loop for %" PRId64 " basic blocks, and the bound is %" PRId64, turn->doing, taken, bound);
}

const Plan *counted_next_plan(World *world)
{
    TURN("planning");
    return broker_next_plan(world->broker, world->now_ns);
}
