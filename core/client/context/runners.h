/* The state of an allocation's runner and of its tasks' runners, which the steps share with client/runner. */
#pragma once

#include "client/context/context.h"
#include "client/lifecycle/task_machine.h"
#include "plugin/interfaces/device.h"

typedef struct AllocRunner AllocRunner;
typedef struct StepWalk StepWalk;
typedef struct TaskCall TaskCall;
typedef struct TaskTemplates TaskTemplates;

typedef struct {
    AllocRunner *owner;
    TaskProgress *progress;
    Hosted *driver; /* NULL if this node does not run it */
    StepWalk *steps;
    TaskCall *call, *removal;
    TaskTemplates *templates;      /* while it has any to keep up to date */
    const StringMap *template_env; /* what those with `env = true` set; NULL while `templates` is */
    List secret_reads;             /* see client/secrets/reads.h */
    StringMap secret_items;        /* of its `secret` blocks, by NAME.KEY */
    bool has_secret_items;         /* of them all, which a new agent must first read again */
    Grant devices;                 /* for the run `devices_run` */
    Id devices_run;
    Alarm *deadline, *poll;
    int64_t armed_ns;
    uint8_t signalled_stage; /* the stage whose stop or kill has been sent */
    bool unverified;         /* its run is an earlier agent's, and has not been inspected yet */
    bool needs_confirmation; /* it must not start before a server has said that it is still wanted */
    bool stale;              /* its run is to be inspected */
    bool paused;             /* a call failed: the next waits for the poll */
    bool removal_paused;
    char *address; /* of its run, as the driver tells it: empty for none, and NULL until it is inspected */
    bool advertises_address;

    /* The last measurement of its usage. */
    Id sampled_run;
    int64_t sampled_ns, sampled_user_ns, sampled_system_ns;
    bool is_being_metered; /* see client/meter.c */
} TaskRunner;

typedef struct AllocServices AllocServices;

struct AllocRunner {
    Client *client;
    Stored stored;
    VEC(TaskRunner *) tasks;
    char *dir;
    Link in_queue;  /* Client.awake or Client.parked */
    Link in_report; /* Client.unreported or Client.reporting */
    StepWalk *steps;
    bool changed;
    bool prepared; /* this agent has prepared all of its steps */
    bool adopted;  /* or has at least tried those that running tasks need */
    bool waited;   /* it has said that it waits for another */
    bool settled;  /* it has ended, and holds nothing but its folder */
    bool evicted;  /* its folder is to go */
    int64_t settled_ns;
    int64_t disk_sent_ns; /* monotonic: when its disk was last sent whole to another node, or 0 */
    int64_t reported_during_pull;

    AllocServices *services; /* while it has any registered */
    bool services_pending;   /* a new agent cannot yet tell how they stand: the last report holds */
    Alarm *drain_alarm;      /* while a shutdown delay may outlast a drain */
    Alarm *time_limit;       /* while it runs under one */
    Alarm *health_alarm;     /* while its health is being judged */
    int64_t judged_revision, judging_began_ns;
    uint8_t turn;         /* TurnStage: see client/steps/restart_turn.c */
    int64_t restarted_ns; /* when it got its turn, which further restarts do not prolong */
};

static inline const Task *task_runner_task(const TaskRunner *runner)
{
    return records_find(&alloc_group(runner->owner->stored.alloc)->tasks, runner->progress->name);
}

/* Whether its folder is gone, or is to go as soon as it has ended. */
static inline bool alloc_runner_is_collected(const AllocRunner *runner)
{
    return runner->evicted || runner->stored.progress->abandoned || runner->stored.progress->folder_removed;
}

/* Has it advanced soon. With `changed`, its progress is saved and reported then. */
void alloc_runner_wake(AllocRunner *runner, bool changed);
/* Has it advanced again when the node, a server's answer or another allocation changes. */
void alloc_runner_park(AllocRunner *runner);

/* Whether a task may restart now for a changed template. If not, the runner is woken once it may. */
bool alloc_runner_use_turn(AllocRunner *runner);

/* The name may be empty if there is only one task. */
MUST_USE Error *alloc_runner_find_task(const AllocRunner *runner, const char *name, TaskRunner **task);
/* Fails unless its driver can be asked about its run. */
MUST_USE Error *task_runner_require_running(const TaskRunner *task);
bool task_runner_is_running(const TaskRunner *task);
/* For the task machine. */
TaskContext task_runner_context(const TaskRunner *runner);
