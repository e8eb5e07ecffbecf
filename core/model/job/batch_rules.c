/* The rules for pipelines, gangs and caps. */
#include "model/job/job_checker.h"
#include "model/record/record_index.h"

static bool require_batch(Checker *checker, const void *member, bool is_given)
{
    if (is_given && checker->job->kind != JOB_BATCH)
        refuse(checker, member, "is only for jobs of type batch, not %s", job_kind_names[checker->job->kind]);
    return is_given && checker->job->kind == JOB_BATCH;
}

static bool check_after(Checker *checker, const Strings *after)
{
    if (!require_batch(checker, after, after->count))
        return false;
    if (after->count > JOB_MAX_AFTER)
        refuse(checker, after, "may have at most %d names", JOB_MAX_AFTER);
    return after->count <= JOB_MAX_AFTER;
}

typedef enum {
    UNSEEN,
    ON_PATH,
    CLEAR
} Visit;

typedef struct {
    Checker *checker;
    RecordIndex groups;
    uint8_t *visits;
    Ints path;
} Walk;

static void refuse_circle(Walk *walk, int64_t start)
{
    Group *const *groups = walk->checker->job->groups.items;
    AUTO_BUF Buf text = {0};
    VEC_EACH (position, &walk->path)
        if (text.size || position == start)
            buf_printf(&text, "\"%s\" is after ", groups[position]->name);
    refuse(walk->checker, NULL, "its groups wait for each other in a circle: %s\"%s\"", buf_text(&text),
           groups[start]->name);
}

/* Returns false once it has refused a circle. */
static bool walk_from(Walk *walk, int64_t position)
{
    if (position < 0 || walk->visits[position] == CLEAR)
        return true;
    if (walk->visits[position] == ON_PATH) {
        refuse_circle(walk, position);
        return false;
    }
    walk->visits[position] = ON_PATH;
    vec_push(&walk->path, position);
    VEC_EACH (name, &walk->checker->job->groups.items[position]->after)
        if (!walk_from(walk, record_index_position(&walk->groups, name)))
            return false;
    walk->path.count--;
    walk->visits[position] = CLEAR;
    return true;
}

static void check_steps(Checker *checker, const Job *job)
{
    Walk walk = {checker, {.list = &job->groups}, .visits = xcalloc(job->groups.count, 1)};
    VEC_EACH (group, &job->groups) {
        checker_enter(checker, &job->groups, group);
        for (size_t at = check_after(checker, &group->after) ? 0 : group->after.count; at < group->after.count; at++)
            if (!record_index_find(&walk.groups, group->after.items[at]))
                refuse(checker, &group->after, "names \"%s\", which is no group of the job", group->after.items[at]);
        checker_leave(checker);
    }
    for (size_t at = 0; at < job->groups.count && walk_from(&walk, (int64_t)at); at++)
        continue;
    record_index_free(&walk.groups);
    vec_free(&walk.path);
    free(walk.visits);
}

static void check_job(Checker *checker, const void *record)
{
    const Job *job = record;
    if (check_after(checker, &job->after) && strings_contain(&job->after, text_or_empty(job->id)))
        refuse(checker, &job->after, "names the job itself");
    check_steps(checker, job);
}

static void check_group(Checker *checker, const void *record)
{
    const Group *group = record;
    if (require_range(checker, &group->max_running, 0, INT64_MAX))
        require_batch(checker, &group->max_running, group->max_running);
    if (!require_batch(checker, &group->gang, group->gang))
        return;
    if (group->count > JOB_MAX_GANG_SIZE)
        refuse(checker, &group->count, "may be at most %d in a gang", JOB_MAX_GANG_SIZE);
    if (group->max_running)
        refuse(checker, &group->max_running, "cannot be set in a gang, whose members all run at once");
    if (group->disconnect && group->disconnect->lost_after_ns)
        refuse(checker, &group->disconnect,
               "cannot have lost_after in a gang, which fails as soon as a member is lost");
}

static void check_parameterized(Checker *checker, const void *record)
{
    const Parameterized *parameterized = record;
    if (require_range(checker, &parameterized->max_running, 0, INT64_MAX))
        require_batch(checker, &parameterized->max_running, parameterized->max_running);
}

const RecordRules batch_rules[] = {
    {&job_type, check_job},
    {&group_type, check_group},
    {&parameterized_type, check_parameterized},
    {0},
};
