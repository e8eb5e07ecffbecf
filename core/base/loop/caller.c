/* Root and the agent's own user cost one question to the kernel. Others wait for a lookup on a thread, one lookup at a
 * time, which answers all who wait with the same identity. Membership of the group is never cached. */
#include "base/loop/caller.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/data/list.h"
#include "base/data/text.h"
#include "base/loop/workers.h"
#include "base/os/account.h"
#include "base/os/socket_owner.h"
#include "base/os/task_cgroup.h"

#define TRUSTED_GROUP "orch"

enum {
    KNOWN_CGROUPS = 32,
    MOST_WAITING = 1024,
};

typedef struct {
    SocketAddress local, peer;
    bool has_owner; /* false at first where the kernel has no sock_diag */
    SocketOwner owner;
} Caller;

typedef struct {
    CallerChecker *checker; /* NULL once it is freed */
    uint64_t first_check;
    Caller caller;
    char *refusal;
    Work work;
} Lookup;

struct CallerChecker {
    Workers *workers;
    int diag_fd;
    SocketOwner self;
    uint64_t plain_cgroups[KNOWN_CGROUPS]; /* recent ones that are no task's; ids are never reused */
    size_t plain_count;
    uint64_t check_count;
    List waiting;
    Lookup *lookup;
};

struct CallerCheck {
    Link link;
    uint64_t number;
    Caller caller;
    CallerChecked *done;
    void *context;
};

static bool is_privileged(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

static char *refuse_unknown(const char *cause)
{
    return xasprintf("the caller could not be identified (%s), so it counts as another local user", cause);
}

static char *refuse_closed(void)
{
    return refuse_unknown("no process of this host has its end of the connection open");
}

static char *refuse_outsider(uid_t uid)
{
    AUTO_ACCOUNT Account account = {0};
    AUTO_FREE char *number = xasprintf("%" PRIu32, (uint32_t)uid);
    bool is_member = false;
    AUTO_ERROR Error *error = account_find(number, &account);
    if (!error)
        error = account_is_in_group(&account, TRUSTED_GROUP, &is_member);
    if (error)
        return refuse_unknown(error->message);
    if (is_member)
        return NULL;
    return xasprintf(
        "over loopback this agent trusts only root, its own user and the group \"" TRUSTED_GROUP
        "\", and the caller is the user %s. Use sudo, or join the group: sudo groupadd -f -r " TRUSTED_GROUP
        "; sudo usermod -aG " TRUSTED_GROUP " %s",
        account.name, account.name);
}

static char *refuse_task(uint64_t cgroup)
{
    bool is_task = false;
    AUTO_ERROR Error *error = cgroup ? cgroup_is_isolated_task(cgroup, &is_task) : NULL;
    if (error)
        return refuse_unknown(error->message);
    return xstrdup(is_task ? "the caller is an isolated task or a container, and no user is trusted there" : NULL);
}

static Error *look_up(Work *work)
{
    Lookup *lookup = CONTAINER_OF(work, Lookup, work);
    Caller *caller = &lookup->caller;
    if (!caller->has_owner && !socket_owner_search(&caller->local, &caller->peer, &caller->owner))
        lookup->refusal = refuse_closed();
    else if (!(lookup->refusal = refuse_task(caller->owner.cgroup)) && !is_privileged(caller->owner.uid))
        lookup->refusal = refuse_outsider(caller->owner.uid);
    return NULL;
}

static bool is_known_plain(const CallerChecker *checker, uint64_t cgroup)
{
    for (size_t at = 0; at < MIN(checker->plain_count, (size_t)KNOWN_CGROUPS); at++)
        if (checker->plain_cgroups[at] == cgroup)
            return true;
    return !cgroup || cgroup == checker->self.cgroup;
}

static bool answers(const Lookup *lookup, const CallerCheck *check)
{
    const Caller *a = &lookup->caller, *b = &check->caller;
    return check->number == lookup->first_check ||
           (a->has_owner && b->has_owner && a->owner.uid == b->owner.uid && a->owner.cgroup == b->owner.cgroup);
}

static void report(CallerChecker *checker, const Lookup *lookup)
{
    List answered = {0};
    for (Link *link = checker->waiting.first, *next; link; link = next) {
        next = link->next;
        if (answers(lookup, CONTAINER_OF(link, CallerCheck, link)))
            list_append(&answered, link);
    }
    while (answered.first) {
        AUTO_FREE CallerCheck *check = CONTAINER_OF(answered.first, CallerCheck, link);
        link_remove(&check->link);
        check->done(check->context, lookup->refusal);
    }
}

static void looked_up(Work *work, Error *error);

static void start_lookup(CallerChecker *checker, const CallerCheck *check)
{
    static const WorkKind kind = {"identifying a caller", WORK_QUICK, 0, look_up, looked_up, NULL};
    checker->lookup = xmemdup(&(Lookup){checker, check->number, .caller = check->caller}, sizeof(Lookup));
    workers_submit(checker->workers, &checker->lookup->work, &kind, NULL);
}

static void looked_up(Work *work, Error *error)
{
    AUTO_FREE Lookup *lookup = CONTAINER_OF(work, Lookup, work);
    if (error)
        lookup->refusal = refuse_unknown(error->message);
    error_free(error);
    AUTO_FREE char *refusal = lookup->refusal;
    CallerChecker *checker = lookup->checker;
    if (!checker)
        return;
    if (!refusal && !is_known_plain(checker, lookup->caller.owner.cgroup))
        checker->plain_cgroups[checker->plain_count++ % KNOWN_CGROUPS] = lookup->caller.owner.cgroup;
    report(checker, lookup);
    checker->lookup = NULL;
    if (checker->waiting.first)
        start_lookup(checker, CONTAINER_OF(checker->waiting.first, CallerCheck, link));
}

/* Returns NULL if it cannot be done now, and then sets `refusal`. */
static CallerCheck *enqueue(CallerChecker *checker, const CallerCheck *check, char **refusal)
{
    if (checker->waiting.count >= MOST_WAITING) {
        *refusal = refuse_unknown("too many callers wait for the user database");
        return NULL;
    }
    if (!checker->lookup)
        start_lookup(checker, check);
    CallerCheck *queued = xmemdup(check, sizeof *check);
    list_append(&checker->waiting, &queued->link);
    return queued;
}

static bool is_trusted_at_once(const CallerChecker *checker, const Caller *caller)
{
    return caller->has_owner && is_privileged(caller->owner.uid) && is_known_plain(checker, caller->owner.cgroup);
}

CallerCheck *caller_check(CallerChecker *checker, const SocketAddress *local, const SocketAddress *peer,
                          CallerChecked *done, void *context)
{
    CallerCheck check = {.number = ++checker->check_count,
                         .caller = {*local, *peer, .has_owner = checker->diag_fd >= 0},
                         .done = done,
                         .context = context};
    AUTO_FREE char *refusal = NULL;
    CallerCheck *queued = NULL;
    /* A local process may choose any address of the host as its own, so either end counts. */
    if (address_is_loopback(local) || address_is_loopback(peer)) {
        if (check.caller.has_owner && !socket_owner_ask(checker->diag_fd, local, peer, &check.caller.owner))
            refusal = refuse_closed();
        else if (!is_trusted_at_once(checker, &check.caller))
            queued = enqueue(checker, &check, &refusal);
    }
    if (!queued)
        done(context, refusal);
    return queued;
}

void caller_check_cancel(CallerCheck *check)
{
    if (check)
        link_remove(&check->link);
    free(check);
}

CallerChecker *caller_checker_new(uv_loop_t *loop)
{
    CallerChecker *checker = NEW(CallerChecker);
    checker->workers = workers_new(loop, NULL, NULL);
    checker->diag_fd = socket_owner_open(&checker->self);
    return checker;
}

void caller_checker_free(CallerChecker *checker)
{
    if (!checker)
        return;
    assert(!checker->waiting.count);
    if (checker->lookup)
        checker->lookup->checker = NULL;
    workers_close(checker->workers);
    if (checker->diag_fd >= 0)
        close(checker->diag_fd);
    free(checker);
}
