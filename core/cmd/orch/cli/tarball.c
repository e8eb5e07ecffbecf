/* The ustar format, in gzip's wrapping. */
#include "cmd/orch/cli/tarball.h"

#include <stdio.h>
#include <zlib.h>

#include "base/data/memory.h"
#include "base/os/clock.h"

enum {
    BLOCK_BYTES = 512,
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
};

/* Numbers are octal text. */
typedef struct {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8], kind, link[100];
    char magic[6], version[2], owner_name[32], group_name[32], device[16], folder[155], padding[12];
} Header;
_Static_assert(sizeof(Header) == BLOCK_BYTES, "a header is one block");

static const char zeros[2 * BLOCK_BYTES];

void tarball_add(Buf *tar, const char *folder, const char *name, const Buf *content)
{
    Header header = {.mode = "0000600",
                     .owner = "0000000",
                     .group = "0000000",
                     .kind = '0',
                     .magic = "ustar",
                     .version = {'0', '0'}};
    snprintf(header.name, sizeof header.name, "%.99s", name);
    snprintf(header.folder, sizeof header.folder, "%.154s", folder);
    snprintf(header.size, sizeof header.size, "%011o", (unsigned)content->size);
    snprintf(header.time, sizeof header.time, "%011o", (unsigned)(clock_unix_ns() / SECOND));
    /* The checksum counts itself as spaces. */
    unsigned sum = sizeof header.checksum * ' ';
    for (size_t at = 0; at < sizeof header; at++)
        sum += ((const unsigned char *)&header)[at];
    snprintf(header.checksum, sizeof header.checksum, "%07o", sum & 0777777);
    buf_add(tar, &header, sizeof header);
    buf_add(tar, content->data, content->size);
    buf_add(tar, zeros, -content->size % BLOCK_BYTES);
}

void tarball_finish(Buf *tar, Buf *out)
{
    buf_add(tar, zeros, sizeof zeros);
    z_stream stream = {.next_in = (Bytef *)tar->data, .avail_in = (uInt)tar->size};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY))
        out_of_memory();
    stream.avail_out = (uInt)deflateBound(&stream, tar->size);
    stream.next_out = (Bytef *)buf_room(out, stream.avail_out);
    if (deflate(&stream, Z_FINISH) != Z_STREAM_END)
        abort();
    buf_resize(out, out->size + stream.total_out);
    deflateEnd(&stream);
}
