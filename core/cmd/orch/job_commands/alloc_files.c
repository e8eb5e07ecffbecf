/* The commands that read from an allocation's node: logs and fs. What they print is the task's bytes, unchanged. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/file.h"
#include "cmd/orch/job_commands/frames.h"
#include "cmd/orch/job_commands/show.h"

enum {
    DEFAULT_TAIL_LINES = 10,
    FIRST_TAIL_BYTES = 16 << 10,
};

/* A log, or a file. */
typedef struct {
    const Cli *cli;
    const char *alloc_id;
    const char *task, *stream; /* of a log */
    const char *path;          /* of a file, */
    int64_t size;              /* and its size */
    int out;
} Source;

static Error *write_out(void *context, const void *data, size_t size)
{
    return fd_write_all(((Source *)context)->out, "the output", data, size);
}

/* The last `bytes` bytes, or with a negative number, all. */
static Error *read_end(Source *source, int64_t bytes, bool follow, Sink *sink, void *context)
{
    AUTO_FRAMES Frames frames = {sink, context, .name = source->path ?: source->stream};
    if (!source->path)
        return remote_stream(source->cli, follow ? frames_decode : sink, follow ? &frames : context,
                             "/v1/client/fs/logs/%s?task=%s&type=%s&plain=%s&follow=%s&origin=%s&offset=%s",
                             source->alloc_id, source->task, source->stream, if_set(!follow), if_set(follow),
                             bytes < 0 ? "start" : "end", NUM(MAX(bytes, 0)));
    int64_t offset = bytes < 0 ? 0 : MAX(source->size - bytes, 0);
    if (follow)
        return remote_stream(source->cli, frames_decode, &frames,
                             "/v1/client/fs/stream/%s?path=%s&origin=start&offset=%s", source->alloc_id, source->path,
                             NUM(offset));
    if (bytes < 0)
        return remote_stream(source->cli, sink, context, "/v1/client/fs/cat/%s?path=%s", source->alloc_id,
                             source->path);
    if (offset == source->size)
        return NULL;
    return remote_stream(source->cli, sink, context, "/v1/client/fs/readat/%s?path=%s&offset=%s&limit=%s",
                         source->alloc_id, source->path, NUM(offset), NUM(source->size - offset));
}

/* Reads ever more of the end, until it holds that many lines. */
static Error *read_last_lines(Source *source, int64_t lines, Buf *tail)
{
    for (int64_t bytes = FIRST_TAIL_BYTES; lines; bytes *= 8) {
        buf_resize(tail, 0);
        TRY(read_end(source, bytes, false, sink_to_buf, tail));
        int64_t found = 0;
        for (size_t at = tail->size - (tail->size > 0); at--;)
            if (tail->data[at] == '\n' && ++found == lines) {
                buf_consume(tail, at + 1);
                return NULL;
            }
        if ((int64_t)tail->size < bytes)
            break;
    }
    return NULL;
}

static Error *print_source(Source *source)
{
    const Cli *cli = source->cli;
    bool follow = cli_switch(cli, "f");
    int64_t bytes = cli_number(cli, "c", -1);
    if (bytes < 0 && (cli_switch(cli, "tail") || cli_text(cli, "n"))) {
        AUTO_BUF Buf tail = {0};
        TRY(read_last_lines(source, cli_number(cli, "n", DEFAULT_TAIL_LINES), &tail));
        if (!follow)
            return write_out(source, buf_text(&tail), tail.size);
        bytes = (int64_t)tail.size;
    }
    return read_end(source, bytes, follow, write_out, source);
}

static Error *check_tail_flags(const Cli *cli)
{
    if (cli_number(cli, "n", 0) < 0 || cli_number(cli, "c", 0) < 0)
        return cli_misuse(cli, "-n and -c cannot be negative");
    return cli_text(cli, "n") && cli_text(cli, "c") ? cli_misuse(cli, "give -n or -c, not both") : NULL;
}

static void *print_on_thread(void *source)
{
    return print_source(source);
}

static Error *alloc_logs(Cli *cli)
{
    AUTO_JSON json_t *alloc = NULL;
    const char *task;
    TRY(check_tail_flags(cli));
    TRY(find_target_alloc(cli, &alloc));
    TRY(find_task(alloc, text_or(cli_text(cli, "task"), cli_argument(cli, 1)), &task));
    bool unsaid = !cli_text(cli, "stdout") && !cli_text(cli, "stderr");
    bool errors = cli_switch(cli, "stderr"), both = unsaid ? cli_switch(cli, "f") : errors && cli_switch(cli, "stdout");

    Source first = {.cli = cli, .alloc_id = get_text(alloc, "ID"), .task = task, .out = STDOUT_FILENO};
    first.stream = errors && !both ? "stderr" : "stdout";
    if (!both)
        return print_source(&first);
    Source second = first;
    second.stream = "stderr";
    second.out = STDERR_FILENO;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, print_on_thread, &second);
    if (failure)
        return error_system(failure, "cannot start a thread");
    Error *error = print_source(&first);
    if (error) {
        /* The other stream may never end. */
        print_problem("Error", error->message);
        _exit(1);
    }
    pthread_join(thread, (void **)&error);
    return error;
}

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
            &(Source){.cli = cli, .alloc_id = id, .path = path, .size = get_int(file, "Size"), .out = STDOUT_FILENO});
    TRY(remote_get(cli, &files, "/v1/client/fs/ls/%s?path=%s", id, path));
    return list_files(cli, files);
}

#define TAIL_FLAGS                                                                                                     \
    SWITCH("f", "Keep printing what is added."), SWITCH("tail", "Start at the last 10 lines."),                        \
        NUMBER("n", "LINES", "Start this many lines from the end."),                                                   \
        NUMBER("c", "BYTES", "Start this many bytes from the end.")

const Command alloc_file_commands[] = {
    {"alloc logs", "ALLOCATION [TASK]", "Print a task's output",
     "It prints the task's standard output, or with -f both of its streams, each to its own.",
     FLAGS(SWITCH("stdout", "Print the task's standard output."), SWITCH("stderr", "Print the task's standard error."),
           TAIL_FLAGS, TASK_FLAG, JOB_FLAG, GROUP_FLAG),
     .run = alloc_logs},
    {"alloc fs", "ALLOCATION [PATH]", "List an allocation's folder, or print a file in it",
     "PATH starts at the allocation's folder, which holds \"alloc\" and a folder for each task. A task's secrets "
     "cannot be read.",
     FLAGS(SWITCH("stat", "Describe the file or folder itself."), SWITCH("H", "Give sizes in bytes."), TAIL_FLAGS,
           JOB_FLAG, GROUP_FLAG, SWITCH("json", "Print a listing as JSON.")),
     .run = alloc_fs},
    {0},
};
