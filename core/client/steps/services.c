/* The step that keeps an allocation's services registered and checked while its tasks run. */
#include "client/steps/services.h"

#include "base/os/clock.h"
#include "client/checks/checks.h"
#include "client/context/wall_clock.h"
#include "client/environment/task_spec.h"
#include "client/lifecycle/lifecycle.h"
#include "client/steps/tables.h"
#include "client/templates/templates.h"
#include "plugin/interfaces/driver.h"

typedef struct {
    char *key;
    const Service *service;
    Registration *registration; /* NULL if it cannot be described */
    Id run;                     /* of its task, if it has one */
    CheckRunners checks;
    int64_t made_ns;
    bool is_listed;
} ServiceRegistration;
typedef VEC(ServiceRegistration *) ServiceRegistrations;

struct AllocServices {
    ServiceRegistrations instances;
    Alarm *warm_up;
    /* What the instances were made from. */
    const Alloc *alloc;
    Ids runs;
};

static void instances_free(ServiceRegistrations *instances)
{
    VEC_EACH (instance, instances) {
        VEC_EACH (check, &instance->checks)
            check_runner_free(check);
        vec_free(&instance->checks);
        record_unref(instance->registration);
        free(instance->key);
        free(instance);
    }
    vec_free(instances);
}

static void alloc_services_free(AllocServices *services)
{
    if (!services)
        return;
    instances_free(&services->instances);
    alarm_free(services->warm_up);
    record_unref(services->alloc);
    vec_free(&services->runs);
    free(services);
}

static ServiceRegistration *instances_find(const ServiceRegistrations *instances, const char *key)
{
    VEC_EACH (instance, instances)
        if (text_equal(instance->key, key))
            return instance;
    return NULL;
}

/* A check that an update has left as it was carries on. */
static CheckRunner *keep_or_take(ServiceRegistration *earlier, CheckRunner *fresh)
{
    for (size_t at = 0; earlier && at < earlier->checks.count; at++) {
        CheckRunner *kept = earlier->checks.items[at];
        if (check_runners_are_alike(kept, fresh)) {
            vec_remove(&earlier->checks, at);
            check_runner_free(fresh);
            return kept;
        }
    }
    return fresh;
}

static void add_instance(AllocRunner *runner, const ServiceRegistrations *former, const ServicePlace *place,
                         const Service *service)
{
    AllocProgress *progress = runner->stored.progress;
    TaskProgress *task = place->task ? records_find(&progress->tasks, place->task->name) : progress->tasks.items[0];
    ServiceRegistration *instance = NEW(ServiceRegistration);
    instance->key = service_key(place, service);
    instance->service = service;
    if (place->task)
        instance->run = task->run_id;
    if (instances_find(&runner->services->instances, instance->key)) {
        AUTO_FREE char *shared = instance->key;
        instance->key = xasprintf("%s-%zu", shared, runner->services->instances.count);
    }
    vec_push(&runner->services->instances, instance);
    ServiceRegistration *earlier = instances_find(former, instance->key);
    if (earlier && !id_equal(earlier->run, instance->run))
        earlier = NULL;
    instance->made_ns = earlier ? earlier->made_ns : client_now_ns(runner->client);

    AUTO_ERROR Error *error = service_describe(place, service, &instance->registration);
    if (error) {
        if (!earlier || earlier->registration)
            task_add_event(task, clock_unix_ns(), "Service Failure", "The service \"%s\" is not registered: %s",
                           service->name, error->message);
        runner->changed = true;
        return;
    }
    instance->registration->key = xstrdup(instance->key);
    const Registration *reported = records_find(&progress->services, instance->key);
    instance->is_listed = reported != NULL;
    VEC_EACH (check, &service->checks)
        vec_push(&instance->checks, keep_or_take(earlier, check_runner_new(runner, place, service, check, reported)));
}

static Environment group_environment(const AllocRunner *runner)
{
    static const Resources nothing;
    static const Task nobody = {.name = "", .resources = (Resources *)&nothing};
    return environment_build(&(TaskPlace){.node = runner->client->node,
                                          .region = runner->client->config->region,
                                          .alloc = runner->stored.alloc,
                                          .task = &nobody,
                                          .address = runner->stored.progress->address});
}

static bool has_live_services(const TaskRunner *task)
{
    return task->progress->stage == STAGE_RUNNING && task_runner_task(task)->services.count > 0;
}

static void make_instances(AllocRunner *runner)
{
    const Alloc *alloc = runner->stored.alloc;
    CLEANUP(instances_free) ServiceRegistrations former = runner->services->instances;
    runner->services->instances = (ServiceRegistrations){0};
    AUTO_ENVIRONMENT Environment shared = group_environment(runner);
    ServicePlace place = {alloc, NULL, &shared, .alloc_address = runner->stored.progress->address,
                          .alloc_ipv6_address = runner->stored.progress->ipv6_address};
    VEC_EACH (service, &alloc_group(alloc)->services)
        add_instance(runner, &former, &place, service);
    VEC_EACH (task, &runner->tasks) {
        if (!has_live_services(task))
            continue;
        AUTO_ENVIRONMENT Environment own = task->driver ? task_environment(task, false) : group_environment(runner);
        ServicePlace own_place = place;
        own_place.task = task_runner_task(task);
        own_place.environment = &own;
        own_place.task_address = task->address;
        own_place.advertises_task_address = task->advertises_address;
        VEC_EACH (service, &own_place.task->services)
            add_instance(runner, &former, &own_place, service);
    }
}

static void on_warmed_up(void *runner)
{
    alloc_runner_wake(runner, false);
}

static void renew_instances(AllocRunner *runner)
{
    if (!runner->services) {
        runner->services = NEW(AllocServices);
        runner->services->warm_up = alarm_new(runner->client->loop, on_warmed_up, runner);
    }
    AllocServices *services = runner->services;
    Ids runs = {0};
    VEC_EACH (task, &runner->tasks)
        vec_push(&runs, has_live_services(task) ? task->progress->run_id : (Id){0});
    bool same = services->alloc == runner->stored.alloc;
    VEC_EACH (run, &runs)
        same = same && id_equal(run, services->runs.items[run_at]);
    vec_free(&services->runs);
    services->runs = runs;
    if (same)
        return;
    make_instances(runner);
    record_replace(&services->alloc, record_ref(runner->stored.alloc));
}

/* Proxies send requests to whatever is listed, so an instance is kept from them while it is likely to be starting. */
static void list_instance(ServiceRegistration *instance, int64_t now_ns, int64_t *next_ns, Registrations *listed)
{
    CheckStatus worst = CHECK_PASSING;
    int64_t began_ns = instance->made_ns;
    VEC_EACH (check, &instance->checks) {
        check_runner_advance(check);
        worst = MAX(worst, check->state.status);
        if (!check->state.results)
            began_ns = MAX(began_ns, check->state.started_ns);
    }
    instance->made_ns = began_ns;
    instance->is_listed |= worst != CHECK_CRITICAL || now_ns >= began_ns + WARM_UP_NS;
    if (!instance->is_listed) {
        *next_ns = MIN(*next_ns, began_ns + WARM_UP_NS);
        return;
    }
    const ServiceWeights *weights = instance->service->weights;
    Registration *registration = record_clone(instance->registration);
    registration->status = (uint8_t)worst;
    registration->weight = MAX(!weights ? 1 : worst == CHECK_PASSING ? weights->passing : weights->warning, 1);
    vec_push(listed, registration);
}

static bool has_services(const Group *group)
{
    VEC_EACH (task, &group->tasks)
        if (task->services.count)
            return true;
    return group->services.count > 0;
}

static bool has_begun(const AllocRunner *runner)
{
    VEC_EACH (task, &runner->stored.progress->tasks)
        if (task->state->started_ns)
            return true;
    return runner->prepared;
}

bool task_runner_awaits_address(const TaskRunner *runner)
{
    if (runner->progress->stage != STAGE_RUNNING || !runner->driver || runner->address)
        return false;
    /* A plain process has no address to advertise, and is spared the question. */
    const OrchDriver *traits = driver_traits(runner->driver->plugin);
    bool may_advertise = !traits->supervised || traits->filesystem == ORCH_FILESYSTEM_IMAGE;
    return service_needs_task_address(task_runner_task(runner), may_advertise);
}

static bool knows_enough(const AllocRunner *runner)
{
    VEC_EACH (task, &runner->tasks)
        if (has_live_services(task) && (!templates_env_is_known(task) || task_runner_awaits_address(task)))
            return false;
    return runner->client->node != NULL;
}

/* They are withdrawn here, as soon as the allocation begins to end: its release would be too late. */
static void advance(void *context)
{
    AllocRunner *runner = context;
    runner->services_pending = false;
    const Group *group = alloc_group(runner->stored.alloc);
    AllocProgress *progress = runner->stored.progress;
    AUTO_RECORDS Registrations listed = {0};
    if (!has_services(group) || !has_begun(runner) || lifecycle_is_ending(group, progress)) {
        alloc_services_free(TAKE(runner->services));
    } else if (!knows_enough(runner)) {
        alloc_runner_park(runner);
        runner->services_pending = true;
        return;
    } else {
        renew_instances(runner);
        int64_t now_ns = client_now_ns(runner->client), next_ns = INT64_MAX;
        bool is_restarting = lifecycle_is_restarting(group, progress);
        VEC_EACH (instance, &runner->services->instances)
            if (instance->registration && (id_is_set(instance->run) || !is_restarting))
                list_instance(instance, now_ns, &next_ns, &listed);
        if (next_ns != INT64_MAX)
            alarm_set(runner->services->warm_up, (int64_t)timer_ms(next_ns - now_ns));
    }
    if (records_equal(&listed, &progress->services))
        return;
    records_free(&progress->services);
    progress->services = listed;
    listed = (Registrations){0};
    runner->changed = true;
}

static void free_services(void *context)
{
    AllocRunner *runner = context;
    alloc_services_free(runner->services);
}

const RunnerStep services_step = {.advance = advance, .free = free_services};

void alloc_services_tell_health(const AllocRunner *runner, HealthContext *context)
{
    if (!runner->services)
        return;
    VEC_EACH (instance, &runner->services->instances) {
        if (!instance->registration)
            context->unregistered_service = instance->service->name;
        VEC_EACH (check, &instance->checks) {
            if (text_equal(check->check->on_update, "ignore"))
                continue;
            if (!check->state.good_since_ns)
                context->failing_check = check->check->name;
            context->checks_passing_ns = MAX(context->checks_passing_ns, check->state.good_since_ns);
        }
    }
}

void alloc_services_shift_times(AllocRunner *runner, int64_t step_ns)
{
    if (!runner->services)
        return;
    VEC_EACH (instance, &runner->services->instances) {
        time_shift(&instance->made_ns, step_ns);
        VEC_EACH (check, &instance->checks) {
            time_shift(&check->state.started_ns, step_ns);
            time_shift(&check->state.good_since_ns, step_ns);
        }
    }
}

void alloc_services_write_checks(const AllocRunner *runner, JsonWriter *json)
{
    json_begin_object(json);
    if (runner->services)
        VEC_EACH (instance, &runner->services->instances)
            VEC_EACH (check, &instance->checks)
                check_runner_write_json(check, instance->registration, check_at, json);
    json_end_object(json);
}
