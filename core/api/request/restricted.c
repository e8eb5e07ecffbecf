/* The routes that are open to every local user. */
#include "api/request/restricted.h"

#include "api/acl/jwt.h"
#include "api/acl/secrets.h"
#include "api/request/access.h"

static bool reads(const Request *request, const char *path)
{
    return text_equal(request->route->method, "GET") && text_equal(request->route->path, path);
}

static bool watches_only_services(const Request *request)
{
    size_t count = 0;
    for (const char *topic; (topic = exchange_query_nth(request->exchange, "topic", count)); count++)
        if (!text_equal(topic, "Service") && !text_after(topic, "Service:"))
            return false;
    return count && reads(request, "/v1/event/stream");
}

/* One of Consul's routes, whose permission begins with this. */
static bool reads_as_consul(const Request *request, const char *permission)
{
    return text_after(request->route->path, "/v1/consul/") && text_after(request->route->permission, permission);
}

static bool reads_variables(const Request *request)
{
    return reads(request, "/v1/var/*") || reads(request, "/v1/vars") || reads_as_consul(request, "variables:read");
}

static bool is_open_to_all(const Request *request)
{
    return text_equal(request->route->permission, "") || reads(request, "/v1/services") ||
           reads(request, "/v1/service/*") || watches_only_services(request) ||
           reads_as_consul(request, "read-job|read-services");
}

bool request_needs_task_token(const Request *request)
{
    Id alloc_id;
    const char *secret = text_or_empty(exchange_secret(request->exchange));
    return exchange_restriction(request->exchange) && reads_variables(request) &&
           (text_looks_like_jwt(secret) || workload_token_names_alloc(secret, &alloc_id));
}

Error *request_check_restriction(const Request *request)
{
    const char *restriction = exchange_restriction(request->exchange);
    if (!restriction || is_open_to_all(request) || request_needs_task_token(request))
        return NULL;
    return error_new(ERROR_DENIED,
                     "Permission denied: %s\nWithout ACLs, such a caller gets only health, metrics, services and the "
                     "events of topic=Service. To give it more, set acl.enabled and give it a token",
                     restriction);
}
