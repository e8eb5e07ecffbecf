/* An evaluation's field tables. */
#include "model/cluster/eval.h"

#include "model/record/record_json.h"

const char *const eval_status_names[] = {"pending", "blocked", "complete", "canceled", "pending", NULL};
const char *const eval_trigger_names[] = {"job-register",
                                          "job-deregister",
                                          "periodic-job",
                                          "job-scaling",
                                          "alloc-stop",
                                          "node-update",
                                          "alloc-failure",
                                          "preemption",
                                          "queued-allocs",
                                          "alloc-reschedule",
                                          "deployment-watcher",
                                          "node-drain",
                                          NULL};

static void write_wait_until(JsonWriter *json, const void *record)
{
    const Eval *eval = record;
    json_write_steady_time(json, eval->wait_until_ns, eval->clock_offset_ns);
}

/* clang-format off */
const Type placement_failure_type = TYPE(PlacementFailure,
    FIELD(PlacementFailure, group, STRING, 1, NULL),
    FIELD(PlacementFailure, nodes_evaluated, INT, 2, "NodesEvaluated"),
    FIELD(PlacementFailure, nodes_filtered, INT, 3, "NodesFiltered"),
    FIELD(PlacementFailure, nodes_in_pool, INT, 4, "NodesInPool"),
    FIELD(PlacementFailure, nodes_exhausted, INT, 5, "NodesExhausted"),
    FIELD(PlacementFailure, nodes_available, INT_MAP, 6, "NodesAvailable"),
    FIELD(PlacementFailure, constraint_filtered, INT_MAP, 7, "ConstraintFiltered"),
    FIELD(PlacementFailure, dimension_exhausted, INT_MAP, 8, "DimensionExhausted"),
    FIELD(PlacementFailure, quota_exhausted, STRINGS, 9, "QuotaExhausted"),
    FIELD(PlacementFailure, further_failures, INT, 10, "CoalescedFailures"));

const Type eval_type = TYPE(Eval,
    FIELD(Eval, id, ID, 1, "ID", .flags = FIELD_REQUIRED),
    FIELD(Eval, namespace_name, STRING, 2, "Namespace"),
    FIELD(Eval, job_id, STRING, 3, "JobID"),
    FIELD(Eval, kind, ENUM, 4, "Type", .names = job_kind_names),
    FIELD(Eval, trigger, ENUM, 5, "TriggeredBy", .names = eval_trigger_names),
    FIELD(Eval, status, ENUM, 6, "Status", .names = eval_status_names),
    FIELD(Eval, priority, INT, 7, "Priority"),
    FIELD(Eval, job_revision, INT, 8, "JobModifyIndex"),
    FIELD(Eval, blocked, ID, 9, "BlockedEval"),
    FIELD(Eval, previous, ID, 10, "PreviousEval"),
    FIELD(Eval, failures, MAP, 11, "FailedTGAllocs", .type = &placement_failure_type),
    FIELD(Eval, queued, INT_MAP, 12, "QueuedAllocations"),
    FIELD(Eval, quota_reached, STRING, 13, "QuotaLimitReached"),
    FIELD(Eval, create_time_ns, INT, 14, "CreateTime"),
    FIELD(Eval, modify_time_ns, INT, 15, "ModifyTime"),
    FIELD(Eval, create_index, INT, 16, "CreateIndex"),
    FIELD(Eval, modify_index, INT, 17, "ModifyIndex"),
    FIELD(Eval, no_shutdown_delay, BOOL, 18, NULL),
    FIELD(Eval, wait_until_ns, TIME, 19, NULL),
    FIELD(Eval, clock_offset_ns, INT, 21, NULL, .since = 2),
    COMPUTED("WaitUntil", write_wait_until),
    FIELD(Eval, deployment, ID, 20, "DeploymentID"));
/* clang-format on */

Eval *eval_new(Id id, const Job *job, EvalTrigger trigger)
{
    Eval *eval = record_new(&eval_type);
    eval->id = id;
    eval->namespace_name = xstrdup(job->namespace_name);
    eval->job_id = xstrdup(job->id);
    eval->kind = job->kind;
    eval->trigger = (uint8_t)trigger;
    eval->priority = job->priority;
    eval->job_revision = job->revision;
    return eval;
}
