/* Tries a plugin against the rules of the SDK. Each rule runs in a process of its own, so that a crash or a hang is
 * that rule's failure, and whatever it leaves behind is found and removed. It forks: call it before any thread starts.
 */
#pragma once

#include "plugin/host/registry.h"

typedef struct {
    const char *path;
    PluginOptions options;  /* the paths of the shim and the helper, and any node settings */
    const Value *settings;  /* may be NULL */
    const Value *inputs;    /* what rules need from the plugin's author, by the name of its flag, such as "task" */
    int64_t exiting_status; /* of the task of the input "exiting" */
    int64_t timeout_ns;     /* for each rule */
} Conformance;

typedef enum {
    RULE_KEPT,
    RULE_BROKEN,
    RULE_SKIPPED,
} RuleOutcome;

/* `reason` is NULL for a rule that is kept. */
typedef void RuleReport(void *context, bool isolated, const char *rule, RuleOutcome outcome, const char *reason);

/* Fails only if the rules could not be tried. */
MUST_USE Error *conformance_run(const Conformance *conformance, RuleReport *report, void *context);
