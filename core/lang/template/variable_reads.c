/* Finds the variables that a job names outright, so that one which a task may not read is told before it waits. */
#include "lang/template/syntax.h"
#include "model/job/identities.h"

enum {
    MOST_READS = 100,
    LONGEST_QUOTE = 200,
};

typedef struct {
    const Function *function;
    VariableReads *reads;
    size_t group;
    const Task *task;
} Search;

static void add_read(const Search *search, const char *path, const char *namespace_name)
{
    VariableReads *reads = search->reads;
    path += strspn(path, "/");
    if (reads->count == MOST_READS || strlen(path) > LONGEST_QUERY_SUBJECT || strstr(path, "${"))
        return;
    VEC_EACH (known, reads)
        if (known.group == search->group && text_equal(known.task, search->task->name) &&
            text_equal(known.path, path) && text_equal(known.namespace_name, namespace_name))
            return;
    vec_push(reads, (VariableRead){search->group, xstrdup(search->task->name), xstrdup(path), xstrdup(namespace_name)});
}

/* It is PATH[@NAMESPACE[.REGION]]. */
static void add_subject(const Search *search, const Operand *operand)
{
    if (operand->kind != OPERAND_CONSTANT || operand->constant.kind != DATUM_STRING)
        return;
    const char *subject = operand->constant.text.data, *sign = strchrnul(subject, '@');
    AUTO_FREE char *path = xmemdup(subject, (size_t)(sign - subject));
    AUTO_FREE char *namespace_name = *sign ? xmemdup(sign + 1, strcspn(sign + 1, ".")) : NULL;
    add_read(search, path, namespace_name);
}

static void search_pipeline(const Search *search, const Pipeline *pipeline)
{
    const Operand *piped = NULL;
    for (const Stage *stage = pipeline ? pipeline->stages : NULL; stage; stage = stage->next) {
        const Operand *first = stage->operands;
        if (first && first->kind == OPERAND_FUNCTION && first->function == search->function && (first->next || piped))
            add_subject(search, first->next ?: piped);
        for (const Operand *operand = first; operand; operand = operand->next)
            if (operand->kind == OPERAND_PIPELINE)
                search_pipeline(search, operand->pipeline);
        piped = first;
    }
}

static void search_statements(const Search *search, const Statement *statement)
{
    for (; statement; statement = statement->next) {
        search_pipeline(search, statement->pipeline);
        search_statements(search, statement->body);
        search_statements(search, statement->otherwise);
    }
}

static void search_template(Search search, const Template *block)
{
    if (!strstr(text_or_empty(block->data), "nomadVar"))
        return;
    AUTO_RUN Run run = {.block = block, .takes_any_function = true};
    search.function = function_find(&run, "nomadVar");
    const Body *body = parse(&run, span_of(block->data));
    if (run.error)
        return;
    search_statements(&search, body->statements);
    HASH_EACH (slot, &run.definitions)
        search_statements(&search, ((const Body *)slot->value)->statements);
}

static void search_secret(const Search *search, const Secret *secret)
{
    const Value *config = secret->config;
    if (value_kind(config) == VALUE_LIST && config->list.count)
        config = config->list.items[0];
    const Value *given = value_get(config, "namespace");
    const char *namespace_name = value_kind(given) == VALUE_STRING ? given->string : NULL;
    if (text_equal(secret->provider, VARIABLES_PROVIDER) && !strstr(text_or_empty(namespace_name), "${"))
        add_read(search, text_or_empty(secret->path), namespace_name);
}

void job_find_variable_reads(const Job *job, VariableReads *reads)
{
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks) {
            Search search = {.reads = reads, .group = group_at, .task = task};
            VEC_EACH (block, &task->templates)
                search_template(search, block);
            VEC_EACH (secret, &task->secrets)
                search_secret(&search, secret);
        }
}

char *variable_read_warning(const Job *job, const VariableRead *read)
{
    return xasprintf("group \"%.*s\", task \"%s\": it will wait for the variable \"%s%s%.*s\", unless a policy or the "
                     "servers' shared_variables setting lets it read that; by itself it may read only nomad/jobs/%s, "
                     "and that path with its group and task",
                     LONGEST_QUOTE, job->groups.items[read->group]->name, read->task, read->path,
                     text_is_empty(read->namespace_name) ? "" : "@", LONGEST_QUOTE, text_or_empty(read->namespace_name),
                     text_or(job->parent_id, job->id));
}

void variable_reads_free(VariableReads *reads)
{
    VEC_EACH (read, reads) {
        free(read.task);
        free(read.path);
        free(read.namespace_name);
    }
    vec_free(reads);
}
