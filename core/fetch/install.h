/* Puts what was fetched at its destination. No entry, link or destination leads out of the allocation's folder, and
 * what is unpacked stays within the request's limits. */
#pragma once

#include "fetch/source.h"
#include "model/cluster/fetch.h"

/* Unpacks a download, or copies it, as the source's packing says. */
MUST_USE Error *install_download(const FetchRequest *request, const Source *source, int fd);
/* Copies a folder's contents. */
MUST_USE Error *install_tree(const FetchRequest *request, const Source *source, const char *tree);
