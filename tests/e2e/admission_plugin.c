/* An admission plugin for tests. It appends a line about each submission to the file "reviews" in its own folder, and
 * does what a file there named "verdict", or else the job's meta "verdict", says. */
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include <orch/admission.h>

static FILE *open_beside(const OrchHost *host, const char *name, const char *mode)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", host->plugin_dir, name);
    return fopen(path, mode);
}

static bool has_file(const OrchHost *host, const char *name)
{
    FILE *file = open_beside(host, name, "re");
    return file && fclose(file) == 0;
}

static bool review(void *self, OrchCall *call, const OrchSubmission *submission, OrchFindings *findings)
{
    const OrchValue *job = submission->job, *meta = orch_get(job, "Meta");
    char verdict[32] = "";
    FILE *file = open_beside(self, "verdict", "re");
    if (file) {
        fgets(verdict, sizeof verdict, file);
        fclose(file);
    } else if (orch_get_string(meta, "verdict")) {
        snprintf(verdict, sizeof verdict, "%s", orch_get_string(meta, "verdict"));
    }
    file = open_beside(self, "reviews", "ae");
    if (file) {
        fprintf(file, "%d %s %d\n", submission->action, orch_get_string(job, "ID"),
                (int)orch_get_int(orch_first(orch_get(job, "TaskGroups")), "Count"));
        fclose(file);
    }
#ifdef TRUSTS_CONFIG
    const OrchValue *task = orch_first(orch_get(orch_first(orch_get(job, "TaskGroups")), "Tasks"));
    if (orch_get_string(orch_get(task, "Config"), "image")[0] == 'r')
        findings->refuse(findings, NULL);
#endif
    if (strcmp(verdict, "refuse") == 0)
        orch_refuse_job(findings, "not today");
    if (strcmp(verdict, "warn") == 0)
        orch_warn_of_job(findings, "mind the gap");
    if (strcmp(verdict, "lineage") == 0)
        orch_warn_of_job(findings, "parent \"%s\", dispatched %d, version %d", orch_get_string(job, "ParentID"),
                         orch_get_bool(job, "Dispatched"), (int)orch_get_int(job, "Version"));
    if (strcmp(verdict, "crash") == 0)
        raise(SIGKILL);
    /* It admits the job even when it is cancelled. */
    while (strcmp(verdict, "wait") == 0 && !has_file(self, "go") && !call->cancelled(call))
        poll(NULL, 0, 5);
    while (strcmp(verdict, "hang") == 0 && !has_file(self, "go"))
        poll(NULL, 0, 5);
    return strcmp(verdict, "fail") != 0 || orch_fail(call, ORCH_DENIED, "the rule book is missing");
}

static const void *find_interface(const char *id)
{
    static const OrchAdmission admission = {.size = sizeof admission, .review = review};
    return strcmp(id, ORCH_ADMISSION) == 0 ? &admission : NULL;
}

const OrchPlugin orch_plugin = {ORCH_PLUGIN_HEAD, .name = NAME, .version = "1.0", .interface = find_interface};
