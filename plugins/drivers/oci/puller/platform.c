/* Which platforms' images a machine can run. */
#include "drivers/oci/puller/platform.h"

#include <fnmatch.h>

#include "orch/util/text.h"

/* The best first. Any other machine has the name of its architecture, as s390x, ppc64le and riscv64 do. */
static const struct {
    const char *pattern, *platforms;
} machines[] = {
    {"x86_64", "amd64 386"},
    {"i?86", "386"},
    {"aarch64", "arm64 arm/v8 arm/v7 arm/v6 arm/v5"},
    {"armv8*", "arm/v8 arm/v7 arm/v6 arm/v5"},
    {"armv7*", "arm/v7 arm/v6 arm/v5"},
    {"armv6*", "arm/v6 arm/v5"},
    {"armv5*", "arm/v5"},
    {"loongarch64", "loong64"},
};

/* Other ways to write them. */
static const char *const synonyms[][2] = {
    {"amd64/v1", "amd64"},
    {"x86_64", "amd64"},
    {"i386", "386"},
    {"arm64/v8", "arm64"},
    {"arm64/8", "arm64"},
    {"arm64/v8.0", "arm64"},
    {"aarch64", "arm64"},
    {"arm", "arm/v7"},
    {"arm/7", "arm/v7"},
    {"arm/6", "arm/v6"},
    {"armhf", "arm/v7"},
    {"armel", "arm/v6"},
    {"ppc64le/power8", "ppc64le"},
    {"riscv64/rva20u64", "riscv64"},
};

static const char *platforms_of(const char *machine)
{
    for (size_t i = 0; i < ORCH_COUNT_OF(machines); i++)
        if (fnmatch(machines[i].pattern, machine, 0) == 0)
            return machines[i].platforms;
    return machine;
}

char *platform_name(const json_t *platform)
{
    const char *variant = orch_json_text(platform, "variant");
    return orch_format("%.32s/%.32s%s%.32s", orch_json_text(platform, "os"), orch_json_text(platform, "architecture"),
                       *variant ? "/" : "", variant);
}

char *platform_of_machine(const char *machine)
{
    const char *platforms = platforms_of(machine);
    return orch_format("linux/%.*s", (int)strcspn(platforms, " "), platforms);
}

int platform_rank(const char *machine, const json_t *platform)
{
    ORCH_AUTO_FREE char *name = platform_name(platform);
    const char *offered = orch_skip_prefix(name, "linux/");
    for (size_t i = 0; i < ORCH_COUNT_OF(synonyms); i++)
        if (orch_equal(offered, synonyms[i][0]))
            offered = synonyms[i][1];
    ORCH_AUTO_STRINGS OrchStrings runnable = orch_split(platforms_of(machine), " ");
    for (size_t rank = 0; rank < runnable.count; rank++)
        if (orch_equal(offered, runnable.items[rank]))
            return (int)rank;
    return -1;
}
