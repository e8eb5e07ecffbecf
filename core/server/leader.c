/* Gives the leader's pure deciders their time and their log, and sees that planning makes progress. */
#include <inttypes.h>

#include "base/loop/loop_latency.h"
#include "base/os/clock.h"
#include "base/os/log.h"
#include "model/cluster/disk_trouble.h"
#include "model/cluster/reschedule.h"
#include "server/parts.h"

#define PROGRESS_DEADLINE (5 * SECOND)
#define AUDIT_INTERVAL (1 * MINUTE)
enum {
    /* All that are committed together are applied in one turn. */
    MOST_LAUNCHES_IN_FLIGHT = 200
};

static void log_faults(Leader *leader, const Outcome *outcome)
{
    VEC_EACH (id, &outcome->rejected_nodes)
        log_warn("scheduler", "node %s did not have the room that a plan counted on; it is passed over for a while",
                 ID_TEXT(id));
    int64_t repairs = broker_audit_repairs(leader->broker);
    if (repairs > leader->audit_repairs)
        log_warn("scheduler", "the audit found work that had been overlooked, and did it (%" PRId64 " times so far)",
                 repairs);
    leader->audit_repairs = repairs;
}

static void plan_applied(void *context, Outcome *outcome)
{
    Leader *leader = context;
    assert(leader->plan && leader == leader->server->leader);
    leader->plan = NULL;
    broker_plan_done(leader->broker, outcome, server_now(leader->server).steady_ns);
    log_faults(leader, outcome);
    /* A log that refuses writes is tried again at the next tick, and not in a tight loop. */
    leader->paused = outcome->refusal;
    if (outcome->refusal)
        log_warn("scheduler", "a plan was not logged: %s", outcome->refusal->message);
    deferred_schedule(leader->work);
}

static void launched(void *context, Outcome *outcome)
{
    Leader *leader = context;
    const Error *refusal = outcome->refusal;
    leader->launches_in_flight--;
    deferred_schedule(leader->work);
    if (refusal && refusal->code != ERROR_CONFLICT && refusal->code != ERROR_NOT_FOUND) {
        log_warn("periodic", "a launch was not logged, and will be tried again: %s", refusal->message);
        leader->launch_lost = true;
    }
}

static void marked_down(void *context, Outcome *outcome)
{
    if (!outcome->refusal)
        return;
    log_warn("server", "nodes were not marked down, and are awaited anew: %s", outcome->refusal->message);
    ((Leader *)context)->downs_lost = true;
}

static void work(void *context)
{
    LOOP_ACTIVITY("scheduling");
    Leader *leader = context;
    if (leader->paused)
        return;
    ClockReading now = server_now(leader->server);
    for (int room = MOST_LAUNCHES_IN_FLIGHT - leader->launches_in_flight; room > 0; room--) {
        AUTO_RECORD LaunchChild *launch = periodics_launch(leader->periodics, now.wall_ns);
        if (!launch)
            break;
        leader->launches_in_flight++;
        leader_submit(leader, launch, launched, leader);
    }
    const Plan *plan = broker_next_plan(leader->broker, now.steady_ns);
    if (plan) {
        assert(!leader->plan);
        leader->plan = plan;
        leader_submit(leader, plan, plan_applied, leader);
    }

    /* What is further off is left to a later tick, which also notices a clock that was set. */
    int64_t delay_ns = saturating_add(broker_next_time(leader->broker), -now.steady_ns);
    if (leader->launches_in_flight < MOST_LAUNCHES_IN_FLIGHT)
        delay_ns = MIN(delay_ns, periodics_next_time(leader->periodics) - now.wall_ns);
    if (delay_ns <= 0)
        deferred_schedule(leader->work);
    else if (delay_ns < HEARTBEAT_TICK)
        alarm_set(leader->next_work, (int64_t)timer_ms(delay_ns));
}

/* Frees the leader. A plan that turns up later is dropped or kept as a whole, so none is applied twice. */
static void give_up(Leader *leader)
{
    Server *server = leader->server;
    log_error("scheduler", "at index %" PRId64 ", %s in %s", server->state->index,
              leader->plan ? "a plan has not come back" : "no job that is ready has been dealt with",
              duration_format(leader->stalled_ns).text);
    bool handed_over = consensus_step_down(server->consensus, 0);
    log_error("scheduler", "%s", handed_over ? "stepping down" : "restarting the scheduler");
    leader_stop(server);
    leader_start(server);
}

static void clock_step_logged(void *context, Outcome *outcome)
{
    (void)outcome;
    ((Leader *)context)->logging_clock_step = false;
}

/* Any command would carry the step, but none may come before a restart, after which it could not be told from time. */
static void log_clock_step(Leader *leader)
{
    int64_t offset_ns = server_now(leader->server).offset_ns, step_ns = offset_ns - leader->noticed_offset_ns;
    leader->noticed_offset_ns = offset_ns;
    if (step_ns)
        log_warn("server", "the clock has moved %s by %s; deadlines keep to elapsed time",
                 step_ns > 0 ? "forward" : "back", duration_format(llabs(step_ns) / SECOND * SECOND).text);
    if (offset_ns == state_clock_offset_ns(leader->server->state) || leader->logging_clock_step)
        return;
    leader->logging_clock_step = true;
    leader_submit(leader, NULL, clock_step_logged, leader);
}

static void tick(void *context)
{
    Leader *leader = context;
    int64_t now_ns = clock_monotonic_ns(), elapsed_ns = now_ns - leader->last_tick_ns;
    leader->last_tick_ns = now_ns;
    bool stalled = broker_has_work(leader->broker) && broker_progress(leader->broker) == leader->progress;
    leader->stalled_ns = stalled ? leader->stalled_ns + MIN(elapsed_ns, 2 * HEARTBEAT_TICK) : 0;
    leader->progress = broker_progress(leader->broker);
    if (leader->stalled_ns > PROGRESS_DEADLINE) {
        give_up(leader);
        return;
    }

    log_clock_step(leader);
    if (leader->downs_lost) {
        heartbeats_free(leader->heartbeats);
        leader->heartbeats = heartbeats_new(leader->server->state, &leader->server->options.config->server);
        leader->downs_lost = false;
    }
    AUTO_RECORD UpdateNodes *silent =
        heartbeats_tick(leader->heartbeats, elapsed_ns, rpc_server_fell_behind(leader->server->rpc));
    if (silent) {
        log_warn("server", "%zu nodes missed their heartbeats and are down; the first is %s", silent->node_ids.count,
                 ID_TEXT(silent->node_ids.items[0]));
        leader_submit(leader, silent, marked_down, leader);
    }
    if (now_ns - leader->last_audit_ns >= AUDIT_INTERVAL) {
        leader->last_audit_ns = now_ns;
        broker_begin_audit(leader->broker);
    }
    if (leader->launch_lost) {
        periodics_free(leader->periodics);
        leader->periodics = periodics_new(leader->server->state, random_seeded());
    }
    leader->paused = leader->launch_lost = false;
    alarm_set(leader->tick, HEARTBEAT_TICK / MILLISECOND);
    work(leader);
}

static void changed(void *context, const Change *change)
{
    (void)context;
    const Node *node = change->table == TABLE_NODES ? change->after : NULL;
    AUTO_FREE char *excess = node ? usage_excess(&change->node->usage, change->node->capacity) : NULL;
    if (node && node_disk_trouble(node))
        log_warn("server", "node %s takes no new work, since %s", node->name, node_disk_trouble(node));
    else if (excess)
        log_warn("server", "node %s: %s", node->name, excess);
}

static void applied(void *context, unsigned tables)
{
    if (tables)
        deferred_schedule(((Leader *)context)->work);
}

void leader_start(Server *server)
{
    static const StateObserver observer = {.changed = changed, .applied = applied};
    assert(!server->leader && state_cluster(server->state));
    Leader *leader = server->leader = NEW(Leader);
    server->leader_epoch++;
    leader->server = server;
    leader->broker = broker_new(server->state, &server->policies, random_seeded());
    leader->periodics = periodics_new(server->state, random_seeded());
    leader->heartbeats = heartbeats_new(server->state, &server->options.config->server);
    leader->noticed_offset_ns = state_clock_offset_ns(server->state);
    leader->locks = locks_new(leader);
    leader->sweeper = sweeper_new(leader);
    leader->resealer = resealer_new(leader);
    leader->restart_turns = restart_turns_new(server);
    leader->work = deferred_new(server->loop, work, leader);
    leader->next_work = alarm_new(server->loop, work, leader);
    leader->tick = alarm_new(server->loop, tick, leader);
    leader->last_tick_ns = leader->last_audit_ns = clock_monotonic_ns();
    state_observe(server->state, &observer, leader);
    alarm_set(leader->tick, HEARTBEAT_TICK / MILLISECOND);
    deferred_schedule(leader->work);
    log_info("server", "leading, with %zu jobs and %zu nodes", server->state->tables[TABLE_JOBS].count,
             server->state->tables[TABLE_NODES].count);
}

void leader_stop(Server *server)
{
    Leader *leader = TAKE(server->leader);
    if (!leader)
        return;
    server->leader_epoch++;
    state_forget_observer(server->state, leader);
    alarm_free(leader->tick);
    alarm_free(leader->next_work);
    deferred_free(leader->work);
    locks_free(leader->locks);
    sweeper_free(leader->sweeper);
    resealer_free(leader->resealer);
    restart_turns_free(leader->restart_turns);
    heartbeats_free(leader->heartbeats);
    periodics_free(leader->periodics);
    broker_free(leader->broker);
    free(leader);
}
