/* Judges requests, and goes on judging them for as long as their answers last. */
#include "api/request/access.h"

#include <strings.h>

#include "api/acl/secrets.h"
#include "api/request/audit.h"
#include "api/request/listing.h"
#include "api/request/restricted.h"
#include "base/os/clock.h"
#include "server/holders.h"
#include "server/server.h"

#define NODE_EXEC "alloc-node-exec"
#define REVIEW_SLICE (4 * MILLISECOND)

enum {
    /* Tokens expire, and tasks end, with no change to the tables of access control. */
    REVIEW_MS = 1000,
    LONGEST_USER = 64,
};

struct Authorizer {
    const AgentConfig *config;
    Server *server; /* these two are NULL on an agent that is no server */
    const State *state;
    List auth_contexts;
    Alarm *review;
    Deferred *next_slice;
    int64_t reviews;   /* that have begun */
    size_t unreviewed; /* at most this many at the start of `auth_contexts` */
};

/* A request that has come to the authorizer, until its exchange ends. */
struct AuthContext {
    Link link;
    Authorizer *authorizer;
    Exchange *exchange;
    const char *permission;
    char *name, *path; /* what the permission is needed for; NULL for "anything" */
    Rights *rights;    /* NULL if no token is needed */
    int64_t reviews;   /* the authorizer's, when the rights were last found */
    bool is_migration, may_reach_node, lapsed, is_parked;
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

char *request_submitter(const Request *request)
{
    const Rights *rights = request->rights;
    if (rights && rights->token)
        return xasprintf("%.*s (%s)", LONGEST_USER, text_or(rights->token->name, "token"), rights->token->accessor);
    if (rights)
        return rights->alloc ? xasprintf("allocation %s", ID_TEXT(rights->alloc->id)) : xstrdup("anonymous");
    const char *user = exchange_header(request->exchange, USER_HEADER), *peer = exchange_peer(request->exchange);
    if (!text_is_empty(user))
        return xasprintf("%.*s", LONGEST_USER, user);
    const char *port = strrchr(peer, ':');
    return xmemdup(peer, port ? (size_t)(port - peer) : strlen(peer));
}

static Error *identify(AuthContext *auth)
{
    auth->reviews = auth->authorizer->reviews;
    return holder_find(auth->authorizer->state, auth->authorizer->config, exchange_secret(auth->exchange),
                       server_now(auth->authorizer->server).steady_ns, auth->rights);
}

static Error *judge(const AuthContext *auth)
{
    if (auth->is_migration)
        return NULL;
    TRY(rights_demand(auth->rights, auth->permission, auth->name, auth->path));
    return auth->may_reach_node ? rights_demand(auth->rights, NODE_EXEC, auth->name, NULL) : NULL;
}

static void auth_ended(void *context, int status)
{
    AUTO_FREE AuthContext *auth = context;
    audit_end(&auth->audit, auth->authorizer->config, status);
    link_remove(&auth->link);
    record_unref(auth->rights);
    free(auth->name);
    free(auth->path);
}

bool authorizer_applies(const Request *request)
{
    return request->config->acl.enabled || request->config->audit.enabled || exchange_restriction(request->exchange);
}

const char *request_permission(const Request *request)
{
    return text_or(request->route->permission, exchange_header(request->exchange, TOKEN_NEEDED_HEADER) ? "known" : "");
}

static AuthContext *auth_context_of(Authorizer *authorizer, Request *request)
{
    if (request->auth)
        return request->auth;
    AuthContext *auth = request->auth = NEW(AuthContext);
    *auth = (AuthContext){
        .authorizer = authorizer, .exchange = request->exchange, .permission = request_permission(request)};
    if ((authorizer->config->acl.enabled || request_needs_task_token(request)) && authorizer->state) {
        auth->rights = record_new(&rights_type);
        request->rights = record_ref(auth->rights);
    }
    if (!authorizer->auth_contexts.count)
        alarm_set(authorizer->review, REVIEW_MS);
    list_append(&authorizer->auth_contexts, &auth->link);
    exchange_on_end(request->exchange, auth_ended, auth);
    return auth;
}

static bool is_migration(const Request *request)
{
    const Rights *rights = request->rights;
    return rights->alloc && !rights->task && text_equal(request->route->path, "/v1/client/allocation/*/disk") &&
           alloc_group(rights->alloc)->disk->migrate &&
           text_equal(request->argument, ID_TEXT(alloc_history(rights->alloc)->previous));
}

Error *authorizer_admit(Authorizer *authorizer, Request *request)
{
    AuthContext *auth = auth_context_of(authorizer, request);
    auth->is_parked = false;
    text_set(&auth->name, subject_name(request));
    text_set(&auth->path, request->route->subject == ABOUT_VARIABLE ? request->argument : NULL);
    TRY(request_check_restriction(request));
    if (!auth->rights || !*auth->permission)
        return NULL;
    TRY(identify(auth));
    auth->is_migration = is_migration(request);
    TRY(judge(auth));
    if (request->route->place != ON_ALLOC_NODE)
        return NULL;
    /* A node may have an allocation that the servers have forgotten, and then nobody can say whose it is. */
    if (!auth->name && !rights_are_total(auth->rights))
        return error_new(ERROR_NOT_FOUND, "alloc not found: there is no allocation %s", request->argument);
    if (!text_equal(auth->permission, "alloc-exec"))
        return NULL;
    auth->may_reach_node = rights_permit(auth->rights, NODE_EXEC, auth->name, NULL);
    if (!auth->may_reach_node)
        exchange_add_request_header(request->exchange, ISOLATED_ONLY_HEADER, "true");
    return NULL;
}

Error *authorizer_record(Authorizer *authorizer, Request *request, Error *verdict)
{
    AuthContext *auth = auth_context_of(authorizer, request);
    Error *error = audit_begin(&auth->audit, request, auth->name, verdict);
    if (verdict)
        error_free(error);
    return verdict ? verdict : error;
}

void auth_park(AuthContext *auth)
{
    if (auth)
        auth->is_parked = true;
}

void auth_refresh(AuthContext *auth)
{
    if (!auth || !auth->rights || !*auth->permission || auth->reviews == auth->authorizer->reviews)
        return;
    AUTO_ERROR Error *error = identify(auth) ?: judge(auth);
    auth->lapsed = error;
}

static void cut_lapsed(void *context)
{
    Authorizer *authorizer = context;
    List *all = &authorizer->auth_contexts;
    int64_t end_ns = clock_monotonic_ns() + REVIEW_SLICE;
    for (; authorizer->unreviewed && all->first; authorizer->unreviewed--) {
        if (clock_monotonic_ns() > end_ns) {
            deferred_schedule(authorizer->next_slice);
            return;
        }
        AuthContext *auth = CONTAINER_OF(all->first, AuthContext, link);
        list_append(all, &auth->link);
        if (auth->is_parked)
            continue;
        auth_refresh(auth);
        if (auth->lapsed)
            exchange_cut(auth->exchange);
    }
    if (all->count)
        alarm_set(authorizer->review, REVIEW_MS);
}

void authorizer_review(Authorizer *authorizer)
{
    authorizer->reviews++;
    authorizer->unreviewed = authorizer->auth_contexts.count;
    deferred_schedule(authorizer->next_slice);
}

static void review_due(void *authorizer)
{
    authorizer_review(authorizer);
}

Authorizer *authorizer_new(uv_loop_t *loop, const AgentConfig *config, Server *server)
{
    Authorizer *authorizer = NEW(Authorizer);
    *authorizer = (Authorizer){config, server, server ? server_state(server) : NULL,
                               .review = alarm_new(loop, review_due, authorizer),
                               .next_slice = deferred_new(loop, cut_lapsed, authorizer)};
    return authorizer;
}

void authorizer_free(Authorizer *authorizer)
{
    if (!authorizer)
        return;
    while (authorizer->auth_contexts.first) {
        AuthContext *auth = CONTAINER_OF(authorizer->auth_contexts.first, AuthContext, link);
        exchange_on_end(auth->exchange, NULL, NULL);
        auth_ended(auth, 0);
    }
    alarm_free(authorizer->review);
    deferred_free(authorizer->next_slice);
    free(authorizer);
}

void request_note_name(const Request *request, const char *name)
{
    if (request->auth)
        audit_note(&request->auth->audit, "name", name);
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
    if (request->auth)
        audit_note(&request->auth->audit, "namespace", job->namespace_name);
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
    case TABLE_VOLUMES:
    case TABLE_VOLUME_CLAIMS:
        return rights_allow(rights, REALM_NAMESPACE, namespace_name, NULL, "host-volume-read");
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
