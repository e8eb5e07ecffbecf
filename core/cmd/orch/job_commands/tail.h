/* Prints a log or a file of an allocation, or its end, as TAIL_FLAGS ask. */
#pragma once

#include "cmd/orch/cli/remote.h"

#define TAIL_FLAGS                                                                                                     \
    SWITCH("f", "Keep printing what is added."), SWITCH("tail", "Start at the last 10 lines."),                        \
        NUMBER("n", "LINES", "Start this many lines from the end."),                                                   \
        NUMBER("c", "BYTES", "Start this many bytes from the end.")

typedef struct {
    const Cli *cli;
    const char *alloc_id;
    Sink *sink;
    void *context;
    bool is_whole; /* start at the beginning, whatever the flags say */

    const char *task, *stream; /* of a log; */
    const char *since;         /* these two are as in the API */
    bool until_ended;

    const char *path; /* of a file, */
    int64_t size;     /* and its size */
} Source;

MUST_USE Error *check_tail_flags(const Cli *cli);
/* Any thread may call it. */
MUST_USE Error *print_source(const Source *source);
