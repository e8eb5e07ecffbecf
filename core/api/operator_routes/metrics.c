/* The agent's metrics. They are read from the state when they are asked for, so they are never stale and cost nothing
 * in between. A name that starts with "nomad" means what it does there. */
#include <unistd.h>

#include "api/request/client_metrics.h"
#include "api/request/route.h"
#include "base/loop/loop_latency.h"
#include "base/os/clock.h"
#include "broker/waiting_amounts.h"
#include "server/server.h"
#include "state/charges.h"

/* The metrics that have samples for each job. The first ones are in the order of ClientStatus. */
enum {
    SUMMARY_QUEUED = CLIENT_LOST + 1,
    BLOCKED_CPU,
    BLOCKED_MEMORY
};
static const Metric summaries[] = {
    {.name = "nomad.nomad.job_summary.starting", .help = "A group's allocations that are placed and not yet running."},
    {.name = "nomad.nomad.job_summary.running", .help = "A group's allocations that run."},
    {.name = "nomad.nomad.job_summary.unknown", .help = "A group's allocations whose node is cut off."},
    {.name = "nomad.nomad.job_summary.complete", .help = "A group's allocations that have completed."},
    {.name = "nomad.nomad.job_summary.failed", .help = "A group's allocations that have failed."},
    {.name = "nomad.nomad.job_summary.lost", .help = "A group's allocations that were lost with their node."},
    {.name = "nomad.nomad.job_summary.queued", .help = "A group's allocations that wait to be placed."},
    {.name = "nomad.nomad.blocked_evals.job_cpu", .help = "MHz that a job's waiting work asks for."},
    {.name = "nomad.nomad.blocked_evals.job_memory", .help = "MiB that a job's waiting work asks for."},
};

/* An answer on its way out. There is a sample for each group of each job, so it goes as fast as it is read. */
typedef struct {
    Exchange *exchange;
    MetricsWriter writer;
    char host[256];
    const State *state;
    const Client *client;
    MeterReader meter; /* in a list while usage is being measured */
    bool skip_dispatched;
    size_t summary;
    char *next_namespace, *next_id; /* where that summary goes on; NULL at its start */
} Scrape;

static void add_counters(MetricsWriter *out, const BrokerStats *stats)
{
    COUNTER("orch.scheduler.plans", "Plans made by this leader.", stats->plans, NULL);
    COUNTER("orch.scheduler.placements", "Allocations placed by this leader.", stats->placements, NULL);
    COUNTER("orch.scheduler.dropped_parts", "Parts of plans that were made again because their job had changed.",
            stats->dropped_parts, NULL);
    COUNTER("orch.scheduler.holds", "Times that room was reserved for work that had waited long.", stats->reservations,
            NULL);
    COUNTER("orch.scheduler.audits", "Passes of the audit over every job.", stats->audits, NULL);
    COUNTER("orch.scheduler.rejected_placements", "Placements that did not fit their node. Any is a fault in orch.",
            stats->rejected_placements, NULL);
    COUNTER("orch.scheduler.audit_repairs", "Work that only the audit found. Any is a fault in orch.",
            stats->audit_repairs, NULL);
}

static void add_waiting(MetricsWriter *out, const BrokerStats *stats, int64_t now_ns)
{
    int64_t over_quota = 0;
    VEC_EACH (work, &stats->waiting)
        over_quota += work.for_quota ? work.jobs : 0;
    int64_t since_ns = stats->oldest_waiting_since_ns;
    GAUGE("nomad.nomad.broker.total_ready", "Jobs that the scheduler has yet to look at.", stats->ready_jobs, NULL);
    GAUGE("nomad.nomad.blocked_evals.total_blocked", "Jobs with work that waits.", stats->waiting_jobs, NULL);
    GAUGE("nomad.nomad.blocked_evals.total_quota_limit", "Jobs that wait for their quota.", over_quota, NULL);
    GAUGE("orch.scheduler.oldest_waiting_seconds", "How long the oldest waiting work has waited.",
          since_ns ? (double)MAX(now_ns - since_ns, 0) / SECOND : 0, NULL);

#define EACH_WAITING(name, help, value)                                                                                \
    VEC_EACH (work, &stats->waiting)                                                                                   \
    GAUGE(name, help, value, "namespace", work.namespace_name, "waits_for", work.for_quota ? "quota" : "room")
    EACH_WAITING("orch.scheduler.waiting.allocations", "Allocations that wait.", work.allocs);
    EACH_WAITING("orch.scheduler.waiting.cpu", "MHz that they ask for.", work.amounts.cpu_mhz);
    EACH_WAITING("orch.scheduler.waiting.memory", "MiB of memory that they ask for.", work.amounts.memory_mb);
    EACH_WAITING("orch.scheduler.waiting.disk", "MiB of disk that they ask for.", work.amounts.disk_mb);
}

static void add_waiting_by_node_kind(MetricsWriter *out, const Broker *broker)
{
    AUTO_VEC NodeKindDemands kinds = broker_demands_by_node_kind(broker);
#define EACH_KIND(name, help, member)                                                                                  \
    VEC_EACH (kind, &kinds)                                                                                            \
        if (!kind.node)                                                                                                \
            GAUGE(name, help, kind.amounts.member, NULL);                                                              \
        else if (kind.amounts.member)                                                                                  \
    GAUGE(name, help, kind.amounts.member, "datacenter", kind.node->datacenter, "node_class",                          \
          text_or_empty(kind.node->node_class), "node_pool", kind.node->pool)
    EACH_KIND("nomad.nomad.blocked_evals.cpu", "MHz that waiting work asks of a kind of node.", cpu_mhz);
    EACH_KIND("nomad.nomad.blocked_evals.memory", "MiB that waiting work asks of a kind of node.", memory_mb);
}

/* Without its devices. */
static QuotaUse namespace_use(const State *state, const char *name)
{
    QuotaUse use = {0};
    namespace_add_use(&use, state, name, NULL, USE_CHARGED);
    int_map_free(&use.devices);
    return use;
}

static void add_cluster(MetricsWriter *out, const State *state, const char *region)
{
    GAUGE("nomad.nomad.job_status.pending", "Jobs that are pending.", state->jobs_by_status[JOB_PENDING], NULL);
    GAUGE("nomad.nomad.job_status.running", "Jobs that are running.", state->jobs_by_status[JOB_RUNNING], NULL);
    GAUGE("nomad.nomad.job_status.dead", "Jobs that are dead.", state->jobs_by_status[JOB_DEAD], NULL);

#define EACH_QUOTA(metric, help, member)                                                                               \
    TREE_EACH (const Namespace, each, &state->tables[TABLE_NAMESPACES])                                                \
        if (!text_is_empty(each->quota))                                                                               \
    GAUGE(metric, help, namespace_use(state, each->name).member, "quota_name", each->quota, "namespace", each->name,   \
          "region", region)
    EACH_QUOTA("nomad.quota.utilization.cpu", "MHz that a namespace uses of its quota.", cpu_mhz);
    EACH_QUOTA("nomad.quota.utilization.cores", "Cores that a namespace uses of its quota.", cores);
    EACH_QUOTA("nomad.quota.utilization.memory_mb", "MiB that a namespace uses of its quota.", memory_mb);
}

static void add_loop(MetricsWriter *out, const LoopLatency *turns)
{
    GAUGE("orch.loop.longest_turn_seconds", "The longest that this agent has left its sockets unattended.",
          (double)turns->slowest[0].length_ns / SECOND, NULL);
    GAUGE("orch.loop.longest_turn_cpu_seconds", "The most processor time that one turn of its loop has taken.",
          (double)turns->most_cpu_ns / SECOND, NULL);
}

static void add_server(MetricsWriter *out, const Server *server)
{
    ConsensusStatus log = consensus_status(server_consensus(server));
    GAUGE("orch.server.leader", "1 if this server leads.", server_leads(server), NULL);
    GAUGE("orch.raft.term", "The present term.", log.term, NULL);
    GAUGE("nomad.raft.lastIndex", "The last index in this server's log.", log.last_index, NULL);
    GAUGE("nomad.raft.appliedIndex", "The last index that this server has applied.", log.applied_index, NULL);
}

static void add_summary(Scrape *scrape, const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    if (!job || (job->dispatched && scrape->skip_dispatched))
        return;
    if (scrape->summary > SUMMARY_QUEUED) {
        Amounts waiting = job_waiting_amounts(entry);
        int64_t amount = scrape->summary == BLOCKED_CPU ? waiting.cpu_mhz : waiting.memory_mb;
        if (amount)
            metrics_add(&scrape->writer, &summaries[scrape->summary], amount, "namespace", job->namespace_name, "job",
                        job->id);
        return;
    }
    for (size_t group = 0; group < job->groups.count; group++) {
        int64_t count = scrape->summary <= CLIENT_LOST ? entry->tallies[group].by_status[scrape->summary]
                                                       : job_entry_queued(entry, group);
        metrics_add(&scrape->writer, &summaries[scrape->summary], count, "namespace", job->namespace_name, "job",
                    job->id, "task_group", job->groups.items[group]->name, "parent_id", text_or(job->parent_id, NULL));
    }
}

static void scrape_free(Scrape *scrape)
{
    link_remove(&scrape->meter.link);
    buf_free(&scrape->writer.out);
    free(scrape->next_namespace);
    free(scrape->next_id);
    free(scrape);
}

static void send_written(Scrape *scrape)
{
    exchange_write(scrape->exchange, scrape->writer.out.data, scrape->writer.out.size);
    buf_resize(&scrape->writer.out, 0);
}

static void send_more(void *context)
{
    Scrape *scrape = context;
    if (scrape->meter.link.list)
        return;
    for (; scrape->state && scrape->summary < COUNT_OF(summaries); scrape->summary++) {
        TreeCursor cursor;
        JobEntry probe = {.namespace_name = scrape->next_namespace, .id = scrape->next_id};
        const JobEntry *entry = tree_seek(&scrape->state->job_entries, probe.id ? &probe : NULL, &cursor);
        for (; entry && !exchange_congested(scrape->exchange); entry = tree_next(&cursor)) {
            add_summary(scrape, entry);
            send_written(scrape);
        }
        text_set(&scrape->next_namespace, entry ? entry->namespace_name : NULL);
        text_set(&scrape->next_id, entry ? entry->id : NULL);
        if (entry)
            return;
    }
    metrics_end(&scrape->writer);
    send_written(scrape);
    exchange_finish(scrape->exchange);
    scrape_free(scrape);
}

static void reader_left(void *context)
{
    exchange_abort(((Scrape *)context)->exchange);
    scrape_free(context);
}

static void on_usage(MeterReader *reader, const MeterReading *reading)
{
    Scrape *scrape = CONTAINER_OF(reader, Scrape, meter);
    if (!reading) {
        reader_left(scrape);
        return;
    }
    MeterReading wanted = {reader->wants_tasks ? reading->tasks : (TaskUsages){0}, reading->host,
                           reading->has_host && reader->wants_host};
    client_metrics_add_usage(&scrape->writer, scrape->client, &wanted);
    send_more(scrape);
}

static Error *get_metrics(Request *request)
{
    const TelemetryConfig *telemetry = &request->config->telemetry;
    const char *format = text_or(exchange_query(request->exchange, "format"), "json");
    bool prometheus = text_equal(format, "prometheus");
    if (!prometheus && !text_equal(format, "json"))
        return error_new(ERROR_INVALID, "the format is json or prometheus, not \"%s\"", format);
    if (prometheus && !telemetry->prometheus_metrics) {
        exchange_fail(request_take(request), 415, "this format is off: set telemetry.prometheus_metrics to true");
        return NULL;
    }
    Scrape *scrape = NEW(Scrape);
    MetricsWriter *out = &scrape->writer;
    out->prometheus = prometheus;
    if (telemetry->use_node_name)
        out->host = request->config->name;
    else if (!telemetry->disable_hostname && !gethostname(scrape->host, sizeof scrape->host - 1))
        out->host = scrape->host;
    scrape->skip_dispatched = telemetry->disable_dispatched_job_summary_metrics;

    metrics_begin(out, clock_unix_ns());
    COUNTER("orch.loop.slow_turns", "Turns of this agent's loop that took over 10 ms.", loop_latency()->slow_count,
            NULL);
    if (request->client && telemetry->publish_allocation_metrics)
        client_metrics_add_counters(out, request->client);
    /* Only the leader speaks for the cluster, so that a sum over the servers counts nothing twice. */
    if (request->server && server_broker(request->server)) {
        BrokerStats stats = broker_stats(server_broker(request->server));
        add_counters(out, &stats);
        add_waiting(out, &stats, server_now(request->server).steady_ns);
        vec_free(&stats.waiting);
        add_waiting_by_node_kind(out, server_broker(request->server));
        add_cluster(out, request->state, request->config->region);
        scrape->state = request->state;
    }
    add_loop(out, loop_latency());
    if (request->server)
        add_server(out, request->server);
    if (request->client)
        client_metrics_add_allocated(out, request->client);
    if (request->client && (telemetry->publish_allocation_metrics || telemetry->publish_node_metrics)) {
        scrape->client = request->client;
        scrape->meter = (MeterReader){.done = on_usage,
                                      .wants_tasks = telemetry->publish_allocation_metrics,
                                      .wants_host = telemetry->publish_node_metrics};
        meter_read(request->client->meter, &scrape->meter);
    }

    static const ExchangeWatcher watcher = {.gone = reader_left, .writable = send_more};
    scrape->exchange = request_take(request);
    exchange_watch(scrape->exchange, &watcher, scrape);
    exchange_begin(scrape->exchange, 200, prometheus ? "text/plain; version=0.0.4; charset=utf-8" : "application/json");
    send_more(scrape);
    return NULL;
}

const Route metric_routes[] = {
    {"GET", "/v1/metrics", ON_NAMED_AGENT, "", ABOUT_CLUSTER, get_metrics},
    {0},
};
