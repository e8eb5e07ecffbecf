/* `alloc fs`, which lists and prints an allocation's files. */
#include "cmd/orch/job_commands/show.h"
#include "cmd/orch/job_commands/tail.h"

static Error *list_files(const Cli *cli, const json_t *files)
{
    if (cli_switch(cli, "json"))
        return print_json(files);
    Table table = {0};
    table_add(&table, "Mode", "Size", "Modified Time", "Name");
    JSON_EACH (file, files) {
        AUTO_FREE char *name = xasprintf("%s%s", get_text(file, "Name"), get_bool(file, "IsDir") ? "/" : "");
        table_add(&table, get_text(file, "FileMode"),
                  cli_switch(cli, "H") ? NUM(get_int(file, "Size")) : BYTES(get_int(file, "Size")),
                  TIME(get_time(file, "ModTime")), name);
    }
    table_print(&table, "No files");
    return NULL;
}

static Error *alloc_fs(Cli *cli)
{
    AUTO_JSON json_t *alloc = NULL;
    AUTO_JSON json_t *file = NULL;
    AUTO_JSON json_t *files = NULL;
    TRY(check_tail_flags(cli));
    TRY(find_target_alloc(cli, &alloc));
    const char *id = get_text(alloc, "ID"), *path = text_or(cli_argument(cli, 1), "/");
    TRY(remote_get(cli, &file, "/v1/client/fs/stat/%s?path=%s", id, path));
    if (cli_switch(cli, "stat"))
        return list_files(cli, files = BODY("[O]", file));
    if (!get_bool(file, "IsDir"))
        return print_source(
            &(Source){.cli = cli, .alloc_id = id, .path = path, .size = get_int(file, "Size"), .sink = sink_to_output});
    TRY(remote_get(cli, &files, "/v1/client/fs/ls/%s?path=%s", id, path));
    return list_files(cli, files);
}

const Command alloc_file_commands[] = {
    {"alloc fs", "ALLOCATION [PATH]", "List an allocation's folder, or print a file in it",
     "PATH starts at the allocation's folder, which holds \"alloc\" and a folder for each task. A task's secrets "
     "cannot be read.",
     FLAGS(SWITCH("stat", "Describe the file or folder itself."), SWITCH("H", "Give sizes in bytes."), TAIL_FLAGS,
           JOB_FLAG, GROUP_FLAG, SWITCH("json", "Print a listing as JSON.")),
     .run = alloc_fs},
    {0},
};
