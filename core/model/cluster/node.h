/* A node: a machine that runs allocations, as its client describes it and the servers record it. */
#pragma once

#include "model/record/record.h"

typedef struct {
    Record record;
    char *name, *description;
    bool detected, healthy;
    StringMap attributes;
    Value *task_schema; /* the keys that a task's `config` may have */
    int64_t update_time_ns;
} NodeDriver;

/* An address on which ports can be given out. `network` is "default" or the name of a host_network. */
typedef struct {
    Record record;
    char *network, *address, *cidr, *device, *mac;
    int64_t speed_mbits;
    Ints reserved_ports;
} NodeAddress;

/* What sets one unit of a device apart from the others. */
typedef struct {
    Record record;
    char *problem; /* empty while it is healthy */
    StringMap attributes;
} UnitDetails;

/* A countable resource, such as one model of GPU or a pool of licences. Its units are numbered from 0. */
typedef struct {
    Record record;
    char *vendor, *type, *name;
    int64_t count;
    Strings unit_ids;           /* if the units have names of their own: `count` of them */
    StringMap attributes;       /* those that all its units have alike */
    VEC(UnitDetails *) details; /* for each of `unit_ids`, or none at all */
} NodeDevice;

typedef struct {
    Record record;
    char *name, *path;
    bool read_only;
    /* The rest is set only for a dynamic one, which the servers add: see state/volumes.h. */
    Id id;
    char *namespace_name;
    int64_t modes; /* see volume_mode_bit */
} HostVolume;

typedef struct {
    Record record;
    char *name, *value;
    char *origin; /* "probed", "estimated" or "overridden" */
    char *source; /* what was read, or the setting */
} ProbeFact;

/* What one fingerprinter found. */
typedef struct {
    Record record;
    char *name;
    char *error;    /* empty unless the probe failed */
    char *override; /* the setting that stands in for a failed probe */
    Strings warnings;
    VEC(ProbeFact *) facts;
} Probe;

typedef struct {
    int64_t cpu_mhz, memory_mb, disk_mb;
} Amounts;

typedef enum {
    NODE_INITIALIZING,
    NODE_READY,
    NODE_DOWN
} NodeStatus;
typedef enum {
    NODE_ELIGIBLE,
    NODE_INELIGIBLE
} NodeEligibility;
extern const char *const node_status_names[], *const node_eligibility_names[];

/* While a node has one, it is ineligible and its allocations are moved off it. */
typedef struct {
    Record record;
    int64_t deadline_ns; /* from its start. 0 is none, and less than that is at once */
    bool ignore_system;
    int64_t started_ns;
    int64_t force_at_ns, clock_offset_ns; /* in steady time; 0 without a deadline */
} Drain;

typedef enum {
    DRAIN_DRAINING,
    DRAIN_COMPLETE,
    DRAIN_CANCELED
} DrainStatus;

/* What became of a node's latest drain. */
typedef struct {
    Record record;
    uint8_t status; /* DrainStatus */
    int64_t started_ns, updated_ns;
    StringMap meta;
} DrainNote;

/* Something that happened to a node. */
typedef struct {
    Record record;
    char *subsystem, *message;
    int64_t time_ns, create_index;
} NodeEvent;

typedef struct {
    Record record;
    Id id;
    char *name, *datacenter, *node_class, *pool, *http_address;
    StringMap attributes, meta;
    VEC(NodeDriver *) drivers;
    VEC(HostVolume *) host_volumes; /* the static ones, and then the dynamic ones by name */
    VEC(Probe *) probes;

    Amounts total, reserved;
    Ints cores, reserved_cores; /* ids, ascending */
    VEC(NodeAddress *) addresses;
    Ints reserved_ports; /* on every address */
    int64_t min_dynamic_port, max_dynamic_port;
    int64_t max_allocs;    /* 0: no limit */
    Strings network_modes; /* those that its network plugins offer */
    VEC(NodeDevice *) devices;
    bool speaks_https;

    /* The server's. */
    uint8_t status, eligibility;
    Id secret;
    Drain *drain; /* these two may be NULL */
    DrainNote *last_drain;
    VEC(NodeEvent *) events; /* the latest few, oldest first */
    int64_t status_time_s, status_index, create_index, modify_index;
} Node;

extern const Type node_driver_type, node_address_type, unit_details_type, node_device_type, host_volume_type,
    probe_fact_type, probe_type, drain_type, drain_note_type, node_event_type, node_type;

#define DEFAULT_HOST_NETWORK "default"

/* Checks what a client says of itself. */
MUST_USE Error *node_validate(const Node *node);

/* What allocations may use: the total less what is reserved, and never below 0. */
Amounts node_capacity(const Node *node);
/* The speed of one core. */
int64_t node_core_mhz(const Node *node);

/* NULL if the unit is healthy. */
const char *device_unit_problem(const NodeDevice *device, int64_t unit);

/* NULL if it has none of that name. */
const HostVolume *node_volume(const Node *node, const char *name);
/* Gives each volume whose name has the prefix in turn, and then NULL. `next` starts at 0. */
const HostVolume *node_next_volume(const Node *node, const char *prefix, size_t *next);
/* Where in `host_volumes` a dynamic one of that name is, or would go. */
size_t node_dynamic_volume_position(const Node *node, const char *name);

/* The highest cluster version that it knows. */
int64_t node_cluster_version(const Node *node);

static inline bool node_takes_work(const Node *node)
{
    return node->status == NODE_READY && node->eligibility == NODE_ELIGIBLE;
}

/* The value of a name such as "attr.kernel.name", "meta.rack" or "node.unique.id", or NULL. An id is
 * written into `room`. */
const char *node_fact(const Node *node, const char *name, IdText *room);
