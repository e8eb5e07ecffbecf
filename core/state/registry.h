/* The service registry. It is no table, but an index of what the allocations that run and are wanted have reported, so
 * nothing can be left behind in it. State.services_index says when it last changed, which is always in a command that
 * changes TABLE_ALLOCS. */
#pragma once

#include "base/data/tally.h"
#include "state/state.h"

/* What is derived for each service that has an instance. */
typedef struct {
    char *namespace_name, *name;
    Registrations instances; /* borrowed, in no order */
    Tally tags;              /* of those */
    int64_t index;           /* when one of them last came, changed or went */
} ServiceEntry;

/* By namespace and name, with the spellings of one name side by side; and instances then by id. */
extern const TreeOrder registration_order, service_entry_order;

/* The first entry that is not before any spelling of this name, or NULL. With "" for the name, a namespace's first. */
const ServiceEntry *registry_seek_service(const State *state, const char *namespace_name, const char *name,
                                          TreeCursor *cursor);
/* Whether the entry, which may be NULL, is of a spelling of this name. */
bool service_entry_is(const ServiceEntry *entry, const char *namespace_name, const char *name);
/* When the service of exactly this name last changed, or later. */
int64_t registry_service_index(const State *state, const char *namespace_name, const char *name);

/* Finds instances, healthy or not, in the order of namespace, name and id. */
typedef struct {
    const char *namespace_name, *name; /* either may be NULL, for all */
    bool any_case;                     /* of the name, as DNS wants it */
    const Tree *registry;
    TreeCursor cursor;
} RegistrySearch;

/* `registry` is State.services, or a pinned view of it. These give NULL at the end. */
Registration *registry_first(RegistrySearch *search, const Tree *registry);
Registration *registry_next(RegistrySearch *search);
/* Adds those of one allocation. Free only the array: the registry lends the records until it next changes, and they may
 * be kept by reference. */
void registry_add_of_alloc(const Tree *registry, const Alloc *alloc, Registrations *found);

/* What an allocation, which may be NULL, has reported and is in the registry. */
const Registrations *registry_offered_by(const Alloc *alloc);

/* What a change of an allocation does to the registry: `visit` gets each instance that came, changed or, if `gone`,
 * went. It may take a reference. */
typedef void RegistryVisitor(void *context, const Registration *instance, bool gone);
void registry_diff(const Change *change, RegistryVisitor *visit, void *context);
