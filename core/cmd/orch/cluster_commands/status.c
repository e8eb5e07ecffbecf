/* Shows whatever an id belongs to. */
#include "cmd/orch/cluster_commands/show_cluster.h"

static const struct {
    const char *context, *name;
    Error *(*show)(Cli *cli, const char *id);
} kinds[] = {
    {"jobs", "job", show_job},
    {"allocs", "allocation", show_alloc},
    {"nodes", "node", show_node},
    {"evals", "evaluation", show_eval},
    {"deployment", "deployment", show_deployment},
    {"namespaces", "namespace", show_namespace},
    {"quotas", "quota", show_quota},
    {"node_pools", "node pool", show_node_pool},
};

static Error *status(Cli *cli)
{
    const char *prefix = cli_argument(cli, 0);
    if (!prefix)
        return show_jobs(cli);
    AUTO_JSON json_t *answer = NULL;
    TRY(remote_put(cli, BODY("{ss ss}", "Prefix", prefix, "Context", "all"), &answer, "/v1/search"));

    AUTO_BUF Buf list = {0};
    size_t count = 0, kind = 0;
    const char *id = NULL;
    for (size_t at = 0; at < COUNT_OF(kinds); at++)
        JSON_EACH (match, json_object_get(get(answer, "Matches"), kinds[at].context)) {
            id = get_text(match, "");
            if (text_equal(id, prefix))
                return kinds[at].show(cli, id);
            count++;
            kind = at;
            buf_printf(&list, "\n  %s ", kinds[at].name);
            text_add_printable(&list, id);
        }
    if (count == 1)
        return kinds[kind].show(cli, id);
    return count ? error_new(ERROR_INVALID, "\"%s\" matches more than one thing:%s", prefix, list.data)
                 : error_new(ERROR_NOT_FOUND, "nothing has an id that starts with \"%s\"", prefix);
}

const Command status_commands[] = {
    {"status", "[ID]", "List jobs, or show whatever has this id",
     "That may be a job, an allocation, a node, an evaluation, a deployment, a namespace, a quota or a node pool. A "
     "prefix will do.",
     FLAGS(VERBOSE_FLAG, JSON_FLAG), .run = status},
    {0},
};
