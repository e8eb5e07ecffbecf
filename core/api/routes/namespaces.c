/* Routes for namespaces and node pools. */
#include "api/request/access.h"
#include "api/request/listing.h"
#include "api/request/named_rows.h"

static Error *list_namespaces(Request *request)
{
    return list_table(request, &(ListOptions){.table = TABLE_NAMESPACES});
}

static Error *get_namespace(Request *request)
{
    if (!rights_show_row(request->rights, TABLE_NAMESPACES,
                         &(Namespace){RECORD_OF(namespace_type), .name = request->argument}))
        return error_new(ERROR_DENIED, "Permission denied: the token has no capability in namespace \"%s\"",
                         request->argument);
    return named_row_get(request, TABLE_NAMESPACES, "namespace");
}

static Error *put_namespace(Request *request)
{
    AUTO_RECORD Namespace *row = NULL;
    TRY(named_row_read(request, &namespace_type, &row));
    TRY(name_validate("namespace", row->name, row->description));
    TRY(namespace_prepare_limits(row));
    return request_submit(request, &(EditRow){RECORD_OF(edit_row_type), .namespace_row = row}, NULL);
}

static Error *delete_namespace(Request *request)
{
    const void *row;
    TRY(named_row_find(request, TABLE_NAMESPACES, "namespace", &row));
    return request_submit(
        request, &(EditRow){RECORD_OF(edit_row_type), .namespace_row = (Namespace *)row, .remove = true}, NULL);
}

static Error *list_pools(Request *request)
{
    return list_table(request, &(ListOptions){.table = TABLE_POOLS});
}

static Error *get_pool(Request *request)
{
    return named_row_get(request, TABLE_POOLS, "node pool");
}

static Error *put_pool(Request *request)
{
    AUTO_RECORD NodePool *pool = NULL;
    TRY(named_row_read(request, &node_pool_type, &pool));
    TRY(name_validate("node pool", pool->name, pool->description));
    if (pool->identity_ttl_ns < 0)
        return error_new(ERROR_INVALID, "NodeIdentityTTL: it cannot be negative");
    TRY(rights_demand(request->rights, request->route->permission, pool->name, NULL));
    return request_submit(request, &(EditRow){RECORD_OF(edit_row_type), .pool = pool}, NULL);
}

static Error *delete_pool(Request *request)
{
    const void *pool;
    TRY(named_row_find(request, TABLE_POOLS, "node pool", &pool));
    return request_submit(request, &(EditRow){RECORD_OF(edit_row_type), .pool = (NodePool *)pool, .remove = true},
                          NULL);
}

static bool node_is_in(const void *node, const char *pool)
{
    return text_equal(pool, EVERY_POOL) || text_equal(((const Node *)node)->pool, pool);
}

static bool job_is_in(const void *row, const char *pool)
{
    return text_equal(job_row_job(row)->node_pool, pool);
}

static Error *list_pool_nodes(Request *request)
{
    const void *pool;
    TRY(named_row_find(request, TABLE_POOLS, "node pool", &pool));
    return list_table(request, &(ListOptions){TABLE_NODES, .wanted = node_is_in, .key = request->argument});
}

static Error *list_pool_jobs(Request *request)
{
    const void *pool;
    TRY(named_row_find(request, TABLE_POOLS, "node pool", &pool));
    return list_table(request, &(ListOptions){TABLE_JOBS, .wanted = job_is_in, .key = request->argument});
}

const Route namespace_routes[] = {
    {"GET", "/v1/namespaces", ON_SERVER, "known", ABOUT_CLUSTER, list_namespaces},
    {"GET", "/v1/namespace/*", ON_SERVER, "known", ABOUT_CLUSTER, get_namespace},
    {"PUT", "/v1/namespace", ON_SERVER, "management", ABOUT_CLUSTER, put_namespace},
    {"PUT", "/v1/namespace/*", ON_SERVER, "management", ABOUT_CLUSTER, put_namespace},
    {"DELETE", "/v1/namespace/*", ON_SERVER, "management", ABOUT_CLUSTER, delete_namespace},
    {"GET", "/v1/node/pools", ON_SERVER, "known", ABOUT_ANY_POOL, list_pools},
    {"GET", "/v1/node/pool/*", ON_SERVER, "node_pool:read", ABOUT_POOL, get_pool},
    {"GET", "/v1/node/pool/*/nodes", ON_SERVER, "node_pool:read", ABOUT_POOL, list_pool_nodes},
    {"GET", "/v1/node/pool/*/jobs", ON_SERVER, "node_pool:read", ABOUT_POOL, list_pool_jobs},
    {"PUT", "/v1/node/pools", ON_SERVER, "node_pool:write", ABOUT_ANY_POOL, put_pool},
    {"PUT", "/v1/node/pool/*", ON_SERVER, "node_pool:write", ABOUT_POOL, put_pool},
    {"DELETE", "/v1/node/pool/*", ON_SERVER, "node_pool:delete", ABOUT_POOL, delete_pool},
    {0},
};
