/* The index of services. */
#include "state/registry.h"

#include <ctype.h>
#include <strings.h>

#include "state/apply.h"

static int compare_registrations(const void *a, const void *b)
{
    const Registration *left = a, *right = b;
    return text_compare(left->namespace_name, right->namespace_name) ?: strcasecmp(text_or_empty(left->name), text_or_empty(right->name)) ?: text_compare(left->name, right->name) ?: text_compare(left->id, right->id);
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

static const Registrations *offered_by(const Alloc *alloc)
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
    const Registrations *before = offered_by(change->before), *after = offered_by(change->after);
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

static void index_instance(void *context, const Registration *instance, bool gone)
{
    State *state = context;
    if (gone)
        tree_remove(&state->services, instance);
    else
        tree_put(&state->services, record_ref(instance));
    state->services_index = state->index;
}

void index_services(State *state, const Change *change)
{
    registry_diff(change, index_instance, state);
}

static Registration *seek_within(RegistrySearch *search, const char *namespace_name)
{
    AUTO_FREE char *name = xstrdup(search->name);
    for (char *at = name; search->any_case && *at; at++) /* Of all its spellings, this one sorts first. */
        *at = (char)toupper((unsigned char)*at);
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
    VEC_EACH (reported, offered_by(alloc)) {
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
    const Registration *withdrawn = records_find(offered_by(present), command->key);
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
