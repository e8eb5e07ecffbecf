/* The simulator's parts. */
#pragma once

#include "sim/world.h"

/* Says what went wrong and which seed replays it, and ends the program. */
_Noreturn void sim_fail(const char *format, ...) PRINTF_LIKE(1, 2);
/* Prints a line of the story under --verbose. */
void sim_trace(const char *format, ...) PRINTF_LIKE(1, 2);

/* checker.c: watches every row that changes, and keeps its own account of each unit of work. */
typedef struct Checker Checker;
Checker *checker_new(World *world);
void checker_free(Checker *checker);
/* For a moment at which the leader says that it has nothing to do. */
void checker_at_rest(void *checker);
/* Call it just before StopChildren is applied. */
void checker_note_cancel(Checker *checker, const StopChildren *command);
/* And this before a job is made to reschedule. */
void checker_note_resume(Checker *checker, const Job *job);
/* And this as a claim is deleted. */
void checker_note_unstuck(Checker *checker, const VolumeClaim *claim);

/* steward.c: the same for deployments, drains and nodes that are cut off. In a `calm` world nothing fails, so a service
 * has no excuse for being short of more than its blocks allow. */
typedef struct Steward Steward;
Steward *steward_new(World *world, bool calm);
void steward_free(Steward *steward);
void steward_at_rest(void *steward);

/* naive.c: what fits, worked out the slow way from the rows alone. It calls nothing in model's needs or usage, in
 * the state's indexes, or in the scheduler. It knows the kinds of constraint that the simulator's jobs have. */
bool naive_is_batch(const Job *job);
bool naive_is_per_node(const Job *job);
bool naive_is_live(const Alloc *alloc);
bool naive_same_job(const Job *a, const Job *b);
bool naive_meets_constraints(const Job *job, const Group *group, const Node *node, bool running);
/* These count one more allocation of `group` unless it is NULL, and leave out `gone` unless it is NULL. */
bool naive_keeps_distinct(const State *state, const Job *job, const Group *group, const Node *node, const Alloc *gone,
                          const Allocs *finished);
/* NULL if it fits, and otherwise what is over-committed. Allocations of priority up to `evicts` are left out, and
 * with them those that are stopping. */
const char *naive_overflow(const State *state, const Node *node, const Job *job, const Group *group, const Alloc *gone,
                           int64_t evicts);
/* Judges only what `group` asks for: with so many `more` of it and without `gone`; or with no more, without what `gone`
 * awaits. */
bool naive_within_quota(const State *state, const Job *job, const Group *group, int64_t more, const Alloc *gone);

/* work.c: fails if a turn of the loop does more than its bound. */
enum {
    TURN_BLOCKS = 25000000
};
typedef struct {
    const char *doing;
    int64_t blocks;
} Turn;
Turn turn_begin(const char *doing);
void turn_end(const Turn *turn);
/* The rest of the block is one turn. */
#define TURN(doing) CLEANUP(turn_end) Turn turn_ = turn_begin(doing)
const Plan *counted_next_plan(World *world);
void work_set_bound(int64_t most);
int64_t work_longest_turn(void);

/* One run each, from a seed. */
void run_chaos(uint64_t seed);
void run_batch(uint64_t seed);
void run_volumes(uint64_t seed);
void run_services(uint64_t seed);
void run_stream(uint64_t seed);
void run_contention(uint64_t seed);
void run_sizes(uint64_t seed);
/* Replays the log, whole and from a snapshot, and compares. */
void check_replay(const World *world, const Buf *snapshot);
/* Fails if it awaits the quota of an allocation that has ended, or has not waited for one that gave it its quota. */
void naive_check_awaited(const State *state, const Alloc *alloc);
/* Whether it awaits an allocation that counts against the same quota. */
bool naive_has_lender(const State *state, const Alloc *alloc);
