/* Reads an artifact's `source`, such as "git::https://host/repo.git//docs?ref=v2", with its options. */
#pragma once

#include "orch/call.h"
#include "orch/util/json.h"

typedef enum {
    PACKING_NONE,
    PACKING_ARCHIVE,
    PACKING_COMPRESSED, /* one file */
} Packing;

typedef struct {
    bool is_git;
    char *url;       /* with the parameters that are the server's business */
    char *shown;     /* for messages: without credentials or parameters */
    char *subfolder; /* the only part of an archive or repository that is wanted, or NULL */
    char *file_name; /* for a single file that goes into a folder */
    Packing packing;
    json_t *options; /* those that are orch's business, such as checksum and a repository's ref */
} Source;

/* `options` is an object of strings, or NULL. `shown` is set even after a failure. */
bool source_parse(OrchCall *call, const char *text, json_t *options, Source *source);
/* NULL if it was not given. */
const char *source_option(const Source *source, const char *name);
void source_free(Source *source);
#define AUTO_SOURCE __attribute__((cleanup(source_free)))
