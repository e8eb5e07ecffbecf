/* The docker driver: its instance, its probe and its tables. */
#include "drivers/docker/docker.h"

#include <limits.h>

static void choose_engine(Docker *driver)
{
    static const char *const names[] = {"ca", "cert", "key"};
    const char *endpoint = orch_get_nonempty(driver->settings, "endpoint"), *variable = getenv("DOCKER_HOST");
    const char *folder = endpoint ? NULL : getenv("DOCKER_CERT_PATH");
    for (size_t i = 0; i < ORCH_COUNT_OF(names); i++) {
        const char *file = orch_get_nonempty(orch_get(driver->settings, "tls"), names[i]);
        if (file || (folder && *folder))
            driver->tls_files[i] = file ? orch_format("%s", file) : orch_format("%s/%s.pem", folder, names[i]);
    }
    driver->engine.endpoint = endpoint ?: variable && *variable ? variable : "unix:///var/run/docker.sock";
    driver->engine.ca = driver->tls_files[0];
    driver->engine.cert = driver->tls_files[1];
    driver->engine.key = driver->tls_files[2];
}

static void destroy(void *self)
{
    Docker *driver = self;
    gc_stop(driver);
    for (size_t i = 0; i < ORCH_COUNT_OF(driver->tls_files); i++)
        free(driver->tls_files[i]);
    free(driver->runtimes);
    free(driver->owner);
    free(driver);
}

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    Engine named = {.endpoint = orch_get_nonempty(settings, "endpoint")};
    if (named.endpoint && !engine_check_endpoint(&named, call))
        return false;
    Docker *driver = *self = orch_allocated(malloc(sizeof *driver));
    char machine[HOST_NAME_MAX + 1] = "";
    gethostname(machine, HOST_NAME_MAX);
    *driver = (Docker){.host = host, .settings = settings, .pulls.lock = PTHREAD_MUTEX_INITIALIZER, .gc_stop_fd = -1};
    driver->owner = orch_format("%s:%s", machine, host->data_dir ?: "");
    choose_engine(driver);
    return true;
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* A busy engine is slow to describe itself, and its last answer then stands. */
static void report_runtimes(Docker *driver, OrchCall *call, OrchFacts *facts)
{
    AUTO_REQUEST Request info = {.timeout_ms = 2000};
    ORCH_AUTO_STRINGS OrchStrings names = {0};
    json_t *runtimes =
        engine_request(&driver->engine, call, &info, "/info") ? json_object_get(info.json, "Runtimes") : NULL;
    for (void *at = json_object_iter(runtimes); at; at = json_object_iter_next(runtimes, at))
        orch_strings_add(&names, "%s", json_object_iter_key(at));
    if (names.count > 0) {
        qsort(names.items, names.count, sizeof *names.items, compare_names);
        free(driver->runtimes);
        driver->runtimes = orch_join(&names, ",");
    }
    if (driver->runtimes)
        facts->attribute(facts, "driver.docker.runtimes", driver->runtimes, ORCH_PROBED, driver->engine.endpoint);
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    static const char *const idle_settings[] = {"infra_image", "infra_image_pull_timeout", "nvidia_runtime"};
    Docker *driver = self;
    for (size_t i = 0; i < ORCH_COUNT_OF(idle_settings); i++)
        if (orch_get(driver->settings, idle_settings[i]))
            orch_warn(facts, "the setting %s has no effect in orch", idle_settings[i]);
    AUTO_REQUEST Request version = {0};
    if (!engine_negotiate(&driver->engine, call, &version))
        return false;
    const char *source = driver->engine.endpoint;
    facts->attribute(facts, "driver.docker.version", orch_json_text(version.json, "Version"), ORCH_PROBED, source);
    facts->attribute(facts, "driver.docker.os_type", orch_json_text(version.json, "Os"), ORCH_PROBED, source);
    if (orch_get_bool(driver->settings, "allow_privileged"))
        facts->attribute(facts, "driver.docker.privileged.enabled", "true", ORCH_OVERRIDDEN, "allow_privileged");
    if (orch_get_bool(orch_get(driver->settings, "volumes"), "enabled"))
        facts->attribute(facts, "driver.docker.volumes.enabled", "true", ORCH_OVERRIDDEN, "volumes.enabled");
    AUTO_REQUEST Request bridge = {.timeout_ms = 2000};
    if (engine_request(&driver->engine, call, &bridge, "/networks/bridge")) {
        const char *gateway = orch_json_text(json_array_get(orch_json_at(bridge.json, "IPAM.Config"), 0), "Gateway");
        if (*gateway)
            facts->attribute(facts, "driver.docker.bridge_ip", gateway, ORCH_PROBED, source);
    }
    report_runtimes(driver, call, facts);
    if (driver->host->data_dir)
        gc_start(driver);
    return true;
}

static const void *find_interface(const char *id)
{
    static const OrchDriver driver = {
        .size = sizeof driver,
        .task_schema = orch_container_fields,
        .filesystem = ORCH_FILESYSTEM_IMAGE,
        .mounts_volumes = true,
        .joins_network_namespace = true,
        .probe = probe,
        .start = run_start,
        .inspect = run_inspect,
        .stop = run_stop,
        .kill = run_kill,
        .remove = run_remove,
        .list = gc_list_runs,
    };
    static const OrchSignal signaller = {sizeof signaller, run_signal};
    static const OrchStats meter = {sizeof meter, run_stats};
    static const OrchExec executor = {sizeof executor, run_exec};
    if (orch_equal(id, ORCH_DRIVER))
        return &driver;
    if (orch_equal(id, ORCH_SIGNAL))
        return &signaller;
    if (orch_equal(id, ORCH_STATS))
        return &meter;
    return orch_equal(id, ORCH_EXEC) ? &executor : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "docker",
    .version = PLUGIN_VERSION,
    .summary = "Runs a container on a Docker engine.",
    .settings = docker_settings_schema,
    .create = create,
    .destroy = destroy,
    .interface = find_interface,
};
