/* Makes an orch that knows one more cluster version than this tree does. */
#pragma once

#include "model/cluster/cluster.h"

#define CLUSTER_VERSION (CLUSTER_VERSION + 1)
