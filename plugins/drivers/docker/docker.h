/* What the files of the docker driver share. */
#pragma once

#include <pthread.h>

#include "drivers/docker/engine.h"
#include "orch/process.h"
#include "orch/util/container.h"

/* The name of a container that cannot have its task's, or no longer does. Release 0.1.0 gave it to all. */
#define RUN_NAME "orch-%s"
/* The container that holds a group's network for a run. */
#define HOLDER "orch-%s-network"
#define OWNER_LABEL "orch.owner"
#define RUN_LABEL "orch.run_id"
#define ALLOC_LABEL "orch.alloc_id"
#define TASK_LABEL "orch.task_name"
#define IPV6_LABEL "orch.advertise_ipv6"
#define LOGS_LABEL "orch.logs"
/* For the format of a request that lists containers. */
#define WITH_LABEL(label) "filters=%%7B%%22label%%22:%%5B%%22" label "%%22%%5D%%7D"

enum {
    INSPECT_MS = 10000
};

typedef struct {
    const OrchHost *host;
    const OrchValue *settings;
    Engine engine;
    char *tls_files[3];
    char *runtimes; /* as the engine last listed them; only for the probe */
    char *owner;    /* tells this agent's containers from those of another on the same engine */

    OrchPulls pulls;

    pthread_t gc_thread;
    int gc_stop_fd; /* -1 until that thread runs */
} Docker;

/* schema.c */
extern const OrchField *const docker_settings_schema[];

/* container.c: the body of the request that creates a task's container. */
typedef struct {
    const Docker *driver;
    OrchCall *call;
    const OrchTask *task;
    json_t *body;
    json_t *host; /* its HostConfig */
    int pins;
    OrchContainer container;
} Plan;

/* Checks the config against what the operator allows, and fills in the plan. Free its `container` in any case. */
bool plan_container(Plan *plan);
json_t *container_labels(const Docker *driver, const OrchTask *task);

/* names.c */
typedef struct {
    char text[72];
} ContainerId;

typedef enum {
    NAME_NOT_OURS, /* no container has it, or someone else's */
    NAME_OF_THIS_RUN,
    NAME_OF_EARLIER_RUN,
} NameHolder;

char *container_name(const json_t *labels);
/* Both take an item of the engine's list. Labels alone prove nothing: an image committed from a container has them. */
bool container_is_named(const json_t *listed, const char *name);
bool container_is_of_task(const json_t *listed);
/* Leaves the id empty if the run has no container. */
bool container_find(Docker *driver, OrchCall *call, const char *run_id, ContainerId *id);
void container_remember(const Docker *driver, const char *run_id, const char *id);
void container_forget(const Docker *driver, const char *run_id);
/* engine_request, for "/containers/ID/ACTION". The status is HTTP_NOT_FOUND if the run has no container. */
bool container_request(Docker *driver, OrchCall *call, Request *request, const char *run_id, const char *action);
/* Says who has the name that a container with these labels wants, and takes it from an earlier run. */
NameHolder container_free_name(Docker *driver, OrchCall *call, const char *name, const json_t *labels);

/* mounts.c */
bool plan_mounts(Plan *plan);
/* Mounts a file of the agent's, unless the plan has something at that path already. */
void plan_default_file(Plan *plan, const char *source, const char *target);

/* pins.c */
/* A path at which the engine will find what is at this one now. NULL if the call has failed. */
char *pin_source(Plan *plan, const char *real, bool may_create);
/* Fails the call anew, with the cause, if the request has failed because the engine cannot see a pin. Returns false. */
bool pins_explain(OrchCall *call, const Request *failed);
bool pins_remove(const Docker *driver, OrchCall *call, const char *run_id);

/* network.c */
bool plan_network(Plan *plan);
/* Starts the holder, if the plan needs one, and moves to it what only it can have. */
bool network_hold(Docker *driver, Plan *plan);

/* images.c */
typedef enum {
    IMAGE_PULLED,
    IMAGE_LOADED,
    IMAGE_EMPTY,
} ImageSource;

/* The name as the engine takes it, with a tag or digest. NULL if it is malformed. */
char *image_reference(OrchCall *call, const char *image);
/* Creates a container, having got its image if need be. Succeeds if the run has it already. */
bool image_instantiate(Docker *driver, OrchCall *call, const OrchTask *task, ImageSource source, const char *name,
                       const json_t *body, ContainerId *id);

/* gc.c: removes this agent's dangling containers, and the images that it fetched once they go unused. */
void gc_start(Docker *driver);
void gc_stop(Docker *driver);
/* Records that this agent has just used an image, which is its own from now on if `adopt` is set. Returns if it is. */
bool gc_touch_image(const Docker *driver, const char *reference, const char *image_id, bool adopt);
bool gc_list_runs(void *self, OrchCall *call, OrchRuns *runs);

/* runs.c */
/* The file that exists from before a run's containers until after them, and holds its follower's place. */
char *run_record_path(const Docker *driver, const char *run_id);
bool container_delete(Docker *driver, OrchCall *call, const char *name);
bool run_start(void *self, OrchCall *call, const OrchTask *task);
bool run_inspect(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status);
bool run_stop(void *self, OrchCall *call, const char *run_id, int signal);
bool run_kill(void *self, OrchCall *call, const char *run_id);
bool run_remove(void *self, OrchCall *call, const char *run_id);
bool run_signal(void *self, OrchCall *call, const char *run_id, int signal);
bool run_stats(void *self, OrchCall *call, const char *run_id, OrchUsage *usage);

/* exec.c */
bool run_exec(void *self, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code);
