/* Writes the entries of a layer's tar archive into a folder, in the form that overlayfs reads. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include "orch/call.h"
#include "orch/util/json.h"

#define OPAQUE_ATTRIBUTE "trusted.overlay.opaque"

typedef struct {
    int root;
    /* What only the layers below can settle, so that all layers can be unpacked at once. */
    json_t *implied_folders; /* a set of the folders that it has entries in, but no entry for */
    json_t *outside_links;   /* maps each hard link whose target it lacks to that target */
    size_t pending_bytes;

    /* The folder of the last entry, which the next one is likely to share. */
    char *parent_path;
    int parent;
    struct stat parent_before;
} LayerTree;

/* Takes the descriptor, of an empty folder that nobody else can write. */
LayerTree layer_tree_new(int root);
void layer_tree_free(LayerTree *tree);

bool layer_tree_add(LayerTree *tree, OrchCall *call, struct archive *tar, struct archive_entry *entry);
/* After the last entry, with the finished layers below it, from the bottom up. */
bool layer_tree_finish(LayerTree *tree, OrchCall *call, const int *below, size_t count);
