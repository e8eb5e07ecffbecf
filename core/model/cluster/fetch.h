/* What a client asks of orch-fetch, as JSON on its standard input: one artifact, with every reference filled in. */
#pragma once

#include "model/record/record.h"

typedef struct {
    Record record;
    char *source;
    char *root;        /* the allocation's folder, outside which nothing may be written */
    char *task;        /* whose artifact it is */
    char *destination; /* relative to the root */
    char *mode;        /* "any", "file" or "dir" */
    StringMap options, headers;
    bool insecure;
    char *owner; /* the user who is to own the files, if not the agent's */
    int64_t http_timeout_ns, git_timeout_ns;
    int64_t max_download_bytes, max_unpacked_bytes, max_unpacked_files; /* 0: no limit */
} FetchRequest;

extern const Type fetch_request_type;

/* It exits with 0, or with one of these after writing the reason to its standard error. */
enum {
    FETCH_EXIT_RETRY = 1,
    FETCH_EXIT_FINAL = 2,
};
