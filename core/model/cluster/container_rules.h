/* What a namespace's capabilities mean for the tasks that the oci driver may run. */
#pragma once

#include "model/cluster/cluster.h"

/* Beyond namespace_check_job. That one is also made when a log entry is applied, so its answers must never change. */
MUST_USE Error *container_rules_check(const Namespace *row, const Job *job);
