/* The starter driver: runs a task's script in a shell. orch/driver.h and orch/process.h say what else it could do. */
#include <unistd.h>

#include <orch/process.h>

#define SHELL "/bin/sh"

/* The keys of a task's `config` block. The host refuses any other. */
static const OrchField *const task_schema[] = {
    ORCH_FIELD("script", ORCH_FIELD_STRING, .required = true, .help = "The shell commands to run."),
    NULL,
};

/* While this fails, the node is given no tasks for this driver, and shows the reason. */
static bool probe(void *self, OrchCall *call, OrchFacts *facts)
{
    (void)self;
    if (access(SHELL, X_OK) != 0)
        return orch_fail_for_now(call, ORCH_UNAVAILABLE, "there is no " SHELL);
    facts->attribute(facts, "driver.starter.shell", SHELL, ORCH_PROBED, "the file system");
    return true;
}

/* The host supervises the process: it keeps its logs and exit status, stops it, and finds it again after a restart. */
static bool start(void *self, OrchCall *call, const OrchTask *task)
{
    const OrchHost *host = self; /* as it is for any plugin without a `create` */
    const char *argv[] = {"sh", "-c", orch_get_string(task->config, "script"), NULL};
    const OrchProcess process = {.size = sizeof process, .program = SHELL, .argv = argv, .user = task->user};
    return host->processes->start(host, call, task, &process);
}

static const void *find_interface(const char *id)
{
    static const OrchDriver driver = {
        .size = sizeof driver,
        .task_schema = task_schema,
        .supervised = true,
        .probe = probe,
        .start = start,
    };
    return strcmp(id, ORCH_DRIVER) == 0 ? &driver : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "starter",
    .version = "0.1.0",
    .summary = "Runs a script in a shell.",
    .interface = find_interface,
};
