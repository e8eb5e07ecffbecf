/* What a driver is told about a task. Paths are the host's, unless a comment says otherwise. */
#pragma once

#include "orch/value.h"

typedef struct OrchPort {
    size_t size;
    const char *label;
    const char *host_address;
    int32_t host_port;
    int32_t task_port; /* The job's `to`, or 0. */
    bool of_task;      /* It is from a network block in the task's own resources, not from the group's. */
} OrchPort;

/* A host volume that the operator offers and the job mounts, or a file or folder that one of its devices needs. */
typedef struct OrchMount {
    size_t size;
    const char *host_path;
    const char *task_path; /* As the task sees it. */
    bool read_only;
    const char *propagation; /* "private", "host-to-task" or "bidirectional". */
} OrchMount;

/* A character or block device that the task may use. Since 1.1. */
typedef struct OrchDeviceNode {
    size_t size;
    const char *host_path;
    const char *task_path;   /* As the task sees it. Absolute. */
    const char *permissions; /* Some of "r", "w" and "m", as for a cgroup. */
} OrchDeviceNode;

typedef struct OrchTask {
    size_t size;
    /* Names this one run of the task: a restart has another. Letters, digits and dashes, unique in the cluster. */
    const char *run_id;
    const char *name;
    const char *alloc_id;
    const char *group_name;
    const char *job_id;
    const char *job_name;
    const char *job_namespace;
    const char *node_id;

    const OrchValue *config; /* Interpolated, and checked against the driver's task_schema. */
    const char *const *env;  /* "NAME=value". Paths in it are as the task sees them: see OrchFilesystem. */
    const char *user;        /* NULL leaves the choice to the driver. */

    const char *task_dir;  /* Holds local/, secrets/ and tmp/. */
    const char *alloc_dir; /* Shared by the group's tasks. */

    /* Output goes to the files PATH.0, PATH.1 and so on. Both are NULL if the job wants no logs. */
    const char *stdout_path;
    const char *stderr_path;
    int64_t log_files;
    int64_t log_file_bytes;

    int64_t cpu_mhz;
    int64_t node_cpu_mhz; /* The node's total, of which cpu_mhz is a share. */
    const char *cpu_set;  /* Cores reserved for the task, as "0,2-3", or NULL. */
    int64_t memory_mb;
    int64_t memory_max_mb;    /* The hard limit if the job gives one above memory_mb; -1 for none; else 0. */
    const OrchValue *devices; /* Countable resources: maps each name to a list of the units given, from 0. */

    const OrchPort *const *ports;
    const OrchMount *const *mounts;
    /* The file of the group's network namespace, in which the ports are mapped already. NULL on the host's network. */
    const char *network_namespace;
    const char *hostname;    /* NULL unless the job sets one. */
    const char *resolv_conf; /* A file to show as /etc/resolv.conf. NULL unless the job or its network gives `dns`. */

    /* Since 1.1. */
    const char *node_name;
    const char *parent_job_id; /* NULL unless the job was dispatched, or launched by a periodic one. */
    const char *address;       /* Of network_namespace, if that has one. */
    /* Those of the units in `devices`, whose other needs are in `mounts` and `env`. A driver that isolates its tasks
     * gives them these, and no other but the usual ones, such as /dev/null. */
    const OrchDeviceNode *const *device_nodes;
    bool has_own_network; /* network_namespace is the one that the driver asked for, and not the group's. */
} OrchTask;
