/* The parts of orch_container_decode. */
#pragma once

#include "orch/util/container.h"
#include "util/devices.h"

bool container_decode_mounts(OrchCall *call, OrchContainer *container);
bool container_decode_devices(OrchCall *call, OrchContainer *container);
