/* The rules of the driver interface. Most of them run a real task. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/data/text.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "plugin/check/rules.h"
#include "plugin/host/export.h"
#include "plugin/host/schema.h"
#include "plugin/interfaces/driver.h"

enum {
    POLL_MS = 5,
    TASK_MHZ = 500,
    TASK_MEMORY_MB = 256,
};

static Error *make_folders(const RuleContext *context)
{
    static const char *const names[] = {"alloc",      "alloc/data",   "alloc/logs", "task",
                                        "task/local", "task/secrets", "task/tmp"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", context->folder, names[i]);
        TRY(folder_make(path, 0777));
        if (chmod(path, 0777) != 0)
            return error_system(errno, "cannot set the mode of %s", path);
    }
    return NULL;
}

static Error *start_with(RuleContext *context, const Value *config)
{
    AUTO_VALUE Value *checked = NULL, *none = value_new(VALUE_MAP);
    TRY_WRAP(schema_apply(context->plugin->task_schema, config, &checked), "the sample task");
    TRY(make_folders(context));
    AUTO_FREE OrchValue *exported = value_export(checked), *devices = value_export(none);
    AUTO_FREE char *task_dir = xasprintf("%s/task", context->folder),
                   *alloc_dir = xasprintf("%s/alloc", context->folder);
    AUTO_FREE char *out = xasprintf("%s/logs/task.stdout", alloc_dir),
                   *err = xasprintf("%s/logs/task.stderr", alloc_dir);
    AUTO_FREE char *path = xasprintf("PATH=%s", text_or(getenv("PATH"), "/usr/bin:/bin"));
    const char *id = context->id.text;
    OrchTask task = {
        .size = sizeof task,
        .run_id = id,
        .name = "task",
        .alloc_id = id,
        .group_name = "check",
        .job_id = "check",
        .job_name = "check",
        .job_namespace = "default",
        .node_id = id,
        .config = exported,
        .env = (const char *[]){path, "NOMAD_TASK_NAME=task", NULL},
        .task_dir = task_dir,
        .alloc_dir = alloc_dir,
        .stdout_path = out,
        .stderr_path = err,
        .log_files = 1,
        .log_file_bytes = MEBIBYTE,
        .cpu_mhz = TASK_MHZ,
        .node_cpu_mhz = TASK_MHZ,
        .memory_mb = TASK_MEMORY_MB,
        .devices = devices,
        .ports = (const OrchPort *[]){NULL},
        .mounts = (const OrchMount *[]){NULL},
        .node_name = "check",
        .device_nodes = (const OrchDeviceNode *[]){NULL},
    };
    return error_wrap(driver_start(context->plugin, &context->call, &task), "start");
}

static Error *start_sample(RuleContext *context)
{
    return start_with(context, rule_input(context, "task"));
}

static Error *inspect(RuleContext *context, OrchRunStatus *status)
{
    return error_wrap(driver_inspect(context->plugin, &context->call, context->id.text, status), "inspect");
}

static Error *require_state(const OrchRunStatus *status, OrchRunState wanted, const char *when)
{
    static const char *const names[] = {"unknown", "running", "exited", "lost"};
    REQUIRE(status->state == wanted, "%s, inspect says that the run is %s, not %s", when, names[status->state],
            names[wanted]);
    return NULL;
}

static Error *expect(RuleContext *context, OrchRunState wanted, const char *when, OrchRunStatus *status)
{
    TRY(inspect(context, status));
    return require_state(status, wanted, when);
}

static Error *await_exit(RuleContext *context, const char *when, OrchRunStatus *status)
{
    TRY(inspect(context, status));
    while (status->state == ORCH_RUN_RUNNING && clock_monotonic_ns() < context->deadline_ns) {
        poll(NULL, 0, POLL_MS);
        TRY(inspect(context, status));
    }
    return require_state(status, ORCH_RUN_EXITED, when);
}

static Error *expect_listed(RuleContext *context, bool wanted, const char *when)
{
    AUTO_STRINGS Strings runs = {0};
    TRY_WRAP(driver_list(context->plugin, &context->call, &runs), "list");
    REQUIRE(strings_contain(&runs, context->id.text) == wanted, "%s, list %s the run", when,
            wanted ? "does not give" : "still gives");
    return NULL;
}

static Error *clean_up(RuleContext *context)
{
    TRY_WRAP(driver_remove(context->plugin, &context->call, context->id.text), "remove");
    TRY(expect(context, ORCH_RUN_UNKNOWN, "after remove", &(OrchRunStatus){0}));
    return expect_listed(context, false, "after remove");
}

static Error *unknown_run(RuleContext *context)
{
    TRY(expect_listed(context, false, "before any start"));
    TRY(expect(context, ORCH_RUN_UNKNOWN, "before any start", &(OrchRunStatus){0}));
    return clean_up(context);
}

static Error *starts(RuleContext *context)
{
    TRY(start_sample(context));
    TRY(expect(context, ORCH_RUN_RUNNING, "after start", &(OrchRunStatus){0}));
    return expect_listed(context, true, "after start");
}

static Error *kill_and_await(RuleContext *context, OrchRunStatus *status)
{
    TRY_WRAP(driver_kill(context->plugin, &context->call, context->id.text), "kill");
    return await_exit(context, "after kill", status);
}

static Error *starts_once(RuleContext *context)
{
    OrchRunStatus first, second;
    TRY(start_sample(context));
    TRY(inspect(context, &first));
    TRY_WRAP(start_sample(context), "the second time");
    TRY(expect(context, ORCH_RUN_RUNNING, "after a second start", &second));
    REQUIRE(first.pid == second.pid, "a second start of the same run made a new process");
    TRY(kill_and_await(context, &second));
    TRY_WRAP(start_sample(context), "after its exit");
    return expect(context, ORCH_RUN_EXITED, "after a start of a run that had exited", &second);
}

static Error *stops(RuleContext *context)
{
    TRY(starts(context));
    TRY_WRAP(driver_stop(context->plugin, &context->call, context->id.text, SIGTERM), "stop");
    TRY(await_exit(context, "after stop", &(OrchRunStatus){0}));
    return error_wrap(driver_stop(context->plugin, &context->call, context->id.text, SIGTERM),
                      "stop of a run that is over");
}

static Error *kills(RuleContext *context)
{
    OrchRunStatus first, second;
    TRY(starts(context));
    TRY(kill_and_await(context, &first));
    REQUIRE(first.exit_code != 0, "a run that was killed has the exit code 0, which means success");
    TRY_WRAP(kill_and_await(context, &second), "a second time");
    REQUIRE(first.exit_code == second.exit_code, "its exit code changed from %d to %d", first.exit_code,
            second.exit_code);
    return expect_listed(context, true, "until it is removed");
}

static Error *removes_running(RuleContext *context)
{
    TRY(starts(context));
    return clean_up(context);
}

static Error *start_exiting(RuleContext *context)
{
    return start_with(context, rule_input(context, "exiting"));
}

static Error *await_own_status(RuleContext *context)
{
    OrchRunStatus status;
    TRY(await_exit(context, "when it should have ended", &status));
    REQUIRE(status.exit_code == context->conformance->exiting_status, "the exit code is %d, not %d", status.exit_code,
            (int)context->conformance->exiting_status);
    return NULL;
}

static Error *exits(RuleContext *context)
{
    TRY(start_exiting(context));
    return await_own_status(context);
}

static Error *start_cancelled(RuleContext *context)
{
    /* A sample that breaks the schema would never reach the driver, and so would seem to be cancelled well. */
    AUTO_VALUE Value *checked = NULL;
    TRY_WRAP(schema_apply(context->plugin->task_schema, rule_input(context, "task"), &checked), "the sample task");
    TRY(rule_returns_when_cancelled(context, start_sample));
    return clean_up(context);
}

static Error *recovers(RuleContext *context)
{
    TRY(expect(context, ORCH_RUN_RUNNING, "in a new process", &(OrchRunStatus){0}));
    TRY(expect_listed(context, true, "in a new process"));
    return kill_and_await(context, &(OrchRunStatus){0});
}

const Rule driver_rules[] = {
    {"a probe finds it ready, with a source for each fact", .check = rule_probe_gives_sources},
    {"a run that was never started is unknown, and can be removed", .check = unknown_run},
    {"a run starts, and is listed", starts, "task", .after = clean_up},
    {"a repeated start starts nothing", starts_once, "task", .after = clean_up},
    {"stop ends a run", stops, "task", .after = clean_up},
    {"kill ends a run, whose exit status says so", kills, "task", .after = clean_up},
    {"remove ends a run and forgets it", removes_running, "task", .after = clean_up},
    {"a cancelled start returns, and can be removed", start_cancelled, "task", .after = clean_up},
    {"a new process recovers a run", recovers, "task", .before = starts, .after = clean_up},
    {"a task's own exit status is reported", exits, "exiting", .after = clean_up},
    {"a new process recovers that status", await_own_status, "exiting", .before = start_exiting, .after = clean_up},
    {0},
};
