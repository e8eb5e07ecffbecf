/* The commands about nodes: status, eligibility and meta. */
#include "cmd/orch/cluster_commands/show_cluster.h"

void show_node_list(const Cli *cli, const json_t *nodes)
{
    bool verbose = cli_switch(cli, "verbose"), allocs = cli_switch(cli, "allocs"), os = cli_switch(cli, "os");
    Table table = {0};
    table_add(&table, "ID", "Node Pool", "DC", "Name", "Class", os ? "OS" : NULL, verbose ? "Address" : NULL,
              verbose ? "Version" : NULL, "Drain", "Eligibility", "Status", allocs ? "Running Allocs" : NULL);
    JSON_EACH (node, nodes)
        table_add(&table, SHORT(cli, get_text(node, "ID")), get_text(node, "NodePool"), get_text(node, "Datacenter"),
                  get_text(node, "Name"), get_text(node, "NodeClass"),
                  os ? get_text(json_object_get(get(node, "Attributes"), "os.name"), "") : NULL,
                  verbose ? get_text(node, "Address") : NULL, verbose ? get_text(node, "Version") : NULL,
                  true_or_false(get_bool(node, "Drain")), get_text(node, "SchedulingEligibility"),
                  get_text(node, "Status"), allocs ? NUM(get_int(node, "RunningAllocs")) : NULL);
    table_print(&table, "No nodes");
}

static void show_basics(const json_t *node)
{
    Table table = {0};
    table_add(&table, "ID", get_text(node, "ID"));
    table_add(&table, "Name", get_text(node, "Name"));
    table_add(&table, "Node Pool", get_text(node, "NodePool"));
    table_add(&table, "Class", get_text(node, "NodeClass"));
    table_add(&table, "DC", get_text(node, "Datacenter"));
    table_add(&table, "Address", get_text(node, "HTTPAddr"));
    table_add(&table, "Drain", true_or_false(get_bool(node, "Drain")));
    if (get_time(node, "DrainStrategy.ForceDeadline") > 0)
        table_add(&table, "Drain Deadline", TIME(get_time(node, "DrainStrategy.ForceDeadline")));
    if (get(node, "LastDrain")) {
        const char *why = get_text(node, "LastDrain.Meta.message");
        AUTO_FREE char *last = xasprintf("%s, as of %s%s%s", get_text(node, "LastDrain.Status"),
                                         TIME(get_time(node, "LastDrain.UpdatedAt")), *why ? ": " : "", why);
        table_add(&table, "Last Drain", last);
    }
    table_add(&table, "Eligibility", get_text(node, "SchedulingEligibility"));
    table_add(&table, "Status", get_text(node, "Status"));
    if (*get_text(node, "StatusDescription"))
        table_add(&table, "Note", get_text(node, "StatusDescription"));
    table_print_pairs(&table);
}

static void show_drivers_and_volumes(const json_t *node)
{
    heading("Drivers");
    Table table = {0};
    table_add(&table, "Driver", "Detected", "Healthy", "Message");
    AUTO_STRINGS Strings drivers = get_keys(get(node, "Drivers"));
    VEC_EACH (name, &drivers) {
        const json_t *driver = json_object_get(get(node, "Drivers"), name);
        table_add(&table, name, true_or_false(get_bool(driver, "Detected")), true_or_false(get_bool(driver, "Healthy")),
                  get_text(driver, "HealthDescription"));
    }
    table_print(&table, "None, so this node can run nothing");

    AUTO_STRINGS Strings volumes = get_keys(get(node, "HostVolumes"));
    if (!volumes.count)
        return;
    heading("Host Volumes");
    table_add(&table, "Name", "Read Only", "Path");
    VEC_EACH (name, &volumes) {
        const json_t *volume = json_object_get(get(node, "HostVolumes"), name);
        table_add(&table, name, true_or_false(get_bool(volume, "ReadOnly")), get_text(volume, "Path"));
    }
    table_print(&table, "");
}

static void show_events(const json_t *events)
{
    heading("Recent Events");
    Table table = {0};
    table_add(&table, "Time", "Subsystem", "Message");
    for (size_t at = json_array_size(events); at--;) {
        const json_t *event = json_array_get(events, at);
        table_add(&table, TIME(get_time(event, "Timestamp")), get_text(event, "Subsystem"), get_text(event, "Message"));
    }
    table_print(&table, "No events");
}

/* One long list, such as the CPU's features, would widen every row. -json has it whole. */
static char *abridged(const char *text)
{
    int size = 48;
    if (strlen(text) <= (size_t)size + 3)
        return xstrdup(text);
    while (size && (text[size] & 0xc0) == 0x80)
        size--;
    return xasprintf("%.*s...", size, text);
}

void show_probes(const json_t *probes)
{
    Table table = {0};
    table_add(&table, "Probe", "Figure", "Value", "Origin", "Source");
    AUTO_STRINGS Strings problems = {0};
    JSON_EACH (probe, probes) {
        const char *name = get_text(probe, "Name"), *override = get_text(probe, "Override");
        JSON_EACH (fact, get(probe, "Facts")) {
            AUTO_FREE char *value = abridged(get_text(fact, "Value"));
            table_add(&table, name, get_text(fact, "Name"), value, get_text(fact, "Origin"), get_text(fact, "Source"));
        }
        if (*get_text(probe, "Error"))
            vec_push(&problems, xasprintf("The %s probe failed: %s%s%s", name, get_text(probe, "Error"),
                                          *override ? ". To override it, set " : "", override));
        JSON_EACH (warning, get(probe, "Warnings"))
            vec_push(&problems, xasprintf("The %s probe warns: %s", name, get_text(warning, "")));
    }
    table_print(&table, "None gave a figure");
    VEC_EACH (problem, &problems)
        say("%s", problem);
}

static void show_capacity(const json_t *node, const json_t *allocs)
{
    static const struct {
        const char *name, *in_node, *key, *unit;
    } resources[] = {
        {"CPU", "Cpu.CpuShares", "CPU", " MHz"},
        {"Memory", "Memory.MemoryMB", "MemoryMB", " MiB"},
        {"Disk", "Disk.DiskMB", "DiskMB", " MiB"},
    };
    heading("Resources");
    Table table = {0};
    table_add(&table, "Resource", "Total", "Reserved", "Allocated", "Free");
    for (size_t at = 0; at < COUNT_OF(resources); at++) {
        const char *unit = resources[at].unit;
        int64_t total = get_int(get(node, "NodeResources"), resources[at].in_node);
        int64_t reserved = get_int(get(node, "ReservedResources"), resources[at].in_node), allocated = 0;
        JSON_EACH (alloc, allocs)
            if (alloc_is_unended(alloc))
                allocated = saturating_add(allocated, get_int(get(alloc, "Resources"), resources[at].key));
        /* The server's sum includes work that the token may not see. One of an older release has none. */
        if (get(node, "Allocated"))
            allocated = get_int(get(node, "Allocated"), resources[at].key);
        table_add(&table, resources[at].name, format_number(total, unit).text, format_number(reserved, unit).text,
                  format_number(allocated, unit).text, format_number(total - reserved - allocated, unit).text);
    }
    table_print(&table, "");
}

static Error *show_host_use(Cli *cli, const json_t *node)
{
    AUTO_JSON json_t *stats = NULL;
    TRY(remote_get(cli, &stats, "/v1/client/stats?node_id=%s", get_text(node, "ID")));
    heading("Host Use");
    Table table = {0};
    table_add(&table, "Uptime", duration_format(saturating_multiply(get_int(stats, "Uptime"), SECOND)).text);
    table_add(&table, "CPU", MHZ(get_int(stats, "CPUTicksConsumed")));
    table_add(&table, "Memory", BYTES(get_int(stats, "Memory.Used")));
    table_add(&table, "Disk", BYTES(get_int(stats, "AllocDirStats.Used")));
    table_print_pairs(&table);
    return NULL;
}

Error *show_node(Cli *cli, const char *prefix)
{
    AUTO_JSON json_t *node = NULL;
    AUTO_JSON json_t *allocs = NULL;
    TRY(find_node(cli, prefix, &node));
    show_on_web_page(cli, node);
    if (cli_switch(cli, "json"))
        return print_json(node);
    show_basics(node);
    if (cli_switch(cli, "short"))
        return NULL;
    TRY(remote_get(cli, &allocs, "/v1/node/%s/allocations", get_text(node, "ID")));
    show_drivers_and_volumes(node);
    show_events(get(node, "Events"));
    show_capacity(node, allocs);
    show_devices(cli, node, allocs);
    heading("Probes");
    show_probes(get(node, "Probes"));
    if (cli_switch(cli, "stats"))
        TRY(show_host_use(cli, node));
    heading("Allocations");
    int64_t hidden = get_int(node, "Allocated.HiddenAllocations");
    if (json_array_size(allocs) || !hidden)
        show_allocs(cli, allocs, true);
    if (hidden)
        say("%s allocation%s hidden: the token may not read %s namespace.", NUM(hidden), hidden == 1 ? " is" : "s are",
            hidden == 1 ? "its" : "their");
    if (cli_switch(cli, "verbose")) {
        print_members("Attributes", get(node, "Attributes"));
        print_members("Meta", get(node, "Meta"));
    }
    return NULL;
}

/* Gives each node the member "RunningAllocs", if the server has not: one of an older release does not. */
static Error *count_running(Cli *cli, json_t *nodes)
{
    if (!json_array_size(nodes) || get(json_array_get(nodes, 0), "RunningAllocs"))
        return NULL;
    AUTO_JSON json_t *allocs = NULL;
    AUTO_JSON json_t *counts = json_object();
    TRY(remote_get(cli, &allocs, "/v1/allocations?namespace=*&filter=%s", "ClientStatus == running"));
    JSON_EACH (alloc, allocs)
        json_object_set_new(counts, get_text(alloc, "NodeID"),
                            json_integer(get_int(counts, get_text(alloc, "NodeID")) + 1));
    JSON_EACH (node, nodes)
        json_object_set_new(node, "RunningAllocs", json_integer(get_int(counts, get_text(node, "ID"))));
    return NULL;
}

static Error *node_status(Cli *cli)
{
    if (cli_switch(cli, "self") && cli->arguments.count)
        return cli_misuse(cli, "give a node or -self, not both");
    if (cli_switch(cli, "self") || cli->arguments.count)
        return show_node(cli, cli_argument(cli, 0));
    AUTO_JSON json_t *nodes = NULL;
    TRY(remote_list(cli, &nodes, "/v1/nodes?allocs=%s&os=%s", if_set(cli_switch(cli, "allocs")),
                    if_set(cli_switch(cli, "os"))));
    show_view_on_web_page(cli, "clients");
    if (cli_switch(cli, "allocs"))
        TRY(count_running(cli, nodes));
    if (cli_switch(cli, "json"))
        return print_json(nodes);
    if (cli_switch(cli, "quiet")) {
        JSON_EACH (node, nodes)
            say("%s", get_text(node, "ID"));
        return NULL;
    }
    show_node_list(cli, nodes);
    return NULL;
}

static Error *node_eligibility(Cli *cli)
{
    bool enable = cli_switch(cli, "enable");
    if (enable == cli_switch(cli, "disable"))
        return cli_misuse(cli, "give one of -enable and -disable");
    if (cli_switch(cli, "self") == (cli->arguments.count > 0))
        return cli_misuse(cli, "give a node or -self");
    AUTO_JSON json_t *node = NULL;
    TRY(find_node(cli, cli_argument(cli, 0), &node));
    const char *id = get_text(node, "ID"), *eligibility = enable ? "eligible" : "ineligible";
    TRY(remote_put(cli, BODY("{ss ss}", "NodeID", id, "Eligibility", eligibility), NULL, "/v1/node/%s/eligibility",
                   id));
    say("Node %s (%s) is %s for new work.", SHORT(cli, id), get_text(node, "Name"), eligibility);
    return NULL;
}

/* Leaves `node` NULL for the agent's own, which needs no server to be found. */
static Error *find_flagged_node(Cli *cli, json_t **node)
{
    return cli_text(cli, "node-id") ? find_node(cli, cli_text(cli, "node-id"), node) : NULL;
}

static Error *node_meta_read(Cli *cli)
{
    AUTO_JSON json_t *node = NULL;
    AUTO_JSON json_t *answer = NULL;
    TRY(find_flagged_node(cli, &node));
    TRY(remote_get(cli, &answer, "/v1/client/metadata?node_id=%s", get_text(node, "ID")));
    if (cli_switch(cli, "json"))
        return print_json(answer);
    Table table = {0};
    table_add(&table, "Key", "Value", "Set By");
    AUTO_STRINGS Strings keys = get_keys(get(answer, "Meta"));
    VEC_EACH (key, &keys)
        table_add(&table, key, get_text(json_object_get(get(answer, "Meta"), key), ""),
                  json_object_get(get(answer, "Dynamic"), key) ? "node meta apply" : "configuration");
    table_print(&table, "No metadata");
    return NULL;
}

static Error *node_meta_apply(Cli *cli)
{
    AUTO_STRING_MAP StringMap pairs = {0};
    VEC_EACH (pair, &cli->arguments)
        TRY(cli_add_pair(cli, pair, &pairs));
    AUTO_JSON json_t *meta = json_of_map(&pairs);
    AUTO_STRINGS Strings lists = cli_texts(cli, "unset");
    VEC_EACH (list, &lists) {
        AUTO_STRINGS Strings keys = strings_split(list, ',');
        VEC_EACH (key, &keys)
            if (!string_map_get(&pairs, key))
                json_object_set_new(meta, key, json_null());
    }
    if (meta && !json_object_size(meta))
        return cli_misuse(cli, "give KEY=VALUE or -unset KEY");
    AUTO_JSON json_t *node = NULL;
    TRY(find_flagged_node(cli, &node));
    const char *id = get_text(node, "ID");
    return remote_put(cli, BODY("{ss sO}", "NodeID", id, "Meta", meta), NULL, "/v1/client/metadata?node_id=%s", id);
}

static Error *node_config(Cli *cli)
{
    bool updates = cli_switch(cli, "update-servers");
    if (updates == cli_switch(cli, "servers") || updates != (cli->arguments.count > 0))
        return cli_misuse(cli, "give either -servers, or -update-servers and the servers' addresses");
    if (updates) {
        AUTO_FREE char *addresses = strings_join(&cli->arguments, ",");
        return remote_put(cli, NULL, NULL, "/v1/agent/servers?address=%s", addresses);
    }
    AUTO_JSON json_t *servers = NULL;
    TRY(remote_get(cli, &servers, "/v1/agent/servers"));
    if (cli_switch(cli, "json"))
        return print_json(servers);
    JSON_EACH (server, servers)
        say("%s", get_text(server, ""));
    return NULL;
}

#define SELF_FLAG SWITCH("self", "Use the node of the agent that is asked.")
#define NODE_FLAG TEXT("node-id", "NODE", "The node, by id or name. The default is that of the agent that is asked.")

const Command node_commands[] = {
    {"node status", "[NODE]", "List nodes, or show one",
     "For one node: its drivers, its capacity and devices, where each figure came from, and its allocations. Its name "
     "will do, or a prefix of its id.",
     FLAGS(SELF_FLAG, SWITCH("short", "Show only its name and status."),
           SWITCH("stats", "Ask it what the host uses now."), SWITCH("quiet", "List only ids."),
           SWITCH("allocs", "In the list, count each node's running allocations."),
           SWITCH("os", "In the list, show each node's operating system."), UI_FLAG, VERBOSE_FLAG, JSON_FLAG,
           LIST_FLAGS),
     .run = node_status},
    {"node eligibility", "[NODE]", "Let a node take new work, or stop it from doing so",
     "What already runs on the node is left alone.",
     FLAGS(SWITCH("enable", "It takes new work."), SWITCH("disable", "It takes none."), SELF_FLAG),
     .run = node_eligibility},
    {"node config", "[ADDRESS...]", "List or change the servers that a client asks",
     "This is about the agent that is asked. A change lasts until it stops. The client stays with its present server "
     "for as long as that answers, and learns of the others from it.",
     FLAGS(SWITCH("servers", "List them, the present one first."),
           SWITCH("update-servers", "Use these, each HOST or HOST:PORT, in place of the configured ones."), JSON_FLAG),
     .run = node_config},
    {"node meta read", NULL, "Show a node's metadata", NULL, FLAGS(NODE_FLAG, JSON_FLAG), .run = node_meta_read},
    {"node meta apply", "[KEY=VALUE...]", "Change a node's metadata",
     "The node keeps the change across restarts, and work that waits for it starts.",
     FLAGS(NODE_FLAG, TEXT("unset", "KEY,...", "Remove these keys.")), .run = node_meta_apply},
    {0},
};
