/* Routes for quotas and their use. */
#include "api/request/listing.h"
#include "api/request/named_rows.h"
#include "scheduler/policy.h"
#include "server/server.h"

/* A page is made in one turn of the loop. */
enum {
    SHARES_PER_PAGE = 200
};

#define USE_TABLES                                                                                                     \
    (TABLE_BIT(TABLE_QUOTAS) | TABLE_BIT(TABLE_NAMESPACES) | TABLE_BIT(TABLE_ALLOCS) | TABLE_BIT(TABLE_VARIABLES))

static Error *list_quotas(Request *request)
{
    return list_table(request, &(ListOptions){.table = TABLE_QUOTAS});
}

static Error *get_quota(Request *request)
{
    return named_row_get(request, TABLE_QUOTAS, "quota");
}

/* It may be a slip of the pen, which would leave the pool that was meant unlimited. */
static void warn_of_missing_pools(Request *request, const QuotaResources *limit)
{
    for (size_t at = 0; limit && at < limit->pools.count; at++)
        if (!state_pool(request->state, limit->pools.items[at]->pool))
            vec_push(&request->warnings, xasprintf("there is no node pool \"%s\" yet", limit->pools.items[at]->pool));
}

static Error *reply_applied(Request *request, Outcome *outcome)
{
    TRY(TAKE(outcome->refusal));
    json_begin_object(&request->json);
    request_put_warnings(request);
    json_end_object(&request->json);
    return request_reply_json(request);
}

static Error *put_quota(Request *request)
{
    AUTO_RECORD Quota *quota = NULL;
    TRY(named_row_read(request, &quota_type, &quota));
    TRY(quota_validate(quota));
    if (quota->limits.count && !quota_limit_in(quota, request->config->region))
        return error_new(ERROR_INVALID,
                         "Limits: none is for this cluster's region, \"%s\", so the quota would limit nothing",
                         request->config->region);
    warn_of_missing_pools(request, quota_limit_in(quota, request->config->region));
    return request_submit(request, &(EditRow){RECORD_OF(edit_row_type), .quota = quota}, reply_applied);
}

static Error *delete_quota(Request *request)
{
    const void *quota;
    TRY(named_row_find(request, TABLE_QUOTAS, "quota", &quota));
    return request_submit(request, &(EditRow){RECORD_OF(edit_row_type), .quota = (Quota *)quota, .remove = true}, NULL);
}

static int64_t use_index(const State *state)
{
    return MAX(MAX(state->table_index[TABLE_QUOTAS], state->table_index[TABLE_NAMESPACES]),
               MAX(state->table_index[TABLE_ALLOCS], state->table_index[TABLE_VARIABLES]));
}

static void add_device(QuotaResources *used, char *name, int64_t count)
{
    vec_push(&used->devices, record_clone(&(QuotaDevice){RECORD_OF(quota_device_type), name, count}));
}

/* Each figure is the one that is held against the limit of its name. `limits` may be NULL. */
static QuotaResources *use_of(const State *state, const Quota *quota, const QuotaResources *limits)
{
    AUTO_QUOTA_USE QuotaUse use = quota_use_of(state, quota->name, limits ? limits->pool : NULL, USE_CHARGED);
    QuotaResources *used = record_new(limits ? record_type(limits) : &quota_resources_type);
    used->pool = limits ? xstrdup(limits->pool) : NULL;
    used->cpu_mhz = use.cpu_mhz;
    used->cores = use.cores;
    used->memory_mb = use.memory_mb;
    used->memory_max_mb = limits_bound_ceiling(limits) ? use.memory_ceiling_mb : use.memory_max_mb;
    used->allocations = use.allocations;
    for (size_t at = 0; limits && at < limits->devices.count; at++)
        add_device(used, limits->devices.items[at]->name, quota_use_of_device(&use, limits->devices.items[at]->name));
    VEC_EACH (pair, &use.devices) {
        bool is_counted = false;
        for (size_t at = 0; limits && at < limits->devices.count; at++)
            is_counted = is_counted || orch_devices_overlap(limits->devices.items[at]->name, pair.key);
        if (pair.value && !is_counted)
            add_device(used, pair.key, pair.value);
    }
    for (size_t at = 0; limits && at < limits->pools.count; at++)
        vec_push(&used->pools, use_of(state, quota, limits->pools.items[at]));
    return used;
}

static void write_use(Request *request, const Quota *quota)
{
    AUTO_RECORD QuotaResources *used = use_of(request->state, quota, quota_limit_in(quota, request->config->region));
    used->storage = record_new(&quota_storage_type);
    used->storage->variables_mb = state_quota_variable_mb(request->state, quota->name, 0);
    used->storage->host_volumes_mb = state_quota_volume_mb(request->state, quota->name, 0);
    QuotaLimit in_region = {RECORD_OF(quota_limit_type), request->config->region, used};

    JsonWriter *json = &request->json;
    AUTO_BUF Buf key = {0};
    base64_encode(&key, in_region.region, strlen(in_region.region));
    json_begin_object(json);
    json_put_string(json, "Name", quota->name);
    json_put_object(json, "Used");
    json_write_key(json, buf_text(&key));
    record_write_json(json, &in_region);
    json_end_object(json);
    json_put_int(json, "CreateIndex", quota->create_index);
    json_put_int(json, "ModifyIndex", use_index(request->state));
    json_end_object(json);
}

static Error *get_use(Request *request)
{
    const void *quota;
    if (request_waits(request, use_index(request->state), USE_TABLES))
        return NULL;
    TRY(named_row_find(request, TABLE_QUOTAS, "quota", &quota));
    write_use(request, quota);
    return request_reply_json(request);
}

static Error *list_use(Request *request)
{
    if (request_waits(request, use_index(request->state), USE_TABLES))
        return NULL;
    json_begin_array(&request->json);
    TREE_EACH (Quota, quota, &request->state->tables[TABLE_QUOTAS])
        if (text_after(quota->name, exchange_query(request->exchange, "prefix")))
            write_use(request, quota);
    json_end_array(&request->json);
    return request_reply_json(request);
}

static void write_share(JsonWriter *json, Accounts *accounts, const char *name)
{
    Account *account = accounts_get(accounts, name);
    json_begin_object(json);
    json_put_string(json, "Namespace", name);
    json_put_float(json, "Share", account_share(accounts, account));
    json_put_int(json, "CPU", account->used.cpu_mhz);
    json_put_int(json, "Cores", account->used.cores);
    json_put_int(json, "MemoryMB", account->used.memory_mb);
    json_put_object(json, "Devices");
    VEC_EACH (device, &account->used.devices)
        if (device.value)
            json_put_int(json, device.key, device.value);
    json_end_object(json);
    json_end_object(json);
}

static Error *list_shares(Request *request)
{
    CLEANUP(policies_free) Policies policies = policies_of(request->plugins);
    int64_t page_size = 0, count = 0;
    TRY(request_int(request, "per_page", &page_size));
    page_size = page_size > 0 ? MIN(page_size, SHARES_PER_PAGE) : SHARES_PER_PAGE;
    Namespace from = {RECORD_OF(namespace_type), (char *)exchange_query(request->exchange, "next_token")};
    TreeCursor cursor;
    const Namespace *row =
        policies.any_shares ? tree_seek(&request->state->tables[TABLE_NAMESPACES], &from, &cursor) : NULL;
    json_begin_array(&request->json);
    for (; row; row = tree_next(&cursor)) {
        if (count++ == page_size) {
            exchange_set_header(request->exchange, "X-Nomad-NextToken", row->name);
            break;
        }
        CLEANUP(accounts_free)
        Accounts accounts = {request->state, &policies, .now_ns = server_now(request->server).steady_ns};
        write_share(&request->json, &accounts, row->name);
    }
    json_end_array(&request->json);
    request_set_index(request, request->state->index);
    return request_reply_json(request);
}

const Route quota_routes[] = {
    {"GET", "/v1/shares", ON_SERVER, "quota:read", ABOUT_CLUSTER, list_shares},
    {"GET", "/v1/quotas", ON_SERVER, "quota:read", ABOUT_CLUSTER, list_quotas},
    {"GET", "/v1/quota/*", ON_SERVER, "quota:read", ABOUT_CLUSTER, get_quota},
    {"PUT", "/v1/quota", ON_SERVER, "quota:write", ABOUT_CLUSTER, put_quota},
    {"PUT", "/v1/quota/*", ON_SERVER, "quota:write", ABOUT_CLUSTER, put_quota},
    {"DELETE", "/v1/quota/*", ON_SERVER, "quota:write", ABOUT_CLUSTER, delete_quota},
    {"GET", "/v1/quota-usages", ON_SERVER, "quota:read", ABOUT_CLUSTER, list_use},
    {"GET", "/v1/quota/usage/*", ON_SERVER, "quota:read", ABOUT_CLUSTER, get_use},
    {0},
};
