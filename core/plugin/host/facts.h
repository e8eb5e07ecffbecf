/* Runs a plugin's probe, and keeps and checks what it reports. */
#pragma once

#include "orch/fingerprint.h"
#include "plugin/host/interface.h"

typedef enum {
    FACT_ATTRIBUTE,
    FACT_RESOURCE,
    FACT_ADDRESS,
    FACT_UNIT,
} FactKind;

typedef struct {
    Record record;
    FactKind kind;
    char *name;     /* for an address, its network; for a unit, its resource */
    char *text;     /* an attribute's value, the address, or a unit's id; NULL for a resource */
    int64_t amount; /* a resource's, or an address's speed in Mbit/s */
    char *device, *mac;
    OrchOrigin origin;
    char *source;
    /* As in an OrchUnit. */
    Strings attributes;
    char *problem, *default_variable;
} Fact;

typedef struct {
    VEC(Fact *) list; /* in the order of reporting */
    Ints cores;
    Strings network_modes;
    Strings warnings;
} Facts;

extern const Type facts_type;

/* The OrchFacts for a probe's invoker. It copies what it is told, unchecked. */
typedef struct {
    OrchFacts table;
    Facts *facts;
} FactRecorder;

FactRecorder fact_recorder(Facts *facts);
/* Adds to `facts` those of `reported` that can be true, and fails if any cannot. The node's settings may override a
 * resource. */
MUST_USE Error *facts_accept(Facts *facts, const Facts *reported, const OrchValue *node_settings);

/* Whether it serves an interface that has a probe. */
bool plugin_can_probe(const Plugin *plugin);
/* Calls the probe of each, and blocks. A capacity that cannot be true fails it. Even after a failure, `facts` has the
 * rest. */
MUST_USE Error *plugin_probe(const Plugin *plugin, Call *call, Facts *facts);
void facts_free(Facts *facts);
#define AUTO_FACTS CLEANUP(facts_free)

/* Whether the text is NAME=value. */
bool is_assignment(const char *text);
/* The same for two units if they have one vendor, type and id. The caller frees it. */
char *unit_identity(const char *resource, const char *id);

/* "probed", "estimated" or "overridden". */
const char *origin_name(OrchOrigin origin);
