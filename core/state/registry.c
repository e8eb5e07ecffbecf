/* The index of services. */
#include "state/registry.h"

#include <ctype.h>
#include <strings.h>

#include "state/apply.h"

static int compare_service_names(const char *left, const char *right)
{
    return strcasecmp(text_or_empty(left), text_or_empty(right)) ?: text_compare(left, right);
}

static int compare_registrations(const void *a, const void *b)
{
    const Registration *left = a, *right = b;
    int order = text_compare(left->namespace_name, right->namespace_name);
    order = order ?: compare_service_names(left->name, right->name);
    return order ?: text_compare(left->id, right->id);
}

static int compare_entries(const void *a, const void *b)
{
    const ServiceEntry *left = a, *right = b;
    return text_compare(left->namespace_name, right->namespace_name) ?: compare_service_names(left->name, right->name);
}

static void retain(void *row)
{
    record_ref(row);
}

static void release(void *row)
{
    record_unref(row);
}

const TreeOrder registration_order = {NULL, compare_registrations, retain, release};
const TreeOrder service_entry_order = {.compare = compare_entries};

const Registrations *registry_offered_by(const Alloc *alloc)
{
    static const Registrations none;
    bool serves = alloc && alloc->report && alloc->desired == DESIRED_RUN &&
                  (alloc->status == CLIENT_PENDING || alloc->status == CLIENT_RUNNING);
    return serves ? &alloc->report->services : &none;
}

static Registration *instance_new(const Alloc *alloc, const Registration *reported)
{
    Registration *instance = record_clone(reported);
    instance->id = xasprintf("_nomad-task-%s-%s", ID_TEXT(alloc->id), text_or_empty(reported->key));
    instance->namespace_name = xstrdup(alloc->job->namespace_name);
    instance->job_id = xstrdup(alloc->job->id);
    instance->alloc_id = alloc->id;
    instance->node_id = alloc->node_id;
    instance->create_index = alloc->create_index;
    instance->modify_index = alloc->modify_index;
    return instance;
}

void registry_diff(const Change *change, RegistryVisitor *visit, void *context)
{
    const Registrations *before = registry_offered_by(change->before), *after = registry_offered_by(change->after);
    if (records_equal(before, after))
        return;
    VEC_EACH (old, before) {
        const Registration *heir = records_find(after, old->key);
        if (heir && text_equal(heir->name, old->name))
            continue;
        AUTO_RECORD Registration *instance = instance_new(change->before, old);
        visit(context, instance, true);
    }
    VEC_EACH (fresh, after) {
        if (record_equal(fresh, records_find(before, fresh->key)))
            continue;
        AUTO_RECORD Registration *instance = instance_new(change->after, fresh);
        visit(context, instance, false);
    }
}

static ServiceEntry *find_entry(const State *state, const char *namespace_name, const char *name)
{
    return tree_find(&state->service_entries, &(ServiceEntry){(char *)namespace_name, .name = (char *)name});
}

void service_entry_free(ServiceEntry *entry)
{
    tally_free(&entry->tags);
    vec_free(&entry->instances);
    free(entry->namespace_name);
    free(entry->name);
    free(entry);
}

static void enter(ServiceEntry *entry, Registration *instance)
{
    instance->slot = entry->instances.count;
    vec_push(&entry->instances, instance);
    VEC_EACH (tag, &instance->tags)
        tally_add(&entry->tags, tag);
}

static void leave(ServiceEntry *entry, const Registration *instance)
{
    assert(entry->instances.items[instance->slot] == instance);
    Registration *last = vec_pop(&entry->instances);
    last->slot = instance->slot;
    entry->instances.items[last->slot] = last;
    VEC_EACH (tag, &instance->tags)
        tally_remove(&entry->tags, tag);
}

static void index_instance(void *context, const Registration *instance, bool gone)
{
    State *state = context;
    ServiceEntry *entry = find_entry(state, instance->namespace_name, instance->name);
    if (!entry) {
        entry = NEW(ServiceEntry);
        *entry = (ServiceEntry){xstrdup(instance->namespace_name), .name = xstrdup(text_or_empty(instance->name))};
        tree_put(&state->service_entries, entry);
    }
    const Registration *before = tree_find(&state->services, instance);
    if (before)
        leave(entry, before);
    if (gone) {
        tree_remove(&state->services, instance);
    } else {
        tree_put(&state->services, record_ref(instance));
        enter(entry, (Registration *)instance);
    }
    state->services_index = entry->index = state->index;
    if (!entry->instances.count) {
        tree_remove(&state->service_entries, entry);
        service_entry_free(entry);
    }
}

void index_services(State *state, const Change *change)
{
    registry_diff(change, index_instance, state);
}

/* The one that sorts first. */
static char *first_spelling(const char *name)
{
    char *spelling = xstrdup(name);
    for (char *at = spelling; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return spelling;
}

const ServiceEntry *registry_seek_service(const State *state, const char *namespace_name, const char *name,
                                          TreeCursor *cursor)
{
    AUTO_FREE char *spelling = first_spelling(name);
    return tree_seek(&state->service_entries, &(ServiceEntry){(char *)namespace_name, .name = spelling}, cursor);
}

bool service_entry_is(const ServiceEntry *entry, const char *namespace_name, const char *name)
{
    return entry && text_equal(entry->namespace_name, namespace_name) && strcasecmp(entry->name, name) == 0;
}

int64_t registry_service_index(const State *state, const char *namespace_name, const char *name)
{
    const ServiceEntry *entry = find_entry(state, namespace_name, name);
    return entry ? entry->index : state->services_index;
}

static Registration *seek_within(RegistrySearch *search, const char *namespace_name)
{
    AUTO_FREE char *name = search->any_case ? first_spelling(search->name) : xstrdup(search->name);
    return tree_seek(search->registry, &(Registration){.namespace_name = (char *)namespace_name, .name = name},
                     &search->cursor);
}

/* The matches of one namespace lie side by side, so it leaps from each namespace to the next. */
static Registration *match_from(RegistrySearch *search, Registration *row)
{
    while (row && (!search->namespace_name || text_equal(row->namespace_name, search->namespace_name))) {
        const char *name = text_or_empty(row->name);
        int side = search->name ? strcasecmp(name, search->name) : 0;
        if (!side && search->name && !search->any_case)
            side = text_compare(row->name, search->name);
        if (!side)
            return row;
        AUTO_FREE char *place = xasprintf("%s%s", row->namespace_name, side > 0 ? "\1" : "");
        row = seek_within(search, place);
    }
    return NULL;
}

Registration *registry_first(RegistrySearch *search, const Tree *registry)
{
    search->registry = registry;
    return match_from(search, seek_within(search, search->namespace_name));
}

Registration *registry_next(RegistrySearch *search)
{
    return match_from(search, tree_next(&search->cursor));
}

void registry_add_of_alloc(const Tree *registry, const Alloc *alloc, Registrations *found)
{
    VEC_EACH (reported, registry_offered_by(alloc)) {
        AUTO_RECORD Registration *probe = instance_new(alloc, reported);
        Registration *instance = tree_find(registry, probe);
        if (instance)
            vec_push(found, instance);
    }
}

Error *apply_withdraw_service(State *state, WithdrawService *command, Outcome *outcome)
{
    (void)outcome;
    const Alloc *present = state_alloc(state, command->alloc_id);
    const Registration *withdrawn = records_find(registry_offered_by(present), command->key);
    if (!present || !withdrawn)
        return error_new(ERROR_NOT_FOUND, "service registration not found: it has gone already");
    Alloc *alloc = record_clone(present);
    record_replace(&alloc->report, record_clone(present->report));
    records_free(&alloc->report->services);
    VEC_EACH (each, &present->report->services)
        if (each != withdrawn)
            vec_push(&alloc->report->services, record_ref(each));
    alloc->modify_index = state->index;
    alloc->modify_time_ns = state->time_ns;
    state_put(state, TABLE_ALLOCS, alloc);
    return NULL;
}
