/* For fingerprinters: reads /proc, /sys and /etc, with a warning for whatever is not as it should be. */
#pragma once

#include "orch/fingerprint.h"
#include "orch/util/text.h"

ORCH_BEGIN_C

#define ORCH_BYTES_PER_MB (INT64_C(1) << 20)

typedef struct OrchProber {
    const OrchHost *host;
    OrchFacts *facts;
} OrchProber;

typedef enum OrchFileKind {
    ORCH_FILE_EXPECTED,   /* every host has it */
    ORCH_FILE_OPTIONAL,   /* many hosts lack it, but where it is, it can be read */
    ORCH_FILE_UNRELIABLE, /* reading it fails on healthy hosts too */
} OrchFileKind;

/* A file below the host's system root, as a string that the caller frees. NULL if it is missing, empty or unreadable,
 * with a warning unless that is usual for its kind. */
char *orch_probe_read(const OrchProber *prober, OrchFileKind kind, const char *path);
/* The same for a file that holds one number. False, and a warning, if it holds something else. */
bool orch_probe_number(const OrchProber *prober, OrchFileKind kind, const char *path, int64_t *number);

/* The agent's own cgroup, or one above it. Any of them may limit it:
 *
 *     for (bool more = orch_probe_cgroup(prober, "memory", &cgroup); more; more = orch_cgroup_ascend(&cgroup))
 */
typedef struct OrchCgroup {
    int version; /* 1 or 2 */
    char folder[ORCH_PATH_MAX];
    size_t top; /* the length of the part of `folder` that is the mount point */
} OrchCgroup;

/* False if no hierarchy with this controller is mounted. */
bool orch_probe_cgroup(const OrchProber *prober, const char *controller, OrchCgroup *cgroup);
/* Moves to the parent. False at the top of what can be seen. */
bool orch_cgroup_ascend(OrchCgroup *cgroup);

typedef struct OrchCgroupPath {
    char text[ORCH_PATH_MAX + 32];
} OrchCgroupPath;

OrchCgroupPath orch_cgroup_file(const OrchCgroup *cgroup, const char *name);
/* Reads a limit, and for cpu.max the period after it, unless `period` is NULL. False if there is no limit. */
bool orch_probe_cgroup_limit(const OrchProber *prober, const char *path, int64_t *limit, int64_t *period);

/* Defines the plugin of a fingerprinter that keeps no state, so that its probe's `self` is the OrchHost. */
#define ORCH_STATELESS_FINGERPRINTER(its_name, its_version, its_summary, its_probe)                                    \
    static const void *find_interface(const char *id)                                                                  \
    {                                                                                                                  \
        static const OrchFingerprint table = {.size = sizeof table, .probe = (its_probe)};                             \
        return strcmp(id, ORCH_FINGERPRINT) == 0 ? &table : NULL;                                                      \
    }                                                                                                                  \
    const OrchPlugin orch_plugin = {ORCH_PLUGIN_HEAD, .name = (its_name), .version = (its_version),                    \
                                    .summary = (its_summary), .interface = find_interface}

ORCH_END_C
