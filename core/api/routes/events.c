/* The event stream. Each command's changes are one batch, which holds references to the rows as they then were, so
 * nothing is encoded unless someone reads it. Each subscriber walks the list of batches at its own pace. */
#include "api/routes/events.h"

#include "api/request/route.h"
#include "api/request/views.h"
#include "base/loop/alarm.h"
#include "state/registry.h"

enum {
    HEARTBEAT_MS = 10000,
    /* Past the configured buffer, batches are kept for a slow subscriber until this many events are held. */
    MAX_BACKLOG_EVENTS = 100000,
    MAX_TOPICS = 100,
};

typedef enum {
    TOPIC_JOB,
    TOPIC_ALLOCATION,
    TOPIC_EVALUATION,
    TOPIC_NODE,
    TOPIC_NODE_POOL,
    TOPIC_SERVICE,
    TOPIC_DEPLOYMENT,
    TOPIC_COUNT,
} Topic;

static const char *const topic_names[] = {"Job",      "Allocation", "Evaluation", "Node",
                                          "NodePool", "Service",    "Deployment"};
/* Nomad has these too. A subscriber may ask for them, as many tools always do, and nothing comes. */
static const char *const silent_topics[] = {"ACLToken",  "ACLPolicy", "ACLRole",    "ACLAuthMethod", "ACLBindingRule",
                                            "CSIVolume", "CSIPlugin", "HostVolume", "Operator"};

typedef struct {
    const char *type;
    const void *row;
    uint8_t topic, job_status;
} Event;

typedef struct {
    Link link;
    int64_t index;
    VEC(Event) events;
    size_t readers; /* subscribers that go on from here */
} Batch;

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
    VEC(Wish) wishes;
    int64_t from_index;
    Batch *next; /* NULL if it has seen all */
} Subscriber;

struct Events {
    State *state;
    size_t buffer_size, held_events;
    List batches, subscribers;
    Batch *open; /* of the command being applied */
    bool planned;
    /* A job's status follows from its allocations, so it is compared once a command is over. Both are keyed by the
     * entry's address: the jobs that this command touched, and the last status told of each that is not dead. */
    Hash touched, statuses;
    Deferred *flush;
    Alarm *heartbeat;
};

static Batch *batch_of(Link *link)
{
    return link ? CONTAINER_OF(link, Batch, link) : NULL;
}

static void batch_free(Events *events, Batch *batch)
{
    link_remove(&batch->link);
    events->held_events -= batch->events.count;
    VEC_EACH (event, &batch->events)
        record_unref(event.row);
    vec_free(&batch->events);
    free(batch);
}

static void move_to(Subscriber *subscriber, Batch *batch)
{
    if (subscriber->next)
        subscriber->next->readers--;
    if ((subscriber->next = batch))
        batch->readers++;
}

static void subscriber_free(Subscriber *subscriber)
{
    move_to(subscriber, NULL);
    link_remove(&subscriber->link);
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
    AUTO_FREE char *line = xasprintf("{\"Error\":\"%s\"}\n", reason);
    exchange_write(subscriber->exchange, line, strlen(line));
    subscriber_drop(subscriber);
}

#define EACH_SUBSCRIBER(subscriber, events)                                                                            \
    for (Subscriber *subscriber = (Subscriber *)(events)->subscribers.first, *following;                               \
         subscriber && (following = (Subscriber *)subscriber->link.next, true); subscriber = following)

/* What an event is found by. */
typedef struct {
    IdText id;
    const char *key, *namespace_name, *job_id, *service_name;
} Names;

static void find_names(const Event *event, Names *names)
{
    const Job *job = event->row;
    const Alloc *alloc = event->row;
    const Eval *eval = event->row;
    const Registration *instance = event->row;
    const Deployment *deployment = event->row;
    const char *id = names->id.text;
    if (event->topic == TOPIC_JOB)
        *names = (Names){.key = job->id, .namespace_name = job->namespace_name};
    else if (event->topic == TOPIC_ALLOCATION)
        *names = (Names){id_format(alloc->id), id, alloc->job->namespace_name, .job_id = alloc->job->id};
    else if (event->topic == TOPIC_EVALUATION)
        *names = (Names){id_format(eval->id), id, eval->namespace_name, .job_id = eval->job_id};
    else if (event->topic == TOPIC_SERVICE)
        *names = (Names){.key = instance->id, instance->namespace_name, instance->job_id, instance->name};
    else if (event->topic == TOPIC_DEPLOYMENT)
        *names = (Names){id_format(deployment->id), id, deployment->namespace_name, .job_id = deployment->job_id};
    else if (event->topic == TOPIC_NODE)
        *names = (Names){.id = id_format(((const Node *)event->row)->id), .key = id};
    else
        *names = (Names){.key = ((const NodePool *)event->row)->name};
}

static const char *permission_for(int topic)
{
    return topic == TOPIC_NODE ? "node:read" : topic == TOPIC_NODE_POOL ? "node_pool:read" : "read-job";
}

static bool is_wanted(const Subscriber *subscriber, const Event *event, const Names *names)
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

static void write_row(JsonWriter *json, const State *state, const Event *event)
{
    if (event->topic == TOPIC_JOB) {
        JobView view = job_view(NULL, event->row);
        view.job.status = event->job_status;
        record_write_json(json, &view);
    } else if (event->topic == TOPIC_ALLOCATION) {
        AllocView view = alloc_view(state, event->row);
        /* As in Nomad, without the whole job that every other allocation of it would repeat. */
        json_begin_object(json);
        TYPE_EACH_FIELD (field, &alloc_view_type)
            if (!text_equal(field->json, "Job"))
                record_write_members(json, &(Type){.fields = field, .field_count = 1}, &view);
        json_end_object(json);
    } else if (event->topic == TOPIC_NODE) {
        NodeView view = node_view(state, event->row);
        record_write_json(json, &view);
    } else {
        record_write_json(json, event->row);
    }
}

static void write_event(JsonWriter *json, const State *state, const Event *event, const Names *names, int64_t index)
{
    json_begin_object(json);
    json_put_string(json, "Topic", topic_names[event->topic]);
    json_put_string(json, "Type", event->type);
    json_put_string(json, "Key", names->key);
    json_put_string(json, "Namespace", names->namespace_name);
    json_put_array(json, "FilterKeys");
    if (names->job_id)
        json_write_string(json, names->job_id);
    if (names->service_name)
        json_write_string(json, names->service_name);
    json_end_array(json);
    json_put_int(json, "Index", index);
    json_put_object(json, "Payload");
    json_write_key(json, topic_names[event->topic]);
    write_row(json, state, event);
    json_end_object(json);
    json_end_object(json);
}

static void send_batch(Subscriber *subscriber, const Batch *batch)
{
    AUTO_BUF Buf line = {0};
    JsonWriter json = {.out = &line};
    VEC_EACH (event, &batch->events) {
        Names names;
        find_names(&event, &names);
        if (!is_wanted(subscriber, &event, &names) || !rights_permit(subscriber->rights, permission_for(event.topic),
                                                                     text_or(names.namespace_name, names.key), NULL))
            continue;
        if (!line.size) {
            json_begin_object(&json);
            json_put_int(&json, "Index", batch->index);
            json_put_array(&json, "Events");
        }
        write_event(&json, subscriber->events->state, &event, &names, batch->index);
    }
    if (!line.size)
        return;
    json_end_array(&json);
    json_end_object(&json);
    buf_add_char(&line, '\n');
    exchange_write(subscriber->exchange, line.data, line.size);
}

static void send_more(void *context)
{
    Subscriber *subscriber = context;
    while (subscriber->next && !exchange_congested(subscriber->exchange)) {
        if (subscriber->next->index >= subscriber->from_index)
            send_batch(subscriber, subscriber->next);
        move_to(subscriber, batch_of(subscriber->next->link.next));
    }
}

static void trim(Events *events)
{
    while (events->batches.count > events->buffer_size) {
        Batch *oldest = batch_of(events->batches.first);
        if (oldest->readers && events->held_events <= MAX_BACKLOG_EVENTS)
            return;
        EACH_SUBSCRIBER (subscriber, events)
            if (subscriber->next == oldest)
                subscriber_dismiss(subscriber, "the subscriber has fallen too far behind");
        batch_free(events, oldest);
    }
}

static void flush(void *context)
{
    Events *events = context;
    EACH_SUBSCRIBER (subscriber, events)
        send_more(subscriber);
    trim(events);
}

static void send_heartbeats(void *context)
{
    Events *events = context;
    EACH_SUBSCRIBER (subscriber, events)
        if (!exchange_congested(subscriber->exchange))
            exchange_write(subscriber->exchange, "{}\n", 3);
    if (events->subscribers.count)
        alarm_set(events->heartbeat, HEARTBEAT_MS);
}

static void add_event(Events *events, Topic topic, const char *type, const void *row)
{
    if (!events->open)
        events->open = NEW(Batch);
    vec_push(&events->open->events, (Event){type, record_ref(row), (uint8_t)topic, JOB_DEAD});
    events->held_events++;
}

static void job_changed(Events *events, const Job *before, const Job *after)
{
    if (before != after)
        add_event(events, TOPIC_JOB,
                  after && !(after->stop && before && !before->stop) ? "JobRegistered" : "JobDeregistered",
                  after ? after : before);
}

static void node_changed(Events *events, const Node *before, const Node *after)
{
    const char *type = "NodeRegistration";
    if (!after)
        type = "NodeDeregistration";
    else if (before && before->drain != after->drain)
        type = "NodeDrain";
    else if (before && before->eligibility != after->eligibility)
        type = "NodeEligibility";
    else if (before && before->status != after->status)
        type = "NodeStreamEvent";
    add_event(events, TOPIC_NODE, type, after ? after : before);
}

static void service_changed(void *events, const Registration *instance, bool gone)
{
    add_event(events, TOPIC_SERVICE, gone ? "ServiceDeregistration" : "ServiceRegistration", instance);
}

static const char *deployment_event(const Deployment *before, const Deployment *after)
{
    if (!before || before->status != after->status)
        return before ? "DeploymentStatusUpdate" : "PlanResult";
    return before->decided_index != after->decided_index ? "DeploymentPromotion" : "DeploymentAllocHealth";
}

static void changed(void *context, const Change *change)
{
    Events *events = context;
    const void *before = change->before, *after = change->after;
    events->planned = change->planned;
    if (change->job)
        hash_put(&events->touched, &change->job, sizeof change->job, change->job);
    if (change->table == TABLE_ALLOCS)
        registry_diff(change, service_changed, events);
    /* That a finished allocation or evaluation was collected is no news. */
    if (change->table == TABLE_JOBS)
        job_changed(events, job_row_job(before), job_row_job(after));
    else if (change->table == TABLE_ALLOCS && after)
        add_event(events, TOPIC_ALLOCATION, change->planned ? "PlanResult" : "AllocationUpdated", after);
    else if (change->table == TABLE_EVALS && after)
        add_event(events, TOPIC_EVALUATION, "EvaluationUpdated", after);
    else if (change->table == TABLE_DEPLOYMENTS && after)
        add_event(events, TOPIC_DEPLOYMENT, deployment_event(before, after), after);
    else if (change->table == TABLE_NODES)
        node_changed(events, before, after);
    else if (change->table == TABLE_POOLS)
        add_event(events, TOPIC_NODE_POOL, after ? "NodePoolUpserted" : "NodePoolDeleted", after ? after : before);
}

/* Returns whether the status differs from the one noted before. */
static bool note_status(Events *events, JobEntry *entry)
{
    void *name = entry->row && entry->status != JOB_DEAD ? (void *)job_status_names[entry->status] : NULL;
    return name != (name ? hash_put(&events->statuses, &entry, sizeof entry, name)
                         : hash_remove(&events->statuses, &entry, sizeof entry));
}

static void settle_jobs(Events *events)
{
    for (size_t at = 0; events->open && at < events->open->events.count; at++) {
        Event *event = &events->open->events.items[at];
        const Job *job = event->row;
        JobEntry *entry =
            event->topic == TOPIC_JOB ? state_job_entry(events->state, job->namespace_name, job->id) : NULL;
        if (entry && entry->row) {
            event->job_status = entry->status;
            note_status(events, entry);
        }
    }
    HASH_EACH (slot, &events->touched) {
        JobEntry *entry = slot->value;
        if (!note_status(events, entry) || !entry->row)
            continue;
        add_event(events, TOPIC_JOB, events->planned ? "PlanResult" : "AllocationUpdated", job_entry_job(entry));
        vec_last(&events->open->events).job_status = entry->status;
    }
    hash_free(&events->touched);
}

static void applied(void *context, unsigned tables)
{
    (void)tables;
    Events *events = context;
    settle_jobs(events);
    Batch *batch = TAKE(events->open);
    if (!batch)
        return;
    batch->index = events->state->index;
    list_append(&events->batches, &batch->link);
    EACH_SUBSCRIBER (subscriber, events)
        if (!subscriber->next)
            move_to(subscriber, batch);
    if (events->subscribers.count)
        deferred_schedule(events->flush);
    else
        trim(events);
}

static void job_leaving(void *context, JobEntry *entry)
{
    Events *events = context;
    hash_remove(&events->touched, &entry, sizeof entry);
    hash_remove(&events->statuses, &entry, sizeof entry);
}

static void forget_all(Events *events, const char *reason)
{
    EACH_SUBSCRIBER (subscriber, events)
        subscriber_dismiss(subscriber, reason);
    while (events->batches.first)
        batch_free(events, batch_of(events->batches.first));
    hash_free(&events->statuses);
}

static void restored(void *context)
{
    Events *events = context;
    forget_all(events, "the state was restored from a snapshot");
    TREE_EACH (JobEntry, entry, &events->state->job_entries)
        note_status(events, entry);
}

Events *events_start(uv_loop_t *loop, State *state, const ServerConfig *config)
{
    static const StateObserver observer = {changed, job_leaving, applied, .restored = restored};
    if (!config->enable_event_broker)
        return NULL;
    Events *events = NEW(Events);
    events->state = state;
    events->buffer_size = (size_t)MIN(config->event_buffer_size, INT32_MAX);
    events->flush = deferred_new(loop, flush, events);
    events->heartbeat = alarm_new(loop, send_heartbeats, events);
    restored(events);
    state_observe(state, &observer, events);
    return events;
}

void events_stop(Events *events)
{
    if (!events)
        return;
    state_forget_observer(events->state, events);
    forget_all(events, "the server is stopping");
    deferred_free(events->flush);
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
    Error *error = request_int(request, "index", &subscriber->from_index);
    const char *topic;
    for (size_t nth = 0; !error && (topic = exchange_query_nth(request->exchange, "topic", nth)); nth++)
        error = add_wish(subscriber, topic);
    if (error) {
        subscriber_free(subscriber);
        return error;
    }
    static const ExchangeWatcher watcher = {.gone = subscriber_drop, .writable = send_more};
    subscriber->exchange = request_take(request);
    exchange_watch(subscriber->exchange, &watcher, subscriber);
    exchange_begin(subscriber->exchange, 200, "application/json");
    if (!events->subscribers.count)
        alarm_set(events->heartbeat, HEARTBEAT_MS);
    list_append(&events->subscribers, &subscriber->link);
    if (subscriber->from_index > 0)
        move_to(subscriber, batch_of(events->batches.first));
    send_more(subscriber);
    return NULL;
}

const Route event_routes[] = {
    {"GET", "/v1/event/stream", ON_SERVER, "read-job|node:read|node_pool:read", ABOUT_NAMESPACE, subscribe},
    {0},
};
