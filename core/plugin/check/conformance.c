/* Runs each rule in a process of its own. */
#include "plugin/check/conformance.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "cmd/shim/procfs.h"
#include "plugin/check/rules.h"

/* A step's process writes one of these, and then the names of the plugin's interfaces, or the reason. */
#define PASSED "+"
#define FAILED "-"

enum {
    SETTLE_MS = 3000,
    POLL_MS = 5,
    REPORT_BYTES = 8192,
};

typedef struct {
    RuleContext rule;
    bool isolated;
    Strings offered; /* the names of its interfaces */
} Checker;

static Error *load_and_step(Checker *checker, RuleStep *step, Plugin **plugin)
{
    RuleContext *context = &checker->rule;
    AUTO_VALUE Value *node_settings = context->conformance->options.node_settings
                                          ? value_copy(context->conformance->options.node_settings)
                                          : value_new(VALUE_MAP);
    value_set(node_settings, "alloc_dir", value_string(context->folder));
    AUTO_FREE char *data_dir = xasprintf("%s/drivers", context->folder);
    PluginOptions options = context->conformance->options;
    options.data_dir = data_dir;
    options.node_settings = node_settings;
    options.isolated_only = checker->isolated;
    PluginChoice choice = {.enabled = CHOICE_ON,
                           .isolation = checker->isolated ? "process" : "none",
                           .settings = context->conformance->settings};
    context->plugin = *plugin = plugin_load_file(context->conformance->path, options, choice);
    if ((*plugin)->load_error)
        return error_copy((*plugin)->load_error);
    call_init(&context->call);
    return step ? step(context) : NULL;
}

/* With `abruptly`, it ends as an agent does that is killed. */
static _Noreturn void be_step(Checker *checker, RuleStep *step, bool abruptly, int report_fd)
{
    signal(SIGPIPE, SIG_IGN);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    Plugin *plugin = NULL;
    Error *error = load_and_step(checker, step, &plugin);
    Buf offered = {0};
    VEC_EACH (offer, &plugin->offers)
        buf_printf(&offered, "%s,", offer.interface->name);
    if (!abruptly && !error)
        plugin_free(plugin);
    if (error)
        dprintf(report_fd, FAILED "%.*s", REPORT_BYTES / 2, error->message);
    else
        dprintf(report_fd, PASSED "%s", buf_text(&offered));
    _exit(0);
}

static Error *run_step(Checker *checker, RuleStep *step, bool abruptly)
{
    int64_t timeout_ns = checker->rule.conformance->timeout_ns;
    checker->rule.deadline_ns = clock_monotonic_ns() + timeout_ns / 4 * 3;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_system(errno, "cannot make a pipe");
    AUTO_CLOSE int report_fd = ends[0];
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0)
        be_step(checker, step, abruptly, ends[1]);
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
    strings_free(&checker->offered);
    checker->offered = strings_split(text_after(report, PASSED), ',');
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
        waited_ms += POLL_MS;
        poll(NULL, 0, POLL_MS);
    }
    return waited_ms > SETTLE_MS
               ? error_new(ERROR_FAILED, "a process that it started was still running after its run was removed")
               : NULL;
}

static Error *try_rule(Checker *checker, const Rule *rule)
{
    RuleContext *context = &checker->rule;
    AUTO_FREE char *folder = context->folder = xasprintf("%s/orch-check-XXXXXX", text_or(getenv("TMPDIR"), "/tmp"));
    if (!mkdtemp(folder) || chmod(folder, 0711) != 0)
        return error_system(errno, "cannot make %s", folder);
    context->id = id_format(id_new());
    Error *errors[4] = {rule->before ? run_step(checker, rule->before, true) : NULL};
    if (!errors[0])
        errors[0] = run_step(checker, rule->check, false);
    if (rule->after)
        errors[1] = error_wrap(run_step(checker, rule->after, false), "afterwards");
    errors[2] = check_nothing_is_left();
    errors[3] = path_remove(folder);
    context->folder = NULL;
    Error *first = NULL;
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        if (first)
            error_free(errors[i]);
        else
            first = errors[i];
    }
    return first;
}

static bool is_tried(const Checker *checker, const Interface *interface, bool isolated)
{
    return strings_contain(&checker->offered, interface->name) && !(isolated && interface->in_process);
}

static void report_rule(Checker *checker, const Rule *rule, RuleReport *report, void *context)
{
    if (rule->needs && !rule_input(&checker->rule, rule->needs)) {
        AUTO_FREE char *reason = xasprintf("it needs -%s", rule->needs);
        report(context, checker->isolated, rule->name, RULE_SKIPPED, reason);
        return;
    }
    if (rule->needs_root && geteuid() != 0) {
        report(context, checker->isolated, rule->name, RULE_SKIPPED, "it needs root");
        return;
    }
    AUTO_ERROR Error *error = try_rule(checker, rule);
    report(context, checker->isolated, rule->name, error ? RULE_BROKEN : RULE_KEPT, error ? error->message : NULL);
}

/* A plugin that does not even load offers nothing. */
static void try_rules(Checker *checker, RuleReport *report, void *context)
{
    static const Rule loading = {.name = "it loads, keeps to the ABI, accepts its settings and unloads"};
    report_rule(checker, &loading, report, context);
    INTERFACE_EACH (interface)
        for (const Rule *rule = interface->rules; rule->name && is_tried(checker, interface, checker->isolated); rule++)
            report_rule(checker, rule, report, context);
}

Error *conformance_run(const Conformance *conformance, RuleReport *report, void *context)
{
    if (access(conformance->path, R_OK) != 0)
        return error_system(errno, "cannot read %s", conformance->path);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Checker checker = {.rule.conformance = conformance};
    try_rules(&checker, report, context);
    INTERFACE_EACH (interface)
        checker.isolated |= is_tried(&checker, interface, true);
    strings_free(&checker.offered);
    if (checker.isolated)
        try_rules(&checker, report, context);
    strings_free(&checker.offered);
    return NULL;
}
