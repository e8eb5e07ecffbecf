/* The commands about tokens. */
#include "cmd/orch/cluster_commands/acl.h"

Error *acl_show_token(const Cli *cli, const json_t *token)
{
    if (cli_switch(cli, "json"))
        return print_json(token);
    bool manages = get_is(token, "Type", "management");
    AUTO_FREE char *policies = get_joined(token, "Policies"), *roles = acl_link_names(get(token, "Roles"));
    Table table = {0};
    table_add(&table, "Accessor ID", get_text(token, "AccessorID"));
    table_add(&table, "Secret ID", text_or(get_text(token, "SecretID"), "<not stored>"));
    table_add(&table, "Name", get_text(token, "Name"));
    table_add(&table, "Type", get_text(token, "Type"));
    table_add(&table, "Global", true_or_false(get_bool(token, "Global")));
    table_add(&table, "Create Time", TIME(get_time(token, "CreateTime")));
    table_add(&table, "Expiry Time", TIME(get_time(token, "ExpirationTime")));
    table_add(&table, "Create Index", NUM(get_int(token, "CreateIndex")));
    table_add(&table, "Modify Index", NUM(get_int(token, "ModifyIndex")));
    table_add(&table, "Policies", manages ? "n/a" : policies);
    table_add(&table, "Roles", manages ? "n/a" : roles);
    table_print_pairs(&table);
    return NULL;
}

static Error *bootstrap(Cli *cli)
{
    AUTO_BUF Buf given = {0};
    if (cli_argument(cli, 0))
        TRY(cli_read_input(cli_argument(cli, 0), &given));
    AUTO_FREE char *secret = text_trimmed(buf_text(&given));
    if (cli_argument(cli, 0) && !*secret)
        return error_new(ERROR_INVALID, "%s is empty; it should hold the secret, a UUID", cli_argument(cli, 0));
    AUTO_JSON json_t *token = NULL;
    TRY(remote_put(cli, BODY("{ss}", "BootstrapSecret", secret), &token, "/v1/acl/bootstrap"));
    return acl_show_token(cli, token);
}

static Error *token_write(Cli *cli)
{
    AUTO_JSON json_t *token = NULL;
    AUTO_JSON json_t *written = NULL;
    if (cli_argument(cli, 0)) {
        TRY(remote_get(cli, &token, "/v1/acl/token/%s", cli_argument(cli, 0)));
    } else {
        token = json_pack("{ss sb}", "Type", "client", "Global", cli_switch(cli, "global"));
        TRY(body_override(cli, "ttl", token, "ExpirationTTL"));
    }
    TRY(body_override(cli, "name", token, "Name"));
    TRY(body_override(cli, "type", token, "Type"));
    bool manages = get_is(token, "Type", "management");
    AUTO_STRINGS Strings policies = cli_texts(cli, "policy");
    if (policies.count || manages)
        json_object_set_new(token, "Policies", json_array());
    VEC_EACH (name, &policies)
        json_array_append_new(get(token, "Policies"), BODY("s", name));
    if (cli_text(cli, "role-id") || cli_text(cli, "role-name") || manages)
        json_object_set_new(token, "Roles", json_array());
    acl_add_links(cli, "role-id", "ID", get(token, "Roles"));
    acl_add_links(cli, "role-name", "Name", get(token, "Roles"));
    TRY(remote_put(cli, json_incref(token), &written, "/v1/acl/token"));
    return acl_show_token(cli, written);
}

static Error *token_info(Cli *cli)
{
    AUTO_JSON json_t *token = NULL;
    TRY(remote_get(cli, &token, "/v1/acl/token/%s", cli_argument(cli, 0) ?: "self"));
    return acl_show_token(cli, token);
}

static Error *token_list(Cli *cli)
{
    AUTO_JSON json_t *all = NULL;
    TRY(remote_list(cli, &all, "/v1/acl/tokens"));
    if (cli_switch(cli, "json"))
        return print_json(all);
    Table table = {0};
    table_add(&table, "Name", "Type", "Global", "Accessor ID", "Expiry Time");
    JSON_EACH (token, all)
        table_add(&table, get_text(token, "Name"), get_text(token, "Type"), true_or_false(get_bool(token, "Global")),
                  get_text(token, "AccessorID"), TIME(get_time(token, "ExpirationTime")));
    table_print(&table, "No tokens");
    return NULL;
}

static Error *token_delete(Cli *cli)
{
    TRY(remote_delete(cli, NULL, "/v1/acl/token/%s", cli_argument(cli, 0)));
    say("Token %s is deleted.", cli_argument(cli, 0));
    return NULL;
}

#define TOKEN_FLAGS                                                                                                    \
    TEXT("name", "NAME", "What to call the token."),                                                                   \
        TEXT("type", "TYPE", "client, or management for one that may do everything."),                                 \
        TEXT("policy", "POLICY", "A policy that it has. It may be repeated."),                                         \
        TEXT("role-id", "ID", "A role that it has. It may be repeated."),                                              \
        TEXT("role-name", "NAME", "The same, by name."), JSON_FLAG

const Command acl_token_commands[] = {
    {"acl bootstrap", "[FILE]", "Make the first management token",
     "It works once. The file (- for standard input) may hold a UUID to use as the secret.", FLAGS(JSON_FLAG),
     .run = bootstrap},
    {"acl token create", NULL, "Make a token",
     "Its secret is not stored. It is shown now, and later only to the token that made it.",
     FLAGS(TOKEN_FLAGS, TEXT("ttl", "DURATION", "Let it expire after this long, such as 8h."),
           SWITCH("global", "Mark it as global, which with one region changes nothing.")),
     .run = token_write},
    {"acl token update", "ACCESSOR", "Change a token", "Policies or roles that are given replace those that it has.",
     FLAGS(TOKEN_FLAGS), .run = token_write},
    {"acl token list", NULL, "List tokens", NULL, FLAGS(JSON_FLAG, LIST_FLAGS), .run = token_list},
    {"acl token info", "ACCESSOR", "Show a token", NULL, FLAGS(JSON_FLAG), .run = token_info},
    {"acl token self", NULL, "Show the token in use", NULL, FLAGS(JSON_FLAG), .run = token_info},
    {"acl token delete", "ACCESSOR", "Revoke a token", .run = token_delete},
    {0},
};
