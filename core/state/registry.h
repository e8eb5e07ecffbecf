/* The service registry. It is no table, but an index of what the allocations that run and are wanted have reported, so
 * nothing can be left behind in it. State.services_index says when it last changed, which is always in a command that
 * changes TABLE_ALLOCS. */
#pragma once

#include "state/state.h"

extern const TreeOrder registration_order;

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

/* What a change of an allocation does to the registry: `visit` gets each instance that came, changed or, if `gone`,
 * went. It may take a reference. */
typedef void RegistryVisitor(void *context, const Registration *instance, bool gone);
void registry_diff(const Change *change, RegistryVisitor *visit, void *context);
