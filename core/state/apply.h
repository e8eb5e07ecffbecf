/* One function for each command. Private to this folder. Each may change and keep the records in its command,
 * and returns a refusal only before it has changed the state.
 *
 * What they decide must follow from the rows. A restore renews the entries' indexes and the order of their lists. */
#pragma once

#include "state/command.h"
#include "state/rows.h"

/* clang-format off */
#define DECLARE_APPLY(member, number, Struct, table, apply, ...) \
    Error *apply(State *state, Struct *command, Outcome *outcome);
/* clang-format on */
COMMAND_TABLE(DECLARE_APPLY)

/* Stamps an evaluation with this command's time and index, and stores it. Takes over the reference. */
void put_eval(State *state, Eval *eval);
/* Gives a user's request its evaluation. */
void request_eval(State *state, const Job *job, Id id, EvalTrigger trigger, Outcome *outcome);
/* A stamped clone whose `history` may be changed too, for a change that the client must hear of. */
Alloc *alloc_edit(const State *state, const Alloc *alloc);
/* For an allocation that has just ended: lets the one that awaits its quota go to its node, unless that awaits others
 * too. */
void release_successor(State *state, Id alloc_id);
/* Does nothing to one that was told to stop before. */
void alloc_set_desired(Alloc *edited, DesiredStatus desired, StopReason reason);
/* Sets the CreateIndex and ModifyIndex of a row that replaces `present`, which may be NULL, and returns it. */
void *row_stamped(const State *state, void *row, const void *present);
void ensure_pool(State *state, const char *name, const char *description);
/* `row` is NULL for a new job. Fills in the options' index and time. */
void add_job_version(State *state, const JobRow *row, Job *job, VersionOptions options, Outcome *outcome);
void add_stopped_version(State *state, const JobEntry *entry, int64_t versions_kept, Outcome *outcome);
/* Ends the node's drain, if it has one and nothing is left to move. */
void finish_drain(State *state, Id node_id);

/* Gives a node that registers its dynamic volumes. */
void node_offer_volumes(const State *state, Node *node);
/* For a new allocation: ties its instance to the sticky volumes that it has got. */
void claim_volumes(State *state, const Alloc *alloc);
/* With its claims. */
void remove_job(State *state, const JobRow *row);

/* Stamps and stores it. Takes over the reference. */
void put_deployment(State *state, Deployment *deployment);
/* Counts a change that is about to be made to an allocation (`before` is NULL for a new one). If that concerns its
 * deployment, `*edited` is a clone of it from then on, for the caller to put. */
void deployment_count(const State *state, Deployment **edited, const Alloc *before, const Alloc *after);
/* Stores an allocation, whose reference it takes over, and counts the change. */
void put_counted_alloc(State *state, const Alloc *before, Alloc *after);
/* Does nothing unless the job has one that is active. `entry` may be NULL. */
void deployment_cancel(State *state, const JobEntry *entry, const char *description);
void deployment_take_verdict(State *state, const JobEntry *entry, RolloutVerdict verdict, Outcome *outcome);
