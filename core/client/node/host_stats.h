/* How much of the host is in use. These calls block. */
#pragma once

#include "base/data/error.h"
#include "base/data/json_writer.h"

typedef struct {
    int64_t size_bytes, used_bytes, available_bytes;
    double used_percent, inodes_used_percent;
} DiskUsage;

MUST_USE Error *disk_usage_read(const char *path, DiskUsage *usage);

/* The answer to /v1/client/stats. It takes a moment, over which it measures the processors. */
MUST_USE Error *host_stats_write(JsonWriter *json, const char *alloc_dir, int64_t total_mhz);
