/* What the bundled fingerprinters share: reading /proc and /sys, and their descriptor. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "orch/fingerprint.h"

#define BYTES_PER_MB (INT64_C(1) << 20)

/* Opens a file below the host's system root. */
static inline FILE *probe_open(const OrchHost *host, const char *path)
{
    char full[PATH_MAX];
    snprintf(full, sizeof full, "%s%s", host->system_root, path);
    return fopen(full, "re");
}

/* What follows `key` and its separator on the first line that has it, or with "" the first line. False if there is
 * none. */
static inline bool probe_text(const OrchHost *host, const char *path, const char *key, char *text, size_t size)
{
    FILE *file = probe_open(host, path);
    char line[4096];
    size_t length = strlen(key);
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file)) {
        const char *rest = strncmp(line, key, length) == 0 ? line + length + strspn(line + length, " \t") : NULL;
        found = rest && (length == 0 || *rest == ':' || *rest == '=');
        if (found && length > 0)
            rest += 1 + strspn(rest + 1, " \t\"");
        if (found)
            snprintf(text, size, "%.*s", (int)strcspn(rest, "\"\n"), rest);
    }
    if (file)
        fclose(file);
    return found;
}

/* The whole number at the start of that text, or 0. */
static inline int64_t probe_number(const OrchHost *host, const char *path, const char *key)
{
    char text[64];
    return probe_text(host, path, key, text, sizeof text) ? strtoll(text, NULL, 10) : 0;
}

/* Defines the plugin of a fingerprinter that keeps no state, so that its probe's `self` is the OrchHost. */
#define STATELESS_FINGERPRINTER(its_name, its_summary, its_probe)                                                      \
    static const void *find_interface(const char *id)                                                                  \
    {                                                                                                                  \
        static const OrchFingerprint table = {sizeof table, (its_probe)};                                              \
        return strcmp(id, ORCH_FINGERPRINT) == 0 ? &table : NULL;                                                      \
    }                                                                                                                  \
    const OrchPlugin orch_plugin = {ORCH_PLUGIN_HEAD, .name = (its_name), .version = PLUGIN_VERSION,                   \
                                    .summary = (its_summary), .interface = find_interface}
