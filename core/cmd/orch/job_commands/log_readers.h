/* Prints several tasks' logs at once, each from a thread of its own, with a label before each line. */
#pragma once

#include "cmd/orch/cli/remote.h"

typedef struct {
    char *alloc_id, *task;
    const char *stream; /* "stdout" or "stderr" */
    int out;
    char *label;   /* NULL for none */
    bool is_whole; /* it is read from its start, whatever the flags say */
    bool has_gap;  /* set by the reader */
    Buf line;
} TaskLog;

/* A Sink, whose context is the TaskLog. */
MUST_USE Error *task_log_write(void *log, const void *data, size_t size);

/* Runs on a thread. An error becomes a warning. */
typedef Error *LogRead(const Cli *cli, TaskLog *log);

enum {
    MOST_LOG_READERS = 64
};

typedef struct LogReaders LogReaders;

/* Further logs wait their turn while `most` are being read. */
LogReaders *log_readers_new(const Cli *cli, LogRead *read, size_t most);
/* Copies the log's strings, and makes its label printable. */
MUST_USE Error *log_readers_add(LogReaders *readers, TaskLog log);
/* How many have been added and have not ended. */
size_t log_readers_unfinished(LogReaders *readers);
/* Waits for all to end, and frees the readers. Returns whether each was read whole. */
bool log_readers_finish(LogReaders *readers);
