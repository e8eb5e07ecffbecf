/* One function for each command. Private to this folder. Each may change and keep the records in its command,
 * and returns a refusal only before it has changed the state.
 *
 * What they decide must follow from the rows. A restore renews the entries' indexes and the order of their lists. */
#pragma once

#include "state/command.h"
#include "state/rows.h"

Error *apply_initialize(State *state, Cluster *cluster);
Error *apply_edit_row(State *state, EditRow *edit, Outcome *outcome);
Error *apply_register_job(State *state, RegisterJob *command, Outcome *outcome);
Error *apply_stop_job(State *state, const StopJob *command, Outcome *outcome);
Error *apply_scale_job(State *state, ScaleJob *command, Outcome *outcome);
Error *apply_evaluate_job(State *state, const EvaluateJob *command, Outcome *outcome);
Error *apply_launch_child(State *state, const LaunchChild *command, Outcome *outcome);
Error *apply_stop_alloc(State *state, const StopAlloc *command, Outcome *outcome);
Error *apply_report_allocs(State *state, const ReportAllocs *command);
Error *apply_withdraw_service(State *state, const WithdrawService *command);
Error *apply_register_node(State *state, Node *node);
Error *apply_update_nodes(State *state, const UpdateNodes *command);
Error *apply_plan(State *state, Plan *plan, Outcome *outcome);
Error *apply_set_members(State *state, const SetMembers *command);
Error *apply_restore(State *state, const Restore *command, Outcome *outcome);
Error *apply_collect(State *state, const Collect *command);

/* Stamps an evaluation with this command's time and index, and stores it. Takes over the reference. */
void put_eval(State *state, Eval *eval);
/* Gives a user's request its evaluation. */
void request_eval(State *state, const Job *job, Id id, EvalTrigger trigger, Outcome *outcome);
/* A stamped clone whose `history` may be changed too, for a change that the client must hear of. */
Alloc *alloc_edit(const State *state, const Alloc *alloc);
/* Does nothing to one that was told to stop before. */
void alloc_set_desired(Alloc *edited, DesiredStatus desired, StopReason reason);
void ensure_pool(State *state, const char *name, const char *description);
