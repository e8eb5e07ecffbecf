/* The name of an image, by the grammar that Docker and registries share. */
#pragma once

#include "orch/call.h"

#define HUB "docker.io"

enum {
    REPOSITORY_MAX = 255, /* with its registry */
    TAG_MAX = 128,
    DIGEST_MAX = sizeof "sha512:" - 1 + 128,
};

typedef struct {
    char registry[REPOSITORY_MAX + 1];               /* "docker.io", or a host with its port */
    char repository[REPOSITORY_MAX + 9];             /* "library/redis" */
    char version[DIGEST_MAX + 1];                    /* a digest if the name has one, else a tag */
    char name[2 * REPOSITORY_MAX + DIGEST_MAX + 11]; /* all three: one text for every way to write them */
    bool has_digest;
} Reference;

bool reference_parse(OrchCall *call, const char *image, Reference *reference);
/* "sha256:" or "sha512:", and that many digits. */
bool is_digest(const char *text);
