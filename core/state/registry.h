/* The service registry. It is no table, but an index of what the allocations that run and are wanted have reported, so
 * nothing can be left behind in it. State.services_index says when it last changed, which is always in a command that
 * changes TABLE_ALLOCS. */
#pragma once

#include "state/state.h"

extern const TreeOrder registration_order;

/* The instances of a service, healthy or not, by id. With NULL for the name, those of every service, by name; and with
 * NULL for the namespace too, those of every namespace. Free only the array: the state lends the records until it next
 * changes, and they may be kept by reference. */
Registrations registry_find(const State *state, const char *namespace_name, const char *name);
/* Those of one name in any letter case, as DNS wants it. */
Registrations registry_find_any_case(const State *state, const char *namespace_name, const char *name);
/* Adds those of one allocation, on the same terms. */
void registry_add_of_alloc(const State *state, const Alloc *alloc, Registrations *found);

/* What a change of an allocation does to the registry: `visit` gets each instance that came, changed or, if `gone`,
 * went. It may take a reference. */
typedef void RegistryVisitor(void *context, const Registration *instance, bool gone);
void registry_diff(const Change *change, RegistryVisitor *visit, void *context);
