/* Backs off after failures, and works out when a lease is due. Leases go by the wall clock, as their issuers do. */
#include "client/secrets/attempts.h"

#include "base/os/clock.h"
#include "model/cluster/reschedule.h"

#define FIRST_PAUSE (25 * MILLISECOND)
#define LONGEST_PAUSE (5 * SECOND)
#define SHORTEST_WAIT (250 * MILLISECOND)
/* An alarm does not follow a clock that is set, or a machine that sleeps. */
#define LONGEST_ALARM MINUTE

static void wake(void *runner)
{
    alloc_runner_wake(((TaskRunner *)runner)->owner, false);
}

Attempts attempts_begin(TaskRunner *runner, Callback *due, void *context)
{
    return (Attempts){runner, .alarm = alarm_new(runner->owner->client->loop, due ?: wake, due ? context : runner)};
}

void attempts_free(Attempts *attempts)
{
    alarm_free(TAKE(attempts->alarm));
    free(TAKE(attempts->trouble));
}

bool attempts_is_due(Attempts *attempts, int64_t time_ns)
{
    if (time_ns == NEVER)
        return false;
    int64_t wait_ns = MAX(time_ns - clock_unix_ns(), attempts->paused_until_ns - clock_monotonic_ns());
    if (wait_ns > 0)
        alarm_set(attempts->alarm, (int64_t)timer_ms(MIN(wait_ns, LONGEST_ALARM)) + 1);
    return wait_ns <= 0;
}

static void tell(Attempts *attempts, const char *event_type, const char *message)
{
    AUTO_BUF Buf printable = {0};
    text_add_printable(&printable, message);
    task_add_event(attempts->runner->progress, clock_unix_ns(), event_type, "%s", buf_text(&printable));
    alloc_runner_wake(attempts->runner->owner, true);
}

void attempts_fail(Attempts *attempts, const char *event_type, const char *what, const Error *error)
{
    Client *client = attempts->runner->owner->client;
    attempts->failures += attempts->failures < 16;
    int64_t pause_ns = MIN(FIRST_PAUSE << attempts->failures, LONGEST_PAUSE);
    attempts->paused_until_ns = clock_monotonic_ns() + pause_ns / 2 + random_below(&client->random, pause_ns / 2);
    attempts_is_due(attempts, 0);
    if (!error || text_equal(attempts->trouble, error->message))
        return;
    text_set(&attempts->trouble, error->message);
    bool starts = attempts->runner->progress->stage == STAGE_STARTING;
    AUTO_FREE char *message = xasprintf(
        starts ? "It waits for %s: %s" : "The node cannot renew %s, and keeps trying: %s", what, error->message);
    tell(attempts, event_type, message);
}

void attempts_succeed(Attempts *attempts, const char *event_type, const char *what)
{
    attempts->failures = 0;
    attempts->paused_until_ns = 0;
    if (!attempts->trouble)
        return;
    free(TAKE(attempts->trouble));
    AUTO_FREE char *message = xasprintf("The node has got %s", what);
    tell(attempts, event_type, message);
}

/* A renewal costs the task nothing, so it comes early. A replacement may restart the task, so it comes late, and at
 * another time for each of a group's tasks. */
Lease *lease_new(Client *client, int64_t ttl_ns, bool renewable)
{
    Lease *lease = record_new(&lease_type);
    lease->renewable = renewable;
    lease->first_ttl_ns = ttl_ns;
    if (ttl_ns) {
        int64_t now_ns = clock_unix_ns(), percent = (renewable ? 45 : 70) + random_below(&client->random, 15);
        lease->renew_ns = saturating_add(now_ns, MAX(ttl_ns / 100 * percent, SHORTEST_WAIT));
        lease->expires_ns = saturating_add(now_ns, ttl_ns);
    }
    return lease;
}

Lease *lease_extended(Client *client, const Lease *lease, int64_t ttl_ns, bool renewable)
{
    /* One that gains less than it had at first is near its longest life, and will not be extended again. */
    Lease *extended = lease_new(client, MAX(ttl_ns, 1), renewable && ttl_ns >= lease->first_ttl_ns / 4 * 3);
    extended->first_ttl_ns = lease->first_ttl_ns;
    return extended;
}

Lease *lease_ended(const Lease *lease)
{
    Lease *ended = record_clone(lease);
    ended->renewable = false;
    ended->renew_ns = ended->expires_ns = 1;
    return ended;
}

int64_t lease_due_ns(const Lease *lease)
{
    return lease ? lease->renew_ns ?: NEVER : 0;
}

bool lease_holds(const Lease *lease)
{
    return lease && (!lease->expires_ns || lease->expires_ns > clock_unix_ns());
}
