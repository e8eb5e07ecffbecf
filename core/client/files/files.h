/* Lists and reads an allocation's files for a user. No path leads out of its folder, and no secret is read. These calls
 * block. */
#pragma once

#include "base/data/error.h"
#include "base/data/json_writer.h"

/* The answers to /v1/client/fs/ls and /v1/client/fs/stat. */
MUST_USE Error *files_list(const char *root, const char *path, JsonWriter *json);
MUST_USE Error *files_stat(const char *root, const char *path, JsonWriter *json);

/* Reads one file, or a task's numbered logs as if they were one. Set the first group of members, and zero the rest. */
typedef struct {
    char *root;
    char *path;     /* of the file that is being read; NULL at first for a log */
    char *log_name; /* "TASK.stdout", or NULL for a file */
    bool from_end;
    int64_t offset;   /* where to start; afterwards, how far `path` has been read */
    int64_t limit;    /* how many bytes are still wanted */
    int64_t since_ns; /* for a log, or 0: what is known to be older than this counts as not there */

    bool is_open;
    int fd;
    int64_t log_index;
    bool truncated;       /* the last read found the file shorter than before, and began again */
    int64_t skipped_logs; /* how many were rotated away unread, just before the bytes of the last read */
    bool skipped_start;   /* those were the first of all */
} FileReader;

/* Adds the next bytes, or none at the present end. A log that does not exist yet reads as empty. */
MUST_USE Error *file_reader_read(FileReader *reader, Buf *out);
void file_reader_free(FileReader *reader);
