/* Reading an allocation's files and logs, and staying inside its folder. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/beneath.h"
#include "client/files/files.h"
#include "support/scratch.h"

static FileReader reader_of(const char *path, const char *log_name, bool from_end, int64_t offset)
{
    return (FileReader){.root = xstrdup(IN_SCRATCH("a")),
                        .path = xstrdup(path),
                        .log_name = xstrdup(log_name),
                        .from_end = from_end,
                        .offset = offset,
                        .limit = INT64_MAX};
}

static void assert_reads(FileReader *reader, const char *expected)
{
    AUTO_BUF Buf found = {0};
    for (size_t before = SIZE_MAX; before != found.size;) {
        before = found.size;
        assert_succeeds(file_reader_read(reader, &found));
    }
    assert_string_equal(buf_text(&found), expected);
}

static void an_offset_counts_across_the_numbered_logs_from_either_end(void **state)
{
    (void)state;
    static const char whole[] = "abcdefgh";
    scratch_write("a/alloc/logs/t.stdout.9", "abc");
    scratch_write("a/alloc/logs/t.stdout.10", "");
    scratch_write("a/alloc/logs/t.stdout.11", "defgh");
    scratch_write("a/alloc/logs/t.stderr.12", "other");
    for (int offset = 0; offset <= 10; offset++) {
        CLEANUP(file_reader_free)
        FileReader forward = reader_of(NULL, "t.stdout", false, offset),
                   back = reader_of(NULL, "t.stdout", true, offset);
        assert_reads(&forward, whole + MIN(offset, 8));
        assert_reads(&back, whole + 8 - MIN(offset, 8));
    }
}

static void a_follower_waits_for_the_first_log_and_keeps_up_with_rotation(void **state)
{
    (void)state;
    CLEANUP(file_reader_free) FileReader reader = reader_of(NULL, "t.stdout", true, 0);
    assert_reads(&reader, "");
    scratch_write("a/alloc/logs/t.stdout.0", "first");
    assert_reads(&reader, "first");
    assert_int_equal(unlink(IN_SCRATCH("a/alloc/logs/t.stdout.0")), 0);
    scratch_write("a/alloc/logs/t.stdout.2", "third");
    assert_reads(&reader, "third");
    assert_string_equal(reader.path, "alloc/logs/t.stdout.2");
}

static void assert_skips(FileReader *reader, int64_t logs, bool at_start, const char *expected)
{
    AUTO_BUF Buf found = {0};
    assert_succeeds(file_reader_read(reader, &found));
    assert_string_equal(buf_text(&found), expected);
    assert_int_equal(reader->skipped_logs, logs);
    assert_true(!logs || reader->skipped_start == at_start);
}

static void logs_that_are_rotated_away_unread_are_counted(void **state)
{
    (void)state;
    CLEANUP(file_reader_free)
    FileReader all = reader_of(NULL, "t.stdout", false, 0), tail = reader_of(NULL, "t.stdout", true, 100);
    scratch_write("a/alloc/logs/t.stdout.2", "c");
    assert_skips(&all, 2, true, "c");
    assert_skips(&tail, 0, false, "c");
    scratch_write("a/alloc/logs/t.stdout.3", "d");
    assert_skips(&all, 0, false, "d");
    scratch_write("a/alloc/logs/t.stdout.7", "h");
    assert_skips(&all, 3, false, "h");
    assert_skips(&all, 0, false, "");
}

static void no_path_or_link_reaches_a_secret_or_the_outside(void **state)
{
    (void)state;
    scratch_write("outside", "not for tasks");
    scratch_write("a-twin/file", "not for tasks");
    scratch_write("a/t/secrets/key", "hidden");
    scratch_write("a/t/local/file", "fine");
    assert_int_equal(symlink("../../../outside", IN_SCRATCH("a/t/local/out")) ||
                         symlink(IN_SCRATCH("a-twin"), IN_SCRATCH("a/t/local/twin")) ||
                         symlink("../secrets", IN_SCRATCH("a/t/local/alias")) ||
                         symlink("file", IN_SCRATCH("a/t/local/near")) || mkfifo(IN_SCRATCH("a/t/local/pipe"), 0644),
                     0);
    static const char *const cases[][2] = {
        {"../outside", "leads out"},        {"t/../../absent", "leads out"},  {"t/local/out", "leads out"},
        {"t/local/twin/file", "leads out"}, {"t/secrets/key", "secrets"},     {"/t/local/../secrets//key", "secrets"},
        {"t/local/alias/key", "secrets"},   {"t/local/pipe", "regular file"}, {"t/local", "is a folder"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(file_reader_free) FileReader reader = reader_of(cases[i][0], NULL, false, 0);
        assert_fails_with(file_reader_read(&reader, &(Buf){0}), cases[i][1]);
    }
    CLEANUP(file_reader_free) FileReader near = reader_of("/t/local/near", NULL, false, 0);
    assert_reads(&near, "fine");

    AUTO_CLOSE int fd = -1;
    assert_fails_with(beneath_create(IN_SCRATCH("a"), "t/local/twin/new/file", 0644, &fd), "leads out");
    assert_int_not_equal(access(IN_SCRATCH("a-twin/new"), F_OK), 0);
    assert_succeeds(beneath_create(IN_SCRATCH("a"), "t/local/out", 0644, &fd));
    assert_file_holds("outside", "not for tasks");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_offset_counts_across_the_numbered_logs_from_either_end),
        SCRATCH_TEST(a_follower_waits_for_the_first_log_and_keeps_up_with_rotation),
        SCRATCH_TEST(logs_that_are_rotated_away_unread_are_counted),
        SCRATCH_TEST(no_path_or_link_reaches_a_secret_or_the_outside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
