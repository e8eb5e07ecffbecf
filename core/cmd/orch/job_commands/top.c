/* `orch top`: what the running work uses now, beside what it reserves. */
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cmd/orch/job_commands/show.h"

#define CLEAR_SCREEN "\033[H\033[2J"

enum {
    OTHER_LINES = 6, /* above and below the rows */
};

/* The caller frees these. */
static char *describe_cpu(const json_t *row)
{
    int64_t used = get_int(row, "UsedCPU"), reserved = get_int(row, "ReservedCPU");
    return xasprintf("%s of %s (%.0f%%)", NUM(used), MHZ(reserved), 100 * (double)used / (double)MAX(reserved, 1));
}

static char *describe_memory(const json_t *row)
{
    int64_t used = get_int(row, "UsedMemoryBytes");
    int64_t reserved = saturating_multiply(get_int(row, "ReservedMemoryMB"), MEBIBYTE);
    return xasprintf("%s of %s (%.0f%%)", BYTES(used), BYTES(reserved), 100 * (double)used / (double)MAX(reserved, 1));
}

static void add_row(const Cli *cli, Table *table, const json_t *row, bool with_namespace)
{
    int64_t allocs = get_int(row, "Allocations"), unmeasured = get_int(row, "Unmeasured");
    AUTO_FREE char *cpu = describe_cpu(row), *memory = describe_memory(row);
    AUTO_FREE char *count =
        unmeasured ? xasprintf("%s (%s not measured)", NUM(allocs), NUM(unmeasured)) : xstrdup(NUM(allocs));
    AUTO_FREE char *capacity = xasprintf("%s, %s", MHZ(get_int(row, "CapacityCPU")),
                                         BYTES(saturating_multiply(get_int(row, "CapacityMemoryMB"), MEBIBYTE)));
    bool is_alloc = get(row, "ID"), is_measured = unmeasured < allocs;
    table_add(table, is_alloc ? SHORT(cli, get_text(row, "ID")) : NULL,
              get(row, "JobID") ? get_text(row, is_alloc ? "Name" : "JobID") : NULL,
              with_namespace ? get_text(row, "Namespace") : NULL, get(row, "NodeID") ? get_text(row, "NodeName") : NULL,
              is_alloc ? NULL : count, is_measured ? cpu : "-", is_measured ? memory : "-",
              get(row, "CapacityCPU") ? capacity : NULL);
}

static void show_top(const Cli *cli, const json_t *top)
{
    const json_t *total = get(top, "Total"), *rows = get(top, "Rows"), *first = json_array_get(rows, 0);
    AUTO_FREE char *cpu = describe_cpu(total), *memory = describe_memory(total);
    int64_t allocs = get_int(total, "Allocations"), unmeasured = get_int(total, "Unmeasured");
    if (!allocs) {
        say("Nothing is running.");
        return;
    }
    say("%s allocation%s running. CPU: %s. Memory: %s.", NUM(allocs), plural(allocs), cpu, memory);
    if (unmeasured)
        say_in(TONE_DOUBTFUL, "The use of %s is missing: their nodes or drivers gave no figures.", NUM(unmeasured));
    say("%s", "");
    bool is_alloc = get(first, "ID");
    bool with_namespace = get(first, "Namespace") && (text_equal(cli->namespace_name, "*") || !get(first, "JobID"));
    Table table = {0};
    table_add(&table, is_alloc ? "ID" : NULL, get(first, "JobID") ? (is_alloc ? "Name" : "Job") : NULL,
              with_namespace ? "Namespace" : NULL, get(first, "NodeID") ? "Node" : NULL,
              is_alloc ? NULL : "Allocations", "CPU Used", "Memory Used",
              get(first, "CapacityCPU") ? "Capacity" : NULL);
    JSON_EACH (row, rows)
        add_row(cli, &table, row, with_namespace);
    table_print(&table, "");
    int64_t more = get_int(top, "RowCount") - (int64_t)json_array_size(rows);
    if (more > 0)
        say("and %s more", NUM(more));
}

/* As many as the terminal holds, or else the API's default. */
static ShortText count_rows(const Cli *cli, bool is_live)
{
    struct winsize size = {0};
    if (cli_text(cli, "n"))
        return format_number(cli_number(cli, "n", 0), "");
    if (is_live && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > OTHER_LINES)
        return format_number(size.ws_row - OTHER_LINES, "");
    return (ShortText){0};
}

static Error *top(Cli *cli)
{
    int64_t interval_ns = 0, pause_ns = SECOND;
    TRY_WRAP(duration_parse(text_or(cli_text(cli, "interval"), "2s"), &interval_ns), "-interval");
    if (interval_ns < SECOND)
        return cli_misuse(cli, "-interval must be at least 1s");
    AUTO_JSON json_t *job = NULL;
    AUTO_JSON json_t *node = NULL;
    AUTO_JSON json_t *answer = NULL;
    if (cli_argument(cli, 0))
        TRY(find_job(cli, cli_argument(cli, 0), &job));
    if (cli_text(cli, "node"))
        TRY(find_node(cli, cli_text(cli, "node"), &node));
    if (!cli->namespace_name)
        cli->namespace_name = xstrdup("*");
    bool is_live = isatty(STDOUT_FILENO) && !cli_switch(cli, "once") && !cli_switch(cli, "json");
    /* Processor time is averaged since the last question, so the first answer is not shown. */
    for (bool is_first = true;; is_first = false) {
        TRY(remote_get(cli, &answer, "/v1/top?job=%s&node_id=%s&by=%s&sort=%s&per_page=%s", get_text(job, "ID"),
                       get_text(node, "ID"), text_or(cli_text(cli, "by"), job ? "alloc" : "job"), cli_text(cli, "sort"),
                       count_rows(cli, is_live).text));
        if (!is_first && cli_switch(cli, "json"))
            return print_json(answer);
        if (!is_first) {
            fputs(is_live ? CLEAR_SCREEN : "", stdout);
            show_top(cli, answer);
            if (!is_live || fflush(stdout) != 0)
                return NULL;
            pause_ns = interval_ns;
        }
        nanosleep(&(struct timespec){(time_t)(pause_ns / SECOND), (long)(pause_ns % SECOND)}, NULL);
    }
}

const Command top_commands[] = {
    {"top", "[JOB]", "Show what the running work uses now, beside what it reserves",
     "It covers every namespace that you may read, unless one is named. A periodic or parameterized job counts its "
     "children. On a terminal it redraws until you press Ctrl-C. Elsewhere it measures for a second, and prints once.",
     FLAGS(TEXT("by", "KEY",
                "Give a row to each namespace, job, node or alloc. The default is job, or alloc for one job."),
           TEXT("sort", "KEY", "Put first what uses the most cpu, which is the default, or memory."),
           TEXT("node", "NODE", "Count only what runs on this node, by id or name."),
           NUMBER("n", "ROWS", "Show this many rows, or with 0 all. The default is what fits, or 100."),
           TEXT("interval", "DURATION", "Redraw this often. The default is 2s."),
           SWITCH("once", "Print once, even on a terminal."), VERBOSE_FLAG, JSON_FLAG),
     .run = top},
    {0},
};
