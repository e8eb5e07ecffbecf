/* The commands about nodes, and what they report. */
#include "state/apply.h"

static void put_node(State *state, Node *node, const Node *present)
{
    node->create_index = present ? present->create_index : state->index;
    node->modify_index = state->index;
    node->status_time_s = present && present->status == node->status ? present->status_time_s : state->time_ns / SECOND;
    state_put(state, TABLE_NODES, node);
}

Error *apply_register_node(State *state, Node *node)
{
    const Node *present = state_node(state, node->id);
    if (present && !id_equal(present->secret, node->secret))
        return error_new(ERROR_DENIED, "node %s is registered already, with another secret", ID_TEXT(node->id));
    ensure_pool(state, node->pool, NULL);
    node->status = NODE_READY;
    node->eligibility = present ? present->eligibility : NODE_ELIGIBLE;
    put_node(state, record_ref(node), present);
    return NULL;
}

Error *apply_update_nodes(State *state, const UpdateNodes *command)
{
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

Error *apply_report_allocs(State *state, const ReportAllocs *command)
{
    VEC_EACH (each, &command->reports) {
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
            alloc->status = report->status == CLIENT_LOST ? CLIENT_FAILED : report->status;
            alloc->ended_ns = alloc_has_ended(alloc) ? state->time_ns : 0;
            alloc->ended_index = alloc_has_ended(alloc) ? state->index : 0;
        }
        state_put(state, TABLE_ALLOCS, alloc);
    }
    return NULL;
}
