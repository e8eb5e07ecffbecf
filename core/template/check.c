/* Finds the mistakes in a job's templates before they reach a node. */
#include "template/syntax.h"

Error *template_check(const Template *block, const char *text, size_t size)
{
    AUTO_RUN Run run = {.block = block};
    parse(&run, (Span){text, size});
    return TAKE(run.error);
}

static void check_block(const Job *job, const Group *group, const Task *task, const Template *block,
                        JobProblems *problems)
{
    AUTO_ERROR Error *error = block->data ? template_check(block, block->data, strlen(block->data)) : NULL;
    if (!error)
        return;
    vec_push(problems, (JobProblem){
                           .where = xasprintf("group \"%s\", task \"%s\", template \"%s\"", text_or_empty(group->name),
                                              text_or_empty(task->name), text_or_empty(block->destination)),
                           .message = xstrdup(error->message),
                           .records = {job, group, task, block},
                           .fields = {record_field_at(job, &job->groups), record_field_at(group, &group->tasks),
                                      record_field_at(task, &task->templates), record_field_at(block, &block->data)},
                           .depth = 4,
                       });
}

void template_find_problems(const Job *job, JobProblems *problems)
{
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks)
            VEC_EACH (block, &task->templates)
                check_block(job, group, task, block, problems);
}
