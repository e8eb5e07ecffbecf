/* Ends the locks on variables that are not renewed. Renewals stay in the leader's memory, so a new leader gives each
 * lock its whole TTL again. */
#include "base/os/clock.h"
#include "server/parts.h"

enum {
    RETRY_MS = 1000
};

struct Locks {
    Leader *leader;
    Hash leases; /* by the lock's id */
};

typedef struct {
    Locks *locks;
    Variable *variable;
    Alarm *alarm;
    bool has_lapsed; /* its TTL is over, and its delay runs */
} Lease;

static Lease *find_lease(const Locks *locks, Id id)
{
    return hash_get(&locks->leases, &id, sizeof id);
}

static void ignore_outcome(void *context, Outcome *outcome)
{
    (void)context, (void)outcome;
}

static void on_alarm(void *context)
{
    Lease *lease = context;
    if (!lease->has_lapsed) {
        lease->has_lapsed = true;
        alarm_set(lease->alarm, (int64_t)timer_ms(lease->variable->lock->delay_ns));
        return;
    }
    /* The lease goes when the release is applied. */
    alarm_set(lease->alarm, RETRY_MS);
    Variable released = {RECORD_OF(variable_type), lease->variable->namespace_name, lease->variable->path,
                         .lock = lease->variable->lock};
    leader_submit(lease->locks->leader,
                  &(EditRow){RECORD_OF(edit_row_type), .variable = &released, .lock_operation = LOCK_RELEASE},
                  ignore_outcome, NULL);
}

static void add_lease(Locks *locks, const Variable *variable)
{
    if (!variable || !variable->lock || find_lease(locks, variable->lock->id))
        return;
    Lease *lease = NEW(Lease);
    *lease = (Lease){locks, record_ref(variable), .alarm = alarm_new(locks->leader->server->loop, on_alarm, lease)};
    alarm_set(lease->alarm, (int64_t)timer_ms(variable->lock->ttl_ns));
    hash_put(&locks->leases, &variable->lock->id, sizeof(Id), lease);
}

static void lease_free(Lease *lease)
{
    alarm_free(lease->alarm);
    record_unref(lease->variable);
    free(lease);
}

static void changed(void *context, const Change *change)
{
    Locks *locks = context;
    if (change->table != TABLE_VARIABLES)
        return;
    const Variable *before = change->before, *after = change->after;
    if (before && before->lock && !variable_is_held_by(after, before->lock->id))
        lease_free(hash_remove(&locks->leases, &before->lock->id, sizeof(Id)));
    add_lease(locks, after);
}

Error *server_renew_lock(Server *server, const Variable *variable)
{
    if (!server->leader)
        return error_not_leading();
    Lease *lease = find_lease(server->leader->locks, variable->lock->id);
    if (lease->has_lapsed)
        return error_new(ERROR_CONFLICT, "the lock on %s was not renewed within its TTL, and is lost", variable->path);
    alarm_set(lease->alarm, (int64_t)timer_ms(variable->lock->ttl_ns));
    return NULL;
}

Locks *locks_new(Leader *leader)
{
    static const StateObserver observer = {.changed = changed};
    Locks *locks = NEW(Locks);
    locks->leader = leader;
    TREE_EACH (Variable, variable, &leader->server->state->tables[TABLE_VARIABLES])
        add_lease(locks, variable);
    state_observe(leader->server->state, &observer, locks);
    return locks;
}

void locks_free(Locks *locks)
{
    state_forget_observer(locks->leader->server->state, locks);
    HASH_EACH (slot, &locks->leases)
        lease_free(slot->value);
    hash_free(&locks->leases);
    free(locks);
}
