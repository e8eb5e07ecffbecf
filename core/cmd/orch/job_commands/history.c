/* The commands that show what has run, and what it used. */
#include "cmd/orch/job_commands/show.h"

#define TABLE_ROWS "100"

static double get_real(const json_t *row, const char *key)
{
    return json_number_value(get(row, key));
}

static ShortText format_seconds(double seconds)
{
    int64_t step_ns = seconds < 10 ? MILLISECOND : SECOND;
    return duration_format((int64_t)(seconds * (double)SECOND) / step_ns * step_ns);
}

static ShortText format_hours(double seconds, double per_unit)
{
    ShortText text;
    snprintf(text.text, sizeof text.text, "%.2f", seconds / per_unit / 3600);
    return text;
}

static const char *describe_outcome(const json_t *row)
{
    return get_bool(row, "TimedOut")                                        ? "timed out"
           : get_bool(row, "OOMKilled") && get_is(row, "Outcome", "failed") ? "out of memory"
                                                                            : get_text(row, "Outcome");
}

static Error *history(Cli *cli)
{
    AUTO_JSON json_t *rows = NULL;
    bool is_short = !cli_switch(cli, "json") && !cli_text(cli, "per-page");
    TRY(remote_list(cli, &rows, "/v1/history?job=%s&since=%s&failed=%s&per_page=%s", cli_text(cli, "job"),
                    cli_text(cli, "since"), if_set(cli_switch(cli, "failed")), is_short ? TABLE_ROWS : NULL));
    if (cli_switch(cli, "json"))
        return print_json(rows);
    bool everywhere = text_equal(cli->namespace_name, "*"), verbose = cli_switch(cli, "verbose");
    bool has_reasons = verbose || cli_switch(cli, "failed");
    Table table = {0};
    table_add(&table, "ID", "Job", everywhere ? "Namespace" : NULL, "Group", "Submitter", "Node", "Ended", "Ran",
              "Outcome", "Exit", verbose ? "Reserved" : NULL, verbose ? "CPU Time" : NULL,
              verbose ? "Peak Memory" : NULL, has_reasons ? "Reason" : NULL);
    JSON_EACH (row, rows) {
        AUTO_FREE char *reserved = describe_shape(row);
        int64_t peak_bytes = get_int(row, "MeasuredPeakMemoryBytes");
        ShortText cpu_time = format_seconds(get_real(row, "MeasuredCPUSeconds")), peak = format_bytes(peak_bytes);
        table_add(&table, SHORT(cli, get_text(row, "ID")), get_text(row, "JobID"),
                  everywhere ? get_text(row, "Namespace") : NULL, get_text(row, "TaskGroup"),
                  get_text(row, "Submitter"), get_text(row, "NodeName"), AGE(cli, get_time(row, "EndedAt")),
                  format_seconds(get_real(row, "RunSeconds")).text, describe_outcome(row),
                  get_int(row, "ExitCode") < 0 ? "-" : NUM(get_int(row, "ExitCode")), verbose ? reserved : NULL,
                  verbose ? (peak_bytes ? cpu_time.text : "-") : NULL, verbose ? (peak_bytes ? peak.text : "-") : NULL,
                  has_reasons ? get_text(row, "Reason") : NULL);
    }
    table_print(&table, "The history has no such allocation.");
    return NULL;
}

/* The caller frees it. */
static char *describe_device_hours(const json_t *devices)
{
    Buf text = {0};
    AUTO_STRINGS Strings names = get_keys(devices);
    VEC_EACH (name, &names)
        buf_printf(&text, "%s%s %s", text.size ? ", " : "",
                   format_hours(json_number_value(json_object_get(devices, name)), 1).text, name);
    if (!text.size)
        buf_add_text(&text, "-");
    return buf_take(&text);
}

/* NULL, which leaves the column out, unless the rows are grouped by the key. */
static const char *if_grouped(const json_t *row, const char *key, const char *text)
{
    return get(row, key) ? text ?: get_text(row, key) : NULL;
}

static Error *usage(Cli *cli)
{
    AUTO_JSON json_t *rows = NULL;
    TRY(remote_list(cli, &rows, "/v1/usage?job=%s&since=%s&by=%s&failed=%s", cli_text(cli, "job"),
                    cli_text(cli, "since"), cli_text(cli, "by"), if_set(cli_switch(cli, "failed"))));
    if (cli_switch(cli, "json"))
        return print_json(rows);
    const json_t *first = json_array_get(rows, 0);
    Table table = {0};
    table_add(&table, if_grouped(first, "Day", "Day"), if_grouped(first, "Namespace", "Namespace"),
              if_grouped(first, "JobID", "Job"), if_grouped(first, "Submitter", "Submitter"), "Running", "Ended",
              "Failed", "Hours", "GHz Hours", "GiB Hours", "Device Hours", "Measured CPU Hours");
    JSON_EACH (row, rows) {
        AUTO_FREE char *devices = describe_device_hours(get(row, "DeviceSeconds"));
        table_add(&table, if_grouped(row, "Day", NULL), if_grouped(row, "Namespace", NULL),
                  if_grouped(row, "JobID", NULL), if_grouped(row, "Submitter", NULL), NUM(get_int(row, "Running")),
                  NUM(get_int(row, "Ended")), NUM(get_int(row, "Failed")),
                  format_hours(get_real(row, "RunSeconds"), 1).text,
                  format_hours(get_real(row, "CPUMHzSeconds"), 1000).text,
                  format_hours(get_real(row, "MemoryMBSeconds"), 1024).text, devices,
                  format_hours(get_real(row, "MeasuredCPUSeconds"), 1).text);
    }
    table_print(&table, cli_switch(cli, "failed") ? "Nothing has failed." : "Nothing was used.");
    return NULL;
}

#define PAGE_TOKEN_FLAG TEXT("page-token", "TOKEN", "Start where an earlier page ended.")

const Command history_commands[] = {
    {"history", "", "List the allocations that have ended, newest first",
     "The history outlasts garbage collection. It keeps up to 50,000 allocations for 30 days, and drops successes "
     "before failures.",
     FLAGS(TEXT("job", "JOB", "List only this job, or its children."),
           TEXT("since", "TIME", "List only what ended since then: 12h, 7d, 2027-01-31 or 2027-01-31T18:00:00Z."),
           SWITCH("failed", "List only what failed or was lost, with the reasons."),
           NUMBER("per-page", "COUNT",
                  "List this many, and say how to get the next page. A table has " TABLE_ROWS " by default."),
           PAGE_TOKEN_FLAG, VERBOSE_FLAG, JSON_FLAG),
     .run = history},
    {"usage", "", "Sum up what work has reserved and used",
     "Each figure but the last is what was reserved, times the time that it ran, with what still runs up to now. "
     "Totals are kept by days of UTC, for 100 days. Children count under their parent job.",
     FLAGS(TEXT("by", "KEYS",
                "Group by any of namespace, job, submitter and day, with commas. The default is namespace."),
           TEXT("job", "JOB", "Count only this job, with its children."),
           TEXT("since", "TIME", "Count from the start of the day of this time: 7d, 12h or 2027-01-31."),
           SWITCH("failed", "Show only the rows that have failures."),
           NUMBER("per-page", "COUNT", "List this many, and say how to get the next page."), PAGE_TOKEN_FLAG,
           JSON_FLAG),
     .run = usage},
    {0},
};
