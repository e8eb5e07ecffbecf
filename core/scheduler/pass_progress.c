/* Carries a job's failed searches from one plan to the next. */
#include "scheduler/eval_pass.h"

static void group_progress_free(GroupProgress *group)
{
    if (group->placement_class)
        group->placement_class->users--;
    free(group->refusal);
    record_unref(group->failure);
}

void pass_progress_free(PassProgress *progress)
{
    for (size_t at = 0; at < progress->groups.count; at++)
        group_progress_free(&progress->groups.items[at]);
    vec_free(&progress->groups);
    *progress = (PassProgress){0};
}

void pass_progress_check(PassProgress *progress, const State *state, const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    if (!job || job->revision != progress->revision || state->table_index[TABLE_CLUSTER] != progress->cluster_index)
        pass_progress_free(progress);
}

static OrchVerdict *copy_verdict(const OrchVerdict *verdict)
{
    return verdict ? xmemdup(verdict, sizeof *verdict) : NULL;
}

static GroupProgress progress_of(const GroupPass *group, bool keeps_search)
{
    GroupProgress made = {group->placement_class, .revision = group->job->revision, .position = group->position};
    if (made.placement_class)
        made.placement_class->users++;
    made.unplaced = MAX(group->unplaced, group->tried_earlier);
    made.searched = keeps_search && (made.unplaced || group->waiting);
    if (made.searched) {
        made.out_of_room = group->out_of_room;
        made.brings_room = group->brings_room;
        made.refusal = copy_verdict(group->refusal);
        made.failure = record_ref(group->failure);
    }
    return made;
}

bool pass_progress_record(PassProgress *progress, const EvalPass *pass)
{
    if (!pass->groups.count)
        return false;
    const State *state = pass->plan_context->state;
    bool was_costly = 2 * pass->futile_effort >= scheduler_slice_effort(pass->plan_context->scheduler);
    bool keeps_searches = pass->reconciled && (progress->index || was_costly || pass->tried_all);
    PassProgress next = {pass->job->revision, state->table_index[TABLE_CLUSTER], pass->groups_filtered,
                         .index = keeps_searches && !progress->index ? state->index : progress->index};
    for (size_t at = 0; at < pass->groups.count; at++)
        vec_push(&next.groups, progress_of(&pass->groups.items[at], keeps_searches));
    pass_progress_free(progress);
    *progress = next;
    return keeps_searches;
}

static const GroupProgress *find_progress(const EvalPass *pass, size_t at)
{
    const GroupPass *group = &pass->groups.items[at];
    const GroupProgress *found =
        pass->progress && at < pass->progress->groups.count ? &pass->progress->groups.items[at] : NULL;
    return found && found->revision == group->job->revision && found->position == group->position ? found : NULL;
}

void pass_resume_filtering(EvalPass *pass)
{
    pass->groups_filtered = pass->progress ? pass->progress->groups_filtered : 0;
    for (size_t at = 0; at < pass->groups.count; at++) {
        const GroupProgress *found = find_progress(pass, at);
        pass->groups.items[at].placement_class = found ? found->placement_class : NULL;
    }
}

void pass_resume_placing(EvalPass *pass)
{
    for (size_t at = 0; at < pass->groups.count; at++) {
        GroupPass *group = &pass->groups.items[at];
        const GroupProgress *found = find_progress(pass, at);
        if (!found)
            continue;
        group->placement_class = group->placement_class ? group->placement_class : found->placement_class;
        group->resumed = found->searched;
        group->tried_earlier = found->searched ? found->unplaced : 0;
        group->out_of_room = found->out_of_room;
        group->brings_room = found->brings_room;
        group->refusal = copy_verdict(found->refusal);
        group->failure = record_ref(found->failure);
    }
}
