/* Decodes a followed file or log. */
#include "cmd/orch/job_commands/frames.h"

#include "cmd/orch/job_commands/show.h"

static Error *take_frame(Frames *frames, const json_t *frame)
{
    if (get_is(frame, "FileEvent", "output skipped")) {
        AUTO_FREE char *warning = xasprintf("%s: %s", frames->name, get_text(frame, "Message"));
        print_warning(warning);
        frames->has_gap = true;
    }
    AUTO_BUF Buf bytes = {0};
    TRY(base64_decode(&bytes, get_text(frame, "Data"), strlen(get_text(frame, "Data"))));
    return bytes.size ? frames->sink(frames->context, bytes.data, bytes.size) : NULL;
}

Error *frames_decode(void *context, const void *data, size_t size)
{
    Frames *frames = context;
    Buf *pending = &frames->pending;
    buf_add(pending, data, size);
    while (pending->size > 0 && memchr(pending->data, '}', pending->size)) {
        json_error_t end;
        AUTO_JSON json_t *frame = json_loadb(pending->data, pending->size, JSON_DISABLE_EOF_CHECK, &end);
        if (!frame)
            break;
        buf_consume(pending, (size_t)end.position);
        TRY(take_frame(frames, frame));
    }
    return NULL;
}

void frames_free(Frames *frames)
{
    buf_free(&frames->pending);
}
