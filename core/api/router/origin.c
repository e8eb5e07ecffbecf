/* Keeps web pages away from the API. A browser says which origin a request comes from, unless it takes that for the
 * agent's own, as it does once the page's host name has been pointed at the agent. */
#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#include "api/request/access.h"

/* In small letters, without the port, brackets or a final dot. */
static char *host_name(const char *authority)
{
    bool bracketed = *authority == '[';
    char *name = xmemdup(authority + bracketed, strcspn(authority + bracketed, bracketed ? "]" : ":"));
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (text_ends_with(name, "."))
        name[strlen(name) - 1] = '\0';
    return name;
}

static bool is_listed(const AgentConfig *config, const char *name)
{
    VEC_EACH (pattern, &config->http_allowed_hosts)
        if (text_matches_glob(name, pattern))
            return true;
    return false;
}

/* Whether no stranger can decide what the name stands for. */
static bool is_own_name(const AgentConfig *config, const char *name)
{
    struct in6_addr address;
    if (inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1 || !strchr(name, '.') ||
        text_ends_with(name, ".localhost") || text_ends_with(name, ".internal") || text_ends_with(name, ".consul") ||
        text_ends_with(name, ".orch") || is_listed(config, name))
        return true;
    char machine[256] = "";
    return !strcasecmp(name, config->http.host) || !strcasecmp(name, config->http.advertise_host) ||
           !strcasecmp(name, config->name) || (!gethostname(machine, sizeof machine - 1) && !strcasecmp(name, machine));
}

static bool may_be_browser(const Exchange *exchange)
{
    const char *peer = exchange_peer(exchange);
    peer += *peer == '[';
    return text_after(peer, "127.") || text_after(peer, "::1") || text_after(peer, "::ffff:127.") ||
           text_after(exchange_header(exchange, "User-Agent"), "Mozilla/") || exchange_header(exchange, "Origin");
}

static bool is_welcome(const AgentConfig *config, const char *origin, const char *host)
{
    const char *authority = text_after(origin, "http://") ?: text_after(origin, "https://");
    AUTO_FREE char *name = authority ? host_name(authority) : NULL;
    if (authority && (!strcasecmp(authority, text_or_empty(host)) || is_listed(config, name)))
        return true;
    VEC_EACH (header, &config->http_api_response_headers)
        if (!strcasecmp(header.key, "Access-Control-Allow-Origin"))
            return text_equal(header.value, "*") || text_equal(header.value, origin);
    return false;
}

Error *origin_check(const AgentConfig *config, Exchange *exchange)
{
    const char *host = exchange_header(exchange, "Host"), *origin = exchange_header(exchange, "Origin"),
               *site = exchange_header(exchange, "Sec-Fetch-Site");
    bool is_foreign = origin ? !is_welcome(config, origin, host)
                             : site && !text_equal(site, "same-origin") && !text_equal(site, "none");
    if (is_foreign && text_after(exchange_path(exchange), "/v1/"))
        return error_new(ERROR_DENIED, "Permission denied: a web page of another origin may not use this API");
    /* A browser checks a certificate's name itself. */
    if (!host || config->tls.http)
        return NULL;
    AUTO_FREE char *name = host_name(host);
    if (is_own_name(config, name) || !may_be_browser(exchange))
        return NULL;
    /* A page has no token, and one that it makes up is refused. */
    if (config->acl.enabled && !text_is_empty(exchange_secret(exchange))) {
        exchange_add_request_header(exchange, TOKEN_NEEDED_HEADER, "true");
        return NULL;
    }
    return error_new(ERROR_DENIED,
                     "Permission denied: this agent does not know itself as \"%s\"; if that is its name, add it to "
                     "http_allowed_hosts",
                     name);
}
