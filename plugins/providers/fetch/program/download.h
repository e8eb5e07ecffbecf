/* Downloads a file over HTTP, and checks its checksum. */
#pragma once

#include "providers/fetch/request.h"
#include "source.h"

/* `fd` gets a nameless file on the allocation's disk, positioned at its start. The caller closes it, even on failure.
 */
bool download(OrchCall *call, const Request *request, const Source *source, int *fd);
