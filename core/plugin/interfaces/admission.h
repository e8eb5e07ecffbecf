/* The admission interface: see orch/admission.h. api/request/admission.h asks it about each job. */
#pragma once

#include "orch/admission.h"
#include "plugin/host/interface.h"

typedef struct {
    OrchFindings table;
    Strings refusals, warnings;
} Findings;

extern const Interface admission_interface;

/* plugin_call for `review`. The findings start zeroed. */
MUST_USE Error *admission_review(const Plugin *plugin, Call *call, const OrchSubmission *submission,
                                 Findings *findings);
void findings_free(Findings *findings);
#define AUTO_FINDINGS CLEANUP(findings_free)

/* A job's JSON as the tree that a plugin sees. The caller frees it with free(). */
MUST_USE Error *admission_job_tree(const char *json_text, OrchValue **job);
