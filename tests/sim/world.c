/* Runs a cluster in memory. */
#include "sim/world.h"

#include <stdio.h>

#include "model/job/job_validate.h"
#include "model/record/record_json.h"
#include "model/record/record_wire.h"
#include "state/pinned.h"
#include "state/snapshot.h"

static void must(Error *error)
{
    if (!error)
        return;
    fprintf(stderr, "%s\n", error->message);
    abort();
}

void *world_parse(const Type *type, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    void *record = NULL;
    must(error_wrap(record_parse_json(type, text, strlen(text), NULL, &record), "%s", text));
    return record;
}

static PluginRegistry *load_policies(const char *fairshare)
{
    AUTO_JSON json_t *json = NULL;
    AUTO_VALUE Value *settings = NULL;
    must(json_parse(text_or(fairshare, "{}"), strlen(text_or(fairshare, "{}")), &json));
    must(value_from_json(json, &settings));
    PluginChoice choice = {"fairshare", fairshare ? CHOICE_ON : CHOICE_OFF, .settings = settings};
    PluginOptions options = {PLUGIN_DIR, .lacks_role[RUNS_ON_CLIENT] = true, .choices = {&choice, 1, 1}};
    return plugin_registry_load(&options);
}

World *world_new(uint64_t seed, const char *fairshare)
{
    World *world = NEW(World);
    world->random.state = seed;
    world->now_ns = INT64_C(1800000000) * SECOND;
    world->state = state_new();
    world->plugins = load_policies(fairshare);
    world->policies = policies_of(world->plugins);
    assert(world->policies.any_enforces_limits && world->policies.any_shares == (fairshare != NULL));
    world->keeps_log = true;
    AUTO_RECORD SchedulerSettings *settings =
        world_parse(&scheduler_settings_type, "{'PreemptionConfig':{'SystemSchedulerEnabled':true}}");
    world_must(world, &(Cluster){RECORD_OF(cluster_type), CLUSTER_VERSION, id_from(&world->random), (char *)"global",
                                 settings});
    world_new_leader(world);
    return world;
}

static int64_t leader_faults(const World *world)
{
    BrokerStats stats = broker_stats(world->broker);
    vec_free(&stats.waiting);
    return stats.audit_repairs + stats.rejected_placements;
}

void world_lose_leader(World *world)
{
    world->faults += world->broker ? leader_faults(world) : 0;
    broker_free(TAKE(world->broker));
    periodics_free(TAKE(world->periodics));
}

void world_new_leader(World *world)
{
    world_lose_leader(world);
    world->broker = broker_new(world->state, &world->policies, (Random){random_next(&world->random)});
    broker_set_slice_effort(world->broker, world->slice_effort);
    world->periodics = periodics_new(world->state, (Random){random_next(&world->random)});
}

void world_free(World *world)
{
    world_lose_leader(world);
    outcome_free(&world->outcome);
    state_free(world->state);
    policies_free(&world->policies);
    plugin_registry_free(world->plugins);
    VEC_EACH (entry, &world->log)
        buf_free(&entry.bytes);
    vec_free(&world->log);
    free(world);
}

const Outcome *world_do(World *world, const void *action)
{
    LogEntry entry = {.index = world->state->index + 1};
    Command command = command_of(world->now_ns + world->clock_offset_ns, world->clock_offset_ns, action);
    record_pack(&entry.bytes, &command);
    if (record_type(action) == &plan_type)
        world->plan_read_index = ((const Plan *)action)->read_index;
    outcome_free(&world->outcome);
    must(state_apply(world->state, entry.index, entry.bytes.data, entry.bytes.size, &world->outcome));
    if (world->keeps_log)
        vec_push(&world->log, entry);
    else
        buf_free(&entry.bytes);
    return &world->outcome;
}

const Outcome *world_must(World *world, const void *action)
{
    must(world_do(world, action)->refusal);
    return &world->outcome;
}

void world_settle(World *world)
{
    for (;;) {
        bool is_loading = periodics_next_time(world->periodics) == 0;
        AUTO_RECORD LaunchChild *launch = periodics_launch(world->periodics, world->now_ns + world->clock_offset_ns);
        if (launch)
            world_must(world, launch);
        else if (!is_loading)
            break;
    }
    while (broker_next_time(world->broker) <= world->now_ns) {
        const Plan *plan = broker_next_plan(world->broker, world->now_ns);
        if (plan)
            broker_plan_done(world->broker, world_must(world, plan), world->now_ns);
    }
}

void world_wait(World *world, int64_t time_ns)
{
    int64_t end_ns = world->now_ns + time_ns;
    for (world_settle(world); world->now_ns < end_ns; world_settle(world)) {
        int64_t next_ns = MIN(broker_next_time(world->broker),
                              saturating_add(periodics_next_time(world->periodics), -world->clock_offset_ns));
        world->now_ns = MIN(next_ns, end_ns);
    }
}

void world_collect(World *world, bool forced, int64_t threshold_ns)
{
    ServerConfig config = {.job_gc_threshold_ns = threshold_ns,
                           .eval_gc_threshold_ns = threshold_ns,
                           .batch_eval_gc_threshold_ns = threshold_ns,
                           .node_gc_threshold_ns = threshold_ns};
    CLEANUP(gc_pass_free) GcPass pass = {&config, world->now_ns, .forced = forced};
    while (!pass.done) {
        AUTO_RECORD Collect *command = gc_pass_next(&pass, world->state);
        if (command)
            world_must(world, command);
    }
}

int64_t world_faults(World *world)
{
    world_settle(world);
    broker_begin_audit(world->broker);
    world_settle(world);
    return world->faults + leader_faults(world);
}

Node *world_node(int number, int64_t cpu_mhz, int64_t memory_mb)
{
    Node *node =
        world_parse(&node_type,
                    "{'Name':'n%d','Datacenter':'dc1','NodePool':'default','Attributes':{'kernel.name':'linux'},"
                    "'Drivers':{'raw_exec':{'Detected':true,'Healthy':true}}}",
                    number);
    node->id = node->secret = id_from(&(Random){(uint64_t)number});
    node->total = (Amounts){cpu_mhz, memory_mb, 500000};
    AUTO_FREE char *version = xasprintf("%d", CLUSTER_VERSION);
    string_map_set(&node->attributes, CLUSTER_VERSION_ATTRIBUTE, version);
    for (int64_t core = 0; core < 4; core++)
        vec_push(&node->cores, core);
    vec_push(&node->addresses, world_parse(&node_address_type, "{'Alias':'default','Address':'127.0.0.1'}"));
    node->min_dynamic_port = 20000;
    node->max_dynamic_port = 32000;
    return node;
}

Job *world_job(const char *id, const char *kind, int64_t count, int64_t cpu_mhz, int64_t memory_mb, const char *job,
               const char *group, const char *resources)
{
    return world_parse(
        &job_type,
        "{'ID':'%s','Type':'%s'%s,'TaskGroups':[{'Name':'g','Count':%lld%s,'Tasks':[{'Name':'t','Driver':'raw_exec',"
        "'Config':{'command':'true'},'Resources':{'CPU':%lld,'MemoryMB':%lld%s}}]}]}",
        id, kind, job, (long long)count, group, (long long)cpu_mhz, (long long)memory_mb, resources);
}

void world_add_node(World *world, Node *node)
{
    must(node_validate(node));
    world_must(world, node);
    record_unref(node);
}

const Outcome *world_register(World *world, Job *job)
{
    job_canonicalize(job);
    must(job_validate(job, &job_widest_limits, NULL));
    world_do(world,
             &(RegisterJob){RECORD_OF(register_job_type), job, .versions_kept = 3, .eval_id = id_from(&world->random)});
    record_unref(job);
    return &world->outcome;
}

void world_set_nodes(World *world, Id node_id, NodesAction action)
{
    world_must(world, &(UpdateNodes){RECORD_OF(update_nodes_type), {&node_id, 1, 1}, (uint8_t)action});
}

void world_stop(World *world, const char *namespace_name, const char *id, bool purge)
{
    world_must(world, &(StopJob){RECORD_OF(stop_job_type), (char *)namespace_name, (char *)id, purge,
                                 .versions_kept = 3, .eval_id = id_from(&world->random)});
}

const Job *world_dispatch(World *world, const char *namespace_name, const char *id)
{
    const Job *parent = job_entry_job(state_job_entry(world->state, namespace_name, id));
    AUTO_FREE char *child_id = xasprintf("%s/dispatch-%lld", id, (long long)world->state->index);
    LaunchChild command = {RECORD_OF(launch_child_type),
                           (char *)namespace_name,
                           (char *)id,
                           child_id,
                           parent->revision,
                           .dispatches = true,
                           .eval_id = id_from(&world->random)};
    return world_must(world, &command)->job;
}

static void report(World *world, const Alloc *alloc, ClientStatus status, Health health)
{
    AllocReport said = {RECORD_OF(alloc_report_type), alloc->id,
                        ++world->last_sequence,       .status = (uint8_t)status,
                        .health = (uint8_t)health,    .health_revision = alloc->job_revision};
    NodeReport from_node = {RECORD_OF(node_report_type), alloc->node_id, &said}, *reports = &from_node;
    world_must(world, &(ReportAllocs){RECORD_OF(report_allocs_type), {&reports, 1, 1}});
}

void world_report(World *world, const Alloc *alloc, ClientStatus status)
{
    report(world, alloc, status, HEALTH_UNDECIDED);
}

void world_judge(World *world, const Alloc *alloc, Health health)
{
    report(world, alloc, CLIENT_RUNNING, health);
}

Ids world_find_moves(World *world, const JobEntry *job, const Rebalancing *(*run_slice)(Rebalancer *rebalancer))
{
    AUTO_STATE State *view = state_pin(world->state);
    const JobEntry *entry = state_pin_job(view, world->state, job);
    CLEANUP(scheduler_free) Scheduler scheduler = {view, .policies = &world->policies};
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &scheduler, world->now_ns);
    plan_context.dry_run = plan_context.pinned = true;
    Rebalancer *rebalancer = rebalancer_new(pass_new(&plan_context, entry, entry->row, NULL));
    const Rebalancing *result = NULL;
    while (!result)
        result = (run_slice ?: rebalance_some)(rebalancer);
    Ids ids = {0};
    VEC_EACH (move, &result->moves)
        vec_push(&ids, move.alloc->id);
    rebalancer_free(rebalancer);
    return ids;
}

const Outcome *world_rebalance(World *world, const JobEntry *job, Ids alloc_ids)
{
    return world_do(world, &(RebalanceJob){RECORD_OF(rebalance_job_type), job->namespace_name, job->id, alloc_ids,
                                           id_from(&world->random)});
}

void world_drain(World *world, Id node_id, int64_t deadline_ns, bool ignore_system)
{
    Drain drain = {RECORD_OF(drain_type), deadline_ns, .ignore_system = ignore_system};
    world_must(world, &(DrainNode){RECORD_OF(drain_node_type), node_id, .drain = &drain});
}

const Outcome *world_steer(World *world, const Deployment *deployment, Steering action)
{
    return world_do(world, &(SteerDeployment){RECORD_OF(steer_deployment_type), deployment->id, (uint8_t)action,
                                              .eval_id = id_from(&world->random)});
}

void world_set_quota(World *world, const char *namespace_name, const char *limit)
{
    AUTO_RECORD Quota *quota = world_parse(&quota_type, "{'Name':'%s','Limits':[{'Region':'global','RegionLimit':%s}]}",
                                           namespace_name, limit);
    AUTO_RECORD Namespace *row =
        world_parse(&namespace_type, "{'Name':'%s','Quota':'%s'}", namespace_name, namespace_name);
    world_must(world, &(EditRow){RECORD_OF(edit_row_type), .quota = quota});
    world_must(world, &(EditRow){RECORD_OF(edit_row_type), .namespace_row = row});
}

void world_set_scheduler(World *world, SchedulerSettings *settings)
{
    world_must(world, &(EditRow){RECORD_OF(edit_row_type), .scheduler = settings});
    record_unref(settings);
}

void buf_write_piece(void *buf, const void *data, size_t size)
{
    buf_add(buf, data, size);
}

Buf world_snapshot(const State *state)
{
    Buf bytes = {0};
    Snapshot *snapshot = snapshot_pin(state);
    snapshot_encode(snapshot, buf_write_piece, &bytes);
    snapshot_free(snapshot);
    return bytes;
}
