/* Bytes that are read once, in order, and the check of their digest. */
#pragma once

#include <gnutls/crypto.h>
#include <stdint.h>
#include <sys/types.h>

#include "drivers/oci/reference.h"

typedef struct Stream Stream;
struct Stream {
    /* Points to some bytes, which last until the next read. Returns their number, 0 at the end, or -1. */
    ssize_t (*read)(Stream *stream, OrchCall *call, const void **bytes);
    void (*close)(Stream *stream);
};

void stream_close(Stream **stream);
#define AUTO_STREAM __attribute__((cleanup(stream_close)))

/* Takes the descriptor. `name` is for errors, and is not copied. */
Stream *stream_of_file(int fd, const char *name);
/* All of it, with a zero byte after, unless it is longer than `limit`. `what` is for errors. */
char *stream_read_all(Stream *stream, OrchCall *call, const char *what, size_t limit, size_t *size);

typedef struct {
    char text[DIGEST_MAX + 1];
} Digest;

typedef struct {
    gnutls_hash_hd_t hash;
    bool is_sha512;
} Hasher;

/* With the algorithm of this digest. */
Hasher hasher_new(const char *like);
void hasher_add(Hasher *hasher, const void *bytes, size_t size);
/* Frees it. */
Digest hasher_finish(Hasher *hasher);
Digest digest_of(const char *like, const void *bytes, size_t size);
/* Fails unless the two are equal. */
bool digest_check(OrchCall *call, const char *what, const char *found, const char *wanted);
