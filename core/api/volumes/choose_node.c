/* Chooses the node of a new volume, and says why none will do. */
#include <inttypes.h>

#include "api/volumes/volumes.h"
#include "model/fit/needs.h"

typedef struct {
    const State *state;
    const Volume *volume;
    const Namespace *space;
    Needs needs; /* its constraints */
    char *plugin_attribute;
} Search;

/* What is said of the nodes that will not do, after "it" or a count. NULL if this one will. */
static const char *objection_to(const Search *search, const Node *node)
{
    const Volume *volume = search->volume;
    if (!text_is_empty(volume->pool) && !text_equal(volume->pool, EVERY_POOL) && !text_equal(volume->pool, node->pool))
        return "in another node pool";
    if (!namespace_allows_pool(search->space, node->pool))
        return "in a node pool that the namespace may not use";
    if (node->status != NODE_READY)
        return "down";
    if (!id_is_set(volume->node_id) && !node_takes_work(node))
        return "ineligible";
    if (node_cluster_version(node) < CHANGE_VOLUMES)
        return "running an orch that has no dynamic volumes";
    if (search->plugin_attribute && !string_map_get(&node->attributes, search->plugin_attribute))
        return "without that volume plugin";
    if (node_volume(node, volume->name) || state_volume_on(search->state, node->id, volume->name))
        return "in possession of a volume of that name";
    return needs_first_unmet(&search->needs, node, false) ? "ruled out by a constraint" : NULL;
}

static Error *check_named(const Search *search, const Node **chosen)
{
    const Node *node = *chosen = state_node(search->state, search->volume->node_id);
    if (!node)
        return error_new(ERROR_INVALID, "node_id: there is no node %s", ID_TEXT(search->volume->node_id));
    const char *objection = objection_to(search, node);
    return objection ? error_new(ERROR_CONFLICT, "node %s cannot have the volume \"%s\": it is %s", node->name,
                                 search->volume->name, objection)
                     : NULL;
}

/* Volumes are spread, so that one node's loss takes few. */
static Error *find_best(const Search *search, const Node **chosen)
{
    CLEANUP(int_map_free) IntMap objections = {0};
    TREE_EACH (Node, node, &search->state->tables[TABLE_NODES]) {
        if (*chosen && node->host_volumes.count >= (*chosen)->host_volumes.count)
            continue;
        const char *objection = objection_to(search, node);
        if (objection)
            int_map_add(&objections, objection, 1);
        else
            *chosen = node;
    }
    if (*chosen)
        return NULL;
    AUTO_BUF Buf reasons = {0};
    VEC_EACH (each, &objections)
        buf_printf(&reasons, "%s%" PRId64 " %s %s", each_at ? "; " : "", each.value, each.value == 1 ? "is" : "are",
                   each.key);
    return error_new(ERROR_CONFLICT, "no node can have the volume \"%s\" of the plugin %s: %s", search->volume->name,
                     search->volume->plugin, text_or(buf_text(&reasons), "none has joined"));
}

Error *volume_choose_node(const State *state, Volume *volume)
{
    AUTO_FREE char *attribute =
        text_is_empty(volume->plugin) ? NULL : xasprintf(VOLUME_PLUGIN_ATTRIBUTE, volume->plugin);
    Search search = {state, volume, state_namespace(state, volume->namespace_name),
                     needs_of_constraints(&volume->constraints), attribute};
    const Node *node = NULL;
    Error *error = id_is_set(volume->node_id) ? check_named(&search, &node) : find_best(&search, &node);
    needs_free(&search.needs);
    if (node && !error) {
        volume->node_id = node->id;
        text_set(&volume->pool, node->pool);
    }
    return error;
}

Error *volume_need_node(const State *state, const Volume *volume)
{
    const Node *node = state_node(state, volume->node_id);
    if (node && node->status == NODE_READY)
        return NULL;
    return error_new(ERROR_CONFLICT, "the node of volume \"%s\", %s, is %s", volume->name,
                     node ? node->name : ID_TEXT(volume->node_id), node ? "down" : "gone");
}
