/* Pins the state for a dry run, and limits how many there are. */
#include "api/routes/dry_run.h"

#include "api/request/internal.h"
#include "base/os/clock.h"
#include "server/server.h"
#include "state/pinned.h"

#define LONGEST_WAIT (1 * MINUTE)
#define RETRY_AFTER (20 * MILLISECOND)
enum {
    MOST_AT_ONCE = 4
};

static int running;

static void retry(void *request)
{
    request_resume(request);
}

Error *dry_run_await_turn(Request *request, bool *waits)
{
    *waits = running >= MOST_AT_ONCE;
    if (!*waits)
        return NULL;
    /* A large job would wait in its decoded form, which takes many times the memory of its text. */
    if (request->decoding || clock_monotonic_ns() - request->began_ns > LONGEST_WAIT)
        return error_new(ERROR_UNAVAILABLE, "the server is busy with %d other plans or explanations; try again",
                         MOST_AT_ONCE);
    request_suspend(request, retry, RETRY_AFTER + clock_monotonic_ns() % RETRY_AFTER);
    return NULL;
}

static bool may_read_jobs(const void *rights, const char *namespace_name)
{
    return rights_permit(rights, "read-job", namespace_name, NULL);
}

static void copy_reservation(DryRun *run, const State *present, const Broker *broker)
{
    Reservation original = broker ? broker_reservation(broker) : (Reservation){0}, reservation = original;
    if (!reservation.placement_class)
        return;
    /* A reservation spares the work of its own class, which this scheduler has yet to meet. */
    PlacementClass *own = classes_get(&run->scheduler.classes, run->view, &run->scheduler.policies->inputs,
                                      reservation.placement_class->job, reservation.placement_class->group);
    own->users++;
    reservation.placement_class = own;
    reservation.job = state_pin_job(run->view, present, reservation.job);
    reservation.node_ids = (Ids){0};
    VEC_EACH (id, &original.node_ids)
        vec_push(&reservation.node_ids, id);
    run->scheduler.reservation = reservation;
}

void dry_run_begin(DryRun *run, const Request *request, const char *namespace_name, const char *job_id)
{
    running++;
    *run = (DryRun){state_pin(request->state), record_ref(request->rights), .is_counted = true};
    run->entry = state_pin_job(run->view, request->state, state_job_entry(request->state, namespace_name, job_id));
    run->scheduler = (Scheduler){run->view, server_policies(request->server), .random = random_seeded(),
                                 .discloses = may_read_jobs, .asker = run->rights};
    copy_reservation(run, request->state, server_broker(request->server));
    plan_context_begin(&run->plan_context, &run->scheduler, server_now(request->server).steady_ns);
    run->plan_context.dry_run = run->plan_context.pinned = true;
}

void dry_run_end_turn(DryRun *run)
{
    running -= run->is_counted;
    run->is_counted = false;
}

void dry_run_free(DryRun *run)
{
    dry_run_end_turn(run);
    plan_context_end(&run->plan_context);
    scheduler_free(&run->scheduler);
    record_unref(run->rights);
    state_free(run->view);
}
