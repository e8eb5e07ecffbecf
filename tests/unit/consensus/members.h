/* Three voters on one loop. Their folders are set up with libraft itself, so that all three vote from the start. */
#pragma once

#include <stdatomic.h>

#include "server/raft/internal.h"
#include "support/loop.h"

/* The state is a sum of one-byte commands. */
typedef struct {
    char folder[32];
    char *address;
    Consensus *log;
    int64_t sum;
    int restores;
    bool leading, pinned;
    atomic_bool hold_encoder;
} Member;

extern Member members[3];
extern int answers, refusals; /* that `answered` has had */

void start(Member *member, int64_t threshold);
void stop(Member *member);
void stopped(void *member);
/* Runs the loop until there is one. */
Member *leader(void);
void answered(void *context, Error *error, uint64_t index, void *result);
/* A busy machine may cost a leader its term at any time, so this counts what was applied, not what was sent. */
void raise_sum_to(int64_t sum);
bool all_have(int64_t sum);

int set_up(void **state);
int tear_down(void **state);
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
