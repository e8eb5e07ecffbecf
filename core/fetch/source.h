/* Reads an artifact's `source`, such as "git::https://host/repo.git//docs?ref=v2", with its options. */
#pragma once

#include "base/data/error.h"
#include "base/data/string_map.h"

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
    StringMap options; /* those that are orch's business, such as checksum and a repository's ref */
} Source;

MUST_USE Error *source_parse(const char *text, const StringMap *options, Source *source);
void source_free(Source *source);
#define AUTO_SOURCE CLEANUP(source_free)
