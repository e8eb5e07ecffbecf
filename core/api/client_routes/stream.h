/* Sends an allocation's file or log to a caller, as fast as the caller takes it. */
#pragma once

#include "api/request/route.h"
#include "client/context/runners.h"
#include "client/files/files.h"

typedef struct {
    bool follow;      /* at the end, wait for more */
    bool framed;      /* as JSON frames, not bare bytes */
    bool until_ended; /* follow only until all of the allocation's tasks are dead */
} StreamStyle;

/* Reads ?offset and ?origin into the reader. */
MUST_USE Error *request_position(const Request *request, FileReader *reader);
/* Takes the request's exchange and what the reader holds, and returns NULL. */
Error *request_stream(Request *request, const AllocRunner *alloc, FileReader reader, StreamStyle style);
