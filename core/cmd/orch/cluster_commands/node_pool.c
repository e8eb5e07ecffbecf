/* The commands about node pools. */
#include "cmd/orch/cli/job_file.h"
#include "cmd/orch/cluster_commands/show_cluster.h"
#include "model/cluster/cluster.h"

static Error *pool_list(Cli *cli)
{
    AUTO_JSON json_t *pools = NULL;
    TRY(remote_list(cli, &pools, "/v1/node/pools"));
    return show_described(cli, pools, NULL, "No node pools");
}

Error *show_node_pool(Cli *cli, const char *name)
{
    AUTO_JSON json_t *pool = NULL;
    TRY(remote_get(cli, &pool, "/v1/node/pool/%s", name));
    if (cli_switch(cli, "json"))
        return print_json(pool);
    Table table = {0};
    table_add(&table, "Name", get_text(pool, "Name"));
    table_add(&table, "Description", get_text(pool, "Description"));
    table_print_pairs(&table);
    print_members("Meta", get(pool, "Meta"));
    return NULL;
}

static Error *pool_info(Cli *cli)
{
    return show_node_pool(cli, cli_argument(cli, 0));
}

static Error *pool_nodes(Cli *cli)
{
    AUTO_JSON json_t *nodes = NULL;
    TRY(remote_list(cli, &nodes, "/v1/node/pool/%s/nodes", cli_argument(cli, 0)));
    if (cli_switch(cli, "json"))
        return print_json(nodes);
    show_node_list(cli, nodes);
    return NULL;
}

static Error *pool_jobs(Cli *cli)
{
    AUTO_JSON json_t *jobs = NULL;
    TRY(remote_list(cli, &jobs, "/v1/node/pool/%s/jobs", cli_argument(cli, 0)));
    if (cli_switch(cli, "json"))
        return print_json(jobs);
    show_job_list(jobs, true);
    return NULL;
}

static Error *pool_apply(Cli *cli)
{
    AUTO_RECORD NodePool *pool = NULL;
    TRY(spec_file_read(cli_argument(cli, 0), &node_pool_type, "node_pool", &pool));
    TRY(remote_put(cli, json_of_record(pool), NULL, "/v1/node/pools"));
    say("Node pool \"%s\" is applied.", pool->name);
    return NULL;
}

static Error *pool_init(Cli *cli)
{
    static const char hcl[] = "# A node joins it with client.node_pool, and a job asks for it with node_pool.\n"
                              "node_pool \"example\" {\n  description = \"What sets these nodes apart\"\n\n"
                              "  meta {\n    owner = \"operations\"\n  }\n}\n";
    static const char json[] = "{\n  \"Name\": \"example\",\n  \"Description\": \"What sets these nodes apart\",\n"
                               "  \"Meta\": {\"owner\": \"operations\"}\n}\n";
    const char *form;
    TRY(cli_example_form(cli, &form));
    AUTO_FREE char *path = cli_argument(cli, 0) ? xstrdup(cli_argument(cli, 0)) : xasprintf("pool.nomad.%s", form);
    TRY(cli_write_example(path, text_equal(form, "hcl") ? hcl : json, 0666));
    if (!cli_switch(cli, "quiet"))
        say("An example node pool is written to %s. When it suits you: orch node pool apply %s", path, path);
    return NULL;
}

static Error *pool_delete(Cli *cli)
{
    TRY(remote_delete(cli, NULL, "/v1/node/pool/%s", cli_argument(cli, 0)));
    say("Node pool \"%s\" is deleted.", cli_argument(cli, 0));
    return NULL;
}

const Command node_pool_commands[] = {
    {"node pool list", NULL, "List node pools", NULL, FLAGS(JSON_FLAG, LIST_FLAGS), .run = pool_list},
    {"node pool info", "POOL", "Show a node pool", NULL, FLAGS(JSON_FLAG), .run = pool_info},
    {"node pool nodes", "POOL", "List a pool's nodes", NULL, FLAGS(VERBOSE_FLAG, JSON_FLAG, LIST_FLAGS),
     .run = pool_nodes},
    {"node pool jobs", "POOL", "List a pool's jobs", NULL, FLAGS(JSON_FLAG, LIST_FLAGS), .run = pool_jobs},
    {"node pool apply", "FILE", "Make or change a node pool",
     "The file (- for standard input) holds one block: node_pool \"NAME\" { ... }, with an optional description and "
     "meta block. A pool also comes into being when a node joins it.",
     FLAGS(SPEC_JSON_FLAG), .run = pool_apply},
    {"node pool init", "[FILE]", "Write an example of a node pool",
     "The file is pool.nomad.hcl unless another is named. One that exists is never overwritten.",
     FLAGS(TEXT("out", "FORM", "hcl, or json."), SWITCH("quiet", "Print nothing.")), .run = pool_init, .offline = true},
    {"node pool delete", "POOL", "Delete a node pool that no node or job uses", .run = pool_delete},
    {0},
};
