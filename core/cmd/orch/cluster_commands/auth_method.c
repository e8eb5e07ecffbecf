/* The commands about auth methods and binding rules. */
#include <ctype.h>

#include "cmd/orch/cluster_commands/acl.h"

/* A kind of row: its path under /v1/acl, and pairs of a flag and the member that it sets. */
typedef struct {
    const char *path;
    const char *const (*flags)[2];
} RowKind;

static const char *const method_flags[][2] = {{"name", "Name"},
                                              {"type", "Type"},
                                              {"token-locality", "TokenLocality"},
                                              {"max-token-ttl", "MaxTokenTTL"},
                                              {"token-name-format", "TokenNameFormat"},
                                              {0}};
static const char *const rule_flags[][2] = {{"auth-method", "AuthMethod"}, {"description", "Description"},
                                            {"selector", "Selector"},      {"bind-type", "BindType"},
                                            {"bind-name", "BindName"},     {0}};
static const RowKind methods = {"auth-method", method_flags}, rules = {"binding-rule", rule_flags};

static const RowKind *kind_of(const Cli *cli)
{
    return strstr(cli->command->name, methods.path) ? &methods : &rules;
}

static Error *show(const Cli *cli, const json_t *row)
{
    if (cli_switch(cli, "json"))
        return print_json(row);
    const RowKind *kind = kind_of(cli);
    Table table = {0};
    if (kind == &rules)
        table_add(&table, "ID", get_text(row, "ID"));
    for (size_t at = 0; kind->flags[at][0]; at++)
        table_add(&table, kind->flags[at][1], get_text(row, kind->flags[at][1]));
    if (kind == &methods)
        table_add(&table, "Default", true_or_false(get_bool(row, "Default")));
    table_print_pairs(&table);
    if (kind == &rules)
        return NULL;
    heading("Config");
    return print_json(get(row, "Config"));
}

Error *acl_read_inline(const char *given, Buf *text)
{
    if (*given == '@' || text_equal(given, "-"))
        return cli_read_input(given + (*given == '@'), text);
    buf_add_text(text, given);
    return NULL;
}

static Error *set_method_members(const Cli *cli, json_t *method)
{
    if (cli_text(cli, "default"))
        json_object_set_new(method, "Default", json_boolean(cli_switch(cli, "default")));
    AUTO_FREE char *type = xstrdup(get_text(method, "Type"));
    for (char *at = type; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    json_object_set_new(method, "Type", BODY("s", type));
    const char *given = cli_text(cli, "config");
    if (!given)
        return NULL;
    AUTO_BUF Buf text = {0};
    TRY(acl_read_inline(given, &text));
    json_t *config = NULL;
    TRY_WRAP(json_parse(buf_text(&text), text.size, &config), "-config");
    json_object_set_new(method, "Config", config);
    return NULL;
}

static Error *write_row(Cli *cli)
{
    const RowKind *kind = kind_of(cli);
    const char *name = cli_argument(cli, 0);
    AUTO_JSON json_t *row = NULL;
    AUTO_JSON json_t *written = NULL;
    if (name)
        TRY(remote_get(cli, &row, "/v1/acl/%s/%s", kind->path, name));
    else
        row = json_object();
    for (size_t at = 0; kind->flags[at][0]; at++) {
        if (name && kind == &rules && cli_switch(cli, "no-merge") && !text_equal(kind->flags[at][1], "AuthMethod"))
            json_object_set_new(row, kind->flags[at][1], json_string(""));
        TRY(body_override(cli, kind->flags[at][0], row, kind->flags[at][1]));
    }
    if (kind == &methods)
        TRY(set_method_members(cli, row));
    else if (get_is(row, "BindType", "management") && !cli_text(cli, "bind-name"))
        json_object_set_new(row, "BindName", json_string(""));
    TRY(remote_put(cli, json_incref(row), &written, "/v1/acl/%s", kind->path));
    return show(cli, written);
}

static Error *info(Cli *cli)
{
    AUTO_JSON json_t *row = NULL;
    TRY(remote_get(cli, &row, "/v1/acl/%s/%s", kind_of(cli)->path, cli_argument(cli, 0)));
    return show(cli, row);
}

static Error *delete_row(Cli *cli)
{
    TRY(remote_delete(cli, NULL, "/v1/acl/%s/%s", kind_of(cli)->path, cli_argument(cli, 0)));
    say("%s \"%s\" is deleted.", kind_of(cli) == &methods ? "Auth method" : "Binding rule", cli_argument(cli, 0));
    return NULL;
}

static Error *list_methods(Cli *cli)
{
    AUTO_JSON json_t *all = NULL;
    TRY(remote_get(cli, &all, "/v1/acl/auth-methods"));
    if (cli_switch(cli, "json"))
        return print_json(all);
    Table table = {0};
    table_add(&table, "Name", "Type", "Default");
    JSON_EACH (method, all)
        table_add(&table, get_text(method, "Name"), get_text(method, "Type"),
                  true_or_false(get_bool(method, "Default")));
    table_print(&table, "No auth methods");
    return NULL;
}

static Error *list_rules(Cli *cli)
{
    AUTO_JSON json_t *all = NULL;
    TRY(remote_list(cli, &all, "/v1/acl/binding-rules"));
    if (cli_switch(cli, "json"))
        return print_json(all);
    Table table = {0};
    table_add(&table, "ID", "Auth Method", "Bind Type", "Bind Name", "Description");
    JSON_EACH (rule, all)
        table_add(&table, get_text(rule, "ID"), get_text(rule, "AuthMethod"), get_text(rule, "BindType"),
                  get_text(rule, "BindName"), get_text(rule, "Description"));
    table_print(&table, "No binding rules");
    return NULL;
}

#define METHOD_FLAGS                                                                                                   \
    TEXT("type", "TYPE", "JWT or OIDC."), TEXT("max-token-ttl", "DURATION", "How long its tokens last, such as 8h."),  \
        TEXT("token-locality", "LOCALITY", "local or global, which with one region changes nothing."),                 \
        TEXT("token-name-format", "FORMAT", "The name of its tokens, such as '${auth_method_name}-${value.user}'."),   \
        SWITCH("default", "Have `orch login` use it when no method is named."),                                        \
        TEXT("config", "JSON", "Its settings, or @FILE, or - for standard input."), JSON_FLAG
#define RULE_FLAGS                                                                                                     \
    TEXT("description", "TEXT", "What the rule is for."),                                                              \
        TEXT("selector", "EXPRESSION", "Whom it is for, such as '\"ops\" in list.groups'. Without one, everybody."),   \
        TEXT("bind-type", "TYPE", "What they get: role, policy or management."),                                       \
        TEXT("bind-name", "NAME", "The role or policy, such as 'team-${value.team}'."), JSON_FLAG

const Command auth_method_commands[] = {
    {"acl auth-method create", NULL, "Add a way to sign in", NULL,
     FLAGS(TEXT("name", "NAME", "The method's name."), METHOD_FLAGS), .run = write_row},
    {"acl auth-method update", "NAME", "Change an auth method", NULL, FLAGS(METHOD_FLAGS), .run = write_row},
    {"acl auth-method list", NULL, "List auth methods", NULL, FLAGS(JSON_FLAG), .run = list_methods},
    {"acl auth-method info", "NAME", "Show an auth method", NULL, FLAGS(JSON_FLAG), .run = info},
    {"acl auth-method delete", "NAME", "Delete an auth method and its binding rules", .run = delete_row},
    {"acl binding-rule create", NULL, "Give rights to those who sign in", NULL,
     FLAGS(TEXT("auth-method", "NAME", "The method that it belongs to."), RULE_FLAGS), .run = write_row},
    {"acl binding-rule update", "ID", "Change a binding rule", NULL,
     FLAGS(RULE_FLAGS, SWITCH("no-merge", "Replace the rule with what the flags say, and keep only its method.")),
     .run = write_row},
    {"acl binding-rule list", NULL, "List binding rules", NULL, FLAGS(JSON_FLAG, LIST_FLAGS), .run = list_rules},
    {"acl binding-rule info", "ID", "Show a binding rule", NULL, FLAGS(JSON_FLAG), .run = info},
    {"acl binding-rule delete", "ID", "Delete a binding rule", .run = delete_row},
    {0},
};
