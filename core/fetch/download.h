/* Downloads a file over HTTP, and checks its checksum. */
#pragma once

#include "fetch/source.h"
#include "model/cluster/fetch.h"

/* `fd` gets a nameless file on the allocation's disk, positioned at its start. The caller closes it, even on failure.
 */
MUST_USE Error *download(const FetchRequest *request, const Source *source, int *fd);
