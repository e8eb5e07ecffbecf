/* Reads a log or a file from an allocation's node. What is printed is the task's bytes, unchanged. */
#include "cmd/orch/job_commands/tail.h"

#include "cmd/orch/cli/print.h"
#include "cmd/orch/job_commands/frames.h"

enum {
    DEFAULT_TAIL_LINES = 10,
    FIRST_TAIL_BYTES = 16 << 10,
};

/* The last `bytes` bytes, or with a negative number, all. */
static Error *read_end(const Source *source, int64_t bytes, bool follow, Sink *sink, void *context)
{
    AUTO_FRAMES Frames frames = {sink, context, .name = source->path ?: source->stream};
    if (!source->path)
        return remote_stream(
            source->cli, follow ? frames_decode : sink, follow ? &frames : context,
            "/v1/client/fs/logs/%s?task=%s&type=%s&plain=%s&follow=%s&origin=%s&offset=%s&since=%s&until_ended=%s",
            source->alloc_id, source->task, source->stream, if_set(!follow), if_set(follow),
            bytes < 0 ? "start" : "end", NUM(MAX(bytes, 0)), source->since, if_set(follow && source->until_ended));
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
static Error *read_last_lines(const Source *source, int64_t lines, Buf *tail)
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

Error *print_source(const Source *source)
{
    const Cli *cli = source->cli;
    bool follow = cli_switch(cli, "f");
    int64_t bytes = source->is_whole ? -1 : cli_number(cli, "c", -1);
    if (bytes < 0 && !source->is_whole && (cli_switch(cli, "tail") || cli_text(cli, "n"))) {
        AUTO_BUF Buf tail = {0};
        TRY(read_last_lines(source, cli_number(cli, "n", DEFAULT_TAIL_LINES), &tail));
        if (!follow)
            return source->sink(source->context, buf_text(&tail), tail.size);
        bytes = (int64_t)tail.size;
    }
    return read_end(source, bytes, follow, source->sink, source->context);
}

Error *check_tail_flags(const Cli *cli)
{
    if (cli_number(cli, "n", 0) < 0 || cli_number(cli, "c", 0) < 0)
        return cli_misuse(cli, "-n and -c cannot be negative");
    return cli_text(cli, "n") && cli_text(cli, "c") ? cli_misuse(cli, "give -n or -c, not both") : NULL;
}
