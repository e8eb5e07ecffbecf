/* Writes one stream of output to the numbered files NAME.0, NAME.1 and so on, and keeps only the newest. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Rotation {
    int folder;
    int file; /* -1 while the current file cannot be opened. */
    char name[NAME_MAX + 1];
    int64_t max_files;
    int64_t max_file_bytes;
    int64_t index;
    int64_t file_bytes;
    bool mid_line;
    int64_t lost_bytes;
    int lost_errno;
} Rotation;

/* Carries on after the newest file that an earlier run left. False, with errno set, if it cannot be opened. */
bool rotation_open(Rotation *log, const char *path, int64_t max_files, int64_t max_file_bytes);
/* What the disk refuses is counted in lost_bytes: a task must never be blocked by its log. */
void rotation_write(Rotation *log, const char *bytes, size_t size);

/* The N of a file named NAME.N, or -1 if it is another file. */
int64_t rotation_index(const char *name, const char *file_name);
