/* A device plugin turns the units that a task was given into device nodes, mounts and variables. Since 1.1.
 *
 * It is a fingerprinter too, and reports its units with OrchFacts.unit. The scheduler gives each healthy unit to one
 * task at a time. Before each start of that task, the host asks the plugin that reported its units what it needs, and
 * passes that to the task's driver in OrchTask. */
#pragma once

#include "orch/fingerprint.h"
#include "orch/task.h"

#define ORCH_DEVICE "orch.device/1"

/* As in the OrchUnit that the plugin reported. The units of an OrchFacts.resource have the ids "0", "1" and so on. */
typedef struct OrchUnitName {
    size_t size;
    const char *resource;
    const char *id;
} OrchUnitName;

typedef struct OrchDeviceRequest {
    size_t size;
    const char *run_id;
    const OrchUnitName *const *units; /* One or more. */
    /* The task has a root and a /dev of its own. Otherwise it sees all that the host has, and gets only variables. */
    bool isolated;
} OrchDeviceRequest;

/* Takes what the task is to get. Valid, on the calling thread, until prepare returns. The host copies every argument.
 * Of two with the same path in the task, or the same name, the later stands. All paths are absolute. */
typedef struct OrchGrant OrchGrant;
struct OrchGrant {
    size_t size;
    void (*node)(OrchGrant *grant, const OrchDeviceNode *node);
    void (*mount)(OrchGrant *grant, const OrchMount *mount);
    /* "NAME=value". The job's `env` and templates may read it, and cannot change it. */
    void (*variable)(OrchGrant *grant, const char *variable);
};

typedef struct OrchDevice {
    size_t size;
    /* Fails for a unit that it does not have, or that cannot be used. It may be repeated for a run, and no call tells
     * it of the run's end, so it should hold nothing for one. Thread: a worker; calls overlap each other and a probe.
     */
    bool (*prepare)(void *self, OrchCall *call, const OrchDeviceRequest *request, OrchGrant *grant);
} OrchDevice;
