/* The step that gives one run a network of its own, if its driver asks for one. A restart gets a new one. */
#include "base/os/log.h"
#include "client/environment/network.h"
#include "client/environment/task_spec.h"
#include "client/steps/tables.h"
#include "plugin/interfaces/driver.h"

typedef struct {
    Plugin *driver;
    TaskSpec *spec;
    NetworkRequest request;
} Question;

typedef struct {
    NetworkPlace place;
    OrchAttached attached;
} Change;

/* The step's state: the last answer, and the run that it was for. */
typedef struct {
    Id run;
    char *advice;
} Answer;

static Answer *answer_of(TaskRunner *runner)
{
    void **slot = step_walk_state(runner->steps, &task_network_step);
    return *slot = *slot ?: NEW(Answer);
}

static void free_answer(void *context)
{
    const TaskRunner *runner = context;
    Answer *answer = *step_walk_state(runner->steps, &task_network_step);
    if (answer)
        free(answer->advice);
    free(answer);
}

static Error *ask(void *data, Call *call)
{
    Question *question = data;
    return driver_ask_for_network(question->driver, call, &question->spec->task, &question->request);
}

static TaskNetwork *network_of(const NetworkRequest *request, const OrchTask *task, Id run)
{
    TaskNetwork *network = record_new(&task_network_type);
    network->id = run;
    network->mode = xstrdup(request->mode);
    for (const OrchPort *const *port = task->ports; *port; port++) {
        for (size_t i = 0; i < MIN(request->labels.count, request->to_ports.count); i++) {
            if (!text_equal(request->labels.items[i], (*port)->label))
                continue;
            AssignedPort *published = records_add_new(&network->ports, &assigned_port_type);
            published->label = xstrdup((*port)->label);
            published->address = xstrdup((*port)->host_address);
            published->value = (*port)->host_port;
            published->to = request->to_ports.items[i];
        }
    }
    return network;
}

/* No step goes on until this is saved, so no crash can hide the network. */
static void on_answered(void *data, void *context, const Error *error)
{
    const Question *question = data;
    TaskRunner *runner = context;
    if (error)
        return;
    answer_of(runner)->run = runner->progress->run_id;
    text_set(&answer_of(runner)->advice, question->request.advice);
    if (text_is_empty(question->request.mode) || text_equal(question->request.mode, "host"))
        return;
    runner->progress->network = network_of(&question->request, &question->spec->task, runner->progress->run_id);
    alloc_runner_wake(runner->owner, true);
}

static void question_free(void *data)
{
    AUTO_FREE Question *question = data;
    network_request_free(&question->request);
    task_spec_free(question->spec);
    plugin_free(question->driver);
}

static StepResult ask_driver(TaskRunner *runner)
{
    static const StepJob job = {"network request", WORK_QUICK, 0, ask, on_answered, question_free};
    TaskSpec *spec = NULL;
    AUTO_ERROR Error *error = task_spec_new(runner, &spec);
    if (error) /* The start meets it too, and reports it as what it is. */
        return (StepResult){0};
    Question *question = NEW(Question);
    *question = (Question){plugin_borrow(runner->driver->plugin), .spec = spec};
    return (StepResult){&job, .data = question};
}

static Change *change_new(const TaskRunner *runner)
{
    Change *change = NEW(Change);
    change->place = network_place_new(runner->owner->client, runner->owner->stored.alloc, runner->progress->network);
    return change;
}

static void change_free(void *data)
{
    AUTO_FREE Change *change = data;
    network_place_free(&change->place);
}

static Error *set_up(void *data, Call *call)
{
    Change *change = data;
    return error_wrap(network_up(&change->place, call, false, &change->attached), "cannot set up its network");
}

static void on_set_up(void *data, void *context, const Error *error)
{
    const Change *change = data;
    TaskNetwork *network = ((TaskRunner *)context)->progress->network;
    network->is_ready = !error;
    network->has_dns = network_gives_dns(&change->attached);
    text_set(&network->address, change->attached.address);
}

/* A failure must not keep the next run from starting. */
static Error *take_down(void *data, Call *call)
{
    const Change *change = data;
    Error *error = error_wrap(network_down(&change->place, call), "cannot take all of the network of the run %s down",
                              ID_TEXT(change->place.own->id));
    if (call->cancelled)
        return error;
    log_failure(LEVEL_WARN, "client", error);
    return NULL;
}

static void on_taken_down(void *data, void *context, const Error *error)
{
    (void)data;
    TaskRunner *runner = context;
    if (error)
        return;
    record_replace(&runner->progress->network, NULL);
    store_put(runner->owner->client->store, &runner->owner->stored, false);
}

static StepResult release(void *context)
{
    static const StepJob job = {"release", WORK_STOP, 2 * MINUTE, take_down, on_taken_down, change_free};
    const TaskRunner *runner = context;
    if (!runner->progress->network)
        return (StepResult){0};
    return (StepResult){&job, .data = change_new(runner)};
}

static StepResult attach(TaskRunner *runner)
{
    static const StepJob job = {"set-up", WORK_START, 2 * MINUTE, set_up, on_set_up, change_free};
    const Client *client = runner->owner->client;
    const char *mode = runner->progress->network->mode, *advice = answer_of(runner)->advice;
    /* A stray network may hold the ports or the address that this one is to get. */
    if (client->stray_networks || network_awaits_probe(client, mode)) {
        alloc_runner_park(runner->owner);
        return (StepResult){.waits = true};
    }
    if (!network_is_offered(client, mode))
        return (StepResult){.error = error_new(ERROR_UNAVAILABLE,
                                               "no plugin of this node offers the network mode \"%s\": %s", mode,
                                               text_or(advice, "see `orch plugin list`"))};
    return (StepResult){&job, .data = change_new(runner)};
}

static StepResult prepare(void *context)
{
    TaskRunner *runner = context;
    const TaskNetwork *network = runner->progress->network;
    if (network && !id_equal(network->id, runner->progress->run_id))
        return release(runner);
    if (network)
        return network->is_ready ? (StepResult){0} : attach(runner);
    if (!driver_can_ask_for_network(runner->driver->plugin) ||
        id_equal(answer_of(runner)->run, runner->progress->run_id))
        return (StepResult){0};
    return ask_driver(runner);
}

const RunnerStep task_network_step = {
    .failure_event = "Driver Failure",
    .is_rechecked = true,
    .prepare = prepare,
    .release = release,
    .free = free_answer,
};
