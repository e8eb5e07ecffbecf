/* A node whose disk takes no writes reserves all of it, so that nothing fits there under any version of the servers,
 * and gives the reason as the error of a probe. */
#pragma once

#include "model/cluster/node.h"

#define DISK_PROBE "disk"

static inline void node_set_disk_trouble(Node *node, const char *trouble)
{
    Probe *probe = records_add_new(&node->probes, &probe_type);
    probe->name = xstrdup(DISK_PROBE);
    probe->error = xstrdup(trouble);
    node->reserved.disk_mb = MAX(node->reserved.disk_mb, node->total.disk_mb);
}

/* NULL if it has none. */
static inline const char *node_disk_trouble(const Node *node)
{
    VEC_EACH (probe, &node->probes)
        if (node->reserved.disk_mb >= node->total.disk_mb && text_equal(probe->name, DISK_PROBE) && probe->error)
            return probe->error;
    return NULL;
}
