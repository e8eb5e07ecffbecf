/* A third party's plugin, for the tests, which build it whole or with one of the faults named below.
 * It is a driver that runs its `script`, while the file named in its settings exists, and offers two licences.
 * Asked for usage, it misbehaves as the file ENGINE.FAULT says, if there is one. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "orch/process.h"

#ifndef NAME
#define NAME "sample"
#endif

#ifndef VERSION
#define VERSION "3.1"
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
static bool started;

static void crash(void)
{
    signal(SIGSEGV, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    raise(SIGSEGV);
}

static bool has_fault(const char *fault)
{
    char path[4096];
    snprintf(path, sizeof path, "%s.%s", engine, fault);
    return access(path, F_OK) == 0;
}

static bool stats(void *self, OrchCall *call, const char *run_id, OrchUsage *usage)
{
    const OrchHost *host = self;
    if (has_fault("crash"))
        crash();
    if (has_fault("exit"))
        _exit(9);
    if (has_fault("nonsense"))
        dprintf(3, "a line that was meant for the log\n");
    return host->processes->stats(host, call, run_id, usage);
}

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
#ifdef MISSING_SYMBOL
    absent_function();
#endif
    *self = (void *)host;
    engine = orch_get_string(settings, "engine");
    if (has_fault("unloadable"))
        crash();
    return engine[0] == '/' || orch_fail(call, ORCH_INVALID, "the engine must be a path");
}

static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    (void)self;
    while (has_fault("hang"))
        sleep(1);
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
#if defined(CRASHES_IN_START)
    crash();
#elif defined(IGNORES_CANCEL)
    while (poll(&(struct pollfd){.fd = call->cancel_fd(call), .events = POLLIN}, 1, 500) > 0)
        sleep(1);
#elif defined(STARTS_TWICE)
    host->processes->remove(host, call, task->run_id);
#elif defined(LEAKS_A_PROCESS)
    if (strstr(orch_get_string(task->config, "script"), "exit") &&
        system("sleep 600 < /dev/null > /dev/null 2>&1 &") != 0)
        return false;
#endif
    started = true;
    return host->processes->start(host, call, task, &process);
}

static bool inspect(void *self, OrchCall *call, const char *run_id, OrchRunStatus *status)
{
    const OrchHost *host = self;
    bool known = host->processes->inspect(host, call, run_id, status);
#if defined(FORGETS_RUNS)
    status->state = started ? status->state : ORCH_RUN_UNKNOWN;
#elif defined(LOSES_STATUS)
    status->exit_code = 0;
#endif
    return known;
}

static bool stop(void *self, OrchCall *call, const char *run_id, int signal)
{
    const OrchHost *host = self;
#ifdef IGNORES_STOP
    signal = SIGCONT;
#endif
    return host->processes->signal(host, call, run_id, signal ? signal : SIGINT);
}

static const void *find_interface(const char *id)
{
    static OrchDriver driver = {.size = sizeof driver,
                                .task_schema = task_schema,
                                .supervised = true,
                                .probe = probe,
                                .start = start,
                                .inspect = inspect,
                                .stop = stop};
#if defined(SHORT_TABLE)
    driver.size = offsetof(OrchDriver, start);
#elif defined(OLDER_TABLE)
    driver.size = offsetof(OrchDriver, inspect);
    memset(&driver.inspect, 0x55, sizeof driver.inspect);
#elif defined(NO_INTERFACE)
    id = "";
#endif
    static const OrchStats meter = {sizeof meter, stats};
    if (strcmp(id, ORCH_STATS) == 0)
        return &meter;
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
    .version = VERSION,
    .settings = settings_schema,
    .create = create,
    .interface = find_interface,
};
