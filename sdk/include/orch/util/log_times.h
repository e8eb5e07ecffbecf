/* When the parts of a log were written, for `alloc logs -since`. The log itself stays as the task wrote it, and a small
 * file beside it has marks. OrchRotation writes them.
 *
 * The file holds three rings of 1,024 marks: for seconds, for minutes and for hours. Each mark is in the place that its
 * time gives, and one that was never written is zeros. */
#pragma once

#include <stdint.h>

#include "orch/util/base.h"

ORCH_BEGIN_C

/* Takes the log's name, such as "web.stdout". */
#define ORCH_LOG_TIMES_NAME ".%s.times"

/* Says that all before this place in the log had been written by the end of this second. */
typedef struct OrchLogMark {
    int64_t unix_second;
    int64_t index;  /* of the numbered file */
    int64_t offset; /* of the start of a line in it */
} OrchLogMark;

/* For the first write of `now_second`. If the mark is lost, a reader only starts earlier. */
void orch_log_times_add(int fd, OrchLogMark mark, int64_t now_second);
/* The last place before which all is older than this second; or zeros. */
OrchLogMark orch_log_times_find(int fd, int64_t unix_second);

ORCH_END_C
