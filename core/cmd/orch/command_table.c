/* The list of the tables of commands. */
#include "cmd/orch/command_table.h"

/* One for each file of commands. Each ends with a zeroed row. */
extern const Command acl_policy_commands[];
extern const Command acl_token_commands[];
extern const Command agent_commands[];
extern const Command alloc_commands[];
extern const Command alloc_exec_commands[];
extern const Command alloc_file_commands[];
extern const Command cluster_commands[];
extern const Command auth_method_commands[];
extern const Command completion_commands[];
extern const Command config_commands[];
extern const Command debug_commands[];
extern const Command deployment_commands[];
extern const Command eval_commands[];
extern const Command fmt_commands[];
extern const Command job_change_commands[];
extern const Command job_file_commands[];
extern const Command job_rebalance_commands[];
extern const Command job_restart_commands[];
extern const Command job_run_commands[];
extern const Command job_show_commands[];
extern const Command job_tag_commands[];
extern const Command job_why_commands[];
extern const Command keyring_commands[];
extern const Command login_commands[];
extern const Command namespace_commands[];
extern const Command node_commands[];
extern const Command node_drain_commands[];
extern const Command node_fingerprint_commands[];
extern const Command node_pool_commands[];
extern const Command operator_api_commands[];
extern const Command operator_commands[];
extern const Command plugin_author_commands[];
extern const Command plugin_commands[];
extern const Command quota_commands[];
extern const Command scaling_commands[];
extern const Command server_commands[];
extern const Command queue_commands[];
extern const Command history_commands[];
extern const Command top_commands[];
extern const Command alloc_log_commands[];
extern const Command service_commands[];
extern const Command snapshot_commands[];
extern const Command status_commands[];
extern const Command tls_commands[];
extern const Command variable_commands[];
extern const Command variable_import_commands[];
extern const Command variable_lock_commands[];
extern const Command volume_commands[];

static const Command groups[] = {
    {.name = "acl", .summary = "Say who may do what"},
    {.name = "acl auth-method", .summary = "Say how people and machines sign in"},
    {.name = "acl binding-rule", .summary = "Say what those who sign in may do"},
    {.name = "acl policy", .summary = "Write the rules that tokens and tasks have"},
    {.name = "acl role", .summary = "Name sets of policies"},
    {.name = "acl token", .summary = "Give out and revoke tokens"},
    {.name = "alloc", .summary = "Look into and control allocations"},
    {.name = "config", .summary = "Check an agent's configuration"},
    {.name = "deployment", .summary = "Watch and steer rolling updates"},
    {.name = "eval", .summary = "Look at the scheduler's evaluations"},
    {.name = "job", .summary = "Run, change and look at jobs"},
    {.name = "job periodic", .summary = "Control periodic jobs"},
    {.name = "namespace", .summary = "Keep teams' jobs apart"},
    {.name = "node", .summary = "Look at and control nodes"},
    {.name = "node meta", .summary = "Read and change a node's metadata"},
    {.name = "node pool", .summary = "Group nodes into pools"},
    {.name = "operator", .summary = "Tune the cluster"},
    {.name = "operator autopilot", .summary = "Read and change how the leader looks after the servers"},
    {.name = "operator raft", .summary = "Look at and change the servers that have the log"},
    {.name = "operator root", .summary = "Look after the root keys"},
    {.name = "operator root keyring", .summary = "List, rotate and remove the root keys"},
    {.name = "operator snapshot", .summary = "Save and restore the cluster's state"},
    {.name = "operator scheduler", .summary = "Read and change the scheduler's settings"},
    {.name = "plugin", .summary = "Look at and write drivers, fingerprinters and quota policies"},
    {.name = "quota", .summary = "Limit what namespaces may use"},
    {.name = "server", .summary = "List, join and remove servers"},
    {.name = "service", .summary = "Look at the registry of services"},
    {.name = "system", .summary = "Maintain the cluster's state"},
    {.name = "system reconcile", .summary = "Work out derived state anew"},
    {.name = "var", .summary = "Store variables for jobs"},
    {.name = "volume", .summary = "Make, look at and delete host volumes"},
    {.name = "volume claim", .summary = "See and undo what ties sticky groups to their volumes"},
    {0},
};

/* clang-format off */
static const Command *const tables[] = {
    groups,
    acl_policy_commands,
    acl_token_commands,
    agent_commands,
    alloc_commands,
    alloc_exec_commands,
    alloc_file_commands,
    auth_method_commands,
    cluster_commands, completion_commands,
    config_commands,
    debug_commands,
    deployment_commands,
    eval_commands,
    fmt_commands,
    job_change_commands,
    job_file_commands,
    job_rebalance_commands, job_restart_commands,
    job_run_commands,
    job_show_commands,
    job_tag_commands,
    job_why_commands,
    keyring_commands,
    login_commands,
    namespace_commands,
    node_commands,
    node_drain_commands,
    node_fingerprint_commands,
    node_pool_commands,
    operator_api_commands,
    operator_commands,
    plugin_author_commands,
    plugin_commands,
    quota_commands,
    scaling_commands,
    server_commands,
    queue_commands,
    history_commands,
    top_commands,
    alloc_log_commands,
    service_commands,
    snapshot_commands,
    status_commands,
    tls_commands,
    variable_commands,
    variable_import_commands,
    variable_lock_commands,
    volume_commands,
};
/* clang-format on */

/* clang-format off */
const ShortForm short_forms[] = {
    {"action", "job action"}, {"exec", "alloc exec"}, {"fs", "alloc fs"}, {"init", "job init"},
    {"inspect", "job inspect"}, {"logs", "alloc logs"}, {"plan", "job plan"}, {"run", "job run"},
    {"start", "job start"}, {"stop", "job stop"}, {"validate", "job validate"}, {"why", "job why"},

    {"-v", "version"}, {"-version", "version"}, {"--version", "version"},
    {"alloc-status", "alloc status"}, {"client-config", "node config"}, {"eval-status", "eval status"},
    {"node-drain", "node drain"}, {"node-status", "node status"}, {"server-force-leave", "server force-leave"},
    {"server-join", "server join"}, {"server-members", "server members"},
    {0},
};
/* clang-format on */

#define EACH_COMMAND(command)                                                                                          \
    for (size_t table = 0; table < COUNT_OF(tables); table++)                                                          \
        for (const Command *command = tables[table]; command->name; command++)

const Command *command_find(const char *name)
{
    for (size_t at = 0; short_forms[at].word; at++)
        if (text_equal(name, short_forms[at].word))
            name = short_forms[at].name;
    EACH_COMMAND (command)
        if (text_equal(command->name, name))
            return command;
    return NULL;
}

/* The command's last word, if it is directly under the group. */
static const char *word_under(const Command *command, const char *group)
{
    const char *rest = text_after(command->name, group);
    if (rest && *group)
        rest = text_after(rest, " ");
    return rest && !strchr(rest, ' ') ? rest : NULL;
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const Command *const *)a)->name, (*(const Command *const *)b)->name);
}

Commands commands_under(const char *group)
{
    Commands found = {0};
    EACH_COMMAND (command)
        if (word_under(command, group))
            vec_push(&found, command);
    vec_sort(&found, by_name);
    return found;
}

/* The one command, in any group, that ends with the word. */
static const char *only_command_ending(const char *word)
{
    const char *found = NULL;
    size_t count = 0;
    EACH_COMMAND (command) {
        const char *space = strrchr(command->name, ' ');
        if (space && text_equal(space + 1, word)) {
            found = command->name;
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

const char *command_suggest(const char *group, const char *word)
{
    /* Some groups list their things with "status". */
    Suggestion suggestion = {.typed = text_equal(word, "list") ? "status" : word};
    const char *best = NULL;
    EACH_COMMAND (command) {
        const char *last = word_under(command, group);
        if (last)
            suggestion_offer(&suggestion, last);
        if (last && suggestion.best == last)
            best = command->name;
    }
    for (size_t at = 0; !*group && short_forms[at].word; at++) {
        suggestion_offer(&suggestion, short_forms[at].word);
        if (suggestion.best == short_forms[at].word)
            best = short_forms[at].name;
    }
    return best ? best : only_command_ending(word);
}
