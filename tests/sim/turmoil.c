/* What happens to the leader and its log, in every story. */
#include "sim/turmoil.h"

int64_t roll(Chaos *chaos, int64_t limit)
{
    return random_below(&chaos->world->random, limit);
}

bool chance(Chaos *chaos, int percent)
{
    return roll(chaos, 100) < percent;
}

void *any_row(Chaos *chaos, Table table)
{
    int64_t left = roll(chaos, (int64_t)chaos->world->state->tables[table].count);
    TREE_EACH (void, row, &chaos->world->state->tables[table])
        if (left-- == 0)
            return row;
    return NULL;
}

void pass_time(Chaos *chaos)
{
    World *world = chaos->world;
    world->now_ns += (chance(chaos, 80) ? roll(chaos, 15) : roll(chaos, 400)) * SECOND;
    sim_trace("time passes");
    AUTO_RECORD LaunchChild *launch = periodics_launch(world->periodics, world->now_ns);
    /* An old leader and a new one may both log it. */
    for (int64_t times = launch ? 1 + roll(chaos, 2) : 0; times > 0; times--)
        world_do(world, launch);
}

void collect(Chaos *chaos)
{
    sim_trace("garbage is collected");
    bool forced = chance(chaos, 30);
    world_collect(chaos->world, forced, roll(chaos, 60) * SECOND);
}

void change_leader(Chaos *chaos)
{
    World *world = chaos->world;
    sim_trace("a new leader");
    if (chaos->plan)
        record_replace(&chaos->stray, chance(chaos, 70) ? record_ref(chaos->plan) : NULL);
    chaos->plan = NULL;
    if (chance(chaos, 50)) {
        sim_trace("it starts from a snapshot");
        world_lose_leader(world);
        AUTO_BUF Buf bytes = world_snapshot(world->state);
        AUTO_ERROR Error *error = state_restore(world->state, bytes.data, bytes.size);
        if (error)
            sim_fail("%s", error->message);
    }
    world_new_leader(world);
}

void deliver_stray(Chaos *chaos)
{
    AUTO_RECORD Plan *stray = TAKE(chaos->stray);
    if (!stray)
        return;
    sim_trace("an earlier leader's plan reaches the log");
    world_must(chaos->world, stray);
}

void take_snapshot(Chaos *chaos)
{
    snapshot_free(chaos->pinned);
    chaos->pinned = snapshot_pin(chaos->world->state);
}

void audit(Chaos *chaos)
{
    broker_begin_audit(chaos->world->broker);
}

void lead(Chaos *chaos)
{
    World *world = chaos->world;
    if (!chaos->plan) {
        chaos->plan = counted_next_plan(world);
        sim_trace("the leader looks%s", chaos->plan ? ", and makes a plan" : "");
        for (size_t at = 0; chaos->plan && at < chaos->plan->parts.count; at++) {
            const PlanPart *part = chaos->plan->parts.items[at];
            sim_trace("  job %s: %zu steps, %zu placements, %zu evaluations", part->job_id, part->steps.count,
                      part->placements.count, part->evals.count);
            VEC_EACH (eval, &part->evals)
                sim_trace("    one is %s, for %s", eval_status_names[eval->status], eval_trigger_names[eval->trigger]);
        }
        if (broker_audit_repairs(world->broker))
            sim_fail("the audit found work that the broker had missed");
        return;
    }
    int64_t fate = roll(chaos, 20);
    sim_trace("the plan is %s", fate == 0   ? "dropped"
                                : fate == 1 ? "applied, but the leader does not hear"
                                            : "applied");
    const Outcome *outcome = fate == 0 ? NULL : world_must(world, chaos->plan);
    broker_plan_done(world->broker, fate > 1 ? outcome : NULL, world->now_ns);
    chaos->plan = NULL;
}

void vary_slices(Chaos *chaos)
{
    World *world = chaos->world;
    world->slice_effort = chance(chaos, 50) ? 0 : INT64_C(1) << roll(chaos, 8);
    broker_set_slice_effort(world->broker, world->slice_effort);
}

static bool is_idle(const Chaos *chaos)
{
    return !chaos->plan && broker_next_time(chaos->world->broker) > chaos->world->now_ns;
}

void catch_up(Chaos *chaos)
{
    for (int turns = 0; !is_idle(chaos); turns++) {
        if (turns > 10000)
            sim_fail("the leader never comes to rest");
        lead(chaos);
    }
    chaos->at_rest(chaos->checker);
}

void step(Chaos *chaos, const Happening *happenings, size_t count)
{
    int64_t total = 0;
    for (size_t at = 0; at < count; at++)
        total += happenings[at].weight;
    int64_t left = roll(chaos, total);
    size_t chosen = 0;
    while ((left -= happenings[chosen].weight) >= 0)
        chosen++;
    happenings[chosen].happen(chaos);
}

void close_books(Chaos *chaos)
{
    audit(chaos);
    catch_up(chaos);
    if (world_faults(chaos->world))
        sim_fail("the audit repaired something, or a node rejected a placement");
    AUTO_BUF Buf earlier = {0};
    snapshot_encode(chaos->pinned, buf_write_piece, &earlier);
    check_replay(chaos->world, &earlier);
    snapshot_free(chaos->pinned);
    record_unref(chaos->stray);
}
