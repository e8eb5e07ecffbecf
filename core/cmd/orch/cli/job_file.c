/* Gathers a job file and the values of its variables from the command line and the environment. */
#include "cmd/orch/cli/job_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/os/file.h"
#include "cmd/orch/cli/print.h"
#include "cmd/orch/cli/remote.h"
#include "lang/hcl/decode.h"

typedef VEC(Buf) Bufs;

static void bufs_free(Bufs *bufs)
{
    VEC_EACH (buf, bufs)
        buf_free(&buf);
    vec_free(bufs);
}

const char *input_name(const char *path)
{
    return text_equal(path, "-") ? "stdin" : path;
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

Error *find_files(const char *folder, bool (*is_wanted)(const char *name), bool recursive, Strings *files)
{
    AUTO_STRINGS Strings names = {0};
    TRY(folder_list(folder, &names));
    VEC_EACH (name, &names) {
        AUTO_FREE char *path = xasprintf("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
        struct stat status;
        if (*name == '.' || lstat(path, &status) < 0)
            continue;
        if (S_ISDIR(status.st_mode) && recursive)
            TRY(find_files(path, is_wanted, recursive, files));
        else if (is_wanted(name) && !path_is_folder(path))
            strings_add(files, path);
    }
    return NULL;
}

/* `kept` owns the bytes. */
static Error *read_file(const char *path, Bufs *kept, JobspecFile *file)
{
    vec_push(kept, (Buf){0});
    Buf *bytes = &vec_last(kept);
    TRY(text_equal(path, "-") ? fd_read_all(STDIN_FILENO, "standard input", HCL_MAX_FILE_BYTES, bytes)
                              : file_read(path, HCL_MAX_FILE_BYTES, bytes));
    *file = (JobspecFile){input_name(path), buf_text(bytes), bytes->size};
    return NULL;
}

static void add_environment(StringMap *values, const char *prefix)
{
    for (char **entry = environ; *entry; entry++) {
        const char *name = text_after(*entry, prefix), *equals = name ? strchr(name, '=') : NULL;
        AUTO_FREE char *key = equals ? xmemdup(name, (size_t)(equals - name)) : NULL;
        if (key)
            string_map_set(values, key, equals + 1);
    }
}

Error *job_file_load(const Cli *cli, const char *path, JobspecInput input, Jobspec *jobspec)
{
    CLEANUP(bufs_free) Bufs kept = {0};
    AUTO_STRING_MAP StringMap flags = {0};
    TRY(cli_add_pairs(cli, "var", &flags));
    AUTO_STRING_MAP StringMap environment = {0};
    add_environment(&environment, "NOMAD_VAR_");
    add_environment(&environment, "ORCH_VAR_");

    AUTO_STRINGS Strings paths = cli_texts(cli, "var-file");
    AUTO_FREE JobspecFile *files = xcalloc(paths.count + 1, sizeof *files);
    for (size_t i = 0; i < paths.count; i++)
        TRY(read_file(paths.items[i], &kept, &files[i]));
    TRY(read_file(path, &kept, &input.file));

    AUTO_FREE char *folder = path_parent(path);
    input.folder = folder;
    input.api_json = cli_switch(cli, "json");
    input.lenient = text_equal(cli_text(cli, "hcl2-strict"), "false");
    input.flags = flags;
    input.environment = environment;
    input.variable_files.items = files;
    input.variable_files.count = paths.count;
    Error *error = jobspec_read(&input, jobspec);
    VEC_EACH (warning, &jobspec->warnings)
        print_warning(warning);
    return error;
}

Error *job_file_read(Cli *cli, const char *path, Job **job, json_t **submission)
{
    /* The server knows its own limits, and sends the warnings. Only here, though, can a mistake be given its place. */
    JobspecInput input = {.limits = cli_switch(cli, "output") ? NULL : &job_widest_limits};
    AUTO_JOBSPEC Jobspec jobspec = {0};
    TRY(job_file_load(cli, path, input, &jobspec));
    if (cli->namespace_name && !text_equal(cli->namespace_name, "*"))
        text_set(&jobspec.job->namespace_name, cli->namespace_name);
    if (cli->region)
        text_set(&jobspec.job->region, cli->region);
    *submission = BODY("{ss ss ss so}", "Source", jobspec.source, "Format", jobspec.is_api_json ? "json" : "hcl2",
                       "Variables", text_or_empty(jobspec.variables), "VariableFlags", json_of_map(&jobspec.values));
    *job = TAKE(jobspec.job);
    return NULL;
}

Error *spec_file_read(const char *path, const Type *type, const char *block, void *record)
{
    AUTO_BUF Buf text = {0};
    TRY(cli_read_input(path, &text));
    return hcl_read_record(type, block, input_name(path), &text, record);
}
