/* Cluster versions, which let servers and nodes of two releases work together.
 *
 * Each field, enum value and command names the version that brought it in its table (Field.since, NEW_VALUES), and each
 * change to how a command applies is listed here. A cluster's version is the highest that all of its servers know. The
 * leader logs nothing newer than that, and a node gets no work that is newer than what it knows. */
#pragma once

#include "model/record/record.h"

enum {
    FIRST_CLUSTER_VERSION = 1,
    CLUSTER_VERSION = 2, /* the highest that this build knows */
};

/* Changes to how a command applies, by the version that brought each. Apply asks state_has. */
typedef enum {
    CHANGE_STEADY_TIME = 2,      /* see state/steady_time.h */
    CHANGE_QUOTA_HANDOVER = 2,   /* an allocation's end releases the successor that awaits its quota */
    CHANGE_REPEATED_STOP = 2,    /* StopAlloc passes no_shutdown_delay on to an allocation that is stopping already */
    CHANGE_PORTS_BY_ADDRESS = 2, /* a plan may give out one static port on two addresses of a node */
    CHANGE_HISTORY = 2,          /* an allocation's end is recorded: see state/history.h */
    CHANGE_VOLUMES = 2,          /* a node's host volumes may be dynamic: see state/volumes.h */
} ApplyChange;

/* A node's attribute: the highest version that it knows. Without it, that is the first. */
#define CLUSTER_VERSION_ATTRIBUTE "orch.cluster_version"

/* The version that a record needs, and the field that makes it so. `field` is NULL for the first version. */
typedef struct {
    int64_t version;
    const Field *field;
} VersionNeed;

/* The version that brought one of an enum's values. */
int64_t field_value_version(const Field *field, uint8_t value);
/* A field that is empty, advisory or at its default needs nothing, since it can be left out. */
VersionNeed record_version_need(const void *record);
/* The same for a record of which one list counts only with this item. */
VersionNeed record_version_need_with(const void *record, const void *list, const void *item);
/* What users call the field, for a message. */
const char *version_need_name(VersionNeed need);
