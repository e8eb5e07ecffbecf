/* Blocking queries, by a digest of what each watches. Two subjects with one digest would only run a handler in vain. */
#include "api/request/watchers.h"

#include "api/request/internal.h"
#include "base/os/clock.h"
#include "model/cluster/query.h"
#include "state/acl.h"
#include "state/registry.h"

#define SLICE (5 * MILLISECOND)

/* The requests that watch one subject. */
typedef struct {
    List requests;
    Watched subject;
    Link link; /* in `of_tables`, if it is of that kind */
} Topic;

struct Watchers {
    State *state;
    Hash topics;
    size_t counts[WATCHED_KINDS]; /* of topics, so that no digest is made where nobody watches */
    List of_tables;
    List woken; /* requests */
    Deferred *run;
};

Watched watched_tables(unsigned tables)
{
    return (Watched){WATCHED_TABLES, tables};
}

Watched watched_id(Id id)
{
    return (Watched){WATCHED_ID, digest_add(WATCHED_ID, &id, sizeof id)};
}

Watched watched_name(WatchedKind kind, const char *namespace_name, const char *name)
{
    return (Watched){kind, digest_add_text(digest_add_text(kind, namespace_name), name)};
}

Watched watched_list(Table table, const char *namespace_name)
{
    return (Watched){WATCHED_LIST, digest_add_text(WATCHED_KINDS + table, namespace_name)};
}

static void drop_topic(Watchers *watchers, Topic *topic)
{
    hash_remove(&watchers->topics, &topic->subject.digest, sizeof topic->subject.digest);
    watchers->counts[topic->subject.kind]--;
    link_remove(&topic->link);
    free(topic);
}

void watchers_add(Watchers *watchers, Request *request, Watched subject)
{
    Topic *topic = hash_get(&watchers->topics, &subject.digest, sizeof subject.digest);
    if (!topic) {
        topic = NEW(Topic);
        topic->subject = subject;
        hash_put(&watchers->topics, &subject.digest, sizeof subject.digest, topic);
        watchers->counts[subject.kind]++;
        if (subject.kind == WATCHED_TABLES)
            list_append(&watchers->of_tables, &topic->link);
    }
    list_append(&topic->requests, &request->watch_link);
}

void watchers_remove(Request *request)
{
    List *list = request->watch_link.list;
    link_remove(&request->watch_link);
    if (list && !list->count && list != &request->api->watchers->woken)
        drop_topic(request->api->watchers, CONTAINER_OF(list, Topic, requests));
}

static void wake_topic(Watchers *watchers, Topic *topic)
{
    if (!topic)
        return;
    while (topic->requests.first)
        list_append(&watchers->woken, topic->requests.first);
    drop_topic(watchers, topic);
    deferred_schedule(watchers->run);
}

void watchers_wake(Watchers *watchers, Watched subject)
{
    wake_topic(watchers, hash_get(&watchers->topics, &subject.digest, sizeof subject.digest));
}

static void wake_name(Watchers *watchers, WatchedKind kind, const char *namespace_name, const char *name)
{
    if (watchers->counts[kind])
        watchers_wake(watchers, watched_name(kind, namespace_name, name));
}

static void wake_all(void *context)
{
    Watchers *watchers = context;
    AUTO_VEC VEC(Topic *) all = {0};
    HASH_EACH (slot, &watchers->topics)
        vec_push(&all, slot->value);
    VEC_EACH (topic, &all)
        wake_topic(watchers, topic);
}

static void run_woken(void *context)
{
    Watchers *watchers = context;
    int64_t end_ns = clock_monotonic_ns() + SLICE;
    while (watchers->woken.first && clock_monotonic_ns() < end_ns) {
        Request *request = CONTAINER_OF(watchers->woken.first, Request, watch_link);
        request_unpark(request);
        request_run_handler(request);
    }
    if (watchers->woken.first)
        deferred_schedule(watchers->run);
}

static void instance_changed(void *watchers, const Registration *instance, bool gone)
{
    (void)gone;
    wake_name(watchers, WATCHED_SERVICE, instance->namespace_name, instance->name);
    wake_name(watchers, WATCHED_SERVICE, NULL, NULL);
}

static void job_changed(Watchers *watchers, const Change *change)
{
    const JobEntry *entry = change->job;
    wake_name(watchers, WATCHED_JOB, entry->namespace_name, entry->id);
    /* A parent's summary counts its children. One that is purged has left its parent already. */
    const Job *job = change->table == TABLE_JOBS ? job_row_job(change->after ?: change->before) : job_entry_job(entry);
    if (job && job->parent_id)
        wake_name(watchers, WATCHED_JOB, entry->namespace_name, job->parent_id);
    if (watchers->counts[WATCHED_LIST]) {
        watchers_wake(watchers, watched_list(change->table, entry->namespace_name));
        watchers_wake(watchers, watched_list(TABLE_JOBS, entry->namespace_name));
    }
}

static void changed(void *context, const Change *change)
{
    Watchers *watchers = context;
    if (!watchers->topics.count)
        return;
    const void *row = change->after ?: change->before;
    if (change->job)
        job_changed(watchers, change);
    if (change->node && watchers->counts[WATCHED_ID])
        watchers_wake(watchers, watched_id(change->node->id));
    if (change->job && change->table != TABLE_JOBS && watchers->counts[WATCHED_ID])
        watchers_wake(watchers, watched_id(*(const Id *)field_in(row, record_type(row)->fields)));
    if (change->table == TABLE_ALLOCS && watchers->counts[WATCHED_SERVICE])
        registry_diff(change, instance_changed, watchers);
    if (change->table == TABLE_VARIABLES) {
        const Variable *variable = row;
        wake_name(watchers, WATCHED_VARIABLE, variable->namespace_name, variable->path);
        watchers_wake(watchers, watched_list(TABLE_VARIABLES, variable->namespace_name));
    }
    /* Each is judged again. A new token is nobody's yet. */
    if (TABLE_BIT(change->table) & ACL_TABLES && (change->before || change->table != TABLE_ACL_TOKENS))
        wake_all(watchers);
}

static void applied(void *context, unsigned tables)
{
    Watchers *watchers = context;
    for (Link *link = watchers->of_tables.first, *next; link; link = next) {
        next = link->next;
        Topic *topic = CONTAINER_OF(link, Topic, link);
        if (topic->subject.digest & tables)
            wake_topic(watchers, topic);
    }
}

Watchers *watchers_start(uv_loop_t *loop, State *state)
{
    static const StateObserver observer = {.changed = changed, .applied = applied, .restored = wake_all};
    Watchers *watchers = NEW(Watchers);
    *watchers = (Watchers){state, .run = deferred_new(loop, run_woken, watchers)};
    state_observe(state, &observer, watchers);
    return watchers;
}

void watchers_stop(Watchers *watchers)
{
    if (!watchers)
        return;
    assert(!watchers->topics.count && !watchers->woken.count);
    state_forget_observer(watchers->state, watchers);
    deferred_free(watchers->run);
    hash_free(&watchers->topics);
    free(watchers);
}
