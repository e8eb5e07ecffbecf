/* Big-endian numbers and counted strings, for the few envelopes that wrap encoded records. */
#pragma once

#include <string.h>

#include "base/data/buf.h"
#include "base/data/memory.h"

static inline void bytes_store(void *out, uint64_t number, size_t width)
{
    for (size_t at = 0; at < width; at++)
        ((uint8_t *)out)[at] = (uint8_t)(number >> (8 * (width - 1 - at)));
}

static inline void buf_add_number(Buf *buf, uint64_t number, size_t width)
{
    bytes_store(buf_room(buf, width), number, width);
    buf_resize(buf, buf->size + width);
}

static inline void buf_add_counted(Buf *buf, const void *data, size_t size)
{
    buf_add_number(buf, size, 4);
    buf_add(buf, data, size);
}

static inline void buf_add_counted_text(Buf *buf, const char *text)
{
    buf_add_counted(buf, text, strlen(text));
}

/* Set `at` and `left`. A read past the end yields zeros and empty strings, and sets `overrun`. */
typedef struct {
    const void *at;
    size_t left;
    bool overrun;
} ByteReader;

/* NULL after an overrun. */
static inline const void *bytes_read(ByteReader *reader, size_t size)
{
    reader->overrun |= size > reader->left;
    if (reader->overrun)
        return NULL;
    const char *start = reader->at;
    if (size)
        reader->at = start + size;
    reader->left -= size;
    return start;
}

static inline uint64_t bytes_read_number(ByteReader *reader, size_t width)
{
    const uint8_t *bytes = bytes_read(reader, width);
    uint64_t number = 0;
    for (size_t at = 0; bytes && at < width; at++)
        number = number << 8 | bytes[at];
    return number;
}

static inline const void *bytes_read_counted(ByteReader *reader, size_t *size)
{
    size_t wanted = (size_t)bytes_read_number(reader, 4);
    const void *data = bytes_read(reader, wanted);
    *size = data ? wanted : 0;
    return data ? data : "";
}

/* The caller frees it. */
static inline char *bytes_read_text(ByteReader *reader)
{
    size_t size;
    const void *data = bytes_read_counted(reader, &size);
    return xmemdup(data, size);
}
