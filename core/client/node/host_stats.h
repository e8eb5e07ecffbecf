/* How much of the host is in use. These calls block. */
#pragma once

#include "base/data/error.h"
#include "base/data/json_writer.h"
#include "base/data/vec.h"

typedef struct {
    int64_t size_bytes, used_bytes, available_bytes;
    double used_percent, inodes_used_percent;
} DiskUsage;

MUST_USE Error *disk_usage_read(const char *path, DiskUsage *usage);

typedef struct {
    char *device, *mount_point;
    DiskUsage usage;
} HostDisk;

/* The columns of a processor's line in /proc/stat. */
enum {
    TIME_USER,
    TIME_NICE,
    TIME_SYSTEM,
    TIME_IDLE,
    TIME_IO_WAIT,
    TIME_IRQ,
    TIME_SOFT_IRQ,
    TIME_STEAL,
    TIME_COLUMNS,
};

typedef struct {
    char name[16];
    int64_t ticks[TIME_COLUMNS]; /* since the host started */
    double user_percent, system_percent, busy_percent, mhz;
} HostCpu;
typedef VEC(HostCpu) HostCpus;

typedef struct {
    int64_t total_bytes, available_bytes, used_bytes, free_bytes; /* of memory */
    HostCpus cpus;
    VEC(HostDisk) disks;
    int64_t uptime_s;
} HostStats;

/* The processors' figures are averages since `before` was read, or if that is empty, since the host started. The
 * caller frees `stats` even after a failure. */
MUST_USE Error *host_stats_read(const HostCpus *before, int64_t total_mhz, HostStats *stats);
void host_stats_free(HostStats *stats);

/* The answer to /v1/client/stats. It takes a moment, over which it measures the processors. */
MUST_USE Error *host_stats_write(JsonWriter *json, const char *alloc_dir, int64_t total_mhz);
