/* The commands about the root keys. */
#include "base/data/units.h"
#include "base/os/clock.h"
#include "cmd/orch/cli/find.h"
#include "cmd/orch/cli/print.h"

static void print_keys(const Cli *cli, const json_t *keys)
{
    Table table = {0};
    table_add(&table, "Key", "State", "Create Time", "Publish Time");
    JSON_EACH (key, keys)
        table_add(&table, SHORT(cli, get_text(key, "KeyID")), get_text(key, "State"), TIME(get_int(key, "CreateTime")),
                  TIME(get_int(key, "PublishTime")));
    table_print(&table, "No keys");
}

static Error *list(Cli *cli)
{
    AUTO_JSON json_t *keys = NULL;
    TRY(remote_get(cli, &keys, "/v1/operator/keyring/keys"));
    if (cli_switch(cli, "json"))
        return print_json(keys);
    print_keys(cli, keys);
    return NULL;
}

static Error *rotate(Cli *cli)
{
    const char *delay = cli_text(cli, "prepublish");
    int64_t delay_ns = 0;
    if (!delay == !cli_switch(cli, "now"))
        return cli_misuse(cli, "give either -now or -prepublish");
    if (delay)
        TRY_WRAP(duration_parse(delay, &delay_ns), "-prepublish");
    AUTO_JSON json_t *answer = NULL;
    TRY(remote_put(cli, NULL, &answer, "/v1/operator/keyring/rotate?full=%s&publish_time=%s",
                   if_set(cli_switch(cli, "full")), delay ? NUM(saturating_add(clock_unix_ns(), delay_ns)) : ""));
    AUTO_JSON json_t *keys = BODY("[O]", get(answer, "Key"));
    print_keys(cli, keys);
    return NULL;
}

static Error *remove_key(Cli *cli)
{
    AUTO_JSON json_t *keys = NULL;
    TRY(remote_get(cli, &keys, "/v1/operator/keyring/keys"));
    const char *prefix = cli_argument(cli, 0), *id = NULL;
    JSON_EACH (key, keys) {
        if (!text_after(get_text(key, "KeyID"), prefix))
            continue;
        if (id)
            return error_new(ERROR_INVALID, "more than one key's id starts with \"%s\"", prefix);
        id = get_text(key, "KeyID");
    }
    if (!id)
        return error_new(ERROR_NOT_FOUND, "no key's id starts with \"%s\"", prefix);
    TRY(remote_delete(cli, NULL, "/v1/operator/keyring/key/%s?force=%s", id, if_set(cli_switch(cli, "force"))));
    say("Key %s is removed.", id);
    return NULL;
}

const Command keyring_commands[] = {
    {"operator root keyring list", "", "List the keys that encrypt variables and sign identities", NULL,
     FLAGS(VERBOSE_FLAG, JSON_FLAG), .run = list},
    {"operator root keyring rotate", "", "Add a key, to be used in place of the active one",
     "Once it is active, the servers encrypt every variable anew with it.",
     FLAGS(SWITCH("now", "Use it at once."),
           TEXT("prepublish", "DURATION",
                "Publish it now, and use it after this time, so that others can learn it first."),
           SWITCH("full", "Changes nothing: the variables are always encrypted anew."), VERBOSE_FLAG),
     .run = rotate},
    {"operator root keyring remove", "KEY", "Delete a key that is no longer active", NULL,
     FLAGS(SWITCH("force", "Even if running tasks may hold identities that it signed.")), .run = remove_key},
    {0},
};
