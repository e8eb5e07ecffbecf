/* An allocation: one instance of a job's group, placed on a node. There may be millions, so whatever
 * follows from the job is not repeated, and what most do not need is behind a pointer. */
#pragma once

#include "base/data/prefetch.h"
#include "model/cluster/node.h"
#include "model/cluster/registration.h"
#include "model/cluster/volume.h"
#include "model/job/job.h"

typedef struct {
    Record record;
    char *type; /* "Started", "Terminated", "Driver Failure", ... */
    char *message;
    int64_t time_ns, exit_code, signal;
    bool fails_task;
    StringMap details;
} TaskEvent;

/* The "restart_reason" of a restart that no failure brought about. */
#define RESTART_WAS_ASKED_FOR "a restart was asked for"

typedef enum {
    TASK_PENDING,
    TASK_RUNNING,
    TASK_DEAD
} TaskPhase;

typedef struct {
    Record record;
    char *name;
    uint8_t phase; /* TaskPhase */
    bool failed;
    int64_t restarts, last_restart_ns, started_ns, finished_ns;
    VEC(TaskEvent *) events;
    int64_t cpu_time_ns, peak_memory_bytes; /* over the runs that have ended, if the driver measures them */
} TaskState;

typedef enum {
    DESIRED_RUN,
    DESIRED_STOP,
    DESIRED_EVICT
} DesiredStatus;
typedef enum {
    CLIENT_PENDING,
    CLIENT_RUNNING,
    CLIENT_UNKNOWN, /* its node is cut off, and its group has a disconnect block */
    CLIENT_COMPLETE,
    CLIENT_FAILED,
    CLIENT_LOST
} ClientStatus;
typedef enum {
    HEALTH_UNDECIDED,
    HEALTH_GOOD,
    HEALTH_BAD
} Health;
extern const char *const task_phase_names[], *const desired_status_names[], *const client_status_names[],
                                                                                *const health_names[];

typedef struct {
    Record record;
    VEC(TaskState *) tasks;
    int64_t began_ns; /* of the first run, once a restart has replaced a task's `started_ns` */
} TaskStates;

/* What a client says of one allocation. A report whose `sequence` is not above the last one's is dropped. */
typedef struct {
    Record record;
    Id alloc_id;
    int64_t sequence;
    Buf tasks;      /* a TaskStates. It stays packed, in a quarter of the memory, since it is seldom read */
    uint8_t status; /* ClientStatus */
    bool timed_out; /* it ran past its max_run_duration */

    /* Whether it came up well, by its group's update block if it is `deployed` and else by its migrate block. The
     * verdict is given once for each revision of the job that the allocation runs under. */
    uint8_t health; /* Health */
    int64_t health_revision, health_time_ns;

    Registrations services;
} AllocReport;

typedef struct {
    Record record;
    char *label, *address;
    int64_t value, to;
    char *task;  /* set if the port was asked for in a task's own network block */
    bool shared; /* ignore_collision: it may be given out again to others that say so */
} AssignedPort;

typedef struct {
    Record record;
    char *task;
    Ints ids;
    int64_t cpu_mhz; /* their speed together */
} AssignedCores;

typedef struct {
    Record record;
    char *task, *vendor, *type, *name;
    Ints units;       /* their numbers when it was placed */
    Strings unit_ids; /* if they have ids. Those then say which they are, since a node's units come and go */
} AssignedDevice;

/* What the members of a gang share. */
typedef struct {
    Record record;
    int64_t size;
    char *hosts; /* their nodes' addresses, by number, with commas */
} Gang;

/* What the scheduler picked on the node. */
typedef struct {
    Record record;
    VEC(AssignedPort *) ports;
    VEC(AssignedCores *) cores;
    VEC(AssignedDevice *) devices;
    VEC(AssignedVolume *) volumes; /* the dynamic ones */
    bool oversubscribed;           /* the tasks' memory_max applies */
    Gang *gang;                    /* may be NULL. In a plan, only a gang's first member has it */
} Assignment;

typedef struct {
    Record record;
    Id alloc_id, node_id;             /* of the one that failed */
    int64_t time_ns, clock_offset_ns; /* in steady time */
    int64_t delay_ns;
} RescheduleEvent;

/* How an allocation came to be, and why it ends. */
typedef struct {
    Record record;
    Id previous, next, preempted_by;
    Ids preempted;
    VEC(RescheduleEvent *) reschedules;
    char *stop_reason;
    bool no_shutdown_delay;
    bool migrated;     /* a drain or a rebalancing stopped it */
    bool cut_short;    /* a drain or its gang stopped its batch work, so however its tasks end, it has failed */
    bool handed_over;  /* its room went to an allocation that waits on the node until this one has stopped */
    bool awaits_quota; /* it has taken over the quota of `previous`, and is not sent to its node until that has ended */
    bool was_up;       /* before it was updated in place, which asks for a new verdict */
    Ids awaited;       /* if it has any, `awaits_quota` is for these, which it preempted and which have yet to end */
    bool yields_quota; /* `preempted_by` awaits it */
    bool reclaimed;    /* it evicted borrowed work by its quota's guarantee */
} AllocHistory;

typedef struct {
    Record record;
    Id id, node_id, eval_id;
    Job *job; /* not on the wire: see alloc_link_job */
    int64_t job_revision;
    int64_t group;          /* a position in the job's groups */
    int64_t number;         /* the N of its name, "job.group[N]" */
    Assignment *assignment; /* these three may be NULL */
    AllocHistory *history;
    AllocReport *report;
    int64_t create_time_ns, modify_time_ns, create_index, modify_index;
    int64_t desired_index;         /* when what the server wants of it last changed */
    int64_t ended_ns, ended_index; /* in steady time */
    uint8_t desired, status;       /* DesiredStatus, ClientStatus */
    bool deployed;                 /* placed or updated by the deployment of its job's revision */
    bool canary;                   /* until it is promoted */
    uint8_t health;                /* Health, under that revision: its client's verdict, or an operator's */

    /* Not part of the row: where a server's indexes hold it. */
    uint32_t job_slot, node_slot;
} Alloc;
typedef VEC(Alloc *) Allocs;

extern const Type task_event_type, task_state_type, task_states_type, alloc_report_type, assigned_port_type,
    assigned_cores_type, assigned_device_type, assignment_type, gang_type, reschedule_event_type, alloc_history_type,
    alloc_type;

static inline Group *alloc_group(const Alloc *alloc)
{
    return alloc->job->groups.items[alloc->group];
}

/* Whether its tasks have ended, or count as ended. */
static inline bool alloc_has_ended(const Alloc *alloc)
{
    return alloc->status >= CLIENT_COMPLETE;
}

static inline bool alloc_timed_out(const Alloc *alloc)
{
    return alloc->status == CLIENT_FAILED && alloc->report && alloc->report->timed_out;
}

/* Whether it runs, or will, and is wanted. */
static inline bool alloc_is_live(const Alloc *alloc)
{
    return alloc->desired == DESIRED_RUN && !alloc_has_ended(alloc);
}

/* Whether it is kept from its node for now. That holds even once it is told to stop: if it ended first, it would have
 * no quota to pass on, and its replacement would lose its place. */
static inline bool alloc_awaits_quota(const Alloc *alloc)
{
    return alloc->history && alloc->history->awaits_quota && !alloc_has_ended(alloc);
}

enum {
    ALLOCS_AHEAD = 16
};

/* For a loop over a long list that is at this position: asks for a row that it will soon come to. */
static inline void alloc_prefetch(const Allocs *allocs, size_t at)
{
    if (at + ALLOCS_AHEAD < allocs->count)
        prefetch(allocs->items[at + ALLOCS_AHEAD], sizeof(Alloc));
}

/* These two give an empty one for NULL. */
const AllocHistory *alloc_history(const Alloc *alloc);
const Assignment *alloc_assignment(const Alloc *alloc);

static inline bool alloc_has_volume(const Alloc *alloc, Id volume_id)
{
    VEC_EACH (assigned, &alloc_assignment(alloc)->volumes)
        if (id_equal(assigned->volume->id, volume_id))
            return true;
    return false;
}

/* Whether it serves; false for NULL. Only an allocation that replaces another, or that a deployment placed, has to
 * prove itself. One that failed its deployment and runs on holds up no drain. */
static inline bool alloc_is_up(const Alloc *alloc)
{
    if (!alloc || alloc->status != CLIENT_RUNNING)
        return false;
    if (alloc->health == HEALTH_GOOD)
        return true;
    return alloc->deployed ? alloc->health == HEALTH_BAD : !id_is_set(alloc_history(alloc)->previous);
}

/* An empty one if none were reported. The caller has the reference. */
TaskStates *alloc_task_states(const Alloc *alloc);

char *alloc_name(const Alloc *alloc);
/* The CPU and memory_max that one of its tasks was given. */
int64_t alloc_task_cpu_mhz(const Alloc *alloc, const Task *task);
int64_t alloc_task_memory_max_mb(const Alloc *alloc, const Task *task);

/* The most that a group's tasks need at one time, with cores counted at `core_mhz` each. */
Amounts group_amounts(const Group *group, int64_t core_mhz);
Amounts alloc_amounts(const Alloc *alloc);

/* Points an allocation from the wire at its job, and checks that the job has its group. */
MUST_USE Error *alloc_link_job(Alloc *alloc, const Job *job);
