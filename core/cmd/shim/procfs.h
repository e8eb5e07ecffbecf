/* Reads what /proc says of processes, with libc alone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "cmd/shim/protocol.h"

typedef struct ProcessStat {
    pid_t parent;
    pid_t session;
    bool zombie;
    uint64_t user_ticks; /* These two include the children that it has waited for. */
    uint64_t system_ticks;
    uint64_t start_ticks;
    uint64_t resident_pages;
} ProcessStat;

typedef void ProcessVisitor(void *context, pid_t pid);

/* False if there is no such process. */
bool procfs_stat(pid_t pid, ProcessStat *stat);
/* Leaves the id empty if it cannot be read. */
void procfs_boot_id(char id[SHIM_BOOT_ID_SIZE]);
/* Whether this process's oom_score_adj is known to be 0. */
bool procfs_has_default_oom_score(void);
void procfs_each_process(ProcessVisitor *visit, void *context);
/* Children that come and go meanwhile may be missed. */
void procfs_each_child(pid_t parent, ProcessVisitor *visit, void *context);
