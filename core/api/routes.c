/* The table of routes, and the search in it. */
#include "api/router.h"

/* clang-format off */
static const Route *const sections[] = {
    acl_policy_routes,
    acl_token_routes,
    agent_routes,
    alloc_routes,
    backup_routes,
    client_disk_routes,
    client_exec_routes,
    client_file_routes,
    client_routes,
    debug_routes,
    deployment_routes,
    event_routes,
    job_plan_routes,
    job_routes,
    job_write_routes,
    metric_routes,
    monitor_routes,
    namespace_routes,
    node_routes,
    node_survey_routes,
    operator_routes,
    parse_routes,
    quota_routes,
    search_routes,
    server_routes,
    service_routes,
    ui_routes,
    variable_routes,
};
/* clang-format on */

/* Parts of Nomad's API that orch does not have. They are refused by name, unlike a mistyped path. */
static const struct {
    const char *prefix, *what;
} absent[] = {
    {"/v1/acl/auth-method", "single sign-on"},
    {"/v1/acl/binding-rule", "single sign-on"},
    {"/v1/acl/oidc/", "single sign-on"},
    {"/v1/acl/login", "single sign-on"},
    {"/v1/volume", "CSI or dynamic host volumes"},
    {"/v1/plugin", "CSI plugins"},
    {"/v1/sentinel/", "Sentinel policies"},
    {"/v1/scaling/", "an autoscaler's policies"},
    {"/v1/job/*/tag", "tags for versions"},
    {"/v1/job/*/actions", "actions"},
    {"/v1/job/*/action", "actions"},
    {"/v1/node/*/evaluate", "evaluations of nodes: what waits for a node starts by itself"},
    {"/v1/jobs/statuses", "the list of statuses that Nomad's web page reads"},
    {"/v1/search/fuzzy", "fuzzy search; /v1/search finds by prefix"},
};

/* The length of the text that `*` stands for, or -1 if the path does not match. */
static ptrdiff_t match(const char *pattern, const char *path)
{
    const char *star = strchr(pattern, '*');
    if (!star)
        return text_equal(pattern, path) ? 0 : -1;
    size_t before = (size_t)(star - pattern), fixed = strlen(pattern) - 1, length = strlen(path);
    bool matches = length > fixed && strncmp(pattern, path, before) == 0 && text_ends_with(path, star + 1);
    return matches ? (ptrdiff_t)(length - fixed) : -1;
}

static const char *find_absent(const char *path, bool routed)
{
    for (size_t at = 0; at < COUNT_OF(absent); at++)
        if (strchr(absent[at].prefix, '*') ? match(absent[at].prefix, path) >= 0
                                           : !routed && text_after(path, absent[at].prefix))
            return absent[at].what;
    return NULL;
}

Error *route_find(Request *request, int *status)
{
    const char *path = exchange_path(request->exchange), *method = exchange_method(request->exchange);
    const char *wanted = text_equal(method, "POST") ? "PUT" : method;
    ptrdiff_t shortest = PTRDIFF_MAX;
    const Route *other_method = NULL;
    for (size_t at = 0; at < COUNT_OF(sections); at++) {
        for (const Route *route = sections[at]; route->path; route++) {
            ptrdiff_t length = match(route->path, path);
            if (length >= 0 && !text_equal(route->method, wanted)) {
                other_method = route;
            } else if (length >= 0 && length < shortest) {
                request->route = route;
                shortest = length;
            }
        }
    }
    const char *lacking = find_absent(path, request->route);
    *status = lacking ? 501 : other_method ? 405 : 404;
    if (lacking)
        return error_new(ERROR_UNSUPPORTED, "orch " ORCH_VERSION " does not have %s", lacking);
    if (!request->route && other_method)
        return error_new(ERROR_INVALID, "%s does not take %s", path, method);
    if (!request->route)
        return error_new(ERROR_NOT_FOUND, "the API has no path %s", path);
    request->argument = xmemdup(path + strcspn(request->route->path, "*"), (size_t)shortest);
    return NULL;
}
