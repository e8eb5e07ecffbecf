/* Holds pipelines, gangs, caps and guarantees to their promises, from the rows and the checker's own account. */
#include "sim/checker.h"

#define EACH_ALLOC(alloc, checker) TREE_EACH (Alloc, alloc, &(checker)->world->state->tables[TABLE_ALLOCS])

static const Group *group_of(const Alloc *alloc)
{
    return alloc->job->groups.items[alloc->group];
}

static bool is_unended(const Alloc *alloc)
{
    return alloc->status <= CLIENT_RUNNING;
}

static const JobRow *find_row(const Checker *checker, const char *namespace_name, const char *id)
{
    TREE_EACH (JobRow, row, &checker->world->state->tables[TABLE_JOBS])
        if (text_equal(job_row_job(row)->id, id) && text_equal(job_row_job(row)->namespace_name, namespace_name))
            return row;
    return NULL;
}

static Unit *member(Checker *checker, const Job *job, const Group *group, int64_t number)
{
    return unit_of(checker, job, group, number, (Id){{0}});
}

static bool is_finished(Checker *checker, const Job *job, const Group *group)
{
    for (int64_t number = 0; number < group->count; number++)
        if (!has_finished(checker, member(checker, job, group, number)))
            return false;
    return true;
}

bool batch_gang_is_unfinished(Checker *checker, const Alloc *alloc)
{
    return group_of(alloc)->gang && !is_finished(checker, alloc->job, group_of(alloc));
}

bool batch_waits_for_step(Checker *checker, const Job *job, const Group *group)
{
    VEC_EACH (name, &group->after) {
        const Group *earlier = records_find(&job->groups, name);
        if (earlier->count ? !is_finished(checker, job, earlier) : batch_waits_for_step(checker, job, earlier))
            return true;
    }
    return false;
}

static bool has_succeeded(Checker *checker, const char *namespace_name, const char *id)
{
    const Job *job = job_row_job(find_row(checker, namespace_name, id));
    if (!job || job->stop || job->kind != JOB_BATCH || job->periodic || (job->parameterized && !job->dispatched))
        return false;
    VEC_EACH (group, &job->groups)
        if (!is_finished(checker, job, group))
            return false;
    return true;
}

static void free_names(Strings *names)
{
    if (names)
        strings_free(names);
    free(names);
}

void batch_job_changed(Checker *checker, const Job *before, const Job *after)
{
    AUTO_FREE char *key = job_key(after ?: before);
    bool only_scales = before && after && text_equal(before->name, after->name) && before->stop == after->stop;
    if (only_scales)
        return;
    record_unref(hash_remove_text(&checker->cancelled, key));
    free_names(hash_remove_text(&checker->unmet, key));
    if (!after || !after->after.count)
        return;
    Strings *unmet = NEW(Strings);
    VEC_EACH (name, &after->after)
        if (find_row(checker, after->namespace_name, name) && !has_succeeded(checker, after->namespace_name, name))
            strings_add(unmet, name);
    hash_put_text(&checker->unmet, key, unmet);
}

static void note_successes(Checker *checker)
{
    HASH_EACH (slot, &checker->unmet) {
        Strings *names = slot->value;
        AUTO_FREE char *namespace_name = xmemdup(hash_key(slot).bytes, strcspn(hash_key(slot).bytes, " "));
        for (size_t at = names->count; at-- > 0;) {
            if (has_succeeded(checker, namespace_name, names->items[at])) {
                free(names->items[at]);
                vec_remove(names, at);
            }
        }
    }
}

static int64_t count_unended(const Checker *checker, const Job *job, const Group *group, int64_t placed_before)
{
    int64_t count = 0;
    EACH_ALLOC(alloc, checker)
    count += is_unended(alloc) && alloc->create_index < placed_before && naive_same_job(alloc->job, job) &&
             (!group || text_equal(group_of(alloc)->name, group->name));
    return count;
}

static int64_t cap_of(const Checker *checker, const Job *job)
{
    const Job *parent =
        job->dispatched ? job_row_job(find_row(checker, job->namespace_name, job->parent_id)) ?: job : NULL;
    return parent && parent->parameterized ? parent->parameterized->max_running : 0;
}

static bool has_begun(Checker *checker, const Job *job)
{
    VEC_EACH (group, &job->groups)
        for (int64_t number = 0; number < group->count; number++)
            if (has_finished(checker, member(checker, job, group, number)) ||
                has_failed(checker, member(checker, job, group, number)))
                return true;
    return false;
}

/* Those that run, and with `between_steps` those that have begun and will go on. */
static int64_t count_siblings(Checker *checker, const Job *job, bool between_steps)
{
    const State *state = checker->world->state;
    int64_t count = 0;
    TREE_EACH (JobRow, row, &state->tables[TABLE_JOBS]) {
        const Job *other = job_row_job(row);
        if (!text_equal(other->parent_id, job->parent_id) || !text_equal(other->namespace_name, job->namespace_name))
            continue;
        count += count_unended(checker, other, NULL, INT64_MAX) ||
                 (between_steps && has_begun(checker, other) &&
                  state_job_entry(state, other->namespace_name, other->id)->status == JOB_PENDING);
    }
    return count;
}

/* The children of a purged parent each keep their own cap. One with a looser cap may start after `alloc` in its plan.
 */
static int64_t count_looser_starters(const Checker *checker, const Alloc *alloc, int64_t cap)
{
    int64_t count = 0;
    TREE_EACH (JobRow, row, &checker->world->state->tables[TABLE_JOBS]) {
        const Job *other = job_row_job(row);
        if (!text_equal(other->parent_id, alloc->job->parent_id) ||
            !text_equal(other->namespace_name, alloc->job->namespace_name))
            continue;
        count += (cap_of(checker, other) ?: INT64_MAX) > cap && count_unended(checker, other, NULL, INT64_MAX) &&
                 !count_unended(checker, other, NULL, alloc->create_index);
    }
    return count;
}

static void check_gang_is_whole(const Checker *checker, const Alloc *alloc)
{
    const Group *group = group_of(alloc);
    const Gang *gang = alloc->assignment ? alloc->assignment->gang : NULL;
    if (count_unended(checker, alloc->job, group, alloc->create_index))
        sim_fail("job %s: a gang starts beside members of its last attempt", alloc->job->id);
    if (count_unended(checker, alloc->job, group, INT64_MAX) != group->count)
        sim_fail("job %s: a gang is partly placed", alloc->job->id);
    if (!gang || gang->size != group->count)
        sim_fail("job %s: a member does not know its gang", alloc->job->id);
}

static void check_placement(Checker *checker, const Alloc *alloc)
{
    const Job *job = alloc->job;
    const Group *group = group_of(alloc);
    AUTO_FREE char *key = job_key(job);
    const Strings *unmet = hash_get_text(&checker->unmet, key);
    if (unmet && unmet->count)
        sim_fail("job %s runs before job %s has succeeded", job->id, unmet->items[0]);
    if (batch_waits_for_step(checker, job, group))
        sim_fail("job %s: step %s runs early", job->id, group->name);
    if (hash_get_text(&checker->cancelled, key))
        sim_fail("job %s starts though it was cancelled", job->id);
    if (group->max_running && count_unended(checker, job, group, INT64_MAX) > group->max_running)
        sim_fail("job %s: %s passes its max_running", job->id, group->name);
    int64_t cap = cap_of(checker, job);
    bool was_running = false;
    EACH_ALLOC(other, checker)
    was_running |= naive_same_job(other->job, job) && other->create_index < alloc->create_index &&
                   (is_unended(other) || other->ended_index > checker->world->plan_read_index);
    if (cap && !was_running && count_siblings(checker, job, false) - count_looser_starters(checker, alloc, cap) > cap)
        sim_fail("job %s passes its parent's max_running", job->id);
    if (group->gang)
        check_gang_is_whole(checker, alloc);
}

static const Quota *quota_of(const State *state, const Job *job)
{
    const Namespace *row = state_namespace(state, job->namespace_name);
    return row && row->quota ? state_quota(state, row->quota) : NULL;
}

/* The simulator guarantees only CPU. */
static int64_t guaranteed_mhz(const State *state, const Job *job)
{
    const Quota *quota = quota_of(state, job);
    return quota && quota->limits.items[0]->guaranteed ? quota->limits.items[0]->guaranteed->cpu_mhz : 0;
}

static int64_t mhz_of(const Alloc *alloc)
{
    int64_t mhz = group_of(alloc)->tasks.items[0]->resources->cpu_mhz;
    return alloc->assignment && alloc->assignment->cores.count ? alloc->assignment->cores.items[0]->cpu_mhz : mhz;
}

static int64_t live_mhz(const Checker *checker, const Job *job)
{
    const State *state = checker->world->state;
    int64_t mhz = 0;
    EACH_ALLOC(alloc, checker)
    mhz += naive_is_live(alloc) && quota_of(state, alloc->job) == quota_of(state, job) ? mhz_of(alloc) : 0;
    return mhz;
}

static bool is_guaranteed(const Checker *checker, const Job *job, const Group *group)
{
    const Resources *each = group->tasks.items[0]->resources;
    int64_t mhz = guaranteed_mhz(checker->world->state, job);
    return mhz && !each->cores && live_mhz(checker, job) + each->cpu_mhz * (group->gang ? group->count : 1) <= mhz;
}

bool batch_outranks_borrower(const Checker *checker, const Job *job, const Group *group, const Job *other)
{
    return !guaranteed_mhz(checker->world->state, other) && is_guaranteed(checker, job, group);
}

bool batch_has_guarantees(const State *state)
{
    TREE_EACH (Quota, quota, &state->tables[TABLE_QUOTAS])
        if (quota->limits.items[0]->guaranteed)
            return true;
    return false;
}

static void check_eviction(const Checker *checker, const Alloc *victim)
{
    const State *state = checker->world->state;
    const Job *winner = state_alloc(state, victim->history->preempted_by)->job;
    bool outranked = victim->job->priority + 10 <= winner->priority,
         is_own = quota_of(state, winner) == quota_of(state, victim->job);
    if (outranked && is_own)
        return;
    if (!outranked && (!naive_is_batch(victim->job) || !guaranteed_mhz(state, winner) || is_own))
        sim_fail("job %s evicts job %s with neither the priority nor the guarantee", winner->id, victim->job->id);
    /* What has ended or been stopped since the plan was made is no fault of the plan's. */
    int64_t used_mhz = 0;
    EACH_ALLOC(alloc, checker)
    if (quota_of(state, alloc->job) == quota_of(state, victim->job) &&
        (naive_is_live(alloc) || MAX(alloc->desired_index, alloc->ended_index) > checker->world->plan_read_index))
        used_mhz += mhz_of(alloc);
    if (used_mhz <= guaranteed_mhz(state, victim->job))
        sim_fail("job %s is evicted from room that it had not borrowed", victim->job->id);
}

void batch_check_command(Checker *checker)
{
    note_successes(checker);
    VEC_EACH (alloc, &checker->placed)
        check_placement(checker, alloc);
    VEC_EACH (victim, &checker->evicted)
        check_eviction(checker, victim);
}

bool batch_is_held(Checker *checker, const JobRow *row, const Group *group)
{
    const Job *job = job_row_job(row);
    VEC_EACH (name, &row->awaited)
        if (has_succeeded(checker, job->namespace_name, name))
            sim_fail("job %s still waits for job %s, which has succeeded", job->id, name);
    if (row->awaited.count ||
        (group->max_running && count_unended(checker, job, group, INT64_MAX) >= group->max_running))
        return true;
    int64_t cap = cap_of(checker, job);
    return cap && !count_unended(checker, job, NULL, INT64_MAX) &&
           count_siblings(checker, job, !has_begun(checker, job)) >= cap;
}

/* For a group that asks for nothing but CPU, memory and disk. */
static int64_t count_room(Checker *checker, const Job *job, const Group *group)
{
    const Resources *each = group->tasks.items[0]->resources;
    int64_t room = 0;
    TREE_EACH (Node, node, &checker->world->state->tables[TABLE_NODES]) {
        int64_t mhz = node->total.cpu_mhz, mb = node->total.memory_mb - node->reserved.memory_mb,
                disk_mb = node->total.disk_mb;
        EACH_ALLOC(alloc, checker)
        {
            if (!id_equal(alloc->node_id, node->id) || !is_unended(alloc) ||
                (alloc->history && alloc->history->handed_over))
                continue;
            mhz -= mhz_of(alloc);
            mb -= group_of(alloc)->tasks.items[0]->resources->memory_mb;
            disk_mb -= group_of(alloc)->disk->size_mb;
        }
        if (is_open_to(checker, job, group, node))
            room += MAX(MIN(MIN(mhz / each->cpu_mhz, mb / each->memory_mb), disk_mb / group->disk->size_mb), 0);
    }
    return room;
}

bool batch_check_gang(Checker *checker, const JobRow *row, const Group *group, bool is_held)
{
    const Job *job = job_row_job(row);
    int64_t live = 0, finished = 0, due_ns = 0;
    for (int64_t number = 0; number < group->count; number++) {
        const Unit *unit = member(checker, job, group, number);
        live += unit->last && naive_is_live(unit->last);
        finished += has_finished(checker, unit);
        due_ns = MAX(due_ns, has_failed(checker, unit) ? retry_time(unit, row) : 0);
    }
    if (live && live + finished != group->count)
        sim_fail("job %s: part of a gang runs on", job->id);
    if (live + finished == group->count || due_ns == NEVER)
        return false;
    const Resources *each = group->tasks.items[0]->resources;
    bool is_plain = !job->constraints.count && !group->constraints.count && !group->networks.count && !each->cores &&
                    !each->devices.count;
    bool is_due = !is_held && due_ns <= checker->world->now_ns && !count_unended(checker, job, group, INT64_MAX);
    if (is_due && is_plain && naive_within_quota(checker->world->state, job, group, group->count, NULL) &&
        count_room(checker, job, group) >= group->count)
        sim_fail("job %s: a gang waits, but would fit", job->id);
    return true;
}

void batch_check_guarantee(Checker *checker, const Job *job, const Group *group, const Node *node)
{
    const State *state = checker->world->state;
    if (!is_guaranteed(checker, job, group))
        return;
    EACH_ALLOC(alloc, checker)
    {
        if (!id_equal(alloc->node_id, node->id) || !naive_is_live(alloc) || !naive_is_batch(alloc->job) ||
            quota_of(state, alloc->job) == quota_of(state, job) ||
            live_mhz(checker, alloc->job) <= guaranteed_mhz(state, alloc->job))
            continue;
        if (!naive_overflow(state, node, job, group, alloc, 0))
            sim_fail("job %s waits within its guarantee, though job %s has borrowed room on %s", job->id,
                     alloc->job->id, node->name);
    }
}

void checker_note_cancel(Checker *checker, const StopChildren *command)
{
    const State *state = checker->world->state;
    TREE_EACH (JobRow, row, &state->tables[TABLE_JOBS]) {
        const Job *job = job_row_job(row);
        if (!text_equal(job->parent_id, command->parent_id) ||
            !text_equal(job->namespace_name, command->namespace_name))
            continue;
        bool has_started = false;
        VEC_EACH (group, &job->groups)
            for (int64_t number = 0; number < MAX(group->count, 12); number++)
                has_started |= member(checker, job, group, number)->last != NULL;
        AUTO_FREE char *key = job_key(job);
        bool is_over = job->stop || state_job_entry(state, job->namespace_name, job->id)->status == JOB_DEAD;
        if (!is_over && !(command->pending_only && has_started))
            record_unref(hash_put_text(&checker->cancelled, key, record_ref(job)));
    }
}

void checker_note_resume(Checker *checker, const Job *job)
{
    AUTO_FREE char *key = job_key(job);
    record_unref(hash_remove_text(&checker->cancelled, key));
}

void batch_check_cancelled(const Checker *checker)
{
    HASH_EACH (slot, &checker->cancelled) {
        const Job *job = slot->value;
        if (state_job_entry(checker->world->state, job->namespace_name, job->id)->status != JOB_DEAD)
            sim_fail("job %s was cancelled, and is not stopped", job->id);
    }
}

void batch_checker_free(Checker *checker)
{
    HASH_EACH (slot, &checker->unmet)
        free_names(slot->value);
    HASH_EACH (slot, &checker->cancelled)
        record_unref(slot->value);
    hash_free(&checker->unmet);
    hash_free(&checker->cancelled);
}
