/* The route that finds what a prefix could mean. */
#include "api/request/access.h"
#include "api/request/body.h"
#include "api/request/listing.h"
#include "api/routes/jobs.h"
#include "state/scaling.h"

enum {
    MOST_MATCHES = 20,
    /* Ids are not ordered by namespace, so a short prefix could mean reading every allocation for none. */
    MOST_ALLOCS_READ = 10000
};

typedef struct {
    Record record;
    char *prefix, *context, *namespace_name;
} SearchBody;

/* clang-format off */
static const Type search_body_type = TYPE(SearchBody,
    FIELD(SearchBody, prefix, STRING, 0, "Prefix"),
    FIELD(SearchBody, context, STRING, 0, "Context"),
    FIELD(SearchBody, namespace_name, STRING, 0, "Namespace"));
/* clang-format on */

static const struct {
    const char *name;
    Table table; /* TABLE_COUNT for what orch never has any of */
} contexts[] = {
    {"jobs", TABLE_JOBS},
    {"allocs", TABLE_ALLOCS},
    {"evals", TABLE_EVALS},
    {"nodes", TABLE_NODES},
    {"node_pools", TABLE_POOLS},
    {"namespaces", TABLE_NAMESPACES},
    {"quotas", TABLE_QUOTAS},
    {"vars", TABLE_VARIABLES},
    {"deployment", TABLE_DEPLOYMENTS},
    {"scaling_policy", TABLE_COUNT},
    {"plugins", TABLE_COUNT},
    {"volumes", TABLE_COUNT},
    {"host_volumes", TABLE_VOLUMES},
};

/* These are no rows of a table. Returns whether there may be more. */
static bool put_scaling_policies(Request *request, const char *namespace_name, const char *prefix)
{
    ScalingPolicy first = {RECORD_OF(scaling_policy_type), .job = NULL};
    TreeCursor cursor;
    const ScalingPolicy *policy =
        id_parse_prefix(prefix, &first.id) ? tree_seek(&request->state->scaling_policies, &first, &cursor) : NULL;
    for (int found = 0, read = 0; policy && text_after(ID_TEXT(policy->id), prefix); policy = tree_next(&cursor)) {
        if (found == MOST_MATCHES || read++ == MOST_ALLOCS_READ)
            return true;
        const char *its_namespace = policy->job->namespace_name;
        if ((text_equal(namespace_name, "*") || text_equal(namespace_name, its_namespace)) &&
            rights_permit(request->rights, LIST_SCALING_POLICIES, its_namespace, NULL)) {
            json_write_string(&request->json, ID_TEXT(policy->id));
            found++;
        }
    }
    return false;
}

/* Returns whether there may be more. */
static bool put_matches(Request *request, size_t context, const char *namespace_name, const char *prefix)
{
    Table table = contexts[context].table;
    RowSearch search = {table, text_equal(namespace_name, "*") ? NULL : namespace_name, .prefix = prefix};
    int found = 0;
    json_put_array(&request->json, contexts[context].name);
    const void *row = table == TABLE_COUNT ? NULL : row_search_first(&search, &request->state->tables[table]);
    size_t left = table == TABLE_ALLOCS ? MOST_ALLOCS_READ : SIZE_MAX;
    for (; row && found <= MOST_MATCHES && left; row = row_search_next(&search), left--) {
        IdText room;
        if (row_search_matches(&search, row) && rights_show_row(request->rights, table, row) && ++found <= MOST_MATCHES)
            json_write_string(&request->json, row_name(table, row, &room));
    }
    bool has_more = text_equal(contexts[context].name, "scaling_policy")
                        ? put_scaling_policies(request, namespace_name, text_or_empty(prefix))
                        : row || found > MOST_MATCHES;
    json_end_array(&request->json);
    return has_more;
}

static Error *search(Request *request)
{
    AUTO_RECORD SearchBody *body = NULL;
    TRY(request_record(request, &search_body_type, &body));
    bool all = text_equal(text_or(body->context, "all"), "all"), any = false, wanted[COUNT_OF(contexts)],
         truncated[COUNT_OF(contexts)];
    for (size_t at = 0; at < COUNT_OF(contexts); at++) {
        wanted[at] = all || text_equal(body->context, contexts[at].name);
        any = any || wanted[at];
    }
    if (!any)
        return error_new(ERROR_INVALID,
                         "Context: \"%s\" is none of all, jobs, allocs, evals, deployment, nodes, node_pools, "
                         "namespaces, quotas and vars",
                         body->context);

    JsonWriter *json = &request->json;
    json_begin_object(json);
    json_put_object(json, "Matches");
    for (size_t at = 0; at < COUNT_OF(contexts); at++)
        truncated[at] = wanted[at] &&
                        put_matches(request, at, text_or(body->namespace_name, request->namespace_name), body->prefix);
    json_end_object(json);
    json_put_object(json, "Truncations");
    for (size_t at = 0; at < COUNT_OF(contexts); at++)
        if (wanted[at])
            json_put_bool(json, contexts[at].name, truncated[at]);
    json_end_object(json);
    json_end_object(json);
    request_set_index(request, request->state->index);
    return request_reply_json(request);
}

const Route search_routes[] = {
    {"PUT", "/v1/search", ON_SERVER, "known", ABOUT_CLUSTER, search},
    {0},
};
