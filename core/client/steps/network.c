/* The step that sets an allocation's network up, and takes it down. */
#include "client/environment/network.h"

#include "client/steps/tables.h"

typedef struct {
    NetworkPlace place;
    bool was_ready;
    OrchAttached attached;
} NetworkChange;

static NetworkChange *network_change_new(const AllocRunner *runner)
{
    NetworkChange *change = NEW(NetworkChange);
    change->place = network_place_new(runner->client, runner->stored.alloc, NULL);
    change->was_ready = runner->stored.progress->network_ready;
    return change;
}

static void network_change_free(void *data)
{
    AUTO_FREE NetworkChange *change = data;
    network_place_free(&change->place);
}

static bool delays_start(void *context, TaskProgress *task)
{
    (void)task;
    const AllocRunner *runner = context;
    if (runner->prepared || !group_network(alloc_group(runner->stored.alloc)))
        return false;
    /* A stray network may hold the ports or the address that this one is to get. */
    return runner->client->stray_networks ||
           network_awaits_probe(runner->client, network_mode_of(runner->stored.alloc));
}

static void note_intent(void *context)
{
    AllocRunner *runner = context;
    AUTO_FREE char *path = network_namespace_path(&runner->client->config->client, runner->stored.alloc);
    runner->stored.progress->holds_network = path != NULL;
}

static Error *set_up(void *data, Call *call)
{
    NetworkChange *change = data;
    return error_wrap(network_up(&change->place, call, change->was_ready, &change->attached),
                      "cannot set up the network");
}

static void on_set_up(void *data, void *context, const Error *error)
{
    const NetworkChange *change = data;
    AllocRunner *runner = context;
    AllocProgress *progress = runner->stored.progress;
    progress->network_ready = !error;
    if (!error && change->attached.size) { /* A plugin has attached a new namespace. */
        text_set(&progress->address, change->attached.address);
        text_set(&progress->ipv6_address, change->attached.ipv6_address);
        progress->network_has_dns = network_gives_dns(&change->attached);
    }
    runner->changed = true;
}

static StepResult prepare(void *context)
{
    static const StepJob whole = {"set-up", WORK_START, 2 * MINUTE, set_up, on_set_up, network_change_free};
    /* Downloads may fill the queue for starts, and a file alone is quick. */
    static const StepJob resolv_conf = {"set-up", WORK_QUICK, .run = set_up, .free = network_change_free};
    AllocRunner *runner = context;
    const Network *network = group_network(alloc_group(runner->stored.alloc));
    bool has_namespace = runner->stored.progress->holds_network;
    if (!has_namespace && !(network && network->dns))
        return (StepResult){0};
    if (network_awaits_probe(runner->client,
                             network_mode_of(runner->stored.alloc))) { /* A reload has come since delays_start. */
        alloc_runner_park(runner);
        return (StepResult){.waits = true};
    }
    return (StepResult){has_namespace ? &whole : &resolv_conf, .data = network_change_new(runner)};
}

static Error *take_down(void *data, Call *call)
{
    NetworkChange *change = data;
    return error_wrap(network_down(&change->place, call), "cannot take all of its network down");
}

static void on_taken_down(void *data, void *context, const Error *error)
{
    (void)data, (void)error;
    AllocRunner *runner = context;
    runner->stored.progress->holds_network = runner->stored.progress->network_ready = false;
    store_put(runner->client->store, &runner->stored, false);
}

static StepResult release(void *context)
{
    static const StepJob job = {"release", WORK_STOP, 2 * MINUTE, take_down, on_taken_down, network_change_free};
    const AllocRunner *runner = context;
    if (!runner->stored.progress->holds_network)
        return (StepResult){0};
    return (StepResult){&job, .data = network_change_new(runner)};
}

const RunnerStep network_step = {
    .shares_worker = true,
    .delays_start = delays_start,
    .note_intent = note_intent,
    .prepare = prepare,
    .release = release,
};
