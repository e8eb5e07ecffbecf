/* Jobs of awkward shapes, as large as the limits allow, on a large cluster of unlike nodes. Each goes through its whole
 * life, and no turn of the loop may pass its bound. The seed picks the shape; its first round has the full sizes. */
#include "model/job/job_validate.h"
#include "scheduler/eval_pass.h"
#include "scheduler/explain.h"
#include "sim/sim.h"
#include "state/pinned.h"

enum {
    NODES = 5000,
    MOST_GROUPS = 2000,
    MOST_COUNT = 50000,
    REPORTS_PER_COMMAND = 500
};

typedef struct {
    World *world;
    int64_t percent; /* of the full sizes */
} Scene;

static int64_t scaled(const Scene *scene, int64_t full)
{
    return MAX(full * scene->percent / 100, 1);
}

static const Outcome *apply(World *world, const void *action)
{
    TURN(record_type(action) == &plan_type ? "applying a plan" : "applying a command");
    return world_must(world, action);
}

static void settle(World *world)
{
    while (broker_next_time(world->broker) <= world->now_ns) {
        const Plan *plan = counted_next_plan(world);
        if (plan)
            broker_plan_done(world->broker, apply(world, plan), world->now_ns);
    }
}

static void add_nodes(World *world, int first, int count)
{
    for (int number = first; number < first + count; number++) {
        Node *node = world_node(number, 20000 + number, 30000 + 7 * (number % 1000));
        AUTO_FREE char *rack = xasprintf("r%d", number % 50), *serial = xasprintf("%040d", number);
        string_map_set(&node->meta, "rack", rack);
        string_map_set(&node->meta, "serial", serial);
        world_add_node(world, node);
    }
}

static void add_constraint(Constraints *constraints, const char *fact, const char *operand, const char *value)
{
    vec_push(constraints,
             world_parse(&constraint_type, "{'LTarget':'${%s}','Operand':'%s','RTarget':'%s'}", fact, operand, value));
}

/* Each group asks for another amount of memory, and so has a placement class of its own. */
static Job *with_unlike_groups(Job *job, int64_t count)
{
    for (int64_t number = 1; number < count; number++) {
        Group *group = record_copy(job->groups.items[0]);
        AUTO_FREE char *name = xasprintf("g%lld", (long long)number);
        text_set(&group->name, name);
        group->tasks.items[0]->resources->memory_mb += number;
        vec_push(&job->groups, group);
    }
    return job;
}

static Job *service(int64_t count, int64_t cpu_mhz, const char *job, const char *group)
{
    return world_job("awkward", "service", count, cpu_mhz, 10, job, group, "");
}

static Job *one_huge_group(Scene *scene)
{
    return service(scaled(scene, MOST_COUNT), 10, "", "");
}

static Job *spread_three_ways(Scene *scene)
{
    return service(scaled(scene, MOST_COUNT / 2), 10,
                   ",'Spreads':[{'Attribute':'${meta.rack}'},{'Attribute':'${meta.serial}'},"
                   "{'Attribute':'${node.datacenter}'}]",
                   "");
}

static Job *groups_that_fit_nowhere(Scene *scene)
{
    return with_unlike_groups(service(1, 100000, "", ""), scaled(scene, MOST_GROUPS / 4));
}

static Job *groups_that_fit(Scene *scene)
{
    return with_unlike_groups(service(5, 10, "", ""), scaled(scene, MOST_GROUPS));
}

static Job *many_constraints(Scene *scene)
{
    Job *job = service(scaled(scene, 2000), 10, "", "");
    for (int64_t number = 0; number < scaled(scene, 500); number++) {
        AUTO_FREE char *name = xasprintf("elsewhere%lld", (long long)number);
        add_constraint(&job->constraints, "node.unique.name", "!=", name);
    }
    return job;
}

static Job *largest_gang(Scene *scene)
{
    return world_job("awkward", "batch", scaled(scene, JOB_MAX_GANG_SIZE), 10, 10, "",
                     ",'Gang':true,'Constraints':[{'Operand':'distinct_hosts'}]", "");
}

static Job *longest_pipeline(Scene *scene)
{
    Job *job = with_unlike_groups(world_job("awkward", "batch", 1, 10, 10, "", "", ""), scaled(scene, MOST_GROUPS));
    for (size_t at = 1; at < job->groups.count; at++)
        for (size_t back = 1; back <= MIN(at, 10); back++)
            strings_add(&job->groups.items[at]->after, job->groups.items[at - back]->name);
    return job;
}

static Job *groups_on_every_node(Scene *scene)
{
    Job *job = with_unlike_groups(world_job("awkward", "system", 1, 10, 10, "", "", ""), scaled(scene, 200));
    VEC_EACH (group, &job->groups) {
        AUTO_FREE char *rack = xasprintf("r%zu", group_at % 50);
        add_constraint(&group->constraints, "meta.rack", "=", rack);
    }
    return job;
}

static Job *groups_under_much_meta(Scene *scene)
{
    Job *job = service(1, 10, "", "");
    for (int64_t number = 0; number < scaled(scene, 9999); number++) {
        AUTO_FREE char *key = xasprintf("key%05lld", (long long)number);
        string_map_set(&job->meta, key, "value");
    }
    return with_unlike_groups(job, scaled(scene, MOST_GROUPS / 4));
}

static Job *many_canaries(Scene *scene)
{
    AUTO_FREE char *update = xasprintf(",'Update':{'MaxParallel':1000,'Canary':%lld}", (long long)scaled(scene, 10000));
    return service(scaled(scene, 10000), 10, "", update);
}

static Job *many_ports(Scene *scene)
{
    AUTO_BUF Buf network = {0};
    for (int at = 0; at < 100; at++)
        buf_printf(&network, "%s{'Label':'p%d'}", at ? "," : ",'Networks':[{'DynamicPorts':[", at);
    buf_add_text(&network, "]}]");
    return service(scaled(scene, 2000), 10, "", buf_text(&network));
}

static Job *one_for_each_value(Scene *scene)
{
    Job *job = service(scaled(scene, 3 * (int64_t)NODES), 10, "", "");
    add_constraint(&job->constraints, "meta.serial", "distinct_property", "2");
    return job;
}

static void add_volume(World *world, const char *name, size_t node)
{
    AUTO_RECORD Volume *volume = world_parse(&volume_type,
                                             "{'Name':'%s','Namespace':'default','RequestedCapabilities':[{'AccessMode'"
                                             ":'%s','AttachmentMode':'file-system'}]}",
                                             name, ACCESS_SINGLE_WRITER);
    volume->id = id_from(&world->random);
    volume->node_id = world->state->node_slots.items[node]->id;
    int64_t index = apply(world, &(EditVolume){RECORD_OF(edit_volume_type), .volume = volume})->index;
    apply(world, &(VolumeReport){RECORD_OF(volume_report_type), volume->id, volume->node_id, index, .host_path = "/v"});
}

#define OWN_VOLUME(tie)                                                                                                \
    ",'Volumes':{'v':{'Type':'host','Source':'db','AccessMode':'" ACCESS_SINGLE_WRITER "','" tie "':true}}"

/* Half of them lack theirs. */
static Job *volume_for_each_number(Scene *scene)
{
    for (int64_t number = 0; number < scaled(scene, 2 * (int64_t)NODES); number++) {
        AUTO_FREE char *name = xasprintf("db[%lld]", 2 * (long long)number);
        add_volume(scene->world, name, (size_t)number % NODES);
    }
    return service(scaled(scene, 4 * (int64_t)NODES), 10, "", OWN_VOLUME("PerAlloc"));
}

static Job *sticky_single_writers(Scene *scene)
{
    for (size_t node = 0; node < NODES; node++)
        add_volume(scene->world, "db", node);
    return service(scaled(scene, NODES + 500), 10, "", OWN_VOLUME("Sticky"));
}

static void submit(World *world, Job *job)
{
    job_canonicalize(job);
    AUTO_ERROR Error *error = job_validate(job, &job_default_limits, NULL);
    if (error)
        sim_fail("%s", error->message);
    apply(world,
          &(RegisterJob){RECORD_OF(register_job_type), job, .versions_kept = 3, .eval_id = id_from(&world->random)});
    record_unref(job);
    settle(world);
}

static Job *preempting(Scene *scene)
{
    World *world = scene->world;
    world_set_scheduler(world,
                        world_parse(&scheduler_settings_type, "{'PreemptionConfig':{'ServiceSchedulerEnabled':true}}"));
    submit(world, world_job("low", "service", 4 * (int64_t)NODES, 5000, 10, ",'Priority':10", "", ""));
    return service(scaled(scene, NODES + 500), 15000, ",'Priority':90", "");
}

static Job *beside_many_waiting_jobs(Scene *scene)
{
    for (int64_t number = 0; number < scaled(scene, 500); number++) {
        AUTO_FREE char *id = xasprintf("waiting%lld", (long long)number);
        submit(scene->world, world_job(id, "batch", 1, 100000 + number, 10, "", "", ""));
    }
    return service(scaled(scene, NODES), 10, "", "");
}

static const JobEntry *awkward_job(const World *world)
{
    return state_job_entry(world->state, DEFAULT_NAMESPACE, "awkward");
}

/* The nodes report that what is wanted runs and is healthy, and that the rest has stopped. */
static void report_all(World *world)
{
    AUTO_RECORD ReportAllocs *command = record_new(&report_allocs_type);
    for (size_t at = 0; at < awkward_job(world)->allocs.count; at++) {
        const Alloc *alloc = awkward_job(world)->allocs.items[at];
        bool runs = alloc->desired == DESIRED_RUN;
        if (!alloc_has_ended(alloc) && !(runs && alloc->health == HEALTH_GOOD)) {
            NodeReport *from_node = records_add_new(&command->reports, &node_report_type);
            from_node->node_id = alloc->node_id;
            from_node->report = record_copy(&(AllocReport){
                RECORD_OF(alloc_report_type), alloc->id, ++world->last_sequence,
                .status = runs ? CLIENT_RUNNING : CLIENT_COMPLETE, .health = runs ? HEALTH_GOOD : HEALTH_UNDECIDED,
                .health_revision = alloc->job_revision});
        }
        if (command->reports.count == REPORTS_PER_COMMAND || at + 1 == awkward_job(world)->allocs.count) {
            apply(world, command);
            records_free(&command->reports);
        }
    }
    settle(world);
}

static void explain(World *world)
{
    AUTO_STATE State *view = state_pin(world->state);
    const JobEntry *entry = state_pin_job(view, world->state, awkward_job(world));
    CLEANUP(scheduler_free) Scheduler scheduler = {view, .policies = &world->policies};
    AUTO_PLAN_CONTEXT PlanContext plan_context;
    plan_context_begin(&plan_context, &scheduler, world->now_ns);
    plan_context.dry_run = plan_context.pinned = true;
    Explainer *explainer = explainer_new(pass_new(&plan_context, entry, entry->row, NULL), NULL, world->state);
    /* Later slices are like the first ones. */
    for (int slices = 0; slices < 20; slices++) {
        TURN("explaining");
        if (explain_some(explainer))
            break;
    }
    explainer_free(explainer);
}

static const Rebalancing *rebalance_for_a_turn(Rebalancer *rebalancer)
{
    TURN("finding moves");
    return rebalance_some(rebalancer);
}

static void rebalance(World *world)
{
    if (job_entry_job(awkward_job(world))->kind != JOB_SERVICE)
        return;
    AUTO_VEC Ids moves = world_find_moves(world, awkward_job(world), rebalance_for_a_turn);
    sim_trace("%zu allocations are to be rebalanced", moves.count);
    TURN("applying a rebalancing");
    world_rebalance(world, awkward_job(world), moves);
}

/* A version that has its groups in the opposite order, and that replaces the tasks or leaves them running. */
static void update(World *world, bool replaces)
{
    sim_trace("it is updated%s", replaces ? "" : " in place");
    Job *job = record_copy(job_entry_job(awkward_job(world)));
    for (size_t low = 0, high = job->groups.count - 1; low < high; low++, high--) {
        Group *first = job->groups.items[low];
        job->groups.items[low] = job->groups.items[high];
        job->groups.items[high] = first;
    }
    if (replaces)
        string_map_set(&job->meta, "release", "next");
    job->priority++;
    submit(world, job);
}

static void collect(World *world)
{
    CLEANUP(gc_pass_free) GcPass pass = {&(ServerConfig){0}, world->now_ns, .forced = true};
    while (!pass.done) {
        TURN("collecting garbage");
        AUTO_RECORD Collect *command = gc_pass_next(&pass, world->state);
        if (command)
            world_must(world, command);
    }
}

static void live(World *world, Job *job)
{
    submit(world, job);
    explain(world);
    report_all(world);
    update(world, false);
    update(world, true);
    sim_trace("nodes join, and one is drained");
    add_nodes(world, NODES, 10);
    rebalance(world);
    world_drain(world, world->state->node_slots.items[0]->id, MINUTE, false);
    settle(world);
    sim_trace("a new leader audits it");
    {
        TURN("becoming leader");
        world_new_leader(world);
    }
    settle(world);
    world->now_ns += RESERVE_AFTER;
    settle(world);
    broker_begin_audit(world->broker);
    settle(world);
    if (broker_audit_repairs(world->broker))
        sim_fail("the audit found work that the broker had missed");
    sim_trace("it is stopped");
    apply(world, &(StopJob){RECORD_OF(stop_job_type), DEFAULT_NAMESPACE, "awkward", .versions_kept = 3,
                            .eval_id = id_from(&world->random)});
    settle(world);
    if (awkward_job(world)->live)
        sim_fail("%lld allocations of a stopped job are still wanted", (long long)awkward_job(world)->live);
    report_all(world);
    collect(world);
}

void run_sizes(uint64_t seed)
{
    static const struct {
        const char *name;
        Job *(*make)(Scene *scene);
    } shapes[] = {
        {"one huge group", one_huge_group},
        {"spread three ways", spread_three_ways},
        {"groups that fit nowhere", groups_that_fit_nowhere},
        {"groups that fit", groups_that_fit},
        {"many constraints", many_constraints},
        {"groups on every node", groups_on_every_node},
        {"groups under much meta", groups_under_much_meta},
        {"many canaries", many_canaries},
        {"many ports", many_ports},
        {"one for each value", one_for_each_value},
        {"preempting", preempting},
        {"beside many waiting jobs", beside_many_waiting_jobs},
        {"the largest gang", largest_gang},
        {"the longest pipeline", longest_pipeline},
        {"a volume for each number", volume_for_each_number},
        {"sticky single writers", sticky_single_writers},
    };
    World *world = world_new(seed, NULL);
    world->keeps_log = false;
    Scene scene = {world, seed < COUNT_OF(shapes) ? 100 : 1 + random_below(&world->random, 100)};
    sim_trace("%s, at %lld%% of the full size", shapes[seed % COUNT_OF(shapes)].name, (long long)scene.percent);
    add_nodes(world, 0, NODES);
    live(world, shapes[seed % COUNT_OF(shapes)].make(&scene));
    world_free(world);
}
