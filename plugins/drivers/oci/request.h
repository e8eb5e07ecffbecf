/* What the plugin and orch-oci-puller agree on.
 *
 * The puller reads a request, as JSON, on its standard input. It writes lines of progress to its standard output. It
 * unpacks in `staging`, moves the layers to `layers` once all are verified and on disk, and leaves the image's record
 * in `staging`, as IMAGE_RECORD. Otherwise it writes the reason to its standard error, and exits with 1.
 *
 * A record has the image's "name" and "id"; the "config" of its configuration; and "layers", the names of its folders
 * in `layers`, from the bottom up. A layer's name is its chain id, which stands for all the layers up to it. One
 * from a registry also has the "digest" of the manifest or index that its name stood for. */
#pragma once

#include "orch/util/json.h"

#define IMAGE_RECORD "image.json"

typedef struct {
    const char *image, *staging, *layers;
    const char *archive; /* a file to take the image from, or "" */
    /* Where else to get it, in order. Each has "address", and may have "ca_file", "insecure" and "credentials". */
    json_t *endpoints;
    json_t *stored; /* the record that the store has under this name, whose layers are all there; or null */
    const char *certs_dir;
    json_int_t timeout_ms, silence_ms;
    json_int_t max_layer_bytes, max_layer_files;
} PullRequest;

/* For json_pack, with AT as nothing, and json_unpack, with AT as &. */
#define PULL_REQUEST_FORMAT "{ss ss ss ss so so ss sI sI sI sI}"
#define PULL_REQUEST_MEMBERS(AT, request)                                                                              \
    "image", AT(request).image, "staging", AT(request).staging, "layers", AT(request).layers, "archive",               \
        AT(request).archive, "endpoints", AT(request).endpoints, "stored", AT(request).stored, "certs_dir",            \
        AT(request).certs_dir, "timeout_ms", AT(request).timeout_ms, "silence_ms", AT(request).silence_ms,             \
        "max_layer_bytes", AT(request).max_layer_bytes, "max_layer_files", AT(request).max_layer_files
