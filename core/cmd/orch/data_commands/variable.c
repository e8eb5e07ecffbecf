/* The commands about variables. */
#include <stdio.h>
#include <unistd.h>

#include "cmd/orch/cli/job_file.h"
#include "cmd/orch/job_commands/show.h"

/* A variable as a file gives it. */
typedef struct {
    Record record;
    char *path, *namespace_name;
    StringMap items;
    int64_t modify_index;
} VariableFile;

/* clang-format off */
static const Type variable_file_type = TYPE(VariableFile,
    FIELD(VariableFile, path, STRING, 0, "Path", .file = "path"),
    FIELD(VariableFile, namespace_name, STRING, 0, "Namespace", .file = "namespace"),
    FIELD(VariableFile, items, STRING_MAP, 0, "Items", .file = "items"),
    FIELD(VariableFile, modify_index, INT, 0, "ModifyIndex", .file = "modify_index"),
    COMPUTED("CreateIndex", NULL), COMPUTED("CreateTime", NULL), COMPUTED("ModifyTime", NULL));
/* clang-format on */

/* One of `choices`: what -out says, else `on_terminal` for people and JSON for programs. */
static Error *output_form(const Cli *cli, const char *choices, const char *on_terminal, const char **form)
{
    AUTO_STRINGS Strings names = strings_split(choices, ',');
    bool has_template = cli_text(cli, "template") != NULL;
    *form = text_or(cli_text(cli, "out"), has_template                                        ? "go-template"
                                          : cli_switch(cli, "json") || !isatty(STDOUT_FILENO) ? "json"
                                                                                              : on_terminal);
    if (has_template != text_equal(*form, "go-template"))
        return cli_misuse(cli, "-out go-template and -template go together");
    if (has_template)
        *form = "json";
    return strings_contain(&names, *form) ? NULL : cli_misuse(cli, "-out is one of %s, not \"%s\"", choices, *form);
}

static void add_hcl_string(Buf *out, const char *text)
{
    buf_add_char(out, '"');
    for (const char *at = text; *at; at++) {
        if (*at == '\n')
            buf_add_text(out, "\\n");
        else if ((unsigned char)*at < ' ' || *at == 0x7f || (strchr("$%", *at) && at[1] == '{'))
            buf_printf(out, "\\u%04x", *at);
        else
            buf_printf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
    buf_add_char(out, '"');
}

/* As `var put` reads it. */
static void print_as_hcl(const json_t *variable)
{
    AUTO_BUF Buf out = {0};
    buf_printf(&out, "namespace    = \"%s\"\npath         = \"%s\"\nmodify_index = %s\n\nitems = {\n",
               get_text(variable, "Namespace"), get_text(variable, "Path"), NUM(get_int(variable, "ModifyIndex")));
    json_t *items = json_object_get(variable, "Items");
    for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at)) {
        buf_add_text(&out, "  ");
        add_hcl_string(&out, json_object_iter_key(at));
        buf_add_text(&out, " = ");
        add_hcl_string(&out, text_or_empty(json_string_value(json_object_iter_value(at))));
        buf_add_char(&out, '\n');
    }
    buf_add_char(&out, '}');
    print_document(buf_text(&out));
}

static Error *show_variable(const json_t *variable, const char *form)
{
    if (text_equal(form, "json"))
        return print_json(variable);
    if (text_equal(form, "hcl"))
        print_as_hcl(variable);
    if (!text_equal(form, "table"))
        return NULL;
    Table table = {0};
    table_add(&table, "Namespace", get_text(variable, "Namespace"));
    table_add(&table, "Path", get_text(variable, "Path"));
    table_add(&table, "Create Time", TIME(get_int(variable, "CreateTime")));
    table_add(&table, "Modify Time", TIME(get_int(variable, "ModifyTime")));
    table_add(&table, "Check Index", NUM(get_int(variable, "ModifyIndex")));
    table_print_pairs(&table);
    print_members("Items", get(variable, "Items"));
    return NULL;
}

/* The agent's words are JSON here, and hold the variable's secrets. */
static Error *explain_conflict(Error *error, const char *path, int64_t index, const char *advice)
{
    if (!error || error->code != ERROR_CONFLICT)
        return error;
    AUTO_JSON json_t *present = json_loads(error->message, 0, NULL);
    if (!present)
        return error;
    error_free(error);
    if (get(present, "Lock"))
        return error_new(ERROR_CONFLICT, "variable \"%s\" is locked, so only the holder of the lock can change it",
                         path);
    if (!get_int(present, "ModifyIndex"))
        return error_new(ERROR_CONFLICT, "variable \"%s\" does not exist, so its index is not %s", path, NUM(index));
    return error_new(ERROR_CONFLICT, "variable \"%s\" exists with index %s, not %s; nothing was changed. %s", path,
                     NUM(get_int(present, "ModifyIndex")), NUM(index), advice);
}

static bool names_a_file(const char *word)
{
    return word && (word[0] == '@' || text_equal(word, "-"));
}

static Error *add_item(const Cli *cli, const char *pair, StringMap *items)
{
    AUTO_STRING_MAP StringMap one = {0};
    TRY(cli_add_pair(cli, pair, &one));
    const char *key = one.items[0].key, *value = one.items[0].value;
    AUTO_BUF Buf content = {0};
    if (names_a_file(value)) {
        TRY(cli_read_input(value + (value[0] == '@'), &content));
        value = buf_text(&content);
        if (strlen(value) != content.size)
            return error_new(ERROR_INVALID, "the value of \"%s\" holds a NUL byte, and an item is text", key);
    } else if (text_after(value, "\\@")) {
        value++;
    }
    string_map_set(items, key, value);
    return NULL;
}

static Error *read_variable(const Cli *cli, VariableFile **variable)
{
    const char *format = text_or(cli_text(cli, "in"), "hcl");
    if (!text_equal(format, "hcl") && !text_equal(format, "json"))
        return cli_misuse(cli, "-in is hcl or json, not \"%s\"", format);
    size_t at = 0;
    const char *path = names_a_file(cli_argument(cli, 0)) ? NULL : cli_argument(cli, at++);
    const char *file = cli_argument(cli, at);
    if (names_a_file(file)) {
        TRY(spec_file_read(file + (file[0] == '@'), &variable_file_type, NULL, variable));
        at++;
    } else {
        *variable = record_new(&variable_file_type);
    }
    if (path)
        text_set(&(*variable)->path, path);
    for (; at < cli->arguments.count; at++)
        TRY(add_item(cli, cli_argument(cli, at), &(*variable)->items));
    return text_is_empty((*variable)->path) ? cli_misuse(cli, "the variable has no path") : NULL;
}

static Error *variable_put(Cli *cli)
{
    const char *form;
    TRY(output_form(cli, "json,hcl,table,none", "none", &form));
    bool force = cli_switch(cli, "force");
    if (force && cli_text(cli, "check-index"))
        return cli_misuse(cli, "give -force or -check-index, not both");
    AUTO_RECORD VariableFile *variable = NULL;
    TRY(read_variable(cli, &variable));
    if (!cli->namespace_name)
        cli->namespace_name = xstrdup(variable->namespace_name);

    AUTO_JSON json_t *answer = NULL;
    int64_t index = cli_number(cli, "check-index", variable->modify_index);
    json_t *body = BODY("{ss so}", "Path", variable->path, "Items", json_of_map(&variable->items));
    TRY(explain_conflict(remote_put(cli, body, &answer, "/v1/var/%s?cas=%s", variable->path, force ? "" : NUM(index)),
                         variable->path, index, "To replace it, give that index as -check-index, or -force."));
    if (!cli_text(cli, "out") && text_equal(form, "none"))
        say("Variable \"%s\" is stored, with index %s.", variable->path, NUM(get_int(answer, "ModifyIndex")));
    return show_variable(answer, form);
}

static Error *variable_get(Cli *cli)
{
    const char *form, *path = cli_argument(cli, 0), *item = cli_text(cli, "item");
    TRY(output_form(cli, "json,hcl,table,none", "table", &form));
    AUTO_JSON json_t *variable = NULL;
    TRY(remote_get(cli, &variable, "/v1/var/%s", path));
    if (!item)
        return show_variable(variable, form);
    const char *value = json_string_value(json_object_get(get(variable, "Items"), item));
    if (!value)
        return error_new(ERROR_NOT_FOUND, "variable \"%s\" has no item \"%s\"", path, item);
    if (isatty(STDOUT_FILENO))
        print_lines(value);
    else
        fputs(value, stdout);
    return NULL;
}

static Error *variable_list(Cli *cli)
{
    const char *form;
    TRY(output_form(cli, "json,table,terse", "table", &form));
    AUTO_JSON json_t *variables = NULL;
    TRY(remote_list(cli, &variables, "/v1/vars?prefix=%s", cli_argument(cli, 0)));
    if (text_equal(form, "json"))
        return print_json(variables);
    if (text_equal(form, "terse")) {
        JSON_EACH (variable, variables)
            say("%s", get_text(variable, "Path"));
        return NULL;
    }
    Table table = {0};
    table_add(&table, "Namespace", "Path", "Last Updated");
    JSON_EACH (variable, variables)
        table_add(&table, get_text(variable, "Namespace"), get_text(variable, "Path"),
                  TIME(get_int(variable, "ModifyTime")));
    table_print(&table, "No variables");
    return NULL;
}

static Error *variable_purge(Cli *cli)
{
    const char *path = cli_argument(cli, 0);
    TRY(explain_conflict(remote_delete(cli, NULL, "/v1/var/%s?cas=%s", path, cli_text(cli, "check-index")), path,
                         cli_number(cli, "check-index", 0), "To purge it, give that index, or none."));
    say("Variable \"%s\" is purged.", path);
    return NULL;
}

static Error *variable_init(Cli *cli)
{
    static const char hcl[] = "# Store it with: orch var put @FILE\n"
                              "# The tasks of the job \"example\" can read this path.\n"
                              "path = \"nomad/jobs/example\"\n\nitems {\n  greeting = \"Hello\"\n}\n";
    static const char json[] = "{\n  \"Path\": \"nomad/jobs/example\",\n  \"Items\": {\"greeting\": \"Hello\"}\n}\n";
    const char *form;
    TRY(cli_example_form(cli, &form));
    AUTO_FREE char *path = cli_argument(cli, 0) ? xstrdup(cli_argument(cli, 0)) : xasprintf("spec.nv.%s", form);
    const char *text = text_equal(form, "hcl") ? hcl : json;
    TRY(cli_write_example(path, text, 0600));
    if (!cli_switch(cli, "quiet"))
        say("An example variable is written to %s. Store it with: orch var put @%s", path, path);
    return NULL;
}

#define VARIABLE_JSON_FLAGS                                                                                            \
    SWITCH("json", "Print JSON."), TEXT("template", "TEMPLATE", "Print that JSON through this Go template.")
#define CHECK_FLAG NUMBER("check-index", "INDEX", "Act only if the variable's modify index is still this.")

const Command variable_commands[] = {
    {"var put", "PATH [KEY=VALUE...]", "Store a variable",
     "A value of @FILE is read from that file, and - from standard input; write \\@ for a value that starts with @. "
     "Before the pairs, or in place of PATH, @FILE or - gives a whole variable, with path, namespace and an items "
     "block.\n\nA variable that exists is replaced only with -force or the right -check-index.",
     FLAGS(SWITCH("force", "Replace the variable, whatever it holds."), CHECK_FLAG,
           TEXT("in", "FORM", "The form of a whole variable: hcl or json."),
           TEXT("out", "FORM",
                "Print what was stored as json, hcl, table, go-template or none. Into a pipe, the default is json."),
           VARIABLE_JSON_FLAGS),
     .run = variable_put},
    {"var get", "PATH", "Print a variable", NULL,
     FLAGS(TEXT("item", "KEY", "Print only this item's value."),
           TEXT("out", "FORM",
                "json, hcl, table, go-template or none. The default is table on a terminal, and otherwise json."),
           VARIABLE_JSON_FLAGS),
     .run = variable_get},
    {"var list", "[PREFIX]", "List variables", NULL,
     FLAGS(TEXT("out", "FORM",
                "json, table, go-template or terse. The default is table on a terminal, and otherwise json."),
           VARIABLE_JSON_FLAGS, LIST_FLAGS),
     .run = variable_list},
    {"var purge", "PATH", "Delete a variable", NULL, FLAGS(CHECK_FLAG), .run = variable_purge},
    {"var init", "[FILE]", "Write an example variable file",
     "The file is spec.nv.hcl or spec.nv.json, unless named. It is never overwritten.",
     FLAGS(TEXT("out", "FORM", "hcl or json."), SWITCH("quiet", "Print nothing.")), .run = variable_init,
     .offline = true},
    {0},
};
