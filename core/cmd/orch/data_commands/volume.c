/* The commands about dynamic host volumes and their claims. */
#include "cmd/orch/cli/find.h"
#include "cmd/orch/cli/job_file.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/job_commands/show.h"
#include "lang/jobspec/volume_spec.h"

#define TYPE_FLAG TEXT("type", "TYPE", "host, which is the only one, and the default.")
#define UPDATE_FLAGS                                                                                                   \
    TEXT("id", "VOLUME", "Update this volume, which nothing may be using."),                                           \
        SWITCH("policy-override", "Accepted for Nomad's sake: orch has no Sentinel policies.")

static const char example_hcl[] = "type      = \"host\"\n"
                                  "name      = \"database\" # what a group's volume block gives as its source\n"
                                  "plugin_id = \"mkdir\"\n"
                                  "\n"
                                  "# Without node_id, orch picks a node by node_pool and constraint blocks.\n"
                                  "# For `orch volume register`, give node_id and host_path, and no plugin_id.\n"
                                  "\n"
                                  "# One block for each way in which jobs may use it.\n"
                                  "capability {\n"
                                  "  access_mode     = \"single-node-single-writer\"\n"
                                  "  attachment_mode = \"file-system\"\n"
                                  "}\n"
                                  "\n"
                                  "parameters {\n"
                                  "  mode = \"0750\"\n"
                                  "  uid  = \"65534\"\n"
                                  "  gid  = \"65534\"\n"
                                  "}\n";

static const char example_json[] =
    "{\n"
    "  \"type\": \"host\",\n"
    "  \"name\": \"database\",\n"
    "  \"plugin_id\": \"mkdir\",\n"
    "  \"capability\": [{\"access_mode\": \"single-node-single-writer\", \"attachment_mode\": \"file-system\"}],\n"
    "  \"parameters\": {\"mode\": \"0750\", \"uid\": \"65534\", \"gid\": \"65534\"}\n"
    "}\n";

static Error *check_volume_type(const Cli *cli)
{
    const char *type = text_or(cli_text(cli, "type"), "host");
    if (text_equal(type, "csi"))
        return error_new(ERROR_UNSUPPORTED, "orch has host volumes, and no CSI volumes");
    return text_equal(type, "host") ? NULL : cli_misuse(cli, "-type must be host, not \"%s\"", type);
}

/* `kind` is "volume" or "claim". Ids are unique across namespaces, so all are searched unless one was named. */
static Error *find_id(Cli *cli, const char *kind, const char *prefix, char **id)
{
    if (!*prefix)
        return error_new(ERROR_INVALID, "the id of the %s is empty", kind);
    AUTO_JSON json_t *matches = NULL;
    json_t *match;
    const char *space = text_or(cli->namespace_name, "*");
    TRY(text_equal(kind, "claim")
            ? remote_get(cli, &matches, "/v1/volumes/claims?prefix=%s&namespace=%s&per_page=21", prefix, space)
            : remote_get(cli, &matches, "/v1/volumes?type=host&prefix=%s&namespace=%s&per_page=21", prefix, space));
    TRY(only_match(kind, prefix, matches, &match));
    text_set(&cli->namespace_name, get_text(match, "Namespace"));
    *id = xstrdup(get_text(match, "ID"));
    return NULL;
}

static Error *volume_init(Cli *cli)
{
    TRY(check_volume_type(cli));
    bool json = cli_switch(cli, "json");
    const char *path = text_or(cli_argument(cli, 0), json ? "volume.json" : "volume.hcl");
    TRY(cli_write_example(path, json ? example_json : example_hcl, 0666));
    say("Wrote %s. When it suits you: orch volume create %s", path, path);
    return NULL;
}

static Error *provide(Cli *cli, const char *verb, const char *done)
{
    const char *path = cli_argument(cli, 0);
    AUTO_BUF Buf text = {0};
    AUTO_RECORD Volume *volume = NULL;
    TRY(cli_read_input(path, &text));
    TRY(volume_spec_read(input_name(path), &text, &volume));
    if (!text_is_empty(volume->namespace_name) && text_equal(text_or(cli->namespace_name, "*"), "*"))
        text_set(&cli->namespace_name, volume->namespace_name);
    AUTO_FREE char *id = NULL;
    if (cli_text(cli, "id"))
        TRY(find_id(cli, "volume", cli_text(cli, "id"), &id));
    if (id && !id_parse(id, &volume->id))
        return error_new(ERROR_FAILED, "the agent gives \"%s\" as the volume's id", id);
    if (!text_is_empty(volume->namespace_name))
        text_set(&cli->namespace_name, volume->namespace_name);
    AUTO_JSON json_t *answer = NULL;
    cli->timeout_ms = 0; /* Some storage takes minutes. */
    TRY(remote_put(cli, BODY("{so}", "Volume", json_of_record(volume)), &answer, "/v1/volume/host/%s", verb));
    print_warning(get_text(answer, "Warnings"));
    const json_t *made = get(answer, "Volume");
    say("Volume \"%s\" is %s with ID %s, on node %s%s%s.", get_text(made, "Name"),
        id_is_set(volume->id) ? "updated" : done, get_text(made, "ID"), SHORT(cli, get_text(made, "NodeID")),
        *get_text(made, "HostPath") ? " at " : "", get_text(made, "HostPath"));
    return NULL;
}

static Error *volume_create(Cli *cli)
{
    return provide(cli, "create", "created");
}

static Error *volume_register(Cli *cli)
{
    return provide(cli, "register", "registered");
}

static Error *list_volumes(Cli *cli)
{
    AUTO_JSON json_t *node = NULL;
    AUTO_JSON json_t *volumes = NULL;
    if (cli_text(cli, "node"))
        TRY(find_node(cli, cli_text(cli, "node"), &node));
    TRY(remote_list(cli, &volumes, "/v1/volumes?type=host&node_id=%s&node_pool=%s", get_text(node, "ID"),
                    cli_text(cli, "node-pool")));
    if (cli_switch(cli, "json"))
        return print_json(volumes);
    Table table = {0};
    table_add(&table, "ID", "Name", "Namespace", "Plugin ID", "Node ID", "Node Pool", "State");
    JSON_EACH (each, volumes)
        table_add(&table, SHORT(cli, get_text(each, "ID")), get_text(each, "Name"), get_text(each, "Namespace"),
                  get_text(each, "PluginID"), SHORT(cli, get_text(each, "NodeID")), get_text(each, "NodePool"),
                  get_text(each, "State"));
    table_print(&table, "No dynamic host volumes");
    return NULL;
}

static void show_volume(const Cli *cli, const json_t *volume)
{
    static const char *const texts[][2] = {
        {"ID", "ID"},          {"Name", "Name"},          {"Namespace", "Namespace"}, {"Plugin ID", "PluginID"},
        {"Node ID", "NodeID"}, {"Node Pool", "NodePool"}, {"Host Path", "HostPath"},  {"State", "State"}};
    Table table = {0};
    for (size_t at = 0; at < COUNT_OF(texts); at++)
        table_add(&table, texts[at][0], get_text(volume, texts[at][1]));
    if (*get_text(volume, "StateDescription"))
        table_add(&table, get_is(volume, "State", "ready") ? "Last Error" : "Reason",
                  get_text(volume, "StateDescription"));
    table_add(&table, "Capacity", BYTES(get_int(volume, "CapacityBytes")));
    table_print_pairs(&table);
    if (cli_switch(cli, "short"))
        return;
    heading("Capabilities");
    table_add(&table, "Access Mode", "Attachment Mode");
    JSON_EACH (each, get(volume, "RequestedCapabilities"))
        table_add(&table, get_text(each, "AccessMode"), get_text(each, "AttachmentMode"));
    table_print(&table, "None");
    if (cli_switch(cli, "verbose"))
        print_members("Parameters", get(volume, "Parameters"));
    heading("Allocations");
    show_allocs(cli, get(volume, "Allocations"), true);
}

static Error *volume_status(Cli *cli)
{
    TRY(check_volume_type(cli));
    if (!cli_argument(cli, 0))
        return list_volumes(cli);
    if (cli_text(cli, "node") || cli_text(cli, "node-pool"))
        return cli_misuse(cli, "-node and -node-pool are for the list, so name no volume");
    AUTO_FREE char *id = NULL;
    AUTO_JSON json_t *volume = NULL;
    TRY(find_id(cli, "volume", cli_argument(cli, 0), &id));
    TRY(remote_get(cli, &volume, "/v1/volume/host/%s", id));
    if (cli_switch(cli, "json"))
        return print_json(volume);
    show_volume(cli, volume);
    return NULL;
}

static Error *volume_delete(Cli *cli)
{
    TRY(check_volume_type(cli));
    Id whole;
    AUTO_FREE char *id = NULL;
    /* A token may be allowed to delete, and not to list. */
    if (!id_parse(cli_argument(cli, 0), &whole))
        TRY(find_id(cli, "volume", cli_argument(cli, 0), &id));
    const char *named = id ?: cli_argument(cli, 0);
    cli->timeout_ms = 0; /* A large one takes minutes. */
    TRY(remote_delete(cli, NULL, "/v1/volume/host/%s?force=%s&namespace=%s", named, if_set(cli_switch(cli, "force")),
                      text_or(cli->namespace_name, "*")));
    say("Volume %s is deleted.", named);
    return NULL;
}

static Error *claim_list(Cli *cli)
{
    AUTO_JSON json_t *claims = NULL;
    TRY(remote_list(cli, &claims, "/v1/volumes/claims?prefix=%s&job_id=%s&task_group=%s&volume_name=%s",
                    cli_argument(cli, 0), cli_text(cli, "job"), cli_text(cli, "group"), cli_text(cli, "volume-name")));
    if (cli_switch(cli, "json"))
        return print_json(claims);
    Table table = {0};
    table_add(&table, "ID", "Namespace", "Job ID", "Task Group", "Index", "Volume ID", "Volume Name");
    JSON_EACH (each, claims)
        table_add(&table, SHORT(cli, get_text(each, "ID")), get_text(each, "Namespace"), get_text(each, "JobID"),
                  get_text(each, "TaskGroupName"), NUM(get_int(each, "AllocIndex")),
                  SHORT(cli, get_text(each, "VolumeID")), get_text(each, "VolumeName"));
    table_print(&table, "No claims");
    return NULL;
}

static Error *claim_delete(Cli *cli)
{
    AUTO_FREE char *id = NULL;
    TRY(find_id(cli, "claim", cli_argument(cli, 0), &id));
    if (!cli_switch(cli, "y"))
        TRY(cli_confirm(cli, "Let the next allocation start on another volume, without the data of this one?"));
    TRY(remote_delete(cli, NULL, "/v1/volumes/claim/%s", id));
    say("Claim %s is deleted.", id);
    return NULL;
}

const Command volume_commands[] = {
    {"volume init", "[FILE]", "Write an example of a volume",
     "The file is volume.hcl unless another is named. One that exists is never overwritten.",
     FLAGS(SWITCH("json", "Write JSON, to volume.json."), TYPE_FLAG), .run = volume_init, .offline = true},
    {"volume create", "FILE", "Have a plugin make a volume on a node",
     "FILE may be - for standard input. The command returns when the volume is ready, and jobs that wait for it then "
     "start.",
     FLAGS(UPDATE_FLAGS, SWITCH("detach", "Accepted for Nomad's sake: there is nothing to follow."), VERBOSE_FLAG),
     .run = volume_create},
    {"volume register", "FILE", "Offer a path that exists on a node as a volume",
     "The file (- for standard input) gives node_id and host_path. orch never removes that path.", FLAGS(UPDATE_FLAGS),
     .run = volume_register},
    {"volume status", "[VOLUME]", "List volumes, or show one",
     "The static volumes of a client's configuration are shown by \"node status\".",
     FLAGS(TYPE_FLAG, TEXT("node", "NODE", "List only this node's."),
           TEXT("node-pool", "POOL", "List only this pool's."),
           SWITCH("short", "Leave out the capabilities and allocations."), VERBOSE_FLAG, JSON_FLAG, LIST_FLAGS),
     .run = volume_status},
    {"volume delete", "VOLUME", "Delete a volume and its data",
     "It is refused while an allocation uses the volume. The data of one that was registered stays.",
     FLAGS(TYPE_FLAG,
           SWITCH("force", "If the volume is not ready, as when its node is gone, forget it and leave its data.")),
     .run = volume_delete},
    {"volume claim list", "[CLAIM]", "List which instances stick to which volumes", NULL,
     FLAGS(
         TEXT("job", "JOB", "List only this job's."), TEXT("group", "NAME", "List only those of groups of this name."),
         TEXT("volume-name", "NAME", "List only those on volumes of this name."), VERBOSE_FLAG, JSON_FLAG, LIST_FLAGS),
     .run = claim_list},
    {"volume claim delete", "CLAIM", "Let an instance take another volume",
     "What runs is not moved. The instance's next allocation may go to any volume of that name, and then sticks to it.",
     FLAGS(SWITCH("y", "Do not ask."), SWITCH("yes", "The same.")), .run = claim_delete},
    {0},
};
