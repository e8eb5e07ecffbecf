/* Finds the mistakes in a job's templates before they reach a node. */
#include "lang/template/syntax.h"

static Error *check(const Template *block, Span text, bool takes_any_function)
{
    AUTO_RUN Run run = {.block = block, .takes_any_function = takes_any_function};
    parse(&run, text);
    return TAKE(run.error);
}

Error *template_check(const Template *block, const char *text, size_t size)
{
    return check(block, (Span){text, size}, false);
}

static void check_block(const Job *job, const Group *group, const Task *task, const Template *block, bool at_submit,
                        JobProblems *problems)
{
    AUTO_ERROR Error *any = check(block, span_of(block->data), false);
    if (!any)
        return;
    AUTO_ERROR Error *grave = at_submit ? check(block, span_of(block->data), true) : NULL;
    vec_push(problems, (JobProblem){
                           .is_warning = at_submit && !grave,
                           .where = xasprintf("group \"%s\", task \"%s\", template \"%s\"", text_or_empty(group->name),
                                              text_or_empty(task->name), text_or_empty(block->destination)),
                           .message = xstrdup((grave ?: any)->message),
                           .records = {job, group, task, block},
                           .fields = {record_field_at(job, &job->groups), record_field_at(group, &group->tasks),
                                      record_field_at(task, &task->templates), record_field_at(block, &block->data)},
                           .depth = 4,
                       });
}

static void check_job(const Job *job, bool at_submit, JobProblems *problems)
{
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks)
            VEC_EACH (block, &task->templates)
                check_block(job, group, task, block, at_submit, problems);
}

void template_find_problems(const Job *job, JobProblems *problems)
{
    check_job(job, false, problems);
}

void template_find_problems_at_submit(const Job *job, JobProblems *problems)
{
    check_job(job, true, problems);
}
