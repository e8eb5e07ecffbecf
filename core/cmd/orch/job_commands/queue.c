/* The command that shows what waits. */
#include "base/os/clock.h"
#include "cmd/orch/job_commands/show.h"

#define TABLE_ROWS "100"

char *describe_shape(const json_t *row)
{
    Buf text = {0};
    if (get_int(row, "GangSize"))
        buf_printf(&text, "gang of %s, each ", NUM(get_int(row, "GangSize")));
    if (get_int(row, "Cores"))
        buf_printf(&text, "%s core%s, ", NUM(get_int(row, "Cores")), plural(get_int(row, "Cores")));
    if (get_int(row, "CPU"))
        buf_printf(&text, "%s, ", MHZ(get_int(row, "CPU")));
    buf_add_text(&text, MIB(get_int(row, "MemoryMB")));
    AUTO_STRINGS Strings devices = get_keys(get(row, "Devices"));
    VEC_EACH (name, &devices)
        buf_printf(&text, ", %s %s", NUM(json_integer_value(json_object_get(get(row, "Devices"), name))), name);
    return buf_take(&text);
}

static ShortText format_wait(const json_t *row)
{
    return duration_format(MAX(clock_unix_ns() - get_int(row, "WaitingSince"), 0) / SECOND * SECOND);
}

static void print_demands(const json_t *demands, const char *if_empty)
{
    Table table = {0};
    table_add(&table, "Node Pool", "Namespace", "Shape", "Allocations", "Jobs", "Waited", "Reason");
    JSON_EACH (row, demands) {
        AUTO_FREE char *shape = describe_shape(row);
        table_add(&table, get_text(row, "NodePool"), get_text(row, "Namespace"), shape,
                  NUM(get_int(row, "Allocations")), NUM(get_int(row, "Jobs")), format_wait(row).text,
                  get_text(row, "Reason"));
    }
    table_print(&table, if_empty);
}

static Error *show_demand(Cli *cli)
{
    AUTO_JSON json_t *demand = NULL;
    TRY(remote_get(cli, &demand, "/v1/queue/demand?node_pool=%s", cli_text(cli, "node-pool")));
    if (cli_switch(cli, "json"))
        return print_json(demand);
    print_demands(get(demand, "Waiting"), "Nothing waits for more nodes.");
    if (json_array_size(get(demand, "NeverFits"))) {
        heading("Work that no node of its pool could hold");
        print_demands(get(demand, "NeverFits"), "");
    }
    return NULL;
}

static Error *queue(Cli *cli)
{
    if (cli_switch(cli, "demand"))
        return show_demand(cli);
    if (cli_text(cli, "node-pool"))
        return cli_misuse(cli, "-node-pool goes with -demand");
    AUTO_JSON json_t *rows = NULL;
    bool is_short = !cli_switch(cli, "json") && !cli_text(cli, "per-page");
    TRY(remote_list(cli, &rows, "/v1/queue?job=%s&per_page=%s", cli_text(cli, "job"), is_short ? TABLE_ROWS : NULL));
    if (cli_switch(cli, "json"))
        return print_json(rows);
    bool everywhere = text_equal(cli->namespace_name, "*");
    Table table = {0};
    table_add(&table, "Position", "Job", everywhere ? "Namespace" : NULL, "Group", "Priority", "Allocations", "Waited",
              "Reason", "Shape");
    JSON_EACH (row, rows) {
        AUTO_FREE char *shape = describe_shape(row);
        table_add(&table, get_int(row, "Position") ? NUM(get_int(row, "Position")) : "-", get_text(row, "JobID"),
                  everywhere ? get_text(row, "Namespace") : NULL, get_text(row, "TaskGroup"),
                  NUM(get_int(row, "Priority")), NUM(get_int(row, "Allocations")), format_wait(row).text,
                  get_text(row, "Reason"), shape);
    }
    table_print(&table, "Nothing waits.");
    return NULL;
}

const Command queue_commands[] = {
    {"queue", "", "List the work that waits, in order",
     "Each row is one group of one job, in the order in which room is offered: by priority, and then parent jobs take "
     "turns. Positions count the work of every namespace. Work that waits for an earlier step or job has none yet. "
     "\"job why\" says more about one job.",
     FLAGS(TEXT("job", "JOB", "List only this job, or its children."),
           SWITCH("demand", "Sum up what more nodes would start, by node pool and shape."),
           TEXT("node-pool", "POOL", "With -demand, only for this pool."),
           NUMBER("per-page", "COUNT",
                  "List this many, and say how to get the next page. A table has " TABLE_ROWS " by default."),
           TEXT("page-token", "TOKEN", "Start where an earlier page ended."), JSON_FLAG),
     .run = queue},
    {0},
};
