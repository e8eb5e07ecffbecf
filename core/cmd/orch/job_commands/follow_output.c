/* Waits for a batch job to end, and may stream its output meanwhile. Standard output gets nothing but the tasks' own.
 */
#include <pthread.h>
#include <unistd.h>

#include "base/os/file.h"
#include "cmd/orch/job_commands/follow.h"
#include "cmd/orch/job_commands/frames.h"

#define TO_RUN_AGAIN "To run it again, first: orch job stop -purge JOB"

enum {
    MOST_READERS = 64, /* further logs wait their turn */
    LONGEST_LINE = 64 << 10,
};

typedef struct {
    char *alloc_id, *task;
    char *label; /* put before each line; NULL if the job has only one task */
    int out;
    Buf line;
} Log;

typedef struct {
    const Cli *cli;
    bool streams, labelled;
    Hash seen; /* of logs and of notes */
    pthread_t readers[MOST_READERS];
    size_t reader_count;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    VEC(Log *) logs;
    size_t taken, finished;
    bool closed, incomplete;
} Follower;

static Error *write_line(Log *log)
{
    static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
    AUTO_BUF Buf whole = {0};
    buf_add_text(&whole, log->label);
    buf_add(&whole, log->line.data, log->line.size);
    if (whole.data[whole.size - 1] != '\n')
        buf_add_char(&whole, '\n');
    buf_resize(&log->line, 0);
    pthread_mutex_lock(&writing);
    Error *error = fd_write_all(log->out, "the output", whole.data, whole.size);
    pthread_mutex_unlock(&writing);
    return error;
}

static Error *write_output(void *context, const void *data, size_t size)
{
    Log *log = context;
    if (!log->label)
        return fd_write_all(log->out, "the output", data, size);
    for (const char *at = data, *end = at + size; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at)), *next = newline ? newline + 1 : end;
        buf_add(&log->line, at, (size_t)(next - at));
        if (newline || log->line.size >= LONGEST_LINE)
            TRY(write_line(log));
        at = next;
    }
    return NULL;
}

static Error *read_log(const Cli *cli, Log *log, bool *has_gap)
{
    const char *type = log->out == STDOUT_FILENO ? "stdout" : "stderr";
    AUTO_FREE char *name = xasprintf("%s of task \"%s\" of allocation %.8s", type, log->task, log->alloc_id);
    AUTO_FRAMES Frames frames = {write_output, log, .name = name};
    TRY_WRAP(remote_stream(cli, frames_decode, &frames,
                           "/v1/client/fs/logs/%s?task=%s&type=%s&follow=true&until_ended=true", log->alloc_id,
                           log->task, type),
             "output of allocation %.8s is missing", log->alloc_id);
    *has_gap = frames.has_gap;
    return log->line.size ? write_line(log) : NULL;
}

static void log_free(Log *log)
{
    free(log->alloc_id);
    free(log->task);
    free(log->label);
    buf_free(&log->line);
    free(log);
}

static void *read_logs(void *context)
{
    Follower *follower = context;
    pthread_mutex_lock(&follower->lock);
    while (follower->taken < follower->logs.count || !follower->closed) {
        if (follower->taken == follower->logs.count) {
            pthread_cond_wait(&follower->changed, &follower->lock);
            continue;
        }
        Log *log = follower->logs.items[follower->taken++];
        pthread_mutex_unlock(&follower->lock);
        bool has_gap = false;
        AUTO_ERROR Error *error = read_log(follower->cli, log, &has_gap);
        print_warning(error ? error->message : NULL);
        log_free(log);
        pthread_mutex_lock(&follower->lock);
        follower->finished++;
        follower->incomplete |= error || has_gap;
    }
    pthread_mutex_unlock(&follower->lock);
    return NULL;
}

static Error *add_log(Follower *follower, const json_t *alloc, const char *task, int out)
{
    Log *log = NEW(Log);
    *log = (Log){xstrdup(get_text(alloc, "ID")), xstrdup(task), .out = out};
    if (follower->labelled) {
        Buf label = {0};
        AUTO_FREE char *raw = xasprintf("%s %s | ", get_text(alloc, "Name"), task);
        text_add_printable(&label, raw);
        log->label = buf_take(&label);
    }
    pthread_mutex_lock(&follower->lock);
    vec_push(&follower->logs, log);
    bool all_busy = follower->logs.count - follower->finished > follower->reader_count;
    pthread_cond_signal(&follower->changed);
    pthread_mutex_unlock(&follower->lock);
    if (!all_busy || follower->reader_count == MOST_READERS)
        return NULL;
    int failure = pthread_create(&follower->readers[follower->reader_count], NULL, read_logs, follower);
    follower->reader_count += !failure;
    return failure ? error_system(failure, "cannot start a thread") : NULL;
}

static bool is_news(Follower *follower, const char *text)
{
    return !hash_put_text(&follower->seen, text, follower);
}

static void note_once(Follower *follower, const char *text)
{
    if (is_news(follower, text))
        print_problem("Note", text);
}

/* As a shell would give it. 1 for a task that failed in another way. */
static int status_of_task(const json_t *state, const char **cause)
{
    int64_t status = 0;
    JSON_EACH (event, get(state, "Events")) {
        if (get_is(event, "Type", "Terminated"))
            status = get_int(event, "Signal") ? 128 + get_int(event, "Signal") : get_int(event, "ExitCode");
        if (get_is(event, "Type", "Terminated") || strstr(get_text(event, "Type"), "Fail"))
            *cause = event_text(event);
    }
    return status > 0 && status < 256 ? (int)status : 1;
}

/* Takes up the logs of the tasks that have started. Sets `status` if the allocation has ended badly for good. A task's
 * own status says more than the 1 of one that was stopped because of it. */
static Error *look_at(Follower *follower, const json_t *alloc, int *status)
{
    int own = get_is(alloc, "ClientStatus", "complete") && get_is(alloc, "DesiredStatus", "run") ? 0 : 1;
    AUTO_STRINGS Strings tasks = get_keys(get(alloc, "TaskStates"));
    VEC_EACH (task, &tasks) {
        const json_t *state = json_object_get(get(alloc, "TaskStates"), task);
        AUTO_FREE char *name = xasprintf("task \"%s\" of allocation %.8s", task, get_text(alloc, "ID"));
        if (follower->streams && get_time(state, "StartedAt") > 0 && is_news(follower, name)) {
            TRY(add_log(follower, alloc, task, STDOUT_FILENO));
            TRY(add_log(follower, alloc, task, STDERR_FILENO));
        }
        if (get_bool(state, "Failed")) {
            const char *cause = "see \"orch alloc status\"";
            own = status_of_task(state, &cause);
            AUTO_FREE char *note = xasprintf("%s failed: %s", name, cause);
            note_once(follower, note);
        }
    }
    if (*status <= 1 && !*get_text(alloc, "NextAllocation"))
        *status = MAX(*status, own);
    return NULL;
}

static Error *note_delays(Cli *cli, Follower *follower, const char *job_id)
{
    AUTO_JSON json_t *why = NULL;
    TRY(remote_get(cli, &why, "/v1/job/%s/why", job_id));
    JSON_EACH (group, get(why, "Groups")) {
        AUTO_FREE char *key = xasprintf("%s %s", get_text(group, "Verdict"), get_text(group, "Name"));
        AUTO_FREE char *note = xasprintf("group \"%s\" waits: %s", get_text(group, "Name"), get_text(group, "Summary"));
        bool waits = get_int(group, "Waiting") && !get_is(group, "Verdict", "ready");
        if ((waits || get_is(group, "Verdict", "delayed")) && is_news(follower, key))
            print_problem("Note", note);
    }
    return NULL;
}

static bool has_several_tasks(const json_t *job)
{
    int64_t tasks = 0;
    JSON_EACH (group, get(job, "TaskGroups"))
        tasks += MIN(get_int(group, "Count"), 2) * (int64_t)json_array_size(get(group, "Tasks"));
    return tasks > 1 || get_is(job, "Type", "sysbatch");
}

static Error *follow_job(Cli *cli, Follower *follower, const char *id, int64_t registered_index)
{
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *allocs = NULL;
    int64_t index = 0, first_version = -1;
    for (bool over = false; !over;) {
        TRY(remote_await(cli, &index, &job, "/v1/job/%s", id));
        first_version = first_version < 0 ? get_int(job, "Version") : first_version;
        follower->labelled |= has_several_tasks(job);
        over = get_is(job, "Status", "dead");
        if (over || follower->streams)
            TRY(remote_get(cli, &allocs, "/v1/job/%s/allocations", id));
        cli->status = 0;
        JSON_EACH (alloc, allocs)
            if (get_int(alloc, "JobVersion") >= first_version)
                TRY(look_at(follower, alloc, &cli->status));
        if (!over && (follower->streams || get_is(job, "Status", "pending")))
            TRY(note_delays(cli, follower, id));
    }
    bool ran_now = get_int(job, "JobModifyIndex") >= registered_index;
    JSON_EACH (alloc, allocs)
        ran_now |= get_int(alloc, "ModifyIndex") >= registered_index;
    if (!ran_now && !json_array_size(allocs) && follower->streams)
        return error_new(ERROR_NOT_FOUND, "the job is unchanged and had ended, and its output is gone. " TO_RUN_AGAIN);
    if (!ran_now)
        note_once(follower,
                  "the job is unchanged and had ended, so this is its earlier output and status. " TO_RUN_AGAIN);
    if (get_bool(job, "Stop"))
        note_once(follower, "the job was stopped");
    /* The allocation that failed may have been collected. */
    if (get_bool(job, "Stop") || get_is(job, "Outcome", "failed"))
        cli->status = MAX(cli->status, 1);
    return NULL;
}

bool wants_to_await_end(const Cli *cli)
{
    return cli_switch(cli, "follow") || cli_switch(cli, "wait");
}

Error *await_end(Cli *cli, const char *job_id, int64_t registered_index)
{
    Follower follower = {.cli = cli,
                         .streams = cli_switch(cli, "follow"),
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER};
    Error *error = follow_job(cli, &follower, job_id, registered_index);
    if (error) {
        /* The logs may never end. */
        print_problem("Error", error->message);
        _exit(1);
    }
    pthread_mutex_lock(&follower.lock);
    follower.closed = true;
    pthread_cond_broadcast(&follower.changed);
    pthread_mutex_unlock(&follower.lock);
    for (size_t at = 0; at < follower.reader_count; at++)
        pthread_join(follower.readers[at], NULL);
    if (follower.incomplete)
        cli->status = MAX(cli->status, 1);
    vec_free(&follower.logs);
    hash_free(&follower.seen);
    return NULL;
}
