/* Allocations for the client's tests. */
#pragma once

#include "model/cluster/alloc.h"

/* One of a batch job whose only group has these members, as JSON with ' for ". */
Alloc *test_alloc(const char *group_members);
