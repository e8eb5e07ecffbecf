/* The command that lays out HCL files. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "cmd/orch/cli/job_file.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/cli/remote.h"
#include "lang/hcl/hcl.h"
#include "lang/hcl/layout.h"

static bool is_on_unless_denied(const Cli *cli, const char *flag)
{
    return !text_equal(cli_text(cli, flag), "false");
}

/* A link stays a link, and the file keeps its mode and, if it can, its owner. */
static Error *rewrite(const char *path, const Buf *text)
{
    AUTO_FREE char *target = realpath(path, NULL);
    struct stat file;
    if (!target || stat(target, &file) != 0 || access(target, W_OK) != 0)
        return error_system(errno, "cannot write %s", path);
    if (!S_ISREG(file.st_mode))
        return error_new(ERROR_INVALID, "%s is no plain file; add -write=false to print the result", path);
    TRY(file_replace(target, text->data, text->size, file.st_mode & 0777, WRITE_DURABLE));
    if (lchown(target, file.st_uid, file.st_gid) != 0 && errno != EPERM)
        return error_system(errno, "cannot give %s back to its owner", path);
    return NULL;
}

static Error *format_file(Cli *cli, const char *path)
{
    bool is_input = text_equal(path, "-"), checks = cli_switch(cli, "check");
    AUTO_BUF Buf before = {0}, after = {0};
    TRY(is_input ? fd_read_all(STDIN_FILENO, "standard input", HCL_MAX_FILE_BYTES, &before)
                 : file_read(path, HCL_MAX_FILE_BYTES, &before));
    TRY(hcl_lay_out(input_name(path), buf_text(&before), before.size, &after));
    bool differs = before.size != after.size || memcmp(buf_text(&before), buf_text(&after), after.size) != 0;
    bool writes = !is_input && is_on_unless_denied(cli, "write");
    bool lists = is_input ? checks : is_on_unless_denied(cli, "list");
    cli->status |= checks && differs;
    if (differs && writes && !checks)
        TRY(rewrite(path, &after));
    if (differs && lists)
        say("%s", input_name(path));
    return checks || writes || lists ? NULL : sink_to_output(NULL, after.data, after.size);
}

static bool is_hcl_name(const char *name)
{
    return text_ends_with(name, ".nomad") || text_ends_with(name, ".hcl");
}

static Error *format_files(Cli *cli)
{
    AUTO_STRINGS Strings files = {0};
    if (!cli->arguments.count)
        strings_add(&cli->arguments, ".");
    VEC_EACH (path, &cli->arguments) {
        if (path_is_folder(path))
            TRY(find_files(path, is_hcl_name, cli_switch(cli, "recursive"), &files));
        else
            strings_add(&files, path);
    }
    VEC_EACH (path, &files) {
        AUTO_ERROR Error *error = format_file(cli, path);
        if (error)
            print_problem("Error", error->message);
        cli->status |= error != NULL;
    }
    return NULL;
}

const Command fmt_commands[] = {
    {"fmt", "[PATH...]", "Lay out job files and other HCL in the usual way",
     "Only spaces change. A PATH is a file, - for standard input, or a folder, whose .nomad and .hcl files are taken; "
     "the default is the present folder. A file that does not parse is left as it is.",
     FLAGS(SWITCH("check", "Change nothing, and exit with 1 if a file would change."),
           SWITCH("list", "With -list=false, do not name the files that change."),
           SWITCH("write", "With -write=false, change nothing. With -list=false too, print the result."),
           SWITCH("recursive", "Take the folders in a folder too.")),
     .run = format_files, .offline = true},
    {0},
};
