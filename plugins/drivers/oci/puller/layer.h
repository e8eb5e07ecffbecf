/* Unpacks one layer as it arrives, and checks it. */
#pragma once

#include <stdatomic.h>

#include "drivers/oci/puller/entries.h"
#include "drivers/oci/puller/manifest.h"

typedef struct {
    int64_t max_bytes, max_files; /* of what it unpacks to */
    _Atomic int64_t *received;    /* optional: counts the bytes of the stream */
} UnpackOptions;

/* The stream is a tar archive, which may be compressed with gzip, zstd, xz or bzip2. A digest that `layer` leaves empty
 * is not checked. After a failure the tree holds anything, and must be removed. */
bool layer_unpack(Stream *stream, OrchCall *call, const ImageLayer *layer, const UnpackOptions *options,
                  LayerTree *tree);
