/* Applies what the servers say of the node's allocations, and collects their reports. */
#include "client/alloc_sync.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "client/context/allocs.h"
#include "client/rejoin.h"
#include "client/runner/alloc_runner.h"
#include "client/runner/heartbeat_stop.h"
#include "client/volume_operations.h"
#include "model/record/record_wire.h"

enum {
    ADVANCES_PER_SLICE = 64,
};

void allocs_advance(void *context)
{
    Client *client = context;
    for (int i = 0; i < ADVANCES_PER_SLICE && client->awake.first; i++)
        alloc_runner_advance(CONTAINER_OF(client->awake.first, AllocRunner, in_queue));
    if (client->awake.first)
        deferred_schedule(client->advance);
}

void allocs_abandon(AllocRunner *runner)
{
    if (runner->stored.progress->abandoned)
        return;
    runner->stored.progress->abandoned = true;
    link_remove(&runner->in_report);
    alloc_runner_stop(runner);
    alloc_runner_wake(runner, true);
}

static void take_update(Client *client, const Alloc *alloc)
{
    AllocRunner *runner = allocs_find(client, alloc->id);
    if (!runner && alloc_has_ended(alloc))
        return;
    if (!runner) {
        runner = alloc_runner_new(client, record_ref(alloc), NULL);
    } else if (!alloc_progress_fits(runner->stored.progress, alloc)) {
        log_warn("client", "allocation %s keeps its version of the job: the new one has other tasks",
                 ID_TEXT(alloc->id));
    } else if (alloc->desired_index != runner->stored.alloc->desired_index ||
               alloc->job_revision != runner->stored.alloc->job_revision) {
        record_replace(&runner->stored.alloc, record_ref(alloc));
        store_put(client->store, &runner->stored, true);
        alloc_runner_wake(runner, false);
    }
    if (!alloc_is_live(alloc))
        alloc_runner_stop(runner);
    /* The servers take nothing for granted of a node that was cut off. */
    if (alloc->status == CLIENT_UNKNOWN)
        alloc_runner_wake(runner, true);
}

static void take_drain_deadline(Client *client, int64_t left_ns)
{
    client->drain_deadline_ns = left_ns > 0 ? saturating_add(clock_monotonic_ns(), left_ns) : 0;
    if (!client->drain_deadline_ns)
        return;
    HASH_EACH (slot, &client->allocs)
        VEC_EACH (task, &((AllocRunner *)slot->value)->tasks)
            if (task->progress->stage == STAGE_LINGERING)
                alloc_runner_wake(task->owner, false);
}

static void on_pulled(void *context, const PullReply *reply, bool rewound)
{
    Client *client = context;
    if (client->purging || client->rejoin)
        return;
    client->pulls_answered = uplink_pulls_sent(client->uplink);
    take_drain_deadline(client, reply->drain_left_ns);
    AUTO_HASH Hash listed = {0};
    VEC_EACH (alloc, &reply->allocs) {
        take_update(client, alloc);
        if (reply->full)
            hash_put(&listed, &alloc->id, sizeof(Id), alloc);
    }
    if (reply->full) {
        HASH_EACH (slot, &client->allocs) {
            if (!hash_get(&listed, hash_key(slot).bytes, sizeof(Id)))
                allocs_abandon(slot->value);
            else if (rewound)
                alloc_runner_wake(slot->value, true);
        }
    }
    volume_operations_take(client->volume_operations, &reply->volumes);
    allocs_unpark(client);
}

static void collect_reports(void *context, ReportRequest *request)
{
    Client *client = context;
    while (client->unreported.first && request->reports.count < MOST_REPORTS_PER_CALL) {
        AllocRunner *runner = CONTAINER_OF(client->unreported.first, AllocRunner, in_report);
        if (runner->changed) { /* Its status is behind its tasks'. It queues itself again when it has caught up. */
            link_remove(&runner->in_report);
            continue;
        }
        list_append(&client->reporting, &runner->in_report);
        const AllocProgress *progress = runner->stored.progress;
        AllocReport *report = records_add_new(&request->reports, &alloc_report_type);
        report->alloc_id = progress->id;
        report->sequence = progress->sequence;
        report->status = progress->status;
        report->timed_out = progress->timed_out;
        AUTO_RECORD TaskStates *states = record_new(&task_states_type);
        report->health = progress->health;
        report->health_revision = progress->health_revision;
        report->health_time_ns = progress->health_time_ns;
        VEC_EACH (task, &progress->tasks) {
            vec_push(&states->tasks, record_ref(task->state));
            states->began_ns = task->state->restarts ? progress->began_ns : states->began_ns;
        }
        record_pack(&report->tasks, states);
        VEC_EACH (service, &progress->services)
            vec_push(&report->services, record_ref(service));
    }
}

static void on_reported(void *context, bool logged)
{
    Client *client = context;
    while (client->reporting.first) {
        AllocRunner *runner = CONTAINER_OF(client->reporting.first, AllocRunner, in_report);
        runner->reported_during_pull = uplink_pulls_sent(client->uplink);
        if (logged)
            link_remove(&runner->in_report);
        else
            list_append(&client->unreported, &runner->in_report);
    }
}

static void on_connected(void *context, const char *address)
{
    Client *client = context;
    tunnel_set_server(client->tunnel, address);
    if (client->identity.is_copy)
        rejoin_as_same_node(client);
}

static void on_displaced(void *client, const char *reason)
{
    rejoin_as_new_node(client, reason);
}

static void on_heard(void *context, int64_t next_heartbeat_ms)
{
    heartbeat_stop_heard(((Client *)context)->heartbeat_stop, next_heartbeat_ms);
}

const UplinkOwner allocs_uplink_owner = {on_connected, on_pulled,         collect_reports,
                                         on_reported,  .heard = on_heard, .displaced = on_displaced};

static Stored *restore(void *context, Alloc *alloc, AllocProgress *progress)
{
    return &alloc_runner_new(context, alloc, progress)->stored;
}

static void on_saved(void *context, Stored *stored)
{
    (void)context;
    alloc_runner_wake(CONTAINER_OF(stored, AllocRunner, stored), false);
}

const StoreOwner allocs_store_owner = {restore, on_saved};
