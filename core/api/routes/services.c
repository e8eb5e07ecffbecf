/* Routes for the service registry. Its lists are long replies, from a pinned view. */
#include "api/filter/filter.h"
#include "api/request/internal.h"
#include "api/request/long_reply.h"
#include "api/routes/jobs.h"
#include "base/loop/deferred_free.h"
#include "base/os/clock.h"
#include "state/registry.h"

/* Picks are not allocated singly, since malloc would later merge all the freed ones in one turn. */
enum {
    PICKS_PER_BLOCK = 256
};

typedef struct {
    uint64_t rank;
    const Registration *instance;
} Pick;

typedef struct {
    LongReply reply;
    const Rights *rights;
    const char *permission;
    Filter *filter;
    Page page;
    const char *choice_key; /* of `choose`, or NULL */
    int64_t left_to_send;

    /* The instances come from a search, or if `of_allocs`, from those, to which it holds references. */
    Tree registry;
    RegistrySearch search;
    const Registration *found; /* the next of the search */
    bool of_allocs;
    Allocs allocs;

    Tree picks;
    Blocks blocks; /* that hold them */
    size_t picked;
    TreeCursor cursor;
    const Pick *pick;             /* the next to be written */
    const Registration *previous; /* in the list of names, the last that was */
    Hash tags;                    /* that its service has so far */
} InstanceList;

static uint64_t rank_of(const void *pick)
{
    return ((const Pick *)pick)->rank;
}

static int compare_picks(const void *a, const void *b)
{
    return text_compare(((const Pick *)a)->instance->id, ((const Pick *)b)->instance->id);
}

static const TreeOrder pick_order = {.prefix = rank_of, .compare = compare_picks};

static void add_pick(InstanceList *list, const Registration *instance)
{
    if (list->picked % PICKS_PER_BLOCK == 0)
        vec_push(&list->blocks, xcalloc(PICKS_PER_BLOCK, sizeof(Pick)));
    Pick *pick = (Pick *)vec_last(&list->blocks) + list->picked++ % PICKS_PER_BLOCK;
    *pick = (Pick){list->of_allocs ? 0 : list->picked, instance};
    if (list->choice_key)
        pick->rank = registration_rank(instance, list->choice_key);
    tree_put(&list->picks, pick);
}

/* These sort as a search finds the rows, since the names of one namespace differ only in case. */
static char *token_of(const Registration *instance)
{
    return page_token("%s!%s!%s", instance->namespace_name, instance->name, instance->id);
}

static Error *consider(InstanceList *list, const Registration *instance, bool *is_past_page)
{
    AUTO_FREE char *token = list->page.from_token ? token_of(instance) : NULL;
    bool matches = text_compare(token, list->page.from_token) >= 0 &&
                   rights_permit(list->rights, list->permission, instance->namespace_name, NULL);
    if (matches)
        TRY(filter_matches(list->filter, instance, &matches));
    *is_past_page = matches && list->page.size && (int64_t)list->picks.count == list->page.size;
    if (*is_past_page) {
        AUTO_FREE char *next = token_of(instance);
        exchange_set_header(list->reply.exchange, "X-Nomad-NextToken", next);
    } else if (matches) {
        add_pick(list, instance);
    }
    return NULL;
}

static Error *choose_some(LongReply *reply, bool *done)
{
    InstanceList *list = CONTAINER_OF(reply, InstanceList, reply);
    int64_t end_ns = clock_monotonic_ns() + FILTERING_PER_SLICE;
    for (size_t effort = 0; !*done && (list->found || list->allocs.count);) {
        if (effort > ROWS_PER_SLICE || (list->filter && effort && clock_monotonic_ns() > end_ns))
            return NULL;
        if (list->found) {
            TRY(consider(list, list->found, done));
            list->found = registry_next(&list->search);
            effort += list->filter || list->page.from_token || list->choice_key ? FILTER_WEIGHT : 1;
            continue;
        }
        AUTO_RECORD Alloc *alloc = vec_pop(&list->allocs);
        AUTO_VEC Registrations instances = {0};
        registry_add_of_alloc(&list->registry, alloc, &instances);
        VEC_EACH (instance, &instances)
            TRY(consider(list, instance, done));
        effort += 1 + instances.count * FILTER_WEIGHT;
    }
    *done = true;
    list->pick = tree_seek(&list->picks, NULL, &list->cursor);
    json_begin_array(&reply->json);
    return NULL;
}

static bool write_instances(LongReply *reply)
{
    InstanceList *list = CONTAINER_OF(reply, InstanceList, reply);
    for (; list->pick && list->left_to_send; list->pick = tree_next(&list->cursor), list->left_to_send--) {
        if (reply->body.size >= BYTES_PER_SLICE)
            return false;
        record_write_json(&reply->json, list->pick->instance);
    }
    json_end_array(&reply->json);
    return true;
}

/* Closes the objects of the previous instance that the next, or NULL, does not share, and opens those of the next. */
static void move_to(InstanceList *list, const Registration *next)
{
    JsonWriter *json = &list->reply.json;
    const Registration *previous = list->previous;
    list->previous = next;
    bool same_namespace = previous && next && text_equal(previous->namespace_name, next->namespace_name);
    if (same_namespace && text_equal(previous->name, next->name))
        return;
    hash_free(&list->tags);
    for (int open = !previous ? 0 : same_namespace ? 1 : 2; open > 0; open--) {
        json_end_array(json);
        json_end_object(json);
    }
    if (!next)
        return;
    if (!same_namespace) {
        json_begin_object(json);
        json_put_string(json, "Namespace", next->namespace_name);
        json_put_array(json, "Services");
    }
    json_begin_object(json);
    json_put_string(json, "ServiceName", next->name);
    json_put_array(json, "Tags");
}

static bool write_names(LongReply *reply)
{
    InstanceList *list = CONTAINER_OF(reply, InstanceList, reply);
    for (size_t effort = 0; list->pick; list->pick = tree_next(&list->cursor)) {
        if (effort > ROWS_PER_SLICE || reply->body.size >= BYTES_PER_SLICE)
            return false;
        const Registration *instance = list->pick->instance;
        move_to(list, instance);
        VEC_EACH (tag, &instance->tags)
            if (!hash_put_text(&list->tags, tag, tag))
                json_write_string(&reply->json, tag);
        effort += 1 + instance->tags.count;
    }
    move_to(list, NULL);
    json_end_array(&reply->json);
    return true;
}

static void list_free(LongReply *reply)
{
    InstanceList *list = CONTAINER_OF(reply, InstanceList, reply);
    record_unref(list->rights);
    filter_free(list->filter);
    tree_free_later(reply->loop, &list->picks);
    blocks_free_later(&list->blocks);
    tree_free_later(reply->loop, &list->registry);
    records_free(&list->allocs);
    hash_free(&list->tags);
    free((char *)list->search.name);
    free(list);
}

static const LongReplySteps instance_steps = {choose_some, write_instances, list_free},
                            name_steps = {choose_some, write_names, list_free};

/* It lists what `wanted` searches for, or unless they are NULL, the instances of the allocations. */
static Error *start_list(Request *request, const LongReplySteps *steps, const InstanceList *wanted,
                         const Allocs *allocs)
{
    Filter *filter = NULL;
    TRY(filter_parse(exchange_query(request->exchange, "filter"), &registration_type, &filter));
    InstanceList *list = xmemdup(wanted, sizeof *wanted);
    list->rights = record_ref(request->rights);
    list->permission = request->route->permission;
    list->filter = filter;
    list->left_to_send = list->choice_key ? list->left_to_send : INT64_MAX;
    list->registry = tree_pin(&request->state->services);
    list->picks.order = &pick_order;
    list->of_allocs = allocs;
    if (allocs) {
        VEC_EACH (alloc, allocs)
            vec_push(&list->allocs, record_ref(alloc));
    } else {
        list->search.namespace_name = text_equal(request->namespace_name, "*") ? NULL : request->namespace_name;
        list->search.name = xstrdup(list->search.name);
        list->found = registry_first(&list->search, &list->registry);
    }
    long_reply_start(&list->reply, steps, request);
    return NULL;
}

static bool waits_for_any(Request *request)
{
    return request_waits_for(request, request->state->services_index, watched_name(WATCHED_SERVICE, NULL, NULL));
}

static bool waits_for_one(Request *request)
{
    const char *space = request->namespace_name, *name = request->argument;
    return request_waits_for(request, registry_service_index(request->state, space, name),
                             watched_name(WATCHED_SERVICE, space, name));
}

static Error *list_services(Request *request)
{
    return waits_for_any(request) ? NULL : start_list(request, &name_steps, &(InstanceList){0}, NULL);
}

static Error *read_choice(const char *choice, InstanceList *list)
{
    const char *bar = strchrnul(choice, '|');
    AUTO_FREE char *number = xmemdup(choice, (size_t)(bar - choice));
    AUTO_ERROR Error *error = int_parse(number, &list->left_to_send);
    if (error || list->left_to_send < 0 || !*bar || !bar[1])
        return error_new(ERROR_INVALID, "choose: \"%s\" is not of the form COUNT|KEY", choice);
    list->choice_key = bar + 1;
    return NULL;
}

static Error *get_service(Request *request)
{
    const char *choice = exchange_query(request->exchange, "choose");
    InstanceList wanted = {.search.name = request->argument};
    TRY(request_bool(request, "ignore_case", &wanted.search.any_case));
    if (wanted.search.any_case || text_equal(request->namespace_name, "*") ? waits_for_any(request)
                                                                           : waits_for_one(request))
        return NULL;
    TRY(text_is_empty(choice) ? page_read(request, &wanted.page) : read_choice(choice, &wanted));
    return start_list(request, &instance_steps, &wanted, NULL);
}

static Error *delete_instance(Request *request)
{
    char *slash = strchr(request->argument, '/');
    if (!slash)
        return error_new(ERROR_INVALID, "name the instance too: /v1/service/NAME/ID");
    AUTO_FREE char *name = xmemdup(request->argument, (size_t)(slash - request->argument));
    TREE_EACH (Namespace, space, &request->state->tables[TABLE_NAMESPACES]) {
        if (!text_equal(request->namespace_name, "*") && !text_equal(request->namespace_name, space->name))
            continue;
        Registration probe = {.namespace_name = space->name, .name = name, .id = slash + 1};
        const Registration *found = tree_find(&request->state->services, &probe);
        if (found && rights_permit(request->rights, request->route->permission, space->name, NULL))
            return request_submit(
                request, &(WithdrawService){RECORD_OF(withdraw_service_type), found->alloc_id, found->key}, NULL);
    }
    return error_new(ERROR_NOT_FOUND, "service registration not found: \"%s\" has no instance %s", name, slash + 1);
}

static Error *job_services(Request *request)
{
    if (request_waits_for_job(request))
        return NULL;
    JobEntry *job;
    TRY(state_need_job(request->state, request->namespace_name, request->argument, &job));
    return start_list(request, &instance_steps, &(InstanceList){0}, &job->allocs);
}

static Error *alloc_services(Request *request)
{
    Id id = {{0}};
    Alloc *alloc = id_parse(request->argument, &id) ? state_alloc(request->state, id) : NULL;
    if (request_waits_for(request, alloc ? alloc->modify_index : request->state->table_index[TABLE_ALLOCS],
                          watched_id(id)))
        return NULL;
    if (!alloc)
        return error_new(ERROR_NOT_FOUND, "alloc not found: there is no allocation \"%s\"", request->argument);
    return start_list(request, &instance_steps, &(InstanceList){0}, &(Allocs){&alloc, 1, 1});
}

const Route service_routes[] = {
    {"GET", "/v1/services", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, list_services},
    {"GET", "/v1/service/*", ON_SERVER, "read-job|read-services", ABOUT_NAMESPACE, get_service},
    {"DELETE", "/v1/service/*", ON_SERVER, "submit-job|delete-service-registration", ABOUT_NAMESPACE, delete_instance},
    {"GET", "/v1/job/*/services", ON_SERVER, "read-job", ABOUT_NAMESPACE, job_services},
    {"GET", "/v1/allocation/*/services", ON_SERVER, "read-job", ABOUT_ALLOC, alloc_services},
    {0},
};
