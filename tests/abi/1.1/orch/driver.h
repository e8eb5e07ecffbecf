/* Drivers run tasks.
 *
 * A run outlives the agent: the plugin may be destroyed, or its process killed, at any moment, and a new instance must
 * find each run by its id. The host stores the id before it calls start, so a driver needs no records of its own if
 * its engine can label a run. A run goes: start, inspect until it has exited (with stop, then kill, to end it early),
 * remove.
 *
 * A driver that isolates its tasks, but lets them reach the host's loopback, keeps each in a cgroup of version 2 named
 * "orch-" and the run's id, or named by a container's id as engines do. An agent without ACLs trusts no caller there.
 *
 * Thread, for every function here: a worker. Calls about different runs overlap; those about one run do not. */
#pragma once

#include "orch/fingerprint.h"
#include "orch/task.h"

#define ORCH_DRIVER "orch.driver/1"

/* Since 1.1, a driver may run the tasks of other drivers, whose config it understands. Its probe lists their names,
 * with commas between them, in an attribute "driver.NAME." and one of these. A run stays with the driver that started
 * it. */
#define ORCH_SERVES "serves" /* Those that the operator has told it to. Report it even if the probe then fails. */
/* Without that, those that it could: `job why` suggests it, and under -dev it serves them while none of them works. */
#define ORCH_CAN_SERVE "can_serve"

/* What a task sees of the host's files. This decides the paths in its environment. */
typedef enum OrchFilesystem {
    ORCH_FILESYSTEM_HOST,   /* Everything, and the agent's own environment. */
    ORCH_FILESYSTEM_CHROOT, /* A root with /alloc, /local and /secrets, and of that only PATH and the locale. */
    ORCH_FILESYSTEM_IMAGE,  /* The same three folders in an image, which brings its own environment. */
} OrchFilesystem;

typedef enum OrchRunState {
    ORCH_RUN_UNKNOWN, /* Never started, or removed. */
    ORCH_RUN_RUNNING,
    ORCH_RUN_EXITED, /* Its output is in the logs, and none of its processes is left. */
    ORCH_RUN_LOST,   /* It is over, but how it ended is not known, as after a reboot. */
} OrchRunState;

/* Made and zeroed by the caller. */
typedef struct OrchRunStatus {
    size_t size;
    OrchRunState state;
    int32_t pid;       /* On the host; 0 if it has none or it is not known. */
    int32_t exit_code; /* 128 plus the signal, if one ended it. */
    int32_t signal;
    bool out_of_memory;
    int64_t exited_unix_ns; /* 0 means just now. */
    char message[256];      /* Anything more about its end. */
    char address[48];       /* While it runs, its own IPv4 or IPv6 address, for address_mode = "driver". Optional. */
    /* Since 1.1. Others can reach that address, so it is also the one for address_mode = "auto". */
    bool advertise_address;
    /* Since 1.1. Once it has exited, what it used, for the history. 0 if that is not known. */
    int64_t cpu_time_ns, peak_memory_bytes;
} OrchRunStatus;

/* Takes the ids that list finds, and copies them. */
typedef struct OrchRuns OrchRuns;
struct OrchRuns {
    size_t size;
    void (*add)(OrchRuns *runs, const char *run_id);
};

typedef struct OrchDriver {
    size_t size;
    OrchSchema task_schema;
    OrchFilesystem filesystem;
    /* A task that needs one of these is refused by a driver that does not claim it. */
    bool mounts_volumes;
    bool joins_network_namespace;
    /* Each run is one process, started with OrchHost.processes. The driver then needs only start: the host stands in
     * for every function below that is NULL, and for ORCH_SIGNAL and ORCH_STATS. Its stop defaults to SIGINT. */
    bool supervised;

    /* Succeeds while tasks can start; otherwise says why not. Called as a fingerprinter's probe is. Attributes are
     * named "driver.NAME.*"; the host adds "driver.NAME" itself. Optional: without it, the driver is always ready. */
    bool (*probe)(void *self, OrchCall *call, OrchFacts *facts);
    /* Returns once the task runs. If the run exists already, even exited, it succeeds and starts nothing. After a
     * failure the host calls remove. */
    bool (*start)(void *self, OrchCall *call, const OrchTask *task);
    /* Fails only if it cannot tell, in which case the host asks again later. It is the first call about a run that an
     * earlier instance started; from then on, tell OrchHost.run_changed when the run ends. */
    bool (*inspect)(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status);
    /* Asks the run to end, with the task's kill_signal, and does not wait. `signal` is 0 if the job names none. */
    bool (*stop)(void *self, OrchCall *call, const char *run_id, int signal);
    /* Ends the run by force, when kill_timeout has passed. Like stop, it succeeds if the run is over already. */
    bool (*kill)(void *self, OrchCall *call, const char *run_id);
    /* Kills the run if need be, and frees all that it holds. Succeeds if there is no such run. */
    bool (*remove)(void *self, OrchCall *call, const char *run_id);
    /* Every run of this node that has not been removed. The host removes those that it does not know. */
    bool (*list)(void *self, OrchCall *call, OrchRuns *runs);

    /* Since 1.1. Its tasks have the host's paths, but are kept from the host by other means, as a virtual machine is.
     * They get as little of the agent's environment as those with ORCH_FILESYSTEM_CHROOT. */
    bool confined;
} OrchDriver;
