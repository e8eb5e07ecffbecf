/* A small cluster to which everything happens, in an order that the seed decides. */
#include "sim/turmoil.h"

enum {
    STEPS = 400,
    NODES = 6,
    JOBS = 10
};
static const char *const namespaces[] = {"default", "red", "blue"};

static bool sometimes(Chaos *chaos)
{
    return chance(chaos, chaos->variety);
}

static void describe_node(Chaos *chaos)
{
    int number = (int)roll(chaos, NODES);
    int64_t cpu_mhz = 1000 * (1 + roll(chaos, 4));
    Node *node = world_node(number, cpu_mhz, 512 * (1 + roll(chaos, 4)));
    node->total.disk_mb = sometimes(chaos) ? 700 : 100000;
    node->reserved.memory_mb = sometimes(chaos) ? 128 : 0;
    node->max_dynamic_port = node->min_dynamic_port + 3;
    node->drivers.items[0]->healthy = !chance(chaos, 5);
    AUTO_FREE char *rack = xasprintf("r%d", (int)roll(chaos, 3));
    AUTO_FREE char *release = xasprintf("1.%d", 8 + (int)roll(chaos, 4));
    if (chance(chaos, 90))
        string_map_set(&node->meta, "rack", rack);
    string_map_set(&node->meta, "release", release);
    if (sometimes(chaos))
        text_set(&node->datacenter, "dc2");
    if (chance(chaos, chaos->variety / 2))
        text_set(&node->pool, "other");
    if (number == 0)
        vec_push(&node->reserved_ports, 81);
    if (chance(chaos, 50))
        vec_push(&node->host_volumes, world_parse(&host_volume_type, "{'Name':'data','Path':'/data'}"));
    if (chance(chaos, 50))
        vec_push(&node->devices, world_parse(&node_device_type, "{'Vendor':'acme','Type':'gpu','Name':'x','Count':%d}",
                                             1 + (int)roll(chaos, 3)));
    sim_trace("node %s: %lld MHz, %lld MB, rack %s", node->name, (long long)cpu_mhz, (long long)node->total.memory_mb,
              text_or(string_map_get(&node->meta, "rack"), "none"));
    world_add_node(chaos->world, node);
}

static void upset_node(Chaos *chaos)
{
    static const NodesAction actions[] = {NODES_DOWN,       NODES_DOWN,     NODES_READY,    NODES_READY, NODES_READY,
                                          NODES_INELIGIBLE, NODES_ELIGIBLE, NODES_ELIGIBLE, NODES_PURGED};
    const Node *node = any_row(chaos, TABLE_NODES);
    NodesAction action = actions[roll(chaos, COUNT_OF(actions))];
    if (!node)
        return;
    sim_trace("node %s: action %d", node->name, action);
    world_set_nodes(chaos->world, node->id, action);
}

static void add_constraints(Chaos *chaos, Buf *json)
{
    static const char *const constraints[] = {
        "{'Operand':'distinct_hosts'}",
        "{'Operand':'distinct_hosts'}",
        "{'LTarget':'${meta.rack}','Operand':'distinct_property','RTarget':'1'}",
        "{'LTarget':'${meta.rack}','Operand':'distinct_property','RTarget':'2'}",
        "{'LTarget':'${meta.rack}','Operand':'=','RTarget':'r1'}",
        "{'LTarget':'${meta.rack}','Operand':'!=','RTarget':'r0'}",
        "{'LTarget':'${meta.rack}','Operand':'regexp','RTarget':'^r[02]'}",
        "{'LTarget':'${meta.release}','Operand':'version','RTarget':'>= 1.10'}",
    };
    if (sometimes(chaos))
        buf_printf(json, ",'Constraints':[%s]", constraints[roll(chaos, COUNT_OF(constraints))]);
}

/* Returns whether it is a gang. */
static bool add_batch_rules(Chaos *chaos, Buf *json, int number)
{
    if (number && chance(chaos, 75))
        buf_printf(json, ",'After':['g%d','g%d']", (int)roll(chaos, number), chance(chaos, 50) ? number - 1 : 0);
    if (chance(chaos, 60))
        buf_printf(json, ",'MaxRunDuration':'%dm'", 1 << roll(chaos, 6));
    bool is_gang = chance(chaos, 30);
    if (is_gang)
        buf_add_text(json, ",'Gang':true");
    else if (chance(chaos, 30))
        buf_printf(json, ",'MaxRunning':%d", 1 + (int)roll(chaos, 2));
    return is_gang;
}

static void add_volume(Chaos *chaos, Buf *json, bool per_node)
{
    static const char *const ties[] = {"", ",'Sticky':true", ",'PerAlloc':true"};
    const char *tie = ties[roll(chaos, per_node ? 2 : 3)];
    buf_printf(json, ",'Volumes':{'v':{'Type':'host','Source':'db','AccessMode':'%s','ReadOnly':%s%s}}",
               chance(chaos, 60) ? ACCESS_SINGLE_WRITER : ACCESS_MULTI_WRITER, chance(chaos, 15) ? "true" : "false",
               tie);
}

static void add_group(Chaos *chaos, Buf *json, int number, JobKind kind)
{
    bool per_node = kind == JOB_SYSTEM || kind == JOB_SYSBATCH;
    buf_printf(json, "{'Name':'g%d','Count':%d", number,
               per_node ? 1 : (int)roll(chaos, chance(chaos, 20) ? 12 : 4) + chance(chaos, 90));
    add_constraints(chaos, json);
    bool is_gang = chaos->is_batch && kind == JOB_BATCH && add_batch_rules(chaos, json, number);
    /* Deployments have a story of their own. */
    if (kind == JOB_SERVICE || kind == JOB_SYSTEM)
        buf_add_text(json, ",'Update':{'MaxParallel':0}");
    if (!per_node && chance(chaos, 30))
        buf_add_text(json,
                     ",'ReschedulePolicy':{'Unlimited':true,'Attempts':0,'Delay':'20s','DelayFunction':'constant'}");
    else if (!per_node)
        buf_printf(json,
                   ",'ReschedulePolicy':{'Unlimited':false,'Attempts':%d,'Interval':'9000h','Delay':'5s','"
                   "DelayFunction':'constant'}",
                   is_gang ? 0 : (int)roll(chaos, 3));
    if (!per_node && sometimes(chaos))
        buf_add_text(json, chance(chaos, 50)
                               ? ",'Spreads':[{'Attribute':'${meta.rack}'}]"
                               : ",'Affinities':[{'LTarget':'${meta.rack}','RTarget':'r2','Weight':-40}]");
    if (sometimes(chaos))
        buf_printf(json, ",'Networks':[{'ReservedPorts':[{'Label':'a','Value':%d}]}]",
                   chance(chaos, 20) ? 20001 : 80 + (int)roll(chaos, 2));
    else if (sometimes(chaos))
        buf_add_text(json, ",'Networks':[{'DynamicPorts':[{'Label':'a'},{'Label':'b'}]}]");
    if (chaos->has_volumes && chance(chaos, 80))
        add_volume(chaos, json, per_node);
    else if (sometimes(chaos))
        buf_add_text(json, chance(chaos, 50) ? ",'Volumes':{'v':{'Type':'host','Source':'data'}}"
                                             : ",'EphemeralDisk':{'Sticky':true}");
    int memory_mb = 128 << roll(chaos, 3);
    buf_printf(json, ",'Tasks':[{'Name':'t','Driver':'raw_exec','Config':{'command':'v%d'},'Resources':{'MemoryMB':%d",
               (int)roll(chaos, 2), memory_mb);
    if (sometimes(chaos))
        buf_printf(json, ",'Cores':%d", 1 + (int)roll(chaos, 2));
    else
        buf_printf(json, ",'CPU':%d", 300 << roll(chaos, 3));
    buf_printf(json, "%s}}]}", sometimes(chaos) ? ",'Devices':[{'Name':'gpu','Count':1}]" : "");
}

/* Often NULL. */
static const Job *any_job_beside(Chaos *chaos, const char *namespace_name, const char *id)
{
    const Job *other = job_row_job(any_row(chaos, TABLE_JOBS));
    return other && text_equal(other->namespace_name, namespace_name) && !text_equal(other->id, id) ? other : NULL;
}

static Job *invent_job(Chaos *chaos, const char *namespace_name, const char *id, const Job *present)
{
    static const JobKind kinds[] = {JOB_SERVICE, JOB_SERVICE, JOB_SERVICE, JOB_BATCH,   JOB_BATCH,
                                    JOB_BATCH,   JOB_BATCH,   JOB_SYSTEM,  JOB_SYSBATCH};
    JobKind kind = present                                ? present->kind
                   : chaos->is_batch && chance(chaos, 70) ? JOB_BATCH
                                                          : kinds[roll(chaos, COUNT_OF(kinds))];
    AUTO_BUF Buf json = {0};
    buf_printf(&json, "{'ID':'%s','Namespace':'%s','Type':'%s','Priority':%d", id, namespace_name, job_kind_names[kind],
               chance(chaos, 50) ? 50 : 20 + 5 * (int)roll(chaos, 12));
    if (present ? present->parameterized != NULL : kind == JOB_BATCH && chance(chaos, 30))
        buf_printf(&json, ",'ParameterizedJob':{'MaxRunning':%d}", chaos->is_batch ? (int)roll(chaos, 3) : 0);
    else if (present ? present->periodic != NULL : kind == JOB_BATCH && chance(chaos, 15))
        buf_add_text(&json, ",'Periodic':{'Spec':'*/5 * * * *','ProhibitOverlap':true}");
    if (sometimes(chaos))
        buf_add_text(&json, chance(chaos, 50) ? ",'Datacenters':['dc1']" : ",'NodePool':'all'");
    add_constraints(chaos, &json);
    const Job *other = chaos->is_batch && kind == JOB_BATCH ? any_job_beside(chaos, namespace_name, id) : NULL;
    if (other)
        buf_printf(&json, ",'After':['%s']", other->id);
    buf_add_text(&json, ",'TaskGroups':[");
    for (int number = 0, groups = 1 + (chaos->is_batch ? (int)roll(chaos, 3) : sometimes(chaos)); number < groups;
         number++) {
        buf_add_text(&json, number ? "," : "");
        add_group(chaos, &json, number, kind);
    }
    sim_trace("%s]}", buf_text(&json));
    return world_parse(&job_type, "%s]}", buf_text(&json));
}

static void register_job(Chaos *chaos)
{
    int number = (int)roll(chaos, JOBS);
    const char *namespace_name = namespaces[chaos->has_volumes && number > 2 ? 0 : number % (int)COUNT_OF(namespaces)];
    AUTO_FREE char *id = xasprintf("j%d", number);
    const Job *present = job_entry_job(state_job_entry(chaos->world->state, namespace_name, id));
    /* Half of the updates leave the tasks alone. */
    Job *job = present && chance(chaos, 50) ? record_copy(present) : invent_job(chaos, namespace_name, id, present);
    job->stop = false;
    record_give(job, priority, chance(chaos, 30) ? 20 + 10 * roll(chaos, 6) : job->priority);
    free(job->name);
    job->name = xasprintf("as of %lld", (long long)chaos->world->state->index);
    sim_trace("job %s is registered: %s, priority %d", id, job_kind_names[job->kind], (int)job->priority);
    world_register(chaos->world, job);
}

static void change_job(Chaos *chaos)
{
    World *world = chaos->world;
    const Job *job = job_row_job(any_row(chaos, TABLE_JOBS));
    if (!job)
        return;
    char *namespace_name = job->namespace_name, *id = job->id;
    int64_t what = roll(chaos, 10);
    sim_trace("job %s: change %d", id, (int)what);
    if (job_is_parent(job) && chaos->is_batch && chance(chaos, 20)) {
        StopChildren command = {RECORD_OF(stop_children_type), namespace_name, id, chance(chaos, 50)};
        sim_trace("its children are cancelled%s", command.pending_only ? ", if they are pending" : "");
        checker_note_cancel(chaos->checker, &command);
        world_must(world, &command);
    } else if (job->parameterized && !job->dispatched && !job->stop && what > 0) {
        for (int64_t left = 1 + roll(chaos, 3); left > 0; left--)
            world_dispatch(world, namespace_name, id);
    } else if (what < 4) {
        world_stop(world, namespace_name, id, what < 2 && !(chaos->is_batch && job_is_parent(job)));
    } else if (what < 8 && !job->groups.items[0]->gang) {
        ScalingEvent event = {RECORD_OF(scaling_event_type), .count = roll(chaos, naive_is_per_node(job) ? 2 : 7),
                              .eval_id = id_from(&world->random)};
        world_must(world, &(ScaleJob){RECORD_OF(scale_job_type), namespace_name, id, job->groups.items[0]->name, true,
                                      &event, job->revision, 3});
    } else {
        if (what == 9)
            checker_note_resume(chaos->checker, job);
        world_do(world,
                 &(EvaluateJob){RECORD_OF(evaluate_job_type), namespace_name, id, what == 9, id_from(&world->random)});
    }
}

/* A node that is down reports too: it may only be cut off from its heartbeats. */
static void advance_task(Chaos *chaos)
{
    AUTO_VEC Allocs unended = {0};
    TREE_EACH (Alloc, each, &chaos->world->state->tables[TABLE_ALLOCS])
        if (each->status <= CLIENT_RUNNING || chance(chaos, 2))
            vec_push(&unended, each);
    if (!unended.count)
        return;
    const Alloc *alloc = unended.items[roll(chaos, (int64_t)unended.count)];
    ClientStatus status = CLIENT_RUNNING;
    if (alloc->desired != DESIRED_RUN || (naive_is_batch(alloc->job) && chance(chaos, 60)))
        status = CLIENT_COMPLETE;
    else if (chance(chaos, 25))
        status = CLIENT_FAILED;
    bool stops = chance(chaos, 4);
    sim_trace("allocation %.8s of %s: %s", ID_TEXT(alloc->id), alloc->job->id,
              stops ? "stopped by an operator" : client_status_names[status]);
    if (stops)
        world_must(chaos->world,
                   &(StopAlloc){RECORD_OF(stop_alloc_type), alloc->id, id_from(&chaos->world->random), false});
    else
        world_report(chaos->world, alloc, status);
}

static void change_quota(Chaos *chaos)
{
    static const char *const limits[] = {
        "{}",
        "{'CPU':99999999}",
        "{'CPU':1500}",
        "{'CPU':3000,'MemoryMB':1024}",
        "{'Allocations':3}",
        "{'Cores':-1,'Allocations':6}",
        "{'Cores':2,'Devices':[{'Name':'acme/gpu','Count':1}]}",
        "{'MemoryMB':-1}",
    };
    const char *namespace_name = namespaces[1 + roll(chaos, 2)], *limit = limits[roll(chaos, COUNT_OF(limits))];
    sim_trace("namespace %s: quota %s", namespace_name, limit);
    AUTO_FREE char *with_guarantee =
        chaos->is_batch && chance(chaos, 70)
            ? xasprintf("%s,'Guaranteed':{'CPU':%d}", limit, 300 * (1 + (int)roll(chaos, 5)))
            : NULL;
    sim_trace("  %s", text_or(with_guarantee, "with no guarantee"));
    world_set_quota(chaos->world, namespace_name, with_guarantee ?: limit);
    if (chance(chaos, 25)) {
        AUTO_RECORD Namespace *sharing = world_parse(&namespace_type, "{'Name':'blue','Quota':'red'}");
        world_must(chaos->world, &(EditRow){RECORD_OF(edit_row_type), .namespace_row = sharing});
    }
}

static void change_settings(Chaos *chaos)
{
    SchedulerSettings *settings = world_parse(&scheduler_settings_type, "{'PreemptionConfig':{}}");
    settings->algorithm = chance(chaos, 30);
    settings->paused = chance(chaos, 5);
    bool *kinds[] = {&settings->preemption->service, &settings->preemption->batch, &settings->preemption->system,
                     &settings->preemption->sysbatch};
    for (size_t at = 0; at < COUNT_OF(kinds); at++)
        *kinds[at] = chance(chaos, 50);
    sim_trace("preemption: service %d, batch %d, system %d, sysbatch %d", *kinds[0], *kinds[1], *kinds[2], *kinds[3]);
    world_set_scheduler(chaos->world, settings);
}

/* The state refuses a second volume of one name on a node, and the change or deletion of one that is in use. */
static void edit_volume(Chaos *chaos)
{
    static const char *const names[] = {"db", "db", "db", "db[0]", "db[1]", "db[2]"};
    const Node *node = any_row(chaos, TABLE_NODES);
    const Volume *present = chance(chaos, 25) ? any_row(chaos, TABLE_VOLUMES) : NULL;
    if (!node)
        return;
    AUTO_RECORD Volume *volume = world_parse(
        &volume_type,
        "{'Name':'%s','Namespace':'%s','RequestedCapabilities':[{'AccessMode':'%s','AttachmentMode':'file-system'},"
        "{'AccessMode':'%s','AttachmentMode':'file-system'}]}",
        names[roll(chaos, COUNT_OF(names))], namespaces[chance(chaos, 80) ? 0 : 1], ACCESS_SINGLE_WRITER,
        chance(chaos, 80) ? ACCESS_MULTI_WRITER : ACCESS_WRITER);
    volume->id = present ? present->id : id_from(&chaos->world->random);
    volume->node_id = node->id;
    static const VolumeAction changes[] = {VOLUME_CREATE, VOLUME_DELETE, VOLUME_FORGET};
    VolumeAction action = present ? changes[roll(chaos, COUNT_OF(changes))] : VOLUME_CREATE;
    sim_trace("volume %.8s, %s on %s: %s", ID_TEXT(volume->id), present ? present->name : volume->name,
              present ? "its node" : node->name, volume_action_names[action]);
    world_do(chaos->world, &(EditVolume){RECORD_OF(edit_volume_type), volume, (uint8_t)action, present != NULL});
}

static void report_volume(Chaos *chaos)
{
    const Volume *volume = tree_first(&chaos->world->state->volume_operations);
    if (!volume)
        return;
    VolumeReport report = {
        RECORD_OF(volume_report_type),          volume->id,       volume->node_id, volume->operation->index,
        chance(chaos, 10) ? "it failed" : NULL, .host_path = "/v"};
    sim_trace("volume %.8s: %s", ID_TEXT(volume->id), text_or(report.error, "its operation is done"));
    world_must(chaos->world, &report);
}

static void delete_claim(Chaos *chaos)
{
    const VolumeClaim *claim = any_row(chaos, TABLE_VOLUME_CLAIMS);
    if (!claim)
        return;
    sim_trace("the claim of %s.%s[%d] is deleted", claim->job_id, claim->group, (int)claim->number);
    checker_note_unstuck(chaos->checker, claim);
    world_must(chaos->world, &(DeleteClaim){RECORD_OF(delete_claim_type), claim->id});
}

static const Happening volume_events[] = {{edit_volume, 8}, {report_volume, 12}, {delete_claim, 1}};

static bool lacks_awaited_job(const State *state, const JobRow *row, const char *id)
{
    return !job_entry_job(state_job_entry(state, job_row_job(row)->namespace_name, id));
}

static int count_stranded(const State *state)
{
    int count = 0;
    TREE_EACH (JobRow, row, &state->tables[TABLE_JOBS])
        VEC_EACH (id, &row->awaited)
            count += !job_row_job(row)->stop && lacks_awaited_job(state, row, id);
    return count;
}

static void collect_and_check(Chaos *chaos)
{
    int stranded = count_stranded(chaos->world->state);
    collect(chaos);
    if (count_stranded(chaos->world->state) > stranded)
        sim_fail("a job was collected that another waits for");
}

static const Happening events[] = {
    {lead, 50},           {catch_up, 16},         {advance_task, 60},
    {register_job, 12},   {change_job, 10},       {describe_node, 7},
    {upset_node, 6},      {pass_time, 10},        {change_quota, 3},
    {change_settings, 2}, {collect_and_check, 4}, {change_leader, 2},
    {deliver_stray, 6},   {take_snapshot, 1},     {audit, 3},
};

/* Every task that can end does, until none is left. */
static void wind_down(Chaos *chaos)
{
    int rounds = 0;
    for (bool any = true; any;) {
        if (++rounds > 500)
            sim_fail("the work never ends");
        catch_up(chaos);
        any = false;
        AUTO_RECORDS Allocs ending = {0};
        TREE_EACH (Alloc, alloc, &chaos->world->state->tables[TABLE_ALLOCS])
            if (alloc->status <= CLIENT_RUNNING && (alloc->desired != DESIRED_RUN || naive_is_batch(alloc->job)))
                vec_push(&ending, record_ref(alloc));
        VEC_EACH (alloc, &ending) {
            world_report(chaos->world, alloc, CLIENT_COMPLETE);
            any = true;
        }
        chaos->world->now_ns += MINUTE;
    }
}

static void run(uint64_t seed, bool is_batch, bool has_volumes)
{
    World *world = world_new(seed, seed % 3 ? NULL : "{\"weights\": {\"red\": 2}}");
    Chaos chaos = {world, .checker = checker_new(world), .at_rest = checker_at_rest, .is_batch = is_batch, has_volumes};
    vary_slices(&chaos);
    chaos.variety = 12 * (int)roll(&chaos, 4);
    world_set_quota(world, "red", is_batch ? "{},'Guaranteed':{'CPU':1500}" : "{}");
    world_set_quota(world, "blue", "{'CPU':2000}");
    take_snapshot(&chaos);
    for (int64_t nodes = roll(&chaos, NODES); nodes > 0; nodes--)
        describe_node(&chaos);
    for (int steps = 0; steps < STEPS; steps++) {
        step(&chaos, events, COUNT_OF(events));
        if (has_volumes && chance(&chaos, steps < STEPS / 8 ? 100 : 15))
            step(&chaos, volume_events, COUNT_OF(volume_events));
    }
    wind_down(&chaos);
    close_books(&chaos);
    checker_free(chaos.checker);
    world_free(world);
}

void run_chaos(uint64_t seed)
{
    run(seed, false, false);
}

void run_batch(uint64_t seed)
{
    run(seed, true, false);
}

void run_volumes(uint64_t seed)
{
    run(seed, false, true);
}
