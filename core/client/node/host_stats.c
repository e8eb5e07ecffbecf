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

/* Only those on a local device: a network file system could hang. */
static void read_disks(HostStats *stats)
{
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
            vec_push(&stats->disks, ((HostDisk){xstrdup(entry.mnt_fsname), xstrdup(entry.mnt_dir), usage}));
    }
    if (mounts)
        endmntent(mounts);
}

static int64_t meminfo_bytes(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? saturating_multiply(strtoll(found + strlen(label), NULL, 10), 1024) : 0;
}

static Error *read_memory(HostStats *stats)
{
    AUTO_BUF Buf file = {0};
    TRY(file_read("/proc/meminfo", LARGEST_FILE_BYTES, &file));
    stats->total_bytes = meminfo_bytes(buf_text(&file), "MemTotal:");
    stats->available_bytes = meminfo_bytes(buf_text(&file), "MemAvailable:");
    stats->free_bytes = meminfo_bytes(buf_text(&file), "MemFree:");
    stats->used_bytes = MAX(stats->total_bytes - stats->available_bytes, 0);
    return NULL;
}

static Error *read_cpus(HostCpus *cpus)
{
    AUTO_BUF Buf file = {0};
    TRY(file_read("/proc/stat", LARGEST_FILE_BYTES, &file));
    AUTO_STRINGS Strings lines = strings_split(buf_text(&file), '\n');
    VEC_EACH (line, &lines) {
        const char *number = text_after(line, "cpu");
        if (!number || !isdigit((unsigned char)*number))
            continue;
        HostCpu cpu = {0};
        char *cursor = line + strcspn(line, " ");
        snprintf(cpu.name, sizeof cpu.name, "%.*s", (int)(cursor - line), line);
        for (int column = 0; column < TIME_COLUMNS; column++)
            cpu.ticks[column] = strtoll(cursor, &cursor, 10);
        vec_push(cpus, cpu);
    }
    return NULL;
}

/* `before` may be NULL. */
static void average_cpu(HostCpu *cpu, const HostCpu *before, double full_mhz)
{
    int64_t spent[TIME_COLUMNS], all = 0;
    for (int column = 0; column < TIME_COLUMNS; column++) {
        spent[column] = MAX(cpu->ticks[column] - (before ? before->ticks[column] : 0), 0);
        all += spent[column];
    }
    cpu->user_percent = percent(spent[TIME_USER] + spent[TIME_NICE], all);
    cpu->system_percent = percent(spent[TIME_SYSTEM], all);
    cpu->busy_percent = percent(all - spent[TIME_IDLE] - spent[TIME_IO_WAIT], all);
    cpu->mhz = cpu->busy_percent / 100 * full_mhz;
}

Error *host_stats_read(const HostCpus *before, int64_t total_mhz, HostStats *stats)
{
    TRY(read_memory(stats));
    TRY(read_cpus(&stats->cpus));
    for (size_t i = 0; i < stats->cpus.count; i++) {
        HostCpu *cpu = &stats->cpus.items[i];
        bool was_online = i < before->count && text_equal(before->items[i].name, cpu->name);
        average_cpu(cpu, was_online ? &before->items[i] : NULL, (double)total_mhz / (double)stats->cpus.count);
    }
    read_disks(stats);
    stats->uptime_s = clock_read_ns(CLOCK_BOOTTIME) / SECOND;
    return NULL;
}

void host_stats_free(HostStats *stats)
{
    VEC_EACH (disk, &stats->disks) {
        free(disk.device);
        free(disk.mount_point);
    }
    vec_free(&stats->disks);
    vec_free(&stats->cpus);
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

static void write_cpus(JsonWriter *json, const HostCpus *cpus)
{
    double used_mhz = 0;
    json_put_array(json, "CPU");
    VEC_EACH (cpu, cpus) {
        used_mhz += cpu.mhz;
        json_begin_object(json);
        json_put_string(json, "CPU", cpu.name);
        json_put_float(json, "User", cpu.user_percent);
        json_put_float(json, "System", cpu.system_percent);
        json_put_float(json, "Idle", 100 - cpu.busy_percent);
        json_put_float(json, "TotalPercent", cpu.busy_percent);
        json_put_float(json, "TotalTicks", cpu.mhz);
        json_end_object(json);
    }
    json_end_array(json);
    json_put_float(json, "CPUTicksConsumed", used_mhz);
}

Error *host_stats_write(JsonWriter *json, const char *alloc_dir, int64_t total_mhz)
{
    DiskUsage allocs = {0};
    AUTO_VEC HostCpus before = {0};
    CLEANUP(host_stats_free) HostStats stats = {0};
    TRY(disk_usage_read(alloc_dir, &allocs));
    TRY(read_cpus(&before));
    usleep(SAMPLE_MICROSECONDS);
    TRY(host_stats_read(&before, total_mhz, &stats));
    json_begin_object(json);
    json_put_object(json, "Memory");
    json_put_int(json, "Total", stats.total_bytes);
    json_put_int(json, "Available", stats.available_bytes);
    json_put_int(json, "Used", stats.used_bytes);
    json_put_int(json, "Free", stats.free_bytes);
    json_end_object(json);
    write_cpus(json, &stats.cpus);
    json_put_array(json, "DiskStats");
    VEC_EACH (disk, &stats.disks)
        write_disk(json, disk.device, disk.mount_point, &disk.usage);
    json_end_array(json);
    json_write_key(json, "AllocDirStats");
    write_disk(json, "", "", &allocs);
    json_put_int(json, "Uptime", stats.uptime_s);
    json_put_int(json, "Timestamp", clock_unix_ns());
    json_end_object(json);
    return NULL;
}
