/* What the bundled fingerprinters share: reading /proc and /sys, with a warning for whatever is not as it should be. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "orch/fingerprint.h"

#define BYTES_PER_MB (INT64_C(1) << 20)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline void free_pointee(void *variable)
{
    free(*(void **)variable);
}
#define AUTO_FREE __attribute__((cleanup(free_pointee)))

typedef struct {
    const OrchHost *host;
    OrchFacts *facts;
} Prober;

typedef enum {
    FILE_EXPECTED, /* every host has it */
    FILE_OPTIONAL, /* many hosts lack it, but where it is, it can be read */
    FILE_FICKLE,   /* reading it fails on healthy hosts too */
} FileKind;

/* A file below the host's system root, as a string that the caller frees. NULL if it is missing, empty or unreadable,
 * with a warning unless that is usual for its kind. */
char *probe_read(const Prober *prober, FileKind kind, const char *path);
/* The same for a file that holds one number. False, and a warning, if it holds something else. */
bool probe_number(const Prober *prober, FileKind kind, const char *path, int64_t *number);

/* Copies the value of the first line that reads `KEY: VALUE` or `KEY=VALUE`, without quotes. `text` may be NULL. */
bool text_field(const char *text, const char *key, char *value, size_t size);
/* Reads a number that is not negative from the start of the text, and returns what follows it, or NULL. */
const char *text_number(const char *text, int64_t *number);
/* Whether a list with these separators has the word. */
bool text_has_word(const char *list, const char *separators, const char *word);

/* Defines the plugin of a fingerprinter that keeps no state, so that its probe's `self` is the OrchHost. */
#define STATELESS_FINGERPRINTER(its_name, its_summary, its_probe)                                                      \
    static const void *find_interface(const char *id)                                                                  \
    {                                                                                                                  \
        static const OrchFingerprint table = {.size = sizeof table, .probe = (its_probe)};                             \
        return strcmp(id, ORCH_FINGERPRINT) == 0 ? &table : NULL;                                                      \
    }                                                                                                                  \
    const OrchPlugin orch_plugin = {ORCH_PLUGIN_HEAD, .name = (its_name), .version = PLUGIN_VERSION,                   \
                                    .summary = (its_summary), .interface = find_interface}
