/* Runs one check of a service, again and again. */
#pragma once

#include "client/checks/check_machine.h"
#include "client/checks/check_probe.h"
#include "client/checks/service_registration.h"

typedef struct {
    AllocRunner *owner;
    Check *check;  /* expanded */
    char *address; /* NULL for a script... */
    Error *defect; /* ...or if this says why it cannot be tried */
    CheckState state;
    CheckProbe *probe;
    Alarm *alarm;
    bool is_started;

    /* The last result. */
    char *output;
    int http_status;
    int64_t time_ns;
} CheckRunner;
typedef VEC(CheckRunner *) CheckRunners;

/* `inherited` is as for check_state_new. */
CheckRunner *check_runner_new(AllocRunner *owner, const ServicePlace *place, const Service *service, const Check *check,
                              const Registration *inherited);
/* Accepts NULL. */
void check_runner_free(CheckRunner *runner);
bool check_runners_are_alike(const CheckRunner *a, const CheckRunner *b);
/* Follows the tasks that it checks. Probes begin once they run, and wake the allocation when the result changes. */
void check_runner_advance(CheckRunner *runner);
/* A member of an object, keyed by the check's id. `position` tells it from the others of its service. */
void check_runner_write_json(const CheckRunner *runner, const Registration *service, size_t position, JsonWriter *json);
