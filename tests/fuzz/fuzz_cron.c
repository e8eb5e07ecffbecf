/* A cron line is refused, or gives launches that rise and that are found again from just before them. */
#include "model/job/cron.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *line = xmemdup(data, size);
    Cron *cron = NULL;
    AUTO_ERROR Error *error =
        cron_new(&(Periodic){.spec = line, .time_zone = size % 2 ? "UTC" : "Europe/Paris"}, &cron);
    int64_t time_ns = 1800000000 * SECOND;
    for (int launch = 0; !error && time_ns && launch < 3; launch++) {
        int64_t next_ns = cron_next(cron, time_ns);
        assert(!next_ns || (next_ns > time_ns && cron_next(cron, next_ns - 1) == next_ns));
        time_ns = next_ns;
    }
    cron_free(cron);
    return 0;
}
