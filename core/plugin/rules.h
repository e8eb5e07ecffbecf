/* The rules that plugin/conformance.h tries. */
#pragma once

#include "base/id.h"
#include "plugin/call.h"
#include "plugin/conformance.h"

/* One rule's surroundings. */
typedef struct {
    const Conformance *conformance;
    char *folder; /* empty at first */
    IdText run_id;
    int64_t deadline_ns; /* for waiting, shortly before the process is killed */
    const Plugin *plugin;
    Call call;
} Trial;

typedef Error *TrialStep(Trial *trial);

typedef enum {
    NEEDS_NOTHING,
    NEEDS_TASK,
    NEEDS_EXITING_TASK,
} RuleNeed;

typedef struct {
    PluginKind kind;
    const char *name;
    TrialStep *check;
    RuleNeed need;
    TrialStep *before; /* optional: runs in an earlier process, which is then killed */
} Rule;

/* Ends with a zeroed row. */
extern const Rule conformance_rules[];

/* Removes the trial's run. */
MUST_USE Error *trial_clean_up(Trial *trial);
