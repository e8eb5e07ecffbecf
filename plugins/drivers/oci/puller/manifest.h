/* Reads the documents that describe an image, in Docker's form and OCI's: indexes, manifests and configurations. */
#pragma once

#include "drivers/oci/puller/stream.h"
#include "orch/util/json.h"

#define MANIFEST_TYPES                                                                                                 \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "                            \
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"

enum {
    DOCUMENT_MAX_BYTES = 4 << 20,
    LAYERS_MAX = 256,
};

typedef struct {
    char digest[DIGEST_MAX + 1]; /* "" in an archive of Docker's, which has none for a layer as it is packed */
    int64_t size;                /* -1 if it is not known */
    const char *file;            /* in such an archive */
} Descriptor;

/* Where an image's parts are. `open` may be called on several threads at once. */
typedef struct Source Source;
struct Source {
    Stream *(*open)(Source *source, OrchCall *call, const Descriptor *descriptor, bool is_manifest);
};

typedef struct {
    Descriptor blob;
    Digest diff_id; /* of its tar archive */
} ImageLayer;

typedef struct {
    Digest id;
    Digest digest; /* of the document that a registry has under its name; else "" */
    json_t *configuration;
    ImageLayer layers[LAYERS_MAX]; /* from the bottom up */
    size_t layer_count;
} Image;

void image_free(Image *image);
#define AUTO_IMAGE __attribute__((cleanup(image_free)))

json_t *document_parse(OrchCall *call, const char *what, const char *text, size_t size);
/* Follows an index or a manifest to the image for this machine, as uname names it. */
bool image_resolve(Source *source, OrchCall *call, const char *machine, const json_t *document, Image *image);
/* The last step of that, once the image has its layers' blobs. */
bool image_configure(Source *source, OrchCall *call, const char *machine, const Descriptor *config, Image *image);
