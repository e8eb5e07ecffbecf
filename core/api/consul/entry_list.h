/* Answers with a list of the catalog's entries, from a pinned view, a slice at a time. */
#pragma once

#include "api/consul/entry.h"
#include "api/request/route.h"

typedef enum {
    ENTRIES_AS_ARRAY,
    ENTRIES_BY_ID,    /* an object */
    ENTRIES_OF_NODE,  /* the same under "Services", beside "Node"; or null */
    ENTRIES_AS_NAMES, /* an object with the tags of each service */
} EntryLayout;

/* The request's `dc`, `tag`, `node-meta`, `passing` and `filter` narrow it further. */
typedef struct {
    const Type *view; /* see consul_entry_part */
    EntryLayout layout;
    bool has_nodes, has_instances; /* whether those are entries */
    const char *service, *node;    /* a name, or NULL for all */
    const char *status;            /* of a check, or NULL for any */
} EntryQuery;

MUST_USE Error *entry_list_start(Request *request, const EntryQuery *query);
/* Those that have an agent, this server's first. */
Strings catalog_datacenters(const Request *request);
