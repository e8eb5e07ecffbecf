/* Walks a job, applies the rules of each record, and words the problems. */
#include "model/job/job_checker.h"

const JobLimits job_default_limits = {.max_priority = 100, .max_count = 50000};
const JobLimits job_widest_limits = {.max_priority = 32766};

enum {
    MOST_PROBLEMS = 200, /* of each kind */
    /* Parts of a job are looked for one by one, on the loop, so a far larger job would stall a server. */
    MOST_ENTRIES = 10000,
    MOST_GROUPS = 2000,
    MOST_GROUPS_ON_EVERY_NODE = 200,
    MOST_CRON_LINES = 100,
    MOST_RULES_OF_GROUP = 2000,
    MOST_PLACEMENT_RULES = 100000,
    MOST_RULE_KIB_OF_GROUP = 256,
    MOST_RULE_MIB = 8,
    MOST_COUNTED_FACTS = 16,
};

size_t group_rule_count(const Job *job, const Group *group)
{
    size_t count = job->datacenters.count + job->constraints.count + job->affinities.count + job->spreads.count +
                   group->constraints.count + group->affinities.count + group->spreads.count + group->volumes.count;
    VEC_EACH (task, &group->tasks)
        count += task->constraints.count + task->affinities.count;
    return count;
}

static const void *present_record(const Checker *checker)
{
    return checker->here.records[checker->here.depth - 1];
}

void checker_enter(Checker *checker, const void *member, const void *record)
{
    JobProblem *here = &checker->here;
    assert(here->depth < JOB_MAX_DEPTH);
    here->fields[here->depth - 1] = record_field_at(present_record(checker), member);
    here->records[here->depth++] = record;
}

void checker_leave(Checker *checker)
{
    checker->here.depth--;
}

static const char *field_name(const Field *field)
{
    return field->file ? field->file : field->json;
}

static char *describe_way(const JobProblem *problem)
{
    Buf way = {0};
    for (size_t i = 1; i < problem->depth; i++) {
        const char *label = record_label(problem->records[i]);
        bool is_port = record_type(problem->records[i]) == &port_type;
        buf_printf(&way, "%s%s", i > 1 ? ", " : "", is_port ? "port" : field_name(problem->fields[i - 1]));
        if (!text_is_empty(label))
            buf_printf(&way, " \"%.100s\"", label);
    }
    return buf_take(&way);
}

PRINTF_LIKE(4, 0)
static void report(Checker *checker, bool is_warning, const void *member, const char *format, va_list arguments)
{
    size_t alike = is_warning ? checker->problems->count - checker->error_count : checker->error_count;
    if (alike >= MOST_PROBLEMS)
        return;
    checker->error_count += !is_warning;
    JobProblem problem = checker->here;
    const Field *field = member ? record_field_at(present_record(checker), member) : NULL;
    AUTO_FREE char *cause = xvasprintf(format, arguments);
    problem.fields[problem.depth - 1] = field;
    problem.is_warning = is_warning;
    problem.where = describe_way(&problem);
    if (!field)
        problem.message = TAKE(cause);
    else if (field->flags & FIELD_LABEL && !field->file)
        problem.message = xasprintf("the name %s", cause);
    else
        problem.message = xasprintf("\"%s\"%s%s", field_name(field), *cause == ':' ? "" : " ", cause);
    vec_push(checker->problems, problem);
}

void refuse(Checker *checker, const void *member, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(checker, false, member, format, arguments);
    va_end(arguments);
}

void caution(Checker *checker, const void *member, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(checker, true, member, format, arguments);
    va_end(arguments);
}

void refuse_error(Checker *checker, const void *member, Error *error)
{
    if (error)
        refuse(checker, member, ": %s", error->message);
    error_free(error);
}

bool require_text(Checker *checker, char *const *member)
{
    if (text_is_empty(*member))
        refuse(checker, member, "is missing");
    return !text_is_empty(*member);
}

bool require_range(Checker *checker, const int64_t *member, int64_t lowest, int64_t highest)
{
    if (*member >= lowest && *member <= highest)
        return true;
    const char *side = *member < lowest ? "least" : "most";
    int64_t bound = *member < lowest ? lowest : highest;
    if (record_field_at(present_record(checker), member)->kind == FIELD_DURATION)
        refuse(checker, member, "must be at %s %s, not %s", side, duration_format(bound).text,
               duration_format(*member).text);
    else
        refuse(checker, member, "must be at %s %lld, not %lld", side, (long long)bound, (long long)*member);
    return false;
}

bool require_choice(Checker *checker, char *const *member, const char *choices)
{
    if (text_is_empty(*member))
        return true;
    size_t size = strlen(*member);
    for (const char *at = choices; *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ",");
        if (length == size && memcmp(at, *member, size) == 0)
            return true;
        at += length;
    }
    refuse(checker, member, "must be one of %s, not \"%s\"", choices, *member);
    return false;
}

void require_distinct_labels(Checker *checker, const void *list)
{
    const Records *records = list;
    if (records->count < 2)
        return;
    AUTO_HASH Hash seen = {0};
    VEC_EACH (record, records) {
        if (hash_put_text(&seen, record_label(record), record)) {
            checker_enter(checker, list, record);
            refuse(checker, NULL, "an earlier one has the same name");
            checker_leave(checker);
        }
    }
}

static void apply_rules(Checker *checker, const void *record)
{
    static const RecordRules *const tables[] = {job_rules, batch_rules, task_rules, service_rules};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const RecordRules *rules = tables[i]; rules->type; rules++)
            if (rules->type == record_type(record))
                rules->check(checker, record);
}

static void index_labels(Hash *index, const void *list)
{
    VEC_EACH (record, (const Records *)list)
        hash_put_text(index, record_label(record), record);
}

static void index_ports(Hash *index, const Networks *networks)
{
    hash_free(index);
    VEC_EACH (network, networks) {
        index_labels(index, &network->static_ports);
        index_labels(index, &network->dynamic_ports);
    }
}

static bool check_length(Checker *checker, const void *member, FieldKind kind)
{
    size_t count = kind == FIELD_LIST || kind == FIELD_MAP ? ((const Records *)member)->count
                   : kind == FIELD_STRINGS                 ? ((const Strings *)member)->count
                   : kind == FIELD_STRING_MAP              ? ((const StringMap *)member)->count
                                                           : 0;
    const Job *job = checker->job;
    size_t most_groups = job_is_per_node(job) ? MOST_GROUPS_ON_EVERY_NODE : MOST_GROUPS;
    size_t most = member == &job->groups                             ? most_groups
                  : job->periodic && member == &job->periodic->specs ? MOST_CRON_LINES
                                                                     : MOST_ENTRIES;
    if (count > most)
        refuse(checker, member, "has %zu entries, and the limit is %zu", count, most);
    return count <= most;
}

/* What the placement rules of a job, a group or a task add up to. */
typedef struct {
    size_t bytes, counted_facts;
} RuleSize;

static void measure_rules(RuleSize *size, const Constraints *constraints, const Affinities *affinities)
{
    VEC_EACH (each, constraints) {
        size->bytes += strlen(text_or_empty(each->left)) + strlen(text_or_empty(each->right));
        size->counted_facts += text_equal(each->operand, OPERAND_DISTINCT_PROPERTY);
    }
    VEC_EACH (each, affinities)
        size->bytes += strlen(text_or_empty(each->left)) + strlen(text_or_empty(each->right));
}

static void measure_spreads(RuleSize *size, const Spreads *spreads)
{
    size->counted_facts += spreads->count;
    VEC_EACH (spread, spreads) {
        size->bytes += strlen(text_or_empty(spread->attribute));
        VEC_EACH (target, &spread->targets)
            size->bytes += 1 + strlen(text_or_empty(target->value));
    }
}

/* Each group is placed by its own rules, its tasks' and the job's. */
static void check_placement_rules(Checker *checker, const Job *job)
{
    RuleSize of_job = {0}, largest = {0};
    measure_rules(&of_job, &job->constraints, &job->affinities);
    measure_spreads(&of_job, &job->spreads);
    VEC_EACH (name, &job->datacenters)
        of_job.bytes += strlen(name);
    uint64_t rules = 0, most_rules = 0, bytes = 0;
    VEC_EACH (group, &job->groups) {
        RuleSize size = of_job;
        measure_rules(&size, &group->constraints, &group->affinities);
        measure_spreads(&size, &group->spreads);
        VEC_EACH (task, &group->tasks)
            measure_rules(&size, &task->constraints, &task->affinities);
        largest = (RuleSize){MAX(largest.bytes, size.bytes), MAX(largest.counted_facts, size.counted_facts)};
        size_t count = group_rule_count(job, group);
        most_rules = MAX(most_rules, count);
        rules += count;
        bytes += size.bytes;
    }
    if (most_rules > MOST_RULES_OF_GROUP || rules > MOST_PLACEMENT_RULES)
        refuse(checker, NULL,
               "too many datacenters, constraints, affinities, spreads and volumes: %d may apply to a group, and %d "
               "to all groups together",
               MOST_RULES_OF_GROUP, MOST_PLACEMENT_RULES);
    else if (largest.bytes > MOST_RULE_KIB_OF_GROUP << 10 || bytes > MOST_RULE_MIB << 20)
        refuse(checker, NULL,
               "the datacenters, constraints, affinities and spreads are too long: %d KiB of them may apply to a "
               "group, and %d MiB to all groups together",
               MOST_RULE_KIB_OF_GROUP, MOST_RULE_MIB);
    else if (largest.counted_facts > MOST_COUNTED_FACTS)
        refuse(checker, NULL, "%zu spreads and distinct_property constraints apply to one group, and the limit is %d",
               largest.counted_facts, MOST_COUNTED_FACTS);
}

static void walk(Checker *checker, const void *record)
{
    const Type *type = record_type(record);
    const Group *group = checker->group;
    const Task *task = checker->task;
    TYPE_EACH_FIELD (field, type)
        if (!check_length(checker, field_in(record, field), field->kind))
            return;
    if (type == &group_type) {
        checker->group = record;
        index_ports(&checker->group_ports, &checker->group->networks);
        hash_free(&checker->volumes);
        index_labels(&checker->volumes, &checker->group->volumes);
        hash_free(&checker->tasks);
        index_labels(&checker->tasks, &checker->group->tasks);
    } else if (type == &task_type) {
        checker->task = record;
        index_ports(&checker->task_ports, &checker->task->resources->networks);
    }
    apply_rules(checker, record);
    TYPE_EACH_FIELD (field, type) {
        if (field_is_empty(record, field) || !check_support(checker, record, field) || field->kind < FIELD_RECORD)
            continue;
        void *member = field_in(record, field);
        Records inner = field->kind == FIELD_RECORD ? (Records){member, 1, 1} : *(Records *)member;
        VEC_EACH (each, &inner) {
            checker_enter(checker, member, each);
            walk(checker, each);
            checker_leave(checker);
        }
    }
    checker->group = group;
    checker->task = task;
}

void job_find_problems(const Job *job, const JobLimits *limits, JobProblems *problems)
{
    Checker checker = {.limits = limits, .problems = problems, .job = job, .here = {.records = {job}, .depth = 1}};
    check_placement_rules(&checker, job);
    walk(&checker, job);
    hash_free(&checker.group_ports);
    hash_free(&checker.task_ports);
    hash_free(&checker.volumes);
    hash_free(&checker.tasks);
}

void job_problems_free(JobProblems *problems)
{
    VEC_EACH (problem, problems) {
        free(problem.where);
        free(problem.message);
    }
    vec_free(problems);
}

char *job_problem_text(const JobProblem *problem)
{
    AUTO_FREE char *text = xasprintf("%s%s%.1000s", problem->where, *problem->where ? ": " : "", problem->message);
    Buf line = {0};
    text_add_printable(&line, text);
    return buf_take(&line);
}

Error *job_validate(const Job *job, const JobLimits *limits, Strings *warnings)
{
    CLEANUP(job_problems_free) JobProblems problems = {0};
    AUTO_STRINGS Strings errors = {0};
    job_find_problems(job, limits, &problems);
    VEC_EACH (problem, &problems) {
        Strings *list = problem.is_warning ? warnings : &errors;
        if (list)
            vec_push(list, job_problem_text(&problem));
    }
    if (!errors.count)
        return NULL;
    AUTO_FREE char *text = strings_join(&errors, "\n");
    return error_new(ERROR_INVALID, "%s", text);
}
