/* A task's environment, and the ${...} references that only its node can fill in. */
#pragma once

#include "model/cluster/alloc.h"

/* All is borrowed. */
typedef struct {
    const Node *node;
    const char *region;
    const Alloc *alloc;
    const Task *task;
    const char *alloc_dir, *local_dir, *secrets_dir; /* as the task sees them */
    const char *address;                             /* of the group's network namespace, or NULL */
    /* The agent's own environment, or NULL to pass on none of it; and the names to hold back, NULL for the default. */
    char *const *inherited;
    const char *denylist;
    /* An isolated task inherits only a few harmless names, and those that match the operator's patterns, if any. */
    bool is_isolated;
    const char *allowlist;
    const StringMap *credentials;  /* its identities and tokens, by their variables; may be NULL */
    const StringMap *secret_items; /* by NAME.KEY; likewise */
    const StringMap *rendered;     /* what its templates set; may be NULL */
    const StringMap *of_devices;   /* what device plugins set; likewise */
} TaskPlace;

typedef struct {
    const Node *node;
    const char *region;
    StringMap variables;
    StringMap secret_items; /* for references alone */
} Environment;

Environment environment_build(const TaskPlace *place);
void environment_free(Environment *environment);
#define AUTO_ENVIRONMENT CLEANUP(environment_free)

/* A variable or a fact of the node, or NULL. The text may be in `room`. */
const char *environment_get(const Environment *environment, const char *name, IdText *room);
/* Fills in ${NAME}, ${env["NAME"]}, ${attr.NAME}, ${meta.NAME}, ${node.NAME} and ${secret.NAME.KEY}. A reference to
 * nothing stays as it is, for a shell to read, and "$${" gives "${". NULL gives NULL. */
char *environment_expand(const Environment *environment, const char *text);
/* A copy with every string and key expanded. */
Value *environment_expand_value(const Environment *environment, const Value *value);

/* "0,2,3". */
char *ints_join(const Ints *numbers);
