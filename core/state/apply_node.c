/* The commands about nodes, and what they report. */
#include <inttypes.h>

#include "state/apply.h"
#include "state/history.h"

enum {
    EVENTS_KEPT = 10
};

static void add_event(const State *state, Node *node, const char *subsystem, const char *message)
{
    if (node->events.count == EVENTS_KEPT) {
        record_unref(node->events.items[0]);
        vec_remove(&node->events, 0);
    }
    NodeEvent *event = records_add_new(&node->events, &node_event_type);
    event->subsystem = xstrdup(subsystem);
    event->message = xstrdup(message);
    event->time_ns = state->time_ns;
    event->create_index = state->index;
}

typedef struct {
    const char *id, *problem;
} FailedUnit;
typedef VEC(FailedUnit) FailedUnits;

static FailedUnits failed_units_of(const Node *node)
{
    FailedUnits failed = {0};
    VEC_EACH (device, &node->devices)
        VEC_EACH (id, &device->unit_ids)
            if (device_unit_problem(device, (int64_t)id_at))
                vec_push(&failed, (FailedUnit){text_or_empty(id), device_unit_problem(device, (int64_t)id_at)});
    return failed;
}

/* Names only the first unit that has newly failed, so that a node with many does not lose its other events. */
static void note_device_health(const State *state, Node *node, const Node *present)
{
    AUTO_VEC FailedUnits now = failed_units_of(node), before = failed_units_of(present);
    AUTO_HASH Hash known = {0};
    VEC_EACH (unit, &before)
        hash_put_text(&known, unit.id, node);
    VEC_EACH (unit, &now) {
        if (hash_get_text(&known, unit.id))
            continue;
        AUTO_FREE char *message = xasprintf("The unit %s is unhealthy: %s", unit.id, unit.problem);
        add_event(state, node, "Device", message);
        return;
    }
}

/* Where Nomad has the same event, these are its words, which scripts look for. */
static void note_changes(const State *state, Node *node, const Node *present)
{
    if (node->status != present->status)
        add_event(state, node, "Cluster", node->status == NODE_DOWN ? "Node heartbeat missed" : "Node is back");
    if (node->drain != present->drain)
        add_event(state, node, "Drain",
                  node->drain                                  ? "Node drain strategy set"
                  : node->last_drain->status == DRAIN_COMPLETE ? "Node drain complete"
                                                               : "Node drain disabled");
    else if (node->eligibility != present->eligibility)
        add_event(state, node, "Cluster",
                  node->eligibility == NODE_ELIGIBLE ? "Node marked as eligible for scheduling"
                                                     : "Node marked as ineligible for scheduling");
    VEC_EACH (driver, &node->drivers) {
        const NodeDriver *before = records_find(&present->drivers, driver->name);
        if (!before || before->healthy == driver->healthy)
            continue;
        AUTO_FREE char *message =
            driver->healthy ? xasprintf("%s is healthy", driver->name)
                            : xasprintf("%s is unavailable: %s", driver->name, text_or_empty(driver->description));
        add_event(state, node, "Driver", message);
    }
    note_device_health(state, node, present);
}

static void put_node(State *state, Node *node, const Node *present)
{
    records_free(&node->events);
    if (present) {
        VEC_EACH (event, &present->events)
            vec_push(&node->events, record_ref(event));
        note_changes(state, node, present);
    } else {
        add_event(state, node, "Cluster", "Node registered");
    }
    node->create_index = present ? present->create_index : state->index;
    node->modify_index = state->index;
    bool keeps_status = present && present->status == node->status;
    node->status_time_s = keeps_status ? present->status_time_s : state->time_ns / SECOND;
    node->status_index = keeps_status ? present->status_index : state_has(state, CHANGE_STEADY_TIME) ? state->index : 0;
    state_put(state, TABLE_NODES, node);
}

Error *apply_register_node(State *state, Node *node, Outcome *outcome)
{
    (void)outcome;
    const Node *present = state_node(state, node->id);
    if (present && !id_equal(present->secret, node->secret))
        return error_new(ERROR_DENIED, "node %s is registered already, with another secret", ID_TEXT(node->id));
    ensure_pool(state, node->pool, NULL);
    node->status = NODE_READY;
    node->eligibility = present ? present->eligibility : NODE_ELIGIBLE;
    record_replace(&node->drain, present ? record_ref(present->drain) : NULL);
    record_replace(&node->last_drain, present ? record_ref(present->last_drain) : NULL);
    node_offer_volumes(state, node);
    put_node(state, record_ref(node), present);
    return NULL;
}

Error *apply_update_nodes(State *state, UpdateNodes *command, Outcome *outcome)
{
    (void)outcome;
    VEC_EACH (id, &command->node_ids) {
        const Node *node = command->action == NODES_ELIGIBLE ? state_node(state, id) : NULL;
        if (node && node->drain)
            return error_new(ERROR_INVALID, "node %s is being drained; `orch node drain -disable` ends that",
                             node->name);
    }
    if (id_is_set(command->shut_out)) {
        Cluster *cluster = record_clone(state_cluster(state));
        vec_push(&cluster->shut_out, command->shut_out);
        vec_sort(&cluster->shut_out, compare_id_items);
        state_put(state, TABLE_CLUSTER, cluster);
    }
    VEC_EACH (id, &command->node_ids) {
        const Node *present = state_node(state, id);
        if (!present)
            continue;
        if (command->action == NODES_PURGED) {
            state_remove(state, TABLE_NODES, present);
            continue;
        }
        AUTO_RECORD Node *node = record_clone(present);
        if (command->action == NODES_READY || command->action == NODES_DOWN)
            node->status = command->action == NODES_READY ? NODE_READY : NODE_DOWN;
        else
            node->eligibility = command->action == NODES_ELIGIBLE ? NODE_ELIGIBLE : NODE_INELIGIBLE;
        if (node->status != present->status || node->eligibility != present->eligibility)
            put_node(state, TAKE(node), present);
    }
    return NULL;
}

/* `node` is a clone. */
static void end_drain(const State *state, Node *node, DrainStatus status)
{
    record_replace(&node->drain, NULL);
    record_replace(&node->last_drain, record_clone(node->last_drain));
    node->last_drain->status = (uint8_t)status;
    node->last_drain->updated_ns = state->time_ns;
}

void finish_drain(State *state, Id node_id)
{
    const NodeEntry *entry = state_node_entry(state, node_id);
    const Drain *drain = entry && entry->node ? entry->node->drain : NULL;
    if (!drain || entry->unended_other || (entry->unended_system && !drain->ignore_system))
        return;
    Node *node = record_clone(entry->node);
    end_drain(state, node, DRAIN_COMPLETE);
    put_node(state, node, entry->node);
}

Error *drain_node_check(const DrainNode *command, const Node *node)
{
    if (!command->modify_index || command->modify_index == node->modify_index)
        return NULL;
    return error_new(ERROR_CONFLICT, "node %s has changed: it is at index %" PRId64 ", not %" PRId64, node->name,
                     node->modify_index, command->modify_index);
}

Error *apply_drain_node(State *state, DrainNode *command, Outcome *outcome)
{
    (void)outcome;
    const Node *present = state_node(state, command->node_id);
    if (!present)
        return error_new(ERROR_NOT_FOUND, "node not found: there is no node %s", ID_TEXT(command->node_id));
    TRY(drain_node_check(command, present));
    Node *node = record_clone(present);
    Drain *drain = command->drain;
    if (drain) {
        drain->started_ns = present->drain ? present->drain->started_ns : state->time_ns;
        drain->force_at_ns =
            drain->deadline_ns ? saturating_add(state_steady_ns(state), MAX(drain->deadline_ns, 0)) : 0;
        drain->clock_offset_ns = state_clock_offset_ns(state);
        record_replace(&node->drain, record_ref(drain));
        record_replace(&node->last_drain,
                       present->drain ? record_clone(present->last_drain) : record_new(&drain_note_type));
        node->last_drain->started_ns = drain->started_ns;
        node->last_drain->updated_ns = state->time_ns;
        node->eligibility = NODE_INELIGIBLE;
    } else {
        if (present->drain)
            end_drain(state, node, DRAIN_CANCELED);
        node->eligibility = command->mark_eligible ? NODE_ELIGIBLE : present->eligibility;
    }
    if (drain || present->drain)
        string_map_merge(&node->last_drain->meta, &command->meta);
    put_node(state, node, present);
    finish_drain(state, command->node_id);
    return NULL;
}

static ClientStatus reported_status(const State *state, const Alloc *alloc, const AllocReport *report)
{
    if (report->status < CLIENT_COMPLETE) {
        const Node *node = alloc->status == CLIENT_UNKNOWN ? state_node(state, alloc->node_id) : NULL;
        return node && node->status == NODE_DOWN ? CLIENT_UNKNOWN : MIN(report->status, CLIENT_RUNNING);
    }
    return report->status == CLIENT_LOST || alloc_history(alloc)->cut_short ? CLIENT_FAILED : report->status;
}

static Health reported_health(const Alloc *alloc, const AllocReport *report)
{
    if (report->health != HEALTH_UNDECIDED && report->health_revision == alloc->job_revision)
        return report->health;
    return alloc->deployed && alloc->desired == DESIRED_RUN && alloc_has_ended(alloc) ? HEALTH_BAD : HEALTH_UNDECIDED;
}

/* Each deployment is written once, however many of its allocations report. */
static void count_report(const State *state, Hash *by_revision, Deployments *in_order, const Alloc *before,
                         const Alloc *after)
{
    Deployment *known = hash_get(by_revision, &after->job_revision, sizeof after->job_revision), *edited = known;
    deployment_count(state, &edited, before, after);
    if (edited == known)
        return;
    hash_put(by_revision, &after->job_revision, sizeof after->job_revision, edited);
    vec_push(in_order, edited);
}

static uint64_t reported_prefix(const void *item)
{
    return id_sort_key(((const NodeReport *)item)->report->alloc_id);
}

Error *apply_report_allocs(State *state, ReportAllocs *command, Outcome *outcome)
{
    (void)outcome;
    AUTO_HASH Hash counted = {0};
    AUTO_VEC Deployments in_order = {0};
    VEC_EACH (each, &command->reports) {
        tree_warm(&state->tables[TABLE_ALLOCS], &command->reports, each_at, reported_prefix);
        AllocReport *report = each->report;
        const Alloc *present = state_alloc(state, report->alloc_id);
        if (!present || !id_equal(present->node_id, each->node_id) ||
            (present->report && report->sequence <= present->report->sequence))
            continue;
        Alloc *alloc = record_clone(present);
        record_replace(&alloc->report, record_ref(report));
        alloc->modify_index = state->index;
        alloc->modify_time_ns = state->time_ns;
        /* An end is final: its room and its work may have gone to others. */
        if (!alloc_has_ended(present)) {
            alloc->status = (uint8_t)reported_status(state, present, report);
            if (alloc->health == HEALTH_UNDECIDED)
                alloc->health = (uint8_t)reported_health(alloc, report);
            alloc->ended_ns = alloc_has_ended(alloc) ? state_steady_ns(state) : 0;
            alloc->ended_index = alloc_has_ended(alloc) ? state->index : 0;
            if (alloc_has_ended(alloc))
                history_add(state, alloc);
        }
        count_report(state, &counted, &in_order, present, alloc);
        bool makes_way =
            alloc_has_ended(alloc) && (id_is_set(alloc_history(alloc)->next) || alloc_history(alloc)->yields_quota);
        state_put(state, TABLE_ALLOCS, alloc);
        if (makes_way)
            release_successor(state, report->alloc_id);
        if (report->status >= CLIENT_COMPLETE)
            finish_drain(state, each->node_id);
    }
    VEC_EACH (deployment, &in_order)
        put_deployment(state, deployment);
    return NULL;
}
