/* Turns the state's changes into events, and events into JSON. */
#include "api/events/event_log.h"

#include "api/request/views.h"
#include "model/record/record_json.h"
#include "state/registry.h"

/* Subscribers take turns, so most are near each other. One that is further behind has its events encoded again. */
enum {
    MOST_TEXT_BYTES = 16 << 20
};

const char *const topic_names[TOPIC_COUNT] = {"Job",      "Allocation", "Evaluation", "Node",
                                              "NodePool", "Service",    "Deployment", "HostVolume"};

static void find_names(const Event *event, EventText *names)
{
    const Job *job = event->row;
    const Alloc *alloc = event->row;
    const Eval *eval = event->row;
    const Registration *instance = event->row;
    const Deployment *deployment = event->row;
    const Volume *volume = event->row;
    const char *id = names->id.text;
    if (event->topic == TOPIC_JOB)
        *names = (EventText){.key = job->id, .namespace_name = job->namespace_name};
    else if (event->topic == TOPIC_ALLOCATION)
        *names = (EventText){id_format(alloc->id), id, alloc->job->namespace_name, .job_id = alloc->job->id};
    else if (event->topic == TOPIC_EVALUATION)
        *names = (EventText){id_format(eval->id), id, eval->namespace_name, .job_id = eval->job_id};
    else if (event->topic == TOPIC_SERVICE)
        *names = (EventText){.key = instance->id, instance->namespace_name, instance->job_id, instance->name};
    else if (event->topic == TOPIC_DEPLOYMENT)
        *names = (EventText){id_format(deployment->id), id, deployment->namespace_name, .job_id = deployment->job_id};
    else if (event->topic == TOPIC_HOST_VOLUME)
        *names = (EventText){id_format(volume->id), id, volume->namespace_name, .service_name = volume->name};
    else if (event->topic == TOPIC_NODE)
        *names = (EventText){.id = id_format(((const Node *)event->row)->id), .key = id};
    else
        *names = (EventText){.key = ((const NodePool *)event->row)->name};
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
    } else if (event->topic == TOPIC_HOST_VOLUME) {
        Volume view = volume_view(state, event->row);
        record_write_json(json, &view);
    } else {
        record_write_json(json, event->row);
    }
}

static void write_event(JsonWriter *json, const State *state, const Event *event, const EventText *names, int64_t index)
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
    json_write_key(json, event->topic == TOPIC_HOST_VOLUME ? "Volume" : topic_names[event->topic]);
    write_row(json, state, event);
    json_end_object(json);
    json_end_object(json);
}

static void drop_texts(EventLog *log, Batch *batch)
{
    for (size_t at = 0; batch->texts && at < batch->events.count; at++)
        buf_free(&batch->texts[at].json);
    free(TAKE(batch->texts));
    link_remove(&batch->text_link);
    log->text_bytes -= batch->text_bytes;
    batch->text_bytes = 0;
}

void event_log_drop_texts(EventLog *log)
{
    while (log->with_texts.first)
        drop_texts(log, CONTAINER_OF(log->with_texts.first, Batch, text_link));
}

static void count_text(EventLog *log, Batch *batch, size_t bytes)
{
    batch->text_bytes += bytes;
    log->text_bytes += bytes;
    list_append(&log->with_texts, &batch->text_link);
    while (log->text_bytes > MOST_TEXT_BYTES && log->with_texts.count > 1)
        drop_texts(log, CONTAINER_OF(log->with_texts.first, Batch, text_link));
}

const EventText *event_log_names(EventLog *log, Batch *batch, size_t position)
{
    if (!batch->texts) {
        batch->texts = xcalloc(batch->events.count, sizeof *batch->texts);
        VEC_EACH (event, &batch->events)
            find_names(&event, &batch->texts[event_at]);
        count_text(log, batch, batch->events.count * sizeof *batch->texts);
    }
    return &batch->texts[position];
}

const Buf *event_log_json(EventLog *log, Batch *batch, size_t position)
{
    const EventText *names = event_log_names(log, batch, position);
    Buf *json = &batch->texts[position].json;
    if (!json->size) {
        write_event(&(JsonWriter){.out = json}, log->state, &batch->events.items[position], names, batch->index);
        count_text(log, batch, json->capacity);
    }
    return json;
}

void event_log_drop(EventLog *log, Batch *batch)
{
    assert(!batch->readers);
    drop_texts(log, batch);
    link_remove(&batch->link);
    log->held_events -= batch->events.count;
    VEC_EACH (event, &batch->events)
        record_unref(event.row);
    vec_free(&batch->events);
    free(batch);
}

static void add_event(EventLog *log, Topic topic, const char *type, const void *row)
{
    if (!log->open)
        log->open = NEW(Batch);
    vec_push(&log->open->events, (Event){type, record_ref(row), (uint8_t)topic, JOB_DEAD});
    log->held_events++;
}

static void job_changed(EventLog *log, const Job *before, const Job *after)
{
    if (before != after)
        add_event(log, TOPIC_JOB,
                  after && !(after->stop && before && !before->stop) ? "JobRegistered" : "JobDeregistered",
                  after ? after : before);
}

static void node_changed(EventLog *log, const Node *before, const Node *after)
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
    add_event(log, TOPIC_NODE, type, after ? after : before);
}

static void service_changed(void *log, const Registration *instance, bool gone)
{
    add_event(log, TOPIC_SERVICE, gone ? "ServiceDeregistration" : "ServiceRegistration", instance);
}

static const char *deployment_event(const Deployment *before, const Deployment *after)
{
    if (!before || before->status != after->status)
        return before ? "DeploymentStatusUpdate" : "PlanResult";
    return before->decided_index != after->decided_index ? "DeploymentPromotion" : "DeploymentAllocHealth";
}

static void changed(void *context, const Change *change)
{
    EventLog *log = context;
    const void *before = change->before, *after = change->after;
    log->planned = change->planned;
    if (change->job)
        hash_put(&log->touched, &change->job, sizeof change->job, change->job);
    if (change->table == TABLE_ALLOCS)
        registry_diff(change, service_changed, log);
    /* That a finished allocation or evaluation was collected is no news. */
    if (change->table == TABLE_JOBS)
        job_changed(log, job_row_job(before), job_row_job(after));
    else if (change->table == TABLE_ALLOCS && after)
        add_event(log, TOPIC_ALLOCATION, change->planned ? "PlanResult" : "AllocationUpdated", after);
    else if (change->table == TABLE_EVALS && after)
        add_event(log, TOPIC_EVALUATION, "EvaluationUpdated", after);
    else if (change->table == TABLE_DEPLOYMENTS && after)
        add_event(log, TOPIC_DEPLOYMENT, deployment_event(before, after), after);
    else if (change->table == TABLE_NODES)
        node_changed(log, before, after);
    else if (change->table == TABLE_VOLUMES)
        add_event(log, TOPIC_HOST_VOLUME, after ? "HostVolumeRegistered" : "HostVolumeDeleted", after ? after : before);
    else if (change->table == TABLE_POOLS)
        add_event(log, TOPIC_NODE_POOL, after ? "NodePoolUpserted" : "NodePoolDeleted", after ? after : before);
}

/* Returns whether the status differs from the one noted before. */
static bool note_status(EventLog *log, JobEntry *entry)
{
    void *name = entry->row && entry->status != JOB_DEAD ? (void *)job_status_names[entry->status] : NULL;
    return name != (name ? hash_put(&log->statuses, &entry, sizeof entry, name)
                         : hash_remove(&log->statuses, &entry, sizeof entry));
}

static void settle_jobs(EventLog *log)
{
    for (size_t at = 0; log->open && at < log->open->events.count; at++) {
        Event *event = &log->open->events.items[at];
        const Job *job = event->row;
        JobEntry *entry = event->topic == TOPIC_JOB ? state_job_entry(log->state, job->namespace_name, job->id) : NULL;
        if (entry && entry->row) {
            event->job_status = entry->status;
            note_status(log, entry);
        }
    }
    HASH_EACH (slot, &log->touched) {
        JobEntry *entry = slot->value;
        if (!note_status(log, entry) || !entry->row)
            continue;
        add_event(log, TOPIC_JOB, log->planned ? "PlanResult" : "AllocationUpdated", job_entry_job(entry));
        vec_last(&log->open->events).job_status = entry->status;
    }
    hash_free(&log->touched);
}

static void applied(void *context, unsigned tables)
{
    (void)tables;
    EventLog *log = context;
    settle_jobs(log);
    Batch *batch = TAKE(log->open);
    if (!batch)
        return;
    batch->index = log->state->index;
    list_append(&log->batches, &batch->link);
    log->added(log->context);
}

static void job_leaving(void *context, JobEntry *entry)
{
    EventLog *log = context;
    hash_remove(&log->touched, &entry, sizeof entry);
    hash_remove(&log->statuses, &entry, sizeof entry);
}

static void drop_all(EventLog *log)
{
    while (log->batches.first)
        event_log_drop(log, batch_of(log->batches.first));
    hash_free(&log->statuses);
}

static void note_statuses(EventLog *log)
{
    TREE_EACH (JobEntry, entry, &log->state->job_entries)
        note_status(log, entry);
}

static void restored(void *context)
{
    EventLog *log = context;
    log->restoring(log->context);
    drop_all(log);
    note_statuses(log);
}

void event_log_start(EventLog *log)
{
    static const StateObserver observer = {changed, job_leaving, applied, .restored = restored};
    note_statuses(log);
    state_observe(log->state, &observer, log);
}

void event_log_stop(EventLog *log)
{
    state_forget_observer(log->state, log);
    drop_all(log);
}
