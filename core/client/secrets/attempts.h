/* Paces the attempts to get or renew something for a task, and tells of their failures in its events. */
#pragma once

#include "client/context/runners.h"

typedef struct {
    TaskRunner *runner;
    Alarm *alarm;
    int failures;
    int64_t paused_until_ns; /* monotonic */
    char *trouble;           /* as last told */
} Attempts;

/* `due` is called when it is worth asking attempts_is_due again. With NULL, the runner is woken. */
Attempts attempts_begin(TaskRunner *runner, Callback *due, void *context);
void attempts_free(Attempts *attempts);

/* Whether that time has come, and no failure was just now. If not, the alarm is set. NEVER is allowed. */
bool attempts_is_due(Attempts *attempts, int64_t time_ns);
/* `what` is such as "its Vault token". With NULL for the error, the next attempt is only put off. */
void attempts_fail(Attempts *attempts, const char *event_type, const char *what, const Error *error);
void attempts_succeed(Attempts *attempts, const char *event_type, const char *what);

/* Of something that was just got. */
Lease *lease_new(Client *client, int64_t ttl_ns, bool renewable);
/* After a renewal that has given this much. */
Lease *lease_extended(Client *client, const Lease *lease, int64_t ttl_ns, bool renewable);
/* One that is to be replaced at once. */
Lease *lease_ended(const Lease *lease);
/* When to renew or replace it: 0 for NULL, which stands for something that is yet to be got. */
int64_t lease_due_ns(const Lease *lease);
bool lease_holds(const Lease *lease);
