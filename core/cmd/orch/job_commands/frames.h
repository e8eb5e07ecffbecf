/* Decodes a followed file or log, which comes as JSON objects, back to back. */
#pragma once

#include "cmd/orch/cli/remote.h"

/* Set the first group of members, and zero the rest. */
typedef struct {
    Sink *sink; /* takes the file's bytes */
    void *context;
    const char *name; /* of the log, for the warning that a part of it is missing */

    Buf pending;
    bool has_gap;
} Frames;

/* A Sink, whose context is the Frames. */
MUST_USE Error *frames_decode(void *frames, const void *data, size_t size);
void frames_free(Frames *frames);
#define AUTO_FRAMES CLEANUP(frames_free)
