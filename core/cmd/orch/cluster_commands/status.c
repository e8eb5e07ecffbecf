/* Shows whatever an id belongs to, here or on the web page. */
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

/* Looks among the first `kind_count` kinds. The caller frees the id. */
static Error *find_anything(Cli *cli, const char *prefix, size_t kind_count, size_t *kind, char **id)
{
    AUTO_JSON json_t *answer = NULL;
    TRY(remote_put(cli, BODY("{ss ss}", "Prefix", prefix, "Context", "all"), &answer, "/v1/search"));

    AUTO_BUF Buf list = {0};
    size_t count = 0;
    for (size_t at = 0; at < kind_count; at++)
        JSON_EACH (match, json_object_get(get(answer, "Matches"), kinds[at].context)) {
            text_set(id, get_text(match, ""));
            *kind = at;
            if (text_equal(*id, prefix))
                return NULL;
            count++;
            buf_printf(&list, "\n  %s ", kinds[at].name);
            text_add_printable(&list, *id);
        }
    if (count == 1)
        return NULL;
    return count ? error_new(ERROR_INVALID, "\"%s\" matches more than one thing:%s", prefix, list.data)
                 : error_new(ERROR_NOT_FOUND, "nothing has an id that starts with \"%s\"", prefix);
}

static Error *status(Cli *cli)
{
    if (!cli->arguments.count)
        return show_jobs(cli);
    size_t kind = 0;
    AUTO_FREE char *id = NULL;
    TRY(find_anything(cli, cli_argument(cli, 0), COUNT_OF(kinds), &kind, &id));
    return kinds[kind].show(cli, id);
}

static Error *open_web_page(Cli *cli)
{
    /* In the order of `kinds`. */
    static Error *(*const finders[])(Cli *, const char *, json_t **) = {find_job, find_alloc, find_node, find_eval,
                                                                        find_deployment};
    AUTO_JSON json_t *thing = NULL;
    AUTO_JSON json_t *answer = NULL;
    if (cli->arguments.count) {
        size_t kind = 0;
        AUTO_FREE char *id = NULL;
        TRY(find_anything(cli, cli_argument(cli, 0), COUNT_OF(finders), &kind, &id));
        TRY(finders[kind](cli, id, &thing));
    }
    if (cli_switch(cli, "authenticate"))
        TRY(remote_put(cli, NULL, &answer, "/v1/acl/token/onetime"));
    AUTO_FREE char *view = thing ? web_page_view_of(thing) : NULL, *page = web_page_url(cli, text_or_empty(view));
    AUTO_FREE char *url =
        xasprintf("%s%s%s", page, answer ? "?ott=" : "", get_text(answer, "OneTimeToken.OneTimeSecretID"));
    say("%s", url);
    if (!cli_switch(cli, "show-url"))
        open_browser(url);
    return NULL;
}

const Command status_commands[] = {
    {"status", "[ID]", "List jobs, or show whatever has this id",
     "That may be a job, an allocation, a node, an evaluation, a deployment, a namespace, a quota or a node pool. A "
     "prefix will do.",
     FLAGS(UI_FLAG, VERBOSE_FLAG, JSON_FLAG), .run = status},
    {"ui", "[ID]", "Open the web page in a browser",
     "With an id or a prefix, it opens at that job, allocation or node. The browser is $BROWSER, or else xdg-open.",
     FLAGS(SWITCH("authenticate", "Sign the browser in with this command's token, by an address that works once."),
           SWITCH("show-url", "Only print the address.")),
     .run = open_web_page},
    {0},
};
