/* The field tables of the log's commands. */
#include "state/command.h"

#include "model/record/record_wire.h"
#include "state/acl.h"

static const char *const step_action_names[] = {"stop",       "lose",     "update",    "succeed",   "evict", "promote",
                                                "disconnect", "stand by", "reconnect", "reinstate", NULL};
static const char *const verdict_names[] = {"goes on", "promote", "succeed", "too slow", "unhealthy", NULL};
static const char *const steering_names[] = {"promote", "fail", "pause", "resume", "judge", NULL};
static const char *const nodes_action_names[] = {"ready", "down", "eligible", "ineligible", "purged", NULL};
static const char *const stop_reason_texts[] = {
    "the job no longer has a place for it",
    "its job was stopped",
    "a newer version of its job replaces it",
    "its node no longer meets the job's constraints",
    "it failed and was rescheduled",
    "its node is down",
    "a job of higher priority preempted it",
    "an operator stopped it",
    "its node is being drained",
    "the deadline of its node's drain passed",
    "it was a canary, and was not promoted",
    "the allocation that it stood in for is back",
    "it was replaced while its node was cut off",
    "another member of its gang failed",
    "its gang starts again as a whole",
    "it had borrowed room that is guaranteed to another quota",
    "its job is being rebalanced",
    NULL,
};

const char *stop_reason_text(StopReason reason)
{
    return stop_reason_texts[reason];
}

/* clang-format off */
const Type step_type = TYPE(Step,
    FIELD(Step, alloc_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(Step, desired_index, INT, 2, NULL),
    FIELD(Step, ended, BOOL, 3, NULL),
    FIELD(Step, action, ENUM, 4, NULL, .names = step_action_names),
    FIELD(Step, reason, ENUM, 5, NULL, .names = stop_reason_texts, NEW_VALUES({STOP_GANG_FAILED, 2})),
    FIELD(Step, successor, ID, 6, NULL),
    FIELD(Step, hands_over, BOOL, 7, NULL),
    FIELD(Step, deployed, BOOL, 8, NULL),
    FIELD(Step, yields_quota, BOOL, 9, NULL, .since = 2));

const Type plan_part_type = TYPE(PlanPart,
    FIELD(PlanPart, namespace_name, STRING, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(PlanPart, job_id, STRING, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(PlanPart, job_revision, INT, 3, NULL),
    FIELD(PlanPart, steps, LIST, 4, NULL, .type = &step_type),
    FIELD(PlanPart, placements, LIST, 5, NULL, .type = &alloc_type),
    FIELD(PlanPart, eval_id, ID, 6, NULL),
    FIELD(PlanPart, evals, LIST, 7, NULL, .type = &eval_type),
    FIELD(PlanPart, closes, BOOL, 8, NULL),
    FIELD(PlanPart, deployment, RECORD, 9, NULL, .type = &deployment_type),
    FIELD(PlanPart, verdict, ENUM, 10, NULL, .names = verdict_names),
    FIELD(PlanPart, satisfied, STRINGS, 11, NULL, .since = 2),
    FIELD(PlanPart, stops, BOOL, 12, NULL, .since = 2));

const Type plan_type = TYPE(Plan,
    FIELD(Plan, read_index, INT, 1, NULL),
    FIELD(Plan, parts, LIST, 2, NULL, .type = &plan_part_type));

const Type register_job_type = TYPE(RegisterJob,
    FIELD(RegisterJob, job, RECORD, 1, NULL, .flags = FIELD_REQUIRED, .type = &job_type),
    FIELD(RegisterJob, submission, RECORD, 2, NULL, .type = &submission_type),
    FIELD(RegisterJob, enforce_revision, BOOL, 3, NULL),
    FIELD(RegisterJob, revision, INT, 4, NULL),
    FIELD(RegisterJob, preserve_counts, BOOL, 5, NULL),
    FIELD(RegisterJob, versions_kept, INT, 6, NULL),
    FIELD(RegisterJob, submitter, STRING, 8, NULL, .flags = FIELD_ADVISORY, .since = 2),
    FIELD(RegisterJob, eval_id, ID, 7, NULL, .flags = FIELD_REQUIRED));

const Type stop_job_type = TYPE(StopJob,
    FIELD(StopJob, namespace_name, STRING, 1, NULL),
    FIELD(StopJob, job_id, STRING, 2, NULL),
    FIELD(StopJob, purge, BOOL, 3, NULL),
    FIELD(StopJob, no_shutdown_delay, BOOL, 4, NULL),
    FIELD(StopJob, versions_kept, INT, 5, NULL),
    FIELD(StopJob, eval_id, ID, 6, NULL, .flags = FIELD_REQUIRED),
    FIELD(StopJob, revision, INT, 7, NULL, .flags = FIELD_ADVISORY, .since = 2));

const Type rebalance_job_type = TYPE(RebalanceJob,
    FIELD(RebalanceJob, namespace_name, STRING, 1, NULL),
    FIELD(RebalanceJob, job_id, STRING, 2, NULL),
    FIELD(RebalanceJob, alloc_ids, IDS, 3, NULL),
    FIELD(RebalanceJob, eval_id, ID, 4, NULL, .flags = FIELD_REQUIRED));

const Type stop_children_type = TYPE(StopChildren,
    FIELD(StopChildren, namespace_name, STRING, 1, NULL),
    FIELD(StopChildren, parent_id, STRING, 2, NULL),
    FIELD(StopChildren, pending_only, BOOL, 3, NULL));

const Type scale_job_type = TYPE(ScaleJob,
    FIELD(ScaleJob, namespace_name, STRING, 1, NULL),
    FIELD(ScaleJob, job_id, STRING, 2, NULL),
    FIELD(ScaleJob, group, STRING, 3, NULL),
    FIELD(ScaleJob, changes_count, BOOL, 4, NULL),
    FIELD(ScaleJob, event, RECORD, 5, NULL, .flags = FIELD_REQUIRED, .type = &scaling_event_type),
    FIELD(ScaleJob, revision, INT, 6, NULL),
    FIELD(ScaleJob, versions_kept, INT, 7, NULL));

const Type evaluate_job_type = TYPE(EvaluateJob,
    FIELD(EvaluateJob, namespace_name, STRING, 1, NULL),
    FIELD(EvaluateJob, job_id, STRING, 2, NULL),
    FIELD(EvaluateJob, force_reschedule, BOOL, 3, NULL),
    FIELD(EvaluateJob, eval_id, ID, 4, NULL, .flags = FIELD_REQUIRED));

const Type evaluate_node_type = TYPE(EvaluateNode,
    FIELD(EvaluateNode, jobs, LIST, 1, NULL, .type = &evaluate_job_type));

const Type tag_version_type = TYPE(TagVersion,
    FIELD(TagVersion, namespace_name, STRING, 1, NULL),
    FIELD(TagVersion, job_id, STRING, 2, NULL),
    FIELD(TagVersion, version, INT, 3, NULL),
    FIELD(TagVersion, tag, RECORD, 4, NULL, .flags = FIELD_REQUIRED, .type = &version_tag_type),
    FIELD(TagVersion, remove, BOOL, 5, NULL));

const Type launch_child_type = TYPE(LaunchChild,
    FIELD(LaunchChild, namespace_name, STRING, 1, NULL),
    FIELD(LaunchChild, parent_id, STRING, 2, NULL),
    FIELD(LaunchChild, child_id, STRING, 3, NULL, .flags = FIELD_REQUIRED),
    FIELD(LaunchChild, parent_revision, INT, 4, NULL),
    FIELD(LaunchChild, due_ns, INT, 5, NULL),
    FIELD(LaunchChild, dispatches, BOOL, 6, NULL),
    FIELD(LaunchChild, payload, BYTES, 7, NULL),
    FIELD(LaunchChild, meta, STRING_MAP, 8, NULL),
    FIELD(LaunchChild, idempotency_token, STRING, 9, NULL),
    FIELD(LaunchChild, priority, INT, 10, NULL),
    FIELD(LaunchChild, eval_id, ID, 11, NULL, .flags = FIELD_REQUIRED),
    FIELD(LaunchChild, future_launch_ns, INT, 12, NULL, .since = 2),
    FIELD(LaunchChild, submitter, STRING, 14, NULL, .flags = FIELD_ADVISORY, .since = 2),
    FIELD(LaunchChild, after, STRINGS, 13, NULL, .since = 2));

const Type stop_alloc_type = TYPE(StopAlloc,
    FIELD(StopAlloc, alloc_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(StopAlloc, eval_id, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(StopAlloc, no_shutdown_delay, BOOL, 3, NULL));

const Type withdraw_service_type = TYPE(WithdrawService,
    FIELD(WithdrawService, alloc_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(WithdrawService, key, STRING, 2, NULL));

const Type node_report_type = TYPE(NodeReport,
    FIELD(NodeReport, node_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(NodeReport, report, RECORD, 2, NULL, .flags = FIELD_REQUIRED, .type = &alloc_report_type));

const Type report_allocs_type = TYPE(ReportAllocs,
    FIELD(ReportAllocs, reports, LIST, 1, NULL, .type = &node_report_type));

const Type update_nodes_type = TYPE(UpdateNodes,
    FIELD(UpdateNodes, node_ids, IDS, 1, NULL),
    FIELD(UpdateNodes, action, ENUM, 2, NULL, .names = nodes_action_names),
    FIELD(UpdateNodes, shut_out, ID, 3, NULL, .since = 2));

const Type drain_node_type = TYPE(DrainNode,
    FIELD(DrainNode, node_id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(DrainNode, drain, RECORD, 2, NULL, .type = &drain_type),
    FIELD(DrainNode, mark_eligible, BOOL, 3, NULL),
    FIELD(DrainNode, meta, STRING_MAP, 4, NULL),
    FIELD(DrainNode, modify_index, INT, 5, NULL, .flags = FIELD_ADVISORY, .since = 2));

const Type steer_deployment_type = TYPE(SteerDeployment,
    FIELD(SteerDeployment, id, ID, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(SteerDeployment, action, ENUM, 2, NULL, .names = steering_names),
    FIELD(SteerDeployment, groups, STRINGS, 3, NULL),
    FIELD(SteerDeployment, healthy, IDS, 4, NULL),
    FIELD(SteerDeployment, unhealthy, IDS, 5, NULL),
    FIELD(SteerDeployment, eval_id, ID, 6, NULL, .flags = FIELD_REQUIRED));

const Type mark_stable_type = TYPE(MarkStable,
    FIELD(MarkStable, namespace_name, STRING, 1, NULL),
    FIELD(MarkStable, job_id, STRING, 2, NULL),
    FIELD(MarkStable, version, INT, 3, NULL),
    FIELD(MarkStable, stable, BOOL, 4, NULL));

const Type job_name_type = TYPE(JobName,
    FIELD(JobName, namespace_name, STRING, 1, NULL),
    FIELD(JobName, job_id, STRING, 2, NULL),
    FIELD(JobName, revision, INT, 3, NULL));

const Type collect_type = TYPE(Collect,
    FIELD(Collect, jobs, LIST, 1, NULL, .type = &job_name_type),
    FIELD(Collect, allocs, IDS, 2, NULL),
    FIELD(Collect, evals, IDS, 3, NULL),
    FIELD(Collect, nodes, IDS, 4, NULL),
    FIELD(Collect, deployments, IDS, 5, NULL));

const Type edit_row_type = TYPE(EditRow,
    FIELD(EditRow, namespace_row, RECORD, 1, NULL, .type = &namespace_type),
    FIELD(EditRow, pool, RECORD, 2, NULL, .type = &node_pool_type),
    FIELD(EditRow, quota, RECORD, 3, NULL, .type = &quota_type),
    FIELD(EditRow, variable, RECORD, 4, NULL, .type = &variable_type),
    FIELD(EditRow, scheduler, RECORD, 5, NULL, .type = &scheduler_settings_type),
    FIELD(EditRow, remove, BOOL, 6, NULL),
    FIELD(EditRow, check_index, BOOL, 7, NULL),
    FIELD(EditRow, index, INT, 8, NULL),
    FIELD(EditRow, autopilot, RECORD, 9, NULL, .type = &autopilot_type),
    FIELD(EditRow, lock_operation, ENUM, 20, NULL, .names = lock_operation_names, .since = 2));

const Type set_members_type = TYPE(SetMembers,
    FIELD(SetMembers, members, LIST, 1, NULL, .type = &member_type),
    FIELD(SetMembers, version, INT, 2, NULL));

const Type restore_type = TYPE(Restore,
    FIELD(Restore, snapshot, BYTES, 1, NULL),
    FIELD(Restore, epoch, ID, 2, NULL, .flags = FIELD_REQUIRED),
    FIELD(Restore, least_index, INT, 3, NULL, .since = 2));

#define COMMAND_FIELD(member, number, Struct, table, apply, ...) \
    , FIELD(Command, member, RECORD, number, NULL, .type = &(table), __VA_ARGS__)

const Type command_type = TYPE(Command,
    FIELD(Command, time_ns, INT, 1, NULL),
    FIELD(Command, clock_offset_ns, INT, 24, NULL, .since = 2)
    COMMAND_TABLE(COMMAND_FIELD));
/* clang-format on */

Command command_of(int64_t time_ns, int64_t clock_offset_ns, const void *action)
{
    Command command = {RECORD_OF(command_type), .time_ns = time_ns, clock_offset_ns};
    if (!action)
        return command;
    TYPE_EACH_FIELD (field, &command_type) {
        if (field->type == record_type(action)) {
            *(const void **)field_in(&command, field) = action;
            return command;
        }
    }
    abort();
}

Error *command_pack(Buf *out, const Command *command, const Cluster *cluster)
{
    cluster = cluster ? cluster : command->initialize;
    int64_t version = cluster ? cluster->version : FIRST_CLUSTER_VERSION;
    Error *refusal =
        cluster && version < CLUSTER_VERSION ? cluster_check_version(cluster, record_version_need(command)) : NULL;
    Command empty = command_of(command->time_ns, command->clock_offset_ns, NULL);
    record_pack_for(out, refusal ? &empty : command, version);
    return refusal;
}

void outcome_free(Outcome *outcome)
{
    error_free(outcome->refusal);
    record_unref(outcome->job);
    record_unref(outcome->row);
    vec_free(&outcome->dropped_parts);
    vec_free(&outcome->rejected_nodes);
    *outcome = (Outcome){0};
}
