/* Log rotation. */
#include <unistd.h>

#include "base/data/text.h"
#include "base/os/file.h"
#include "orch/util/rotation.h"
#include "support/scratch.h"

static void log_text(int64_t files, int64_t bytes, const char *text)
{
    OrchRotation log;
    assert_true(orch_rotation_open(&log, IN_SCRATCH("t.stdout"), files, bytes));
    orch_rotation_write(&log, text, strlen(text));
    assert_int_equal(log.lost_bytes, 0);
    orch_rotation_close(&log);
}

static void assert_files(const char *expected)
{
    AUTO_STRINGS Strings names = {0};
    assert_succeeds(folder_list(scratch, &names));
    AUTO_FREE char *found = strings_join(&names, " ");
    /* That is there if a second began between two writes. */
    assert_string_equal(text_after(found, ".t.stdout.times ") ?: found, expected);
}

static void files_end_at_a_line_and_only_the_newest_stay(void **state)
{
    (void)state;
    log_text(2, 10, "one\ntwo\nthree\nfour\nfive\nsix\n");
    assert_files("t.stdout.2 t.stdout.3");
    assert_file_holds("t.stdout.2", "four\nfive\n");
    assert_file_holds("t.stdout.3", "six\n");
}

static void a_line_longer_than_a_file_is_split(void **state)
{
    (void)state;
    log_text(9, 4, "abcdefghij\n");
    assert_file_holds("t.stdout.0", "abcd");
    assert_file_holds("t.stdout.1", "efgh");
    assert_file_holds("t.stdout.2", "ij\n");
}

static void a_restart_carries_on_and_leaves_other_tasks_logs_alone(void **state)
{
    (void)state;
    scratch_write("t.stdout.9", "old\n");
    scratch_write("t.stdout.10", "new\n");
    scratch_write("t.stdout.1.stdout.0", "another task's");
    log_text(1, 8, "abc\nxyz\n");
    assert_files("t.stdout.1.stdout.0 t.stdout.11");
    assert_file_holds("t.stdout.11", "xyz\n");
}

static void a_link_in_the_place_of_a_log_is_not_written_through(void **state)
{
    (void)state;
    scratch_write("precious", "kept");
    assert_int_equal(symlink("precious", IN_SCRATCH("t.stdout.1")), 0);
    OrchRotation log;
    assert_false(orch_rotation_open(&log, IN_SCRATCH("t.stdout"), 5, 4));
    orch_rotation_close(&log);

    assert_int_equal(unlink(IN_SCRATCH("t.stdout.1")), 0);
    assert_true(orch_rotation_open(&log, IN_SCRATCH("t.stdout"), 5, 4));
    assert_int_equal(link(IN_SCRATCH("precious"), IN_SCRATCH("t.stdout.1")), 0);
    orch_rotation_write(&log, "abc\nlost\n", 9);
    assert_int_equal(log.lost_bytes, 5);
    orch_rotation_close(&log);
    assert_file_holds("precious", "kept");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(files_end_at_a_line_and_only_the_newest_stay),
        SCRATCH_TEST(a_line_longer_than_a_file_is_split),
        SCRATCH_TEST(a_restart_carries_on_and_leaves_other_tasks_logs_alone),
        SCRATCH_TEST(a_link_in_the_place_of_a_log_is_not_written_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
