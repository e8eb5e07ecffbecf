/* The commands about the cluster as a whole: the scheduler's settings, and collecting garbage. */
#include "cmd/orch/job_commands/show.h"

#define SETTINGS "/v1/operator/scheduler/configuration"

static const struct {
    const char *flag, *label, *parent, *key;
} switches[] = {
    {"memory-oversubscription", "Memory Oversubscription", "", "MemoryOversubscriptionEnabled"},
    {"reject-job-registration", "Reject Job Registration", "", "RejectJobRegistration"},
    {"pause-eval-broker", "Pause Eval Broker", "", "PauseEvalBroker"},
    {"preempt-system-scheduler", "Preemption System Scheduler", "PreemptionConfig", "SystemSchedulerEnabled"},
    {"preempt-service-scheduler", "Preemption Service Scheduler", "PreemptionConfig", "ServiceSchedulerEnabled"},
    {"preempt-batch-scheduler", "Preemption Batch Scheduler", "PreemptionConfig", "BatchSchedulerEnabled"},
    {"preempt-sysbatch-scheduler", "Preemption SysBatch Scheduler", "PreemptionConfig", "SysBatchSchedulerEnabled"},
};

static Error *scheduler_get(Cli *cli)
{
    AUTO_JSON json_t *answer = NULL;
    TRY(remote_get(cli, &answer, SETTINGS));
    if (cli_switch(cli, "json"))
        return print_json(answer);
    const json_t *settings = get(answer, "SchedulerConfig");
    Table table = {0};
    table_add(&table, "Scheduler Algorithm", get_text(settings, "SchedulerAlgorithm"));
    for (size_t at = 0; at < COUNT_OF(switches); at++)
        table_add(&table, switches[at].label,
                  true_or_false(get_bool(get(settings, switches[at].parent), switches[at].key)));
    table_add(&table, "Modify Index", NUM(get_int(settings, "ModifyIndex")));
    table_print_pairs(&table);
    return NULL;
}

static Error *scheduler_set(Cli *cli)
{
    AUTO_JSON json_t *present = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(remote_get(cli, &present, SETTINGS));
    json_t *settings = get(present, "SchedulerConfig");
    for (size_t at = 0; at < COUNT_OF(switches); at++)
        if (cli_text(cli, switches[at].flag))
            json_object_set_new(get(settings, switches[at].parent), switches[at].key,
                                json_boolean(cli_switch(cli, switches[at].flag)));
    const char *algorithm = cli_text(cli, "scheduler-algorithm");
    if (algorithm && json_object_set_new(settings, "SchedulerAlgorithm", json_string(algorithm)))
        return cli_misuse(cli, "-scheduler-algorithm is binpack or spread");

    int64_t index = cli_number(cli, "check-index", get_int(settings, "ModifyIndex"));
    TRY(remote_put(cli, json_incref(settings), &answer, SETTINGS "?cas=%s", NUM(index)));
    if (!get_bool(answer, "Updated"))
        return error_new(ERROR_CONFLICT, "the settings' modify index is not %s, so nothing was changed", NUM(index));
    say("The scheduler's settings are changed.");
    return NULL;
}

static Error *system_gc(Cli *cli)
{
    return remote_put(cli, NULL, NULL, "/v1/system/gc");
}

static Error *reconcile_summaries(Cli *cli)
{
    return remote_put(cli, NULL, NULL, "/v1/system/reconcile/summaries");
}

const Command operator_commands[] = {
    {"operator scheduler get-config", NULL, "Show the scheduler's settings", NULL, FLAGS(JSON_FLAG),
     .run = scheduler_get},
    {"operator scheduler set-config", NULL, "Change the scheduler's settings",
     "Only what the flags name is changed. Turn a switch off with -NAME=false.",
     FLAGS(TEXT("scheduler-algorithm", "NAME", "binpack fills nodes one by one, and spread loads them evenly."),
           SWITCH("memory-oversubscription", "Let tasks use memory up to their memory_max."),
           SWITCH("reject-job-registration", "Refuse new and changed jobs."),
           SWITCH("pause-eval-broker", "Schedule nothing until this is turned off."),
           SWITCH("preempt-system-scheduler", "Let system jobs evict work of lower priority."),
           SWITCH("preempt-service-scheduler", "The same for services."),
           SWITCH("preempt-batch-scheduler", "The same for batch jobs."),
           SWITCH("preempt-sysbatch-scheduler", "The same for sysbatch jobs."),
           NUMBER("check-index", "INDEX", "Act only if the settings' modify index is still this.")),
     .run = scheduler_set},
    {"system gc", NULL, "Remove now all that has finished",
     "Dead jobs, finished allocations and evaluations, and nodes that are down are removed, however recent they are. "
     "Without this they go when their thresholds pass.",
     .run = system_gc},
    {"system reconcile summaries", NULL, "Work out the jobs' summaries anew",
     "It is there for scripts. orch derives the summaries from the allocations, so there is never anything to correct.",
     .run = reconcile_summaries},
    {0},
};
