/* Holds each node's long poll for what its templates read, and answers it when any of that changes. */
#include "base/os/clock.h"
#include "model/cluster/protocol.h"
#include "model/record/record_wire.h"
#include "server/parts.h"
#include "server/readings.h"
#include "state/registry.h"

enum {
    REPLY_BYTES = 8 << 20,
    SLICE_MS = 5,
    MOST_CACHED = 1000
};

typedef struct Watch Watch;

/* The watches that one topic wakes. */
typedef struct {
    List interests;
    char *name;
} Topic;

typedef struct {
    Link link;
    Watch *watch;
} Interest;

struct Watch {
    Watches *watches;
    RpcRequest *request;
    WatchRequest *asked;
    Interest *interests; /* one for each query */
    Alarm *deadline;
    Link link; /* in `waiting` or `woken` */

    /* Its queries are checked a slice at a time. */
    size_t checked, reply_bytes;
    WatchReply *reply; /* the news so far */
    Hash by_digest;    /* its answers */
    bool is_stale;     /* something has changed since the check began */
};

struct Watches {
    Server *server;
    Hash by_node, topics;
    Hash cache; /* Answers about services, by topic, since many nodes ask the same */
    List waiting, woken;
    Deferred *flush;
};

static void clear_cache(void *context)
{
    Watches *watches = context;
    HASH_EACH (slot, &watches->cache)
        record_unref(slot->value);
    hash_free(&watches->cache);
}

/* A node learns only what the allocations that it still runs may read. One that is stopping has poststop tasks. */
static const Alloc *asking_alloc(const Watch *watch, const Query *query)
{
    const Alloc *alloc = state_alloc(watch->watches->server->state, query->alloc_id);
    return alloc && id_equal(alloc->node_id, watch->asked->node_id) && !alloc_has_ended(alloc) ? alloc : NULL;
}

static Answer *answer_query(const Watch *watch, const Query *query)
{
    Watches *watches = watch->watches;
    const Alloc *alloc = asking_alloc(watch, query);
    if (!alloc)
        return reading_refusal("the servers do not count the allocation as running on this node");
    if (query->kind != QUERY_SERVICE && query->kind != QUERY_SERVICES)
        return reading_answer(watches->server, alloc, query);
    AUTO_FREE char *topic = reading_topic_of(alloc, query);
    Answer *answer = hash_get_text(&watches->cache, topic);
    if (!answer) {
        if (watches->cache.count >= MOST_CACHED)
            clear_cache(watches);
        answer = reading_answer(watches->server, alloc, query);
        hash_put_text(&watches->cache, topic, answer);
    }
    return record_ref(answer);
}

static void check_query(Watch *watch, size_t position)
{
    const Query *query = watch->asked->queries.items[position];
    AUTO_RECORD Answer *answer = answer_query(watch, query);
    if (answer->digest == query->digest)
        return;
    Answer *sent = hash_get(&watch->by_digest, &answer->digest, sizeof answer->digest);
    if (!sent || !text_equal(sent->json, answer->json)) {
        sent = record_clone(answer);
        vec_push(&watch->reply->answers, sent);
        hash_put(&watch->by_digest, &answer->digest, sizeof answer->digest, sent);
        watch->reply_bytes += strlen(text_or_empty(answer->json));
    }
    vec_push(&sent->queries, (int64_t)position);
}

/* Returns whether the check is over. */
static bool check_some(Watch *watch, int64_t end_ns)
{
    watch->is_stale &= watch->checked > 0;
    while (watch->checked < watch->asked->queries.count && watch->reply_bytes < REPLY_BYTES) {
        if (clock_monotonic_ns() >= end_ns)
            return false;
        check_query(watch, watch->checked++);
    }
    watch->checked = 0;
    return true;
}

static void watch_free(Watch *watch)
{
    Watches *watches = watch->watches;
    for (size_t at = 0; watch->interests && at < watch->asked->queries.count; at++) {
        List *list = watch->interests[at].link.list;
        link_remove(&watch->interests[at].link);
        if (list && !list->count) {
            Topic *topic = CONTAINER_OF(list, Topic, interests);
            hash_remove_text(&watches->topics, topic->name);
            free(topic->name);
            free(topic);
        }
    }
    hash_remove(&watches->by_node, &watch->asked->node_id, sizeof(Id));
    link_remove(&watch->link);
    alarm_free(watch->deadline);
    record_unref(watch->asked);
    record_unref(watch->reply);
    hash_free(&watch->by_digest);
    free(watch->interests);
    free(watch);
}

/* Answers with the news so far, and frees the watch. */
static void settle(void *context)
{
    Watch *watch = context;
    Server *server = watch->watches->server;
    if (server->leader) {
        AUTO_BUF Buf bytes = {0};
        watch->reply->epoch = server_epoch(server);
        watch->reply->index = server->state->index;
        record_pack(&bytes, watch->reply);
        rpc_reply(watch->request, bytes.data, bytes.size);
    } else {
        rpc_reply_error(watch->request, error_not_leading());
    }
    watch_free(watch);
}

static void wake(Watch *watch)
{
    watch->is_stale = true;
    if (watch->link.list != &watch->watches->woken)
        list_append(&watch->watches->woken, &watch->link);
    deferred_schedule(watch->watches->flush);
}

static void send_away(void *context)
{
    Watch *watch = context;
    rpc_reply_error(watch->request, error_new(ERROR_UNAVAILABLE, "the server has given up this watch"));
    watch_free(watch);
}

static void park(Watch *watch)
{
    Watches *watches = watch->watches;
    watch->interests = xcalloc(watch->asked->queries.count + 1, sizeof *watch->interests);
    VEC_EACH (query, &watch->asked->queries) {
        const Alloc *alloc = asking_alloc(watch, query);
        if (!alloc)
            continue;
        AUTO_FREE char *name = reading_topic_of(alloc, query);
        Topic *topic = hash_get_text(&watches->topics, name);
        if (!topic) {
            topic = NEW(Topic);
            topic->name = TAKE(name);
            hash_put_text(&watches->topics, topic->name, topic);
        }
        watch->interests[query_at].watch = watch;
        list_append(&topic->interests, &watch->interests[query_at].link);
    }
    hash_put(&watches->by_node, &watch->asked->node_id, sizeof(Id), watch);
    watch->deadline = alarm_new(watches->server->loop, settle, watch);
    if (watch->asked->wait_ns > 0)
        alarm_set(watch->deadline,
                  MIN((int64_t)timer_ms(watch->asked->wait_ns), rpc_request_timeout_ms(watch->request)));
    rpc_request_watch(watch->request, send_away, watch);
}

static Error *serve(Watches *watches, RpcRequest *request, const void *data, size_t size)
{
    if (!watches->server->leader)
        return error_not_leading();
    AUTO_RECORD WatchRequest *asked = NULL;
    TRY(record_unpack(&watch_request_type, data, size, WIRE_MESSAGE, &asked));
    TRY(node_calls_identify(watches->server->node_calls, asked->node_id, asked->secret));
    Watch *earlier = hash_get(&watches->by_node, &asked->node_id, sizeof(Id));
    if (earlier)
        send_away(earlier);
    Watch *watch = NEW(Watch);
    *watch = (Watch){watches, request, .asked = TAKE(asked), .reply = record_new(&watch_reply_type)};
    park(watch);
    wake(watch);
    return NULL;
}

static void on_watch(void *watches, RpcRequest *request, const void *data, size_t size)
{
    Error *error = serve(watches, request, data, size);
    if (error)
        rpc_reply_error(request, error);
}

static void flush(void *context)
{
    Watches *watches = context;
    int64_t end_ns = clock_monotonic_ns() + SLICE_MS * MILLISECOND;
    while (watches->woken.first && clock_monotonic_ns() < end_ns) {
        Watch *watch = CONTAINER_OF(watches->woken.first, Watch, link);
        bool is_over = !watches->server->leader || check_some(watch, end_ns);
        if (is_over && (!watches->server->leader || watch->reply->answers.count || watch->asked->wait_ns <= 0))
            settle(watch);
        else
            list_append(is_over && !watch->is_stale ? &watches->waiting : &watches->woken, &watch->link);
    }
    if (watches->woken.first)
        deferred_schedule(watches->flush);
}

static void wake_topic(Watches *watches, bool is_service, const char *namespace_name, const char *name)
{
    AUTO_FREE char *key = reading_topic(is_service, namespace_name, name);
    record_unref(hash_remove_text(&watches->cache, key));
    const Topic *topic = hash_get_text(&watches->topics, key);
    for (Link *link = topic ? topic->interests.first : NULL; link; link = link->next)
        wake(CONTAINER_OF(link, Interest, link)->watch);
}

static void on_instance(void *watches, const Registration *instance, bool gone)
{
    (void)gone;
    wake_topic(watches, true, instance->namespace_name, instance->name);
    wake_topic(watches, true, instance->namespace_name, NULL);
}

static void changed(void *context, const Change *change)
{
    Watches *watches = context;
    if (!watches->topics.count && !watches->cache.count)
        return;
    if (change->table == TABLE_VARIABLES) {
        const Variable *variable = change->after ?: change->before;
        wake_topic(watches, false, variable->namespace_name, variable->path);
        wake_topic(watches, false, variable->namespace_name, NULL);
    } else if (change->table == TABLE_ACL_POLICIES) {
        HASH_EACH (slot, &watches->by_node)
            wake(slot->value);
    } else if (change->table == TABLE_ALLOCS) {
        registry_diff(change, on_instance, watches);
    } else if (change->table == TABLE_NODES && change->before && change->after &&
               !record_same_spec(change->before, change->after)) {
        /* An instance shows its node's name, address and metadata. */
        AUTO_VEC Registrations hosted = {0};
        VEC_EACH (alloc, &change->node->allocs)
            registry_add_of_alloc(&watches->server->state->services, alloc, &hosted);
        VEC_EACH (instance, &hosted)
            on_instance(watches, instance, false);
    }
}

void watches_dismiss(void *context)
{
    Watches *watches = context;
    while (watches->waiting.first || watches->woken.first)
        send_away(CONTAINER_OF(watches->waiting.first ?: watches->woken.first, Watch, link));
    clear_cache(watches);
}

void watches_wake_all(Watches *watches)
{
    while (watches->waiting.first)
        wake(CONTAINER_OF(watches->waiting.first, Watch, link));
    clear_cache(watches);
}

Watches *watches_start(Server *server)
{
    static const StateObserver observer = {.changed = changed, .restored = watches_dismiss};
    Watches *watches = NEW(Watches);
    watches->server = server;
    watches->flush = deferred_new(server->loop, flush, watches);
    state_observe(server->state, &observer, watches);
    rpc_server_handle(server->rpc, METHOD_WATCH, on_watch, watches);
    return watches;
}

void watches_stop(Watches *watches)
{
    if (!watches)
        return;
    watches_dismiss(watches);
    state_forget_observer(watches->server->state, watches);
    deferred_free(watches->flush);
    hash_free(&watches->by_node);
    hash_free(&watches->topics);
    free(watches);
}
