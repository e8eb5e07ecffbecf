/* The services of one allocation. */
#include "client/services.h"

#include "base/clock.h"
#include "client/checks.h"
#include "client/lifecycle.h"
#include "client/task_spec.h"
#include "client/templates.h"
#include "client/wall_clock.h"

typedef struct {
    char *key;
    const Service *service;
    Registration *registration; /* NULL if it cannot be described */
    Id run;                     /* of its task, if it has one */
    CheckRunners checks;
    int64_t made_ns;
    bool is_listed;
} Offer;
typedef VEC(Offer *) Offers;

struct AllocServices {
    Offers offers;
    Alarm *warm_up;
    /* What the offers were made from. */
    const Alloc *alloc;
    Ids runs;
};

static void offers_free(Offers *offers)
{
    VEC_EACH (offer, offers) {
        VEC_EACH (check, &offer->checks)
            check_runner_free(check);
        vec_free(&offer->checks);
        record_unref(offer->registration);
        free(offer->key);
        free(offer);
    }
    vec_free(offers);
}

void alloc_services_free(AllocServices *services)
{
    if (!services)
        return;
    offers_free(&services->offers);
    alarm_free(services->warm_up);
    record_unref(services->alloc);
    vec_free(&services->runs);
    free(services);
}

static Offer *offers_find(const Offers *offers, const char *key)
{
    VEC_EACH (offer, offers)
        if (text_equal(offer->key, key))
            return offer;
    return NULL;
}

/* A check that an update has left as it was carries on. */
static CheckRunner *keep_or_take(Offer *earlier, CheckRunner *fresh)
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

static void add_offer(AllocRunner *runner, const Offers *former, const OfferPlace *place, const Service *service)
{
    AllocProgress *progress = runner->stored.progress;
    TaskProgress *task = place->task ? records_find(&progress->tasks, place->task->name) : progress->tasks.items[0];
    Offer *offer = NEW(Offer);
    offer->key = offer_key(place, service);
    offer->service = service;
    if (place->task)
        offer->run = task->run_id;
    if (offers_find(&runner->services->offers, offer->key)) {
        AUTO_FREE char *shared = offer->key;
        offer->key = xasprintf("%s-%zu", shared, runner->services->offers.count);
    }
    vec_push(&runner->services->offers, offer);
    Offer *earlier = offers_find(former, offer->key);
    if (earlier && !id_equal(earlier->run, offer->run))
        earlier = NULL;
    offer->made_ns = earlier ? earlier->made_ns : client_now_ns(runner->client);

    AUTO_ERROR Error *error = offer_describe(place, service, &offer->registration);
    if (error) {
        if (!earlier || earlier->registration)
            task_add_event(task, clock_unix_ns(), "Service Failure", "The service \"%s\" is not registered: %s",
                           service->name, error->message);
        runner->changed = true;
        return;
    }
    offer->registration->key = xstrdup(offer->key);
    const Registration *reported = records_find(&progress->services, offer->key);
    offer->is_listed = reported != NULL;
    VEC_EACH (check, &service->checks)
        vec_push(&offer->checks, keep_or_take(earlier, check_runner_new(runner, place, service, check, reported)));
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

static bool is_offering(const TaskRunner *task)
{
    return task->progress->step == STEP_RUNNING && task_runner_task(task)->services.count > 0;
}

static void make_offers(AllocRunner *runner)
{
    const Alloc *alloc = runner->stored.alloc;
    CLEANUP(offers_free) Offers former = runner->services->offers;
    runner->services->offers = (Offers){0};
    AUTO_ENVIRONMENT Environment shared = group_environment(runner);
    OfferPlace place = {alloc, NULL, &shared, .alloc_address = runner->stored.progress->address};
    VEC_EACH (service, &alloc_group(alloc)->services)
        add_offer(runner, &former, &place, service);
    VEC_EACH (task, &runner->tasks) {
        if (!is_offering(task))
            continue;
        AUTO_ENVIRONMENT Environment own = task->driver ? task_environment(task, false) : group_environment(runner);
        OfferPlace own_place = {alloc, task_runner_task(task), &own, place.alloc_address, task->address};
        VEC_EACH (service, &own_place.task->services)
            add_offer(runner, &former, &own_place, service);
    }
}

static void on_warmed_up(void *runner)
{
    alloc_runner_wake(runner, false);
}

static void renew_offers(AllocRunner *runner)
{
    if (!runner->services) {
        runner->services = NEW(AllocServices);
        runner->services->warm_up = alarm_new(runner->client->loop, on_warmed_up, runner);
    }
    AllocServices *services = runner->services;
    Ids runs = {0};
    VEC_EACH (task, &runner->tasks)
        vec_push(&runs, is_offering(task) ? task->progress->run_id : (Id){0});
    bool same = services->alloc == runner->stored.alloc;
    VEC_EACH (run, &runs)
        same = same && id_equal(run, services->runs.items[run_at]);
    vec_free(&services->runs);
    services->runs = runs;
    if (same)
        return;
    make_offers(runner);
    record_replace(&services->alloc, record_ref(runner->stored.alloc));
}

/* Proxies send requests to whatever is listed, so an instance is kept from them while it is likely to be starting. */
static void list_offer(Offer *offer, int64_t now_ns, int64_t *next_ns, Registrations *listed)
{
    CheckStatus worst = CHECK_PASSING;
    int64_t began_ns = offer->made_ns;
    VEC_EACH (check, &offer->checks) {
        check_runner_advance(check);
        worst = MAX(worst, check->state.status);
        if (!check->state.results)
            began_ns = MAX(began_ns, check->state.started_ns);
    }
    offer->made_ns = began_ns;
    offer->is_listed |= worst != CHECK_CRITICAL || now_ns >= began_ns + WARM_UP_NS;
    if (!offer->is_listed) {
        *next_ns = MIN(*next_ns, began_ns + WARM_UP_NS);
        return;
    }
    const ServiceWeights *weights = offer->service->weights;
    Registration *registration = record_clone(offer->registration);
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

static bool knows_enough(const AllocRunner *runner)
{
    VEC_EACH (task, &runner->tasks)
        if (is_offering(task) && (!templates_env_is_known(task) || task_runner_awaits_address(task)))
            return false;
    return runner->client->node != NULL;
}

bool alloc_services_advance(AllocRunner *runner)
{
    const Group *group = alloc_group(runner->stored.alloc);
    AllocProgress *progress = runner->stored.progress;
    AUTO_RECORDS Registrations listed = {0};
    if (!has_services(group) || !has_begun(runner) || lifecycle_is_ending(group, progress)) {
        alloc_services_free(TAKE(runner->services));
    } else if (!knows_enough(runner)) {
        alloc_runner_park(runner);
        return false;
    } else {
        renew_offers(runner);
        int64_t now_ns = client_now_ns(runner->client), next_ns = INT64_MAX;
        bool is_restarting = lifecycle_is_restarting(group, progress);
        VEC_EACH (offer, &runner->services->offers)
            if (offer->registration && (id_is_set(offer->run) || !is_restarting))
                list_offer(offer, now_ns, &next_ns, &listed);
        if (next_ns != INT64_MAX)
            alarm_set(runner->services->warm_up, (int64_t)timer_ms(next_ns - now_ns));
    }
    if (records_equal(&listed, &progress->services))
        return true;
    records_free(&progress->services);
    progress->services = listed;
    listed = (Registrations){0};
    runner->changed = true;
    return true;
}

void alloc_services_tell_health(const AllocRunner *runner, HealthContext *context)
{
    if (!runner->services)
        return;
    VEC_EACH (offer, &runner->services->offers) {
        if (!offer->registration)
            context->unregistered_service = offer->service->name;
        VEC_EACH (check, &offer->checks) {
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
    VEC_EACH (offer, &runner->services->offers) {
        time_shift(&offer->made_ns, step_ns);
        VEC_EACH (check, &offer->checks) {
            time_shift(&check->state.started_ns, step_ns);
            time_shift(&check->state.good_since_ns, step_ns);
        }
    }
}

void alloc_services_write_checks(const AllocRunner *runner, JsonWriter *json)
{
    json_begin_object(json);
    if (runner->services)
        VEC_EACH (offer, &runner->services->offers)
            VEC_EACH (check, &offer->checks)
                check_runner_write_json(check, offer->registration, check_at, json);
    json_end_object(json);
}
