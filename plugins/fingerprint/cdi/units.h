/* Tells which of the specs' devices are separate pieces of hardware. */
#pragma once

#include "spec.h"

/* Returns those devices, each of which has gained:
 *
 *     vendor, type     from its kind: "nvidia" and "gpu" for "nvidia.com/gpu"
 *     names            a list of all the names that the specs have for it
 *     nodes            a map whose keys stand for its own device nodes */
json_t *units_of(const json_t *devices);
