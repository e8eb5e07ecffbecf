/* The files that commands read: jobs, and the small ones that describe a quota, a namespace or the like. */
#pragma once

#include <jansson.h>

#include "cmd/orch/cli/command.h"
#include "lang/jobspec/jobspec.h"

#define JOB_FILE_FLAGS                                                                                                 \
    SWITCH("json", "Read the file as the API's JSON, not as HCL."),                                                    \
        TEXT("var", "NAME=VALUE", "Set one of the file's variables. It may be repeated."),                             \
        TEXT("var-file", "FILE", "Set variables from an HCL file. It may be repeated."),                               \
        SWITCH("hcl2-strict", "With -hcl2-strict=false, a value for an undeclared variable is no error.")

/* What messages call a path or "-". */
const char *input_name(const char *path);
bool path_is_folder(const char *path);
/* Appends the paths of a folder's files whose names are wanted. It passes over hidden ones, and links to folders. */
MUST_USE Error *find_files(const char *folder, bool (*is_wanted)(const char *name), bool recursive, Strings *files);
/* Reads a job from a path or "-", as JOB_FILE_FLAGS say, and prints the warnings. A namespace or region that `cli`
 * has replaces the job's. `submission` gets the API's "Submission" object. The caller frees both. */
MUST_USE Error *job_file_read(Cli *cli, const char *path, Job **job, json_t **submission);

/* The same with more control: of `input`, the limits and the choice of warnings are the caller's. */
MUST_USE Error *job_file_load(const Cli *cli, const char *path, JobspecInput input, Jobspec *jobspec);

/* Reads a record into `*(void **)record` from a path or "-": the API's JSON if the text starts with
 * "{", else HCL by the table's file names. If `block` is not NULL, the HCL is one such block, whose label fills the
 * FIELD_LABEL field. */
MUST_USE Error *spec_file_read(const char *path, const Type *type, const char *block, void *record);
