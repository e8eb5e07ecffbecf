/* The marks that say when a log was written. */
#include <fcntl.h>

#include "base/os/file.h"
#include "orch/util/log_times.h"
#include "support/scratch.h"

#define START INT64_C(1800000000)

/* A line of ten bytes every `step` seconds, a thousand to a file. Returns the descriptor. */
static int write_lines(int64_t count, int64_t step)
{
    int fd = open(IN_SCRATCH("times"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    for (int64_t line = 1; line < count; line++)
        orch_log_times_add(fd, (OrchLogMark){START + (line - 1) * step, line / 1000, line % 1000 * 10},
                           START + line * step);
    return fd;
}

static int64_t first_line_since(int fd, int64_t second)
{
    OrchLogMark mark = orch_log_times_find(fd, second);
    return mark.index * 1000 + mark.offset / 10;
}

static void recent_lines_are_found_to_the_second_and_none_is_ever_left_out(void **state)
{
    (void)state;
    const int64_t count = 70000;
    AUTO_CLOSE int fd = write_lines(count, 1);
    for (int64_t line = 0; line < count; line += 97) {
        int64_t age = count - line, early = line - first_line_since(fd, START + line);
        assert_in_range(early, 0, age < 1024 ? 0 : age < 1023 * 60 ? 59 : 3599);
    }
    assert_in_range(lseek(fd, 0, SEEK_END), 1, 72 << 10);
}

static void a_quiet_log_keeps_exact_marks_for_long(void **state)
{
    (void)state;
    AUTO_CLOSE int fd = write_lines(500, 7001);
    for (int64_t line = 1; line < 500; line++)
        assert_int_equal(first_line_since(fd, START + line * 7001 - 7000), line);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(recent_lines_are_found_to_the_second_and_none_is_ever_left_out),
        SCRATCH_TEST(a_quiet_log_keeps_exact_marks_for_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
