/* Streams of files, and digests. */
#include "drivers/oci/puller/stream.h"

#include "drivers/oci/files.h"
#include "orch/util/text.h"

enum {
    CHUNK_BYTES = 256 << 10,
    LONGEST_HASH_BYTES = 64,
};

typedef struct {
    Stream stream;
    int fd;
    const char *name;
    char bytes[CHUNK_BYTES];
} FileStream;

void stream_close(Stream **stream)
{
    if (*stream)
        (*stream)->close(*stream);
}

static ssize_t read_file(Stream *stream, OrchCall *call, const void **bytes)
{
    FileStream *file = (FileStream *)stream;
    ssize_t size = read(file->fd, file->bytes, sizeof file->bytes);
    if (size < 0)
        fail_to(call, "read", file->name);
    *bytes = file->bytes;
    return size;
}

static void close_file(Stream *stream)
{
    close(((FileStream *)stream)->fd);
    free(stream);
}

Stream *stream_of_file(int fd, const char *name)
{
    FileStream *file = orch_allocated(malloc(sizeof *file));
    file->stream = (Stream){read_file, close_file};
    file->fd = fd;
    file->name = name;
    return &file->stream;
}

char *stream_read_all(Stream *stream, OrchCall *call, const char *what, size_t limit, size_t *size)
{
    char *text = NULL;
    FILE *memory = orch_allocated(open_memstream(&text, size));
    const void *bytes;
    ssize_t count;
    for (size_t total = 0; (count = stream->read(stream, call, &bytes)) > 0 && (total += (size_t)count) <= limit;)
        fwrite(bytes, 1, (size_t)count, memory);
    fclose(memory);
    if (count == 0)
        return orch_allocated(text);
    if (count > 0)
        orch_fail(call, ORCH_INVALID, "%s is longer than the limit of %zu bytes", what, limit);
    free(text);
    return NULL;
}

Hasher hasher_new(const char *like)
{
    Hasher hasher = {.is_sha512 = orch_skip_prefix(like, "sha512:") != NULL};
    if (gnutls_hash_init(&hasher.hash, hasher.is_sha512 ? GNUTLS_DIG_SHA512 : GNUTLS_DIG_SHA256) < 0)
        abort();
    return hasher;
}

void hasher_add(Hasher *hasher, const void *bytes, size_t size)
{
    gnutls_hash(hasher->hash, bytes, size);
}

Digest hasher_finish(Hasher *hasher)
{
    uint8_t hash[LONGEST_HASH_BYTES];
    gnutls_hash_deinit(hasher->hash, hash);
    Digest digest;
    char *hex = stpcpy(digest.text, hasher->is_sha512 ? "sha512:" : "sha256:");
    size_t room = sizeof digest.text - (size_t)(hex - digest.text);
    gnutls_hex_encode(&(gnutls_datum_t){hash, hasher->is_sha512 ? sizeof hash : sizeof hash / 2}, hex, &room);
    return digest;
}

Digest digest_of(const char *like, const void *bytes, size_t size)
{
    Hasher hasher = hasher_new(like);
    hasher_add(&hasher, bytes, size);
    return hasher_finish(&hasher);
}

bool digest_check(OrchCall *call, const char *what, const char *found, const char *wanted)
{
    return orch_equal(found, wanted) ||
           orch_fail(call, ORCH_FAILED, "%s has the digest %s, not %s: it was damaged or changed at its source", what,
                     found, wanted);
}
