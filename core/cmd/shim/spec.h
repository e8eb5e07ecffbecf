/* The description of the process that a shim runs. Each member is read from the entries of the same name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Values are text, and NULL when absent. */
typedef struct Spec {
    char *program; /* A path. */
    char *work_dir;
    char *stdout_path; /* With both paths, output is logged to PATH.0, PATH.1 and so on. */
    char *stderr_path;
    char *log_files;
    char *log_file_bytes;
    char *uid; /* With it, gid and group apply too. */
    char *gid;
    char *network_namespace;
    char *oom_score_adj;
    char *open_files; /* The soft limit. */
    char *terminal;   /* Present if descriptor 0 is to be the controlling terminal. */
    char *launcher;   /* Present if the program inherits the descriptor for start-up errors, as 3. */

    /* Entries that repeat. Each list ends with NULL. */
    char **arg;
    char **env;
    char **group;
    char **cgroup;

    /* All of the above point into one mapping, which can be given back whole once the program runs. */
    void *mapping;
    size_t mapping_size;
} Spec;

/* False, with errno set, if the file cannot be read or has an unknown key. */
bool spec_read(int fd, Spec *spec);
void spec_free(Spec *spec);
/* 0 for NULL. */
long long spec_number(const char *value);
