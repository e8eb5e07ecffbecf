/* Judges requests, and goes on judging them for as long as their answers last. */
#include "api/access.h"

#include <strings.h>

#include "acl/secrets.h"
#include "api/audit.h"
#include "api/listing.h"
#include "api/restricted.h"
#include "base/clock.h"
#include "server/holders.h"
#include "server/server.h"

#define NODE_EXEC "alloc-node-exec"

enum {
    /* Tokens expire, and tasks end, with no change to the tables of access control. */
    REVIEW_MS = 1000
};

struct Gate {
    const AgentConfig *config;
    Server *server; /* these two are NULL on an agent that is no server */
    const State *state;
    List visits;
    Alarm *review;
};

/* A request that has come to the gate, until its exchange ends. */
struct Visit {
    Link link;
    Gate *gate;
    Exchange *exchange;
    const char *permission;
    char *name, *path; /* what the permission is needed for; NULL for "anything" */
    Rights *rights;    /* NULL if no token is needed */
    bool is_migration, may_reach_node, lapsed;
    AuditEntry audit;
};

/* NULL if there is no such row. */
static const char *namespace_of_row(const Request *request, Table table)
{
    Eval probe = {RECORD_OF(eval_type)};
    const void *row = request->state && id_parse(request->argument, &probe.id)
                          ? tree_find(&request->state->tables[table], &probe)
                          : NULL;
    return row ? row_namespace(table, row) : NULL;
}

/* The namespace or pool that the request is about. NULL for all of them, or for an object that is not there. */
static const char *subject_name(const Request *request)
{
    const char *asked = text_equal(request->namespace_name, "*") ? NULL : request->namespace_name;
    switch (request->route->subject) {
    case ABOUT_NAMESPACE:
        return asked;
    case ABOUT_JOB_IN_BODY:
        return text_is_empty(exchange_query(request->exchange, "namespace")) ? NULL : asked;
    case ABOUT_VARIABLE:
        return request->namespace_name;
    case ABOUT_POOL:
        return request->argument;
    case ABOUT_CLUSTER:
    case ABOUT_ANY_POOL:
        return NULL;
    case ABOUT_ALLOC:
        return namespace_of_row(request, TABLE_ALLOCS);
    case ABOUT_EVAL:
        return namespace_of_row(request, TABLE_EVALS);
    case ABOUT_DEPLOYMENT:
        return namespace_of_row(request, TABLE_DEPLOYMENTS);
    }
    abort();
}

bool exchange_is_managers(const Exchange *exchange, const AgentConfig *config, Server *server)
{
    AUTO_RECORD Rights *rights = record_new(&rights_type);
    AUTO_ERROR Error *error =
        holder_find(server_state(server), config, exchange_secret(exchange), server_now(server).steady_ns, rights);
    return !error && rights_are_total(rights);
}

static Error *identify(Visit *visit)
{
    return holder_find(visit->gate->state, visit->gate->config, exchange_secret(visit->exchange),
                       server_now(visit->gate->server).steady_ns, visit->rights);
}

static Error *judge(const Visit *visit)
{
    if (visit->is_migration)
        return NULL;
    TRY(rights_demand(visit->rights, visit->permission, visit->name, visit->path));
    return visit->may_reach_node ? rights_demand(visit->rights, NODE_EXEC, visit->name, NULL) : NULL;
}

static void visit_ended(void *context, int status)
{
    AUTO_FREE Visit *visit = context;
    audit_end(&visit->audit, visit->gate->config, status);
    link_remove(&visit->link);
    record_unref(visit->rights);
    free(visit->name);
    free(visit->path);
}

bool gate_applies(const Request *request)
{
    return request->config->acl.enabled || request->config->audit.enabled || exchange_restriction(request->exchange);
}

const char *request_permission(const Request *request)
{
    return text_or(request->route->permission, exchange_header(request->exchange, TOKEN_NEEDED_HEADER) ? "known" : "");
}

static Visit *visit_of(Gate *gate, Request *request)
{
    if (request->visit)
        return request->visit;
    Visit *visit = request->visit = NEW(Visit);
    *visit = (Visit){.gate = gate, .exchange = request->exchange, .permission = request_permission(request)};
    if ((gate->config->acl.enabled || request_needs_task_token(request)) && gate->state) {
        visit->rights = record_new(&rights_type);
        request->rights = record_ref(visit->rights);
        if (!gate->visits.count)
            alarm_set(gate->review, REVIEW_MS);
    }
    list_append(&gate->visits, &visit->link);
    exchange_on_end(request->exchange, visit_ended, visit);
    return visit;
}

static bool is_migration(const Request *request)
{
    const Rights *rights = request->rights;
    return rights->alloc && !rights->task && text_equal(request->route->path, "/v1/client/allocation/*/disk") &&
           alloc_group(rights->alloc)->disk->migrate &&
           text_equal(request->argument, ID_TEXT(alloc_history(rights->alloc)->previous));
}

Error *gate_admit(Gate *gate, Request *request)
{
    Visit *visit = visit_of(gate, request);
    text_set(&visit->name, subject_name(request));
    text_set(&visit->path, request->route->subject == ABOUT_VARIABLE ? request->argument : NULL);
    TRY(request_check_restriction(request));
    if (!visit->rights || !*visit->permission)
        return NULL;
    TRY(identify(visit));
    visit->is_migration = is_migration(request);
    TRY(judge(visit));
    if (request->route->place != ON_ALLOC_NODE)
        return NULL;
    /* A node may have an allocation that the servers have forgotten, and then nobody can say whose it is. */
    if (!visit->name && !rights_are_total(visit->rights))
        return error_new(ERROR_NOT_FOUND, "alloc not found: there is no allocation %s", request->argument);
    if (!exchange_wants_upgrade(request->exchange))
        return NULL;
    visit->may_reach_node = rights_permit(visit->rights, NODE_EXEC, visit->name, NULL);
    if (!visit->may_reach_node)
        exchange_add_request_header(request->exchange, ISOLATED_ONLY_HEADER, "true");
    return NULL;
}

Error *gate_record(Gate *gate, Request *request, Error *verdict)
{
    Visit *visit = visit_of(gate, request);
    Error *error = audit_begin(&visit->audit, request, visit->name, verdict);
    if (verdict)
        error_free(error);
    return verdict ? verdict : error;
}

static void renew_all(Gate *gate)
{
    for (Link *link = gate->visits.first; link; link = link->next) {
        Visit *visit = CONTAINER_OF(link, Visit, link);
        if (!visit->rights || !*visit->permission)
            continue;
        AUTO_ERROR Error *error = identify(visit);
        if (!error)
            error = judge(visit);
        visit->lapsed = error;
    }
}

static void cut_lapsed(void *context)
{
    Gate *gate = context;
    renew_all(gate);
    List lapsed = {0};
    for (Link *link = gate->visits.first, *next; link; link = next) {
        next = link->next;
        if (CONTAINER_OF(link, Visit, link)->lapsed)
            list_append(&lapsed, link);
    }
    while (lapsed.first) {
        Visit *visit = CONTAINER_OF(lapsed.first, Visit, link);
        list_append(&gate->visits, &visit->link);
        exchange_cut(visit->exchange);
    }
    if (gate->visits.count)
        alarm_set(gate->review, REVIEW_MS);
}

/* Rights change at once, so that not one more event gets out. Streams end when the command is over. */
void gate_review(Gate *gate)
{
    renew_all(gate);
    alarm_set(gate->review, 0);
}

Gate *gate_new(uv_loop_t *loop, const AgentConfig *config, Server *server)
{
    Gate *gate = NEW(Gate);
    *gate = (Gate){config, server, server ? server_state(server) : NULL, .review = alarm_new(loop, cut_lapsed, gate)};
    return gate;
}

void gate_free(Gate *gate)
{
    if (!gate)
        return;
    while (gate->visits.first) {
        Visit *visit = CONTAINER_OF(gate->visits.first, Visit, link);
        exchange_on_end(visit->exchange, NULL, NULL);
        visit_ended(visit, 0);
    }
    alarm_free(gate->review);
    free(gate);
}

void request_note_name(const Request *request, const char *name)
{
    if (request->visit)
        audit_note(&request->visit->audit, "name", name);
}

/* What a task mounts in a shared volume appears on the host, even if the volume itself is read-only. */
static Error *demand_volumes(const Rights *rights, const Group *group)
{
    AUTO_HASH Hash shared = {0};
    VEC_EACH (task, &group->tasks)
        VEC_EACH (mount, &task->volume_mounts)
            if (text_equal(mount->propagation_mode, "bidirectional"))
                hash_put_text(&shared, text_or_empty(mount->volume), mount);
    VEC_EACH (volume, &group->volumes)
        TRY(rights_demand(rights,
                          volume->read_only && !hash_get_text(&shared, text_or_empty(volume->name))
                              ? "host_volume:mount-readonly|host_volume:mount-readwrite"
                              : "host_volume:mount-readwrite",
                          text_or_empty(volume->source), NULL));
    return NULL;
}

Error *request_may_submit(const Request *request, const Job *job)
{
    request_note_name(request, job->id);
    if (request->visit)
        audit_note(&request->visit->audit, "namespace", job->namespace_name);
    TRY(rights_demand(request->rights, request->route->permission, job->namespace_name, NULL));
    if (text_equal(request->route->permission, "read-job"))
        return NULL;
    VEC_EACH (group, &job->groups)
        TRY(demand_volumes(request->rights, group));
    return NULL;
}

static bool holds_role(const AclToken *token, const char *id)
{
    return token && records_find(&token->roles, id);
}

bool rights_show_row(const Rights *rights, Table table, const void *row)
{
    if (rights_are_total(rights))
        return true;
    IdText room;
    const char *name = row_name(table, row, &room), *namespace_name = row_namespace(table, row);
    switch (table) {
    case TABLE_JOBS:
        return rights_allow(rights, REALM_NAMESPACE, namespace_name, NULL, "list-jobs");
    case TABLE_EVALS:
    case TABLE_ALLOCS:
    case TABLE_DEPLOYMENTS:
        return rights_allow(rights, REALM_NAMESPACE, namespace_name, NULL, "read-job");
    case TABLE_VARIABLES:
        return rights_allow(rights, REALM_VARIABLES, namespace_name, name, "list");
    case TABLE_NAMESPACES:
        return rights_allow(rights, REALM_NAMESPACE, name, NULL, NULL) ||
               rights_allow(rights, REALM_VARIABLES, name, NULL, NULL);
    case TABLE_POOLS:
        return rights_allow(rights, REALM_NODE_POOL, name, NULL, "read");
    case TABLE_NODES:
        return rights_allow(rights, REALM_NODE, NULL, NULL, "read");
    case TABLE_QUOTAS:
        return rights_allow(rights, REALM_QUOTA, NULL, NULL, "read");
    case TABLE_ACL_POLICIES:
        return records_find(&rights->policies, name);
    case TABLE_ACL_ROLES:
        return holds_role(rights->token, name);
    case TABLE_ACL_TOKENS:
        return rights->token && text_equal(rights->token->accessor, name);
    default:
        return false;
    }
}
