/* Restarts or replaces a job's running allocations, a few at a time. */
#include <stdio.h>
#include <time.h>

#include "base/os/clock.h"
#include "cmd/orch/job_commands/alloc.h"
#include "cmd/orch/job_commands/show.h"

static bool is_listed(const Cli *cli, const char *flag, const char *name)
{
    VEC_EACH (given, &cli->flags)
        if (text_equal(given.key, flag) && text_equal(given.value, name))
            return true;
    return !cli_text(cli, flag);
}

static Error *check_names(const Cli *cli, const json_t *job)
{
    VEC_EACH (given, &cli->flags) {
        bool is_task = text_equal(given.key, "task"), found = false;
        if (!is_task && !text_equal(given.key, "group"))
            continue;
        JSON_EACH (group, get(job, "TaskGroups"))
            found |= is_task ? is_listed(cli, "group", get_text(group, "Name")) &&
                                   get_named(get(group, "Tasks"), given.value)
                             : get_is(group, "Name", given.value);
        if (!found)
            return error_new(ERROR_NOT_FOUND, "job \"%s\" has no %s \"%s\"%s", get_text(job, "ID"), given.key,
                             given.value, is_task && cli_text(cli, "group") ? " in those groups" : "");
    }
    return NULL;
}

/* The names of the allocation's running tasks that the flags choose. The caller frees them. */
static Strings chosen_tasks(const Cli *cli, const json_t *alloc)
{
    AUTO_STRINGS Strings all = get_keys(get(alloc, "TaskStates"));
    Strings chosen = {0};
    VEC_EACH (task, &all)
        if (is_listed(cli, "task", task) && get_is(json_object_get(get(alloc, "TaskStates"), task), "State", "running"))
            strings_add(&chosen, task);
    return chosen;
}

static Error *read_batch_size(const Cli *cli, size_t total, size_t *size)
{
    const char *text = text_or(cli_text(cli, "batch-size"), "1");
    bool percent = text_ends_with(text, "%");
    AUTO_FREE char *digits = xmemdup(text, strlen(text) - percent);
    int64_t number = 0;
    AUTO_ERROR Error *error = int_parse(digits, &number);
    if (error || number < 1 || (percent && number > 100))
        return cli_misuse(cli, "-batch-size is a count or a percentage above 0, not \"%s\"", text);
    *size = (size_t)(percent ? ((int64_t)total * number + 99) / 100 : MIN(number, (int64_t)total));
    return NULL;
}

static Error *begin(Cli *cli, const json_t *alloc)
{
    const char *id = get_text(alloc, "ID");
    if (cli_switch(cli, "reschedule"))
        return remote_put(cli, NULL, NULL, "/v1/allocation/%s/stop?no_shutdown_delay=%s", id,
                          if_set(cli_switch(cli, "no-shutdown-delay")));
    if (!cli_text(cli, "task"))
        return restart_in_place(cli, id, "");
    AUTO_STRINGS Strings tasks = chosen_tasks(cli, alloc);
    VEC_EACH (task, &tasks)
        TRY(restart_in_place(cli, id, task));
    return NULL;
}

static bool has_started_again(const Cli *cli, const json_t *before, const json_t *now)
{
    AUTO_STRINGS Strings tasks = chosen_tasks(cli, before);
    VEC_EACH (task, &tasks) {
        const json_t *old = json_object_get(get(before, "TaskStates"), task);
        const json_t *new = json_object_get(get(now, "TaskStates"), task);
        if (get_is(new, "State", "pending") ||
            (get_is(new, "State", "running") && get_time(new, "StartedAt") <= get_time(old, "StartedAt")))
            return false;
    }
    return true;
}

/* Waits until the allocation, or with -reschedule its replacement, runs. */
static Error *await_running(Cli *cli, const json_t *before)
{
    bool replaced = cli_switch(cli, "reschedule");
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *now = NULL;
    AUTO_FREE char *id = xstrdup(get_text(before, "ID"));
    for (int64_t index = 0;;) {
        TRY(remote_await(cli, &index, &job, "/v1/job/%s", get_text(before, "JobID")));
        if (get_bool(job, "Stop"))
            return error_new(ERROR_CANCELED, "the job was stopped");
        TRY(remote_get(cli, &now, "/v1/allocation/%s", id));
        if (replaced && get_is(before, "ID", id)) {
            if (*get_text(now, "NextAllocation")) {
                text_set(&id, get_text(now, "NextAllocation"));
                index = 0;
            }
        } else if (get_is(now, "ClientStatus", "failed") || get_is(now, "ClientStatus", "lost")) {
            return error_new(ERROR_FAILED, "allocation %s is %s", SHORT(cli, id), get_text(now, "ClientStatus"));
        } else if (!get_is(now, "ClientStatus", "pending") && (replaced || has_started_again(cli, before, now))) {
            say("    Allocation %s (%s) on %s is %s", SHORT(cli, id), get_text(now, "Name"), get_text(now, "NodeName"),
                get_text(now, "ClientStatus"));
            return NULL;
        }
    }
}

static Error *job_restart(Cli *cli)
{
    bool replace = cli_switch(cli, "reschedule");
    if (replace + cli_switch(cli, "all-tasks") + (cli_text(cli, "task") != NULL) > 1)
        return cli_misuse(cli, "give only one of -task, -all-tasks and -reschedule");
    if (!text_equal(text_or(cli_text(cli, "on-error"), "fail"), "fail"))
        return cli_misuse(cli, "-on-error can only be fail");
    int64_t wait_ns = 0;
    TRY_WRAP(duration_parse(text_or(cli_text(cli, "batch-wait"), "0s"), &wait_ns), "-batch-wait");
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *allocs = NULL;
    AUTO_JSON json_t *chosen = json_array();
    TRY(find_job(cli, cli_argument(cli, 0), &job));
    TRY(check_names(cli, job));
    const char *id = get_text(job, "ID");
    if (replace && get_is(job, "Type", "sysbatch"))
        return cli_misuse(cli, "-reschedule is not for a sysbatch job, which runs once on each node");
    if (!text_equal(id, cli_argument(cli, 0)))
        TRY(cli_confirm(cli, "Restart job \"%s\"?", id));
    TRY(remote_get(cli, &allocs, "/v1/job/%s/allocations", id));
    JSON_EACH (alloc, allocs) {
        AUTO_STRINGS Strings tasks = chosen_tasks(cli, alloc);
        if (tasks.count && get_is(alloc, "ClientStatus", "running") && get_is(alloc, "DesiredStatus", "run") &&
            is_listed(cli, "group", get_text(alloc, "TaskGroup")))
            json_array_append(chosen, alloc);
    }
    size_t total = json_array_size(chosen), size = 1;
    TRY(read_batch_size(cli, total, &size));
    for (size_t first = 0; first < total; first += size) {
        size_t end = MIN(first + size, total);
        if (first && wait_ns > 0)
            nanosleep(&(struct timespec){(time_t)(wait_ns / SECOND), (long)(wait_ns % SECOND)}, NULL);
        say("==> Batch %zu of %zu", first / size + 1, (total + size - 1) / size);
        for (size_t at = first; at < end; at++)
            TRY(begin(cli, json_array_get(chosen, at)));
        for (size_t at = first; at < end; at++)
            TRY_WRAP(await_running(cli, json_array_get(chosen, at)), "%zu of %zu are left untouched", total - end,
                     total);
        fflush(stdout);
    }
    say("==> %s %zu allocation%s of job \"%s\"", replace ? "Replaced" : "Restarted", total, plural((int64_t)total), id);
    return NULL;
}

const Command job_restart_commands[] = {
    {"job restart", "JOB", "Restart a job's running allocations, a few at a time",
     "Each batch must run again before the next begins; its health checks are not waited for. The first failure ends "
     "the command, as does interrupting it.",
     FLAGS(TEXT("batch-size", "COUNT", "How many at a time, or a share such as 25%. The default is 1."),
           TEXT("batch-wait", "DURATION", "How long to wait between batches."),
           TEXT("group", "NAME", "Only this group. It may be repeated."),
           TEXT("task", "NAME", "Only this task. It may be repeated."),
           SWITCH("all-tasks", "Also the tasks that have finished, such as prestart ones."),
           SWITCH("reschedule", "Replace the allocations, perhaps on other nodes. A system job's stay on theirs."),
           SWITCH("no-shutdown-delay", "Skip the groups' and tasks' shutdown_delay."),
           TEXT("on-error", "fail", "Accepted for scripts: it is what always happens."),
           SWITCH("yes", "Do not ask, when JOB is only a prefix."), VERBOSE_FLAG),
     .run = job_restart},
    {0},
};
