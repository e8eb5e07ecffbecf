/* Reads a job file: HCL, HCL's JSON form, or the API's JSON. */
#pragma once

#include "model/job/job_validate.h"

typedef struct {
    const char *name; /* for messages */
    const char *bytes;
    size_t size;
} JobspecFile;

/* All of it is borrowed. */
typedef struct {
    JobspecFile file;
    bool api_json;      /* JSON is the API's even if it does not look so, and nothing else will do */
    const char *folder; /* the file's own. NULL puts this machine's files and environment out of reach */

    /* Values for the file's variables. Later ones win. */
    StringMap environment; /* by the variable's name */
    VEC(JobspecFile) variable_files;
    StringMap flags;
    bool lenient; /* a value for a variable that the file lacks is only a warning */

    const JobLimits *limits; /* if set, the job is validated too, and its problems get their places in the file */
    bool validation_warnings;
    /* If set, it adds to what validation finds. */
    void (*find_more_problems)(const Job *job, JobProblems *problems);
    /* If set, validation asks it about each task's `config`. It adds a message under each wrong or missing key. */
    void (*check_config)(void *context, const Task *task, StringMap *problems);
    void *context;
} JobspecInput;

typedef struct {
    Job *job; /* as written: the defaults that a server fills in are left unset */
    Strings warnings;

    /* What is kept with the job, so that it can be read again. */
    char *source; /* as UTF-8 */
    bool is_api_json;
    char *variables;  /* the variable files, as one */
    StringMap values; /* the flags, and what the file took from the environment */
} Jobspec;

/* The error has every problem, each with its place and source line. There may be warnings in either case. Any thread.
 */
MUST_USE Error *jobspec_read(const JobspecInput *input, Jobspec *jobspec);
void jobspec_free(Jobspec *jobspec);
#define AUTO_JOBSPEC CLEANUP(jobspec_free)
