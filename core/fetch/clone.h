/* Fetches a repository with the node's git. */
#pragma once

#include "fetch/source.h"
#include "model/cluster/fetch.h"

/* Makes the working tree `scratch`/tree. `scratch` is a private, empty folder. */
MUST_USE Error *clone_repository(const FetchRequest *request, const Source *source, const char *scratch);
