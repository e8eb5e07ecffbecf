/* The web page's lists of jobs: those that have no parent, the launches of one, and those that are held up. Each counts
 * all that match and sends one page, so that its size does not grow with the number of launches. */
#include <inttypes.h>

#include "api/request/long_reply.h"
#include "api/request/views.h"
#include "base/os/clock.h"
#include "model/job/cron.h"

enum {
    MOST_PER_PAGE = 1000,
    MOST_WORDS = 16,
    /* An entry that is only passed over costs far less than a row of another list. */
    ENTRIES_PER_SLICE = ROWS_PER_SLICE * 4,
    ENTRIES_PER_CLOCK_READING = 64,
};

/* A job may be in several: one that runs may have a rollout or a launch that failed. */
typedef enum {
    STATE_ALL,
    STATE_RUNNING,
    STATE_PENDING,
    STATE_FAILED,
    STATE_SUCCEEDED,
    STATE_STOPPED,
    STATE_COUNT,
} SurveyState;
static const char *const state_names[] = {"all", "running", "pending", "failed", "succeeded", "stopped"};

typedef struct {
    char *namespace_name, *id;
    int64_t create_index;
} JobKey;

typedef struct {
    LongReply reply;
    const State *state;
    const Rights *rights;
    const char *namespace_name, *parent_id; /* the exchange's; either may be NULL */
    bool only_held;
    SurveyState wanted;
    Strings words;
    /* Launches come newest first, and a page starts at a create index. Other lists skip that many rows. */
    int64_t page_size, page_start;

    JobKey next; /* where the next slice begins */
    int64_t counts[STATE_COUNT], queued_allocs, queued_jobs;
    VEC(JobKey) chosen; /* one more than a page, if there is another */
    size_t written;
} Survey;

static void job_key_free(JobKey *key)
{
    free(key->namespace_name);
    free(key->id);
}

/* The deployment of the present version if it failed, or that of the version before if that was reverted. */
static const Deployment *failed_rollout(const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    if (job->stop)
        return NULL;
    const JobVersion *stable = entry->deployments.count ? job_row_stable_version(entry->row) : NULL;
    VEC_EACH (deployment, &entry->deployments) {
        if (deployment->status != DEPLOYMENT_FAILED || deployment->job_create_index != job->create_index)
            continue;
        /* Failing and going back are one command. */
        bool was_reverted = stable && deployment->decided_index == job->revision;
        if (deployment->job_revision == job->revision || was_reverted)
            return deployment;
    }
    return NULL;
}

static bool awaits_promotion(const Deployment *deployment)
{
    VEC_EACH (group, &deployment->groups)
        if (deployment_awaits_promotion(group) && !group->auto_promote && group->healthy >= group->desired_canaries)
            return true;
    return false;
}

static const char *rollout_word(const JobEntry *entry)
{
    const Deployment *failed = failed_rollout(entry);
    if (failed)
        return failed->job_revision == job_entry_job(entry)->revision ? "failed" : "reverted";
    if (!deployment_is_active(entry->deployment))
        return NULL;
    if (entry->deployment->status == DEPLOYMENT_PAUSED)
        return "paused";
    return awaits_promotion(entry->deployment) ? "promotion" : "running";
}

static int64_t queued_allocs(const JobEntry *entry)
{
    int64_t queued = 0;
    for (size_t group = 0; group < job_entry_job(entry)->groups.count; group++)
        queued += job_entry_queued(entry, group);
    return queued;
}

/* What a job waits for that the queue does not show, or NULL. */
static const char *wait_word(const State *state, const JobEntry *entry)
{
    const Job *job = job_entry_job(entry);
    if (job->stop || entry->status == JOB_DEAD)
        return NULL;
    const char *rollout = rollout_word(entry);
    if (text_equal(rollout, "promotion") || text_equal(rollout, "paused"))
        return rollout;
    int64_t retrying = 0, unknown = 0, starting = 0;
    for (size_t group = 0; group < job->groups.count; group++) {
        retrying += entry->tallies[group].retrying;
        unknown += entry->tallies[group].by_status[CLIENT_UNKNOWN];
        starting += entry->tallies[group].by_status[CLIENT_PENDING];
    }
    if (retrying)
        return "reschedule";
    if (unknown)
        return "node";
    if (state_cluster(state)->scheduler->paused && queued_allocs(entry))
        return "scheduler";
    /* The queue need not have work that is for every node, or that a failed rollout holds back. */
    if ((job_is_per_node(job) || text_equal(rollout, "failed")) && queued_allocs(entry))
        return "placement";
    if (starting)
        return "start";
    return text_equal(rollout, "running") ? "health" : NULL;
}

static bool is_in_state(const JobEntry *entry, SurveyState state)
{
    switch (state) {
    case STATE_RUNNING:
        return entry->row ? entry->status == JOB_RUNNING : entry->busy_children > 0;
    case STATE_PENDING:
        return entry->status == JOB_PENDING;
    case STATE_FAILED:
        return entry->outcome == JOB_FAILED || entry->failed_children ||
               (entry->deployments.count && entry->row && failed_rollout(entry));
    case STATE_SUCCEEDED:
        return entry->outcome == JOB_SUCCEEDED;
    case STATE_STOPPED:
        return entry->outcome == JOB_STOPPED || !entry->row;
    default:
        return true;
    }
}

static bool has_word(const JobEntry *entry, const char *word)
{
    const Job *job = job_entry_job(entry);
    if (strcasestr(entry->id, word) || strcasestr(entry->namespace_name, word))
        return true;
    if (!job)
        return false;
    VEC_EACH (pair, &job->meta)
        if (strcasestr(text_or_empty(pair.value), word))
            return true;
    return text_equal(job_kind_names[job->kind], word);
}

static int64_t child_count(const JobEntry *entry)
{
    return entry->children[JOB_PENDING] + entry->children[JOB_RUNNING] + entry->children[JOB_DEAD];
}

/* A job that is purged is listed for as long as it has launches, since they are found by way of it. */
static bool belongs(const Survey *survey, const JobEntry *entry, const JobEntry *parent)
{
    if (survey->parent_id)
        return parent && entry->parent == parent;
    if (survey->only_held ? !entry->row || !entry->busy : entry->parent || (!entry->row && !child_count(entry)))
        return false;
    return rights_permit(survey->rights, "list-jobs", entry->namespace_name, NULL);
}

static int compare_newest_first(const void *a, const void *b)
{
    int64_t first = ((const JobKey *)a)->create_index, second = ((const JobKey *)b)->create_index;
    return (first < second) - (first > second);
}

static void keep_newest(Survey *survey)
{
    vec_sort(&survey->chosen, compare_newest_first);
    while ((int64_t)survey->chosen.count > survey->page_size + 1)
        job_key_free(&vec_pop(&survey->chosen));
}

static void choose(Survey *survey, const JobEntry *entry)
{
    int64_t create_index = survey->parent_id ? job_entry_job(entry)->create_index : 0;
    bool is_on_page = survey->parent_id ? !survey->page_start || create_index <= survey->page_start
                                        : survey->counts[survey->wanted] > survey->page_start &&
                                              (int64_t)survey->chosen.count <= survey->page_size;
    if (is_on_page)
        vec_push(&survey->chosen, (JobKey){xstrdup(entry->namespace_name), xstrdup(entry->id), create_index});
    if ((int64_t)survey->chosen.count > 2 * (survey->page_size + 1))
        keep_newest(survey);
}

static void consider(Survey *survey, const JobEntry *entry)
{
    VEC_EACH (word, &survey->words)
        if (!has_word(entry, word))
            return;
    if (survey->only_held) {
        int64_t queued = queued_allocs(entry);
        survey->queued_allocs += queued;
        survey->queued_jobs += queued > 0;
        if (!wait_word(survey->state, entry))
            return;
    }
    for (SurveyState state = 0; state < STATE_COUNT; state++)
        survey->counts[state] += is_in_state(entry, state);
    if (is_in_state(entry, survey->wanted))
        choose(survey, entry);
}

/* The entries are ordered by namespace and id, and the id of a launch begins with that of its parent. */
static bool is_in_range(const Survey *survey, const JobEntry *entry)
{
    if (!entry || (survey->namespace_name && !text_equal(entry->namespace_name, survey->namespace_name)))
        return false;
    return !survey->parent_id || text_after(entry->id, survey->parent_id);
}

static const JobEntry *find_parent(const Survey *survey)
{
    return survey->parent_id ? state_job_entry(survey->state, survey->namespace_name, survey->parent_id) : NULL;
}

/* 0 if there is none. */
static int64_t next_launch_ns(const Job *job)
{
    if (!job || !job->periodic || !job->periodic->enabled || job->stop || (job->parameterized && !job->dispatched))
        return 0;
    Cron *cron;
    AUTO_ERROR Error *error = cron_new(job->periodic, &cron);
    if (error)
        return 0;
    int64_t time_ns = cron_next(cron, clock_unix_ns());
    cron_free(cron);
    return time_ns;
}

static void write_head(Survey *survey)
{
    JsonWriter *json = &survey->reply.json;
    json_begin_object(json);
    json_put_object(json, "Counts");
    for (SurveyState state = 0; state < STATE_COUNT; state++)
        json_put_int(json, state_names[state], survey->counts[state]);
    json_end_object(json);
    if (survey->only_held) {
        json_put_int(json, "QueuedAllocations", survey->queued_allocs);
        json_put_int(json, "QueuedJobs", survey->queued_jobs);
    }
    if (survey->parent_id)
        json_put_int(json, "NextLaunch", next_launch_ns(job_entry_job(find_parent(survey))));
    if ((int64_t)survey->chosen.count > survey->page_size) {
        JobKey beyond = vec_pop(&survey->chosen);
        json_put_int(json, "NextToken",
                     survey->parent_id ? beyond.create_index : survey->page_start + survey->page_size);
        job_key_free(&beyond);
    }
    json_put_array(json, "Jobs");
}

static Error *choose_some(LongReply *reply, bool *done)
{
    Survey *survey = CONTAINER_OF(reply, Survey, reply);
    const JobEntry *parent = find_parent(survey);
    int64_t end_ns = clock_monotonic_ns() + FILTERING_PER_SLICE;
    TreeCursor cursor;
    JobEntry *entry = tree_seek(&survey->state->job_entries,
                                &(JobEntry){survey->next.namespace_name, .id = survey->next.id}, &cursor);
    for (int read = 1; is_in_range(survey, entry); entry = tree_next(&cursor), read++) {
        if (read > ENTRIES_PER_SLICE || (read % ENTRIES_PER_CLOCK_READING == 0 && clock_monotonic_ns() > end_ns)) {
            text_set(&survey->next.namespace_name, entry->namespace_name);
            text_set(&survey->next.id, entry->id);
            return NULL;
        }
        if (belongs(survey, entry, parent))
            consider(survey, entry);
    }
    if (survey->parent_id)
        keep_newest(survey);
    write_head(survey);
    *done = true;
    return NULL;
}

static void write_purged(JsonWriter *json, const JobEntry *entry)
{
    json_put_string(json, "ID", entry->id);
    json_put_string(json, "Namespace", entry->namespace_name);
    json_put_string(json, "Status", "purged");
    json_put_object(json, "JobSummary");
    json_put_object(json, "Children");
    json_put_int(json, "Pending", entry->children[JOB_PENDING]);
    json_put_int(json, "Running", entry->children[JOB_RUNNING]);
    json_put_int(json, "Dead", entry->children[JOB_DEAD]);
    json_end_object(json);
    json_put_int(json, "FailedChildren", entry->failed_children);
    json_end_object(json);
}

static void write_job(Survey *survey, const JobEntry *entry)
{
    JsonWriter *json = &survey->reply.json;
    JobView view = job_view(entry, job_entry_job(entry));
    record_write_members(json, &job_stub_type, &view);
    if (survey->parent_id)
        record_write_members(json, &job_meta_type, &view);
    json_put_string(json, "Rollout", rollout_word(entry));
    json_put_string(json, "WaitsFor", wait_word(survey->state, entry));
}

static bool write_some(LongReply *reply)
{
    Survey *survey = CONTAINER_OF(reply, Survey, reply);
    while (survey->written < survey->chosen.count) {
        if (reply->body.size >= BYTES_PER_SLICE)
            return false;
        const JobKey *key = &survey->chosen.items[survey->written++];
        const JobEntry *entry = state_job_entry(survey->state, key->namespace_name, key->id);
        if (!entry || (!entry->row && !child_count(entry)))
            continue;
        json_begin_object(&reply->json);
        if (entry->row)
            write_job(survey, entry);
        else
            write_purged(&reply->json, entry);
        json_end_object(&reply->json);
    }
    json_end_array(&reply->json);
    json_end_object(&reply->json);
    return true;
}

static void survey_free(LongReply *reply)
{
    Survey *survey = CONTAINER_OF(reply, Survey, reply);
    VEC_EACH (key, &survey->chosen)
        job_key_free(&key);
    vec_free(&survey->chosen);
    job_key_free(&survey->next);
    strings_free(&survey->words);
    record_unref(survey->rights);
    free(survey);
}

static Error *read_query(const Request *request, Survey *survey)
{
    const char *state = text_or(exchange_query(request->exchange, "state"), "all");
    survey->parent_id = text_or(exchange_query(request->exchange, "parent"), NULL);
    survey->namespace_name = text_equal(request->namespace_name, "*") ? NULL : request->namespace_name;
    TRY(request_bool(request, "held", &survey->only_held));
    TRY(request_int(request, "per_page", &survey->page_size));
    TRY(request_int(request, "next_token", &survey->page_start));
    if (survey->page_size < 1 || survey->page_size > MOST_PER_PAGE)
        return error_new(ERROR_INVALID, "per_page: %" PRId64 " is not from 1 to %d", survey->page_size, MOST_PER_PAGE);
    if (survey->page_start < 0)
        return error_new(ERROR_INVALID, "next_token: %" PRId64 " is negative", survey->page_start);
    while (survey->wanted < STATE_COUNT && !text_equal(state_names[survey->wanted], state))
        survey->wanted++;
    if (survey->wanted == STATE_COUNT)
        return error_new(ERROR_INVALID, "state: \"%s\" is none of running, pending, failed, succeeded and stopped",
                         state);
    if (survey->parent_id && !survey->namespace_name)
        return error_new(ERROR_INVALID, "namespace: name that of the parent, and not *");
    return survey->parent_id ? NULL : rights_demand(request->rights, "list-jobs", survey->namespace_name, NULL);
}

static bool waits(Request *request, const Survey *survey)
{
    const State *state = request->state;
    if (!survey->parent_id)
        return request_waits(request, state->table_index[TABLE_JOBS], JOB_TABLES);
    const JobEntry *parent = find_parent(survey);
    return request_waits_for(request, parent ? parent->index : state->table_index[TABLE_JOBS],
                             watched_name(WATCHED_JOB, survey->namespace_name, survey->parent_id));
}

static Error *survey_jobs(Request *request)
{
    static const LongReplySteps steps = {choose_some, write_some, survey_free};
    Survey wanted = {.state = request->state, .page_size = 100};
    TRY(read_query(request, &wanted));
    if (waits(request, &wanted))
        return NULL;
    Survey *survey = xmemdup(&wanted, sizeof wanted);
    survey->rights = record_ref(request->rights);
    survey->next =
        (JobKey){xstrdup(text_or_empty(wanted.namespace_name)), .id = xstrdup(text_or_empty(wanted.parent_id))};
    AUTO_STRINGS Strings words = strings_split(text_or_empty(exchange_query(request->exchange, "search")), ' ');
    VEC_EACH (word, &words)
        if (*word && survey->words.count < MOST_WORDS)
            strings_add(&survey->words, word);
    long_reply_start(&survey->reply, &steps, request);
    return NULL;
}

const Route job_survey_routes[] = {
    {"GET", "/v1/jobs/survey", ON_SERVER, "list-jobs|read-job", ABOUT_NAMESPACE, survey_jobs},
    {0},
};
