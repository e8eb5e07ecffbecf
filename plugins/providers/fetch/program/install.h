/* Puts what was fetched at its destination. No entry, link or destination leads out of the allocation's folder, and
 * what is unpacked stays within the request's limits. */
#pragma once

#include "providers/fetch/request.h"
#include "source.h"

/* Unpacks a download, or copies it, as the source's packing says. */
bool install_download(OrchCall *call, const Request *request, const Source *source, int fd);
/* Copies a folder's contents. */
bool install_tree(OrchCall *call, const Request *request, const Source *source, const char *tree);
