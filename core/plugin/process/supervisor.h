/* The supervised processes of one driver. All that is known of a run is in two files, a FIFO that its shim reads and
 * the status that its shim writes, so a new agent needs nothing from the old one. Any thread; these calls block. */
#pragma once

#include "base/data/error.h"
#include "orch/process.h"

typedef struct Supervisor Supervisor;

/* Called on the supervisor's own thread when a run that it started or inspected has ended. */
typedef void RunEnded(void *context, const char *run_id);

/* Touches nothing until it is used. */
Supervisor *supervisor_new(const char *folder, const char *shim_path, RunEnded *on_end, void *context);
/* The processes carry on. Accepts NULL. */
void supervisor_free(Supervisor *supervisor);
const char *supervisor_shim_path(const Supervisor *supervisor);

/* See OrchProcesses. */
MUST_USE Error *supervisor_start(Supervisor *supervisor, OrchCall *call, const OrchTask *task,
                                 const OrchProcess *process);
MUST_USE Error *supervisor_inspect(Supervisor *supervisor, const char *run_id, OrchRunStatus *status);
MUST_USE Error *supervisor_signal(Supervisor *supervisor, const char *run_id, int signal);
MUST_USE Error *supervisor_remove(Supervisor *supervisor, OrchCall *call, const char *run_id);
MUST_USE Error *supervisor_list(Supervisor *supervisor, OrchRuns *runs);
MUST_USE Error *supervisor_stats(Supervisor *supervisor, const char *run_id, OrchUsage *usage);
