/* What the rules of an interface are written with. plugin/check/conformance.h tries them. */
#pragma once

#include "base/data/id.h"
#include "plugin/check/conformance.h"
#include "plugin/host/interface.h"

/* One rule's surroundings. */
typedef struct {
    const Conformance *conformance;
    char *folder;        /* empty at first */
    IdText id;           /* new for each rule, to name what it makes */
    int64_t deadline_ns; /* for waiting, shortly before the process is killed */
    const Plugin *plugin;
    Call call;
} RuleContext;

typedef Error *RuleStep(RuleContext *context);

/* Each step runs in a process of its own, with a new instance of the plugin. */
struct Rule {
    const char *name;
    RuleStep *check;
    /* The rest is optional. */
    const char *needs; /* the input without which it is skipped: see Conformance.inputs */
    RuleStep *before;  /* its process is killed afterwards */
    RuleStep *after;   /* removes what the others made, even if they failed */
    bool needs_root;   /* it is skipped for any other user */
};

#define REQUIRE(condition, ...)                                                                                        \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            return error_new(ERROR_FAILED, __VA_ARGS__);                                                               \
    } while (0)

/* NULL if it was not given. */
const Value *rule_input(const RuleContext *context, const char *name);
/* Runs the step with a call that is cancelled already. It may finish or give up, but must do so soon. */
MUST_USE Error *rule_returns_when_cancelled(RuleContext *context, RuleStep *step);
/* For an interface with a probe. */
MUST_USE Error *rule_probe_gives_sources(RuleContext *context);
