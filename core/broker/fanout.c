/* One change can concern a hundred thousand jobs. This makes them ready over several turns of the loop. */
#include "broker/index.h"
#include "state/batch.h"

enum {
    JOB_EFFORT = 20
};

void fanout_begin(Broker *broker, const JobEntry *job, bool of_children)
{
    broker->audited_index = 0;
    /* The changes of one command to one job come together. */
    Fanout *last = broker->fanouts.count ? &vec_last(&broker->fanouts) : NULL;
    if (last && last->of_children == of_children && text_equal(last->id, job->id) &&
        text_equal(last->namespace_name, job->namespace_name))
        text_set(&last->next_id, NULL);
    else
        vec_push(&broker->fanouts,
                 (Fanout){xstrdup(job->namespace_name), xstrdup(job->id), .of_children = of_children});
}

static void drop_last(Broker *broker)
{
    Fanout fanout = vec_pop(&broker->fanouts);
    free(fanout.namespace_name);
    free(fanout.id);
    free(fanout.next_id);
}

static JobEntry *first_of(const Broker *broker, const Fanout *fanout, const JobEntry *job, TreeCursor *cursor)
{
    if (fanout->of_children)
        return children_first(broker->state, job, fanout->next_id, cursor);
    return tree_seek(&job->dependents, &(JobEntry){fanout->namespace_name, .id = fanout->next_id}, cursor);
}

int64_t fanouts_continue(Broker *broker)
{
    int64_t effort = 0, last_effort = scheduler_slice_effort(&broker->scheduler) / 2;
    while (broker->fanouts.count && effort <= last_effort) {
        Fanout *fanout = &vec_last(&broker->fanouts);
        const JobEntry *job = state_job_entry(broker->state, fanout->namespace_name, fanout->id);
        TreeCursor cursor;
        JobEntry *each = job ? first_of(broker, fanout, job, &cursor) : NULL;
        for (; each && effort <= last_effort; effort += JOB_EFFORT) {
            if (!fanout->of_children || job_entry_is_cancelled(each))
                enqueue_job(broker, each);
            each = fanout->of_children ? children_next(job, &cursor) : tree_next(&cursor);
        }
        if (each)
            text_set(&fanout->next_id, each->id);
        else
            drop_last(broker);
    }
    return effort;
}

void fanouts_free(Broker *broker)
{
    while (broker->fanouts.count)
        drop_last(broker);
    vec_free(&broker->fanouts);
}
