/* The route that finds names by any part. It reads pinned tables a slice at a time, and keeps only the best matches. */
#include <inttypes.h>
#include <unicase.h>

#include "api/request/access.h"
#include "api/request/body.h"
#include "api/request/listing.h"
#include "api/request/long_reply.h"
#include "base/loop/deferred_free.h"

enum {
    LONGEST_NAME = 4096, /* a longer one is passed over */
    BYTES_PER_EFFORT = 64,
    LONGEST_SCOPE = 4,
};

typedef struct {
    Record record;
    char *text, *context, *namespace_name;
} SearchBody;

/* clang-format off */
static const Type search_body_type = TYPE(SearchBody,
    FIELD(SearchBody, text, STRING, 0, "Text"),
    FIELD(SearchBody, context, STRING, 0, "Context"),
    FIELD(SearchBody, namespace_name, STRING, 0, "Namespace"));
/* clang-format on */

/* What a request may search. Ids are matched by their start. */
static const struct {
    const char *name;
    Table table;
    bool by_prefix;
} contexts[] = {
    {"jobs", TABLE_JOBS, false},
    {"nodes", TABLE_NODES, false},
    {"node_pools", TABLE_POOLS, false},
    {"namespaces", TABLE_NAMESPACES, false},
    {"allocs", TABLE_ALLOCS, false},
    {"vars", TABLE_VARIABLES, false},
    {"host_volumes", TABLE_VOLUMES, false},
    {"quotas", TABLE_QUOTAS, true},
    {"evals", TABLE_EVALS, true},
    {"deployment", TABLE_DEPLOYMENTS, true},
};

/* The names that a task's config has, by its driver. */
static const struct {
    const char *driver, *key, *kind;
} config_names[] = {
    {"docker", "image", "images"},   {"oci", "image", "images"},          {"podman", "image", "images"},
    {"exec", "command", "commands"}, {"raw_exec", "command", "commands"}, {"java", "class", "classes"},
};

typedef struct {
    char *name;
    size_t position; /* of the text in the name */
    Strings scope;
} Match;

/* The best matches of one kind, best first. */
typedef struct {
    const char *kind;
    VEC(Match) matches;
    bool is_truncated;
} Results;

typedef struct {
    LongReply reply;
    SearchBody *body;
    const Rights *rights;
    char *text; /* in lower case */
    const char *namespace_name;
    size_t most_matches, effort;

    Tree tables[COUNT_OF(contexts)]; /* those that are not wanted are empty */
    size_t context;
    RowSearch rows;
    const void *row; /* the next of that context */
    size_t group;    /* the next of that row, if it is a job */
    VEC(Results) results;
    size_t results_written, matches_written;
} Search;

static bool is_ascii(const char *text)
{
    while (*text && !(*text & 0x80))
        text++;
    return !*text;
}

static char *lower_case(const char *text)
{
    size_t size;
    return (char *)u8_tolower((const uint8_t *)text, strlen(text) + 1, NULL, NULL, NULL, &size) ?: xstrdup(text);
}

static Results *results_for(Search *search, const char *kind)
{
    VEC_EACH_POINTER (each, &search->results)
        if (text_equal(each->kind, kind))
            return each;
    vec_push(&search->results, (Results){.kind = kind});
    return &vec_last(&search->results);
}

static void match_free(Match *match)
{
    free(match->name);
    strings_free(&match->scope);
}

/* An early match is better than a late one, and then a short name than a long one. */
static bool ranks_before(const char *name, size_t position, const Match *other)
{
    if (position != other->position)
        return position < other->position;
    int by_length = COMPARE(strlen(name), strlen(other->name));
    return (by_length ?: strcmp(name, other->name)) < 0;
}

static void keep(Search *search, const char *kind, const char *name, size_t position, const char *const *scope)
{
    Results *results = results_for(search, kind);
    size_t low = 0, high = results->matches.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranks_before(name, position, &results->matches.items[middle]))
            high = middle;
        else
            low = middle + 1;
    }
    results->is_truncated |= results->matches.count == search->most_matches;
    if (low == search->most_matches)
        return;
    if (results->matches.count == search->most_matches)
        match_free(&vec_pop(&results->matches));
    Match match = {xstrdup(name), position, .scope = {0}};
    for (size_t at = 0; at < LONGEST_SCOPE && scope[at]; at++)
        vec_push(&match.scope, xasprintf("%.*s", LONGEST_NAME, scope[at]));
    vec_insert(&results->matches, low, match);
    search->effort++;
}

static void offer(Search *search, const char *kind, const char *name, const char *const *scope)
{
    size_t length = strnlen(text_or_empty(name), LONGEST_NAME + 1);
    search->effort += 1 + length / BYTES_PER_EFFORT;
    if (!length || length > LONGEST_NAME)
        return;
    AUTO_FREE char *lowered = is_ascii(name) ? NULL : lower_case(name);
    const char *found = strcasestr(lowered ?: name, search->text);
    if (found)
        keep(search, kind, name, (size_t)(found - (lowered ?: name)), scope);
}

/* A scope says where the name is, from the outside in. */
#define SCOPE(...) ((const char *const[LONGEST_SCOPE]){__VA_ARGS__})

static void search_group(Search *search, const Job *job, const Group *group)
{
    offer(search, "groups", group->name, SCOPE(job->namespace_name, job->id));
    VEC_EACH (service, &group->services)
        offer(search, "services", service->name, SCOPE(job->namespace_name, job->id, group->name));
    VEC_EACH (task, &group->tasks) {
        offer(search, "tasks", task->name, SCOPE(job->namespace_name, job->id, group->name));
        const char *const *in_task = SCOPE(job->namespace_name, job->id, group->name, task->name);
        VEC_EACH (service, &task->services)
            offer(search, "services", service->name, in_task);
        for (size_t at = 0; at < COUNT_OF(config_names); at++) {
            const Value *value = text_equal(task->driver, config_names[at].driver)
                                     ? value_get(task->config, config_names[at].key)
                                     : NULL;
            if (value_kind(value) == VALUE_STRING)
                offer(search, config_names[at].kind, value->string, in_task);
        }
    }
}

/* Returns false if the slice ended first. */
static bool search_job(Search *search, const Job *job)
{
    if (!search->group)
        offer(search, "jobs", job->name, SCOPE(job->namespace_name, job->id));
    /* A token that may only list jobs must not learn what is in them. */
    if (!rights_allow(search->rights, REALM_NAMESPACE, job->namespace_name, NULL, "read-job"))
        return true;
    while (search->group < job->groups.count) {
        search_group(search, job, job->groups.items[search->group++]);
        if (search->effort > ROWS_PER_SLICE)
            break;
    }
    return search->group == job->groups.count;
}

/* Returns false if the slice ended first. */
static bool search_row(Search *search, const void *row)
{
    Table table = search->rows.table;
    if (!row_search_matches(&search->rows, row) || !rights_show_row(search->rights, table, row))
        return true;
    if (table == TABLE_JOBS)
        return search_job(search, job_row_job(row));
    IdText room;
    const char *kind = contexts[search->context].name, *key = row_name(table, row, &room);
    AUTO_FREE char *made = table == TABLE_ALLOCS ? alloc_name(row) : NULL;
    if (contexts[search->context].by_prefix)
        keep(search, kind, key, 0, SCOPE(NULL));
    else if (table == TABLE_NODES)
        offer(search, kind, ((const Node *)row)->name, SCOPE(key));
    else if (table == TABLE_VOLUMES)
        offer(search, kind, ((const Volume *)row)->name, SCOPE(row_namespace(table, row), key));
    else if (row_namespace(table, row))
        offer(search, kind, made ?: key, SCOPE(row_namespace(table, row), key));
    else
        offer(search, kind, key, SCOPE(table == TABLE_POOLS ? key : NULL));
    return true;
}

static void begin_context(Search *search)
{
    search->rows = (RowSearch){contexts[search->context].table, search->namespace_name,
                               .prefix = contexts[search->context].by_prefix ? search->body->text : NULL};
    search->row = row_search_first(&search->rows, &search->tables[search->context]);
}

static Error *choose_some(LongReply *reply, bool *done)
{
    Search *search = CONTAINER_OF(reply, Search, reply);
    for (search->effort = 0; search->effort <= ROWS_PER_SLICE; search->effort++) {
        if (search->row) {
            if (!search_row(search, search->row))
                return NULL;
            search->group = 0;
            search->row = row_search_next(&search->rows);
        } else if (++search->context < COUNT_OF(contexts)) {
            begin_context(search);
        } else {
            *done = true;
            json_begin_object(&reply->json);
            json_put_object(&reply->json, "Matches");
            break;
        }
    }
    return NULL;
}

static void write_match(JsonWriter *json, const Match *match)
{
    json_begin_object(json);
    json_put_string(json, "ID", match->name);
    if (match->scope.count) {
        json_put_array(json, "Scope");
        VEC_EACH (part, &match->scope)
            json_write_string(json, part);
        json_end_array(json);
    }
    json_end_object(json);
}

static bool write_some(LongReply *reply)
{
    Search *search = CONTAINER_OF(reply, Search, reply);
    JsonWriter *json = &reply->json;
    for (; search->results_written < search->results.count; search->results_written++) {
        const Results *results = &search->results.items[search->results_written];
        if (!search->matches_written)
            json_put_array(json, results->kind);
        while (search->matches_written < results->matches.count) {
            write_match(json, &results->matches.items[search->matches_written++]);
            if (reply->body.size >= BYTES_PER_SLICE)
                return false;
        }
        json_end_array(json);
        search->matches_written = 0;
    }
    json_end_object(json);
    json_put_object(json, "Truncations");
    VEC_EACH (results, &search->results)
        json_put_bool(json, results.kind, results.is_truncated);
    json_end_object(json);
    json_end_object(json);
    return true;
}

static void search_free(LongReply *reply)
{
    AUTO_FREE Search *search = CONTAINER_OF(reply, Search, reply);
    for (size_t at = 0; at < COUNT_OF(contexts); at++)
        tree_free_later(reply->loop, &search->tables[at]);
    VEC_EACH (results, &search->results) {
        VEC_EACH (match, &results.matches)
            match_free(&match);
        vec_free(&results.matches);
    }
    vec_free(&search->results);
    record_unref(search->body);
    record_unref(search->rights);
    free(search->text);
}

static bool is_wanted(const SearchBody *body, size_t context)
{
    return text_equal(text_or(body->context, "all"), "all") || text_equal(body->context, contexts[context].name);
}

static Error *check_search(const ServerConfig *config, const SearchBody *body)
{
    if (!config->fuzzy_search)
        return error_new(ERROR_INVALID, "fuzzy search is not enabled: server.search.fuzzy_enabled is false");
    int64_t length = (int64_t)strlen(text_or_empty(body->text));
    if (length < config->search_min_length || length > LONGEST_NAME)
        return error_new(ERROR_INVALID, "Text: it must have from %" PRId64 " to %d bytes, not %" PRId64,
                         config->search_min_length, LONGEST_NAME, length);
    AUTO_BUF Buf known = {0};
    for (size_t at = 0; at < COUNT_OF(contexts); at++) {
        if (is_wanted(body, at))
            return NULL;
        buf_printf(&known, "%s, ", contexts[at].name);
    }
    /* There is never any of these. */
    if (text_equal(body->context, "plugins") || text_equal(body->context, "volumes"))
        return NULL;
    return error_new(ERROR_INVALID, "Context: \"%s\" is none of %sall", body->context, buf_text(&known));
}

static Error *fuzzy_search(Request *request)
{
    static const LongReplySteps steps = {choose_some, write_some, search_free};
    AUTO_RECORD SearchBody *body = NULL;
    TRY(request_record(request, &search_body_type, &body));
    TRY(check_search(&request->config->server, body));
    const char *namespace_name = text_or(body->namespace_name, request->namespace_name);
    Search *search = NEW(Search);
    *search = (Search){.body = record_ref(body),
                       .rights = record_ref(request->rights),
                       .text = lower_case(text_or_empty(body->text)),
                       .namespace_name = text_equal(namespace_name, "*") ? NULL : namespace_name,
                       .most_matches = (size_t)request->config->server.search_results};
    for (size_t at = 0; at < COUNT_OF(contexts); at++) {
        const Tree *table = &request->state->tables[contexts[at].table];
        search->tables[at] = is_wanted(body, at) ? tree_pin(table) : (Tree){.order = table->order};
        if (is_wanted(body, at))
            results_for(search, contexts[at].name);
    }
    begin_context(search);
    request_set_index(request, request->state->index);
    long_reply_start(&search->reply, &steps, request);
    return NULL;
}

const Route fuzzy_search_routes[] = {
    {"PUT", "/v1/search/fuzzy", ON_SERVER, "known", ABOUT_CLUSTER, fuzzy_search},
    {0},
};
