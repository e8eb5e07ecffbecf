/* What the commands for allocations share with those for jobs. */
#pragma once

#include "cmd/orch/cli/command.h"

/* Restarts one task, or with "" those that run, as the flags -all-tasks and -no-shutdown-delay say. */
MUST_USE Error *restart_in_place(Cli *cli, const char *alloc_id, const char *task);
