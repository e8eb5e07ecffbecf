/* Runs each rule in a process of its own. */
#include "plugin/conformance.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "plugin/rules.h"
#include "shim/procfs.h"

/* A step's process writes one of these, and then the plugin's kind or the reason. */
#define PASSED "+"
#define FAILED "-"

enum {
    SETTLE_MS = 3000,
    LOOK_MS = 5,
    REPORT_BYTES = 8192,
};

typedef struct {
    Trial trial;
    bool isolated;
    unsigned kinds; /* a bit for each PluginKind that it is */
} Bench;

static Error *load_and_step(Bench *bench, TrialStep *step, Plugin **plugin)
{
    Trial *trial = &bench->trial;
    AUTO_VALUE Value *node_settings = trial->conformance->options.node_settings
                                          ? value_copy(trial->conformance->options.node_settings)
                                          : value_new(VALUE_MAP);
    value_set(node_settings, "alloc_dir", value_string(trial->folder));
    AUTO_FREE char *data_dir = xasprintf("%s/drivers", trial->folder);
    PluginOptions options = trial->conformance->options;
    options.data_dir = data_dir;
    options.node_settings = node_settings;
    options.skip_kind[PLUGIN_QUOTA] = bench->isolated; /* or a policy would be brought into this process */
    PluginChoice choice = {.enabled = CHOICE_ON,
                           .isolation = bench->isolated ? "process" : "none",
                           .settings = trial->conformance->settings};
    trial->plugin = *plugin = plugin_load_file(trial->conformance->path, options, choice);
    if ((*plugin)->load_error)
        return error_copy((*plugin)->load_error);
    call_init(&trial->call);
    return step ? step(trial) : NULL;
}

/* With `abruptly`, it ends as an agent does that is killed. */
static _Noreturn void be_step(Bench *bench, TrialStep *step, bool abruptly, int report_fd)
{
    signal(SIGPIPE, SIG_IGN);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    Plugin *plugin = NULL;
    Error *error = load_and_step(bench, step, &plugin);
    unsigned kinds = 1U << plugin->kind | (unsigned)plugin->is_policy << PLUGIN_QUOTA;
    if (!abruptly && !error)
        plugin_free(plugin);
    if (error)
        dprintf(report_fd, FAILED "%.*s", REPORT_BYTES / 2, error->message);
    else
        dprintf(report_fd, PASSED "%u", kinds);
    _exit(0);
}

static Error *run_step(Bench *bench, TrialStep *step, bool abruptly)
{
    int64_t timeout_ns = bench->trial.conformance->timeout_ns;
    bench->trial.deadline_ns = clock_monotonic_ns() + timeout_ns / 4 * 3;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(errno, "cannot make a pipe");
    AUTO_CLOSE int report_fd = ends[0];
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0)
        be_step(bench, step, abruptly, ends[1]);
    close(ends[1]);
    if (pid < 0)
        return error_system(errno, "cannot start a process");

    char report[REPORT_BYTES] = "";
    bool in_time =
        poll(&(struct pollfd){.fd = report_fd, .events = POLLIN}, 1, (int)MIN(timer_ms(timeout_ns), INT32_MAX)) > 0;
    bool reported = in_time && read(report_fd, report, sizeof report - 1) > 0;
    int status = 0;
    kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
    if (!in_time)
        return error_new(ERROR_TIMEOUT, "a call did not return within %s", duration_format(timeout_ns).text);
    if (!reported && WIFSIGNALED(status))
        return error_new(ERROR_FAILED, "it crashed the process with SIG%s",
                         text_or(sigabbrev_np(WTERMSIG(status)), "NAL"));
    if (!reported)
        return error_new(ERROR_FAILED, "it ended the process, with status %d", WEXITSTATUS(status));
    if (text_after(report, FAILED))
        return error_new(ERROR_FAILED, "%s", text_after(report, FAILED));
    bench->kinds = (unsigned)strtoul(text_after(report, PASSED), NULL, 10);
    return NULL;
}

static void kill_child(void *context, pid_t pid)
{
    (void)context;
    kill(pid, SIGKILL);
}

/* Whatever a step started has become this process's child. */
static Error *check_nothing_is_left(void)
{
    int waited_ms = 0;
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (ended > 0)
            continue;
        if (waited_ms >= SETTLE_MS)
            procfs_each_child(getpid(), kill_child, NULL);
        waited_ms += LOOK_MS;
        poll(NULL, 0, LOOK_MS);
    }
    return waited_ms > SETTLE_MS
               ? error_new(ERROR_FAILED, "a process that it started was still running after its run was removed")
               : NULL;
}

static Error *try_rule(Bench *bench, const Rule *rule)
{
    Trial *trial = &bench->trial;
    AUTO_FREE char *folder = trial->folder = xasprintf("%s/orch-check-XXXXXX", text_or(getenv("TMPDIR"), "/tmp"));
    if (!mkdtemp(folder) || chmod(folder, 0711) != 0)
        return error_system(errno, "cannot make %s", folder);
    trial->run_id = id_format(id_new());
    Error *errors[4] = {rule->before ? run_step(bench, rule->before, true) : NULL};
    if (!errors[0])
        errors[0] = run_step(bench, rule->check, false);
    if (rule->need != NEEDS_NOTHING)
        errors[1] = error_wrap(run_step(bench, trial_clean_up, false), "afterwards");
    errors[2] = check_nothing_is_left();
    errors[3] = path_remove(folder);
    trial->folder = NULL;
    Error *first = NULL;
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        if (first)
            error_free(errors[i]);
        else
            first = errors[i];
    }
    return first;
}

static const char *reason_to_skip(const Conformance *conformance, const Rule *rule)
{
    if (rule->need == NEEDS_TASK && !conformance->task)
        return "it needs -task";
    return rule->need == NEEDS_EXITING_TASK && !conformance->exiting ? "it needs -exiting" : NULL;
}

/* False if it does not even load. */
static bool try_rules(Bench *bench, RuleReport *report, void *context)
{
    static const Rule loading = {.name = "it loads, keeps to the ABI, accepts its settings and unloads"};
    AUTO_ERROR Error *unloadable = try_rule(bench, &loading);
    report(context, bench->isolated, loading.name, unloadable ? RULE_BROKEN : RULE_KEPT,
           unloadable ? unloadable->message : NULL);
    for (const Rule *rule = conformance_rules; !unloadable && rule->name; rule++) {
        if (!(bench->kinds & 1U << rule->kind) || (bench->isolated && rule->kind == PLUGIN_QUOTA))
            continue;
        const char *skipped = reason_to_skip(bench->trial.conformance, rule);
        AUTO_ERROR Error *error = skipped ? NULL : try_rule(bench, rule);
        report(context, bench->isolated, rule->name,
               skipped ? RULE_SKIPPED
               : error ? RULE_BROKEN
                       : RULE_KEPT,
               error ? error->message : skipped);
    }
    return !unloadable;
}

Error *conformance_run(const Conformance *conformance, RuleReport *report, void *context)
{
    if (access(conformance->path, R_OK) != 0)
        return error_system(errno, "cannot read %s", conformance->path);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Bench bench = {.trial.conformance = conformance};
    if (try_rules(&bench, report, context) && bench.kinds != 1U << PLUGIN_QUOTA) {
        bench.isolated = true;
        try_rules(&bench, report, context);
    }
    return NULL;
}
