/* What the agent and orch-shim agree on. A shim outlives upgrades of the agent, so this only grows. */
#pragma once

#include <stdint.h>

/* The descriptors that a shim is started with. A process without logs inherits 0, 1 and 2. */
enum {
    /* A file of "key=value" entries, each ended by a zero byte: see cmd/shim/spec.h. It keeps the task's environment
     * away from the shim's own loader, and its arguments out of the shim's line in `ps`. */
    SHIM_FD_SPEC = 3,
    /* A pipe or FIFO, of which the shim is the only reader, so a writer can tell whether the shim lives. Each byte is a
     * signal for the main process, and the end of input is a SIGKILL. An agent that is watching for the shim's end
     * holds a shared flock on the FIFO. */
    SHIM_FD_CONTROL,
    /* Reads as ended once the program runs, after the reason if it does not. If it is a socket of packets, that end may
     * be an empty packet. Such a shim can serve another run, as long as the agent keeps the socket open. It then sends
     * a byte before it closes the other three descriptors, and takes the next run's from a packet, in their order. */
    SHIM_FD_READY,
    /* Takes the ShimStatus. */
    SHIM_FD_STATUS,
    SHIM_FD_END,
};

enum {
    SHIM_FORMAT = 1,
    SHIM_RUN_FDS = 3, /* the spec, the control and the status */
    SHIM_BOOT_ID_SIZE = 40,
    SHIM_MESSAGE_SIZE = 424,
    SHIM_SHORT_MESSAGE_SIZE = 256,
};

typedef enum ShimPhase {
    SHIM_STARTED = 1, /* Written before the program can do anything. */
    SHIM_EXITED,      /* Written after its last process is gone and its last output is logged. */
    SHIM_FAILED,      /* The program never ran. */
} ShimPhase;

/* One disk sector, rewritten in place by one write. It cannot be torn, and a disk that has filled up since the start
 * still has room for it. */
typedef struct ShimStatus {
    uint32_t format;
    uint32_t phase;
    int32_t shim_pid;
    int32_t pid;
    uint64_t start_ticks; /* With the boot id, tells the process from a later one of the same pid. */
    char boot_id[SHIM_BOOT_ID_SIZE];
    int32_t exit_code;
    int32_t signal;
    int64_t exited_unix_ns;
    int64_t lost_log_bytes;
    union {
        char message[SHIM_MESSAGE_SIZE];
        /* With SHIM_EXITED the message is short. The shim of 0.1.0 left zeros after it. */
        struct {
            char short_message[SHIM_SHORT_MESSAGE_SIZE];
            int64_t cpu_time_ns;       /* of all its processes */
            int64_t peak_memory_bytes; /* resident, of the largest */
        };
    };
} ShimStatus;

_Static_assert(sizeof(ShimStatus) == 512, "the status must fill one sector on every architecture");
