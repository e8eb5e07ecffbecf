/* Indexes by a digest of their subject, in a table of a fixed size. An index may be later than the last change, which
 * costs a reader one answer in vain, but it is never earlier. */
#include "api/consul/changes.h"

#include <ctype.h>

#include "api/request/internal.h"
#include "api/request/own_services.h"
#include "api/request/watchers.h"
#include "model/cluster/key_places.h"
#include "model/cluster/query.h"
#include "server/members.h"
#include "state/registry.h"

enum {
    SLOTS = 1 << 14,
    /* What the digest of a variable's path begins with. */
    PATHS_WITH_PREFIX = CATALOG_NODE + 1,
    ONE_PATH,
};

struct CatalogChanges {
    State *state;
    Watchers *watchers;
    const Alloc *before;   /* of the change that is being looked at */
    int64_t unknown_until; /* the index before which anything may have changed */
    int64_t indexes[SLOTS];
};

static int64_t *slot_of(CatalogChanges *changes, int64_t digest)
{
    return &changes->indexes[(uint64_t)digest % SLOTS];
}

static Watched subject_of(CatalogPart part, const char *name)
{
    AUTO_FREE char *folded = xstrdup(text_or_empty(name));
    for (char *at = folded; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return (Watched){WATCHED_CATALOG, digest_add_text(digest_add_text(part, "catalog"), folded)};
}

static void touch(CatalogChanges *changes, CatalogPart part, const char *name)
{
    Watched subject = subject_of(part, name);
    *slot_of(changes, subject.digest) = changes->state->index;
    watchers_wake(changes->watchers, subject);
}

static bool differs_only_in_health(const Registration *old, const Registration *instance)
{
    return old && text_equal(old->name, instance->name) && text_equal(old->address, instance->address) &&
           old->port == instance->port && old->weight == instance->weight &&
           string_map_equal(&old->meta, &instance->meta) &&
           field_equal(old, instance, record_field_at(old, &old->tags));
}

static void instance_changed(void *context, const Registration *instance, bool gone)
{
    CatalogChanges *changes = context;
    const Node *node = state_node(changes->state, instance->node_id);
    if (gone || !differs_only_in_health(records_find(registry_offered_by(changes->before), instance->key), instance))
        touch(changes, CATALOG_NAMES, NULL);
    touch(changes, CATALOG_HEALTH, NULL);
    touch(changes, CATALOG_SERVICE, instance->name);
    touch(changes, CATALOG_NODE, node ? node->name : NULL);
}

static void servers_changed(CatalogChanges *changes)
{
    touch(changes, CATALOG_NAMES, NULL);
    touch(changes, CATALOG_HEALTH, NULL);
    touch(changes, CATALOG_NODES, NULL);
    touch(changes, CATALOG_SERVICE, SERVER_SERVICE);
    touch(changes, CATALOG_SERVICE, CONSUL_SERVICE);
}

static void node_changed(CatalogChanges *changes, const Node *before, const Node *after, const NodeEntry *entry)
{
    if (before && after && (before->status == NODE_DOWN) == (after->status == NODE_DOWN) &&
        text_equal(before->name, after->name) && text_equal(before->datacenter, after->datacenter) &&
        text_equal(before->http_address, after->http_address) && string_map_equal(&before->meta, &after->meta) &&
        text_equal(string_map_get(&before->attributes, NODE_ADDRESS_ATTRIBUTE),
                   string_map_get(&after->attributes, NODE_ADDRESS_ATTRIBUTE)))
        return;
    servers_changed(changes); /* It may be one of them. */
    touch(changes, CATALOG_SERVICE, CLIENT_SERVICE);
    touch(changes, CATALOG_NODE, before ? before->name : NULL);
    touch(changes, CATALOG_NODE, after ? after->name : NULL);
    VEC_EACH (alloc, &entry->allocs)
        VEC_EACH (instance, registry_offered_by(alloc))
            touch(changes, CATALOG_SERVICE, instance->name);
}

static int64_t *path_slot(CatalogChanges *changes, int kind, const char *namespace_name, const char *path, size_t size)
{
    return slot_of(changes, digest_add(digest_add_text(kind, namespace_name), path, size));
}

static void path_changed(CatalogChanges *changes, const char *namespace_name, const char *path)
{
    *path_slot(changes, ONE_PATH, namespace_name, path, strlen(path)) = changes->state->index;
    for (size_t size = 0; size <= strlen(path); size++)
        *path_slot(changes, PATHS_WITH_PREFIX, namespace_name, path, size) = changes->state->index;
}

static void changed(void *context, const Change *change)
{
    CatalogChanges *changes = context;
    if (change->table == TABLE_ALLOCS) {
        changes->before = change->before;
        registry_diff(change, instance_changed, changes);
    } else if (change->table == TABLE_NODES) {
        node_changed(changes, change->before, change->after, change->node);
    } else if (change->table == TABLE_VARIABLES) {
        const Variable *variable = change->after ?: change->before;
        path_changed(changes, variable->namespace_name, variable->path);
        if (key_path_within_folder(variable->path))
            path_changed(changes, variable->namespace_name, key_path_within_folder(variable->path));
    } else if (change->table == TABLE_CLUSTER) {
        const Cluster *before = change->before, *after = change->after;
        if (!before || !after || !records_equal(&before->members, &after->members))
            servers_changed(changes);
    }
}

static void forget(void *context)
{
    CatalogChanges *changes = context;
    changes->unknown_until = changes->state->index;
}

static CatalogChanges *changes_of(Request *request)
{
    static const StateObserver observer = {.changed = changed, .restored = forget};
    CatalogChanges *changes = request->api->catalog_changes;
    if (changes)
        return changes;
    changes = request->api->catalog_changes = NEW(CatalogChanges);
    changes->state = request->state;
    changes->watchers = request->api->watchers;
    forget(changes);
    state_observe(request->state, &observer, changes);
    return changes;
}

static bool waits(Request *request, int64_t index, Watched subject)
{
    index = MAX(MAX(index, changes_of(request)->unknown_until), 1);
    /* A reader that has just come from Consul has that one's index, and would hear of no change until it is passed. */
    if (request->seen_index > request->state->index)
        request->seen_index = 0;
    if (request_waits_for(request, index, subject))
        return true;
    AUTO_BUF Buf number = {0};
    buf_add_int(&number, index);
    exchange_set_header(request->exchange, "X-Consul-Index", buf_text(&number));
    exchange_set_header(request->exchange, "X-Consul-KnownLeader",
                        server_leader_address(request->server) ? "true" : "false");
    exchange_set_header(request->exchange, "X-Consul-LastContact", "0");
    return false;
}

bool catalog_waits(Request *request, CatalogPart part, const char *name)
{
    Watched subject = subject_of(part, name);
    return waits(request, *slot_of(changes_of(request), subject.digest), subject);
}

bool catalog_waits_for_keys(Request *request, const char *prefix)
{
    CatalogChanges *changes = changes_of(request);
    const char *space = request->namespace_name;
    int64_t index = *path_slot(changes, PATHS_WITH_PREFIX, space, prefix, strlen(prefix));
    /* An item of any folder above may be such a key. */
    for (size_t size = 0; size <= MIN(strlen(prefix), VARIABLE_LONGEST_PATH); size++)
        if (!size || prefix[size] == '/')
            index = MAX(index, *path_slot(changes, ONE_PATH, space, prefix, size));
    return waits(request, index, watched_list(TABLE_VARIABLES, space));
}

void catalog_changes_stop(CatalogChanges *changes)
{
    if (changes)
        state_forget_observer(changes->state, changes);
    free(changes);
}
