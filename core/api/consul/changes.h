/* When each thing that Consul's readers wait for last changed. The state forgets what has gone, and does not tell a
 * change of health from a new instance, so this keeps its own indexes, from the first such read on. */
#pragma once

#include "api/request/route.h"

typedef struct CatalogChanges CatalogChanges;

typedef enum {
    CATALOG_NAMES,   /* any instance, but for its health */
    CATALOG_HEALTH,  /* any instance or node */
    CATALOG_NODES,   /* any node */
    CATALOG_SERVICE, /* these two have a name, in any letter case */
    CATALOG_NODE,    /* with its instances */
} CatalogPart;

/* As request_waits_for, with Consul's headers. */
bool catalog_waits(Request *request, CatalogPart part, const char *name);
/* The same for the keys that have this prefix. */
bool catalog_waits_for_keys(Request *request, const char *prefix);
/* Accepts NULL. */
void catalog_changes_stop(CatalogChanges *changes);
