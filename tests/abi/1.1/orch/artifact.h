/* An artifact plugin fetches the `source` of a task's `artifact` block into the task's folder. Since 1.1.
 *
 * The job's author chooses the source and the destination, and tasks of the group may run meanwhile and plant links,
 * while the plugin has the agent's rights. So write only through orch/util/beneath.h, and read no file of the node that
 * the operator has not offered. */
#pragma once

#include "orch/plugin.h"

#define ORCH_ARTIFACT "orch.artifact/1"

/* An agent trusts requests from its own user over loopback, unless they have this header, whose value says why not.
 * Send it once you follow a redirect, or a server could have you fetch the cluster's secrets into a task. */
#define ORCH_RESTRICTED_HEADER "X-Orch-Restricted"

/* One `artifact` block, with every reference filled in. */
typedef struct OrchFetch {
    size_t size;
    const char *source;      /* It may hold credentials: keep them out of messages. */
    const char *root;        /* The allocation's folder, outside which nothing may be written. */
    const char *task;        /* The task's name, which is also that of its folder in `root`. */
    const char *destination; /* Relative to `root`. It may not exist yet, and may try to lead out. */
    /* "file": the destination is the file to write. "dir": it is a folder, and the source must be one, or an archive.
     * "any": it is a folder, into which goes the file, or what the folder or archive holds. */
    const char *mode;
    /* Maps of strings. Refuse what you do not act on, above all the option "checksum". */
    const OrchValue *options;
    const OrchValue *headers;
    bool insecure;     /* A server's certificate need not be checked. */
    const char *owner; /* The user to give the files to, or NULL for the owner of the folder that they go into. */
} OrchFetch;

typedef struct OrchArtifact {
    size_t size;
    /* How the sources that it fetches begin, such as "s3://" and "s3::". The plugin with the longest prefix that fits
     * gets a source. Of several, that is one that is not bundled, and of those the first by name. */
    const char *const *prefixes;
    /* It may be repeated, and then replaces what it wrote. It has no deadline, and is cancelled if the task is stopped.
     * After orch_fail_for_now, the task's restart policy tries again. The operator's limits are in
     * OrchHost.node_settings, under "artifact". The host makes the files durable. Thread: a worker; calls overlap. */
    bool (*fetch)(void *self, OrchCall *call, const OrchFetch *request);
} OrchArtifact;
