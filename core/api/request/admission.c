/* Asks the admission plugins about a job, off the loop. */
#include "api/request/admission.h"

#include "api/request/internal.h"
#include "base/os/log.h"
#include "plugin/host/facts.h"
#include "plugin/interfaces/admission.h"

/* For all the plugins together, with any wait for a worker. It also ends the wait for one that ignores its deadline. */
#define REVIEW_TIMEOUT (15 * SECOND)

enum {
    /* The job is reviewed again if another write changes it meanwhile, as one can what is being scaled. */
    MOST_ATTEMPTS = 5,
    /* As JSON. It must fit in a message to an isolated plugin. */
    LARGEST_JOB_MIB = 15,
};

struct Review {
    Work work;
    Request *request; /* NULL once that has ended */
    bool running;
    int attempt;
    Job *job;
    OrchAction action;
    char *token_name;
    _Atomic(const Plugin *) asked; /* the latest; the loop may only compare it */

    /* The worker's, while it runs. */
    Plugins plugins; /* borrowed */
    Strings refusals, warnings;
    Error *failure;
    char *failed_plugin;
};

static void release_plugins(Review *review)
{
    VEC_EACH (plugin, &review->plugins)
        plugin_free(plugin);
    vec_free(&review->plugins);
}

void review_free(Review *review)
{
    if (!review)
        return;
    if (review->running) {
        review->request = NULL;
        work_cancel(&review->work);
        return;
    }
    release_plugins(review);
    record_unref(review->job);
    free(review->token_name);
    strings_free(&review->refusals);
    strings_free(&review->warnings);
    error_free(review->failure);
    free(review->failed_plugin);
    free(review);
}

static Error *ask_plugin(Review *review, const Plugin *plugin, const OrchSubmission *submission)
{
    AUTO_FINDINGS Findings findings = {0};
    review->asked = plugin;
    Error *error = admission_review(plugin, &review->work.call, submission, &findings);
    /* A plugin that is cancelled may return before it has judged the whole job. */
    if (!error && review->work.call.cancelled)
        error = error_new(ERROR_CANCELED, "it answered too late");
    if (error) {
        review->failed_plugin = xstrdup(plugin->name);
        return error_wrap(error, "the admission plugin %s failed", plugin->name);
    }
    VEC_EACH (reason, &findings.refusals)
        vec_push(&review->refusals, xasprintf("refused by the admission plugin %s: %s", plugin->name,
                                              text_or(reason, "it gave no reason")));
    VEC_EACH (reason, &findings.warnings)
        vec_push(&review->warnings, xasprintf("the admission plugin %s: %s", plugin->name, reason));
    return NULL;
}

static Error *export_job(const Job *job, OrchValue **tree)
{
    AUTO_FREE char *text = record_to_json(job, false);
    if (strlen(text) > LARGEST_JOB_MIB * MEBIBYTE)
        return error_new(ERROR_INVALID, "as JSON it has %zu bytes, and the limit is %d MiB; split it", strlen(text),
                         LARGEST_JOB_MIB);
    return admission_job_tree(text, tree);
}

static Error *ask_plugins(Review *review)
{
    AUTO_FREE OrchValue *job = NULL;
    AUTO_ERROR Error *unfit = export_job(review->job, &job);
    if (unfit) {
        vec_push(&review->refusals, xasprintf("the admission plugins cannot review this job: %s", unfit->message));
        return NULL;
    }
    OrchSubmission submission = {sizeof submission, review->action, job, review->token_name};
    VEC_EACH (plugin, &review->plugins)
        TRY(ask_plugin(review, plugin, &submission));
    return NULL;
}

static Error *run_review(Work *work)
{
    Review *review = CONTAINER_OF(work, Review, work);
    Error *error = ask_plugins(review);
    release_plugins(review); /* After a reload this may unload one, which is not for the loop. */
    return error;
}

static void on_reviewed(Work *work, Error *error)
{
    Review *review = CONTAINER_OF(work, Review, work);
    review->running = false;
    review->failure = error;
    if (review->request)
        request_resume(review->request);
    else
        review_free(review);
}

/* Takes the cause. It is the cluster's fault and not the job's, whatever code the plugin gave. */
static Error *cannot_admit(const Job *job, Error *cause)
{
    AUTO_ERROR Error *taken = cause;
    log_warn("api", "cannot admit the job %s: %s", job->id, taken->message);
    return error_new(ERROR_UNAVAILABLE, "the job cannot be admitted until an operator repairs or disables a plugin: %s",
                     taken->message);
}

static void on_timeout(void *context)
{
    Request *request = context;
    Plugin *late = NULL;
    VEC_EACH (plugin, &request->plugins->plugins)
        if (plugin == request->review->asked)
            late = plugin;
    Error *cause = error_new(ERROR_TIMEOUT, "the admission plugin%s%s gave no answer within %s", late ? " " : "s",
                             late ? late->name : "", duration_format(REVIEW_TIMEOUT).text);
    if (late && !plugin_can_probe(late))
        text_set(&late->probe_error, cause->message);
    request_abort(request, cannot_admit(request->review->job, cause));
}

static Error *find_plugins(const PluginRegistry *registry, Plugins *plugins)
{
    VEC_EACH (plugin, &registry->plugins) {
        if (plugin_serves(plugin, &admission_interface))
            vec_push(plugins, plugin);
        else if (plugin->enabled && plugin->load_error && plugin_offer(plugin, &admission_interface))
            return error_wrap(error_copy(plugin->load_error), "the admission plugin %s did not load", plugin->name);
    }
    return NULL;
}

static void start_review(Request *request, const Job *job, OrchAction action, const Plugins *plugins)
{
    static const WorkKind kind = {"admission", WORK_START, 0, run_review, on_reviewed, NULL};
    const Rights *rights = request->rights;
    Review *review = NEW(Review);
    *review = (Review){.request = request,
                       .running = true,
                       .attempt = request->review ? request->review->attempt + 1 : 1,
                       .job = record_ref(job),
                       .action = action,
                       .token_name = rights && rights->token ? xstrdup(text_or_empty(rights->token->name)) : NULL};
    VEC_EACH (plugin, plugins)
        vec_push(&review->plugins, plugin_borrow(plugin));
    review_free(request->review);
    request->review = review;
    request_suspend(request, on_timeout, REVIEW_TIMEOUT);
    workers_submit(request->api->admission_workers, &review->work, &kind, NULL);
}

/* For `plugin list`. A plugin that has a probe is judged by that. */
static void note_health(const Review *review, const Plugins *plugins)
{
    VEC_EACH (plugin, plugins) {
        bool has_failed = text_equal(plugin->name, review->failed_plugin);
        if (!plugin_can_probe(plugin) && (has_failed || !review->failure))
            text_set(&plugin->probe_error, has_failed ? review->failure->message : NULL);
    }
}

static Error *take_verdict(Request *request, Review *review)
{
    if (review->failure)
        return cannot_admit(review->job, error_copy(review->failure));
    VEC_EACH (warning, &review->warnings)
        strings_add(&request->warnings, warning);
    AUTO_FREE char *refusals = strings_join(&review->refusals, "\n");
    return review->refusals.count ? error_new(ERROR_INVALID, "%s", refusals) : NULL;
}

Error *request_review(Request *request, const Job *job, OrchAction action)
{
    AUTO_VEC Plugins plugins = {0};
    Error *broken = find_plugins(request->plugins, &plugins);
    if (broken)
        return cannot_admit(job, broken);
    if (plugins.count == 0)
        return NULL;
    Review *earlier = request->review;
    if (earlier && earlier->asked)
        note_health(earlier, &plugins);
    if (earlier && (earlier->failure || record_equal(earlier->job, job)))
        return take_verdict(request, earlier);
    if (earlier && earlier->attempt == MOST_ATTEMPTS)
        return error_new(ERROR_CONFLICT, "job \"%s\" keeps changing while it is reviewed; try again", job->id);
    start_review(request, job, action, &plugins);
    return NULL;
}

bool request_awaits_review(const Request *request)
{
    return request->review && request->review->running;
}
