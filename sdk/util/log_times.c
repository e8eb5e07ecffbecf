/* Writes and searches the marks of a log. */
#include "orch/util/log_times.h"

#include <stdbool.h>
#include <unistd.h>

enum {
    MARKS_PER_RING = 1024,
    MARKS_PER_READ = 128,
};

static const int64_t ring_seconds[] = {1, 60, 3600};

void orch_log_times_add(int fd, OrchLogMark mark, int64_t now_second)
{
    for (size_t ring = 0; ring < ORCH_COUNT_OF(ring_seconds); ring++) {
        int64_t period = now_second / ring_seconds[ring];
        if (period < 0 || period == mark.unix_second / ring_seconds[ring])
            return;
        int64_t place = (int64_t)ring * MARKS_PER_RING + period % MARKS_PER_RING;
        if (pwrite(fd, &mark, sizeof mark, (off_t)(place * (int64_t)sizeof mark)) < 0)
            return;
    }
}

OrchLogMark orch_log_times_find(int fd, int64_t unix_second)
{
    OrchLogMark last = {0}, marks[MARKS_PER_READ];
    for (size_t first = 0; first < ORCH_COUNT_OF(ring_seconds) * MARKS_PER_RING; first += MARKS_PER_READ) {
        ssize_t size = pread(fd, marks, sizeof marks, (off_t)(first * sizeof *marks));
        for (ssize_t at = 0; at < size / (ssize_t)sizeof *marks; at++) {
            OrchLogMark mark = marks[at];
            bool is_later = mark.index != last.index ? mark.index > last.index : mark.offset > last.offset;
            if (is_later && mark.offset >= 0 && mark.unix_second < unix_second)
                last = mark;
        }
    }
    return last;
}
