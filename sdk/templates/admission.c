/* The starter admission plugin: refuses a job that names no owner. orch/admission.h says what else it could see. */
#include <orch/admission.h>

/* Called on the leader for each job that is submitted. It returns true whether or not it refuses the job. */
static bool review(void *self, OrchCall *call, const OrchSubmission *submission, OrchFindings *findings)
{
    (void)self;
    (void)call;
    const OrchValue *job = submission->job; /* `orch job run -output FILE` shows its keys. */
    if (!orch_get_string(orch_get(job, "Meta"), "owner"))
        orch_refuse_job(findings, "the job names no owner; add meta { owner = \"TEAM\" }");
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchAdmission admission = {.size = sizeof admission, .review = review};
    return strcmp(id, ORCH_ADMISSION) == 0 ? &admission : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "starter",
    .version = "0.1.0",
    .summary = "Refuses jobs that name no owner.",
    .interface = find_interface,
};
