/* The constraints and affinities of a `device` block, tried on one kind of device. */
#pragma once

#include "model/cluster/node.h"
#include "model/job/constraint.h"

/* Borrows the texts and the device. */
typedef struct {
    const char *left, *operand, *right;
    const NodeDevice *device;
    Matcher *matcher;
    bool varies; /* from unit to unit */
    bool holds;  /* for every unit, unless it varies; if this is false, for none */
} DeviceRule;

DeviceRule device_rule_new(const char *left, const char *operand, const char *right, const NodeDevice *device);
bool device_rule_holds(const DeviceRule *rule, int64_t unit);
void device_rule_free(DeviceRule *rule);

/* The value of a target such as "${device.attr.memory}" for one unit, or NULL. Any other text is itself. */
const char *device_target_value(const char *target, const NodeDevice *device, int64_t unit);
/* For a quantity such as "8 GiB": sets `amount` to it in the base unit, and returns that unit. Otherwise NULL. */
const char *device_quantity_parse(const char *text, double *amount);
