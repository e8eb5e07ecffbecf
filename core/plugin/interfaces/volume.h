/* The volume interface: see orch/volume.h. client/volume_operations.c and client/steps/volumes.c call it. */
#pragma once

#include "model/cluster/volume.h"
#include "plugin/host/interface.h"
#include "plugin/host/registry.h"

extern const Interface volume_interface;

/* On the loop: the running volume plugin of that name, or NULL. */
Plugin *volume_find_plugin(const PluginRegistry *registry, const char *name);
bool volume_plugin_mounts(const Plugin *plugin);

/* All is borrowed, and only read. */
typedef struct {
    const Plugin *plugin;
    const char *volumes_dir;
    const Volume *volume;
    /* For mount and unmount. */
    Id alloc_id;
    const VolumeRequest *request;
} VolumeCall;

/* plugin_call for each method. The first takes the options of the volume's operation, and fills in the report. */
MUST_USE Error *volume_plugin_create(VolumeCall what, Call *call, VolumeReport *report);
MUST_USE Error *volume_plugin_remove(VolumeCall what, Call *call);
/* These two do for a plugin that lacks the method, too. The caller frees the path. */
MUST_USE Error *volume_plugin_mount(VolumeCall what, Call *call, char **path);
MUST_USE Error *volume_plugin_unmount(VolumeCall what, Call *call);
