/* Lets the tasks that want one image at the same time share one pull. */
#include <poll.h>
#include <sys/eventfd.h>

#include "orch/util/container.h"
#include "orch/util/wait.h"

enum {
    REPORT_STEP_MS = 100,
};

/* Guarded by the lock of its list. */
struct OrchPull {
    OrchPull *next;
    char *key;
    int users;
    int done_fd; /* readable once it has ended */
    bool is_done, has_succeeded, is_abandoned;
    OrchLocalCall failure;
    char report[ORCH_MESSAGE_MAX];
};

/* The call of the task that pulls, which tells the others what it tells the host. */
typedef struct {
    OrchCall call;
    OrchCall *own;
    OrchPulls *pulls;
    OrchPull *pull;
} Leader;

static void leader_fail(OrchCall *call, const OrchError *error)
{
    Leader *leader = (Leader *)call;
    pthread_mutex_lock(&leader->pulls->lock);
    leader->pull->failure.call.fail(&leader->pull->failure.call, error);
    pthread_mutex_unlock(&leader->pulls->lock);
    leader->own->fail(leader->own, error);
}

static void leader_progress(OrchCall *call, const char *message)
{
    Leader *leader = (Leader *)call;
    pthread_mutex_lock(&leader->pulls->lock);
    if (message)
        snprintf(leader->pull->report, sizeof leader->pull->report, "%s", message);
    pthread_mutex_unlock(&leader->pulls->lock);
    leader->own->progress(leader->own, message);
}

static bool leader_cancelled(OrchCall *call)
{
    return ((Leader *)call)->own->cancelled(((Leader *)call)->own);
}

static int leader_cancel_fd(OrchCall *call)
{
    return ((Leader *)call)->own->cancel_fd(((Leader *)call)->own);
}

static OrchPull *join(OrchPulls *pulls, const char *key, bool *is_first)
{
    pthread_mutex_lock(&pulls->lock);
    OrchPull *pull = pulls->first;
    while (pull && (pull->is_done || !orch_equal(pull->key, key)))
        pull = pull->next;
    if (!pull) {
        pull = orch_allocated(malloc(sizeof *pull));
        *pull = (OrchPull){pulls->first, orch_format("%s", key), .done_fd = eventfd(0, EFD_CLOEXEC),
                           .failure = orch_local_call(-1)};
        pulls->first = pull;
    }
    *is_first = pull->users++ == 0;
    pthread_mutex_unlock(&pulls->lock);
    return pull;
}

static void leave(OrchPulls *pulls, OrchPull *pull)
{
    pthread_mutex_lock(&pulls->lock);
    if (--pull->users == 0) {
        OrchPull **link = &pulls->first;
        while (*link != pull)
            link = &(*link)->next;
        *link = pull->next;
        orch_close_pointee(&pull->done_fd);
        free(pull->key);
        free(pull);
    }
    pthread_mutex_unlock(&pulls->lock);
}

static bool lead(Leader *leader, bool (*work)(void *context, OrchCall *call), void *context)
{
    bool has_succeeded = work(context, &leader->call), is_cancelled = leader_cancelled(&leader->call);
    pthread_mutex_lock(&leader->pulls->lock);
    leader->pull->is_done = true;
    leader->pull->has_succeeded = has_succeeded;
    leader->pull->is_abandoned = !has_succeeded && is_cancelled;
    pthread_mutex_unlock(&leader->pulls->lock);
    eventfd_write(leader->pull->done_fd, 1);
    return has_succeeded;
}

/* Returns a copy of the pull as it ended, or as it was when the call was cancelled. */
static OrchPull follow(OrchPulls *pulls, OrchCall *call, const OrchPull *pull)
{
    OrchPull seen = {0};
    struct pollfd waits[] = {{.fd = pull->done_fd, .events = POLLIN}, {.fd = call->cancel_fd(call), .events = POLLIN}};
    for (bool is_first = true; !seen.is_done && !call->cancelled(call); is_first = false) {
        poll(waits, ORCH_COUNT_OF(waits), is_first ? 0 : REPORT_STEP_MS);
        pthread_mutex_lock(&pulls->lock);
        bool is_news = !is_first && !pull->is_done && !orch_equal(pull->report, seen.report);
        seen = *pull;
        pthread_mutex_unlock(&pulls->lock);
        call->progress(call, is_news ? seen.report : NULL);
    }
    return seen;
}

bool orch_pull_shared(OrchPulls *pulls, OrchCall *call, const char *key, const char *notice,
                      bool (*pull)(void *context, OrchCall *call), void *context)
{
    for (;;) {
        bool is_first;
        OrchPull *shared = join(pulls, key, &is_first);
        if (is_first) {
            Leader leader = {{sizeof(OrchCall), leader_fail, leader_progress, leader_cancelled, leader_cancel_fd},
                             call,
                             pulls,
                             shared};
            bool has_succeeded = lead(&leader, pull, context);
            leave(pulls, shared);
            return has_succeeded;
        }
        call->progress(call, notice);
        OrchPull outcome = follow(pulls, call, shared);
        leave(pulls, shared);
        if (outcome.has_succeeded)
            return true;
        if (call->cancelled(call))
            return orch_fail(call, ORCH_CANCELLED, "cancelled while waiting for the image");
        const OrchLocalCall *failure = &outcome.failure;
        if (!outcome.is_abandoned) {
            call->fail(call, &(OrchError){sizeof(OrchError), failure->code, failure->retry, failure->message});
            return false;
        }
    }
}
