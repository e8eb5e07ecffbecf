/* `alloc logs`, which prints the output of one task, or of all that a job and its children run. */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "base/data/hash.h"
#include "cmd/orch/job_commands/log_readers.h"
#include "cmd/orch/job_commands/show.h"
#include "cmd/orch/job_commands/tail.h"

/* Between two looks for new allocations, since a busy namespace answers each at once. */
#define LOOK_PAUSE (250 * MILLISECOND)

typedef struct {
    const char *name;
    int out;
} Stream;

/* Returns how many. */
static size_t choose_streams(const Cli *cli, Stream streams[2])
{
    bool unsaid = !cli_text(cli, "stdout") && !cli_text(cli, "stderr");
    bool errors = cli_switch(cli, "stderr"), both = unsaid ? cli_switch(cli, "f") : errors && cli_switch(cli, "stdout");
    streams[0] = (Stream){errors && !both ? "stderr" : "stdout", STDOUT_FILENO};
    streams[1] = (Stream){"stderr", STDERR_FILENO};
    return both ? 2 : 1;
}

static Source source_of(const Cli *cli, TaskLog *log)
{
    return (Source){cli,
                    log->alloc_id,
                    task_log_write,
                    log,
                    log->is_whole,
                    log->task,
                    log->stream,
                    .since = log->is_whole ? NULL : cli_text(cli, "since"),
                    .until_ended = cli_switch(cli, "job")};
}

static void *print_on_thread(void *source)
{
    return print_source(source);
}

/* For when other threads print what may never end. */
static _Noreturn void exit_with(const Error *error)
{
    print_problem("Error", error->message);
    _exit(1);
}

static Error *print_one_task(Cli *cli, const char *wanted)
{
    AUTO_JSON json_t *alloc = NULL;
    const char *task;
    TRY(find_target_alloc(cli, &alloc));
    TRY(find_task(alloc, wanted, &task));
    Stream streams[2];
    size_t count = choose_streams(cli, streams);
    TaskLog logs[2];
    Source sources[2];
    for (size_t at = 0; at < COUNT_OF(logs); at++) {
        logs[at] = (TaskLog){(char *)get_text(alloc, "ID"), (char *)task, streams[at].name, .out = streams[at].out};
        sources[at] = source_of(cli, &logs[at]);
    }
    if (count == 1)
        return print_source(&sources[0]);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, print_on_thread, &sources[1]);
    if (failure)
        return error_system(failure, "cannot start a thread");
    Error *error = print_source(&sources[0]);
    if (error)
        exit_with(error);
    pthread_join(thread, (void **)&error);
    return error;
}

typedef struct {
    Cli *cli;
    json_t *job;
    const char *group, *task; /* NULL for all */
    int64_t index;
    Hash seen; /* of tasks, by allocation and name */
    LogReaders *readers;
    bool labelled, has_warned;
} JobLogs;

typedef struct {
    const json_t *alloc;
    char *task;
} Instance;
typedef VEC(Instance) Instances;

static void instances_free(Instances *instances)
{
    VEC_EACH (instance, instances)
        free(instance.task);
    vec_free(instances);
}

static bool is_parent(const json_t *job)
{
    return get(job, "Periodic") || get(job, "ParameterizedJob");
}

/* Whether the job's block for the task is one that is asked for. One that only an older version had is, by its name. */
static bool wants_task(const JobLogs *logs, const char *group, const char *task)
{
    const json_t *block = get_named(get(get_named(get(logs->job, "TaskGroups"), group), "Tasks"), task);
    return (!logs->group || text_equal(logs->group, group)) &&
           (logs->task ? text_equal(logs->task, task) : !get_bool(block, "LogConfig.Disabled"));
}

/* How many tasks of those asked for the job runs at once. 2 stands for any more. */
static int64_t count_wanted(const JobLogs *logs)
{
    bool has_copies =
        is_parent(logs->job) || get_is(logs->job, "Type", "system") || get_is(logs->job, "Type", "sysbatch");
    int64_t count = 0;
    JSON_EACH (group, get(logs->job, "TaskGroups"))
        JSON_EACH (task, get(group, "Tasks"))
            if (wants_task(logs, get_text(group, "Name"), get_text(task, "Name")))
                count += has_copies || get_int(group, "Count") > 1 ? 2 : 1;
    return count;
}

/* Waits for a change, unless it is the first time. The newest come first. */
static Error *list_allocs(JobLogs *logs, json_t **allocs)
{
    const char *id = get_text(logs->job, "ID");
    if (is_parent(logs->job)) {
        AUTO_JSON json_t *prefix = json_sprintf("%s/%s-", id, get(logs->job, "Periodic") ? "periodic" : "dispatch");
        AUTO_FREE char *quoted = json_dumps(prefix, JSON_ENCODE_ANY), *filter = xasprintf("%s in JobID", quoted);
        TRY(remote_await(logs->cli, &logs->index, allocs, "/v1/allocations?filter=%s", filter));
        for (size_t at = json_array_size(*allocs); at--;)
            if (!text_after(get_text(json_array_get(*allocs, at), "JobID"), json_string_value(prefix)))
                json_array_remove(*allocs, at);
    } else {
        TRY(remote_await(logs->cli, &logs->index, allocs, "/v1/job/%s/allocations", id));
    }
    sort_newest_first(*allocs, "CreateIndex");
    return NULL;
}

/* What tells the instance that an allocation is from the job's others. The caller frees it. */
static char *instance_key(const json_t *alloc)
{
    bool is_per_node = get_is(alloc, "JobType", "system") || get_is(alloc, "JobType", "sysbatch");
    return xasprintf("%s %s", is_per_node ? get_text(alloc, "NodeID") : "", get_text(alloc, "Name"));
}

/* The tasks that have started and were not seen before, newest first. Unless `all` is set, an allocation that has ended
 * is left out if a newer one of its instance has started, or if it was stopped while others run on. */
static Instances find_new_tasks(JobLogs *logs, const json_t *allocs, bool all)
{
    Instances found = {0};
    AUTO_HASH Hash started = {0};
    bool any_runs = false;
    JSON_EACH (alloc, allocs)
        any_runs |= get_is(alloc, "ClientStatus", "running");
    JSON_EACH (alloc, allocs) {
        AUTO_FREE char *key = instance_key(alloc);
        bool is_retired = any_runs && !get_is(alloc, "DesiredStatus", "run") && !*get_text(alloc, "NextAllocation");
        bool is_wanted = all || alloc_is_unended(alloc) || (!hash_get_text(&started, key) && !is_retired);
        AUTO_STRINGS Strings tasks = get_keys(get(alloc, "TaskStates"));
        VEC_EACH (task, &tasks) {
            if (get_time(json_object_get(get(alloc, "TaskStates"), task), "StartedAt") <= 0 ||
                !wants_task(logs, get_text(alloc, "TaskGroup"), task))
                continue;
            hash_put_text(&started, key, logs);
            AUTO_FREE char *name = xasprintf("%s %s", get_text(alloc, "ID"), task);
            if (!hash_put_text(&logs->seen, name, logs) && is_wanted)
                vec_push(&found, ((Instance){alloc, xstrdup(task)}));
        }
    }
    return found;
}

static Error *read_log(const Cli *cli, TaskLog *log)
{
    Source source = source_of(cli, log);
    return print_source(&source);
}

/* Oldest first. */
static Error *read_tasks(JobLogs *logs, const Instances *instances, bool are_new)
{
    Stream streams[2];
    size_t count = choose_streams(logs->cli, streams);
    logs->labelled |= instances->count > 1;
    for (size_t at = instances->count; at--;) {
        const Instance *each = &instances->items[at];
        char *id = (char *)get_text(each->alloc, "ID");
        AUTO_FREE char *label =
            logs->labelled ? xasprintf("%s %s %s | ", SHORT(logs->cli, id), get_text(each->alloc, "Name"), each->task)
                           : NULL;
        for (const Stream *stream = streams; stream < streams + count; stream++)
            TRY(log_readers_add(logs->readers,
                                (TaskLog){id, each->task, stream->name, stream->out, label, .is_whole = are_new}));
    }
    return NULL;
}

static Error *follow_new_tasks(JobLogs *logs)
{
    for (AUTO_JSON json_t *allocs = NULL;;) {
        nanosleep(&(struct timespec){.tv_nsec = LOOK_PAUSE}, NULL);
        if (!logs->has_warned && log_readers_unfinished(logs->readers) > MOST_LOG_READERS) {
            print_warning(
                "only 64 logs are followed at once, and the others wait; -group, -task or -stdout asks for fewer");
            logs->has_warned = true;
        }
        TRY(list_allocs(logs, &allocs));
        CLEANUP(instances_free) Instances instances = find_new_tasks(logs, allocs, true);
        TRY(read_tasks(logs, &instances, true));
    }
}

static Error *print_job(JobLogs *logs)
{
    Cli *cli = logs->cli;
    bool follows = cli_switch(cli, "f");
    AUTO_JSON json_t *allocs = NULL;
    TRY(find_job(cli, cli_argument(cli, 0), &logs->job));
    TRY(list_allocs(logs, &allocs));
    CLEANUP(instances_free) Instances instances = find_new_tasks(logs, allocs, cli_text(cli, "since"));
    if (!instances.count && !(follows && count_wanted(logs)))
        return error_new(ERROR_NOT_FOUND, "job \"%s\" has no allocation%s%s%s%s that has started",
                         get_text(logs->job, "ID"), logs->group ? " of group " : "", text_or_empty(logs->group),
                         logs->task ? " with task " : "", text_or_empty(logs->task));
    logs->labelled = follows && count_wanted(logs) > 1;
    /* One reader keeps each log together. */
    logs->readers = log_readers_new(cli, read_log, follows ? MOST_LOG_READERS : 1);
    Error *error = read_tasks(logs, &instances, false) ?: follows ? follow_new_tasks(logs) : NULL;
    if (error)
        exit_with(error);
    cli->status = !log_readers_finish(logs->readers);
    return NULL;
}

static Error *alloc_logs(Cli *cli)
{
    const char *task = text_or(cli_text(cli, "task"), cli_argument(cli, 1));
    TRY(check_tail_flags(cli));
    if (!cli_switch(cli, "job"))
        return print_one_task(cli, task);
    JobLogs logs = {cli, .group = cli_text(cli, "group"), .task = task};
    Error *error = print_job(&logs);
    json_decref(logs.job);
    hash_free(&logs.seen);
    return error;
}

const Command alloc_log_commands[] = {
    {"alloc logs", "ALLOCATION [TASK]", "Print a task's output, or that of a whole job",
     "It prints the task's standard output, or with -f both of its streams, each to its own.\n\n"
     "With -job it prints each instance of the job, and for a periodic or parameterized job each child. If there are "
     "several, each line starts with its allocation and task. With -f it also takes up those that start later.",
     FLAGS(SWITCH("stdout", "Print the task's standard output."), SWITCH("stderr", "Print the task's standard error."),
           TAIL_FLAGS,
           TEXT("since", "TIME",
                "Start at this time: 10m, 2d or 2027-01-31T18:00:00Z. With -job, replaced allocations count too."),
           TASK_FLAG, SWITCH("job", "Take the argument for a job, and print all of its tasks."),
           TEXT("group", "NAME", "With -job, print only this group."), VERBOSE_FLAG),
     .run = alloc_logs},
    {0},
};
