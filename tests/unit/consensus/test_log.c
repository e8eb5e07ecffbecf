/* The log of a lone server: what is acknowledged comes back, and damage is named. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "server/raft/internal.h"
#include "support/loop.h"

/* The state is all commands so far, each followed by a comma. */
static struct {
    char folder[64];
    Consensus *log;
    Buf state;
    bool leading, stopped;
    int acknowledged, refused, restores, pinned;
    uint64_t last_index;
    const char *poison;
    Error *failure;
} machine;
static atomic_bool hold_encoder;

static Error *apply(void *context, uint64_t index, const void *data, size_t size, void **result)
{
    (void)context;
    assert_true(index > machine.last_index);
    machine.last_index = index;
    if (machine.poison && size == strlen(machine.poison) && !memcmp(data, machine.poison, size))
        return error_new(ERROR_UNSUPPORTED, "unknown command");
    buf_add(&machine.state, data, size);
    buf_add_char(&machine.state, ',');
    if (result)
        *result = xmemdup(data, size);
    return NULL;
}

static Error *restore(void *context, const void *data, size_t size)
{
    (void)context;
    machine.restores++;
    buf_resize(&machine.state, 0);
    buf_add(&machine.state, data, size);
    return NULL;
}

static void *pin(void *context)
{
    (void)context;
    machine.pinned++;
    return xstrdup(buf_text(&machine.state));
}

static void encode(void *view, SnapshotWriter *writer)
{
    while (hold_encoder)
        usleep(1000);
    snapshot_write(writer, view, strlen(view));
}

static void release(void *context, void *view)
{
    (void)context;
    machine.pinned--;
    free(view);
}

static void leadership(void *context, bool leading)
{
    (void)context;
    assert_true(leading != machine.leading);
    machine.leading = leading;
}

static void failed(void *context, Error *error)
{
    (void)context;
    assert_null(machine.failure);
    machine.failure = error;
}

static Error *try_start(int64_t threshold)
{
    static const ConsensusMachine functions = {apply, restore, pin, encode, release, leadership, failed, NULL};
    buf_free(&machine.state);
    machine.leading = machine.stopped = false;
    machine.last_index = 0;
    ConsensusOptions options = {.folder = machine.folder,
                                .bind_address = "127.0.0.1:0",
                                .snapshot_threshold = threshold,
                                .trailing_commands = 2,
                                .machine = &functions};
    Error *error = consensus_start(uv_default_loop(), &options, &machine.log);
    if (error)
        loop_drain();
    return error;
}

static void start(int64_t threshold)
{
    assert_succeeds(try_start(threshold));
    RUN_UNTIL(machine.leading);
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void stop(void)
{
    consensus_stop(machine.log, set_flag, &machine.stopped);
    hold_encoder = false;
    loop_drain();
    assert_true(machine.stopped);
    assert_int_equal(machine.pinned, 0);
}

static void submitted(void *command, Error *error, uint64_t index, void *result)
{
    if (!error) {
        assert_string_equal(result, command);
        assert_in_range(index, 1, machine.last_index);
    }
    ++*(error ? &machine.refused : &machine.acknowledged);
    error_free(error);
    free(result);
    free(command);
}

static void submit(const char *command)
{
    int before = machine.acknowledged + machine.refused;
    consensus_submit(machine.log, command, strlen(command), submitted, xstrdup(command));
    assert_int_equal(machine.acknowledged + machine.refused, before);
}

static void commit_numbers(int count)
{
    for (int wanted = machine.acknowledged + count; machine.acknowledged < wanted;) {
        int before = machine.acknowledged;
        AUTO_FREE char *command = xasprintf("%d", before);
        submit(command);
        RUN_UNTIL(machine.acknowledged > before);
    }
}

static void assert_restart_gives_the_same_state(void)
{
    AUTO_FREE char *before = xstrdup(buf_text(&machine.state));
    start(1000);
    assert_string_equal(buf_text(&machine.state), before);
    stop();
}

/* Changes the last byte of each file whose name starts so, or with `remove`, removes them. */
static void damage(const char *prefix, bool remove)
{
    AUTO_STRINGS Strings names = {0};
    assert_succeeds(folder_list(machine.folder, &names));
    int found = 0;
    VEC_EACH (name, &names) {
        AUTO_FREE char *path = xasprintf("%s/%s", machine.folder, name);
        AUTO_BUF Buf bytes = {0};
        if (!text_after(name, prefix) || text_ends_with(name, ".meta"))
            continue;
        found++;
        assert_succeeds(file_read(path, 1 << 24, &bytes));
        bytes.data[bytes.size - 1] ^= 1;
        assert_succeeds(remove ? path_remove(path) : file_replace(path, bytes.data, bytes.size, 0600, WRITE_ATOMIC));
    }
    assert_true(found);
}

static void commands_of_every_length_survive_a_restart(void **state)
{
    (void)state;
    start(0);
    for (int length = 0; length <= 17; length++)
        submit(&"abcdefghijklmnopq"[17 - length]);
    RUN_UNTIL(machine.acknowledged == 18);
    assert_memory_equal(machine.state.data, ",q,pq,opq,", 10);
    stop();
    assert_restart_gives_the_same_state();
    assert_int_equal(machine.restores, 0);
}

int __real_UvOsIoSubmit(aio_context_t context, long count, struct iocb **requests);
int __wrap_UvOsIoSubmit(aio_context_t context, long count, struct iocb **requests);
static atomic_int writes_on_the_loop, writes_elsewhere;

int __wrap_UvOsIoSubmit(aio_context_t context, long count, struct iocb **requests)
{
    ++*(gettid() == getpid() ? &writes_on_the_loop : &writes_elsewhere);
    return __real_UvOsIoSubmit(context, count, requests);
}

static void the_loop_makes_none_of_the_logs_writes(void **state)
{
    (void)state;
    start(0);
    writes_on_the_loop = writes_elsewhere = 0;
    commit_numbers(5);
    assert_int_equal(writes_on_the_loop, 0);
    assert_true(writes_elsewhere >= 5);
    stop();
}

static void writes_during_a_snapshot_are_neither_lost_nor_repeated(void **state)
{
    (void)state;
    start(10);
    hold_encoder = true;
    commit_numbers(15);
    assert_int_equal(machine.pinned, 1);
    hold_encoder = false;
    RUN_UNTIL(consensus_status(machine.log).snapshots_taken == 1);
    stop();
    assert_restart_gives_the_same_state();
    assert_int_equal(machine.restores, 1);
}

static void a_snapshot_that_hangs_shows_as_a_stuck_disk(void **state)
{
    (void)state;
    start(10);
    hold_encoder = true;
    commit_numbers(15);
    assert_false(consensus_disk_is_stuck(machine.log));
    RUN_UNTIL(consensus_disk_is_stuck(machine.log));
    hold_encoder = false;
    RUN_UNTIL(!consensus_disk_is_stuck(machine.log));
    assert_null(machine.failure);
    stop();
}

BulkFile __real_bulk_file_open(const char *folder);
BulkFile __wrap_bulk_file_open(const char *folder);
static atomic_int opens_to_refuse;

BulkFile __wrap_bulk_file_open(const char *folder)
{
    if (!opens_to_refuse)
        return __real_bulk_file_open(folder);
    opens_to_refuse--;
    return (BulkFile){-1, .failure = EMFILE};
}

static void a_snapshot_waits_for_a_descriptor_but_not_once_the_log_stops(void **state)
{
    (void)state;
    start(10);
    opens_to_refuse = 2;
    commit_numbers(15);
    RUN_UNTIL(machine.failure || consensus_status(machine.log).snapshots_taken == 1);
    assert_null(machine.failure);
    assert_int_equal(opens_to_refuse, 0);
    opens_to_refuse = INT_MAX;
    commit_numbers(15);
    assert_int_equal(machine.pinned, 1);
    stop();
    opens_to_refuse = 0;
    assert_restart_gives_the_same_state();
}

static void stopping_at_any_moment_of_a_snapshot_loses_nothing(void **state)
{
    (void)state;
    for (int round = 0; round < 24; round++) {
        AUTO_FREE char *before = xstrdup(buf_text(&machine.state));
        start(3);
        assert_string_equal(buf_text(&machine.state), before);
        hold_encoder = round % 4 == 0;
        commit_numbers(3 + round % 3);
        for (int turn = 0; turn < round % 5; turn++)
            loop_turn();
        stop();
    }
    assert_true(machine.restores > 0);
}

static void what_was_acknowledged_before_a_kill_is_kept(void **state)
{
    (void)state;
    pid_t child = fork();
    if (!child) {
        start(7);
        commit_numbers(40);
        submit("late");
        raise(SIGKILL);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WTERMSIG(status), SIGKILL);
    start(0);
    AUTO_BUF Buf expected = {0};
    for (int number = 0; number < 40; number++)
        buf_printf(&expected, "%d,", number);
    assert_non_null(text_after(machine.state.data, expected.data));
    stop();
}

static void every_callback_comes_even_before_leading_and_while_stopping(void **state)
{
    (void)state;
    assert_succeeds(try_start(0));
    submit("early");
    RUN_UNTIL(machine.leading);
    assert_int_equal(machine.refused, 1);
    assert_false(consensus_step_down(machine.log, 0));
    for (int count = 0; count < 5; count++)
        submit("late");
    stop();
    assert_int_equal(machine.acknowledged + machine.refused, 6);
}

static void a_command_that_cannot_be_applied_stops_the_log_and_spoils_nothing(void **state)
{
    (void)state;
    start(2);
    machine.poison = "new";
    submit("old");
    submit("new");
    submit("after");
    RUN_UNTIL(machine.failure && machine.acknowledged + machine.refused == 3);
    assert_int_equal(machine.acknowledged, 1);
    assert_string_equal(machine.state.data, "old,");
    assert_false(machine.leading);
    assert_fails_with(TAKE(machine.failure), "unknown command");
    stop();
    assert_fails_with(try_start(2), "unknown command");
    machine.poison = NULL;
    start(2);
    assert_non_null(text_after(machine.state.data, "old,new,"));
    stop();
}

static void damage_is_refused_and_not_started_over(void **state)
{
    (void)state;
    start(0);
    commit_numbers(3);
    stop();
    damage("0", false);
    assert_fails_with(try_start(0), "0000000000000001-");
    damage("0", false);
    start(1);
    RUN_UNTIL(consensus_status(machine.log).snapshots_taken);
    stop();
    damage("snapshot-", false);
    assert_fails_with(try_start(0), "checksum");
    damage("snapshot-", true);
    damage("0", true);
    assert_fails_with(try_start(0), "are missing");
    damage("identity", true);
    assert_fails_with(try_start(0), "identity is missing");
}

static void a_snapshot_that_cannot_be_read_is_not_passed_over(void **state)
{
    (void)state;
    start(2);
    while (consensus_status(machine.log).snapshots_taken < 2)
        commit_numbers(1);
    stop();
    AUTO_STRINGS Strings names = {0};
    assert_succeeds(folder_list(machine.folder, &names));
    const char *newest = "";
    VEC_EACH (name, &names)
        if (text_ends_with(name, ".meta") && strverscmp(name, newest) > 0)
            newest = name;
    AUTO_FREE char *meta = xasprintf("%s/%s", machine.folder, newest);
    assert_succeeds(file_replace(meta, "no longer what it was, though just as long", 42, 0600, WRITE_ATOMIC));
    assert_fails_with(try_start(0), meta);
}

static void submit_large(size_t size)
{
    Buf command = {0};
    memset(buf_room(&command, size), 'x', size);
    buf_resize(&command, size);
    char *expected = xstrdup(command.data);
    assert_succeeds(consensus_submit_large(machine.log, &command, submitted, expected));
}

static void a_large_command_is_applied_whole_or_not_at_all(void **state)
{
    (void)state;
    start(1);
    submit_large(3 << 20);
    submit("small");
    RUN_UNTIL(machine.acknowledged == 2);
    assert_memory_equal(machine.state.data, "small,xxx", 9);
    assert_int_equal(machine.state.size, strlen("small,,") + (3 << 20));

    uint64_t before = consensus_status(machine.log).applied_index;
    submit_large(8 << 20);
    RUN_UNTIL(consensus_status(machine.log).applied_index > before + 1);
    stop();
    assert_int_equal(machine.refused, 1);
    assert_restart_gives_the_same_state();
    /* The part that was left would hold off every snapshot. */
    start(1);
    commit_numbers(1);
    RUN_UNTIL(consensus_status(machine.log).snapshots_taken);
    stop();
}

static void a_large_state_is_written_again_in_the_lull_after_a_burst(void **state)
{
    (void)state;
    const int megabyte = 1 << 20;
    AUTO_FREE char *bulk = xasprintf("%*s", 65 * megabyte, "x");
    start(20);
    buf_add_text(&machine.state, bulk);
    commit_numbers(20);
    RUN_UNTIL(consensus_status(machine.log).snapshots_taken == 1);
    /* Too few for the threshold, and too little to be heavy. */
    for (int count = 0; count < 5; count++)
        submit(bulk + 64 * (size_t)megabyte);
    RUN_UNTIL(consensus_status(machine.log).snapshots_taken == 2);
    stop();
}

static void take_snapshots_until(uint64_t count)
{
    while (consensus_status(machine.log).snapshots_taken < count)
        commit_numbers(1);
}

static void check_loaded(struct raft_io_snapshot_get *request, struct raft_snapshot *snapshot, int status)
{
    assert_int_equal(status, 0);
    assert_true(snapshot->bufs->len > 17 << 20);
    assert_succeeds(snapshot_verify(snapshot->bufs));
    raft_free(snapshot->bufs->base);
    raft_configuration_close(&snapshot->configuration);
    raft_free(snapshot->bufs);
    raft_free(snapshot);
    request->data = NULL;
}

static void a_snapshot_of_several_pieces_is_whole_also_for_one_who_copies_it_while_it_is_removed(void **state)
{
    (void)state;
    start(2);
    for (int number = 0; machine.state.size < 17 << 20; number++)
        buf_printf(&machine.state, "%d", number);
    take_snapshots_until(1);
    struct raft_io_snapshot_get request = {.data = &machine};
    assert_int_equal(machine.log->backend.snapshot_get(&machine.log->io, &request, check_loaded), 0);
    RUN_UNTIL(!request.data);
    AUTO_FREE char *first = log_folder_newest_snapshot(machine.folder);
    AUTO_CLOSE int copying = open(first, O_RDONLY | O_CLOEXEC);
    take_snapshots_until(5);
    stop();
    struct stat status;
    assert_int_equal(fstat(copying, &status), 0);
    assert_int_equal(status.st_nlink, 0);
    assert_true(status.st_size > 17 << 20);
    assert_restart_gives_the_same_state();
}

/* Runs the log for one command of this size, and returns the path of the segment that then holds it. */
static char *write_segment(size_t command_size)
{
    AUTO_FREE char *command = xasprintf("%*s", (int)command_size, "x");
    int before = machine.acknowledged;
    start(0);
    submit(command);
    RUN_UNTIL(machine.acknowledged > before);
    stop();
    AUTO_STRINGS Strings names = {0};
    assert_succeeds(folder_list(machine.folder, &names));
    const char *last = "";
    VEC_EACH (name, &names)
        if (name[0] == '0' && strcmp(name, last) > 0)
            last = name;
    return xasprintf("%s/%s", machine.folder, last);
}

static size_t size_of(const char *path)
{
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    return (size_t)file.st_size;
}

static void a_kill_may_leave_a_segment_that_ends_anywhere_in_a_block(void **state)
{
    (void)state;
    const size_t block = 1 << 16;
    free(write_segment(8));
    AUTO_FREE char *sample = write_segment(8), *open_path = xasprintf("%s/open-1", machine.folder);
    size_t overhead = size_of(sample) - 8;
    for (size_t left = 0; left <= 24; left += 8) {
        AUTO_FREE char *path = write_segment(block - left - overhead);
        assert_int_equal(size_of(path), block - left);
        assert_int_equal(rename(path, open_path), 0);
        assert_int_equal(truncate(open_path, 1 << 20), 0);
        assert_restart_gives_the_same_state();
    }
}

static void a_torn_write_is_dropped_also_where_it_ends_the_file(void **state)
{
    (void)state;
    free(write_segment(8));
    AUTO_FREE char *open_path = xasprintf("%s/open-1", machine.folder);
    for (size_t torn = 4; torn <= 28; torn += 8) {
        AUTO_FREE char *path = write_segment(8);
        AUTO_BUF Buf whole = {0}, file = {0};
        assert_succeeds(file_read(path, 1 << 24, &whole));
        buf_add(&file, whole.data, whole.size);
        buf_add(&file, whole.data + 8, torn);
        assert_succeeds(file_replace(open_path, file.data, file.size, 0600, WRITE_ATOMIC));
        assert_succeeds(path_remove(path));
        assert_restart_gives_the_same_state();
    }
}

static void a_damaged_segment_is_named_also_after_sound_ones(void **state)
{
    (void)state;
    free(write_segment(8));
    AUTO_FREE char *second = write_segment(8);
    const char *name = strrchr(second, '/') + 1;
    damage(name, false);
    assert_fails_with(try_start(0), name);
}

static void a_newer_format_is_refused_by_name(void **state)
{
    (void)state;
    AUTO_FREE char *path = xasprintf("%s/identity", machine.folder);
    assert_succeeds(file_replace(path, "format 2\n", 9, 0600, WRITE_ATOMIC));
    assert_fails_with(try_start(0), "has format 2");
    AUTO_STRINGS Strings names = {0};
    assert_succeeds(folder_list(machine.folder, &names));
    assert_int_equal(names.count, 1);
}

static int set_up(void **state)
{
    (void)state;
    memset(&machine, 0, sizeof machine);
    strcpy(machine.folder, "/tmp/orch-log-XXXXXX");
    return !mkdtemp(machine.folder);
}

static int tear_down(void **state)
{
    (void)state;
    buf_free(&machine.state);
    return path_remove(machine.folder) != NULL;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    log_configure(LEVEL_WARN, false);
    const struct CMUnitTest tests[] = {
        TEST(what_was_acknowledged_before_a_kill_is_kept), /* First, to fork before there are threads. */
        TEST(commands_of_every_length_survive_a_restart),
        TEST(the_loop_makes_none_of_the_logs_writes),
        TEST(writes_during_a_snapshot_are_neither_lost_nor_repeated),
        TEST(a_snapshot_that_hangs_shows_as_a_stuck_disk),
        TEST(a_snapshot_waits_for_a_descriptor_but_not_once_the_log_stops),
        TEST(stopping_at_any_moment_of_a_snapshot_loses_nothing),
        TEST(every_callback_comes_even_before_leading_and_while_stopping),
        TEST(a_command_that_cannot_be_applied_stops_the_log_and_spoils_nothing),
        TEST(damage_is_refused_and_not_started_over),
        TEST(a_snapshot_that_cannot_be_read_is_not_passed_over),
        TEST(a_large_command_is_applied_whole_or_not_at_all),
        TEST(a_large_state_is_written_again_in_the_lull_after_a_burst),
        TEST(a_snapshot_of_several_pieces_is_whole_also_for_one_who_copies_it_while_it_is_removed),
        TEST(a_kill_may_leave_a_segment_that_ends_anywhere_in_a_block),
        TEST(a_torn_write_is_dropped_also_where_it_ends_the_file),
        TEST(a_damaged_segment_is_named_also_after_sound_ones),
        TEST(a_newer_format_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
