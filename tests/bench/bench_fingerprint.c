/* How long it takes to fingerprint this host: loading the fingerprinters, running each, and unloading them. */
#include <stdio.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "plugin/host/registry.h"
#include "plugin/interfaces/fingerprint.h"

enum {
    ROUNDS = 21
};

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

int main(void)
{
    AUTO_FREE char *folder = NULL;
    AUTO_ERROR Error *error = installation_path("../lib/orch/plugins", &folder);
    AUTO_VEC Ints times = {0};
    for (int round = 0; round < ROUNDS && !error; round++) {
        int64_t began_ns = clock_monotonic_ns();
        PluginRegistry *registry = plugin_registry_load(&(PluginOptions){folder, .only = &fingerprint_interface});
        plugin_registry_probe(registry);
        const Plugin *cpu = plugin_registry_find(registry, "cpu");
        if (!cpu || plugin_trouble(cpu))
            error = error_new(ERROR_FAILED, "the cpu fingerprinter in %s did not run", folder);
        plugin_registry_free(registry);
        vec_push(&times, clock_monotonic_ns() - began_ns);
    }
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        return 1;
    }
    int64_t first_ns = times.items[0];
    vec_sort(&times, compare_times);
    int64_t median_ns = times.items[ROUNDS / 2];
    printf("fingerprinting this host: %.1f ms the first time, %.1f ms the median of %d\n", (double)first_ns / 1e6,
           (double)median_ns / 1e6, ROUNDS);
    return 0;
}
