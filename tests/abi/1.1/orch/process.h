/* Supervised processes: all that a driver needs to run a command as a task.
 *
 * Each process gets a supervisor that outlives the agent, rotates its logs, keeps its exit status, and kills whatever
 * it leaves behind. The host posts run_changed when it ends. The functions have the meanings of their namesakes in
 * OrchDriver and orch/abilities.h, and a driver that sets OrchDriver.supervised calls only those that it adds to.
 *
 * Thread, for every function here: any. They block. */
#pragma once

#include "orch/abilities.h"

/* A launcher reports on this descriptor why it could not start the task, and exits. On success it writes nothing, and
 * closes the descriptor or has exec close it. */
#define ORCH_LAUNCHER_ERROR_FD 3

typedef struct OrchProcess {
    size_t size;
    /* A bare name is looked for in the task's local/ folder, the task's folder, and then the PATH of `env`. */
    const char *program;
    const OrchValue *args;         /* Optional: a list of strings that follow the program... */
    const char *const *argv;       /* ...or, if this is not NULL, the whole argument vector. */
    const char *const *env;        /* NULL for the task's. */
    const char *work_dir;          /* NULL for the task's folder. */
    const char *user;              /* A name or a number; NULL for the agent's. The task's `user` is not implied. */
    const char *network_namespace; /* Optional: the file of a namespace to join. */
    const char *const *cgroups;    /* Optional: folders of cgroups to join. */
    int32_t oom_score_adj;         /* The agent's own is not passed on. */
    bool launcher; /* The program does more set-up before it runs the task, and has ORCH_LAUNCHER_ERROR_FD. */
} OrchProcess;

struct OrchProcesses {
    size_t size;
    /* The run id, the logs and the defaults named above come from `task`. */
    bool (*start)(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchProcess *process);
    bool (*inspect)(const OrchHost *host, OrchCall *call, const char *run_id, OrchRunStatus *status);
    /* To the main process only. Succeeds if it has exited. */
    bool (*signal)(const OrchHost *host, OrchCall *call, const char *run_id, int signal);
    /* Kills the process and all its descendants. */
    bool (*kill)(const OrchHost *host, OrchCall *call, const char *run_id);
    bool (*remove)(const OrchHost *host, OrchCall *call, const char *run_id);
    bool (*list)(const OrchHost *host, OrchCall *call, OrchRuns *runs);
    /* Sums over the process and its descendants. */
    bool (*stats)(const OrchHost *host, OrchCall *call, const char *run_id, OrchUsage *usage);
    /* Runs `process` to its end on the streams and terminal of `command`, whose argv it does not read. Nothing of it
     * outlives the call, or the agent. */
    bool (*exec)(const OrchHost *host, OrchCall *call, const OrchTask *task, const OrchProcess *process,
                 const OrchCommand *command, int *exit_code);
};
