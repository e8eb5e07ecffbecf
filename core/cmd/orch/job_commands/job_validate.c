/* The commands that work on job files alone: init and validate. */
#include "api/acl/rights.h"
#include "base/data/hash.h"
#include "client/node/plugins.h"
#include "cmd/orch/cli/job_file.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/cli/remote.h"
#include "lang/hcl/syntax.h"
#include "lang/template/template.h"
#include "plugin/host/schema.h"

enum {
    AGENT_TIMEOUT_MS = 20000, /* longer than the admission plugins may take */
};

static const char short_example[] = "job \"example\" {\n"
                                    "  group \"clock\" {\n"
                                    "    task \"tick\" {\n"
                                    "      driver = \"raw_exec\"\n"
                                    "\n"
                                    "      config {\n"
                                    "        command = \"/bin/sh\"\n"
                                    "        args    = [\"-c\", \"while date; do sleep 5; done\"]\n"
                                    "      }\n"
                                    "\n"
                                    "      resources {\n"
                                    "        cpu    = 50\n"
                                    "        memory = 32\n"
                                    "      }\n"
                                    "    }\n"
                                    "  }\n"
                                    "}\n";

static const char long_example[] =
    "# Start an agent with `orch agent -dev`. Then:\n"
    "#\n"
    "#   orch job run -var greeting=Hi example.nomad.hcl\n"
    "#   orch alloc logs -job example\n"
    "#   orch job stop example\n"
    "\n"
    "variable \"greeting\" {\n"
    "  type    = string\n"
    "  default = \"Hello\"\n"
    "}\n"
    "\n"
    "job \"example\" {\n"
    "  # A service is kept running, and a batch job runs to its end. A system or\n"
    "  # sysbatch job does the same, once on every node.\n"
    "  type = \"service\"\n"
    "\n"
    "  # Only nodes that pass every constraint are used. `orch node status -verbose`\n"
    "  # lists a node's attributes.\n"
    "  constraint {\n"
    "    attribute = \"${attr.kernel.name}\"\n"
    "    value     = \"linux\"\n"
    "  }\n"
    "\n"
    "  # The tasks of a group run together on one node. Each copy is an allocation.\n"
    "  group \"clock\" {\n"
    "    count = 1\n"
    "\n"
    "    # A free port, which the tasks find in NOMAD_PORT_http. Add `static = 8080`\n"
    "    # for a fixed one.\n"
    "    network {\n"
    "      port \"http\" {}\n"
    "    }\n"
    "\n"
    "    # A task that fails is restarted in place this often. After that, the\n"
    "    # allocation fails and is replaced.\n"
    "    restart {\n"
    "      attempts = 2\n"
    "      interval = \"30m\"\n"
    "      delay    = \"15s\"\n"
    "      mode     = \"fail\"\n"
    "    }\n"
    "\n"
    "    task \"tick\" {\n"
    "      # raw_exec runs a command with no isolation, so it is off unless the agent\n"
    "      # has -dev or enables it. `orch plugin list` shows the other drivers.\n"
    "      driver = \"raw_exec\"\n"
    "\n"
    "      config {\n"
    "        command = \"/bin/sh\"\n"
    "        args    = [\"-c\", \"while echo \\\"$MESSAGE, $(date)\\\"; do sleep 5; done\"]\n"
    "      }\n"
    "\n"
    "      # ${var.x} is filled in when the file is read, and ${NOMAD_x} on the node.\n"
    "      env {\n"
    "        MESSAGE = \"${var.greeting} from port ${NOMAD_PORT_http}\"\n"
    "      }\n"
    "\n"
    "      resources {\n"
    "        cpu    = 50 # MHz\n"
    "        memory = 32 # MiB\n"
    "      }\n"
    "    }\n"
    "  }\n"
    "}\n";

#define TEMPLATES "nomad/job-templates/"

static Error *list_templates(Cli *cli)
{
    AUTO_JSON json_t *variables = NULL;
    TRY(remote_get(cli, &variables, "/v1/vars?prefix=%s", TEMPLATES));
    JSON_EACH (variable, variables)
        say("%s", text_or_empty(text_after(get_text(variable, "Path"), TEMPLATES)));
    return NULL;
}

static Error *job_init(Cli *cli)
{
    if (cli_switch(cli, "list-templates"))
        return list_templates(cli);
    const char *path = text_or(cli_argument(cli, 0), "example.nomad.hcl"), *name = cli_text(cli, "template");
    const char *text = cli_switch(cli, "short") ? short_example : long_example;
    AUTO_JSON json_t *variable = NULL;
    if (name) {
        TRY(remote_get(cli, &variable, "/v1/var/" TEMPLATES "%s", name));
        if (!*(text = get_text(variable, "Items.template")))
            return error_new(ERROR_NOT_FOUND, "the variable " TEMPLATES "%s has no item \"template\"", name);
    }
    TRY(cli_write_example(path, text, 0666));
    say("An example job is written to %s. Run it with: orch job run %s", path, path);
    return NULL;
}

/* These two take the agent's answer, which is NULL if there was none. */
static void warn_of_drivers(const char *name, const PluginRegistry *bundled, const Job *job, const json_t *answer)
{
    AUTO_HASH Hash excused = {0};
    JSON_EACH (driver, get(answer, "DriversOnNodes"))
        hash_put_text(&excused, get_text(driver, ""), driver);
    VEC_EACH (group, &job->groups)
        VEC_EACH (task, &group->tasks) {
            if (plugin_registry_find(bundled, task->driver) || hash_put_text(&excused, task->driver, task))
                continue;
            AUTO_FREE char *warning = xasprintf(
                "%s: group \"%s\", task \"%s\": the driver \"%s\" is not bundled, and %s. The task waits until "
                "a node has a plugin for it",
                name, group->name, task->name, task->driver,
                get(answer, "DriversOnNodes") ? "no node has it" : "no agent said that a node has it");
            print_warning(warning);
        }
}

static void warn_of_variables(const char *name, const Job *job, const json_t *answer)
{
    AUTO_STRINGS Strings warnings = {0};
    JSON_EACH (warning, get(answer, "VariableWarnings"))
        strings_add(&warnings, get_text(warning, ""));
    AUTO_VARIABLE_READS VariableReads reads = {0};
    if (!get(answer, "VariableWarnings"))
        job_find_variable_reads(job, &reads);
    VEC_EACH (read, &reads) {
        Alloc alloc = {.job = (Job *)job, .group = (int64_t)read.group};
        Rights rights = {.alloc = &alloc, .task = read.task, .shared_variables = &(Strings){0}};
        if (!rights_allow(&rights, REALM_VARIABLES, text_or(read.namespace_name, job->namespace_name), read.path,
                          "read"))
            vec_push(&warnings, variable_read_warning(job, &read));
    }
    VEC_EACH (warning, &warnings) {
        AUTO_FREE char *line = xasprintf("%s: %s", name, warning);
        print_warning(line);
    }
}

/* A job beyond the usual limits is valid if the cluster has raised them, which only an agent can say. Likewise, only
 * the nodes have the schema of a driver that is not bundled, and only the leader has the admission plugins and the
 * policies. An agent that does not answer is not asked about the next file. */
static Error *ask_agent(Cli *cli, const char *name, const PluginRegistry *drivers, const Job *job, bool *has_agent)
{
    AUTO_RECORD Job *canonical = record_copy(job);
    if (cli->namespace_name && !text_equal(cli->namespace_name, "*"))
        text_set(&canonical->namespace_name, cli->namespace_name);
    job_canonicalize(canonical);
    AUTO_ERROR Error *beyond = job_validate(canonical, &job_default_limits, NULL);
    bool is_foreign = false;
    VEC_EACH (group, &canonical->groups)
        VEC_EACH (task, &group->tasks)
            is_foreign |= !plugin_registry_find(drivers, task->driver);
    AUTO_JSON json_t *answer = NULL;
    AUTO_ERROR Error *silent =
        *has_agent ? remote_put(cli, BODY("{so}", "Job", json_of_record(job)), &answer, "/v1/validate/job") : NULL;
    if (silent)
        *has_agent = silent->code != ERROR_UNAVAILABLE && silent->code != ERROR_TIMEOUT;
    warn_of_drivers(name, drivers, canonical, answer);
    warn_of_variables(name, canonical, answer);
    if (!answer)
        return TAKE(beyond);
    print_warning(get_text(answer, "AdmissionWarnings"));
    const char *refusal = get_text(answer, beyond || is_foreign ? "Error" : "AdmissionError");
    return *refusal ? error_new(ERROR_INVALID, "%s", refusal) : NULL;
}

static void add_problem(StringMap *problems, const char *key, const Value *schema, const Value *given)
{
    AUTO_VALUE Value *input = value_new(VALUE_MAP);
    if (given)
        value_set(input, key, value_copy(given));
    AUTO_ERROR Error *error = schema_check(schema, input);
    if (error)
        string_map_set(problems, key, error->message);
}

/* By the schema of this machine's driver of that name, one key at a time so that every mistake shows. */
static void check_config(void *registry, const Task *task, StringMap *problems)
{
    const Plugin *driver = plugin_registry_find(registry, text_or_empty(task->driver));
    if (!driver || !driver->task_schema)
        return;
    if (value_kind(task->config) == VALUE_MAP)
        VEC_EACH (member, &task->config->map)
            if (problems->count < HCL_MAX_PROBLEMS && !value_get(driver->task_schema, member.key) &&
                !text_equal(member.key, "dynamic"))
                add_problem(problems, member.key, driver->task_schema, member.value);
    VEC_EACH (field, &driver->task_schema->map) {
        const Value *given = value_get(task->config, field.key);
        AUTO_VALUE Value *schema = value_new(VALUE_MAP);
        value_set(schema, field.key, value_copy(field.value));
        add_problem(problems, field.key, schema, given);
    }
}

static Error *validate_file(Cli *cli, PluginRegistry *drivers, const char *path, bool *has_agent)
{
    AUTO_JOBSPEC Jobspec jobspec = {0};
    JobspecInput input = {.limits = &job_widest_limits,
                          .validation_warnings = true,
                          .find_more_problems = template_find_problems,
                          .check_config = check_config,
                          .context = drivers};
    TRY(job_file_load(cli, path, input, &jobspec));
    return error_wrap(ask_agent(cli, input_name(path), drivers, jobspec.job, has_agent), "%s", input_name(path));
}

static bool is_job_name(const char *name)
{
    static const char *const values[] = {".vars.hcl", ".var.hcl", ".vars.json"};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (text_ends_with(name, values[i]))
            return false;
    return text_ends_with(name, ".nomad") || text_ends_with(name, ".hcl") || text_ends_with(name, ".job") ||
           text_ends_with(name, ".json");
}

/* What `volume create` and `volume register` read is often kept beside the jobs. A job file has no attributes. */
static bool is_volume_specification(const char *path)
{
    AUTO_HCL Hcl *hcl = hcl_new();
    const HclExpr *body = hcl_parse_settings(hcl, hcl_add_file(hcl, path));
    if (!body || body->kind != EXPR_OBJECT || hcl_find_item(body, "job"))
        return false;
    const HclItem *type = hcl_find_item(body, "type");
    const HclValue *value = type && type->value->kind == EXPR_LITERAL ? type->value->value : NULL;
    return hcl_find_item(body, "plugin_id") || hcl_find_item(body, "capability") ||
           (value && value->kind == HCL_STRING && (text_equal(value->text, "csi") || text_equal(value->text, "host")));
}

static Error *find_job_files(const char *folder, Strings *files)
{
    AUTO_STRINGS Strings found = {0};
    TRY(find_files(folder, is_job_name, true, &found));
    if (!found.count)
        return error_new(ERROR_NOT_FOUND, "%s has no .nomad, .hcl, .job or .json file", folder);
    VEC_EACH (path, &found) {
        if (is_volume_specification(path))
            say("%s: passed over, since it specifies a volume", path);
        else
            strings_add(files, path);
    }
    return NULL;
}

static Error *list_files(const Cli *cli, Strings *files)
{
    VEC_EACH (path, &cli->arguments) {
        if (path_is_folder(path))
            TRY(find_job_files(path, files));
        else
            strings_add(files, path);
    }
    return NULL;
}

static Error *job_validate_files(Cli *cli)
{
    AUTO_STRINGS Strings files = {0};
    TRY(list_files(cli, &files));
    AUTO_CONFIG AgentConfig *config = config_new(false);
    PluginRegistry *drivers;
    TRY(plugins_load(config, PLUGINS_FOR_LISTING, &drivers));
    size_t invalid = 0;
    bool has_agent = true;
    cli->timeout_ms = AGENT_TIMEOUT_MS;
    VEC_EACH (path, &files) {
        AUTO_ERROR Error *error = validate_file(cli, drivers, path, &has_agent);
        invalid += error != NULL;
        if (error)
            print_problem("Error", error->message);
        else
            say("%s: validation successful", input_name(path));
    }
    plugin_registry_free(drivers);
    if (files.count > 1)
        heading("%zu of %zu files are valid.", files.count - invalid, files.count);
    cli->status = invalid > 0;
    return NULL;
}

const Command job_file_commands[] = {
    {"job init", "[FILE]", "Write an example job file",
     "The file is example.nomad.hcl, unless named. It is never overwritten. Only templates need an agent.",
     FLAGS(SWITCH("short", "Write the least that runs, with no comments."),
           TEXT("template", "NAME", "Write the item \"template\" of the variable " TEMPLATES "NAME."),
           SWITCH("list-templates", "List those names.")),
     .run = job_init},
    {"job validate", "PATH...", "Check job files",
     "Reports every problem of each file, with its place, and warns of what orch would not act on. A PATH is a file, - "
     "for standard input, or a folder, which is searched for .nomad, .hcl, .job and .json files other than *.vars.hcl "
     "and the specifications of volumes.\n\n"
     "No agent is needed. If one answers, it is asked what the admission plugins say, about a priority or count beyond "
     "the default limits, about a driver that is not bundled, and whether the tasks may read their variables. The exit "
     "status is 0 if every file is valid, and "
     "else 1.",
     FLAGS(JOB_FILE_FLAGS), .run = job_validate_files},
    {0},
};
