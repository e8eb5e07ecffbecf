/* Fetches a repository with the node's git. */
#pragma once

#include "providers/fetch/request.h"
#include "source.h"

/* Makes the working tree `scratch`/tree. `scratch` is a private, empty folder. */
bool clone_repository(OrchCall *call, const Request *request, const Source *source, const char *scratch);
