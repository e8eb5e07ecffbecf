/* Routes for the service registry. */
#include "api/filter.h"
#include "api/route.h"
#include "state/registry.h"

static bool waits(Request *request)
{
    return request_waits(request, request->state->services_index, TABLE_BIT(TABLE_ALLOCS));
}

/* With NULL for the name, of every service. */
static Registrations find_instances(const Request *request, const char *name, bool any_case)
{
    __auto_type find = any_case ? registry_find_any_case : registry_find;
    Registrations found = {0};
    if (!text_equal(request->namespace_name, "*")) {
        found = find(request->state, request->namespace_name, name);
    } else {
        TREE_EACH (Namespace, each, &request->state->tables[TABLE_NAMESPACES]) {
            AUTO_VEC Registrations within = find(request->state, each->name, name);
            VEC_EACH (instance, &within)
                vec_push(&found, instance);
        }
    }
    /* By each instance's own namespace, which may be spelled otherwise than the request's. */
    size_t kept = 0;
    VEC_EACH (instance, &found)
        if (rights_permit(request->rights, request->route->permission, instance->namespace_name, NULL))
            found.items[kept++] = instance;
    found.count = kept;
    return found;
}

static Error *apply_filter(const Request *request, Registrations *instances)
{
    AUTO_FILTER Filter *filter = NULL;
    TRY(filter_parse(exchange_query(request->exchange, "filter"), &registration_type, &filter));
    size_t kept = 0;
    VEC_EACH (instance, instances) {
        bool matches = true;
        if (filter)
            TRY(filter_matches(filter, instance, &matches));
        if (matches)
            instances->items[kept++] = instance;
    }
    instances->count = kept;
    return NULL;
}

static char *token_of(const Registration *instance)
{
    AUTO_FREE char *key = xasprintf("%s!%s", instance->namespace_name, instance->id);
    Buf token = {0};
    hex_encode(&token, key, strlen(key));
    return buf_take(&token);
}

static Error *cut_page(const Request *request, Registrations *instances)
{
    const char *from = exchange_query(request->exchange, "next_token");
    int64_t per_page = 0;
    TRY(request_int(request, "per_page", &per_page));
    if (per_page < 0)
        return error_new(ERROR_INVALID, "per_page must not be negative");
    if (!per_page && text_is_empty(from))
        return NULL;
    size_t kept = 0;
    for (size_t at = 0; at < instances->count; at++) {
        AUTO_FREE char *token = token_of(instances->items[at]);
        if (per_page && (int64_t)kept == per_page) {
            exchange_set_header(request->exchange, "X-Nomad-NextToken", token);
            break;
        }
        if (text_compare(token, from) >= 0)
            instances->items[kept++] = instances->items[at];
    }
    instances->count = kept;
    return NULL;
}

static Error *choose(const char *choice, Registrations *instances)
{
    const char *bar = strchrnul(choice, '|');
    AUTO_FREE char *number = xmemdup(choice, (size_t)(bar - choice));
    int64_t count = 0;
    AUTO_ERROR Error *error = int_parse(number, &count);
    if (error || count < 0 || !*bar || !bar[1])
        return error_new(ERROR_INVALID, "choose: \"%s\" is not of the form COUNT|KEY", choice);
    registrations_choose(instances, (size_t)MIN(count, INT32_MAX), bar + 1);
    return NULL;
}

static Error *reply_instances(Request *request, const Registrations *instances)
{
    json_begin_array(&request->json);
    VEC_EACH (instance, instances)
        record_write_json(&request->json, instance);
    json_end_array(&request->json);
    return request_reply_json(request);
}

/* These two write what begins at `at`, and return where the next begins. */
static size_t write_service(JsonWriter *json, const Registrations *instances, size_t at)
{
    const Registration *first = instances->items[at];
    AUTO_HASH Hash seen = {0};
    json_begin_object(json);
    json_put_string(json, "ServiceName", first->name);
    json_put_array(json, "Tags");
    for (; at < instances->count && text_equal(instances->items[at]->name, first->name) &&
           text_equal(instances->items[at]->namespace_name, first->namespace_name);
         at++)
        VEC_EACH (tag, &instances->items[at]->tags)
            if (!hash_put_text(&seen, tag, tag))
                json_write_string(json, tag);
    json_end_array(json);
    json_end_object(json);
    return at;
}

static size_t write_namespace(JsonWriter *json, const Registrations *instances, size_t at)
{
    const char *name = instances->items[at]->namespace_name;
    json_begin_object(json);
    json_put_string(json, "Namespace", name);
    json_put_array(json, "Services");
    while (at < instances->count && text_equal(instances->items[at]->namespace_name, name))
        at = write_service(json, instances, at);
    json_end_array(json);
    json_end_object(json);
    return at;
}

static Error *list_services(Request *request)
{
    if (waits(request))
        return NULL;
    AUTO_VEC Registrations instances = find_instances(request, NULL, false);
    TRY(apply_filter(request, &instances));
    json_begin_array(&request->json);
    for (size_t at = 0; at < instances.count;)
        at = write_namespace(&request->json, &instances, at);
    json_end_array(&request->json);
    return request_reply_json(request);
}

static Error *get_service(Request *request)
{
    if (waits(request))
        return NULL;
    const char *choice = exchange_query(request->exchange, "choose");
    bool any_case = false;
    TRY(request_bool(request, "ignore_case", &any_case));
    AUTO_VEC Registrations instances = find_instances(request, request->argument, any_case);
    TRY(apply_filter(request, &instances));
    TRY(text_is_empty(choice) ? cut_page(request, &instances) : choose(choice, &instances));
    return reply_instances(request, &instances);
}

static Error *delete_instance(Request *request)
{
    const char *slash = strchr(request->argument, '/');
    if (!slash)
        return error_new(ERROR_INVALID, "name the instance too: /v1/service/NAME/ID");
    AUTO_FREE char *name = xmemdup(request->argument, (size_t)(slash - request->argument));
    AUTO_VEC Registrations instances = find_instances(request, name, false);
    VEC_EACH (each, &instances)
        if (text_equal(each->id, slash + 1))
            return request_submit(
                request, &(WithdrawService){RECORD_OF(withdraw_service_type), each->alloc_id, each->key}, NULL);
    return error_new(ERROR_NOT_FOUND, "service registration not found: \"%s\" has no instance %s", name, slash + 1);
}

static int compare_ids(const void *a, const void *b)
{
    return text_compare((*(Registration *const *)a)->id, (*(Registration *const *)b)->id);
}

static Error *job_services(Request *request)
{
    if (waits(request))
        return NULL;
    JobEntry *job;
    TRY(state_need_job(request->state, request->namespace_name, request->argument, &job));
    AUTO_VEC Registrations instances = {0};
    VEC_EACH (alloc, &job->allocs)
        registry_add_of_alloc(request->state, alloc, &instances);
    vec_sort(&instances, compare_ids);
    return reply_instances(request, &instances);
}

static Error *alloc_services(Request *request)
{
    if (waits(request))
        return NULL;
    Id id;
    const Alloc *alloc = id_parse(request->argument, &id) ? state_alloc(request->state, id) : NULL;
    if (!alloc)
        return error_new(ERROR_NOT_FOUND, "alloc not found: there is no allocation \"%s\"", request->argument);
    AUTO_VEC Registrations instances = {0};
    registry_add_of_alloc(request->state, alloc, &instances);
    return reply_instances(request, &instances);
}

const Route service_routes[] = {
    {"GET", "/v1/services", ON_SERVER, "read-job|read-services", list_services},
    {"GET", "/v1/service/*", ON_SERVER, "read-job|read-services", get_service},
    {"DELETE", "/v1/service/*", ON_SERVER, "submit-job|delete-service-registration", delete_instance},
    {"GET", "/v1/job/*/services", ON_SERVER, "read-job", job_services},
    {"GET", "/v1/allocation/*/services", ON_SERVER, "read-job", alloc_services},
    {0},
};
