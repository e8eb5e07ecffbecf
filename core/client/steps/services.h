/* The services of one allocation: which are registered now, how their checks stand, and what is reported of them. */
#pragma once

#include "client/context/runners.h"
#include "client/lifecycle/health.h"

/* Fills in what the context says of checks. It borrows from the runner until that next advances. */
void alloc_services_tell_health(const AllocRunner *runner, HealthContext *context);
/* An object with the last result of each check. */
void alloc_services_write_checks(const AllocRunner *runner, JsonWriter *json);
/* See wall_clock.h. */
void alloc_services_shift_times(AllocRunner *runner, int64_t step_ns);

/* Whether its services need an address that the driver has yet to tell. */
bool task_runner_awaits_address(const TaskRunner *runner);
