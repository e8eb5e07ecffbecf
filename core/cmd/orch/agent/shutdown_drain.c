/* Asks the leader for a drain, and then again and again whether it is over. */
#include "cmd/orch/agent/shutdown_drain.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "model/cluster/protocol.h"
#include "model/record/record_wire.h"

/* Long enough for an election, and for the reports of tasks that were killed at the deadline. */
#define GRACE (15 * SECOND)

enum {
    POLL_MS = 200
};

struct ShutdownDrain {
    Client *client;
    Drain wanted;
    bool has_begun;
    int64_t heard_ns; /* monotonic: when a server last answered, or else the start */
    RpcCall *call;
    Alarm *poll, *deadline;
    Callback *done;
    void *context;
};

static void finish(ShutdownDrain *drain)
{
    rpc_cancel(TAKE(drain->call));
    alarm_clear(drain->poll);
    alarm_clear(drain->deadline);
    drain->done(drain->context);
}

static void on_deadline(void *drain)
{
    log_warn("agent", "the drain has not ended by its deadline; stopping all the same");
    finish(drain);
}

static void on_failure(ShutdownDrain *drain, Error *taken)
{
    AUTO_ERROR Error *error = taken;
    /* A leader of an older release does not know the call. */
    if (error->code != ERROR_UNSUPPORTED && clock_monotonic_ns() - drain->heard_ns < GRACE) {
        alarm_set(drain->poll, POLL_MS);
        return;
    }
    log_warn("agent", "stopping without %s: %s", drain->has_begun ? "the end of the drain" : "a drain", error->message);
    finish(drain);
}

static void on_answer(void *context, Error *error, const void *data, size_t size)
{
    ShutdownDrain *drain = context;
    drain->call = NULL;
    AUTO_RECORD DrainReply *reply = NULL;
    if (error || (error = record_unpack(&drain_reply_type, data, size, WIRE_MESSAGE, &reply))) {
        on_failure(drain, error);
        return;
    }
    drain->has_begun = true;
    drain->heard_ns = clock_monotonic_ns();
    if (reply->is_draining) {
        alarm_set(drain->poll, POLL_MS);
        return;
    }
    log_info("agent", "the drain is over; the node stays ineligible until `orch node eligibility -enable`");
    finish(drain);
}

static void ask(void *context)
{
    ShutdownDrain *drain = context;
    drain->call = client_ask_for_drain(drain->client, drain->has_begun ? NULL : &drain->wanted, on_answer, drain);
    if (!drain->call)
        on_failure(drain, error_new(ERROR_UNAVAILABLE, "no server can be reached"));
}

ShutdownDrain *shutdown_drain_start(uv_loop_t *loop, const ClientConfig *config, Client *client, Callback *done,
                                    void *context)
{
    const ShutdownDrainConfig *settings = &config->shutdown_drain;
    ShutdownDrain *drain = NEW(ShutdownDrain);
    *drain =
        (ShutdownDrain){.client = client,
                        .wanted = {RECORD_OF(drain_type), .deadline_ns = settings->force ? -1 : settings->deadline_ns,
                                   .ignore_system = settings->ignore_system_jobs},
                        .heard_ns = clock_monotonic_ns(),
                        .poll = alarm_new(loop, ask, drain),
                        .deadline = alarm_new(loop, on_deadline, drain),
                        .done = done,
                        .context = context};
    log_info("agent", "draining the node first; a second signal stops the agent at once");
    alarm_set(drain->poll, 0);
    int64_t after_deadline_ns = saturating_add(config->max_kill_timeout_ns, GRACE);
    if (drain->wanted.deadline_ns)
        alarm_set(drain->deadline, (int64_t)timer_ms(saturating_add(drain->wanted.deadline_ns, after_deadline_ns)));
    return drain;
}

void shutdown_drain_free(ShutdownDrain *drain)
{
    if (!drain)
        return;
    rpc_cancel(drain->call);
    alarm_free(drain->poll);
    alarm_free(drain->deadline);
    free(drain);
}
