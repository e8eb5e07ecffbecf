/* A third party's plugin, for test_plugins.py, which builds it whole or with one of the faults named below.
 * It is a driver that runs its `script`, while the file named in its settings exists, and offers two licences. */
#include <unistd.h>

#include "orch/process.h"

#ifndef NAME
#define NAME "sample"
#endif

void absent_function(void);

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("engine", ORCH_FIELD_STRING, .fallback = "/"),
    NULL,
};
static const OrchField *const task_schema[] = {
    ORCH_FIELD("script", ORCH_FIELD_STRING, .required = true),
    NULL,
};

static const char *engine;

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
#ifdef MISSING_SYMBOL
    absent_function();
#endif
    *self = (void *)host;
    engine = orch_get_string(settings, "engine");
    return engine[0] == '/' || orch_fail(call, ORCH_INVALID, "the engine must be a path");
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    (void)self;
#ifdef ABSURD_MEMORY
    facts->resource(facts, ORCH_MEMORY_MB, -1, ORCH_PROBED, "a wrapped counter");
#endif
    facts->resource(facts, "acme/licence/pro", 2, ORCH_PROBED, "the licence file");
    return access(engine, F_OK) == 0 || orch_fail_for_now(call, ORCH_UNAVAILABLE, "%s is missing", engine);
}

static bool start(void *self, OrchCall *call, const OrchTask *task)
{
    const OrchHost *host = self;
    call->progress(call, "Warming up");
    OrchProcess process = {.size = sizeof process,
                           .program = "/bin/sh",
                           .argv = (const char *[]){"sh", "-c", orch_get_string(task->config, "script"), NULL}};
    return host->processes->start(host, call, task, &process);
}

static const void *find_interface(const char *id)
{
    static OrchDriver driver = {
        .size = sizeof driver, .task_schema = task_schema, .supervised = true, .probe = probe, .start = start};
#if defined(SHORT_TABLE)
    driver.size = offsetof(OrchDriver, start);
#elif defined(OLDER_TABLE)
    driver.size = offsetof(OrchDriver, inspect);
    memset(&driver.inspect, 0x55, sizeof driver.inspect);
#elif defined(NO_INTERFACE)
    id = "";
#endif
    return strcmp(id, ORCH_DRIVER) == 0 ? &driver : NULL;
}

const OrchPlugin orch_plugin = {
#if defined(OTHER_MAJOR)
    .size = sizeof(OrchPlugin),
    .abi_major = 2,
#elif defined(SHORT_DESCRIPTOR)
    .size = offsetof(OrchPlugin, create),
    .abi_major = 1,
#else
    ORCH_PLUGIN_HEAD,
#endif
    .name = NAME,
    .version = "3.1",
    .settings = settings_schema,
    .create = create,
    .interface = find_interface,
};
