/* What a driver may offer besides ORCH_DRIVER, each as an interface of its own. Thread: a worker. */
#pragma once

#include "orch/driver.h"

#define ORCH_SIGNAL "orch.signal/1"
#define ORCH_STATS "orch.stats/1"
#define ORCH_EXEC "orch.exec/1"
#define ORCH_TASK_NETWORK "orch.task-network/1" /* Since 1.1. */

typedef struct OrchSignal {
    size_t size;
    /* Sends a signal to the run's main process. */
    bool (*signal)(void *self, OrchCall *call, const char *run_id, int signal);
} OrchSignal;

/* Made by the caller, with -1, which means not measured, in every figure. Times are totals since the start. */
typedef struct OrchUsage {
    size_t size;
    int64_t cpu_user_ns;
    int64_t cpu_system_ns;
    int64_t cpu_throttled_ns;
    int64_t cpu_throttled_periods;
    int64_t memory_rss_bytes;
    int64_t memory_cache_bytes;
    int64_t memory_swap_bytes;
    int64_t memory_usage_bytes;
    int64_t memory_peak_bytes;
} OrchUsage;

typedef struct OrchStats {
    size_t size;
    bool (*stats)(void *self, OrchCall *call, const char *run_id, OrchUsage *usage);
} OrchStats;

/* A command to run beside a task. The descriptors are blocking byte streams, never terminals; the host closes them. */
typedef struct OrchCommand {
    size_t size;
    const char *const *argv;
    bool terminal; /* Give the command a terminal, all of whose output goes to stdout_fd. */
    int stdin_fd;
    int stdout_fd;
    int stderr_fd;
    int resize_fd; /* Yields two uint16_t, rows and columns, whenever the user's terminal has a new size. */
} OrchCommand;

typedef struct OrchExec {
    size_t size;
    /* Runs the command where the task runs, as its user and with its environment, and returns when it has ended and
     * its output is written. It has no deadline, overlaps other calls about the run, and must end when cancelled. */
    bool (*exec)(void *self, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code);
} OrchExec;

/* Valid until the function that received it returns. The host copies every argument. */
typedef struct OrchNetworkRequest OrchNetworkRequest;
struct OrchNetworkRequest {
    size_t size;
    /* `mode` is as in a job's `network` block. `advice`, or NULL, tells the user what to do if no plugin offers it. */
    void (*ask)(OrchNetworkRequest *request, const char *mode, const char *advice);
    /* Has the task's port with this label lead to a port in that network. */
    void (*publish)(OrchNetworkRequest *request, const char *label, int32_t to_port);
};

typedef struct OrchTaskNetwork {
    size_t size;
    /* Called before each start, and should be quick. If it asks, the host makes a namespace for this one run, has a
     * network plugin attach it, and gives it to start in place of the group's: see OrchTask.has_own_network. */
    bool (*request)(void *self, OrchCall *call, const OrchTask *task, OrchNetworkRequest *request);
} OrchTaskNetwork;
