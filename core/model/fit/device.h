/* Matches a job's `device` blocks with a node's countable resources. */
#pragma once

#include "model/cluster/alloc.h"

/* One number for one of an allocation's units, by its place in the list. */
int64_t assigned_unit_key(const AssignedDevice *assigned, size_t at);
/* Whether none of the ascending keys in `taken` is for that unit. */
bool assigned_unit_is_free(const AssignedDevice *assigned, size_t at, const Ints *taken);
/* Its id if it has one, and otherwise its number. `node` may be NULL. */
char *assigned_unit_id(const AssignedDevice *assigned, size_t at, const Node *node);

/* Finds healthy units, outside `taken`, for every device that the group asks for, and adds them to `out` unless it is
 * NULL. Each `device` block is served from one kind of device. */
bool devices_pick(const Group *group, const Node *node, const Ints *taken, Assignment *out);
/* The sum of the weights of the affinities that those units would meet. */
double devices_liking(const Group *group, const Node *node, const Ints *taken);

/* How one kind of device stands to a request, for `job why`. */
typedef struct {
    const NodeDevice *device;        /* NULL if the node has none by the request's name */
    const Constraint *unmet;         /* one that leaves fewer units than are wanted, or NULL */
    int64_t suitable, healthy, free; /* each counts some of the one before */
    int64_t unhealthy_unit;          /* the first among the suitable, if there is one */
} DeviceOffer;

/* Of the kind that comes nearest to serving the request. */
DeviceOffer device_best_offer(const DeviceRequest *request, const Node *node, const Ints *taken);
