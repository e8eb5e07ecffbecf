/* What may be collected, once it is old enough. Removing it never makes work appear or vanish. */
#pragma once

#include "state/state.h"

bool job_is_garbage(const JobEntry *entry);
bool alloc_is_garbage(const Alloc *alloc, const JobEntry *entry, int64_t now_ns);
bool deployment_is_garbage(const Deployment *deployment, const JobEntry *entry);
bool node_is_garbage(const NodeEntry *entry);
