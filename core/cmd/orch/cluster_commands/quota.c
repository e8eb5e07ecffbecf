/* The commands about quotas. */
#include "model/cluster/quota.h"
#include "cmd/orch/cli/job_file.h"
#include "cmd/orch/cluster_commands/show_cluster.h"

static const char example_hcl[] = "name        = \"team\"\n"
                                  "description = \"What the team may run at one time\"\n"
                                  "\n"
                                  "limit {\n"
                                  "  region = \"global\"\n"
                                  "\n"
                                  "  # 0, or no line, is unlimited. A negative number forbids any use.\n"
                                  "  region_limit {\n"
                                  "    cpu         = 4000 # MHz\n"
                                  "    cores       = 0\n"
                                  "    memory      = 8192 # MiB\n"
                                  "    memory_max  = 0\n"
                                  "    allocations = 0\n"
                                  "\n"
                                  "    device \"nvidia/gpu\" {\n"
                                  "      count = 2\n"
                                  "    }\n"
                                  "  }\n"
                                  "}\n";

static const char example_json[] = "{\n"
                                   "  \"Name\": \"team\",\n"
                                   "  \"Description\": \"What the team may run at one time\",\n"
                                   "  \"Limits\": [\n"
                                   "    {\n"
                                   "      \"Region\": \"global\",\n"
                                   "      \"RegionLimit\": {\n"
                                   "        \"CPU\": 4000,\n"
                                   "        \"MemoryMB\": 8192,\n"
                                   "        \"Devices\": [{\"Name\": \"nvidia/gpu\", \"Count\": 2}]\n"
                                   "      }\n"
                                   "    }\n"
                                   "  ]\n"
                                   "}\n";

static Error *quota_init(Cli *cli)
{
    bool json = cli_switch(cli, "json");
    const char *path = text_or(cli_argument(cli, 0), json ? "spec.json" : "spec.hcl");
    const char *text = json ? example_json : example_hcl;
    TRY(cli_write_example(path, text, 0666));
    say("Wrote %s. When it suits you: orch quota apply %s", path, path);
    return NULL;
}

static Error *quota_apply(Cli *cli)
{
    AUTO_RECORD Quota *quota = NULL;
    TRY(spec_file_read(cli_argument(cli, 0), &quota_type, NULL, &quota));
    AUTO_JSON json_t *answer = NULL;
    TRY(remote_put(cli, json_of_record(quota), &answer, "/v1/quota"));
    print_warning(get_text(answer, "Warnings"));
    say("Quota \"%s\" is applied.", quota->name);
    return NULL;
}

static Error *quota_list(Cli *cli)
{
    AUTO_JSON json_t *quotas = NULL;
    TRY(remote_list(cli, &quotas, "/v1/quotas"));
    return show_described(cli, quotas, NULL, "No quotas");
}

static void add_use(Table *table, const char *region, const char *resource, const char *unit, const json_t *used,
                    int64_t limit)
{
    table_add(table, region, resource, used ? format_number(json_integer_value(used), unit).text : "-",
              limit > 0 ? format_number(limit, unit).text
              : limit   ? "forbidden"
                        : "unlimited");
}

static const json_t *use_in(const json_t *usage, const char *region)
{
    json_t *used = get(usage, "Used");
    for (void *at = json_object_iter(used); at; at = json_object_iter_next(used, at))
        if (get_is(json_object_iter_value(at), "Region", region))
            return get(json_object_iter_value(at), "RegionLimit");
    return NULL;
}

/* `use` is NULL for another region's. */
static void add_uses(Table *table, const char *place, const json_t *limit, const json_t *use)
{
    static const char *const resources[][3] = {{"CPU", "CPU", " MHz"},
                                               {"Cores", "Cores", ""},
                                               {"Memory", "MemoryMB", " MiB"},
                                               {"Memory Max", "MemoryMaxMB", " MiB"},
                                               {"Allocations", "Allocations", ""}};
    for (size_t at = 0; at < COUNT_OF(resources); at++) {
        int64_t most = get_int(limit, resources[at][1]);
        if (!most && text_equal(resources[at][1], "MemoryMaxMB"))
            most = get_int(limit, "MemoryMB");
        add_use(table, place, resources[at][0], resources[at][2], get(use, resources[at][1]), most);
    }
    if (!get(limit, "NodePool"))
        add_use(table, place, "Variables", " MiB", get(use, "Storage.VariablesMB"),
                get_int(limit, "Storage.VariablesMB"));
    if (get_int(limit, "Storage.HostVolumesMB"))
        add_use(table, place, "Host Volumes", " MiB", get(use, "Storage.HostVolumesMB"),
                get_int(limit, "Storage.HostVolumesMB"));
    JSON_EACH (device, get(limit, "Devices"))
        add_use(table, place, get_text(device, "Name"), "",
                get(get_named(get(use, "Devices"), get_text(device, "Name")), "Count"), get_int(device, "Count"));
    for (size_t at = 0; at < json_array_size(get(limit, "NodePools")); at++) {
        const json_t *pool = json_array_get(get(limit, "NodePools"), at);
        AUTO_FREE char *in_pool = xasprintf("%s, pool %s", place, get_text(pool, "NodePool"));
        add_uses(table, in_pool, pool, json_array_get(get(use, "NodePools"), at));
    }
}

Error *show_quota_use(Cli *cli, const json_t *quota)
{
    AUTO_JSON json_t *usage = NULL;
    TRY(remote_get(cli, &usage, "/v1/quota/usage/%s", get_text(quota, "Name")));
    heading("Quota Limits");
    Table table = {0};
    table_add(&table, "Region", "Resource", "Used", "Limit");
    JSON_EACH (each, get(quota, "Limits"))
        add_uses(&table, get_text(each, "Region"), get(each, "RegionLimit"), use_in(usage, get_text(each, "Region")));
    table_print(&table, "None");
    return NULL;
}

Error *show_quota(Cli *cli, const char *name)
{
    AUTO_JSON json_t *quota = NULL;
    TRY(remote_get(cli, &quota, "/v1/quota/%s", name));
    if (cli_switch(cli, "json"))
        return print_json(quota);
    Table table = {0};
    AUTO_FREE char *policies = get_joined(quota, "Policies");
    table_add(&table, "Name", get_text(quota, "Name"));
    table_add(&table, "Description", get_text(quota, "Description"));
    if (*policies)
        table_add(&table, "Policies", policies);
    table_print_pairs(&table);
    return show_quota_use(cli, quota);
}

static Error *quota_status(Cli *cli)
{
    return show_quota(cli, cli_argument(cli, 0));
}

static Error *quota_inspect(Cli *cli)
{
    AUTO_JSON json_t *quota = NULL;
    AUTO_JSON json_t *usage = NULL;
    TRY(remote_get(cli, &quota, "/v1/quota/%s", cli_argument(cli, 0)));
    if (cli_switch(cli, "json"))
        return print_json(quota);
    TRY(remote_get(cli, &usage, "/v1/quota/usage/%s", cli_argument(cli, 0)));
    AUTO_JSON json_t *both = BODY("{sO s{sO}}", "Spec", quota, "Usages", text_or(cli->region, "global"), usage);
    return print_json(both);
}

static Error *quota_delete(Cli *cli)
{
    TRY(remote_delete(cli, NULL, "/v1/quota/%s", cli_argument(cli, 0)));
    say("Quota \"%s\" is deleted.", cli_argument(cli, 0));
    return NULL;
}

static Error *quota_shares(Cli *cli)
{
    AUTO_JSON json_t *rows = NULL;
    TRY(remote_list(cli, &rows, "/v1/shares"));
    if (cli_switch(cli, "json"))
        return print_json(rows);
    Table table = {0};
    table_add(&table, "Namespace", "Share", "In Use");
    JSON_EACH (row, rows) {
        AUTO_FREE char *share = xasprintf("%.3f", json_number_value(get(row, "Share")));
        AUTO_FREE char *use = describe_shape(row);
        table_add(&table, get_text(row, "Namespace"), share, use);
    }
    table_print(&table,
                "No quota policy gives shares. The plugin \"fairshare\" does, once it is enabled on the servers.");
    return NULL;
}

const Command quota_commands[] = {
    {"quota init", "[FILE]", "Write an example of a quota",
     "The file is spec.hcl unless another is named. One that exists is never overwritten.",
     FLAGS(SWITCH("json", "Write JSON, to spec.json.")), .run = quota_init, .offline = true},
    {"quota apply", "FILE", "Make or change a quota",
     "FILE may be - for standard input. A quota holds for the namespaces that name it: see \"namespace apply -quota\". "
     "Work over the quota waits, and lowering a quota stops nothing that runs.",
     FLAGS(SPEC_JSON_FLAG), .run = quota_apply},
    {"quota list", NULL, "List quotas", NULL, FLAGS(JSON_FLAG, LIST_FLAGS), .run = quota_list},
    {"quota status", "QUOTA", "Show a quota's limits, and how much is used", NULL, FLAGS(JSON_FLAG),
     .run = quota_status},
    {"quota shares", NULL, "Show each namespace's share of the cluster",
     "Within a priority, the work of the namespace with the lowest share goes first. With the plugin \"fairshare\", a "
     "share counts present and past use, and is divided by the namespace's weight.",
     FLAGS(JSON_FLAG, NUMBER("per-page", "COUNT", "List this many, and say how to get the next page."),
           TEXT("page-token", "TOKEN", "Start where an earlier page ended.")),
     .run = quota_shares},
    {"quota inspect", "QUOTA", "Print a quota and its use as JSON", NULL,
     FLAGS(SWITCH("json", "Print only the quota, as \"quota apply -json\" reads it."), TEMPLATE_FLAG),
     .run = quota_inspect},
    {"quota delete", "QUOTA", "Delete a quota that no namespace names", .run = quota_delete},
    {0},
};
