/* Reads what /proc says of processes, with libc alone. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/shim/procfs.h"

/* Positions in /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_SESSION = 6,
    STAT_USER = 14,
    STAT_SYSTEM = 15,
    STAT_CHILDREN_USER = 16,
    STAT_CHILDREN_SYSTEM = 17,
    STAT_START = 22,
    STAT_RESIDENT = 24,
};

static bool read_text(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, size - 1);
    close(fd);
    if (length <= 0)
        return false;
    text[length] = '\0';
    return true;
}

bool procfs_stat(pid_t pid, ProcessStat *stat)
{
    char path[32], text[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (!read_text(path, text, sizeof text))
        return false;
    /* The name before it may hold anything, brackets included. */
    char *cursor = strrchr(text, ')');
    if (!cursor || strlen(cursor) < 4)
        return false;
    char state = cursor[2];
    cursor += 3;
    uint64_t fields[STAT_RESIDENT + 1] = {0};
    for (int field = STAT_STATE + 1; field <= STAT_RESIDENT; field++)
        fields[field] = strtoull(cursor, &cursor, 10);
    *stat = (ProcessStat){
        .parent = (pid_t)fields[STAT_PARENT],
        .session = (pid_t)fields[STAT_SESSION],
        .zombie = state == 'Z',
        .user_ticks = fields[STAT_USER] + fields[STAT_CHILDREN_USER],
        .system_ticks = fields[STAT_SYSTEM] + fields[STAT_CHILDREN_SYSTEM],
        .start_ticks = fields[STAT_START],
        .resident_pages = fields[STAT_RESIDENT],
    };
    return true;
}

void procfs_boot_id(char id[SHIM_BOOT_ID_SIZE])
{
    memset(id, 0, SHIM_BOOT_ID_SIZE);
    if (read_text("/proc/sys/kernel/random/boot_id", id, SHIM_BOOT_ID_SIZE))
        id[strcspn(id, "\n")] = '\0';
}

bool procfs_has_default_oom_score(void)
{
    char text[16];
    return read_text("/proc/self/oom_score_adj", text, sizeof text) && strcmp(text, "0\n") == 0;
}

static void each_number(const char *path, ProcessVisitor *visit, void *context)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        long number = strtol(entry->d_name, NULL, 10);
        if (number > 0)
            visit(context, (pid_t)number);
    }
    closedir(folder);
}

void procfs_each_process(ProcessVisitor *visit, void *context)
{
    each_number("/proc", visit, context);
}

typedef struct Family {
    pid_t parent;
    ProcessVisitor *visit;
    void *context;
} Family;

static void visit_children_of_thread(void *context, pid_t thread)
{
    const Family *family = context;
    char path[64], word[16];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", family->parent, thread);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    while (fscanf(file, "%15s", word) == 1)
        family->visit(family->context, (pid_t)strtol(word, NULL, 10));
    fclose(file);
}

static void visit_if_child(void *context, pid_t pid)
{
    const Family *family = context;
    ProcessStat stat;
    if (procfs_stat(pid, &stat) && stat.parent == family->parent)
        family->visit(family->context, pid);
}

void procfs_each_child(pid_t parent, ProcessVisitor *visit, void *context)
{
    Family family = {parent, visit, context};
    static _Atomic bool lists_children; /* A kernel without CONFIG_PROC_CHILDREN does not. */
    lists_children = lists_children || access("/proc/thread-self/children", R_OK) == 0;
    if (!lists_children) {
        procfs_each_process(visit_if_child, &family);
        return;
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", parent);
    each_number(path, visit_children_of_thread, &family);
}
