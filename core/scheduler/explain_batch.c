/* Explains pipelines, caps and gangs. */
#include "scheduler/explain_batch.h"

#include <inttypes.h>

#include "state/batch.h"

static bool conclude(GroupExplanation *out, Verdict verdict, char *summary)
{
    out->verdict = (uint8_t)verdict;
    out->summary = summary;
    return true;
}

static void advise_resuming(GroupExplanation *out, const char *job_id)
{
    vec_push(&out->advice,
             xasprintf("`orch job eval -force-reschedule %s` runs what failed again, and the rest follows.", job_id));
}

static char *describe_awaited_job(const EvalPass *pass, GroupExplanation *out)
{
    const char *id = pass->awaited_job;
    const JobEntry *other = state_job_entry(pass->plan_context->state, pass->job->namespace_name, id);
    const Job *job = job_entry_job(other);
    if (job && (job->kind != JOB_BATCH || job_is_parent(job))) {
        strings_add(&out->advice, "Submit this job without it in `after`.");
        return xasprintf("It comes after job \"%s\", which was replaced by one that cannot be waited for.", id);
    }
    const char *condition = !job                           ? "has been purged"
                            : job->stop                    ? "is stopped"
                            : other->status == JOB_DEAD    ? "has failed"
                            : other->status == JOB_RUNNING ? "is running"
                                                           : "waits too";
    if (!job || job->stop)
        vec_push(&out->advice, xasprintf("Run job \"%s\" again, or submit this one without it in `after`.", id));
    else if (other->status == JOB_DEAD)
        advise_resuming(out, id);
    return xasprintf("It comes after job \"%s\", which %s.", id, condition);
}

static char *describe_awaited_step(const EvalPass *pass, const GroupPass *group, GroupExplanation *out)
{
    const GroupTally *tallies = pass->entry->tallies;
    AUTO_PIPELINE Pipeline pipeline = pipeline_of(pass->job, tallies);
    size_t first = (size_t)group->position;
    for (int64_t earlier; (earlier = pipeline_awaited(&pipeline, first)) >= 0; pass->plan_context->effort += 4)
        first = (size_t)earlier;
    const Group *open = pass->job->groups.items[first];
    Buf text = {0};
    buf_printf(&text, "It comes after group \"%s\"", group->awaited_step->name);
    if (open != group->awaited_step)
        buf_printf(&text, ", and so after \"%s\"", open->name);
    buf_printf(&text, ", of which %" PRId64 " of %" PRId64 " have finished", tallies[first].finished, open->count);
    if (tallies[first].given_up) {
        buf_printf(&text, " and %" PRId64 " failed for good", tallies[first].given_up);
        advise_resuming(out, pass->job->id);
    }
    buf_add_char(&text, '.');
    return buf_take(&text);
}

bool explain_batch_hold(const EvalPass *pass, const GroupPass *group, GroupExplanation *out)
{
    if (pass->awaited_job)
        return conclude(out, VERDICT_AFTER, describe_awaited_job(pass, out));
    if (group->awaited_step)
        return conclude(out, VERDICT_AFTER, describe_awaited_step(pass, group, out));
    return group->group->max_running &&
           conclude(out, VERDICT_CAPPED,
                    xasprintf("%" PRId64 " more %s for a place: its max_running is %" PRId64 ".", group->withheld,
                              group->withheld == 1 ? "waits" : "wait", group->group->max_running));
}

static bool explain_gang(EvalPass *pass, GroupPass *group, GroupExplanation *out)
{
    int64_t size = group->group->count;
    if (pass_place_gang(pass, group, false))
        return false;
    if (group->refusal) {
        return conclude(out, VERDICT_QUOTA,
                        xasprintf("Its quota allows only %" PRId64 " of the gang's %" PRId64 " members now: %s.",
                                  group->gang_fitted, size, group->refusal->reason));
    }
    const Reservation *reserved = &pass->plan_context->scheduler->reservation;
    Reservation possible = pass_find_reservation(pass, (size_t)group->position);
    vec_free(&possible.node_ids);
    if (!possible.placement_class) {
        strings_add(&out->advice, "Add nodes, stop services, or make the gang or its members smaller.");
        return conclude(
            out, VERDICT_NEVER,
            xasprintf("All %" PRId64 " members of the gang would not fit even once all batch work has ended.", size));
    }
    Buf text = {0};
    buf_printf(&text, "There is room for only %" PRId64 " of the gang's %" PRId64 " members.", group->gang_fitted,
               size);
    if (reserved->placement_class == group->placement_class && reserved->job == pass->entry) {
        int64_t left_ns = (reserved->start_ns - pass->plan_context->now_ns + SECOND - 1) / SECOND * SECOND;
        buf_add_text(&text, " Room is reserved for it");
        if (reserved->start_ns && left_ns > 0)
            buf_printf(&text, ", and will be free within %s", duration_format(left_ns).text);
        buf_add_char(&text, '.');
    }
    return conclude(out, VERDICT_FULL, buf_take(&text));
}

bool explain_batch_wait(EvalPass *pass, GroupPass *group, GroupExplanation *out)
{
    if (pass_is_capped(pass, group)) {
        strings_add(&out->advice, "Wait for its turn, or raise max_running in its parent's parameterized block.");
        return conclude(out, VERDICT_CAPPED, xasprintf("It waits for its turn: %s.", group->refusal->reason));
    }
    return group->group->gang && group->requests.count && explain_gang(pass, group, out);
}
