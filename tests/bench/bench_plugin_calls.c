/* What isolation adds to a call: the raw_exec driver is asked about a run, in this process and in a helper. */
#include <stdio.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "plugin/host/registry.h"
#include "plugin/interfaces/driver.h"

enum {
    CALLS = 20001,
};

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static Error *time_calls(const Plugin *driver, double *median_us)
{
    TRY(error_copy(driver->load_error));
    AUTO_VEC Ints times = {0};
    for (int i = 0; i < CALLS; i++) {
        int64_t began_ns = clock_monotonic_ns();
        AUTO_CALL Call call;
        call_init(&call);
        TRY(driver_inspect(driver, &call, "absent", &(OrchRunStatus){0}));
        vec_push(&times, clock_monotonic_ns() - began_ns);
    }
    vec_sort(&times, compare_times);
    int64_t median_ns = times.items[CALLS / 2];
    *median_us = (double)median_ns / (double)MICROSECOND;
    return NULL;
}

static Error *measure(const char *isolation, double *median_us)
{
    AUTO_FREE char *path = NULL, *helper_path = NULL, *data_dir = NULL;
    TRY(installation_path("../lib/orch/plugins/raw_exec.so", &path));
    TRY(installation_path("../libexec/orch/orch-plugin-host", &helper_path));
    TRY(installation_path("bench/never-made", &data_dir));
    Plugin *driver = plugin_load_file(path, (PluginOptions){.helper_path = helper_path, .data_dir = data_dir},
                                      (PluginChoice){.isolation = isolation});
    Error *error = time_calls(driver, median_us);
    plugin_free(driver);
    return error;
}

int main(void)
{
    double direct_us = 0, isolated_us = 0;
    AUTO_ERROR Error *error = measure("none", &direct_us) ?: measure("process", &isolated_us);
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        return 1;
    }
    printf("plugin calls: %.1f us direct, %.1f us isolated: %.1f us more (medians of %d)\n", direct_us, isolated_us,
           isolated_us - direct_us, CALLS);
    return 0;
}
