/* Starts a shim for a process that a driver describes. These calls block. */
#pragma once

#include <sys/types.h>

#include "base/data/error.h"
#include "orch/process.h"

typedef struct {
    const char *shim_path;
    OrchTask task;
    OrchProcess process;
    const int *streams; /* the process's descriptors 0 to 2, or NULL to have its output logged */
    bool terminal;      /* the streams are a terminal */
    int control_fd;     /* see cmd/shim/protocol.h */
    int status_fd;
    const char *control_path; /* of the FIFO, by which a later agent knows the shim for its own; or NULL */
} Launch;

/* The limit that tasks get, which is the one that the agent began with: a program that uses select() must not inherit
 * the raised one. 0 for none. */
extern int64_t launch_open_files;

/* `ready_fd` is for launch_await, and the caller closes it. The caller waits for the shim, some time. */
MUST_USE Error *launch_shim(const Launch *launch, pid_t *shim, int *ready_fd);
/* The same with a shim that has said, on the `ready_fd` of its last run, that it is free. It takes no streams. */
MUST_USE Error *launch_in_idle_shim(const Launch *launch, int ready_fd);
/* Returns once the program runs, or with the reason why it does not. */
MUST_USE Error *launch_await(OrchCall *call, int ready_fd);
