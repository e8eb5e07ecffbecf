/* The commands that show and control allocations: status, signal, restart and stop. */
#include "cmd/orch/job_commands/alloc.h"

#include "base/os/net.h"
#include "cmd/orch/job_commands/show.h"

void show_allocs(const Cli *cli, json_t *allocs, bool with_job)
{
    sort_newest_first(allocs, "CreateIndex");
    bool verbose = cli_switch(cli, "verbose");
    Table table = {0};
    table_add(&table, "ID", verbose ? "Eval ID" : NULL, "Node ID", verbose ? "Node Name" : NULL,
              with_job ? "Job ID" : NULL, "Task Group", "Version", "Desired", "Status", "Created", "Modified");
    JSON_EACH (alloc, allocs)
        table_add(&table, SHORT(cli, get_text(alloc, "ID")), verbose ? get_text(alloc, "EvalID") : NULL,
                  SHORT(cli, get_text(alloc, "NodeID")), verbose ? get_text(alloc, "NodeName") : NULL,
                  with_job ? get_text(alloc, "JobID") : NULL, get_text(alloc, "TaskGroup"),
                  NUM(get_int(alloc, get(alloc, "Job") ? "Job.Version" : "JobVersion")),
                  get_text(alloc, "DesiredStatus"), get_text(alloc, "ClientStatus"),
                  AGE(cli, get_int(alloc, "CreateTime")), AGE(cli, get_int(alloc, "ModifyTime")));
    table_print(&table, "No allocations");
}

bool alloc_is_unended(const json_t *alloc)
{
    return get_is(alloc, "ClientStatus", "pending") || get_is(alloc, "ClientStatus", "running") ||
           get_is(alloc, "ClientStatus", "unknown");
}

static void show_basics(const Cli *cli, const json_t *alloc)
{
    Table table = {0};
    table_add(&table, "ID", get_text(alloc, "ID"));
    table_add(&table, "Eval ID", SHORT(cli, get_text(alloc, "EvalID")));
    table_add(&table, "Name", get_text(alloc, "Name"));
    table_add(&table, "Node ID", SHORT(cli, get_text(alloc, "NodeID")));
    table_add(&table, "Node Name", get_text(alloc, "NodeName"));
    table_add(&table, "Job ID", get_text(alloc, "JobID"));
    table_add(&table, "Job Version", NUM(get_int(alloc, "Job.Version")));
    table_add(&table, "Namespace", get_text(alloc, "Namespace"));
    table_add(&table, "Client Status", get_text(alloc, "ClientStatus"));
    table_add(&table, "Client Description", get_text(alloc, "ClientDescription"));
    table_add(&table, "Desired Status", get_text(alloc, "DesiredStatus"));
    table_add(&table, "Desired Description", get_text(alloc, "DesiredDescription"));
    table_add(&table, "Created", AGE(cli, get_int(alloc, "CreateTime")));
    table_add(&table, "Modified", AGE(cli, get_int(alloc, "ModifyTime")));
    if (*get_text(alloc, "DeploymentID")) {
        const json_t *healthy = get(alloc, "DeploymentStatus.Healthy");
        table_add(&table, "Deployment ID", SHORT(cli, get_text(alloc, "DeploymentID")));
        table_add(&table, "Deployment Health", !healthy ? "unset" : json_is_true(healthy) ? "healthy" : "unhealthy");
    }
    if (get_bool(alloc, "DeploymentStatus.Canary"))
        table_add(&table, "Canary", "true");
    static const char *const links[][2] = {{"Previous Alloc ID", "PreviousAllocation"},
                                           {"Replacement Alloc ID", "NextAllocation"},
                                           {"Preempted By Alloc ID", "PreemptedByAllocation"},
                                           {"Follow-up Eval ID", "FollowupEvalID"}};
    for (size_t at = 0; at < COUNT_OF(links); at++)
        if (*get_text(alloc, links[at][1]))
            table_add(&table, links[at][0], SHORT(cli, get_text(alloc, links[at][1])));
    if (json_array_size(get(alloc, "RescheduleTracker.Events")))
        table_add(&table, "Reschedule Attempts", NUM((int64_t)json_array_size(get(alloc, "RescheduleTracker.Events"))));
    table_print_pairs(&table);
}

static void show_ports(const json_t *ports)
{
    if (!json_array_size(ports))
        return;
    heading("Allocation Addresses");
    Table table = {0};
    table_add(&table, "Label", "Address", "Mapped To");
    JSON_EACH (port, ports) {
        AUTO_FREE char *address = address_join(get_text(port, "HostIP"), get_int(port, "Value"));
        table_add(&table, get_text(port, "Label"), address, get_int(port, "To") > 0 ? NUM(get_int(port, "To")) : "");
    }
    table_print(&table, "");
}

static void show_resources(const json_t *given, const json_t *usage)
{
    Table table = {0};
    int64_t cpu_mhz = get_int(given, "Cpu.CpuShares"), memory_mb = get_int(given, "Memory.MemoryMB");
    int64_t used_bytes = MAX(get_int(usage, "MemoryStats.RSS"), get_int(usage, "MemoryStats.Usage"));
    AUTO_FREE char *cpu = xasprintf("%s of %s", MHZ(get_int(usage, "CpuStats.TotalTicks")), MHZ(cpu_mhz));
    AUTO_FREE char *memory = xasprintf("%s of %s", BYTES(used_bytes), MIB(memory_mb));
    table_add(&table, "CPU", usage ? cpu : MHZ(cpu_mhz));
    table_add(&table, "Memory", usage ? memory : MIB(memory_mb));
    if (get_int(given, "Memory.MemoryMaxMB") > memory_mb)
        table_add(&table, "Memory Max", MIB(get_int(given, "Memory.MemoryMaxMB")));
    AUTO_BUF Buf cores = {0};
    JSON_EACH (core, get(given, "Cpu.ReservedCores"))
        buf_printf(&cores, "%s%s", core_at ? "," : "", NUM(json_integer_value(core)));
    if (cores.size)
        table_add(&table, "Cores", cores.data);
    JSON_EACH (device, get(given, "Devices")) {
        AUTO_FREE char *ids = get_joined(device, "DeviceIDs");
        AUTO_FREE char *units = xasprintf("%s/%s/%s: %s", get_text(device, "Vendor"), get_text(device, "Type"),
                                          get_text(device, "Name"), ids);
        table_add(&table, "Device", units);
    }
    table_print_pairs(&table);
}

static void show_task(const json_t *alloc, const char *name, const json_t *stats)
{
    const json_t *state = json_object_get(get(alloc, "TaskStates"), name), *events = get(state, "Events");
    heading("Task \"%s\" is \"%s\"%s", name, text_or(get_text(state, "State"), "pending"),
            get_bool(state, "Failed") ? " (failed)" : "");
    show_resources(json_object_get(get(alloc, "AllocatedResources.Tasks"), name),
                   get(json_object_get(get(stats, "Tasks"), name), "ResourceUsage"));
    if (!state)
        return;
    Table table = {0};
    say("%s", "");
    table_add(&table, "Started At", TIME(get_time(state, "StartedAt")));
    table_add(&table, "Finished At", TIME(get_time(state, "FinishedAt")));
    table_add(&table, "Total Restarts", NUM(get_int(state, "Restarts")));
    table_add(&table, "Last Restart", TIME(get_time(state, "LastRestart")));
    table_print_pairs(&table);
    heading("Recent Events");
    table_add(&table, "Time", "Type", "Description");
    for (size_t at = json_array_size(events); at--;) {
        const json_t *event = json_array_get(events, at);
        table_add(&table, TIME(get_int(event, "Time")), get_text(event, "Type"), event_text(event));
    }
    table_print(&table, "No events");
}

static void show_tasks_briefly(const json_t *alloc)
{
    heading("Tasks");
    Table table = {0};
    table_add(&table, "Name", "State", "Last Event", "Time");
    AUTO_STRINGS Strings names = get_keys(get(alloc, "TaskStates"));
    VEC_EACH (name, &names) {
        const json_t *state = json_object_get(get(alloc, "TaskStates"), name), *events = get(state, "Events");
        const json_t *last = json_array_get(events, json_array_size(events) - 1);
        table_add(&table, name, get_text(state, "State"), get_text(last, "Type"), TIME(get_int(last, "Time")));
    }
    table_print(&table, "None has started");
}

static bool has_checks(const json_t *owner)
{
    JSON_EACH (service, get(owner, "Services"))
        if (json_array_size(get(service, "Checks")))
            return true;
    JSON_EACH (task, get(owner, "Tasks"))
        if (has_checks(task))
            return true;
    return false;
}

/* It comes last, so that a node that does not answer holds up nothing else. */
static void show_checks_if_any(Cli *cli, const json_t *alloc)
{
    if (!get_is(alloc, "ClientStatus", "running") || !has_checks(group_of_alloc(alloc)))
        return;
    heading("Service Checks");
    AUTO_JSON json_t *checks = NULL;
    AUTO_ERROR Error *error = remote_get(cli, &checks, "/v1/client/allocation/%s/checks", get_text(alloc, "ID"));
    if (error)
        say("The node does not tell: %s", error->message);
    else
        show_checks(cli, checks);
}

Error *show_alloc(Cli *cli, const char *prefix)
{
    AUTO_JSON json_t *alloc = NULL;
    AUTO_JSON json_t *stats = NULL;
    TRY(find_alloc(cli, prefix, &alloc));
    show_on_web_page(cli, alloc);
    if (cli_switch(cli, "json"))
        return print_json(alloc);
    show_basics(cli, alloc);
    if (cli_switch(cli, "short")) {
        show_tasks_briefly(alloc);
        return NULL;
    }
    /* Only on request, so that a node that does not answer cannot hold up what the servers know. */
    if (cli_switch(cli, "stats") && get_is(alloc, "ClientStatus", "running"))
        TRY(remote_get(cli, &stats, "/v1/client/allocation/%s/stats", get_text(alloc, "ID")));
    show_ports(get(alloc, "AllocatedResources.Shared.Ports"));
    JSON_EACH (task, get(group_of_alloc(alloc), "Tasks"))
        show_task(alloc, get_text(task, "Name"), stats);
    show_checks_if_any(cli, alloc);
    return NULL;
}

static Error *alloc_status(Cli *cli)
{
    if (cli->arguments.count)
        return show_alloc(cli, cli_argument(cli, 0));
    AUTO_JSON json_t *allocs = NULL;
    TRY(remote_list(cli, &allocs, "/v1/allocations"));
    if (cli_switch(cli, "json"))
        return print_json(allocs);
    show_allocs(cli, allocs, true);
    return NULL;
}

/* The task is "" if none is named. */
static Error *find_alloc_and_task(Cli *cli, json_t **alloc, const char **task)
{
    TRY(find_alloc(cli, cli_argument(cli, 0), alloc));
    const char *wanted = text_or(cli_text(cli, "task"), cli_argument(cli, 1));
    *task = "";
    return wanted ? find_task(*alloc, wanted, task) : NULL;
}

static Error *alloc_signal(Cli *cli)
{
    AUTO_JSON json_t *alloc = NULL;
    const char *task, *name = text_or(cli_text(cli, "s"), "SIGKILL");
    TRY(find_alloc_and_task(cli, &alloc, &task));
    return remote_put(cli, BODY("{ss ss}", "Task", task, "Signal", name), NULL, "/v1/client/allocation/%s/signal",
                      get_text(alloc, "ID"));
}

Error *restart_in_place(Cli *cli, const char *alloc_id, const char *task)
{
    /* It is left out unless set, since a node refuses a key that it does not know. */
    json_t *no_delay = cli_switch(cli, "no-shutdown-delay") ? json_true() : NULL;
    bool all = cli_switch(cli, "all-tasks");
    return remote_put(cli, BODY("{ss sb so*}", "TaskName", task, "AllTasks", all, "NoShutdownDelay", no_delay), NULL,
                      "/v1/client/allocation/%s/restart", alloc_id);
}

static Error *alloc_restart(Cli *cli)
{
    AUTO_JSON json_t *alloc = NULL;
    const char *task;
    TRY(find_alloc_and_task(cli, &alloc, &task));
    if (cli_switch(cli, "all-tasks") && *task)
        return cli_misuse(cli, "give -all-tasks or a task, not both");
    return restart_in_place(cli, get_text(alloc, "ID"), task);
}

static Error *alloc_stop(Cli *cli)
{
    AUTO_JSON json_t *alloc = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(find_alloc(cli, cli_argument(cli, 0), &alloc));
    TRY(remote_put(cli, NULL, &answer, "/v1/allocation/%s/stop?no_shutdown_delay=%s", get_text(alloc, "ID"),
                   if_set(cli_switch(cli, "no-shutdown-delay"))));
    return follow_eval(cli, get_text(answer, "EvalID"));
}

#define ONE_TASK_FLAG TEXT("task", "NAME", "Only this task.")
#define NO_DELAY_FLAG SWITCH("no-shutdown-delay", "Skip the group's and tasks' shutdown_delay.")

const Command alloc_commands[] = {
    {"alloc status", "[ALLOCATION]", "List allocations, or show one",
     "For one allocation: where it runs, its ports, and each task's resources and recent events. A prefix of its id "
     "will do.",
     FLAGS(SWITCH("short", "Show one line for each task."), SWITCH("stats", "Ask the node what the tasks use now."),
           UI_FLAG, VERBOSE_FLAG, JSON_FLAG, LIST_FLAGS),
     .run = alloc_status},
    {"alloc signal", "ALLOCATION [TASK]", "Send a signal to an allocation's tasks", NULL,
     FLAGS(TEXT("s", "SIGNAL", "The signal, such as SIGHUP. The default is SIGKILL."), ONE_TASK_FLAG),
     .run = alloc_signal},
    {"alloc restart", "ALLOCATION [TASK]", "Restart an allocation's tasks where they are",
     "This does not count against the restart policy.",
     FLAGS(SWITCH("all-tasks", "Also run again the tasks that have ended, such as prestart hooks."), ONE_TASK_FLAG,
           NO_DELAY_FLAG),
     .run = alloc_restart},
    {"alloc stop", "ALLOCATION", "Stop an allocation, and have it replaced", NULL,
     FLAGS(NO_DELAY_FLAG, DETACH_FLAG, VERBOSE_FLAG), .run = alloc_stop},
    {0},
};
