/* The oci driver runs container images with no engine. This is its instance, its probe and its tables. */
#include "drivers/oci/oci.h"

#include <errno.h>

#include "orch/util/sandbox.h"

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    if (!settings_check(call, settings))
        return false;
    Oci *driver = *self = orch_allocated(malloc(sizeof *driver));
    *driver = (Oci){host,           settings,        {.lock = PTHREAD_MUTEX_INITIALIZER}, PTHREAD_MUTEX_INITIALIZER,
                    .programs = -1, .gc_stop_fd = -1};
    return true;
}

static void destroy(void *self)
{
    Oci *driver = self;
    gc_stop(driver);
    orch_close_pointee(&driver->programs);
    free(driver);
}

static void report_served(const Oci *driver, OrchFacts *facts)
{
    const OrchValue *served = orch_get(driver->settings, "serves");
    ORCH_AUTO_STRINGS OrchStrings names = {0};
    ORCH_EACH (name, served)
        orch_strings_add(&names, "%s", name->string);
    ORCH_AUTO_FREE char *joined = orch_join(&names, ",");
    if (served)
        facts->attribute(facts, "driver.oci." ORCH_SERVES, joined, ORCH_OVERRIDDEN, "serves");
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    Oci *driver = self;
    int version;
    report_served(driver, facts);
    if (!orch_sandbox_probe(driver->host, call, LAUNCHER, &version) || !orch_image_sandbox_probe(call))
        return false;
    ORCH_AUTO_FREE char *puller = orch_format("%s/" PULLER, driver->host->plugin_dir);
    if (access(puller, X_OK) != 0)
        return orch_fail(call, ORCH_UNAVAILABLE, "cannot run %s: %s", puller, strerror(errno));
    facts->attribute(facts, "driver.oci." ORCH_CAN_SERVE, "docker,podman", ORCH_PROBED, "its task schema");
    facts->attribute(facts, "driver.oci.os_type", "linux", ORCH_PROBED, "the kernel");
    orch_attribute_int(facts, "driver.oci.cgroups.version", version, ORCH_PROBED, "/proc/self/mountinfo");
    if (orch_get_bool(driver->settings, "allow_privileged"))
        facts->attribute(facts, "driver.oci.privileged.enabled", "true", ORCH_OVERRIDDEN, "allow_privileged");
    if (orch_get_bool(orch_get(driver->settings, "volumes"), "enabled"))
        facts->attribute(facts, "driver.oci.volumes.enabled", "true", ORCH_OVERRIDDEN, "volumes.enabled");
    ORCH_AUTO_FREE char *bridge = bridge_address(driver->host);
    if (bridge)
        facts->attribute(facts, "driver.oci.bridge_ip", bridge, ORCH_OVERRIDDEN, "client.bridge_network_subnet");
    gc_start(driver);
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchDriver driver = {
        .size = sizeof driver,
        .task_schema = oci_task_schema,
        .filesystem = ORCH_FILESYSTEM_IMAGE,
        .mounts_volumes = true,
        .joins_network_namespace = true,
        .supervised = true,
        .probe = probe,
        .start = run_start,
        .inspect = run_inspect,
        .stop = run_stop,
        .remove = run_remove,
        .list = run_list,
    };
    static const OrchStats meter = {sizeof meter, run_stats};
    static const OrchExec executor = {sizeof executor, run_exec};
    static const OrchTaskNetwork networker = {sizeof networker, plan_ask_for_network};
    if (orch_equal(id, ORCH_DRIVER))
        return &driver;
    if (orch_equal(id, ORCH_STATS))
        return &meter;
    if (orch_equal(id, ORCH_TASK_NETWORK))
        return &networker;
    return orch_equal(id, ORCH_EXEC) ? &executor : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "oci",
    .version = PLUGIN_VERSION,
    .summary = "Runs a container image with no engine.",
    .settings = oci_settings_schema,
    .create = create,
    .destroy = destroy,
    .interface = find_interface,
};
