/* Keeps a deployment's record: its counts as allocations change, and the verdicts of the scheduler and of operators. */
#include <inttypes.h>

#include "state/apply.h"

void put_deployment(State *state, Deployment *deployment)
{
    deployment->modify_index = state->index;
    deployment->modify_time_ns = state->time_ns;
    if (!deployment->create_index) {
        deployment->create_index = deployment->decided_index = state->index;
        deployment->create_time_ns = state->time_ns;
    }
    state_put(state, TABLE_DEPLOYMENTS, deployment);
}

static void note_progress(const State *state, DeploymentGroup *group)
{
    if (!group->progress_deadline_ns)
        return;
    group->progress_by_ns = saturating_add(state_steady_ns(state), group->progress_deadline_ns);
    group->clock_offset_ns = state_clock_offset_ns(state);
}

void deployment_count(const State *state, Deployment **edited, const Alloc *before, const Alloc *after)
{
    bool joined = !before || before->job_revision != after->job_revision;
    bool judged = after->health != (joined ? HEALTH_UNDECIDED : before->health);
    bool left = !joined && before->health == HEALTH_GOOD && alloc_is_live(before) && !alloc_is_live(after);
    if (!after->deployed || !(joined || judged || left))
        return;
    const Deployment *deployment = *edited ? *edited : state_job_of(state, after)->deployment;
    if (!deployment || deployment->job_revision != after->job_revision ||
        (!deployment_is_active(deployment) && deployment->decided_index < state->index))
        return;
    *edited = *edited ? *edited : record_clone(deployment);
    DeploymentGroup *group = deployment_edit_group(*edited, alloc_group(after)->name, (size_t)after->group);
    if (!group)
        return;
    group->placed += joined;
    if (joined && after->canary)
        vec_push(&group->canaries, after->id);
    if (judged) {
        group->healthy += (after->health == HEALTH_GOOD) - (!joined && before->health == HEALTH_GOOD);
        group->unhealthy += (after->health == HEALTH_BAD) - (!joined && before->health == HEALTH_BAD);
    }
    /* Another attempt at what failed is no progress. What replaces a healthy one gets the whole time. */
    bool retries = !before && alloc_history(after)->reschedules.count && group->progress_by_ns;
    if ((joined && !retries) || (judged && after->health == HEALTH_GOOD) || left)
        note_progress(state, group);
}

void put_counted_alloc(State *state, const Alloc *before, Alloc *after)
{
    Deployment *edited = NULL;
    deployment_count(state, &edited, before, after);
    state_put(state, TABLE_ALLOCS, after);
    if (edited)
        put_deployment(state, edited);
}

/* Takes over the deployment, a clone. */
static void decide(State *state, Deployment *deployment, DeploymentStatus status, const char *description)
{
    deployment->status = (uint8_t)status;
    deployment->decided_index = state->index;
    text_set(&deployment->description, description);
    put_deployment(state, deployment);
}

void deployment_cancel(State *state, const JobEntry *entry, const char *description)
{
    if (entry && deployment_is_active(entry->deployment))
        decide(state, record_clone(entry->deployment), DEPLOYMENT_CANCELLED, description);
}

static void set_stable(State *state, const JobEntry *entry, int64_t version, bool stable)
{
    JobRow *row = record_clone(entry->row);
    for (size_t at = 0; at < row->versions.count; at++) {
        if (row->versions.items[at]->job->version != version)
            continue;
        record_replace(&row->versions.items[at], record_clone(row->versions.items[at]));
        row->versions.items[at]->stable = stable;
    }
    state_put(state, TABLE_JOBS, row);
}

static void fail(State *state, const JobEntry *entry, const char *reason, Outcome *outcome)
{
    bool reverts = false;
    VEC_EACH (group, &entry->deployment->groups)
        reverts = reverts || group->auto_revert;
    const JobVersion *stable = reverts ? job_row_stable_version(entry->row) : NULL;
    AUTO_BUF Buf text = {0};
    buf_printf(&text, "Deployment failed: %s", reason);
    if (reverts && !stable) {
        buf_add_text(&text, "; there is no stable version to go back to");
    } else if (stable && record_same_spec(stable->job, job_entry_job(entry))) {
        buf_printf(&text, "; it stays, since stable version %" PRId64 " is the same", stable->job->version);
        stable = NULL;
    } else if (stable) {
        buf_printf(&text, "; rolling back to job version %" PRId64, stable->job->version);
    }
    decide(state, record_clone(entry->deployment), DEPLOYMENT_FAILED, buf_text(&text));
    if (!stable)
        return;
    AUTO_RECORD Job *again = record_clone(stable->job);
    record_replace(&outcome->row, record_ref(stable->job));
    add_job_version(state, entry->row, again, (VersionOptions){.submission = stable->submission}, outcome);
}

static bool is_chosen(const DeploymentGroup *group, const Strings *names)
{
    return deployment_awaits_promotion(group) && (!names->count || strings_contain(names, group->name));
}

/* No names stand for all groups. */
static void promote(State *state, const Deployment *present, const Strings *names)
{
    Deployment *deployment = record_clone(present);
    VEC_EACH (each, &present->groups) {
        DeploymentGroup *group = is_chosen(each, names) ? deployment_edit_group(deployment, each->name, each_at) : NULL;
        if (group) {
            group->promoted = true;
            note_progress(state, group);
        }
    }
    bool paused = present->status == DEPLOYMENT_PAUSED;
    decide(state, deployment, present->status, paused ? present->description : deployment_running_text(deployment));
}

void deployment_take_verdict(State *state, const JobEntry *entry, RolloutVerdict verdict, Outcome *outcome)
{
    if (verdict == ROLLOUT_PROMOTE) {
        promote(state, entry->deployment, &(Strings){0});
    } else if (verdict == ROLLOUT_SUCCEED) {
        decide(state, record_clone(entry->deployment), DEPLOYMENT_SUCCESSFUL, "Deployment completed successfully");
        set_stable(state, entry, entry->deployment->job_version, true);
    } else {
        fail(state, entry, verdict == ROLLOUT_TOO_SLOW ? "its progress deadline passed" : "an allocation was unhealthy",
             outcome);
    }
}

static Error *check_promotion(const JobEntry *entry, const Strings *names)
{
    const Deployment *deployment = entry->deployment;
    AUTO_RECORD_INDEX RecordIndex groups = {.list = &deployment->groups};
    VEC_EACH (name, names)
        if (!record_index_find(&groups, name))
            return error_new(ERROR_INVALID, "deployment %.8s has no group \"%s\"", ID_TEXT(deployment->id), name);
    AUTO_FREE int64_t *healthy_in = xcalloc(deployment->groups.count, sizeof(int64_t));
    VEC_EACH (alloc, &entry->allocs) {
        bool counts = alloc->canary && alloc->job_revision == deployment->job_revision && alloc_is_live(alloc) &&
                      alloc->health == HEALTH_GOOD;
        int64_t at = counts ? record_index_position(&groups, alloc_group(alloc)->name) : -1;
        if (at >= 0)
            healthy_in[at]++;
    }
    bool any = false;
    VEC_EACH (group, &deployment->groups) {
        if (!is_chosen(group, names))
            continue;
        any = true;
        int64_t healthy = healthy_in[group_at];
        if (healthy < group->desired_canaries)
            return error_new(ERROR_INVALID, "group \"%s\" has %" PRId64 " of %" PRId64 " healthy canaries", group->name,
                             healthy, group->desired_canaries);
    }
    return any ? NULL : error_new(ERROR_INVALID, "deployment %.8s has no canaries to promote", ID_TEXT(deployment->id));
}

static void resume(State *state, const Deployment *present)
{
    Deployment *deployment = record_clone(present);
    VEC_EACH (group, &present->groups)
        if (group->progress_by_ns)
            note_progress(state, deployment_edit_group(deployment, group->name, group_at));
    decide(state, deployment, DEPLOYMENT_RUNNING, deployment_running_text(deployment));
}

static Error *check_members(const State *state, const Deployment *deployment, const Ids *ids)
{
    VEC_EACH (id, ids) {
        const Alloc *alloc = state_alloc(state, id);
        if (!alloc || !alloc->deployed || alloc->job_revision != deployment->job_revision)
            return error_new(ERROR_INVALID, "allocation %s is no part of deployment %.8s", ID_TEXT(id),
                             ID_TEXT(deployment->id));
    }
    return NULL;
}

static void set_health(State *state, const Ids *ids, Health health)
{
    VEC_EACH (id, ids) {
        const Alloc *present = state_alloc(state, id);
        Alloc *alloc = record_clone(present);
        alloc->health = (uint8_t)health;
        alloc->modify_index = state->index;
        alloc->modify_time_ns = state->time_ns;
        put_counted_alloc(state, present, alloc);
    }
}

Error *apply_steer_deployment(State *state, SteerDeployment *command, Outcome *outcome)
{
    const Deployment *deployment = state_deployment(state, command->id);
    if (!deployment)
        return error_new(ERROR_NOT_FOUND, "deployment not found: there is no deployment %s", ID_TEXT(command->id));
    if (!deployment_is_active(deployment))
        return error_new(ERROR_INVALID, "deployment %.8s is over: it is %s", ID_TEXT(command->id),
                         deployment_status_names[deployment->status]);
    const JobEntry *entry = state_job_entry(state, deployment->namespace_name, deployment->job_id);
    switch ((Steering)command->action) {
    case STEER_PROMOTE:
        TRY(check_promotion(entry, &command->groups));
        promote(state, deployment, &command->groups);
        break;
    case STEER_FAIL:
        fail(state, entry, "an operator marked it as failed", outcome);
        break;
    case STEER_PAUSE:
        decide(state, record_clone(deployment), DEPLOYMENT_PAUSED, "Deployment is paused");
        break;
    case STEER_RESUME:
        resume(state, deployment);
        break;
    case STEER_JUDGE:
        TRY(check_members(state, deployment, &command->healthy));
        TRY(check_members(state, deployment, &command->unhealthy));
        set_health(state, &command->healthy, HEALTH_GOOD);
        set_health(state, &command->unhealthy, HEALTH_BAD);
        if (command->unhealthy.count)
            fail(state, entry, "an operator marked an allocation as unhealthy", outcome);
        break;
    }
    request_eval(state, job_entry_job(entry), command->eval_id, TRIGGER_DEPLOYMENT, outcome);
    return NULL;
}

Error *apply_mark_stable(State *state, MarkStable *command, Outcome *outcome)
{
    (void)outcome;
    JobEntry *entry;
    TRY(state_need_job(state, command->namespace_name, command->job_id, &entry));
    if (!job_row_version(entry->row, command->version))
        return error_new(ERROR_NOT_FOUND, "job \"%s\" has no version %" PRId64, entry->id, command->version);
    set_stable(state, entry, command->version, command->stable);
    return NULL;
}
