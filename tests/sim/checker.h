/* What checker.c and batch_checker.c share. */
#pragma once

#include "sim/sim.h"

/* One number of a group, or for a job on every node, one node. */
typedef struct {
    Alloc *last;
    int64_t attempts; /* reschedules that led to `last` */
    bool rescheduled; /* `last` failed, and was replaced for that */
} Unit;

struct Checker {
    World *world;
    Hash units, fresh_since; /* the latter by job: the revision before which ended work does not count */
    Allocs placed;           /* by the command being applied */
    int64_t last_rack_change;

    Hash unmet;     /* by "NAMESPACE JOB": Strings, the jobs in its `after` that were unfinished when it came */
    Hash cancelled; /* likewise: the Job of each child that was cancelled and is not yet stopped */
    Allocs evicted; /* by the command being applied*/

    Hash stuck; /* by instance: the Volume that it sticks to */
};

char *job_key(const Job *job);
Unit *unit_of(Checker *checker, const Job *job, const Group *group, int64_t number, Id node_id);
bool has_finished(const Checker *checker, const Unit *unit);
bool has_failed(const Checker *checker, const Unit *unit);
/* When a unit whose last allocation failed is due again. The simulator's delays are constant. */
int64_t retry_time(const Unit *unit, const JobRow *row);
/* Whether the node takes work, suits the group, and is not kept from it by a reservation. */
bool is_open_to(Checker *checker, const Job *job, const Group *group, const Node *node);
bool keeps_distinct(Checker *checker, const Job *job, const Group *group, const Node *node, const Alloc *gone);

/* history_checker.c */
void history_check_end(const State *state, const Alloc *ended);
void history_check_at_rest(const State *state);

/* volume_checker.c */
bool volumes_suit(const Checker *checker, const Job *job, const Group *group, const Node *node);
/* For one more allocation, with that number, once `gone` has left. */
bool volumes_allow(const Checker *checker, const Job *job, const Group *group, int64_t number, const Node *node,
                   const Alloc *gone);
void volumes_check_placement(Checker *checker, const Alloc *alloc, const Node *node);
void volumes_changed(Checker *checker, const Change *change);
void volume_checker_free(Checker *checker);

/* batch_checker.c */
void batch_job_changed(Checker *checker, const Job *before, const Job *after);
void batch_check_command(Checker *checker);
bool batch_gang_is_unfinished(Checker *checker, const Alloc *member);
/* At rest. */
bool batch_waits_for_step(Checker *checker, const Job *job, const Group *group);
bool batch_is_held(Checker *checker, const JobRow *row, const Group *group);
/* Returns whether its work is undone. */
bool batch_check_gang(Checker *checker, const JobRow *row, const Group *group, bool is_held);
/* For a unit that waits. */
void batch_check_guarantee(Checker *checker, const Job *job, const Group *group, const Node *node);
/* Whether the group's next allocation, or all of its gang, is within a guarantee, and `other` has none. */
bool batch_outranks_borrower(const Checker *checker, const Job *job, const Group *group, const Job *other);
bool batch_has_guarantees(const State *state);
void batch_check_cancelled(const Checker *checker);
void batch_checker_free(Checker *checker);
