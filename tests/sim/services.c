/* A story of services that are updated, drained and cut off, all at the same time. */
#include "sim/turmoil.h"
#include "state/movable.h"

enum {
    STEPS = 500,
    NODES = 5,
    JOBS = 4
};

/* In a calm world nothing fails, there is room for all, and a job keeps its count and its pace. */
static bool is_calm(const Chaos *chaos)
{
    return !chaos->variety;
}

static JobKind kind_of(int number)
{
    return number < 2 ? JOB_SERVICE : number == 2 ? JOB_SYSTEM : JOB_BATCH;
}

static void add_update(Chaos *chaos, Buf *json, int number)
{
    int canary = chance(chaos, 40) ? (kind_of(number) == JOB_SYSTEM ? 30 : 1) * (1 + (int)roll(chaos, 3)) : 0;
    buf_printf(
        json, ",'Update':{'MaxParallel':%d,'Canary':%d,'AutoPromote':%s,'AutoRevert':%s,'ProgressDeadline':'%s'}",
        is_calm(chaos) ? 1 + number : (int)roll(chaos, 4), canary, canary && chance(chaos, 50) ? "true" : "false",
        chance(chaos, 50) ? "true" : "false", chance(chaos, 20) ? "0s" : "6m");
}

static void add_group(Chaos *chaos, Buf *json, int number, int position)
{
    static const char *const disconnects[] = {
        "'LostAfter':'5m'",
        "'LostAfter':'5m','Reconcile':'keep_original'",
        "'LostAfter':'9m','Reconcile':'keep_replacement'",
        "'LostAfter':'1m','Reconcile':'longest_running'",
        "'LostAfter':'1m','Replace':false",
        "'Replace':false",
        "'StopOnClientAfter':'40s'",
    };
    JobKind kind = kind_of(number);
    buf_printf(json, "%s{'Name':'g%d','Count':%d", position ? "," : "", position,
               kind == JOB_SYSTEM                    ? 1
               : is_calm(chaos) || chance(chaos, 70) ? 4
                                                     : (int)roll(chaos, 7));
    if (kind != JOB_BATCH)
        add_update(chaos, json, number);
    if (kind == JOB_SERVICE)
        buf_printf(json, ",'Migrate':{'MaxParallel':%d}", 1 + number);
    if (kind == JOB_SERVICE && chance(chaos, 30))
        buf_add_text(json, ",'ReschedulePolicy':{'Unlimited':false,'Attempts':1,'Interval':'1h','Delay':'5s'}");
    if (!is_calm(chaos) && chance(chaos, 60))
        buf_printf(json, ",'Disconnect':{%s}", disconnects[roll(chaos, COUNT_OF(disconnects))]);
    if (chance(chaos, chaos->variety))
        buf_add_text(json, chance(chaos, 50) ? ",'Constraints':[{'Operand':'distinct_hosts'}]"
                                             : ",'Constraints':[{'LTarget':'${meta.rack}','RTarget':'r0'}]");
    buf_printf(json,
               ",'Tasks':[{'Name':'t','Driver':'raw_exec','Config':{'command':'v%lld'},'Resources':{'MemoryMB':128}}]}",
               (long long)(is_calm(chaos) ? chaos->world->state->index : roll(chaos, 3)));
}

static void register_job(Chaos *chaos)
{
    int number = (int)roll(chaos, JOBS);
    AUTO_BUF Buf json = {0};
    buf_printf(&json, "{'ID':'j%d','Type':'%s','TaskGroups':[", number, job_kind_names[kind_of(number)]);
    for (int position = 0, groups = 1 + chance(chaos, chaos->variety); position < groups; position++)
        add_group(chaos, &json, number, position);
    sim_trace("%s]}", buf_text(&json));
    world_register(chaos->world, world_parse(&job_type, "%s]}", buf_text(&json)));
}

static void stop_job(Chaos *chaos)
{
    const Job *job = job_row_job(any_row(chaos, TABLE_JOBS));
    if (!job || is_calm(chaos))
        return;
    sim_trace("job %s is stopped", job->id);
    world_stop(chaos->world, job->namespace_name, job->id, chance(chaos, 50));
}

static void add_node(Chaos *chaos, int number)
{
    Node *node = world_node(number, 100000, is_calm(chaos) ? 100000 : 512 << roll(chaos, 3));
    string_map_set(&node->meta, "rack", chance(chaos, 60) ? "r0" : "r1");
    world_add_node(chaos->world, node);
}

static void upset_node(Chaos *chaos)
{
    int number = (int)roll(chaos, NODES);
    const Node *node = any_row(chaos, TABLE_NODES);
    if (is_calm(chaos))
        return;
    NodesAction action = chance(chaos, 55) ? NODES_READY : chance(chaos, 90) ? NODES_DOWN : NODES_PURGED;
    bool described = !node || chance(chaos, 20);
    sim_trace("node %s: action %d", described ? "described" : node->name, action);
    if (described)
        add_node(chaos, number);
    else
        world_set_nodes(chaos->world, node->id, action);
}

static void drain_node(Chaos *chaos)
{
    const Node *node = any_row(chaos, TABLE_NODES);
    /* A calm world keeps a node to move to. */
    if (!node || (is_calm(chaos) && text_equal(node->name, "n0")))
        return;
    bool ends = node->eligibility == NODE_INELIGIBLE && chance(chaos, 70);
    sim_trace("node %s: a drain %s", node->name, ends ? "is called off" : "begins");
    if (ends)
        world_must(chaos->world, &(DrainNode){RECORD_OF(drain_node_type), node->id, .mark_eligible = true});
    else
        world_drain(chaos->world, node->id, is_calm(chaos) ? 0 : (roll(chaos, 5) - 1) * MINUTE, chance(chaos, 30));
}

static void rebalance(Chaos *chaos)
{
    const Job *job = job_row_job(any_row(chaos, TABLE_JOBS));
    const JobEntry *entry = job ? state_job_entry(chaos->world->state, job->namespace_name, job->id) : NULL;
    AUTO_ERROR Error *unmovable = entry ? job_entry_check_movable(entry) : NULL;
    if (!entry || unmovable)
        return;
    AUTO_VEC Ids moves = chance(chaos, 85) ? world_find_moves(chaos->world, entry, NULL) : (Ids){0};
    sim_trace("job %s: %zu allocations are to be rebalanced", job->id, moves.count);
    if (world_rebalance(chaos->world, entry, moves)->refusal)
        sim_fail("job %s: the moves that were found for it are refused", job->id);
}

static void steer(Chaos *chaos)
{
    static const Steering actions[] = {STEER_PROMOTE, STEER_PROMOTE, STEER_PROMOTE, STEER_PROMOTE,
                                       STEER_PAUSE,   STEER_RESUME,  STEER_RESUME,  STEER_FAIL};
    const Job *job = job_row_job(any_row(chaos, TABLE_JOBS));
    const Deployment *deployment =
        job ? state_job_entry(chaos->world->state, job->namespace_name, job->id)->deployment : NULL;
    Steering action = actions[roll(chaos, COUNT_OF(actions))];
    if (!deployment)
        return;
    sim_trace("job %s: steering %d", job->id, action);
    world_steer(chaos->world, deployment, action);
}

static bool has_news(const Alloc *alloc)
{
    return alloc->status < CLIENT_COMPLETE && (alloc->desired != DESIRED_RUN || alloc->status != CLIENT_RUNNING ||
                                               naive_is_batch(alloc->job) || alloc->health == HEALTH_UNDECIDED);
}

static void bring_good_news(Chaos *chaos, const Alloc *alloc)
{
    if (alloc->desired != DESIRED_RUN || (naive_is_batch(alloc->job) && alloc->status == CLIENT_RUNNING))
        world_report(chaos->world, alloc, CLIENT_COMPLETE);
    else if (alloc->status != CLIENT_RUNNING)
        world_report(chaos->world, alloc, CLIENT_RUNNING);
    else
        world_judge(chaos->world, alloc, HEALTH_GOOD);
}

static void advance_task(Chaos *chaos)
{
    const State *state = chaos->world->state;
    AUTO_VEC Allocs due = {0};
    TREE_EACH (Alloc, each, &state->tables[TABLE_ALLOCS]) {
        const Node *node = state_node(state, each->node_id);
        bool slow = (naive_is_batch(each->job) && naive_is_live(each)) || !node || node->status == NODE_DOWN;
        if (has_news(each) ? !slow || chance(chaos, 10) : naive_is_live(each) && chance(chaos, 2))
            vec_push(&due, each);
    }
    if (!due.count)
        return;
    const Alloc *alloc = due.items[roll(chaos, (int64_t)due.count)];
    if (!chance(chaos, chaos->variety / 3))
        bring_good_news(chaos, alloc);
    else if (chance(chaos, 50))
        world_report(chaos->world, alloc, CLIENT_FAILED);
    else
        world_judge(chaos->world, alloc, HEALTH_BAD);
}

static const Happening events[] = {
    {lead, 60},      {catch_up, 25},     {advance_task, 170}, {register_job, 7},  {stop_job, 1},
    {upset_node, 7}, {drain_node, 4},    {steer, 8},          {pass_time, 8},     {collect, 2},
    {audit, 10},     {change_leader, 2}, {deliver_stray, 6},  {take_snapshot, 1}, {rebalance, 8},
};

/* Returns whether any task had something to say. */
static bool let_all_prosper(Chaos *chaos)
{
    AUTO_RECORDS Allocs due = {0};
    TREE_EACH (Alloc, alloc, &chaos->world->state->tables[TABLE_ALLOCS])
        if (has_news(alloc))
            vec_push(&due, record_ref(alloc));
    VEC_EACH (alloc, &due)
        bring_good_news(chaos, alloc);
    return due.count;
}

/* With every node back and room enough, and an operator who says yes, each deployment and each drain must end. */
static void wind_down(Chaos *chaos)
{
    World *world = chaos->world;
    for (int number = 0; number < 2 * NODES + 7; number++) {
        Node *node = world_node(number, 100000, 100000);
        string_map_set(&node->meta, "rack", "r0");
        world_add_node(world, node);
    }
    for (int quiet_rounds = 0, rounds = 0; quiet_rounds < 3; rounds++) {
        if (rounds > 1000)
            sim_fail("the services never come to rest");
        catch_up(chaos);
        quiet_rounds = let_all_prosper(chaos) ? 0 : quiet_rounds + 1;
        TREE_EACH (JobEntry, job, &world->state->job_entries) {
            if (job->deployment && job->deployment->status == DEPLOYMENT_PAUSED)
                world_steer(world, job->deployment, STEER_RESUME);
            if (job->deployment)
                world_steer(world, job->deployment, STEER_PROMOTE);
        }
        catch_up(chaos);
        world->now_ns += quiet_rounds ? 2 * HOUR : 0;
    }
    TREE_EACH (Deployment, deployment, &world->state->tables[TABLE_DEPLOYMENTS])
        if (deployment->status <= DEPLOYMENT_PAUSED)
            sim_fail("job %s: its deployment never ends", deployment->job_id);
    TREE_EACH (JobRow, row, &world->state->tables[TABLE_JOBS])
        VEC_EACH (id, &row->rebalanced)
            if (is_calm(chaos) && state_alloc(world->state, id) && naive_is_live(state_alloc(world->state, id)))
                sim_fail("job %s: its rebalancing never ends", job_row_job(row)->id);
}

/* A drain without a deadline rightly waits for as long as its service is short of healthy allocations. */
static void end_drains(Chaos *chaos)
{
    AUTO_VEC Ids draining = {0};
    TREE_EACH (Node, node, &chaos->world->state->tables[TABLE_NODES])
        if (node->drain)
            vec_push(&draining, node->id);
    if (draining.count && is_calm(chaos))
        sim_fail("a drain never ends");
    VEC_EACH (id, &draining)
        world_drain(chaos->world, id, MINUTE, false);
    wind_down(chaos);
    VEC_EACH (id, &draining)
        if (state_node(chaos->world->state, id)->drain)
            sim_fail("a drain outlasts its deadline");
}

void run_services(uint64_t seed)
{
    World *world = world_new(seed, NULL);
    Chaos chaos = {world, .at_rest = steward_at_rest};
    vary_slices(&chaos);
    chaos.variety = 15 * (int)roll(&chaos, 3);
    chaos.checker = steward_new(world, is_calm(&chaos));
    take_snapshot(&chaos);
    for (int number = 0; number < NODES; number++)
        add_node(&chaos, number);
    for (int steps = 0; steps < STEPS; steps++)
        step(&chaos, events, COUNT_OF(events));
    wind_down(&chaos);
    end_drains(&chaos);
    close_books(&chaos);
    steward_free(chaos.checker);
    world_free(world);
}
