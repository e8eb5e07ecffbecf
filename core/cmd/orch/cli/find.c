/* Finds things by id or prefix. */
#include "cmd/orch/cli/find.h"

#include "cmd/orch/cli/print.h"

#define UUID_CHARACTERS "0123456789abcdef-"

enum {
    MATCHES_SHOWN = 20,
    UUID_LENGTH = 36,
};

Error *only_match(const char *kind, const char *prefix, const json_t *matches, json_t **match)
{
    size_t count = json_array_size(matches), exact = 0;
    *match = json_array_get(matches, 0);
    JSON_EACH (each, matches)
        if (get_is(each, "ID", prefix)) {
            exact++;
            *match = each;
        }
    if (count == 1 || exact == 1)
        return NULL;
    if (!count)
        return error_new(ERROR_NOT_FOUND, "no %s has an id that starts with \"%s\"", kind, prefix);

    AUTO_BUF Buf list = {0};
    JSON_EACH (each, matches) {
        buf_add_text(&list, "\n  ");
        if (each_at == MATCHES_SHOWN) {
            buf_add_text(&list, "and more");
            break;
        }
        AUTO_FREE char *line = xasprintf("%s%s%s%s", get_text(each, "ID"), get(each, "Namespace") ? " (namespace " : "",
                                         get_text(each, "Namespace"), get(each, "Namespace") ? ")" : "");
        text_add_printable(&list, line);
    }
    return error_new(ERROR_INVALID, "\"%s\" matches more than one %s:%s", prefix, kind, list.data);
}

static Error *check_not_empty(const char *kind, const char *prefix)
{
    return *prefix ? NULL : error_new(ERROR_INVALID, "the id of the %s is empty", kind);
}

static Error *no_such_job(Cli *cli, const char *prefix)
{
    AUTO_JSON json_t *others = NULL;
    error_free(remote_get(cli, &others, "/v1/jobs?prefix=%s&namespace=*&per_page=1", prefix));
    const char *elsewhere = get_text(json_array_get(others, 0), "Namespace");
    return error_new(ERROR_NOT_FOUND, "no job has an id that starts with \"%s\" in namespace \"%s\"%s%s", prefix,
                     text_or(cli->namespace_name, "default"), *elsewhere ? "; try -namespace " : "", elsewhere);
}

char *job_arguments(const Cli *cli, const char *id)
{
    bool elsewhere = !text_equal(text_or(cli->namespace_name, "default"), "default");
    return elsewhere ? xasprintf("-namespace %s %s", cli->namespace_name, id) : xstrdup(id);
}

Error *find_job(Cli *cli, const char *prefix, json_t **job)
{
    TRY(check_not_empty("job", prefix));
    if (!text_equal(cli->namespace_name, "*")) {
        AUTO_ERROR Error *error = remote_get(cli, job, "/v1/job/%s", prefix);
        if (error && error->code == ERROR_UNAVAILABLE)
            return TAKE(error);
        /* Behind a proxy that decodes %2F, an id such as "web/summary" is also the path of something else. */
        if (!error && get_is(*job, "ID", prefix))
            return NULL;
    }
    AUTO_JSON json_t *matches = NULL;
    json_t *match;
    const char *limit = text_equal(cli->namespace_name, "*") ? "" : "21";
    TRY(remote_get(cli, &matches, "/v1/jobs?prefix=%s&per_page=%s", prefix, limit));
    if (!json_array_size(matches))
        return no_such_job(cli, prefix);
    TRY(only_match("job", prefix, matches, &match));
    text_set(&cli->namespace_name, get_text(match, "Namespace"));
    return remote_get(cli, job, "/v1/job/%s", get_text(match, "ID"));
}

/* These ids are unique across namespaces, so all are searched unless one was named. */
static Error *find_by_uuid(Cli *cli, const char *kind, const char *prefix, json_t **found)
{
    TRY(check_not_empty(kind, prefix));
    AUTO_JSON json_t *matches = NULL;
    json_t *match = NULL;
    if (strlen(prefix) != UUID_LENGTH) {
        TRY(remote_get(cli, &matches, "/v1/%ss?prefix=%s&namespace=%s&per_page=21", kind, prefix,
                       text_or(cli->namespace_name, "*")));
        TRY(only_match(kind, prefix, matches, &match));
        text_set(&cli->namespace_name, get_text(match, "Namespace"));
    }
    TRY(remote_get(cli, found, "/v1/%s/%s", kind, match ? get_text(match, "ID") : prefix));
    text_set(&cli->namespace_name, get_text(*found, "Namespace"));
    return NULL;
}

Error *find_alloc(Cli *cli, const char *prefix, json_t **alloc)
{
    return find_by_uuid(cli, "allocation", prefix, alloc);
}

Error *find_eval(Cli *cli, const char *prefix, json_t **eval)
{
    return find_by_uuid(cli, "evaluation", prefix, eval);
}

Error *find_deployment(Cli *cli, const char *prefix, json_t **deployment)
{
    return find_by_uuid(cli, "deployment", prefix, deployment);
}

Error *find_scaling_policy(Cli *cli, const char *prefix, json_t **policy)
{
    TRY(check_not_empty("scaling policy", prefix));
    AUTO_JSON json_t *matches = NULL;
    json_t *match = NULL;
    if (strlen(prefix) != UUID_LENGTH) {
        TRY(remote_get(cli, &matches, "/v1/scaling/policies?prefix=%s&namespace=%s", prefix,
                       text_or(cli->namespace_name, "*")));
        TRY(only_match("scaling policy", prefix, matches, &match));
    }
    return remote_get(cli, policy, "/v1/scaling/policy/%s", match ? get_text(match, "ID") : prefix);
}

Error *find_node(Cli *cli, const char *prefix, json_t **node)
{
    AUTO_JSON json_t *answer = NULL;
    if (!prefix) {
        TRY(remote_get(cli, &answer, "/v1/agent/self"));
        const char *id = get_text(answer, "stats.client.node_id");
        return *id ? remote_get(cli, node, "/v1/node/%s", id)
                   : error_new(ERROR_INVALID, "the agent at %s is no client, so it has no node", cli->address);
    }
    TRY(check_not_empty("node", prefix));
    if (!prefix[strspn(prefix, UUID_CHARACTERS)])
        TRY(remote_get(cli, &answer, "/v1/nodes?prefix=%s&per_page=21", prefix));
    if (!json_array_size(answer)) {
        TRY(remote_get(cli, &answer, "/v1/nodes"));
        for (size_t at = json_array_size(answer); at--;)
            if (!get_is(json_array_get(answer, at), "Name", prefix))
                json_array_remove(answer, at);
    }
    if (!json_array_size(answer))
        return error_new(ERROR_NOT_FOUND, "no node has the name \"%s\", or an id that starts so", prefix);
    json_t *match;
    TRY(only_match("node", prefix, answer, &match));
    return remote_get(cli, node, "/v1/node/%s", get_text(match, "ID"));
}

static int usefulness(const json_t *alloc)
{
    return get_is(alloc, "ClientStatus", "running") ? 1 + get_is(alloc, "DesiredStatus", "run") : 0;
}

static Error *find_alloc_or_advise(Cli *cli, const char *prefix, json_t **alloc)
{
    AUTO_ERROR Error *error = find_alloc(cli, prefix, alloc);
    if (error && error->code == ERROR_NOT_FOUND && prefix[strspn(prefix, UUID_CHARACTERS)])
        return error_new(ERROR_NOT_FOUND, "%s; if that is a job, add -job", error->message);
    return TAKE(error);
}

Error *find_target_alloc(Cli *cli, json_t **alloc)
{
    if (cli_switch(cli, "job"))
        return find_alloc_of_job(cli, cli_argument(cli, 0), alloc);
    return cli_text(cli, "group") ? cli_misuse(cli, "-group needs -job")
                                  : find_alloc_or_advise(cli, cli_argument(cli, 0), alloc);
}

Error *find_alloc_of_job(Cli *cli, const char *job_prefix, json_t **alloc)
{
    const char *group = cli_text(cli, "group");
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *allocs = NULL;
    TRY(find_job(cli, job_prefix, &job));
    TRY(remote_get(cli, &allocs, "/v1/job/%s/allocations", get_text(job, "ID")));
    sort_newest_first(allocs, "CreateIndex");
    const char *task = cli_text(cli, "task");
    const json_t *best = NULL;
    JSON_EACH (each, allocs) {
        const json_t *its_group = get_named(get(job, "TaskGroups"), get_text(each, "TaskGroup"));
        bool suits =
            (!group || get_is(each, "TaskGroup", group)) && (!task || get_named(get(its_group, "Tasks"), task));
        if (suits && (!best || usefulness(each) > usefulness(best)))
            best = each;
    }
    if (!best)
        return error_new(ERROR_NOT_FOUND, "job \"%s\" has no allocation%s%s%s%s", get_text(job, "ID"),
                         group ? " of group " : "", text_or_empty(group), task ? " with task " : "",
                         text_or_empty(task));
    return find_alloc(cli, get_text(best, "ID"), alloc);
}

json_t *group_of_alloc(const json_t *alloc)
{
    return get_named(get(alloc, "Job.TaskGroups"), get_text(alloc, "TaskGroup"));
}

Error *find_task(const json_t *alloc, const char *wanted, const char **task)
{
    const json_t *tasks = get(group_of_alloc(alloc), "Tasks");
    const json_t *found = wanted                        ? get_named(tasks, wanted)
                          : json_array_size(tasks) == 1 ? json_array_get(tasks, 0)
                                                        : NULL;
    *task = get_text(found, "Name");
    if (found)
        return NULL;
    AUTO_STRINGS Strings names = {0};
    JSON_EACH (each, tasks)
        strings_add(&names, get_text(each, "Name"));
    AUTO_FREE char *list = strings_join(&names, ", ");
    if (wanted)
        return error_new(ERROR_NOT_FOUND, "allocation %.8s has no task \"%s\"; it has: %s", get_text(alloc, "ID"),
                         wanted, list);
    return error_new(ERROR_INVALID, "allocation %.8s has several tasks, so name one with -task: %s",
                     get_text(alloc, "ID"), list);
}
