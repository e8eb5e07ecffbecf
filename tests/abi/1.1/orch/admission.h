/* An admission plugin judges each job as it is submitted: it refuses the job or warns of it, with a reason. It cannot
 * change a job. Since 1.1.
 *
 * It runs on the leading server, after orch's own checks. Every admission plugin is asked, and one refusal is enough.
 * If review fails, crashes or passes its deadline of 5 s, the job is not let in, and the submitter is told why. */
#pragma once

#include "orch/plugin.h"

#define ORCH_ADMISSION "orch.admission/1"

/* What the submitter does. More may be added, so treat one that you do not know like ORCH_ACTION_REGISTER. */
typedef enum OrchAction {
    ORCH_ACTION_REGISTER,
    ORCH_ACTION_PLAN,     /* Nothing will change. */
    ORCH_ACTION_VALIDATE, /* Nor here. */
    ORCH_ACTION_REVERT,   /* The job is the earlier version, which is reverted to or marked as stable. */
    ORCH_ACTION_SCALE,    /* The job has the new count, which is higher: scaling down is never refused. */
    ORCH_ACTION_DISPATCH, /* The job is the parent, with the meta, priority and payload of the dispatch. */
    ORCH_ACTION_LAUNCH,   /* A periodic job is forced to launch. */
} OrchAction;

typedef struct OrchSubmission {
    size_t size;
    OrchAction action;
    /* As the API and `orch job inspect` show it, with its defaults filled in: "ID", "Namespace", "TaskGroups" and so
     * on. What is empty may be ORCH_NULL. A task's "Config" is as written: a node has yet to fill in references such as
     * ${meta.tag}, and its driver takes a number or a boolean for a string. In a job that is sent with the request,
     * "Version", "Status" and the indexes are empty. */
    const OrchValue *job;
    const char *token_name; /* Of the submitter's ACL token. NULL if there is none. */
} OrchSubmission;

/* Takes the findings about one job. With no refusal, the job is admitted. Valid, on the calling thread, until review
 * returns. The host copies each reason, and shows it to the submitter: say what is wrong, where, and what to do. */
typedef struct OrchFindings OrchFindings;
struct OrchFindings {
    size_t size;
    void (*refuse)(OrchFindings *findings, const char *reason);
    void (*warn)(OrchFindings *findings, const char *reason);
};

typedef struct OrchAdmission {
    size_t size;
    /* Returns true once it has judged the job, whatever it found, and fails only if it cannot judge. One request may
     * bring the same job more than once. Thread: a worker; calls overlap. */
    bool (*review)(void *self, OrchCall *call, const OrchSubmission *submission, OrchFindings *findings);
} OrchAdmission;

static inline ORCH_PRINTF(2, 3) void orch_refuse_job(OrchFindings *findings, const char *format, ...)
{
    char reason[ORCH_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    findings->refuse(findings, reason);
}

static inline ORCH_PRINTF(2, 3) void orch_warn_of_job(OrchFindings *findings, const char *format, ...)
{
    char reason[ORCH_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    findings->warn(findings, reason);
}
