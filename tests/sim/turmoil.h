/* What the simulator's stories share: chance, and a leader to which things happen. */
#pragma once

#include "sim/sim.h"
#include "state/snapshot.h"

typedef struct {
    World *world;
    void *checker;
    void (*at_rest)(void *checker);
    const Plan *plan; /* the leader's, while it is out */
    Plan *stray;      /* an earlier leader's, which may yet reach the log */
    Snapshot *pinned;
    bool is_batch;    /* most jobs are, with pipelines, gangs and caps, and quotas have guarantees */
    bool has_volumes; /* most groups ask for dynamic ones, which come and go */
    int variety;      /* in percent: some worlds have plain jobs that crowd each other, and some have every feature */
} Chaos;

typedef struct {
    void (*happen)(Chaos *chaos);
    int weight;
} Happening;

int64_t roll(Chaos *chaos, int64_t limit);
bool chance(Chaos *chaos, int percent);
/* NULL if the table is empty. */
void *any_row(Chaos *chaos, Table table);
/* Has one of them happen. */
void step(Chaos *chaos, const Happening *happenings, size_t count);

void pass_time(Chaos *chaos);
void collect(Chaos *chaos);
void change_leader(Chaos *chaos);
void deliver_stray(Chaos *chaos);
void take_snapshot(Chaos *chaos);
void audit(Chaos *chaos);
/* The leader makes a plan, or the one that is out meets its fate. */
void lead(Chaos *chaos);
/* Leads until there is nothing to do, and checks the state. */
/* In half of the runs, makes time slices so short that small jobs are treated as huge ones are. */
void vary_slices(Chaos *chaos);
void catch_up(Chaos *chaos);
/* The last audit and the replay of the log. Frees what the story has gathered. */
void close_books(Chaos *chaos);
