/* The client's half of stop_on_client_after. The servers wait as long before they replace what it stops. */
#include "client/cutoff.h"

#include "base/clock.h"
#include "base/log.h"
#include "client/allocs.h"
#include "client/lifecycle.h"

struct Cutoff {
    Client *client;
    Alarm *alarm;
    int64_t silent_since_ns; /* monotonic */
};

/* If the servers never missed the node, they must not take this end for finished work. */
static void fail_unfinished(AllocRunner *runner)
{
    VEC_EACH (task, &runner->tasks) {
        if (task->progress->step == STEP_DEAD || task_role(task_runner_task(task)) != ROLE_MAIN)
            continue;
        TaskEvent *event = task_add_event(task->progress, clock_unix_ns(), "Cut Off",
                                          "No server has answered within its stop_on_client_after");
        event->fails_task = task->progress->state->failed = true;
    }
}

static void review(void *context)
{
    Cutoff *cutoff = context;
    int64_t silent_ns = clock_monotonic_ns() - cutoff->silent_since_ns, next_ns = INT64_MAX;
    HASH_EACH (slot, &cutoff->client->allocs) {
        AllocRunner *runner = slot->value;
        const DisconnectStrategy *rules = alloc_group(runner->stored.alloc)->disconnect;
        const AllocProgress *progress = runner->stored.progress;
        if (!rules || !rules->stop_on_client_after_ns || progress->stop_ns || progress->status >= CLIENT_COMPLETE)
            continue;
        if (silent_ns < rules->stop_on_client_after_ns) {
            next_ns = MIN(next_ns, rules->stop_on_client_after_ns);
            continue;
        }
        log_warn("client", "stopping allocation %s: no server has answered for %s, its stop_on_client_after",
                 ID_TEXT(progress->id), duration_format(rules->stop_on_client_after_ns).text);
        fail_unfinished(runner);
        alloc_runner_stop(runner);
    }
    if (next_ns != INT64_MAX)
        alarm_set(cutoff->alarm, (int64_t)timer_ms(saturating_add(next_ns, -silent_ns)));
}

Cutoff *cutoff_new(Client *client)
{
    Cutoff *cutoff = NEW(Cutoff);
    *cutoff = (Cutoff){client, .alarm = alarm_new(client->loop, review, cutoff)};
    cutoff_heard(cutoff, 0);
    return cutoff;
}

void cutoff_free(Cutoff *cutoff)
{
    if (cutoff)
        alarm_free(cutoff->alarm);
    free(cutoff);
}

void cutoff_heard(Cutoff *cutoff, int64_t next_heartbeat_ms)
{
    cutoff->silent_since_ns = clock_monotonic_ns() + next_heartbeat_ms * MILLISECOND;
    alarm_set(cutoff->alarm, next_heartbeat_ms);
}
