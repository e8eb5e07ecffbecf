/* Puts an image's layers in the store. */
#pragma once

#include "drivers/oci/puller/manifest.h"
#include "drivers/oci/request.h"

/* Gets the layers that the store lacks, several at once, and writes the image's record: see request.h. */
bool image_install(Source *source, OrchCall *call, const PullRequest *request, const Reference *reference,
                   const Image *image);
bool record_write(OrchCall *call, const PullRequest *request, const json_t *record);
