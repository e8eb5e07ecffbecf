/* The table of routes, and the search in it. */
#include "api/request/internal.h"

/* The table comes in sections, one for each file of handlers. Each ends with a zeroed row. */
extern const Route acl_policy_routes[];
extern const Route acl_token_routes[];
extern const Route agent_routes[];
extern const Route alloc_routes[];
extern const Route auth_method_routes[];
extern const Route backup_routes[];
extern const Route client_disk_routes[];
extern const Route client_exec_routes[];
extern const Route client_file_routes[];
extern const Route client_routes[];
extern const Route consul_catalog_routes[];
extern const Route consul_key_routes[];
extern const Route debug_routes[];
extern const Route deployment_routes[];
extern const Route dns_routes[];
extern const Route eval_removal_routes[];
extern const Route event_routes[];
extern const Route fuzzy_search_routes[];
extern const Route job_plan_routes[];
extern const Route joining_routes[];
extern const Route keyring_routes[];
extern const Route job_rebalance_routes[];
extern const Route job_routes[];
extern const Route job_tag_routes[];
extern const Route job_survey_routes[];
extern const Route job_write_routes[];
extern const Route login_routes[];
extern const Route metric_routes[];
extern const Route monitor_routes[];
extern const Route namespace_routes[];
extern const Route node_routes[];
extern const Route node_survey_routes[];
extern const Route operator_routes[];
extern const Route one_time_token_routes[];
extern const Route parse_routes[];
extern const Route queue_routes[];
extern const Route history_routes[];
extern const Route top_routes[];
extern const Route client_use_routes[];
extern const Route quota_routes[];
extern const Route scaling_routes[];
extern const Route search_routes[];
extern const Route server_routes[];
extern const Route service_routes[];
extern const Route ui_routes[];
extern const Route variable_routes[];
extern const Route volume_read_routes[];
extern const Route volume_write_routes[];

/* clang-format off */
static const Route *const sections[] = {
    acl_policy_routes,
    acl_token_routes,
    agent_routes,
    alloc_routes,
    auth_method_routes,
    backup_routes,
    client_disk_routes,
    client_exec_routes,
    client_file_routes,
    client_routes,
    consul_catalog_routes,
    consul_key_routes,
    debug_routes,
    deployment_routes,
    dns_routes,
    eval_removal_routes,
    event_routes,
    fuzzy_search_routes,
    job_plan_routes,
    job_rebalance_routes,
    job_routes,
    job_tag_routes,
    job_survey_routes,
    job_write_routes,
    login_routes,
    metric_routes,
    monitor_routes,
    namespace_routes,
    node_routes,
    node_survey_routes,
    operator_routes,
    one_time_token_routes,
    parse_routes,
    joining_routes,
    keyring_routes,
    queue_routes,
    history_routes,
    top_routes,
    client_use_routes,
    quota_routes,
    scaling_routes,
    search_routes,
    server_routes,
    service_routes,
    ui_routes,
    variable_routes,
    volume_read_routes,
    volume_write_routes,
};
/* clang-format on */

/* Parts of Nomad's API that orch does not have. They are refused by name, unlike a mistyped path. */
static const struct {
    const char *prefix, *what;
    const char *method; /* NULL for any */
} absent[] = {
    {"/v1/volume", .what = "CSI volumes; host volumes are under /v1/volume/host/"},
    {"/v1/plugin", .what = "CSI plugins"},
    {"/v1/sentinel/", .what = "Sentinel policies"},
    {"/v1/recommendation", .what = "recommendations for the sizes of tasks"},
    {"/v1/operator/license", .what = "licences"},
    {"/v1/operator/utilization", .what = "reports of use for a licence"},
    {"/v1/operator/upgrade-check/", .what = "checks for Nomad's upgrades"},
    {"/v1/acl/identity/", .what = "introduction tokens for clients; `orch cluster token` lets a node join"},
    {"/v1/client/identity", .what = "identities for nodes other than their certificates"},
    {"/v1/client/allocation/*/pause", .what = "schedules that pause tasks"},
    {"/v1/client/allocation/*/snapshot", .what = "archives of an allocation's data; read it by /v1/client/fs"},
    {"/v1/deployment/unblock/*", .what = "deployments over several regions"},
    {"/v1/agent/keyring/", .what = "gossip, or keys for it"},
    {"/v1/agent/schedulers", .what = "workers for its scheduler"},
    {"/v1/agent/pprof", .what = "Go's profiles; see `orch operator debug`"},
    {"/v1/agent/host", .what = "a report on the agent's host; see /v1/client/stats and `orch operator debug`"},
    {"/v1/agent/monitor/export", .what = "exports from the system's journal"},
    {"/v1/jobs/statuses", .what = "the list of statuses that Nomad's web page reads"},
};

/* The length of the text that the pattern has from its first `*` to its last, or -1 if the path does not match. */
static ptrdiff_t match(const char *pattern, const char *path)
{
    const char *star = strchr(pattern, '*');
    if (!star)
        return text_equal(pattern, path) ? 0 : -1;
    const char *end = strrchr(star, '*') + 1;
    size_t before = (size_t)(star - pattern), fixed = before + strlen(end), length = strlen(path);
    bool matches = length > fixed && strncmp(pattern, path, before) == 0 && text_ends_with(path, end) &&
                   (end == star + 1 || text_matches_glob(path, pattern));
    return matches ? (ptrdiff_t)(length - fixed) : -1;
}

/* The path, with a % for each slash that was sent as %2F. That is part of a name: "billing%2Fsummary" is a job, and
 * "billing/summary" the summary of one. */
static char *path_to_match(const Exchange *exchange)
{
    char *path = xstrdup(exchange_path(exchange));
    const char *sent = exchange_target(exchange);
    for (char *at = path; *at; at++) {
        if (*at == '/' && *sent == '%')
            *at = '%';
        sent += *sent == '%' ? strlen("%2F") : 1;
    }
    return path;
}

static size_t fixed_start(const char *pattern)
{
    return strcspn(pattern, "*");
}

/* Of two patterns that match, the one with the longer start wins, and then the one with the longer end. So the pool
 * "drain" is not taken for the node "pool". */
static bool is_more_specific(const char *pattern, const Route *other)
{
    if (!other)
        return true;
    if (fixed_start(pattern) != fixed_start(other->path))
        return fixed_start(pattern) > fixed_start(other->path);
    return strlen(pattern) > strlen(other->path);
}

static const char *find_absent(const char *path, const char *method, const Route *found)
{
    for (size_t at = 0; at < COUNT_OF(absent); at++) {
        const char *pattern = absent[at].prefix;
        bool matches = strchr(pattern, '*') ? text_matches_glob(path, pattern) && is_more_specific(pattern, found)
                                            : !found && text_after(path, pattern);
        if (matches && text_equal(text_or(absent[at].method, method), method))
            return absent[at].what;
    }
    return NULL;
}

Error *route_find(Request *request, int *status)
{
    const char *path = exchange_path(request->exchange), *method = exchange_method(request->exchange);
    const char *wanted = text_equal(method, "POST") ? "PUT" : method;
    AUTO_FREE char *matched = path_to_match(request->exchange);
    ptrdiff_t argument_length = 0;
    const Route *other_method = NULL;
    for (size_t at = 0; at < COUNT_OF(sections); at++) {
        for (const Route *route = sections[at]; route->path; route++) {
            ptrdiff_t length = match(route->path, matched);
            if (length >= 0 && !text_equal(route->method, wanted)) {
                other_method = route;
            } else if (length >= 0 && is_more_specific(route->path, request->route)) {
                request->route = route;
                argument_length = length;
            }
        }
    }
    const char *lacking = find_absent(matched, wanted, request->route);
    *status = lacking ? 501 : other_method ? 405 : 404;
    if (lacking)
        return error_new(ERROR_UNSUPPORTED, "orch " ORCH_VERSION " does not have %s", lacking);
    if (!request->route && other_method)
        return error_new(ERROR_INVALID, "%s does not take %s", path, method);
    if (!request->route)
        return error_new(ERROR_NOT_FOUND, "the API has no path %s", path);
    request->argument = text_equal(request->route->path, API_ACTION_PATH)
                            ? xstrdup(text_or_empty(exchange_query(request->exchange, "allocID")))
                            : xmemdup(path + fixed_start(request->route->path), (size_t)argument_length);
    return NULL;
}
