/* What a command is, and what it is given. Each file of commands has one table, which table.c lists. */
#pragma once

#include <sys/types.h>

#include "base/data/string_map.h"
#include "base/data/text.h"
#include "net/http/client.h"

typedef enum {
    FLAG_SWITCH, /* -name, or -name=true and -name=false */
    FLAG_TEXT,   /* -name VALUE or -name=VALUE; it may be repeated */
    FLAG_NUMBER,
} FlagKind;

typedef struct {
    const char *name;
    FlagKind kind;
    const char *placeholder; /* for help: "FILE" */
    const char *help;        /* whole sentences; help wraps them */
} Flag;

/* clang-format off */
#define SWITCH(name, help)              {name, FLAG_SWITCH, NULL, help}
#define TEXT(name, placeholder, help)   {name, FLAG_TEXT, placeholder, help}
#define NUMBER(name, placeholder, help) {name, FLAG_NUMBER, placeholder, help}
#define FLAGS(...)                      (const Flag[]){__VA_ARGS__, {0}}
/* clang-format on */

#define TEMPLATE_FLAG TEXT("t", "TEMPLATE", "Print what -json would, through this Go template.")
/* For a command that then ends with print_json. */
#define JSON_FLAG SWITCH("json", "Print JSON."), TEMPLATE_FLAG
#define VERBOSE_FLAG SWITCH("verbose", "Show whole ids, and more detail.")
#define SPEC_JSON_FLAG SWITCH("json", "The file is the API's JSON. That is also seen from its content.")
#define DETACH_FLAG SWITCH("detach", "Print the evaluation's id and return, without following it.")

typedef struct Cli Cli;

typedef struct {
    const char *name;    /* "job run". A row with no `run` is a group of commands, such as "job". */
    const char *usage;   /* "JOB [GROUP] COUNT", "PATH [KEY=VALUE...]": it also sets how many arguments are allowed */
    const char *summary; /* one short line, with no full stop */
    const char *details; /* paragraphs, which help wraps; may be NULL */
    const Flag *flags;   /* may be NULL */
    Error *(*run)(Cli *cli);
    int error_status; /* what to exit with after an error, if not 1 */
    bool offline;     /* it never asks an agent, so it has no -address and the like */
    bool flags_first; /* all after the first argument is an argument, even with a dash */
} Command;

struct Cli {
    const Command *command;
    Strings arguments;
    int status; /* to exit with, unless there is an error */

    /* From flags, else from the environment. */
    char *address;
    char *namespace_name; /* NULL if none was named; finding a job or an allocation sets it to theirs */
    char *region;         /* NULL if none was named */

    /* By variable, such as "CACERT": see machine_settings.h. With `is_pinned`, flags and the environment do not count.
     */
    StringMap settings;
    bool is_pinned;

    VEC(StringPair) flags;
    HttpClient *http;
    int64_t timeout_ms; /* for each request; 0 for none */
    bool is_following;  /* it has made a blocking query, so its reads outlast an election */
};

/* NULL past the last. */
const char *cli_argument(const Cli *cli, size_t nth);
/* The last value given, or NULL. A switch has "true" or "false". */
const char *cli_text(const Cli *cli, const char *flag);
bool cli_switch(const Cli *cli, const char *flag);
/* As if the flag had been given last. */
void cli_set(Cli *cli, const char *flag, const char *value);
int64_t cli_number(const Cli *cli, const char *flag, int64_t otherwise);
/* Every value given, in order. The caller frees the list. */
Strings cli_texts(const Cli *cli, const char *flag);
/* ORCH_NAME, else NOMAD_NAME, else NULL. */
const char *cli_environment(const char *name);
/* The flag's value, else that of the variable as above. */
const char *cli_setting(const Cli *cli, const char *flag, const char *variable);

/* An error that points to the command's help. */
MUST_USE Error *cli_misuse(const Cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);
/* Splits "KEY=VALUE" into the map. */
MUST_USE Error *cli_add_pair(const Cli *cli, const char *pair, StringMap *map);
/* The same for every value of a flag. */
MUST_USE Error *cli_add_pairs(const Cli *cli, const char *flag, StringMap *map);
/* Reads a file, or standard input for "-". */
MUST_USE Error *cli_read_input(const char *path, Buf *out);
MUST_USE Error *cli_read_large_input(const char *path, size_t limit, Buf *out);
/* Writes a new file, and never over one that exists. */
MUST_USE Error *cli_write_example(const char *path, const char *text, mode_t mode);
/* What -out asks an example to be in: "hcl" or "json". */
MUST_USE Error *cli_example_form(const Cli *cli, const char **form);

/* The flags of every command, and of every one that is not offline. */
extern const Flag common_flags[], connection_flags[];
