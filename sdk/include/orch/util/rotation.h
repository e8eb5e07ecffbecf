/* Writes one stream of a task's output to the numbered files PATH.0, PATH.1 and so on, and keeps only the newest.
 *
 * A supervised process has this done for it. This is for a driver that collects output in another way, and writes it
 * where `alloc logs` reads: to OrchTask's stdout_path and stderr_path, within its log_files and log_file_bytes. The
 * task can write to that folder too, so no link is followed. One thread at a time may use a log. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "orch/util/base.h"

ORCH_BEGIN_C

typedef struct OrchRotation {
    int folder;
    int file; /* -1 while the current file cannot be opened. */
    char name[256];
    int64_t max_files;
    int64_t max_file_bytes;
    int64_t index;
    int64_t file_bytes;
    bool mid_line;
    int64_t line_offset;    /* in the current file, of the line that is being written */
    int64_t written_second; /* of the last write, or 0 */
    int64_t lost_bytes;
    int lost_errno;
} OrchRotation;

/* Carries on after the newest file that an earlier run left. False, with errno set, if it cannot be opened. */
bool orch_rotation_open(OrchRotation *log, const char *path, int64_t max_files, int64_t max_file_bytes);
/* What the disk refuses is counted in lost_bytes: a task must never be blocked by its log. */
void orch_rotation_write(OrchRotation *log, const char *bytes, size_t size);
/* Also after an open that has failed. */
void orch_rotation_close(OrchRotation *log);

/* The N of a file named NAME.N, or -1 if it is another file. */
int64_t orch_rotation_index(const char *name, const char *file_name);

ORCH_END_C
