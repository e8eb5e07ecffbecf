/* One simulated node. */
#include <inttypes.h>
#include <stdio.h>

#include "base/data/hash.h"
#include "base/loop/alarm.h"
#include "base/os/clock.h"
#include "client/uplink/uplink.h"
#include "fleet/fleet.h"
#include "model/record/record_wire.h"

enum {
    RACKS = 50,
    DATACENTERS = 5,
    FACTS = 50,
    CORE_MHZ = 2000,
    MOST_CORES = 256,
    MOST_JOBS = 20000,
    DISK_MB = 500000
};

typedef struct {
    Id id;
    ClientStatus status;
    int64_t due_ns; /* by the monotonic clock */
    const Job *job; /* a reference */
    const Group *group;
    bool deployed;
} Report;
typedef VEC(Report) Reports;

typedef struct {
    Fleet *fleet;
    Uplink *uplink;
    Alarm *alarm;
    bool joined;
    int64_t sequence;
    Reports unsent, finishing;
    size_t in_flight; /* of the first of `unsent` */
} FakeNode;

static void connected(void *context, const char *address)
{
    (void)address;
    FakeNode *node = context;
    Fleet *fleet = node->fleet;
    if (node->joined)
        return;
    node->joined = true;
    fleet_add_node(fleet);
    if (++fleet->joined == fleet->nodes) {
        puts("ready");
        fflush(stdout);
    }
}

static void finish_due(void *context)
{
    FakeNode *node = context;
    int64_t now_ns = clock_monotonic_ns();
    while (node->finishing.count && node->finishing.items[0].due_ns <= now_ns) {
        vec_push(&node->unsent, node->finishing.items[0]);
        vec_remove(&node->finishing, 0);
    }
    if (node->finishing.count)
        alarm_set(node->alarm, (int64_t)timer_ms(node->finishing.items[0].due_ns - now_ns));
    if (node->unsent.count)
        uplink_request_report(node->uplink, false);
}

static void pulled(void *context, const PullReply *reply, bool rewound)
{
    (void)rewound;
    FakeNode *node = context;
    if (!node->fleet->runs)
        return;
    VEC_EACH (alloc, &reply->allocs) {
        if (alloc_has_ended(alloc) ||
            (alloc->desired == DESIRED_RUN && alloc->status == CLIENT_RUNNING && !(alloc->deployed && !alloc->health)))
            continue;
        vec_push(&node->unsent, (Report){alloc->id, alloc->desired == DESIRED_RUN ? CLIENT_RUNNING : CLIENT_COMPLETE, 0,
                                         record_ref(alloc->job), alloc_group(alloc), alloc->deployed});
        if (alloc->desired == DESIRED_RUN && job_is_batch(alloc->job))
            vec_push(&node->finishing,
                     (Report){alloc->id, CLIENT_COMPLETE, clock_monotonic_ns() + node->fleet->run_ms * MILLISECOND,
                              record_ref(alloc->job), alloc_group(alloc), false});
    }
    finish_due(node);
}

/* A real node tells of two or three more events. */
static void pack_tasks(Buf *out, const Report *report)
{
    bool runs = report->status == CLIENT_RUNNING;
    TaskEvent event = {RECORD_OF(task_event_type), runs ? "Started" : "Terminated", .time_ns = clock_unix_ns()},
              *events = &event;
    AUTO_RECORD TaskStates *states = record_new(&task_states_type);
    VEC_EACH (task, &report->group->tasks) {
        TaskState state = {RECORD_OF(task_state_type), task->name, runs ? TASK_RUNNING : TASK_DEAD,
                           .started_ns = event.time_ns, .events = {&events, 1, 1}};
        vec_push(&states->tasks, record_copy(&state));
    }
    record_pack(out, states);
}

/* The group's, at once and as passing. */
static void add_services(AllocReport *report, const Group *group)
{
    VEC_EACH (service, &group->services) {
        Registration *instance = records_add_new(&report->services, &registration_type);
        instance->key = xasprintf("%zu", report->services.count);
        instance->name = xstrdup(service->name);
        instance->address = xstrdup("127.0.0.1");
        instance->datacenter = xstrdup("dc1");
        VEC_EACH (tag, &service->tags)
            strings_add(&instance->tags, tag);
    }
}

static void collect_reports(void *context, ReportRequest *request)
{
    FakeNode *node = context;
    node->in_flight = MIN(node->unsent.count, (size_t)MOST_REPORTS_PER_CALL);
    for (size_t at = 0; at < node->in_flight; at++) {
        AllocReport *report = records_add_new(&request->reports, &alloc_report_type);
        const Report *due = &node->unsent.items[at];
        report->alloc_id = due->id;
        report->sequence = ++node->sequence;
        report->status = (uint8_t)due->status;
        report->health = due->deployed && due->status == CLIENT_RUNNING ? HEALTH_GOOD : HEALTH_UNDECIDED;
        report->health_revision = report->health ? due->job->revision : 0;
        pack_tasks(&report->tasks, due);
        if (due->status == CLIENT_RUNNING)
            add_services(report, due->group);
    }
}

static void reported(void *context, bool logged)
{
    FakeNode *node = context;
    if (!logged)
        return;
    for (size_t at = 0; at < node->in_flight; at++)
        record_unref(node->unsent.items[at].job);
    node->unsent.count -= node->in_flight;
    memmove(node->unsent.items, node->unsent.items + node->in_flight, node->unsent.count * sizeof(Report));
}

static Hash *known_jobs(void *context)
{
    Fleet *fleet = ((FakeNode *)context)->fleet;
    if (fleet->jobs.count > MOST_JOBS)
        known_jobs_free(&fleet->jobs);
    return &fleet->jobs;
}

/* It gets about as many facts as a real node has. */
static void make_unlike(Node *node, int64_t number)
{
    node->total.cpu_mhz += number;
    node->total.memory_mb += 7 * (number % 1000);
    free(node->datacenter);
    node->datacenter = xasprintf("dc%" PRId64, 1 + number % DATACENTERS);
    for (int64_t fact = 1; fact <= FACTS; fact++) {
        AUTO_FREE char *name = xasprintf("sim.fact%" PRId64, fact);
        AUTO_FREE char *value = xasprintf("%" PRId64 ".0.0", number % (fact * fact * fact));
        string_map_set(&node->attributes, name, value);
    }
}

static Node *describe(const Fleet *fleet, int64_t number)
{
    Node *node = record_new(&node_type);
    node->name = xasprintf("sim-%" PRId64, fleet->first + number);
    /* A fleet that is started again is the same nodes. */
    node->id = id_from(&(Random){hash_bytes(node->name, strlen(node->name))});
    node->datacenter = xstrdup("dc1");
    node->pool = xstrdup("default");
    AUTO_FREE char *rack = xasprintf("r%" PRId64, number % RACKS);
    string_map_set(&node->meta, "rack", rack);
    string_map_set(&node->attributes, "kernel.name", "linux");
    string_map_set(&node->attributes, "cpu.arch", "amd64");
    string_map_set(&node->attributes, "driver.raw_exec", "1");
    string_map_set(&node->attributes, "unique.hostname", node->name);
    NodeDriver *driver = records_add_new(&node->drivers, &node_driver_type);
    driver->name = xstrdup("raw_exec");
    driver->detected = driver->healthy = true;
    NodeAddress *address = records_add_new(&node->addresses, &node_address_type);
    address->network = xstrdup(DEFAULT_HOST_NETWORK);
    address->address = xasprintf("127.%d.%d.%d", 1 + (int)((number + 1) >> 16), (int)((number + 1) >> 8 & 255),
                                 (int)((number + 1) & 255));
    node->total = (Amounts){fleet->cpu_mhz, fleet->memory_mb, DISK_MB};
    for (int64_t core = 0; core == 0 || (core < fleet->cpu_mhz / CORE_MHZ && core < MOST_CORES); core++)
        vec_push(&node->cores, core);
    node->min_dynamic_port = 20000;
    node->max_dynamic_port = 32000;
    if (fleet->unlike)
        make_unlike(node, fleet->first + number);
    return node;
}

void fleet_add_node(Fleet *fleet)
{
    static const UplinkOwner owner = {.connected = connected,
                                      .pulled = pulled,
                                      .collect_reports = collect_reports,
                                      .reported = reported,
                                      .known_jobs = known_jobs};
    if (fleet->started == fleet->nodes)
        return;
    AUTO_RECORD Node *description = describe(fleet, fleet->started++);
    FakeNode *node = NEW(FakeNode);
    node->fleet = fleet;
    node->sequence = clock_unix_ns() / MICROSECOND;
    node->alarm = alarm_new(fleet->loop, finish_due, node);
    node->uplink = uplink_new(fleet->loop, &fleet->servers,
                              (NodeIdentity){.id = description->id, .secret = description->id}, &owner, node);
    uplink_set_node(node->uplink, description);
}
