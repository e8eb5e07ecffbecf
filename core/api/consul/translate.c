/* From Consul's paths, parameters and token to orch's. */
#include "api/consul/consul.h"
#include "net/http/url.h"

static bool has_path(const Route *routes, const char *path)
{
    for (; routes->path; routes++) {
        const char *pattern = text_after(routes->path, CONSUL_ROUTES);
        AUTO_FREE char *start = xasprintf("/v1%.*s", (int)strcspn(pattern, "*"), pattern);
        const char *rest = text_after(path, start);
        if (rest && (*rest != '\0') == text_ends_with(pattern, "*"))
            return true;
    }
    return false;
}

static Error *refuse_write(const Exchange *exchange)
{
    const char *path = exchange_path(exchange);
    const char *instead = text_after(path, "/v1/kv/")        ? "store a key with \"orch var put\""
                          : text_after(path, "/v1/session/") ? "take a lock with \"orch var lock\""
                                                             : "a job's service blocks register services";
    return error_new(ERROR_UNSUPPORTED, "orch answers only reads of Consul's API, and not %s %s; %s",
                     exchange_method(exchange), path, instead);
}

static void add_parameter(Buf *target, const char *name, const char *value)
{
    buf_printf(target, "&%s=", name);
    url_add_encoded(target, value);
}

Error *consul_translate(const AgentConfig *config, Exchange *exchange)
{
    const char *path = exchange_path(exchange), *sent = exchange_target(exchange);
    if (!text_equal(exchange_method(exchange), "GET"))
        return refuse_write(exchange);
    if (text_equal(path, "/v1/status/leader") || text_equal(path, "/v1/status/peers"))
        return NULL;
    bool is_key = has_path(consul_key_routes, path);
    if (!text_after(sent, "/v1/") || !(is_key || has_path(consul_catalog_routes, path)))
        return error_new(ERROR_UNSUPPORTED,
                         "of Consul's API, orch answers the reads of the catalog, of health and of keys, and not %s",
                         path);

    const char *token = text_or(exchange_query(exchange, "token"), exchange_header(exchange, "X-Consul-Token"));
    if (!text_is_empty(token))
        exchange_add_request_header(exchange, TOKEN_HEADER, token);
    /* A cluster has one Consul whatever its namespaces, so its readers expect the services of all. */
    const char *space = text_or(exchange_query(exchange, "ns"), exchange_query(exchange, "namespace"));
    AUTO_BUF Buf target = {0};
    const char *route = sent + strlen("/v1"), *query = strchrnul(sent, '?');
    buf_printf(&target, CONSUL_ROUTES "%.*s?", (int)(query - route), route);
    add_parameter(&target, "namespace", text_or(space, is_key ? DEFAULT_NAMESPACE : "*"));
    if (text_after(path, "/v1/agent/"))
        add_parameter(&target, "node", config->name);
    /* A target is logged and passed on, so a token must not stay in it. */
    AUTO_STRINGS Strings parameters = strings_split(query + !!*query, '&');
    VEC_EACH (parameter, &parameters)
        if (!text_after(parameter, "token="))
            buf_printf(&target, "&%s", parameter);
    return exchange_retarget(exchange, target.data);
}
