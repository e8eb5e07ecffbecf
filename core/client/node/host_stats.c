/* How much of the host is in use. */
#include "client/node/host_stats.h"

#include <ctype.h>
#include <errno.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/clock.h"
#include "base/os/file.h"

enum {
    SAMPLE_MICROSECONDS = 100000,
    LARGEST_FILE_BYTES = 16 << 20,
    MOUNT_LINE_BYTES = 8192,
};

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
    int64_t ticks[TIME_COLUMNS];
} CpuTimes;
typedef VEC(CpuTimes) Cpus;

static double percent(int64_t part, int64_t whole)
{
    return whole > 0 ? 100.0 * (double)part / (double)whole : 0;
}

Error *disk_usage_read(const char *path, DiskUsage *usage)
{
    struct statvfs disk;
    if (statvfs(path, &disk) != 0)
        return error_system(errno, "cannot measure the disk of %s", path);
    int64_t block_bytes = (int64_t)disk.f_frsize;
    usage->size_bytes = saturating_multiply((int64_t)disk.f_blocks, block_bytes);
    usage->used_bytes = saturating_multiply((int64_t)(disk.f_blocks - disk.f_bfree), block_bytes);
    usage->available_bytes = saturating_multiply((int64_t)disk.f_bavail, block_bytes);
    usage->used_percent = percent(usage->used_bytes, saturating_add(usage->used_bytes, usage->available_bytes));
    usage->inodes_used_percent = percent((int64_t)(disk.f_files - disk.f_ffree), (int64_t)disk.f_files);
    return NULL;
}

static void write_disk(JsonWriter *json, const char *device, const char *mount_point, const DiskUsage *usage)
{
    json_begin_object(json);
    json_put_string(json, "Device", device);
    json_put_string(json, "Mountpoint", mount_point);
    json_put_int(json, "Size", usage->size_bytes);
    json_put_int(json, "Used", usage->used_bytes);
    json_put_int(json, "Available", usage->available_bytes);
    json_put_float(json, "UsedPercent", usage->used_percent);
    json_put_float(json, "InodesUsedPercent", usage->inodes_used_percent);
    json_end_object(json);
}

/* Only those on a local device: a network file system could hang. */
static void write_disks(JsonWriter *json)
{
    json_put_array(json, "DiskStats");
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    AUTO_STRINGS Strings seen = {0};
    struct mntent entry;
    char line[MOUNT_LINE_BYTES];
    while (mounts && getmntent_r(mounts, &entry, line, sizeof line)) {
        if (!text_after(entry.mnt_fsname, "/dev/") || strings_contain(&seen, entry.mnt_fsname))
            continue;
        strings_add(&seen, entry.mnt_fsname);
        DiskUsage usage = {0};
        AUTO_ERROR Error *error = disk_usage_read(entry.mnt_dir, &usage);
        if (!error)
            write_disk(json, entry.mnt_fsname, entry.mnt_dir, &usage);
    }
    if (mounts)
        endmntent(mounts);
    json_end_array(json);
}

static int64_t meminfo_bytes(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? saturating_multiply(strtoll(found + strlen(label), NULL, 10), 1024) : 0;
}

static Error *write_memory(JsonWriter *json)
{
    AUTO_BUF Buf file = {0};
    TRY(file_read("/proc/meminfo", LARGEST_FILE_BYTES, &file));
    int64_t total = meminfo_bytes(buf_text(&file), "MemTotal:"),
            available = meminfo_bytes(buf_text(&file), "MemAvailable:");
    json_put_object(json, "Memory");
    json_put_int(json, "Total", total);
    json_put_int(json, "Available", available);
    json_put_int(json, "Used", MAX(total - available, 0));
    json_put_int(json, "Free", meminfo_bytes(buf_text(&file), "MemFree:"));
    json_end_object(json);
    return NULL;
}

static Error *read_cpus(Cpus *cpus)
{
    AUTO_BUF Buf file = {0};
    TRY(file_read("/proc/stat", LARGEST_FILE_BYTES, &file));
    AUTO_STRINGS Strings lines = strings_split(buf_text(&file), '\n');
    VEC_EACH (line, &lines) {
        const char *number = text_after(line, "cpu");
        if (!number || !isdigit((unsigned char)*number))
            continue;
        CpuTimes cpu;
        char *cursor = line + strcspn(line, " ");
        snprintf(cpu.name, sizeof cpu.name, "%.*s", (int)(cursor - line), line);
        for (int column = 0; column < TIME_COLUMNS; column++)
            cpu.ticks[column] = strtoll(cursor, &cursor, 10);
        vec_push(cpus, cpu);
    }
    return NULL;
}

static Error *write_cpus(JsonWriter *json, int64_t total_mhz)
{
    AUTO_VEC Cpus before = {0}, after = {0};
    TRY(read_cpus(&before));
    usleep(SAMPLE_MICROSECONDS);
    TRY(read_cpus(&after));
    double used_mhz = 0;
    json_put_array(json, "CPU");
    for (size_t i = 0; i < MIN(before.count, after.count); i++) {
        int64_t spent[TIME_COLUMNS], all = 0;
        for (int column = 0; column < TIME_COLUMNS; column++) {
            spent[column] = MAX(after.items[i].ticks[column] - before.items[i].ticks[column], 0);
            all += spent[column];
        }
        double busy = percent(all - spent[TIME_IDLE] - spent[TIME_IO_WAIT], all);
        double mhz = busy / 100 * (double)total_mhz / (double)after.count;
        used_mhz += mhz;
        json_begin_object(json);
        json_put_string(json, "CPU", after.items[i].name);
        json_put_float(json, "User", percent(spent[TIME_USER] + spent[TIME_NICE], all));
        json_put_float(json, "System", percent(spent[TIME_SYSTEM], all));
        json_put_float(json, "Idle", 100 - busy);
        json_put_float(json, "TotalPercent", busy);
        json_put_float(json, "TotalTicks", mhz);
        json_end_object(json);
    }
    json_end_array(json);
    json_put_float(json, "CPUTicksConsumed", used_mhz);
    return NULL;
}

Error *host_stats_write(JsonWriter *json, const char *alloc_dir, int64_t total_mhz)
{
    DiskUsage allocs = {0};
    TRY(disk_usage_read(alloc_dir, &allocs));
    json_begin_object(json);
    TRY(write_memory(json));
    TRY(write_cpus(json, total_mhz));
    write_disks(json);
    json_write_key(json, "AllocDirStats");
    write_disk(json, "", "", &allocs);
    json_put_int(json, "Uptime", clock_read_ns(CLOCK_BOOTTIME) / SECOND);
    json_put_int(json, "Timestamp", clock_unix_ns());
    json_end_object(json);
    return NULL;
}
