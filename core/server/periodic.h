/* Decides when periodic jobs launch. The next launch follows from the job's row, so a new leader carries on, and makes
 * up once for however many launches were missed. It is given the wall clock's time, and reads none. */
#pragma once

#include "state/command.h"

typedef struct Periodics Periodics;

/* Watches the state. If that has many jobs, it leaves most of them for periodics_launch to read. */
Periodics *periodics_new(State *state, Random random);
void periodics_free(Periodics *periodics);

/* When the next launch is due, or NEVER; 0 while jobs remain to be read. */
int64_t periodics_next_time(const Periodics *periodics);
/* The command for a launch that is due, or NULL. The job is not due again until that command has been applied.
 * While jobs remain to be read, each call reads some more and launches nothing. */
LaunchChild *periodics_launch(Periodics *periodics, int64_t now_ns);

/* The command that launches a child named for this time, whatever the clock and prohibit_overlap say. */
LaunchChild *periodic_child(const Job *parent, int64_t time_ns, Id eval_id);
