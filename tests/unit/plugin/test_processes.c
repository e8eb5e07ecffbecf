/* Supervised processes, through the real raw_exec plugin and the real shim. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/data/text.h"
#include "cmd/shim/procfs.h"
#include "plugin/host/export.h"
#include "plugin/host/services.h"
#include "plugin/interfaces/driver.h"
#include "plugin/process/lost_shims.h"
#include "plugin/process/shim_pool.h"
#include "support/scratch.h"

#define RUN "run-1"

static PluginRegistry *registry;
static Plugin *driver;
static Call call;
static atomic_int hints;
static int searches;
static const char *run_id;
static atomic_bool keeps_idle_shims; /* however slow the test is */

int __real_shim_pool_expire(ShimPool *pool);
int __wrap_shim_pool_expire(ShimPool *pool);

int __wrap_shim_pool_expire(ShimPool *pool)
{
    return keeps_idle_shims ? 10 : __real_shim_pool_expire(pool);
}

LostShims __real_lost_shims_find(const char *folder);
LostShims __wrap_lost_shims_find(const char *folder);

LostShims __wrap_lost_shims_find(const char *folder)
{
    searches++;
    return __real_lost_shims_find(folder);
}

static void on_hint(void *context, const char *changed)
{
    (void)context;
    hints += text_equal(changed, RUN);
}

/* As a new agent would. */
static void reload(void)
{
    plugin_registry_free(registry);
    registry = plugin_registry_load(&(PluginOptions){.bundled_dir = BUILD_DIR "/lib/orch/plugins",
                                                     .data_dir = scratch,
                                                     .shim_path = BUILD_DIR "/libexec/orch/orch-shim",
                                                     .dev = true});
    driver = plugin_registry_find(registry, "raw_exec");
    assert_true(driver && plugin_is_running(driver));
    services_listen(driver->services, on_hint, NULL);
}

static Error *start(const char *command, const char *script)
{
    AUTO_VALUE Value *config = value_new(VALUE_MAP);
    value_set(config, "command", value_string(command));
    value_set(config, "args", value_new(VALUE_LIST));
    value_append(value_get(config, "args"), value_string("-c"));
    value_append(value_get(config, "args"), value_string(script));
    AUTO_FREE OrchValue *exported = value_export(config);
    ScratchPath out = scratch_path("out"), err = scratch_path("err");
    OrchTask task = {.size = sizeof task,
                     .run_id = run_id,
                     .config = exported,
                     .env = (const char *[]){"PATH=/usr/bin:/bin", NULL},
                     .task_dir = scratch,
                     .stdout_path = out.text,
                     .stderr_path = err.text,
                     .log_files = 1,
                     .log_file_bytes = 1 << 20};
    return driver_start(driver, &call, &task);
}

static OrchRunStatus inspect(void)
{
    OrchRunStatus status;
    assert_succeeds(driver_inspect(driver, &call, run_id, &status));
    return status;
}

/* Waits until the script has written a number to this file. */
static pid_t written_pid(const char *name)
{
    AUTO_BUF Buf text = {0};
    while (!text_ends_with(buf_text(&text), "\n")) {
        loop_turn();
        buf_free(&text);
        error_free(file_read(IN_SCRATCH(name), 64, &text));
    }
    return (pid_t)strtol(buf_text(&text), NULL, 10);
}

static bool is_alive(pid_t pid)
{
    ProcessStat stat;
    return procfs_stat(pid, &stat) && !stat.zombie;
}

static void a_run_starts_once_and_keeps_its_output_and_status(void **state)
{
    (void)state;
    assert_int_equal(inspect().state, ORCH_RUN_UNKNOWN);
    assert_succeeds(start("sh", "echo out; echo err >&2; exit 42"));
    RUN_UNTIL(hints > 0);
    assert_succeeds(start("sh", "echo again"));
    assert_int_equal(inspect().state, ORCH_RUN_EXITED);
    assert_int_equal(inspect().exit_code, 42);
    assert_file_holds("out.0", "out\n");
    assert_file_holds("err.0", "err\n");

    AUTO_STRINGS Strings runs = {0};
    assert_succeeds(driver_list(driver, &call, &runs));
    assert_succeeds(driver_remove(driver, &call, RUN));
    assert_succeeds(driver_list(driver, &call, &runs));
    assert_int_equal(runs.count, 1);
    assert_string_equal(runs.items[0], RUN);
    assert_int_equal(inspect().state, ORCH_RUN_UNKNOWN);
}

static void a_new_instance_finds_the_run_and_learns_of_its_end(void **state)
{
    (void)state;
    assert_succeeds(start("/bin/sh", "echo $$ > pid; exec sleep 600"));
    pid_t pid = written_pid("pid");
    reload();
    assert_succeeds(start("/bin/sh", "echo second > pid"));
    assert_int_equal(inspect().pid, pid);
    assert_succeeds(driver_stop(driver, &call, RUN, SIGTERM));
    RUN_UNTIL(hints > 0);
    assert_int_equal(inspect().signal, SIGTERM);
    assert_int_equal(inspect().exit_code, 128 + SIGTERM);
    assert_int_equal(written_pid("pid"), pid);
}

static void a_daemon_that_the_task_left_is_gone_by_the_time_it_has_exited(void **state)
{
    (void)state;
    assert_succeeds(
        start("sh", "(setsid sh -c 'echo $$ > pid; exec sleep 600' &); until [ -s pid ]; do sleep 0.01; done"));
    RUN_UNTIL(hints > 0);
    assert_int_equal(inspect().state, ORCH_RUN_EXITED);
    assert_false(is_alive(written_pid("pid")));
}

static void a_killed_shim_means_a_lost_run_with_nothing_left(void **state)
{
    (void)state;
    assert_succeeds(start("sh", "sleep 600 & echo $! > child; echo $$ > pid; echo $PPID > shim; wait"));
    pid_t shim = written_pid("shim");
    reload();
    assert_int_equal(kill(shim, SIGKILL), 0);
    RUN_UNTIL(inspect().state == ORCH_RUN_LOST);
    RUN_UNTIL(!is_alive(written_pid("pid")) && !is_alive(written_pid("child")));
    assert_non_null(strstr(inspect().message, "orch-shim"));
}

static void a_task_gets_no_descriptor_or_signal_setting_of_the_agents(void **state)
{
    (void)state;
    AUTO_CLOSE int leaked = dup2(STDIN_FILENO, 40);
    signal(SIGUSR1, SIG_IGN);
    assert_succeeds(start("sh", "[ -e /proc/$$/fd/40 -o -e /proc/$$/fd/3 -o -e /proc/$$/fd/4 ] || kill -USR1 $$"));
    RUN_UNTIL(hints > 0);
    assert_int_equal(inspect().signal, SIGUSR1);
}

static void a_command_that_cannot_run_is_explained(void **state)
{
    (void)state;
    assert_fails_with(start("absent", ""), "cannot find the command \"absent\"");
    assert_succeeds(driver_remove(driver, &call, RUN));
    assert_fails_with(start("/no/such/program", ""), "cannot run /no/such/program: No such file");
    RUN_UNTIL(hints > 0);
    assert_succeeds(driver_remove(driver, &call, RUN));

    scratch_write("local/tool", "#!/bin/sh\nexit 5\n");
    assert_succeeds(start("tool", ""));
    RUN_UNTIL(inspect().state == ORCH_RUN_EXITED);
    assert_int_equal(inspect().exit_code, 5);
}

/* Runs the script to its end, and returns the pid of its shim. */
static pid_t shim_of_run(const char *script)
{
    assert_succeeds(driver_remove(driver, &call, RUN));
    unlink(IN_SCRATCH("shim"));
    hints = 0;
    /* However slow it is, the run counts as short: its shim tells that by the status file. */
    AUTO_FREE char *whole = xasprintf("echo $PPID > shim; touch -d '1 hour' /proc/$PPID/fd/6; %s", script);
    assert_succeeds(start("sh", whole));
    RUN_UNTIL(hints > 0);
    return written_pid("shim");
}

static void a_shim_serves_the_next_run_with_nothing_of_the_last(void **state)
{
    (void)state;
    keeps_idle_shims = true;
    pid_t first = shim_of_run("dd if=/dev/zero of=/dev/null bs=100M count=1; sleep 600 & exit 3");
    OrchRunStatus large = inspect();
    assert_int_equal(large.exit_code, 3);
    assert_true(large.peak_memory_bytes > 100 << 20);

    assert_int_equal(shim_of_run("ls /proc/self/fd > fds"), first);
    assert_int_equal(inspect().exit_code, 0);
    assert_true(inspect().peak_memory_bytes < large.peak_memory_bytes);
    assert_file_holds("fds", "0\n1\n2\n3\n");

    keeps_idle_shims = false;
    RUN_UNTIL(kill(first, 0) != 0);
}

static void an_idle_shim_that_was_killed_costs_no_run(void **state)
{
    (void)state;
    keeps_idle_shims = true;
    pid_t first = shim_of_run("true");
    assert_int_equal(kill(first, SIGKILL), 0);
    RUN_UNTIL(!is_alive(first));
    assert_int_not_equal(shim_of_run("exit 4"), first);
    assert_int_equal(inspect().exit_code, 4);
    assert_int_not_equal(kill(first, 0), 0);
}

static void an_idle_shim_that_was_stopped_holds_nothing_up(void **state)
{
    (void)state;
    keeps_idle_shims = true;
    pid_t shim = shim_of_run("true");
    assert_int_equal(kill(shim, SIGSTOP), 0);
    assert_int_equal(shim_of_run("true"), shim);
    assert_int_equal(kill(shim, SIGSTOP), 0);
    keeps_idle_shims = false;
    RUN_UNTIL(kill(shim, 0) != 0);
}

static void a_shim_is_not_reused_after_a_long_run(void **state)
{
    (void)state;
    keeps_idle_shims = true;
    pid_t shim = shim_of_run("touch -d '1 minute ago' /proc/$PPID/fd/6");
    assert_int_not_equal(kill(shim, 0), 0);
}

static void a_shim_whose_run_ends_between_two_instances_is_reaped(void **state)
{
    (void)state;
    assert_succeeds(start("sh", "echo $PPID > shim; echo $$ > pid; exec sleep 600"));
    pid_t pid = written_pid("pid"), shim = written_pid("shim");
    plugin_registry_free(TAKE(registry));
    assert_int_equal(kill(pid, SIGKILL), 0);
    RUN_UNTIL(!is_alive(shim));
    reload();
    assert_succeeds(driver_remove(driver, &call, RUN));
    assert_int_not_equal(kill(shim, 0), 0);
}

static void two_instances_that_watch_one_run_both_learn_of_its_end(void **state)
{
    (void)state;
    keeps_idle_shims = true;
    assert_succeeds(start("sh", "echo $$ > pid; exec sleep 600"));
    PluginRegistry *retired = TAKE(registry);
    reload();
    assert_int_equal(inspect().state, ORCH_RUN_RUNNING);
    assert_int_equal(kill(written_pid("pid"), SIGKILL), 0);
    RUN_UNTIL(hints == 2);
    plugin_registry_free(retired);
}

static void a_reused_shim_is_found_once_by_a_new_instance_and_passes_signals_on(void **state)
{
    (void)state;
    keeps_idle_shims = true;
    pid_t shim = shim_of_run("true");
    assert_succeeds(driver_remove(driver, &call, RUN));
    run_id = "run-2";
    assert_succeeds(start("sh", "trap 'exit 7' TERM; echo $PPID > pid; while :; do sleep 0.05; done"));
    assert_int_equal(written_pid("pid"), shim);
    reload();
    AUTO_STRINGS Strings runs = {0};
    assert_succeeds(driver_list(driver, &call, &runs));
    assert_int_equal(runs.count, 1);
    assert_succeeds(driver_signal(driver, &call, run_id, SIGTERM));
    RUN_UNTIL(inspect().state == ORCH_RUN_EXITED);
    assert_int_equal(inspect().exit_code, 7);
    RUN_UNTIL(!is_alive(shim));
}

static void a_program_whose_exec_hangs_can_be_removed(void **state)
{
    (void)state;
    scratch_write("tool", "#!/bin/sh\n");
    assert_int_equal(chmod(IN_SCRATCH("tool"), 0755), 0);
    /* Whoever opens the file waits for the lease to be given up. */
    signal(SIGIO, SIG_IGN);
    AUTO_CLOSE int held = open(IN_SCRATCH("tool"), O_RDONLY | O_CLOEXEC);
    assert_int_equal(fcntl(held, F_SETLEASE, F_WRLCK), 0);
    call_cancel(&call);
    assert_fails_with(start("tool", ""), "cancel");
    call_free(&call);
    call_init(&call);
    RUN_UNTIL(fcntl(held, F_GETLEASE) != F_WRLCK);
    assert_int_equal(inspect().state, ORCH_RUN_RUNNING);
    assert_succeeds(driver_signal(driver, &call, RUN, SIGKILL));
    RUN_UNTIL(inspect().state == ORCH_RUN_EXITED);
    assert_int_equal(inspect().signal, SIGKILL);
}

static void unknown_runs_cost_one_search_of_the_hosts_processes_in_all(void **state)
{
    (void)state;
    static const char *const unknown[] = {RUN, "run-2", "run-3"};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        OrchRunStatus status;
        assert_succeeds(driver_inspect(driver, &call, unknown[i], &status));
        assert_int_equal(status.state, ORCH_RUN_UNKNOWN);
        assert_succeeds(driver_remove(driver, &call, unknown[i]));
    }
    assert_int_equal(searches, 1);
}

static void a_run_whose_files_are_gone_is_found_by_its_instance_and_by_a_new_one(void **state)
{
    (void)state;
    assert_int_equal(inspect().state, ORCH_RUN_UNKNOWN);
    assert_succeeds(start("/bin/sh", "echo $$ > pid; exec sleep 600"));
    pid_t pid = written_pid("pid");
    assert_succeeds(path_remove(driver->services->data_dir));
    assert_int_equal(inspect().pid, pid);
    reload();
    assert_succeeds(driver_remove(driver, &call, "run-2"));
    assert_succeeds(driver_remove(driver, &call, RUN));
    assert_false(is_alive(pid));
}

static int set_up(void **state)
{
    hints = 0;
    searches = 0;
    run_id = RUN;
    keeps_idle_shims = false;
    call_init(&call);
    int problem = scratch_make(state);
    reload();
    return problem;
}

static int tear_down(void **state)
{
    assert_succeeds(driver_remove(driver, &call, run_id));
    plugin_registry_free(TAKE(registry));
    call_free(&call);
    while (wait(NULL) > 0)
        continue;
    loop_drain();
    return scratch_remove(state);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const struct CMUnitTest tests[] = {
        TEST(a_run_starts_once_and_keeps_its_output_and_status),
        TEST(a_new_instance_finds_the_run_and_learns_of_its_end),
        TEST(a_daemon_that_the_task_left_is_gone_by_the_time_it_has_exited),
        TEST(a_killed_shim_means_a_lost_run_with_nothing_left),
        TEST(a_task_gets_no_descriptor_or_signal_setting_of_the_agents),
        TEST(a_command_that_cannot_run_is_explained),
        TEST(a_shim_serves_the_next_run_with_nothing_of_the_last),
        TEST(an_idle_shim_that_was_killed_costs_no_run),
        TEST(an_idle_shim_that_was_stopped_holds_nothing_up),
        TEST(a_shim_is_not_reused_after_a_long_run),
        TEST(a_shim_whose_run_ends_between_two_instances_is_reaped),
        TEST(two_instances_that_watch_one_run_both_learn_of_its_end),
        TEST(a_reused_shim_is_found_once_by_a_new_instance_and_passes_signals_on),
        TEST(a_program_whose_exec_hangs_can_be_removed),
        TEST(unknown_runs_cost_one_search_of_the_hosts_processes_in_all),
        TEST(a_run_whose_files_are_gone_is_found_by_its_instance_and_by_a_new_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
