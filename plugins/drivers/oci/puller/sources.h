/* The two ways to get an image into the store. `machine` is the node's, as uname names it. */
#pragma once

#include "drivers/oci/reference.h"
#include "drivers/oci/request.h"

/* From one of the request's endpoints. */
bool registry_pull(OrchCall *call, const PullRequest *request, const json_t *endpoint, const Reference *reference,
                   const char *machine);
/* From its archive, which `docker save` wrote, or which holds an OCI layout. */
bool archive_load(OrchCall *call, const PullRequest *request, const Reference *reference, const char *machine);
