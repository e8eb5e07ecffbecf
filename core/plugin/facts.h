/* Runs a plugin's probe, and keeps and checks what it reports. */
#pragma once

#include "plugin/call.h"
#include "plugin/plugin.h"

typedef enum {
    FACT_ATTRIBUTE,
    FACT_RESOURCE,
    FACT_ADDRESS,
} FactKind;

typedef struct {
    FactKind kind;
    char *name;     /* for an address, its network */
    char *text;     /* an attribute's value, or the address; NULL for a resource */
    int64_t amount; /* a resource's, or an address's speed in Mbit/s */
    char *device, *mac;
    OrchOrigin origin;
    char *source;
} Fact;

typedef struct {
    VEC(Fact) list; /* in the order of reporting */
    Ints cores;
    Strings warnings;
} Facts;

/* Whether it is running and is a driver or a fingerprinter. */
bool plugin_can_probe(const Plugin *plugin);
/* Blocks. A capacity that cannot be true fails the probe. Even after a failure, `facts` has the rest. */
MUST_USE Error *plugin_probe(const Plugin *plugin, Call *call, Facts *facts);
void facts_free(Facts *facts);
#define AUTO_FACTS CLEANUP(facts_free)

/* "probed", "estimated" or "overridden". */
const char *origin_name(OrchOrigin origin);
