/* The commands about services and their checks. */
#include "base/os/net.h"
#include "cmd/orch/job_commands/show.h"

static char *tags_of(const json_t *service)
{
    AUTO_FREE char *tags = get_joined(service, "Tags");
    return xasprintf("[%s]", tags);
}

static Error *service_list(Cli *cli)
{
    AUTO_JSON json_t *namespaces = NULL;
    TRY(remote_get(cli, &namespaces, "/v1/services"));
    if (cli_switch(cli, "json"))
        return print_json(namespaces);
    bool everywhere = text_equal(cli->namespace_name, "*");
    Table table = {0};
    table_add(&table, "Service Name", everywhere ? "Namespace" : NULL, "Tags");
    JSON_EACH (each, namespaces) {
        JSON_EACH (service, get(each, "Services")) {
            AUTO_FREE char *tags = tags_of(service);
            table_add(&table, get_text(service, "ServiceName"), everywhere ? get_text(each, "Namespace") : NULL, tags);
        }
    }
    table_print(&table, "No service registrations found");
    return NULL;
}

/* Leaves a name that is whole, or that begins none, as it is. */
static Error *complete_name(Cli *cli, char **name)
{
    AUTO_JSON json_t *namespaces = NULL;
    AUTO_STRINGS Strings found = {0};
    TRY(remote_get(cli, &namespaces, "/v1/services"));
    JSON_EACH (each, namespaces)
        JSON_EACH (service, get(each, "Services"))
            if (text_after(get_text(service, "ServiceName"), *name) &&
                !strings_contain(&found, get_text(service, "ServiceName")))
                strings_add(&found, get_text(service, "ServiceName"));
    if (found.count == 1)
        text_set(name, found.items[0]);
    if (found.count <= 1 || strings_contain(&found, *name))
        return NULL;
    AUTO_FREE char *list = strings_join(&found, ", ");
    return error_new(ERROR_INVALID, "several services begin with \"%s\": %s", *name, list);
}

static Error *service_info(Cli *cli)
{
    AUTO_JSON json_t *instances = NULL;
    AUTO_FREE char *name = xstrdup(cli_argument(cli, 0));
    TRY(complete_name(cli, &name));
    TRY(remote_list(cli, &instances, "/v1/service/%s", name));
    if (cli_switch(cli, "json"))
        return print_json(instances);
    bool everywhere = text_equal(cli->namespace_name, "*"), verbose = cli_switch(cli, "verbose");
    Table table = {0};
    table_add(&table, "Job ID", everywhere ? "Namespace" : NULL, "Address", "Tags", "Node ID", "Alloc ID", "Checks",
              verbose ? "ID" : NULL);
    JSON_EACH (each, instances) {
        const char *host = get_text(each, "Address");
        AUTO_FREE char *address = get_int(each, "Port") ? address_join(host, get_int(each, "Port")) : xstrdup(host);
        AUTO_FREE char *tags = tags_of(each);
        table_add(&table, get_text(each, "JobID"), everywhere ? get_text(each, "Namespace") : NULL, address, tags,
                  SHORT(cli, get_text(each, "NodeID")), SHORT(cli, get_text(each, "AllocID")), get_text(each, "Status"),
                  verbose ? get_text(each, "ID") : NULL);
    }
    table_print(&table, "No service registrations found");
    return NULL;
}

static Error *service_delete(Cli *cli)
{
    TRY(remote_delete(cli, NULL, "/v1/service/%s/%s", cli_argument(cli, 0), cli_argument(cli, 1)));
    say("The instance is out of the registry, until its node next reports a change of its allocation.");
    return NULL;
}

static int compare_checks(const void *a, const void *b)
{
    const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;
    return text_compare(get_text(left, "Service"), get_text(right, "Service"))
               ?: text_compare(get_text(left, "Check"), get_text(right, "Check"));
}

void show_checks(const Cli *cli, json_t *checks)
{
    AUTO_VEC VEC(json_t *) sorted = {0};
    for (void *each = json_object_iter(checks); each; each = json_object_iter_next(checks, each))
        vec_push(&sorted, json_object_iter_value(each));
    vec_sort(&sorted, compare_checks);
    Table table = {0};
    table_add(&table, "Service", "Task", "Name", "Mode", "Status", "Checked", "Output");
    VEC_EACH (check, &sorted) {
        char *output = xstrdup(get_text(check, "Output"));
        for (char *at = output; (at = strchr(at, '\n'));)
            *at = ' ';
        AUTO_FREE char *shown = xasprintf("%.*s", cli_switch(cli, "verbose") ? INT16_MAX : 120, output);
        free(output);
        table_add(&table, get_text(check, "Service"), text_or(get_text(check, "Task"), "(group)"),
                  get_text(check, "Check"), get_text(check, "Mode"), get_text(check, "Status"),
                  AGE(cli, saturating_multiply(get_int(check, "Timestamp"), SECOND)), shown);
    }
    table_print(&table, "No checks are running");
}

static Error *alloc_checks(Cli *cli)
{
    AUTO_JSON json_t *alloc = NULL;
    AUTO_JSON json_t *checks = NULL;
    TRY(find_alloc(cli, cli_argument(cli, 0), &alloc));
    TRY(remote_get(cli, &checks, "/v1/client/allocation/%s/checks", get_text(alloc, "ID")));
    if (cli_switch(cli, "json"))
        return print_json(checks);
    show_checks(cli, checks);
    return NULL;
}

const Command service_commands[] = {
    {"service list", NULL, "List the services that are registered", NULL, FLAGS(JSON_FLAG), .run = service_list},
    {"service info", "SERVICE", "List a service's instances",
     "With how the checks of each stand. A prefix of its name will do.", FLAGS(VERBOSE_FLAG, JSON_FLAG, LIST_FLAGS),
     .run = service_info},
    {"service delete", "SERVICE ID", "Take an instance out of the registry",
     "`orch service info -verbose` shows the ids. An instance whose allocation has ended or is lost leaves by itself.",
     .run = service_delete},
    {"alloc checks", "ALLOCATION", "Show the last result of each of an allocation's checks", NULL,
     FLAGS(VERBOSE_FLAG, JSON_FLAG), .run = alloc_checks},
    {0},
};
