/* One try of a check, made on a worker. */
#pragma once

#include "client/runner.h"

typedef struct Trial Trial;

typedef struct {
    CheckStatus status;
    int http_status;
    const char *output;
} TrialResult;

/* Never called before the trial's maker has returned. The trial is gone by then. */
typedef void TrialDone(void *context, const TrialResult *result);

/* Connects to HOST:PORT, and for an http check makes its request. */
Trial *trial_address(Client *client, const Check *check, const char *address, TrialDone *done, void *context);
/* Runs the check's command beside a task. */
MUST_USE Error *trial_script(TaskRunner *task, const Check *check, TrialDone *done, void *context, Trial **trial);
/* Its `done` is not called. Accepts NULL. */
void trial_abandon(Trial *trial);
