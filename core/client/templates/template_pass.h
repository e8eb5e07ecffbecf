/* One pass over a task's templates: renders each, and replaces the files that have changed. */
#pragma once

#include "base/data/hash.h"
#include "client/environment/environment.h"
#include "lang/template/template.h"

/* One template. It lasts from pass to pass. */
typedef struct {
    const Template *block;
    int64_t inputs, written; /* as in TemplateProgress */
    Buf source;
    bool has_source;
    StringMap env; /* what its file sets */
    bool has_env;

    bool hold; /* a change is not to be written yet */

    /* What the last pass found. */
    int64_t held; /* the digest of such a change, or 0 */
    bool unanswered;
    Strings missing;
    Error *error;
} TemplateState;
typedef VEC(TemplateState) TemplateStates;

typedef struct {
    QueryKind kind;
    char *subject;
    const Answer *answer; /* may be NULL */
    bool used;
} TemplateQuery;

typedef struct {
    TemplateStates *states;
    char *alloc_dir, *task_dir;
    Environment environment, host_environment; /* the latter is for paths */
    bool restores_files;                       /* a file that is gone counts as never written */
    bool checks_content;                       /* and so does one that differs */
    bool lacks_secrets;                        /* the environment is yet to get those of `secret` blocks */
    Hash asked;                                /* TemplateQuery, by query_key. The pass adds what it lacks */
    size_t used_count;
    AnswerCache *cache;
    bool reads_files; /* so that only another pass can tell whether something has changed */
} TemplatePass;

char *query_key(QueryKind kind, const char *subject);

/* Blocks; any thread. */
void template_pass_run(TemplatePass *pass);
/* On the loop. Frees all but the states. */
void template_pass_clear(TemplatePass *pass);
void template_state_clear(TemplateState *state);
