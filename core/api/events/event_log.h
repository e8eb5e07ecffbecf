/* The events of recent commands. Each command's changes are one batch, which holds references to the rows as they then
 * were, so nothing is encoded unless someone reads it; and then once, for all readers. */
#pragma once

#include "base/data/list.h"
#include "base/loop/alarm.h"
#include "state/state.h"

typedef enum {
    TOPIC_JOB,
    TOPIC_ALLOCATION,
    TOPIC_EVALUATION,
    TOPIC_NODE,
    TOPIC_NODE_POOL,
    TOPIC_SERVICE,
    TOPIC_DEPLOYMENT,
    TOPIC_HOST_VOLUME,
    TOPIC_COUNT,
} Topic;

extern const char *const topic_names[TOPIC_COUNT];

typedef struct {
    const char *type;
    const void *row;
    uint8_t topic, job_status;
} Event;

/* What an event is found by, and sent as. */
typedef struct {
    IdText id;
    const char *key, *namespace_name, *job_id, *service_name;
    Buf json; /* see event_log_json */
} EventText;

typedef struct {
    Link link;
    int64_t index;
    VEC(Event) events;
    size_t readers; /* subscribers that go on from here */

    EventText *texts; /* one for each event, or NULL */
    size_t text_bytes;
    Link text_link;
} Batch;

typedef struct {
    State *state;
    List batches; /* oldest first */
    size_t held_events;
    /* Both are given `context`. After `added`, the batch is the last. After `restoring`, all are dropped. */
    Callback *added, *restoring;
    void *context;

    /* The rest is private. */
    Batch *open; /* of the command being applied */
    bool planned;
    /* A job's status follows from its allocations, so it is compared once a command is over. Both are keyed by the
     * entry's address: the jobs that this command touched, and the last status told of each that is not dead. */
    Hash touched, statuses;
    List with_texts; /* batches */
    size_t text_bytes;
} EventLog;

static inline Batch *batch_of(Link *link)
{
    return link ? CONTAINER_OF(link, Batch, link) : NULL;
}

/* `state`, the callbacks and their context are set, and the rest is zero. */
void event_log_start(EventLog *log);
void event_log_stop(EventLog *log);
void event_log_drop(EventLog *log, Batch *batch);

/* What these two give lasts until either is called for another batch, or the texts are dropped. */
const EventText *event_log_names(EventLog *log, Batch *batch, size_t position);
const Buf *event_log_json(EventLog *log, Batch *batch, size_t position);
void event_log_drop_texts(EventLog *log);
