/* Calls into a running driver, with the host's supervised processes standing in for what it leaves to them.
 * Each has the meaning of its namesake in the SDK, and blocks: call it from a worker. */
#pragma once

#include "plugin/call.h"
#include "plugin/plugin.h"

MUST_USE Error *driver_start(const Plugin *driver, Call *call, const OrchTask *task);
MUST_USE Error *driver_inspect(const Plugin *driver, Call *call, const char *run_id, OrchRunStatus *status);
MUST_USE Error *driver_stop(const Plugin *driver, Call *call, const char *run_id, int signal);
MUST_USE Error *driver_kill(const Plugin *driver, Call *call, const char *run_id);
MUST_USE Error *driver_remove(const Plugin *driver, Call *call, const char *run_id);
MUST_USE Error *driver_list(const Plugin *driver, Call *call, Strings *run_ids);

/* These give ERROR_UNSUPPORTED where the driver lacks the ability. */
MUST_USE Error *driver_signal(const Plugin *driver, Call *call, const char *run_id, int signal);
MUST_USE Error *driver_stats(const Plugin *driver, Call *call, const char *run_id, OrchUsage *usage);
MUST_USE Error *driver_exec(const Plugin *driver, Call *call, const OrchTask *task, const OrchCommand *command,
                            int *exit_code);
