/* The rules of the SDK, each as a check that a plugin keeps it. */
#include "plugin/rules.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "orch/quota.h"
#include "plugin/driver.h"
#include "plugin/export.h"
#include "plugin/facts.h"
#include "plugin/schema.h"

enum {
    LOOK_MS = 5,
    CANCEL_SECONDS = 2,
    TASK_MHZ = 500,
    TASK_MEMORY_MB = 256,
    WANTED = 10,
};

#define REQUIRE(condition, ...)                                                                                        \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            return error_new(ERROR_FAILED, __VA_ARGS__);                                                               \
    } while (0)

static Error *probe_with_sources(Trial *trial)
{
    AUTO_FACTS Facts facts = {0};
    TRY(plugin_probe(trial->plugin, &trial->call, &facts));
    VEC_EACH (fact, &facts.list)
        REQUIRE(!text_is_empty(fact.source), "the fact \"%s\" does not say where it came from", fact.name);
    return NULL;
}

static Error *probe_twice(Trial *trial)
{
    AUTO_FACTS Facts first = {0}, second = {0};
    TRY(plugin_probe(trial->plugin, &trial->call, &first));
    TRY_WRAP(plugin_probe(trial->plugin, &trial->call, &second), "the second probe");
    VEC_EACH (fact, &first.list) {
        bool is_repeated = false;
        VEC_EACH (again, &second.list)
            is_repeated |= again.kind == fact.kind && text_equal(again.name, fact.name);
        REQUIRE(is_repeated, "the second probe left out \"%s\", and each probe's facts replace the last one's",
                fact.name);
    }
    return NULL;
}

static Error *returns_when_cancelled(Trial *trial, TrialStep *step)
{
    call_cancel(&trial->call);
    int64_t began_ns = clock_monotonic_ns();
    error_free(step(trial)); /* It may finish or give up. */
    REQUIRE(clock_monotonic_ns() - began_ns < CANCEL_SECONDS * SECOND, "a cancelled call took more than %d s to return",
            CANCEL_SECONDS);
    call_free(&trial->call);
    call_init(&trial->call);
    return NULL;
}

static Error *probe_cancelled(Trial *trial)
{
    return returns_when_cancelled(trial, probe_with_sources);
}

static Error *make_folders(const Trial *trial)
{
    static const char *const names[] = {"alloc",      "alloc/data",   "alloc/logs", "task",
                                        "task/local", "task/secrets", "task/tmp"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", trial->folder, names[i]);
        TRY(folder_make(path, 0777));
        if (chmod(path, 0777) != 0)
            return error_system(errno, "cannot set the mode of %s", path);
    }
    return NULL;
}

static Error *start_with(Trial *trial, const Value *config)
{
    AUTO_VALUE Value *checked = NULL, *none = value_new(VALUE_MAP);
    TRY_WRAP(schema_apply(trial->plugin->task_schema, config, &checked), "the sample task");
    TRY(make_folders(trial));
    AUTO_FREE OrchValue *exported = value_export(checked), *devices = value_export(none);
    AUTO_FREE char *task_dir = xasprintf("%s/task", trial->folder), *alloc_dir = xasprintf("%s/alloc", trial->folder);
    AUTO_FREE char *out = xasprintf("%s/logs/task.stdout", alloc_dir),
                   *err = xasprintf("%s/logs/task.stderr", alloc_dir);
    AUTO_FREE char *path = xasprintf("PATH=%s", text_or(getenv("PATH"), "/usr/bin:/bin"));
    const char *id = trial->run_id.text;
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
    };
    return error_wrap(driver_start(trial->plugin, &trial->call, &task), "start");
}

static Error *start_sample(Trial *trial)
{
    return start_with(trial, trial->conformance->task);
}

static Error *inspect(Trial *trial, OrchRunStatus *status)
{
    return error_wrap(driver_inspect(trial->plugin, &trial->call, trial->run_id.text, status), "inspect");
}

static Error *require_state(const OrchRunStatus *status, OrchRunState wanted, const char *when)
{
    static const char *const names[] = {"unknown", "running", "exited", "lost"};
    REQUIRE(status->state == wanted, "%s, inspect says that the run is %s, not %s", when, names[status->state],
            names[wanted]);
    return NULL;
}

static Error *expect(Trial *trial, OrchRunState wanted, const char *when, OrchRunStatus *status)
{
    TRY(inspect(trial, status));
    return require_state(status, wanted, when);
}

static Error *await_exit(Trial *trial, const char *when, OrchRunStatus *status)
{
    TRY(inspect(trial, status));
    while (status->state == ORCH_RUN_RUNNING && clock_monotonic_ns() < trial->deadline_ns) {
        poll(NULL, 0, LOOK_MS);
        TRY(inspect(trial, status));
    }
    return require_state(status, ORCH_RUN_EXITED, when);
}

static Error *expect_listed(Trial *trial, bool wanted, const char *when)
{
    AUTO_STRINGS Strings runs = {0};
    TRY_WRAP(driver_list(trial->plugin, &trial->call, &runs), "list");
    REQUIRE(strings_contain(&runs, trial->run_id.text) == wanted, "%s, list %s the run", when,
            wanted ? "does not give" : "still gives");
    return NULL;
}

Error *trial_clean_up(Trial *trial)
{
    TRY_WRAP(driver_remove(trial->plugin, &trial->call, trial->run_id.text), "remove");
    TRY(expect(trial, ORCH_RUN_UNKNOWN, "after remove", &(OrchRunStatus){0}));
    return expect_listed(trial, false, "after remove");
}

static Error *unknown_run(Trial *trial)
{
    TRY(expect_listed(trial, false, "before any start"));
    TRY(expect(trial, ORCH_RUN_UNKNOWN, "before any start", &(OrchRunStatus){0}));
    return trial_clean_up(trial);
}

static Error *starts(Trial *trial)
{
    TRY(start_sample(trial));
    TRY(expect(trial, ORCH_RUN_RUNNING, "after start", &(OrchRunStatus){0}));
    return expect_listed(trial, true, "after start");
}

static Error *kill_and_await(Trial *trial, OrchRunStatus *status)
{
    TRY_WRAP(driver_kill(trial->plugin, &trial->call, trial->run_id.text), "kill");
    return await_exit(trial, "after kill", status);
}

static Error *starts_once(Trial *trial)
{
    OrchRunStatus first, second;
    TRY(start_sample(trial));
    TRY(inspect(trial, &first));
    TRY_WRAP(start_sample(trial), "the second time");
    TRY(expect(trial, ORCH_RUN_RUNNING, "after a second start", &second));
    REQUIRE(first.pid == second.pid, "a second start of the same run made a new process");
    TRY(kill_and_await(trial, &second));
    TRY_WRAP(start_sample(trial), "after its exit");
    return expect(trial, ORCH_RUN_EXITED, "after a start of a run that had exited", &second);
}

static Error *stops(Trial *trial)
{
    TRY(starts(trial));
    TRY_WRAP(driver_stop(trial->plugin, &trial->call, trial->run_id.text, SIGTERM), "stop");
    TRY(await_exit(trial, "after stop", &(OrchRunStatus){0}));
    return error_wrap(driver_stop(trial->plugin, &trial->call, trial->run_id.text, SIGTERM),
                      "stop of a run that is over");
}

static Error *kills(Trial *trial)
{
    OrchRunStatus first, second;
    TRY(starts(trial));
    TRY(kill_and_await(trial, &first));
    REQUIRE(first.exit_code != 0, "a run that was killed has the exit code 0, which means success");
    TRY_WRAP(kill_and_await(trial, &second), "a second time");
    REQUIRE(first.exit_code == second.exit_code, "its exit code changed from %d to %d", first.exit_code,
            second.exit_code);
    return expect_listed(trial, true, "until it is removed");
}

static Error *removes_running(Trial *trial)
{
    TRY(starts(trial));
    return trial_clean_up(trial);
}

static Error *start_exiting(Trial *trial)
{
    return start_with(trial, trial->conformance->exiting);
}

static Error *await_own_status(Trial *trial)
{
    OrchRunStatus status;
    TRY(await_exit(trial, "when it should have ended", &status));
    REQUIRE(status.exit_code == trial->conformance->exiting_status, "the exit code is %d, not %d", status.exit_code,
            (int)trial->conformance->exiting_status);
    return NULL;
}

static Error *exits(Trial *trial)
{
    TRY(start_exiting(trial));
    return await_own_status(trial);
}

static Error *start_cancelled(Trial *trial)
{
    /* A sample that breaks the schema would never reach the driver, and so would seem to be cancelled well. */
    AUTO_VALUE Value *checked = NULL;
    TRY_WRAP(schema_apply(trial->plugin->task_schema, trial->conformance->task, &checked), "the sample task");
    TRY(returns_when_cancelled(trial, start_sample));
    return trial_clean_up(trial);
}

static Error *recovers(Trial *trial)
{
    TRY(expect(trial, ORCH_RUN_RUNNING, "in a new process", &(OrchRunStatus){0}));
    TRY(expect_listed(trial, true, "in a new process"));
    return kill_and_await(trial, &(OrchRunStatus){0});
}

/* A namespace that uses `used` MHz of a quota of 1,000; with a negative one, a namespace that has and uses nothing. */
static Error *ask_policy(const Trial *trial, int64_t used_mhz, OrchVerdict *verdict, double *share)
{
    OrchQuota quota;
    plugin_copy_interface(trial->plugin, ORCH_QUOTA, &quota, sizeof quota);
    REQUIRE(quota.admit || quota.share, "its table has neither `admit` nor `share`, or its size is not set");
    const OrchAmount one = {sizeof one, ORCH_ALLOCATIONS, 1, NULL}, each = {sizeof each, ORCH_CPU_MHZ, 100, &one};
    const OrchAmount limit = {sizeof limit, ORCH_CPU_MHZ, 1000, NULL},
                     used = {sizeof used, ORCH_CPU_MHZ, used_mhz, &one};
    OrchNamespace space = {.size = sizeof space, .name = "check"};
    if (used_mhz >= 0)
        space = (OrchNamespace){sizeof space, "check", &used, "quota", &limit, &used};
    *verdict = (OrchVerdict){.size = sizeof *verdict, .allowed = WANTED};
    if (quota.admit)
        quota.admit(trial->plugin->self, &space, &each, verdict);
    *share = quota.share ? quota.share(trial->plugin->self, &space, used_mhz >= 0 ? &limit : NULL) : 0;
    int64_t room = used_mhz < 0 ? WANTED : MAX(limit.value - used_mhz, 0) / each.value;
    REQUIRE(!quota.enforces_limits || verdict->allowed <= room,
            "it claims to enforce limits, but lets a namespace pass them");
    return NULL;
}

static const int64_t sample_uses_mhz[] = {-1, 0, 750, 1000, 5000};

static Error *verdicts_are_sound(Trial *trial)
{
    for (size_t i = 0; i < COUNT_OF(sample_uses_mhz); i++) {
        OrchVerdict verdict = {0};
        double share = 0;
        TRY(ask_policy(trial, sample_uses_mhz[i], &verdict, &share));
        REQUIRE(verdict.allowed >= 0 && verdict.allowed <= WANTED, "it allows %lld of the %d that are wanted",
                (long long)verdict.allowed, WANTED);
        REQUIRE(verdict.allowed == WANTED || (verdict.resource[0] && verdict.reason[0]),
                "it refuses some without naming the resource and the reason");
        REQUIRE(isfinite(share), "a share is not a finite number");
    }
    return NULL;
}

static Error *is_pure(Trial *trial)
{
    OrchVerdict first[COUNT_OF(sample_uses_mhz)] = {0}, again = {0};
    double shares[COUNT_OF(sample_uses_mhz)] = {0}, share = 0;
    for (size_t i = 0; i < COUNT_OF(sample_uses_mhz); i++)
        TRY(ask_policy(trial, sample_uses_mhz[i], &first[i], &shares[i]));
    for (size_t i = COUNT_OF(sample_uses_mhz); i-- > 0;) {
        TRY(ask_policy(trial, sample_uses_mhz[i], &again, &share));
        REQUIRE(again.allowed == first[i].allowed && !islessgreater(share, shares[i]),
                "the same arguments gave another answer the second time");
    }
    return NULL;
}

const Rule conformance_rules[] = {
    {PLUGIN_FINGERPRINT, "a probe succeeds, with sound figures and a source for each", probe_with_sources,
     NEEDS_NOTHING, NULL},
    {PLUGIN_FINGERPRINT, "each probe gives all the facts", probe_twice, NEEDS_NOTHING, NULL},
    {PLUGIN_FINGERPRINT, "a cancelled probe returns", probe_cancelled, NEEDS_NOTHING, NULL},

    {PLUGIN_DRIVER, "a probe finds it ready, with a source for each fact", probe_with_sources, NEEDS_NOTHING, NULL},
    {PLUGIN_DRIVER, "a run that was never started is unknown, and can be removed", unknown_run, NEEDS_NOTHING, NULL},
    {PLUGIN_DRIVER, "a run starts, and is listed", starts, NEEDS_TASK, NULL},
    {PLUGIN_DRIVER, "a repeated start starts nothing", starts_once, NEEDS_TASK, NULL},
    {PLUGIN_DRIVER, "stop ends a run", stops, NEEDS_TASK, NULL},
    {PLUGIN_DRIVER, "kill ends a run, whose exit status says so", kills, NEEDS_TASK, NULL},
    {PLUGIN_DRIVER, "remove ends a run and forgets it", removes_running, NEEDS_TASK, NULL},
    {PLUGIN_DRIVER, "a cancelled start returns, and can be removed", start_cancelled, NEEDS_TASK, NULL},
    {PLUGIN_DRIVER, "a new process recovers a run", recovers, NEEDS_TASK, starts},
    {PLUGIN_DRIVER, "a task's own exit status is reported", exits, NEEDS_EXITING_TASK, NULL},
    {PLUGIN_DRIVER, "a new process recovers that status", await_own_status, NEEDS_EXITING_TASK, start_exiting},

    {PLUGIN_QUOTA, "verdicts are in range and explained, and shares are finite", verdicts_are_sound, NEEDS_NOTHING,
     NULL},
    {PLUGIN_QUOTA, "the same question gets the same answer", is_pure, NEEDS_NOTHING, NULL},
    {0},
};
