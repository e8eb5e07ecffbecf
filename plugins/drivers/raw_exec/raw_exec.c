/* The raw_exec driver: runs a command on the host, with no isolation. */
#include <fnmatch.h>
#include <unistd.h>

#include "orch/process.h"
#include "orch/util/users.h"

static const OrchField *const task_schema[] = {
    ORCH_FIELD("command", ORCH_FIELD_STRING, .required = true, .help = "The program to run."),
    ORCH_FIELD("args", ORCH_FIELD_STRINGS, .help = "Its arguments."),
    ORCH_FIELD("work_dir", ORCH_FIELD_STRING, .help = "An absolute path to run in, instead of the task's folder."),
    ORCH_FIELD("oom_score_adj", ORCH_FIELD_INT, .help = "From 0 to 1000: how readily the kernel kills it for memory."),
    ORCH_FIELD("denied_envvars", ORCH_FIELD_STRINGS, .help = "Patterns of variables to keep from the task."),
    NULL,
};

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("denied_envvars", ORCH_FIELD_STRINGS, .help = "Patterns of variables to keep from every task."),
    ORCH_DENIED_ID_FIELDS,
    NULL,
};

typedef struct RawExec {
    const OrchHost *host;
    const OrchValue *settings;
} RawExec;

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    if (!orch_denied_ids_validate(call, settings))
        return false;
    RawExec *driver = *self = orch_allocated(malloc(sizeof *driver));
    *driver = (RawExec){host, settings};
    return true;
}

static bool is_denied(const OrchValue *patterns, const char *variable)
{
    if (!patterns)
        return false;
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(variable, "="), variable);
    ORCH_EACH (pattern, patterns)
        if (fnmatch(pattern->string, name, 0) == 0)
            return true;
    return false;
}

static bool check_user(const OrchValue *settings, OrchCall *call, const char *name)
{
    if (!orch_get(settings, "denied_host_uids") && !orch_get(settings, "denied_host_gids"))
        return true;
    char own[32];
    snprintf(own, sizeof own, "%u:%u", geteuid(), getegid());
    OrchUser user;
    return orch_user_find(call, name ? name : own, &user) && orch_user_check_ids(call, settings, &user);
}

/* Starts the task itself, or, given a command, runs that in the same surroundings. */
static bool run(const RawExec *driver, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code)
{
    const char *work_dir = orch_get_string(task->config, "work_dir");
    int64_t oom_score_adj = orch_get_int(task->config, "oom_score_adj");
    if (work_dir && work_dir[0] != '/')
        return orch_fail(call, ORCH_INVALID, "work_dir must be an absolute path, not \"%s\"", work_dir);
    if (oom_score_adj < 0 || oom_score_adj > 1000)
        return orch_fail(call, ORCH_INVALID, "oom_score_adj must be from 0 to 1000, not %lld",
                         (long long)oom_score_adj);

    size_t count = 0;
    while (task->env[count])
        count++;
    const char **env = calloc(count + 1, sizeof *env);
    if (!env)
        return orch_fail_for_now(call, ORCH_FAILED, "out of memory");
    const OrchValue *by_node = orch_get(driver->settings, "denied_envvars"),
                    *by_task = orch_get(task->config, "denied_envvars");
    for (size_t from = 0, to = 0; from < count; from++)
        if (!is_denied(by_node, task->env[from]) && !is_denied(by_task, task->env[from]))
            env[to++] = task->env[from];

    const OrchProcess process = {
        .size = sizeof process,
        .program = command ? command->argv[0] : orch_get_string(task->config, "command"),
        .args = orch_get(task->config, "args"),
        .argv = command ? command->argv : NULL,
        .env = env,
        .work_dir = work_dir,
        .user = task->user,
        .network_namespace = task->network_namespace,
        .oom_score_adj = (int32_t)oom_score_adj,
    };
    const OrchHost *host = driver->host;
    bool done = command ? host->processes->exec(host, call, task, &process, command, exit_code)
                        : host->processes->start(host, call, task, &process);
    free(env);
    return done;
}

static bool start(void *self, OrchCall *call, const OrchTask *task)
{
    const RawExec *driver = self;
    return check_user(driver->settings, call, task->user) && run(driver, call, task, NULL, NULL);
}

static bool exec(void *self, OrchCall *call, const OrchTask *task, const OrchCommand *command, int *exit_code)
{
    return run(self, call, task, command, exit_code);
}

/* Every function left out is served by the host's supervised processes. */
static const void *find_interface(const char *id)
{
    static const OrchDriver driver = {
        .size = sizeof driver,
        .task_schema = task_schema,
        .joins_network_namespace = true,
        .supervised = true,
        .start = start,
    };
    static const OrchExec executor = {sizeof executor, exec};
    if (strcmp(id, ORCH_DRIVER) == 0)
        return &driver;
    return strcmp(id, ORCH_EXEC) == 0 ? &executor : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "raw_exec",
    .version = PLUGIN_VERSION,
    .summary = "Runs a command on the host, with no isolation.",
    .activation = ORCH_ON_IN_DEV,
    .settings = settings_schema,
    .create = create,
    .destroy = free,
    .interface = find_interface,
};
