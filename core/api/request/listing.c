/* The list of a table's rows, as a long reply. */
#include "api/request/listing.h"

#include <inttypes.h>

#include "api/filter/filter.h"
#include "api/request/access.h"
#include "api/request/job_reply.h"
#include "api/request/long_reply.h"
#include "api/request/views.h"
#include "base/loop/deferred_free.h"
#include "base/os/clock.h"

typedef struct {
    LongReply reply;
    const State *state;
    ListOptions options;
    Filter *filter;
    const Rights *rights;
    Page page;
    bool by_age, newest_first;
    bool reads_jobs; /* its filter does, beyond what a list of them shows */

    Tree source;
    RowSearch search;
    const void *row; /* the next one of the present phase */
    TreeOrder order;
    Tree chosen; /* borrows the rows of `source` */
    TreeCursor cursor;
    int64_t sent;
    AllocView large; /* the last that a worker wrote, with a reference to its node */
} Listing;

static const struct {
    const Type *full, *brief;
} forms[TABLE_COUNT] = {
    [TABLE_QUOTAS] = {&quota_type, &quota_type},
    [TABLE_NAMESPACES] = {&namespace_type, &namespace_type},
    [TABLE_POOLS] = {&node_pool_type, &node_pool_type},
    [TABLE_NODES] = {&node_view_type, &node_stub_type},
    [TABLE_JOBS] = {&job_type, &job_stub_type},
    [TABLE_EVALS] = {&eval_type, &eval_type},
    [TABLE_ALLOCS] = {&alloc_view_type, &alloc_stub_type},
    [TABLE_VARIABLES] = {&variable_type, &variable_type},
    [TABLE_DEPLOYMENTS] = {&deployment_type, &deployment_type},
    [TABLE_ACL_POLICIES] = {&acl_policy_type, &acl_policy_stub_type},
    [TABLE_ACL_ROLES] = {&acl_role_type, &acl_role_type},
    [TABLE_ACL_TOKENS] = {&acl_token_type, &acl_token_type},
    [TABLE_BINDING_RULES] = {&binding_rule_type, &binding_rule_type},
    [TABLE_VOLUMES] = {&volume_type, &volume_stub_type},
    [TABLE_VOLUME_CLAIMS] = {&volume_claim_type, &volume_claim_type},
};

static uint64_t oldest_first(const void *row)
{
    if (record_type(row) == &deployment_type)
        return (uint64_t)((const Deployment *)row)->create_index;
    return (uint64_t)(record_type(row) == &alloc_type ? ((const Alloc *)row)->create_index
                                                      : ((const Eval *)row)->create_index);
}

static uint64_t newest_first(const void *row)
{
    return UINT64_MAX - oldest_first(row);
}

/* Where a page begins. Tokens sort as their rows do, since a namespace's name has no character below "!". */
static char *token_of(const Listing *listing, const void *row)
{
    IdText room;
    const char *name = row_name(listing->options.table, row, &room),
               *space = row_namespace(listing->options.table, row);
    return listing->by_age ? page_token("%020" PRIu64 "!%s", listing->order.prefix(row), name)
                           : page_token("%s!%s", space && !listing->order.prefix ? space : "", name);
}

static bool may_see(const Listing *listing, const void *row)
{
    return rights_show_row(listing->rights, listing->options.table, row) &&
           (!listing->reads_jobs || rights_permit(listing->rights, "read-job", row_namespace(TABLE_JOBS, row), NULL));
}

static Error *consider(Listing *listing, const void *row)
{
    if (!row_search_matches(&listing->search, row) ||
        (listing->options.wanted && !listing->options.wanted(row, listing->options.key)) ||
        (listing->options.is_asked_for && !listing->options.is_asked_for(row, listing->reply.exchange)) ||
        (listing->rights && !may_see(listing, row)))
        return NULL;
    AUTO_FREE char *token = listing->page.from_token ? token_of(listing, row) : NULL;
    bool matches = text_compare(token, listing->page.from_token) >= 0;
    RowView room;
    const void *view = matches && listing->filter ? row_view(listing->state, listing->options.table, row, &room) : NULL;
    if (view)
        TRY(filter_matches(listing->filter, view, &matches));
    if (matches)
        tree_put(&listing->chosen, (void *)row);
    return NULL;
}

static Error *choose_some(LongReply *reply, bool *done)
{
    Listing *listing = CONTAINER_OF(reply, Listing, reply);
    int64_t end_ns = clock_monotonic_ns() + FILTERING_PER_SLICE;
    for (int effort = 0; listing->row; listing->row = row_search_next(&listing->search)) {
        effort += listing->filter || listing->page.from_token ? FILTER_WEIGHT : 1;
        if (effort > ROWS_PER_SLICE || (listing->filter && effort > FILTER_WEIGHT && clock_monotonic_ns() > end_ns))
            return NULL;
        TRY(consider(listing, listing->row));
        if (!listing->by_age && listing->page.size && (int64_t)listing->chosen.count > listing->page.size)
            break;
    }
    const void *beyond = listing->page.size ? tree_seek(&listing->chosen, NULL, &listing->cursor) : NULL;
    for (int64_t count = 0; beyond && count < listing->page.size; count++)
        beyond = tree_next(&listing->cursor);
    AUTO_FREE char *token = beyond ? token_of(listing, beyond) : NULL;
    if (token)
        exchange_set_header(reply->exchange, "X-Nomad-NextToken", token);
    *done = true;
    listing->row = tree_seek(&listing->chosen, NULL, &listing->cursor);
    if (!listing->options.only_counts)
        json_begin_array(&reply->json);
    return NULL;
}

static void write_large(LongReply *reply)
{
    record_write_json(&reply->json, &CONTAINER_OF(reply, Listing, reply)->large);
}

/* The full form of an allocation holds its whole job. */
static void write_off_loop(Listing *listing, const AllocView *view)
{
    record_unref(listing->large.node);
    listing->large = *view;
    listing->large.node = record_ref(view->node);
    long_reply_write_off_loop(&listing->reply, write_large);
}

/* Returns how many allocations it looked at. */
static size_t put_running_allocs(Listing *listing, const NodeEntry *entry)
{
    int64_t running = 0;
    if (entry)
        VEC_EACH (alloc, &entry->allocs)
            running += alloc->status == CLIENT_RUNNING &&
                       (!listing->rights || rights_show_row(listing->rights, TABLE_ALLOCS, alloc));
    json_put_int(&listing->reply.json, "RunningAllocs", running);
    return entry ? entry->allocs.count : 0;
}

static bool write_some(LongReply *reply)
{
    Listing *listing = CONTAINER_OF(reply, Listing, reply);
    const ListOptions *options = &listing->options;
    if (options->only_counts) {
        json_begin_object(&reply->json);
        json_put_int(&reply->json, "Count", (int64_t)listing->chosen.count);
        json_end_object(&reply->json);
        return true;
    }
    for (size_t effort = 0; listing->row && (!listing->page.size || listing->sent < listing->page.size);
         listing->row = tree_next(&listing->cursor)) {
        if (reply->body.size >= BYTES_PER_SLICE || effort > ROWS_PER_SLICE)
            return false;
        RowView room;
        const void *view = row_view(listing->state, options->table, listing->row, &room);
        listing->sent++;
        if (!view)
            continue;
        if (options->table == TABLE_ALLOCS && options->full && is_too_large_for_loop(room.alloc.alloc.job)) {
            write_off_loop(listing, &room.alloc);
            listing->row = tree_next(&listing->cursor);
            return false;
        }
        json_begin_object(&reply->json);
        record_write_members(&reply->json, options->full ? forms[options->table].full : forms[options->table].brief,
                             view);
        for (size_t at = 0; at < COUNT_OF(options->extras); at++)
            if (options->extras[at])
                record_write_members(&reply->json, options->extras[at], view);
        if (options->counts_allocs)
            effort += put_running_allocs(listing, room.node.entry);
        json_end_object(&reply->json);
    }
    json_end_array(&reply->json);
    return true;
}

static void listing_free(LongReply *reply)
{
    static const TreeOrder borrowing = {0}; /* Its own order does not outlast the listing. */
    Listing *listing = CONTAINER_OF(reply, Listing, reply);
    filter_free(listing->filter);
    record_unref(listing->rights);
    record_unref(listing->large.node);
    listing->chosen.order = &borrowing;
    tree_free_later(reply->loop, &listing->chosen);
    tree_free_later(reply->loop, &listing->source);
    free((char *)listing->options.key);
    free(listing);
}

static Error *read_query(const Request *request, Listing *listing)
{
    Table table = listing->options.table;
    const char *prefix = exchange_query(request->exchange, "prefix");
    bool everywhere = listing->options.every_namespace || text_equal(request->namespace_name, "*");
    listing->search = (RowSearch){table, everywhere ? NULL : request->namespace_name, .prefix = prefix};
    listing->by_age = table == TABLE_ALLOCS || table == TABLE_EVALS || table == TABLE_DEPLOYMENTS;
    listing->newest_first = listing->options.newest_first;
    TRY(page_read(request, &listing->page));
    TRY(request_bool(request, "reverse", &listing->newest_first));
    if (listing->newest_first && !listing->by_age)
        return error_new(ERROR_INVALID,
                         "reverse: only allocations, evaluations and deployments can be listed newest first");
    TRY(filter_parse(exchange_query(request->exchange, "filter"), forms[table].full, &listing->filter));
    listing->reads_jobs = table == TABLE_JOBS && !filter_keeps_to(listing->filter, &job_stub_type, &job_meta_type);
    return listing->reads_jobs ? rights_demand(request->rights, "read-job", listing->search.namespace_name, NULL)
                               : NULL;
}

Error *listing_start(Request *request, const ListOptions *options)
{
    static const LongReplySteps steps = {choose_some, write_some, listing_free};
    const Tree *table = &request->state->tables[options->table];
    Listing *listing = NEW(Listing);
    *listing = (Listing){.state = request->state, .options = *options, .source = {.order = table->order}};
    Error *error = read_query(request, listing);
    if (error) {
        filter_free(listing->filter);
        free(listing);
        return error;
    }

    listing->rights = record_ref(request->rights);
    listing->options.key = xstrdup(options->key);
    if (options->rows) {
        VEC_EACH (row, (const Records *)options->rows)
            tree_put(&listing->source, record_ref(row));
    } else {
        listing->source = tree_pin(table);
    }
    listing->order = (TreeOrder){.prefix = table->order->prefix, .compare = table->order->compare};
    if (listing->by_age)
        listing->order.prefix = listing->newest_first ? newest_first : oldest_first;
    listing->chosen.order = &listing->order;
    listing->row = row_search_first(&listing->search, &listing->source);
    long_reply_start(&listing->reply, &steps, request);
    return NULL;
}

Error *list_table(Request *request, const ListOptions *options)
{
    Table table = options->table;
    const char *space = request->namespace_name;
    bool in_namespace = TABLE_BIT(table) & (JOB_TABLES | TABLE_BIT(TABLE_VARIABLES)) && !options->every_namespace &&
                        !text_equal(space, "*");
    bool waits = in_namespace ? request_waits_for(request, state_table_index_in(request->state, table, space),
                                                  watched_list(table, space))
                              : request_waits(request, request->state->table_index[table],
                                              table == TABLE_JOBS ? JOB_TABLES : TABLE_BIT(table));
    return waits ? NULL : listing_start(request, options);
}
