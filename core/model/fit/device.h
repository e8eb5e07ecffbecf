/* Matches a job's `device` blocks with a node's countable resources. */
#pragma once

#include "model/cluster/alloc.h"

/* One number for one unit of one kind of device. */
int64_t device_unit_key(const char *vendor, const char *type, const char *name, int64_t unit);

/* Finds units, outside the ascending keys in `taken`, for every device that the group asks for, and adds
 * them to `out` unless it is NULL. Each `device` block is served from one kind of device. */
bool devices_pick(const Group *group, const Node *node, const Ints *taken, Assignment *out);

/* The most free units that one kind of device on the node has for this request. */
int64_t device_free_units(const DeviceRequest *request, const Node *node, const Ints *taken);

/* The unit's own name if it has one, and otherwise its number. */
char *device_unit_id(const NodeDevice *device, int64_t unit);
const NodeDevice *node_find_device(const Node *node, const AssignedDevice *assigned);
