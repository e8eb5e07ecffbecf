/* Runs chains of CNI plugins, as the Container Network Interface specifies. These calls block. */
#pragma once

#include "base/data/value.h"
#include "base/loop/call.h"
#include "lang/config/config.h"

/* All is borrowed. */
typedef struct {
    const ClientConfig *config;
    const char *shim_path;
    const char *mode; /* "bridge" or "cni/NAME" */
    const char *container_id, *namespace_path;
    const char *args; /* "KEY=value;..." */
    const Value *port_mappings;
} CniAttachment;

/* Adds "bridge" if its plugins are installed, and "cni/NAME" for each network in cni_config_dir. */
void cni_find_modes(const ClientConfig *config, Strings *modes);

/* `address` gets the namespace's IP address, if it was given one. */
MUST_USE Error *cni_add(const CniAttachment *attachment, Call *call, char **address);
/* Safe after a failed or interrupted add, and to repeat. */
MUST_USE Error *cni_delete(const CniAttachment *attachment, Call *call);
