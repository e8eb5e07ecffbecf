/* Go's template language, with the functions of Nomad's templates. It does no I/O of its own. Any thread. */
#pragma once

#include "model/cluster/query.h"
#include "model/job/job_validate.h"

enum {
    TEMPLATE_MAX_BYTES = 8 << 20, /* of a template, of its output, and of any string on the way */
    TEMPLATE_MAX_MEMORY_BYTES = 64 << 20,
    TEMPLATE_MAX_STEPS = 5000000,
    TEMPLATE_MAX_DEPTH = 100, /* of actions, parentheses and calls inside each other, and of data */
};

/* Parsed answers about services, for renderings that run together: each instance of a service may list all the others.
 * One thread makes, keeps and frees it; any may render with it meanwhile. It only grows. */
typedef struct AnswerCache AnswerCache;

AnswerCache *answer_cache_new(void);
AnswerCache *answer_cache_ref(AnswerCache *cache);
/* Returns whether that was the last reference. */
bool answer_cache_unref(AnswerCache *cache);
/* Whether it is time to give further renderings a new one. */
bool answer_cache_is_full(AnswerCache *cache);

/* All that a template can learn. Outside a task, `env`, `read_file` and `ask` are NULL. */
typedef struct {
    void *context;
    /* NULL if it is not set. The text lasts until the next call. */
    const char *(*env)(void *context, const char *name);
    /* The template waits for a file that gives ERROR_NOT_FOUND. */
    Error *(*read_file)(void *context, const char *path, Buf *content);
    /* NULL if the answer has yet to come. */
    const Answer *(*ask)(void *context, QueryKind kind, const char *subject);
    void (*random)(void *out, size_t size);
    int64_t now_ns;
    const char *data;   /* JSON, for the template's dot; may be NULL */
    AnswerCache *cache; /* may be NULL */
    /* All that was read so far will be read again, since the template changes what is in the cache. May be NULL. */
    void (*start_over)(void *context);
} TemplateWorld;

typedef struct {
    Buf text;        /* of use only if neither of the others is set */
    bool unanswered; /* render it again when the answers have come */
    Strings missing; /* what it waits for, such as "the variable a/b" */
} Rendering;

/* `block` gives the delimiters and error_on_missing_key. An error starts with "line N: ". A template that lacks
 * something goes on as far as it can, to ask for the rest, and an error on that way is not reported. */
MUST_USE Error *template_render(const Template *block, const char *text, size_t size, const TemplateWorld *world,
                                Rendering *rendering);
void rendering_free(Rendering *rendering);
#define AUTO_RENDERING CLEANUP(rendering_free)

/* Finds what shows without running it: wrong syntax, and unknown functions and variables. */
MUST_USE Error *template_check(const Template *block, const char *text, size_t size);
/* Adds an error for each `data` of the job that fails that check. */
void template_find_problems(const Job *job, JobProblems *problems);
/* The same, but a function that this release has never heard of is only a warning. */
void template_find_problems_at_submit(const Job *job, JobProblems *problems);

/* A variable that a task will wait for, and whose path is plain in its job. */
typedef struct {
    size_t group;
    char *task, *path;
    char *namespace_name; /* NULL for the job's */
} VariableRead;
typedef VEC(VariableRead) VariableReads;

/* Finds them in templates and `secret` blocks, up to a hundred. */
void job_find_variable_reads(const Job *job, VariableReads *reads);
/* What to say of one that the task may not read. */
char *variable_read_warning(const Job *job, const VariableRead *read);
void variable_reads_free(VariableReads *reads);
#define AUTO_VARIABLE_READS CLEANUP(variable_reads_free)

/* Reads the KEY=VALUE lines of a template with `env = true`. An error names the line, and never a value. */
MUST_USE Error *template_parse_env(const char *text, size_t size, StringMap *variables);
