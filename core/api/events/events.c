/* The event stream. Each subscriber walks the log of events at its own pace, and is sent a line for each batch. */
#include "api/events/events.h"

#include <inttypes.h>

#include "api/events/event_log.h"
#include "api/request/access.h"
#include "base/loop/loop_latency.h"
#include "base/os/clock.h"

#define SLICE (5 * MILLISECOND)
enum {
    HEARTBEAT_MS = 10000,
    /* Past the configured buffer, batches are kept for a slow subscriber until this many events are held. */
    MAX_BACKLOG_EVENTS = 100000,
    MAX_TOPICS = 100,
    EVENTS_PER_VISIT = 2000,
    EVENTS_PER_FILL = 64,
    FRAMING_BYTES = 48, /* at most, around one event */
    /* A write to a socket costs much the same whatever its size. So after news has gone out, more is gathered for a
     * millisecond for each so many subscribers. */
    SUBSCRIBERS_PER_MS = 4,
    LONGEST_PAUSE_MS = 100,
    /* What waits to be sent to all subscribers together should fit the processor's cache. */
    ALL_WINDOWS_BYTES = 1 << 20,
    LEAST_WINDOW_BYTES = 4 << 10,
};

/* Nomad has these too. A subscriber may ask for them, as many tools always do, and nothing comes. */
static const char *const silent_topics[] = {"ACLToken",       "ACLPolicy", "ACLRole",   "ACLAuthMethod",
                                            "ACLBindingRule", "CSIVolume", "CSIPlugin", "Operator"};

typedef struct {
    int topic; /* -1 for all */
    char *key; /* NULL for all */
} Wish;

typedef struct {
    Link link;
    Events *events;
    Exchange *exchange;
    char *namespace_name;
    const Rights *rights;
    AuthContext *auth; /* may be NULL */
    VEC(Wish) wishes;
    int64_t from_index;
    Batch *next;     /* NULL if it has seen all */
    size_t position; /* of its next event there */
    bool is_in_line; /* it has been sent the start of that batch's line */
    Link due_link;
} Subscriber;

struct Events {
    EventLog log;
    size_t buffer_size;
    List subscribers;
    List due;                 /* those with something to be sent, which are not congested */
    Batch *first_unannounced; /* the subscribers that have seen all go on from here; NULL if there is no news */
    Deferred *send;
    Alarm *pause, *heartbeat;
    bool is_pausing;
    int64_t fill_turn, fill_end_ns; /* the time slice for encoding what the transports ask for */
};

static void move_to(Subscriber *subscriber, Batch *batch)
{
    if (subscriber->next)
        subscriber->next->readers--;
    if ((subscriber->next = batch))
        batch->readers++;
    subscriber->position = 0;
}

static void subscriber_free(Subscriber *subscriber)
{
    move_to(subscriber, NULL);
    link_remove(&subscriber->link);
    link_remove(&subscriber->due_link);
    if (!subscriber->events->subscribers.count)
        event_log_drop_texts(&subscriber->events->log);
    VEC_EACH (wish, &subscriber->wishes)
        free(wish.key);
    vec_free(&subscriber->wishes);
    record_unref(subscriber->rights);
    free(subscriber->namespace_name);
    free(subscriber);
}

static void subscriber_drop(void *context)
{
    exchange_abort(((Subscriber *)context)->exchange);
    subscriber_free(context);
}

/* Ends a stream that would have a gap, and says why. */
static void subscriber_dismiss(Subscriber *subscriber, const char *reason)
{
    AUTO_FREE char *line = xasprintf("%s{\"Error\":\"%s\"}\n", subscriber->is_in_line ? "]}\n" : "", reason);
    exchange_write(subscriber->exchange, line, strlen(line));
    subscriber_drop(subscriber);
}

#define EACH_SUBSCRIBER(subscriber, events)                                                                            \
    for (Subscriber *subscriber = (Subscriber *)(events)->subscribers.first, *following;                               \
         subscriber && (following = (Subscriber *)subscriber->link.next, true); subscriber = following)

static const char *permission_for(int topic)
{
    if (topic == TOPIC_HOST_VOLUME)
        return "host-volume-read";
    return topic == TOPIC_NODE ? "node:read" : topic == TOPIC_NODE_POOL ? "node_pool:read" : "read-job";
}

static bool is_wanted(const Subscriber *subscriber, const Event *event, const EventText *names)
{
    if (names->namespace_name && !text_equal(subscriber->namespace_name, "*") &&
        !text_equal(subscriber->namespace_name, names->namespace_name))
        return false;
    VEC_EACH (wish, &subscriber->wishes)
        if ((wish.topic < 0 || wish.topic == event->topic) &&
            (!wish.key || text_equal(wish.key, names->key) || text_equal(wish.key, names->job_id) ||
             text_equal(wish.key, names->service_name)))
            return true;
    return !subscriber->wishes.count;
}

static void send_text(const Subscriber *subscriber, const char *text)
{
    exchange_write(subscriber->exchange, text, strlen(text));
}

static bool gets_event(const Subscriber *subscriber)
{
    Batch *batch = subscriber->next;
    const Event *event = &batch->events.items[subscriber->position];
    const EventText *names = event_log_names(&subscriber->events->log, batch, subscriber->position);
    return is_wanted(subscriber, event, names) && rights_permit(subscriber->rights, permission_for(event->topic),
                                                                text_or(names->namespace_name, names->key), NULL);
}

/* To the transport's buffer at `*out`, which has room for it, or with NULL to the exchange. */
static void send_bytes(const Subscriber *subscriber, char **out, const char *data, size_t size)
{
    if (out)
        *out = mempcpy(*out, data, size);
    else
        exchange_write(subscriber->exchange, data, size);
}

static void send_event(Subscriber *subscriber, char **out)
{
    Batch *batch = subscriber->next;
    char opening[FRAMING_BYTES] = ",";
    if (!subscriber->is_in_line)
        snprintf(opening, sizeof opening, "{\"Index\":%" PRId64 ",\"Events\":[", batch->index);
    subscriber->is_in_line = true;
    send_bytes(subscriber, out, opening, strlen(opening));
    const Buf *json = event_log_json(&subscriber->events->log, batch, subscriber->position);
    send_bytes(subscriber, out, json->data, json->size);
}

/* Passes one event, or one batch that is too old. */
static void advance(Subscriber *subscriber, char **out)
{
    Batch *batch = subscriber->next;
    if (batch->index >= subscriber->from_index) {
        if (gets_event(subscriber))
            send_event(subscriber, out);
        if (++subscriber->position < batch->events.count)
            return;
    }
    if (subscriber->is_in_line)
        send_bytes(subscriber, out, "]}\n", 3);
    subscriber->is_in_line = false;
    Batch *following = batch_of(batch->link.next);
    move_to(subscriber, following == subscriber->events->first_unannounced ? NULL : following);
}

/* Returns whether it could be sent more at once. */
static bool send_some(Subscriber *subscriber)
{
    auth_refresh(subscriber->auth);
    size_t share = ALL_WINDOWS_BYTES / subscriber->events->subscribers.count;
    exchange_limit_window(subscriber->exchange, MAX(share, (size_t)LEAST_WINDOW_BYTES));
    for (int count = 0; subscriber->next && !exchange_congested(subscriber->exchange); count++) {
        if (count == EVENTS_PER_VISIT)
            return true;
        advance(subscriber, NULL);
    }
    return false;
}

/* The size of the subscriber's next event, or SIZE_MAX if this turn has no time left to encode it. */
static size_t measure_next(Subscriber *subscriber)
{
    Events *events = subscriber->events;
    Batch *batch = subscriber->next;
    if (batch->texts && batch->texts[subscriber->position].json.size)
        return batch->texts[subscriber->position].json.size;
    if (events->fill_turn != loop_latency()->count) {
        events->fill_turn = loop_latency()->count;
        events->fill_end_ns = clock_monotonic_ns() + SLICE;
    }
    if (clock_monotonic_ns() > events->fill_end_ns)
        return SIZE_MAX;
    return gets_event(subscriber) ? event_log_json(&events->log, batch, subscriber->position)->size : 0;
}

static size_t fill(void *context, char *start, size_t room)
{
    Subscriber *subscriber = context;
    auth_refresh(subscriber->auth);
    char *out = start;
    for (int count = 0; subscriber->next && count < EVENTS_PER_FILL; count++) {
        size_t left = room - (size_t)(out - start);
        if (left < FRAMING_BYTES || measure_next(subscriber) > left - FRAMING_BYTES)
            break;
        advance(subscriber, &out);
    }
    return (size_t)(out - start);
}

static void make_due(void *context)
{
    Subscriber *subscriber = context;
    list_append(&subscriber->events->due, &subscriber->due_link);
    deferred_schedule(subscriber->events->send);
}

static void trim(Events *events)
{
    EventLog *log = &events->log;
    while (log->batches.count > events->buffer_size) {
        Batch *oldest = batch_of(log->batches.first);
        if (oldest == events->first_unannounced || (oldest->readers && log->held_events <= MAX_BACKLOG_EVENTS))
            return;
        if (oldest->readers)
            EACH_SUBSCRIBER (subscriber, events)
                if (subscriber->next == oldest)
                    subscriber_dismiss(subscriber, "the subscriber has fallen too far behind");
        event_log_drop(log, oldest);
    }
}

static void announce(Events *events)
{
    Batch *first = TAKE(events->first_unannounced);
    EACH_SUBSCRIBER (subscriber, events) {
        if (!subscriber->next) {
            move_to(subscriber, first);
            list_append(&events->due, &subscriber->due_link);
        }
    }
    int64_t pause_ms = MIN((int64_t)events->subscribers.count / SUBSCRIBERS_PER_MS, LONGEST_PAUSE_MS);
    events->is_pausing = pause_ms > 0;
    if (events->is_pausing)
        alarm_set(events->pause, pause_ms);
}

static void send_due(void *context)
{
    Events *events = context;
    if (events->first_unannounced && !events->is_pausing)
        announce(events);
    int64_t end_ns = clock_monotonic_ns() + SLICE;
    while (events->due.first && clock_monotonic_ns() < end_ns) {
        Subscriber *subscriber = CONTAINER_OF(events->due.first, Subscriber, due_link);
        link_remove(&subscriber->due_link);
        if (send_some(subscriber))
            list_append(&events->due, &subscriber->due_link);
    }
    if (events->due.first)
        deferred_schedule(events->send);
    trim(events);
}

static void end_pause(void *context)
{
    Events *events = context;
    events->is_pausing = false;
    send_due(events);
}

static void send_heartbeats(void *context)
{
    Events *events = context;
    EACH_SUBSCRIBER (subscriber, events)
        if (!subscriber->is_in_line && !exchange_congested(subscriber->exchange))
            send_text(subscriber, "{}\n");
    if (events->subscribers.count)
        alarm_set(events->heartbeat, HEARTBEAT_MS);
}

static void on_batch(void *context)
{
    Events *events = context;
    if (!events->subscribers.count) {
        events->first_unannounced = NULL;
        trim(events);
        return;
    }
    events->first_unannounced = events->first_unannounced ?: batch_of(events->log.batches.last);
    if (!events->is_pausing)
        deferred_schedule(events->send);
}

static void dismiss_all(Events *events, const char *reason)
{
    EACH_SUBSCRIBER (subscriber, events)
        subscriber_dismiss(subscriber, reason);
    events->first_unannounced = NULL;
}

static void on_restoring(void *events)
{
    dismiss_all(events, "the state was restored from a snapshot");
}

Events *events_start(uv_loop_t *loop, State *state, const ServerConfig *config)
{
    if (!config->enable_event_broker)
        return NULL;
    Events *events = NEW(Events);
    events->log = (EventLog){state, .added = on_batch, .restoring = on_restoring, .context = events};
    events->buffer_size = (size_t)MIN(config->event_buffer_size, INT32_MAX);
    events->send = deferred_new(loop, send_due, events);
    events->pause = alarm_new(loop, end_pause, events);
    events->heartbeat = alarm_new(loop, send_heartbeats, events);
    event_log_start(&events->log);
    return events;
}

void events_stop(Events *events)
{
    if (!events)
        return;
    dismiss_all(events, "the server is stopping");
    event_log_stop(&events->log);
    deferred_free(events->send);
    alarm_free(events->pause);
    alarm_free(events->heartbeat);
    free(events);
}

/* TOPIC or TOPIC:KEY, where either may be "*". */
static Error *add_wish(Subscriber *subscriber, const char *text)
{
    const char *colon = strchrnul(text, ':');
    AUTO_FREE char *name = xmemdup(text, (size_t)(colon - text));
    int topic = text_equal(name, "*") ? -1 : TOPIC_COUNT;
    bool known = topic < 0;
    for (int at = 0; at < TOPIC_COUNT; at++)
        if (text_equal(name, topic_names[at]))
            topic = at;
    for (size_t at = 0; at < COUNT_OF(silent_topics); at++)
        known |= text_equal(name, silent_topics[at]);
    if (topic == TOPIC_COUNT && !known)
        return error_new(
            ERROR_INVALID,
            "there is no topic \"%s\"; there are Job, Allocation, Evaluation, Deployment, Node, NodePool and Service",
            name);
    bool anywhere = topic == TOPIC_NODE_POOL || text_equal(subscriber->namespace_name, "*");
    if (topic >= 0 && topic < TOPIC_COUNT)
        TRY(rights_demand(subscriber->rights, permission_for(topic), anywhere ? NULL : subscriber->namespace_name,
                          NULL));
    if (subscriber->wishes.count == MAX_TOPICS)
        return error_new(ERROR_INVALID, "a subscriber may name at most %d topics", MAX_TOPICS);
    vec_push(&subscriber->wishes, (Wish){topic, *colon && !text_equal(colon + 1, "*") ? xstrdup(colon + 1) : NULL});
    return NULL;
}

static Error *subscribe(Request *request)
{
    Events *events = request->events;
    if (!events)
        return error_new(ERROR_UNSUPPORTED, "the event stream is off: server.enable_event_broker is false");
    if (exchange_is_gone(request->exchange))
        return error_new(ERROR_CANCELED, "the subscriber has left");
    Subscriber *subscriber = NEW(Subscriber);
    *subscriber = (Subscriber){.events = events, .namespace_name = xstrdup(request->namespace_name)};
    subscriber->rights = record_ref(request->rights);
    subscriber->auth = request->auth;
    Error *error = request_int(request, "index", &subscriber->from_index);
    const char *topic;
    for (size_t nth = 0; !error && (topic = exchange_query_nth(request->exchange, "topic", nth)); nth++)
        error = add_wish(subscriber, topic);
    if (error) {
        subscriber_free(subscriber);
        return error;
    }
    static const ExchangeWatcher watcher = {.gone = subscriber_drop, .writable = make_due, .fill = fill};
    subscriber->exchange = request_take(request);
    exchange_watch(subscriber->exchange, &watcher, subscriber);
    exchange_begin(subscriber->exchange, 200, "application/json");
    if (!events->subscribers.count)
        alarm_set(events->heartbeat, HEARTBEAT_MS);
    list_append(&events->subscribers, &subscriber->link);
    Batch *oldest = batch_of(events->log.batches.first);
    if (subscriber->from_index <= 0)
        subscriber->from_index = request->state->index + 1;
    else if (oldest != events->first_unannounced)
        move_to(subscriber, oldest);
    make_due(subscriber);
    return NULL;
}

const Route event_routes[] = {
    {"GET", "/v1/event/stream", ON_SERVER, "read-job|node:read|node_pool:read", ABOUT_NAMESPACE, subscribe},
    {0},
};
