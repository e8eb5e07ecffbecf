/* The commands about namespaces. */
#include <sys/stat.h>

#include "cmd/orch/cli/job_file.h"
#include "cmd/orch/cluster_commands/show_cluster.h"
#include "model/cluster/cluster.h"

static Error *namespace_list(Cli *cli)
{
    AUTO_JSON json_t *all = NULL;
    TRY(remote_list(cli, &all, "/v1/namespaces"));
    return show_described(cli, all, "Quota", "No namespaces");
}

static void add_limits(Table *table, const json_t *found)
{
    AUTO_FREE char *allowed = get_joined(found, "NodePoolConfiguration.Allowed");
    AUTO_FREE char *denied = get_joined(found, "NodePoolConfiguration.Denied");
    if (get_int(found, "MaxPriority"))
        table_add(table, "Max Priority", NUM(get_int(found, "MaxPriority")));
    if (get_int(found, "DefaultRunDuration"))
        table_add(table, "Default Run Duration", duration_format(get_int(found, "DefaultRunDuration")).text);
    if (get_int(found, "MaxRunDuration"))
        table_add(table, "Max Run Duration", duration_format(get_int(found, "MaxRunDuration")).text);
    if (get(found, "NodePoolConfiguration"))
        table_add(table, "Default Node Pool", get_text(found, "NodePoolConfiguration.Default"));
    if (*allowed)
        table_add(table, "Allowed Node Pools", allowed);
    if (*denied)
        table_add(table, "Denied Node Pools", denied);
}

Error *show_namespace(Cli *cli, const char *name)
{
    AUTO_JSON json_t *found = NULL;
    AUTO_JSON json_t *quota = NULL;
    TRY(remote_get(cli, &found, "/v1/namespace/%s", name));
    if (cli_switch(cli, "json"))
        return print_json(found);
    Table table = {0};
    table_add(&table, "Name", get_text(found, "Name"));
    table_add(&table, "Description", get_text(found, "Description"));
    table_add(&table, "Quota", get_text(found, "Quota"));
    AUTO_STRINGS Strings rules = get_keys(get(found, "Capabilities"));
    VEC_EACH (rule, &rules) {
        AUTO_FREE char *names = get_joined(get(found, "Capabilities"), rule);
        if (*names)
            table_add(&table, rule, names);
    }
    add_limits(&table, found);
    table_print_pairs(&table);
    print_members("Meta", get(found, "Meta"));
    if (!*get_text(found, "Quota"))
        return NULL;
    TRY(remote_get(cli, &quota, "/v1/quota/%s", get_text(found, "Quota")));
    return show_quota_use(cli, quota);
}

static Error *namespace_inspect(Cli *cli)
{
    AUTO_JSON json_t *found = NULL;
    TRY(remote_get(cli, &found, "/v1/namespace/%s", cli_argument(cli, 0)));
    return print_json(found);
}

static Error *namespace_status(Cli *cli)
{
    return show_namespace(cli, cli_argument(cli, 0));
}

/* From the file, if the argument is one; else the namespace of that name as it is, or a new one. */
static Error *starting_point(Cli *cli, json_t **body)
{
    const char *argument = cli_argument(cli, 0);
    struct stat file;
    if (text_equal(argument, "-") || strpbrk(argument, "./") || (!stat(argument, &file) && S_ISREG(file.st_mode))) {
        AUTO_RECORD Namespace *record = NULL;
        TRY(spec_file_read(argument, &namespace_type, NULL, &record));
        TRY(namespace_prepare_limits(record));
        *body = json_of_record(record);
        return NULL;
    }
    AUTO_ERROR Error *error = remote_get(cli, body, "/v1/namespace/%s", argument);
    if (!error || error->code != ERROR_NOT_FOUND)
        return TAKE(error);
    *body = json_pack("{ss}", "Name", argument);
    return *body ? NULL : cli_misuse(cli, "the name is not valid UTF-8");
}

static Error *namespace_apply(Cli *cli)
{
    AUTO_JSON json_t *body = NULL;
    TRY(starting_point(cli, &body));
    TRY(body_override(cli, "description", body, "Description"));
    TRY(body_override(cli, "quota", body, "Quota"));
    TRY(remote_put(cli, json_incref(body), NULL, "/v1/namespace"));
    say("Namespace \"%s\" is applied.", get_text(body, "Name"));
    return NULL;
}

static Error *namespace_delete(Cli *cli)
{
    TRY(remote_delete(cli, NULL, "/v1/namespace/%s", cli_argument(cli, 0)));
    say("Namespace \"%s\" is deleted.", cli_argument(cli, 0));
    return NULL;
}

const Command namespace_commands[] = {
    {"namespace apply", "NAME|FILE", "Make or change a namespace",
     "Given a name, it changes only what the flags say. A file (- for standard input) has a name, and may have a "
     "description, a quota, max_priority, default_run_duration, max_run_duration, and the blocks meta, "
     "capabilities and node_pool_config.",
     FLAGS(TEXT("description", "TEXT", "What the namespace is for."),
           TEXT("quota", "QUOTA", "Count the namespace's work against this quota. An empty name removes it."),
           SPEC_JSON_FLAG),
     .run = namespace_apply},
    {"namespace list", NULL, "List namespaces", NULL, FLAGS(JSON_FLAG, LIST_FLAGS), .run = namespace_list},
    {"namespace status", "NAME", "Show a namespace, and its use of its quota", NULL, FLAGS(JSON_FLAG),
     .run = namespace_status},
    {"namespace inspect", "NAME", "Print a namespace as JSON", NULL, FLAGS(JSON_FLAG), .run = namespace_inspect},
    {"namespace delete", "NAME", "Delete a namespace in which nothing runs", .run = namespace_delete},
    {0},
};
