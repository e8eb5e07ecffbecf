/* Waits for a batch job to end, and may stream its output meanwhile. Standard output gets nothing but the tasks' own.
 */
#include <unistd.h>

#include "cmd/orch/job_commands/follow.h"
#include "cmd/orch/job_commands/frames.h"
#include "cmd/orch/job_commands/log_readers.h"

#define TO_RUN_AGAIN "To run it again, first: orch job stop -purge JOB"

typedef struct {
    bool streams, labelled;
    Hash seen; /* of logs and of notes */
    LogReaders *readers;
} Follower;

static Error *read_log(const Cli *cli, TaskLog *log)
{
    AUTO_FREE char *name = xasprintf("%s of task \"%s\" of allocation %.8s", log->stream, log->task, log->alloc_id);
    AUTO_FRAMES Frames frames = {task_log_write, log, .name = name};
    TRY(remote_stream(cli, frames_decode, &frames, "/v1/client/fs/logs/%s?task=%s&type=%s&follow=true&until_ended=true",
                      log->alloc_id, log->task, log->stream));
    log->has_gap = frames.has_gap;
    return NULL;
}

static Error *add_log(Follower *follower, const json_t *alloc, char *task, int out)
{
    AUTO_FREE char *label = follower->labelled ? xasprintf("%s %s | ", get_text(alloc, "Name"), task) : NULL;
    return log_readers_add(follower->readers,
                           (TaskLog){(char *)get_text(alloc, "ID"), task, out == STDOUT_FILENO ? "stdout" : "stderr",
                                     out, .label = label});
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
    Follower follower = {.streams = cli_switch(cli, "follow"),
                         .readers = log_readers_new(cli, read_log, MOST_LOG_READERS)};
    Error *error = follow_job(cli, &follower, job_id, registered_index);
    if (error) {
        /* The logs may never end. */
        print_problem("Error", error->message);
        _exit(1);
    }
    if (!log_readers_finish(follower.readers))
        cli->status = MAX(cli->status, 1);
    hash_free(&follower.seen);
    return NULL;
}
