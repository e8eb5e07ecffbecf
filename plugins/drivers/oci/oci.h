/* What the files of the oci driver share. */
#pragma once

#include "drivers/oci/reference.h"
#include "orch/util/image_sandbox.h"
#include "orch/util/json.h"

#define LAUNCHER "orch-oci-launcher"
#define PULLER "orch-oci-puller"

typedef struct {
    const OrchHost *host;
    const OrchValue *settings;
    OrchPulls pulls;

    pthread_mutex_t lock; /* for what follows */
    int programs;         /* see OrchImageSandbox; -1 until the first start */
    pthread_t gc_thread;
    int gc_stop_fd; /* -1 until that thread runs */
} Oci;

/* settings.c */
extern const OrchField *const oci_settings_schema[];
bool settings_check(OrchCall *call, const OrchValue *settings);
/* The node's own address on its bridge, or NULL. */
char *bridge_address(const OrchHost *host);

/* pull.c: gets the task's image if need be, and makes it the run's. Returns its record: see request.h. */
json_t *image_provide(Oci *driver, OrchCall *call, const OrchTask *task);

/* gc.c: removes the images that go unused, and the layers that no image has. */
void gc_start(Oci *driver);
void gc_stop(Oci *driver);

/* config.c */
typedef struct {
    OrchContainer container;
    OrchImageSandbox sandbox;
    OrchStrings argv, env, layers;
    char *hostname, *work_dir;
} Plan;

/* Checks the config against what the driver can do and the operator allows. Free the plan after a failure too. */
bool plan_decode(const Oci *driver, OrchCall *call, const OrchTask *task, Plan *plan);
/* Adds what the image says, where the config does not. The plan points into the record. */
bool plan_apply_image(const Oci *driver, OrchCall *call, const json_t *image, Plan *plan);
void plan_free(Plan *plan);
#define AUTO_PLAN __attribute__((cleanup(plan_free)))
/* Whether its network_mode is unset, or names the bridge. */
bool has_default_network(const OrchTask *task);
bool plan_ask_for_network(void *self, OrchCall *call, const OrchTask *task, OrchNetworkRequest *request);

bool refuse_key(OrchCall *call, const char *key, const char *value, const char *advice);

/* podman.c */
extern const OrchField *oci_task_schema[];
bool podman_decode(OrchCall *call, Plan *plan);

/* mounts.c: makes the container's volumes, and its files in /etc. */
bool mounts_decode(OrchCall *call, OrchContainer *container);
bool mounts_prepare(const Oci *driver, OrchCall *call, const json_t *image, Plan *plan);

/* runs.c */
bool run_start(void *self, OrchCall *call, const OrchTask *task);
bool run_inspect(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status);
bool run_stop(void *self, OrchCall *call, const char *run_id, int signal);
bool run_remove(void *self, OrchCall *call, const char *run_id);
bool run_list(void *self, OrchCall *call, OrchRuns *runs);
bool run_stats(void *self, OrchCall *call, const char *run_id, OrchUsage *usage);
bool run_exec(void *self, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code);
