/* Runs a helper program to its end, and keeps what it writes:
 *
 *     ORCH_AUTO_HELPER OrchHelper state = {.argv = (const char *const[]){"runc", "state", run_id, NULL}};
 *     if (!orch_helper_run(call, &state))
 *         return false;
 *
 * It runs in "/", as the agent's user. A task is started with orch/process.h. */
#pragma once

#include "orch/host.h"
#include "orch/util/base.h"

ORCH_BEGIN_C

/* What a helper writes to a stream past this is dropped. */
#define ORCH_HELPER_OUTPUT_MAX (1 << 20)

typedef struct OrchHelper {
    const char *const *argv; /* A bare name is looked for in the agent's PATH. */
    const char *input;       /* Optional: its standard input. */
    int timeout_ms;          /* 0 leaves it to the call's deadline. */
    /* Optional, where there is an OrchHost.data_dir and outside a probe: the host that supervises it, so that nothing
     * of it outlives the call, or the agent. Without one, its process group is killed when it ends. */
    const OrchHost *supervisor;
    /* NULL for the agent's environment. Under a supervisor, a bare name is looked for in its PATH instead. */
    const char *const *env;
    /* Each line of its standard output is at once a report of the call's progress, and is not kept. */
    bool reports_progress;

    /* The outcome. The strings are set even if it timed out, and are never NULL after a success. */
    int exit_code; /* 128 plus the signal, if one ended it. */
    char *output;
    char *errors;
} OrchHelper;

/* Succeeds whatever its exit code is. Fails if it cannot be run, if it times out, or if the call is cancelled. */
bool orch_helper_run(OrchCall *call, OrchHelper *helper);
void orch_helper_free(OrchHelper *helper);
#define ORCH_AUTO_HELPER __attribute__((cleanup(orch_helper_free)))

ORCH_END_C
