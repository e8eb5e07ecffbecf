/* A call that outlasts its round is not made again until it has ended, so a driver that hangs collects no backlog. */
#include "client/meter.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "client/context/allocs.h"
#include "client/context/wall_clock.h"
#include "plugin/interfaces/driver.h"

enum {
    LONGEST_ROUND_MS = 2000
};

struct Meter {
    Client *client;
    List readers;
    Alarm *end_of_round;
    int64_t round;
    bool is_in_round, has_asked_host, has_asked_drivers, is_reading_host;
    size_t pending; /* of this round's calls */
    MeterReading reading;
    HostCpus baseline; /* lent to the worker while `is_reading_host` */
    int64_t baseline_ns;
};

typedef struct {
    Work work;
    Meter *meter;
    int64_t round;
    Id alloc_id;
    TaskRunner *task; /* only a key: it may have been freed */
    const Plugin *driver;
    IdText run_id;
    OrchUsage usage;
} TaskMeasurement;

typedef struct {
    Work work;
    Meter *meter;
    int64_t round, total_mhz;
    HostCpus before;
    HostStats stats;
} HostMeasurement;

static void tell_readers(Meter *meter, const MeterReading *reading)
{
    while (meter->readers.first) {
        MeterReader *reader = CONTAINER_OF(meter->readers.first, MeterReader, link);
        link_remove(&reader->link);
        reader->done(reader, reading);
    }
    usages_free(&meter->reading.tasks);
    host_stats_free(&meter->reading.host);
    meter->reading.has_host = false;
}

static void end_round(void *context)
{
    Meter *meter = context;
    meter->is_in_round = meter->has_asked_host = meter->has_asked_drivers = false;
    meter->round++;
    meter->pending = 0;
    tell_readers(meter, &meter->reading);
}

/* Whether the call belongs to the round that is under way. */
static bool count_answer(Meter *meter, int64_t round)
{
    if (round != meter->round || meter->client->halted)
        return false;
    if (--meter->pending == 0)
        alarm_set(meter->end_of_round, 0);
    return true;
}

static Error *measure_task(Work *work)
{
    TaskMeasurement *call = CONTAINER_OF(work, TaskMeasurement, work);
    return driver_stats(call->driver, &work->call, call->run_id.text, &call->usage);
}

static void on_task_measured(Work *work, Error *result)
{
    AUTO_ERROR Error *error = result;
    AUTO_FREE TaskMeasurement *call = CONTAINER_OF(work, TaskMeasurement, work);
    Meter *meter = call->meter;
    bool is_wanted = count_answer(meter, call->round) && !error;
    const AllocRunner *runner = allocs_find(meter->client, call->alloc_id);
    if (!runner)
        return;
    VEC_EACH (task, &runner->tasks) {
        if (task != call->task)
            continue;
        task->is_being_metered = false;
        if (is_wanted && text_equal(call->run_id.text, ID_TEXT(task->progress->run_id)))
            usages_add(&meter->reading.tasks, task, &call->usage, client_now_ns(meter->client));
    }
}

static void ask_drivers(Meter *meter)
{
    static const WorkKind kind = {"stats", WORK_QUICK, 0, measure_task, on_task_measured, NULL};
    HASH_EACH (slot, &meter->client->allocs) {
        const AllocRunner *runner = slot->value;
        VEC_EACH (task, &runner->tasks) {
            if (!task_runner_is_running(task) || task->is_being_metered)
                continue;
            task->is_being_metered = true;
            meter->pending++;
            TaskMeasurement *call = NEW(TaskMeasurement);
            *call = (TaskMeasurement){.meter = meter,
                                      .round = meter->round,
                                      .alloc_id = runner->stored.alloc->id,
                                      .task = task,
                                      .driver = task->driver->plugin,
                                      .run_id = id_format(task->progress->run_id)};
            workers_submit(task->driver->workers, &call->work, &kind, call->run_id.text);
        }
    }
}

static Error *measure_host(Work *work)
{
    HostMeasurement *call = CONTAINER_OF(work, HostMeasurement, work);
    return host_stats_read(&call->before, call->total_mhz, &call->stats);
}

/* The kernel counts in ticks, which a span of under a second would turn into noise. */
static void move_baseline(Meter *meter, const HostCpus *cpus)
{
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
    if (now_ns - meter->baseline_ns < SECOND)
        return;
    meter->baseline_ns = now_ns;
    vec_free(&meter->baseline);
    VEC_EACH (cpu, cpus)
        vec_push(&meter->baseline, cpu);
}

static void on_host_measured(Work *work, Error *error)
{
    AUTO_FREE HostMeasurement *call = CONTAINER_OF(work, HostMeasurement, work);
    Meter *meter = call->meter;
    meter->is_reading_host = false;
    meter->baseline = call->before;
    if (!count_answer(meter, call->round)) {
        error_free(error);
    } else if (!log_failure(LEVEL_WARN, "client", error)) {
        move_baseline(meter, &call->stats.cpus);
        meter->reading.host = call->stats;
        meter->reading.has_host = true;
        return;
    }
    host_stats_free(&call->stats);
}

static void ask_host(Meter *meter)
{
    static const WorkKind kind = {"measuring the host", WORK_SESSION, 0, measure_host, on_host_measured, NULL};
    if (meter->is_reading_host || !meter->client->node)
        return;
    meter->is_reading_host = true;
    meter->pending++;
    HostMeasurement *call = NEW(HostMeasurement);
    *call = (HostMeasurement){.meter = meter,
                              .round = meter->round,
                              .total_mhz = meter->client->node->total.cpu_mhz,
                              .before = meter->baseline};
    meter->baseline = (HostCpus){0};
    workers_submit(meter->client->workers, &call->work, &kind, NULL);
}

Meter *meter_new(Client *client)
{
    Meter *meter = NEW(Meter);
    *meter = (Meter){client, .end_of_round = alarm_new(client->loop, end_round, meter)};
    return meter;
}

void meter_read(Meter *meter, MeterReader *reader)
{
    list_append(&meter->readers, &reader->link);
    size_t earlier = meter->pending;
    if (reader->wants_host && !meter->has_asked_host)
        ask_host(meter);
    if (reader->wants_tasks && !meter->has_asked_drivers)
        ask_drivers(meter);
    meter->has_asked_host |= reader->wants_host;
    meter->has_asked_drivers |= reader->wants_tasks;
    if (!meter->is_in_round || meter->pending > earlier)
        alarm_set(meter->end_of_round, meter->pending ? LONGEST_ROUND_MS : 0);
    meter->is_in_round = true;
}

void meter_free(Meter *meter)
{
    if (!meter)
        return;
    tell_readers(meter, NULL);
    alarm_free(meter->end_of_round);
    vec_free(&meter->baseline);
    free(meter);
}
