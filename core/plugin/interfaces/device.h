/* The device interface: see orch/device.h. client/steps/devices.c calls it. */
#pragma once

#include "orch/device.h"
#include "plugin/host/interface.h"

/* A device node or a mount. */
typedef struct {
    Record record;
    char *host_path, *task_path;
    char *permissions; /* of a node */
    char *propagation; /* of a mount, and so is the next */
    bool read_only;
} GrantedPath;
typedef VEC(GrantedPath *) GrantedPaths;

/* What a task gets for its units. A zeroed one is nothing. */
typedef struct {
    GrantedPaths nodes, mounts;
    Strings variables; /* "NAME=value"; a later one outranks an earlier */
} Grant;

extern const Interface device_interface;

/* plugin_call. Checks what the plugin gives, and adds it to `grant`, in which no two have one path in the task. */
MUST_USE Error *device_prepare(const Plugin *plugin, Call *call, const OrchDeviceRequest *request, Grant *grant);
void grant_free(Grant *grant);
#define AUTO_GRANT CLEANUP(grant_free)
