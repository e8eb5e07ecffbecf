/* The names and labels are Nomad's, so that its dashboards and alerts work. */
#include "api/request/client_metrics.h"

#include "base/data/units.h"
#include "client/client.h"
#include "client/context/allocs.h"
#include "model/fit/usage.h"

/* For the `node` of a `client`. After the value come further labels, or NULL. */
#define NODE_GAUGE(metric, help, value, ...)                                                                           \
    GAUGE("nomad.client." metric, help, value, "node_id", ID_TEXT(node->id), "datacenter", node->datacenter,           \
          "node_class", text_or(node->node_class, "none"), "node_pool", node->pool, "node_status",                     \
          client_is_connected(client) ? "ready" : "disconnected", __VA_ARGS__)

typedef struct {
    const TaskRunner *task;
    const TaskUsage *usage; /* NULL for the counters */
    IdText alloc_id;
} TaskSample;
typedef VEC(TaskSample) TaskSamples;

/* A negative value is one that the driver does not measure. */
static void add_task_sample(MetricsWriter *out, const Metric *metric, const TaskSample *sample, double value)
{
    const Alloc *alloc = sample->task->owner->stored.alloc;
    if (value >= 0)
        metrics_add(out, metric, value, "namespace", alloc->job->namespace_name, "job", alloc->job->name, "task_group",
                    alloc_group(alloc)->name, "task", sample->task->progress->name, "alloc_id", sample->alloc_id.text,
                    "parent_id", text_or(alloc->job->parent_id, NULL));
}

/* For `each` of the `samples`. */
#define EACH_TASK(is_counter, metric, help, value)                                                                     \
    VEC_EACH (each, &samples)                                                                                          \
    add_task_sample(out, &(Metric){"nomad.client.allocs." metric, help, is_counter}, &each, (double)(value))
#define TASK_COUNTER(...) EACH_TASK(true, __VA_ARGS__)
#define TASK_GAUGE(...) EACH_TASK(false, __VA_ARGS__)

static bool has_completed(const TaskState *state)
{
    return state->phase == TASK_DEAD && state->started_ns && !state->failed;
}

/* A restart is counted when it is decided, and the task waits for a while before it starts again. */
static int64_t count_starts(const TaskState *state)
{
    return state->started_ns ? state->restarts + (state->started_ns >= state->last_restart_ns) : 0;
}

void client_metrics_add_counters(MetricsWriter *out, const Client *client)
{
    AUTO_VEC TaskSamples samples = {0};
    HASH_EACH (slot, &client->allocs) {
        const AllocRunner *runner = slot->value;
        VEC_EACH (task, &runner->tasks)
            vec_push(&samples, ((TaskSample){task, NULL, id_format(runner->stored.alloc->id)}));
    }
    TASK_COUNTER("running", "Times that a task has started.", count_starts(each.task->progress->state));
    TASK_COUNTER("restart", "Times that it has been restarted.", each.task->progress->state->restarts);
    TASK_COUNTER("oom_killed", "Times that it was killed for running out of memory.", each.task->progress->oom_kills);
    TASK_COUNTER("failed", "1 once it has failed for good.", each.task->progress->state->failed);
    TASK_COUNTER("complete", "1 once it has ended without failing.", has_completed(each.task->progress->state));
}

void client_metrics_add_allocated(MetricsWriter *out, const Client *client)
{
    const Node *node = client_node(client);
    if (!node)
        return;
    AUTO_USAGE Usage usage = {0};
    int64_t pending = 0, running = 0, ended = 0;
    AllocRunners runners = allocs_list(client);
    VEC_EACH (runner, &runners) {
        uint8_t status = runner->stored.progress->status;
        ++*(status == CLIENT_PENDING ? &pending : status == CLIENT_RUNNING ? &running : &ended);
        if (status <= CLIENT_RUNNING)
            usage_claim(&usage, runner->stored.alloc);
    }
    vec_free(&runners);

    Amounts capacity = node_capacity(node), used = usage.amounts;
    NODE_GAUGE("allocated.cpu", "MHz given to allocations.", used.cpu_mhz, NULL);
    NODE_GAUGE("allocated.memory", "MiB of memory given to allocations.", used.memory_mb, NULL);
    NODE_GAUGE("allocated.disk", "MiB of disk given to allocations.", used.disk_mb, NULL);
    NODE_GAUGE("unallocated.cpu", "MHz that are free.", MAX(capacity.cpu_mhz - used.cpu_mhz, 0), NULL);
    NODE_GAUGE("unallocated.memory", "MiB of memory that are free.", MAX(capacity.memory_mb - used.memory_mb, 0), NULL);
    NODE_GAUGE("unallocated.disk", "MiB of disk that are free.", MAX(capacity.disk_mb - used.disk_mb, 0), NULL);
    NODE_GAUGE("allocations.pending", "Allocations that have yet to run.", pending, NULL);
    NODE_GAUGE("allocations.running", "Allocations that run.", running, NULL);
    NODE_GAUGE("allocations.terminal", "Allocations that have ended and are still kept.", ended, NULL);
}

/* Or -1 if it has no such limit. */
static int64_t memory_max_bytes(const TaskRunner *runner)
{
    int64_t megabytes = alloc_task_memory_max_mb(runner->owner->stored.alloc, task_runner_task(runner));
    return megabytes > 0 ? saturating_multiply(megabytes, MEBIBYTE) : -1;
}

static void add_tasks(MetricsWriter *out, const Client *client, const TaskUsages *usages)
{
    AUTO_VEC TaskSamples samples = {0};
    VEC_EACH_POINTER (usage, usages) {
        const TaskRunner *task = allocs_find_run(client, ID_TEXT(usage->run));
        if (task)
            vec_push(&samples, ((TaskSample){task, usage, id_format(task->owner->stored.alloc->id)}));
    }
    TASK_GAUGE("memory.rss", "Bytes of a task's own memory.", each.usage->totals.memory_rss_bytes);
    TASK_GAUGE("memory.cache", "Bytes of files that are cached for it.", each.usage->totals.memory_cache_bytes);
    TASK_GAUGE("memory.swap", "Bytes that it has in swap.", each.usage->totals.memory_swap_bytes);
    TASK_GAUGE("memory.usage", "Bytes that count against its limit.", each.usage->totals.memory_usage_bytes);
    TASK_GAUGE("memory.max_usage", "The most that those have been.", each.usage->totals.memory_peak_bytes);
    TASK_GAUGE("memory.allocated", "Bytes of memory that it was given.",
               task_runner_task(each.task)->resources->memory_mb * MEBIBYTE);
    TASK_GAUGE("memory.max_allocated", "Bytes up to which it may exceed that.", memory_max_bytes(each.task));
    TASK_GAUGE("cpu.total_percent", "Its use of the processors, in percent of one.",
               each.usage->user_percent + each.usage->system_percent);
    TASK_GAUGE("cpu.user", "The part of that in its own code.", each.usage->user_percent);
    TASK_GAUGE("cpu.system", "The part of that in the kernel.", each.usage->system_percent);
    TASK_GAUGE("cpu.total_ticks", "Its use of the processors, in MHz.", each.usage->mhz);
    TASK_GAUGE("cpu.throttled_time", "Nanoseconds for which it was throttled.", each.usage->totals.cpu_throttled_ns);
    TASK_GAUGE("cpu.throttled_periods", "Periods in which it was throttled.", each.usage->totals.cpu_throttled_periods);
    TASK_GAUGE("cpu.allocated", "MHz that it was given.",
               alloc_task_cpu_mhz(each.task->owner->stored.alloc, task_runner_task(each.task)));
}

static void add_host(MetricsWriter *out, const Client *client, const HostStats *host)
{
    const Node *node = client_node(client);
    NODE_GAUGE("uptime", "Seconds since the host started.", host->uptime_s, NULL);
    NODE_GAUGE("host.memory.total", "Bytes of memory that the host has.", host->total_bytes, NULL);
    NODE_GAUGE("host.memory.available", "Bytes that are free or can be freed.", host->available_bytes, NULL);
    NODE_GAUGE("host.memory.used", "Bytes that are not available.", host->used_bytes, NULL);
    NODE_GAUGE("host.memory.free", "Bytes that hold nothing.", host->free_bytes, NULL);

#define EACH_CPU(metric, help, value)                                                                                  \
    VEC_EACH (cpu, &host->cpus)                                                                                        \
    NODE_GAUGE("host.cpu." metric, help, value, "cpu", cpu.name)
    EACH_CPU ("total_percent", "Percent of a processor's time that it is busy.", cpu.busy_percent)
        ;
    EACH_CPU ("total", "The same.", cpu.busy_percent)
        ;
    EACH_CPU ("total_ticks", "The same in MHz.", cpu.mhz)
        ;
    EACH_CPU ("user", "Percent of its time in programs.", cpu.user_percent)
        ;
    EACH_CPU ("system", "Percent of its time in the kernel.", cpu.system_percent)
        ;
    EACH_CPU ("idle", "Percent of its time that it is idle.", 100 - cpu.busy_percent)
        ;

#define EACH_DISK(metric, help, member)                                                                                \
    VEC_EACH (disk, &host->disks)                                                                                      \
    NODE_GAUGE("host.disk." metric, help, disk.usage.member, "disk", disk.device)
    EACH_DISK("size", "Bytes that a disk holds.", size_bytes);
    EACH_DISK("used", "Bytes of it that are used.", used_bytes);
    EACH_DISK("available", "Bytes of it that are free.", available_bytes);
    EACH_DISK("used_percent", "Percent of its space that is used.", used_percent);
    EACH_DISK("inodes_percent", "Percent of its inodes that are used.", inodes_used_percent);
}

void client_metrics_add_usage(MetricsWriter *out, const Client *client, const MeterReading *reading)
{
    add_tasks(out, client, &reading->tasks);
    if (reading->has_host)
        add_host(out, client, &reading->host);
}
