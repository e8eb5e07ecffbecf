/* One probe of a check, made on a worker. */
#pragma once

#include "client/context/runners.h"

typedef struct CheckProbe CheckProbe;

typedef struct {
    CheckStatus status;
    int http_status;
    const char *output;
} CheckProbeResult;

/* Never called before the probe's maker has returned. The probe is gone by then. */
typedef void CheckProbeDone(void *context, const CheckProbeResult *result);

/* Connects to HOST:PORT, and for an http check makes its request. */
CheckProbe *check_probe_address(Client *client, const Check *check, const char *address, CheckProbeDone *done,
                                void *context);
/* Runs the check's command beside a task. */
MUST_USE Error *check_probe_script(TaskRunner *task, const Check *check, CheckProbeDone *done, void *context,
                                   CheckProbe **probe);
/* Its `done` is not called. Accepts NULL. */
void check_probe_abandon(CheckProbe *probe);
