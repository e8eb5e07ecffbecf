/* The services of one allocation: which are offered now, how their checks stand, and what is reported of them. */
#pragma once

#include "client/context/runners.h"
#include "client/lifecycle/health.h"

/* Brings them, and the registrations in the allocation's progress, in step with its tasks. False while a new agent
 * cannot yet: what the earlier one reported then stands. */
bool alloc_services_advance(AllocRunner *runner);
/* Fills in what the context says of checks. It borrows from the runner until that next advances. */
void alloc_services_tell_health(const AllocRunner *runner, HealthContext *context);
/* An object with the last result of each check. */
void alloc_services_write_checks(const AllocRunner *runner, JsonWriter *json);
/* Accepts NULL. */
/* See wall_clock.h. */
void alloc_services_shift_times(AllocRunner *runner, int64_t step_ns);
void alloc_services_free(AllocServices *services);

/* Whether its services need an address that the driver has yet to tell. */
bool task_runner_awaits_address(const TaskRunner *runner);
