/* Runs the collector's passes: by the clock, and when an operator asks. */
#include "base/os/clock.h"
#include "base/os/log.h"
#include "server/parts.h"
#include "state/acl.h"

typedef struct {
    void (*done)(void *context, Error *error);
    void *context;
} Asker;
typedef VEC(Asker) Askers;

struct Sweeper {
    Leader *leader;
    Alarm *alarm;
    Deferred *slice;
    GcPass pass;
    int64_t kept_failures_index;
    bool running;
    Askers served, next; /* by this pass, and by the one after, which sees all that was dead when they asked */
};

static void answer(Askers *askers, const Error *error)
{
    AUTO_VEC Askers taken = *askers;
    *askers = (Askers){0};
    VEC_EACH (asker, &taken)
        asker.done(asker.context, error_copy(error));
}

static void begin_pass(void *context)
{
    Sweeper *sweeper = context;
    if (sweeper->running)
        return;
    sweeper->running = true;
    sweeper->served = sweeper->next;
    sweeper->next = (Askers){0};
    sweeper->pass =
        (GcPass){&sweeper->leader->server->options.config->server, server_now(sweeper->leader->server).steady_ns,
                 .forced = sweeper->served.count, sweeper->kept_failures_index};
    deferred_schedule(sweeper->slice);
}

static void rest(Sweeper *sweeper)
{
    alarm_set(sweeper->alarm, (int64_t)timer_ms(sweeper->leader->server->options.config->server.job_gc_interval_ns));
}

static void end_pass(Sweeper *sweeper, const Error *error)
{
    sweeper->kept_failures_index = gc_pass_kept_failures_index(&sweeper->pass);
    gc_pass_free(&sweeper->pass);
    sweeper->running = false;
    answer(&sweeper->served, error);
    rest(sweeper);
    if (sweeper->next.count)
        begin_pass(sweeper);
}

static void collected(void *context, Outcome *outcome)
{
    Sweeper *sweeper = context;
    if (!outcome->refusal) {
        deferred_schedule(sweeper->slice);
        return;
    }
    log_warn("server", "garbage was not collected: %s", outcome->refusal->message);
    end_pass(sweeper, outcome->refusal);
}

static void slice(void *context)
{
    Sweeper *sweeper = context;
    if (sweeper->pass.done) {
        Server *server = sweeper->leader->server;
        int64_t kept_ns = sweeper->pass.forced ? 0 : server->options.config->acl.token_gc_threshold_ns;
        AUTO_RECORD EditAcl *expired = state_expired_tokens(server->state, server_now(server).steady_ns - kept_ns);
        if (expired)
            leader_submit(sweeper->leader, expired, collected, sweeper);
        else
            end_pass(sweeper, NULL);
        return;
    }
    AUTO_RECORD Collect *command = gc_pass_next(&sweeper->pass, sweeper->leader->server->state);
    if (command)
        leader_submit(sweeper->leader, command, collected, sweeper);
    else
        deferred_schedule(sweeper->slice);
}

Sweeper *sweeper_new(Leader *leader)
{
    Sweeper *sweeper = NEW(Sweeper);
    sweeper->leader = leader;
    sweeper->alarm = alarm_new(leader->server->loop, begin_pass, sweeper);
    sweeper->slice = deferred_new(leader->server->loop, slice, sweeper);
    rest(sweeper);
    return sweeper;
}

void sweeper_force(Sweeper *sweeper, void (*done)(void *context, Error *error), void *context)
{
    vec_push(&sweeper->next, (Asker){done, context});
    begin_pass(sweeper);
}

void sweeper_free(Sweeper *sweeper)
{
    AUTO_ERROR Error *error = error_not_leading();
    answer(&sweeper->served, error);
    answer(&sweeper->next, error);
    gc_pass_free(&sweeper->pass);
    deferred_free(sweeper->slice);
    alarm_free(sweeper->alarm);
    free(sweeper);
}
