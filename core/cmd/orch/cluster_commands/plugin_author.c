/* The commands for those who write plugins: new and check. */
#include <errno.h>
#include <sys/stat.h>

#include "base/os/file.h"
#include "cmd/orch/cli/print.h"
#include "plugin/check/conformance.h"
#include "plugin/host/interface.h"

#define TEMPLATES "share/orch/templates"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"

enum {
    DEFAULT_TIMEOUT_SECONDS = 30,
};

typedef struct {
    int64_t counts[RULE_SKIPPED + 1];
    bool isolated;
} Tally;

/* Copies a template, with "starter" replaced by the plugin's name and "@PREFIX@" by where orch is installed. */
static Error *instantiate(const char *template, const char *name, const char *path)
{
    AUTO_FREE char *prefix = NULL, *folder = NULL;
    TRY(installation_path("", &prefix));
    TRY(installation_path(TEMPLATES, &folder));
    AUTO_FREE char *source = xasprintf("%s/%s", folder, template);
    AUTO_BUF Buf text = {0}, out = {0};
    TRY(file_read(source, MEBIBYTE, &text));
    for (const char *at = buf_text(&text), *rest; *at; at = rest) {
        if ((rest = text_after(at, "starter")))
            buf_add_text(&out, name);
        else if ((rest = text_after(at, "@PREFIX@")))
            buf_add_text(&out, prefix);
        else
            buf_add(&out, (rest = at + 1) - 1, 1);
    }
    return file_replace(path, out.data, out.size, 0644, WRITE_ATOMIC);
}

static Error *plugin_new(Cli *cli)
{
    const char *kind = cli_argument(cli, 0), *name = cli_argument(cli, 1);
    const Interface *interface = interface_find(kind);
    if (!interface) {
        AUTO_FREE char *choices = interface_choices(false);
        return cli_misuse(cli, "the kind must be %s, not \"%s\"", choices, kind);
    }
    if (*name < 'a' || *name > 'z' || name[strspn(name, NAME_CHARACTERS)])
        return cli_misuse(cli, "a name starts with a small letter, and has only those, digits, - and _; not \"%s\"",
                          name);
    static const char *const reserved[] = {"all", "clean", "help", "install", "package", "test"};
    for (size_t at = 0; at < COUNT_OF(reserved); at++)
        if (text_equal(name, reserved[at]))
            return cli_misuse(cli, "CMake keeps the name \"%s\" for itself; give another", name);
    if (mkdir(name, 0777) != 0)
        return errno == EEXIST ? error_new(ERROR_CONFLICT, "%s already exists; give another name", name)
                               : error_system(errno, "cannot make the folder %s", name);
    AUTO_FREE char *template = xasprintf("%s.c", kind), *source = xasprintf("%s/%s.c", name, name),
                   *lists = xasprintf("%s/CMakeLists.txt", name);
    Error *error = instantiate(template, name, source);
    if (!error)
        error = instantiate("project.cmake", name, lists);
    if (error) {
        error_free(path_remove(name));
        return error;
    }
    say("A working %s plugin is written to %s. Build and check it with:", kind, source);
    say("    cmake -S %s -B %s/build && cmake --build %s/build", name, name, name);
    say("    orch plugin check %s/build/%s.so%s%s", name, name, interface->check_flags ? " " : "",
        text_or_empty(interface->check_flags));
    return NULL;
}

/* An object, or @FILE. Leaves `value` NULL if the flag is absent. */
static Error *read_object(const Cli *cli, const char *flag, Value **value)
{
    const char *given = cli_text(cli, flag);
    if (!given)
        return NULL;
    AUTO_BUF Buf text = {0};
    if (text_after(given, "@"))
        TRY(cli_read_input(given + 1, &text));
    else
        buf_add_text(&text, given);
    AUTO_JSON json_t *json = NULL;
    TRY_WRAP(json_parse(buf_text(&text), text.size, &json), "-%s", flag);
    return json_is_object(json) ? value_from_json(json, value) : cli_misuse(cli, "-%s must be a JSON object", flag);
}

static void print_rule(void *context, bool isolated, const char *rule, RuleOutcome outcome, const char *reason)
{
    static const char *const words[] = {[RULE_KEPT] = "ok  ", [RULE_BROKEN] = "FAIL", [RULE_SKIPPED] = "skip"};
    Tally *tally = context;
    if (isolated && !tally->isolated)
        heading("In a helper process");
    tally->isolated = isolated;
    tally->counts[outcome]++;
    say("%s  %s%s%s", words[outcome], rule, reason ? ": " : "", text_or_empty(reason));
}

static Error *plugin_check(Cli *cli)
{
    AUTO_VALUE Value *settings = NULL, *node = NULL, *inputs = value_new(VALUE_MAP);
    AUTO_FREE char *shim_path = NULL, *helper_path = NULL;
    TRY(read_object(cli, "settings", &settings));
    TRY(read_object(cli, "client", &node));
    static const char *const input_flags[] = {"task", "exiting", "sample"};
    for (size_t i = 0; i < COUNT_OF(input_flags); i++) {
        Value *input = NULL;
        TRY(read_object(cli, input_flags[i], &input));
        if (input)
            value_set(inputs, input_flags[i], input);
    }
    TRY(installation_path("libexec/orch/orch-shim", &shim_path));
    TRY(installation_path("libexec/orch/orch-plugin-host", &helper_path));
    Conformance conformance = {
        .path = cli_argument(cli, 0),
        .options = {.shim_path = shim_path, .helper_path = helper_path, .node_settings = node},
        .settings = settings,
        .inputs = inputs,
        .exiting_status = cli_number(cli, "exit-code", 0),
        .timeout_ns = DEFAULT_TIMEOUT_SECONDS * SECOND,
    };
    if (cli_text(cli, "timeout"))
        TRY_WRAP(duration_parse(cli_text(cli, "timeout"), &conformance.timeout_ns), "-timeout");
    if (conformance.timeout_ns <= 0)
        return cli_misuse(cli, "-timeout must be more than 0");

    Tally tally = {0};
    say("In the agent's process");
    TRY(conformance_run(&conformance, print_rule, &tally));
    heading("%s kept, %s broken, %s skipped.", NUM(tally.counts[RULE_KEPT]), NUM(tally.counts[RULE_BROKEN]),
            NUM(tally.counts[RULE_SKIPPED]));
    cli->status = tally.counts[RULE_BROKEN] > 0;
    return NULL;
}

const Command plugin_author_commands[] = {
    {"plugin new", "KIND NAME", "Write a plugin to start from",
     "KIND is an interface, such as driver, fingerprint or quota. It makes the folder NAME, with a plugin that works "
     "and builds with CMake.",
     .run = plugin_new, .offline = true},
    {"plugin check", "FILE", "Try a plugin against the rules of the SDK",
     "It loads FILE, both in its own process and isolated, and prints a line for each rule. Most rules for a driver "
     "run a real task on this machine. The exit status is 1 if a rule is broken. Each JSON may also be @FILE.",
     FLAGS(TEXT("settings", "JSON", "The plugin's settings."),
           TEXT("client", "JSON", "The node's settings that it reads, such as network_interface."),
           TEXT("task", "JSON", "For a driver: the config of a task that runs until it gets SIGTERM."),
           TEXT("exiting", "JSON", "For a driver: the config of a task that exits by itself."),
           NUMBER("exit-code", "CODE", "The exit code of that task. The default is 0."),
           TEXT("sample", "JSON", "For another interface: an input that the plugin accepts."),
           TEXT("timeout", "DURATION", "How long each rule may take. The default is 30s.")),
     .run = plugin_check, .offline = true},
    {0},
};
