/* Keeps the answers to all of a node's queries fresh, with one long poll. The server keeps nothing between polls, so a
 * new leader carries on where the old one stopped. */
#include "client/templates/feed.h"

#include "base/os/log.h"
#include "model/job/identities.h"
#include "model/record/record_wire.h"

enum {
    WAIT_MS = 60000,
    TIMEOUT_MS = WAIT_MS + 10000,
    FIRST_RETRY_MS = 10,
    LONGEST_RETRY_MS = 500,
    /* So many take a few seconds, which is longer than an election. */
    FAILURES_TO_CUT_OFF = 12,
};

struct Feed {
    Client *client;
    List subscriptions;
    VEC(Subscription *) sent; /* NULL for one that has gone since */
    RpcCall *call;
    bool call_is_brief; /* it has a query without an answer, so it will not be held */
    bool halted;
    Deferred *send;
    Alarm *retry;
    int failures;
    Id epoch;
    int64_t index;
    AnswerCache *cache; /* borrowed from the passes that hold it; NULL if there are none */
};

bool feed_is_disconnected(const Feed *feed)
{
    return feed->failures >= FAILURES_TO_CUT_OFF;
}

static void retry_later(Feed *feed, const char *cause)
{
    feed->failures += feed->failures <= FAILURES_TO_CUT_OFF;
    int64_t pause_ms = MIN(FIRST_RETRY_MS << feed->failures, LONGEST_RETRY_MS);
    alarm_set(feed->retry, pause_ms / 2 + random_below(&feed->client->random, pause_ms / 2));
    if (feed->failures != FAILURES_TO_CUT_OFF)
        return;
    log_warn("client", "templates keep their last values for now: %s", cause);
    for (Link *link = feed->subscriptions.first; link; link = link->next) {
        Subscription *subscription = CONTAINER_OF(link, Subscription, link);
        if (!subscription->answer)
            subscription->changed(subscription->context);
    }
}

static Error *take_reply(Feed *feed, const void *data, size_t size)
{
    AUTO_RECORD WatchReply *reply = NULL;
    TRY(record_unpack(&watch_reply_type, data, size, WIRE_MESSAGE, &reply));
    if (id_equal(reply->epoch, feed->epoch) && reply->index < feed->index)
        return error_new(ERROR_UNAVAILABLE, "the server is behind one that answered before");
    feed->epoch = reply->epoch;
    feed->index = reply->index;
    VEC_EACH (answer, &reply->answers) {
        VEC_EACH (position, &answer->queries) {
            Subscription *subscription = (uint64_t)position < feed->sent.count ? feed->sent.items[position] : NULL;
            if (!subscription)
                continue;
            record_replace(&subscription->answer, record_ref(answer));
            subscription->query->digest = answer->digest;
            subscription->changed(subscription->context);
        }
    }
    return NULL;
}

static void on_reply(void *context, Error *failure, const void *data, size_t size)
{
    Feed *feed = context;
    feed->call = NULL;
    AUTO_ERROR Error *error = failure ?: take_reply(feed, data, size);
    if (error) {
        retry_later(feed, error->message);
        return;
    }
    feed->failures = 0;
    deferred_schedule(feed->send);
}

static void send_request(void *context)
{
    Feed *feed = context;
    if (feed->halted || (feed->call && feed->call_is_brief))
        return;
    rpc_cancel(TAKE(feed->call));
    alarm_clear(feed->retry);
    feed->sent.count = 0;
    feed->call_is_brief = false;
    if (!feed->subscriptions.count) {
        feed->failures = 0;
        return;
    }
    AUTO_RECORD WatchRequest *request = record_new(&watch_request_type);
    request->node_id = feed->client->identity.id;
    request->secret = feed->client->identity.secret;
    request->wait_ns = feed->failures ? 0 : WAIT_MS * MILLISECOND;
    for (Link *link = feed->subscriptions.first; link; link = link->next) {
        Subscription *subscription = CONTAINER_OF(link, Subscription, link);
        subscription->position = feed->sent.count;
        vec_push(&feed->sent, subscription);
        vec_push(&request->queries, record_ref(subscription->query));
        feed->call_is_brief |= !subscription->answer;
    }
    feed->call = uplink_call(feed->client->uplink, METHOD_WATCH, request, TIMEOUT_MS, on_reply, feed);
    if (!feed->call)
        retry_later(feed, "no server can be reached");
}

Subscription *feed_subscribe(Feed *feed, Query *query, Callback *changed, void *context)
{
    Subscription *subscription = NEW(Subscription);
    *subscription = (Subscription){.query = query, .changed = changed, .context = context, .position = SIZE_MAX};
    list_append(&feed->subscriptions, &subscription->link);
    deferred_schedule(feed->send);
    return subscription;
}

Subscription *subscribe_to_secret(TaskRunner *runner, QueryKind kind, const char *subject, Callback *changed,
                                  void *context)
{
    const char *rest = strchrnul(subject, '\n');
    AUTO_FREE char *path = xmemdup(subject, (size_t)(rest - subject));
    AUTO_JSON json_t *json = json_loads(rest, 0, NULL);
    AUTO_VALUE Value *arguments = NULL;
    error_free(json ? value_from_json(json, &arguments) : NULL);
    OrchSecretUse use = kind == QUERY_SECRET    ? ORCH_SECRET_DOCUMENT
                        : kind == QUERY_SECRETS ? ORCH_SECRET_NAMES
                                                : ORCH_SECRET_CERTIFICATE;
    Subscription *subscription = NEW(Subscription);
    subscription->position = SIZE_MAX;
    subscription->read = secret_read_start(runner, (SecretName){VAULT_PROVIDER, path, use, .arguments = arguments},
                                           &subscription->answer, changed, context);
    return subscription;
}

void feed_unsubscribe(Feed *feed, Subscription *subscription)
{
    secret_read_stop(subscription->read);
    if (subscription->position < feed->sent.count)
        feed->sent.items[subscription->position] = NULL;
    link_remove(&subscription->link);
    record_unref(subscription->query);
    record_unref(subscription->answer);
    free(subscription);
}

AnswerCache *feed_borrow_cache(Feed *feed)
{
    bool has_room = feed->cache && !answer_cache_is_full(feed->cache);
    return feed->cache = has_room ? answer_cache_ref(feed->cache) : answer_cache_new();
}

void feed_return_cache(Feed *feed, AnswerCache *cache)
{
    bool is_current = feed->cache == cache;
    if (answer_cache_unref(cache) && is_current)
        feed->cache = NULL;
}

Feed *feed_new(Client *client)
{
    Feed *feed = NEW(Feed);
    feed->client = client;
    feed->send = deferred_new(client->loop, send_request, feed);
    feed->retry = alarm_new(client->loop, send_request, feed);
    return feed;
}

void feed_halt(Feed *feed)
{
    if (!feed)
        return;
    feed->halted = true;
    rpc_cancel(TAKE(feed->call));
}

void feed_free(Feed *feed)
{
    if (!feed)
        return;
    deferred_free(feed->send);
    alarm_free(feed->retry);
    vec_free(&feed->sent);
    free(feed);
}
