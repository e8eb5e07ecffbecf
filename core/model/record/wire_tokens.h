/* MessagePack, a token at a time. Private to record_wire.c.
 *
 * msgpack-c writes each token through a callback, and reads only by building a tree. Packing and unpacking are much of
 * what a server does for a placement, so they are done here without either. A test holds both to the same bytes. */
#pragma once

#include <endian.h>
#include <string.h>

#include "base/data/buf.h"

enum {
    CODE_SMALL_MAP = 0x80,
    CODE_SMALL_ARRAY = 0x90,
    CODE_SMALL_TEXT = 0xa0,
    CODE_NIL = 0xc0,
    CODE_FALSE = 0xc2,
    CODE_TRUE = 0xc3,
    CODE_BYTES_8 = 0xc4,
    CODE_FLOAT_64 = 0xcb,
    CODE_UNSIGNED_8 = 0xcc,
    CODE_SIGNED_8 = 0xd0,
    CODE_EXTENSION_4 = 0xd6,
    CODE_TEXT_8 = 0xd9,
    CODE_ARRAY_16 = 0xdc,
    CODE_MAP_16 = 0xde,
    CODE_SMALL_NEGATIVE = 0xe0,
};

/* The code, and then the number in `bytes` bytes. The writers leave the buffer without its final NUL. */
static inline void put_code(Buf *out, unsigned code, uint64_t number, unsigned bytes)
{
    if (out->capacity - out->size <= 1 + sizeof number)
        buf_room(out, 1 + sizeof number);
    uint64_t big_endian = bytes ? htobe64(number << (64 - 8 * bytes)) : 0;
    out->data[out->size] = (char)code;
    memcpy(out->data + out->size + 1, &big_endian, sizeof big_endian);
    out->size += 1 + bytes;
}

static inline void put_raw(Buf *out, const void *data, size_t size)
{
    if (out->capacity - out->size <= size)
        buf_room(out, size);
    if (size)
        memcpy(out->data + out->size, data, size);
    out->size += size;
}

/* The number takes 2 to the power of this many bytes. */
static inline unsigned width_of(uint64_t number)
{
    return (unsigned)(number > UINT8_MAX) + (number > UINT16_MAX) + (number > UINT32_MAX);
}

static inline void put_int(Buf *out, int64_t number)
{
    if (number >= -32 && number <= INT8_MAX) {
        put_code(out, (uint8_t)number, 0, 0);
        return;
    }
    unsigned width = width_of(number > 0 ? (uint64_t)number : ~(uint64_t)number << 1);
    put_code(out, (number > 0 ? CODE_UNSIGNED_8 : CODE_SIGNED_8) + width, (uint64_t)number, 1U << width);
}

static inline void put_float(Buf *out, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    put_code(out, CODE_FLOAT_64, bits, sizeof bits);
}

static inline void put_bytes(Buf *out, const void *data, size_t size)
{
    put_code(out, CODE_BYTES_8 + width_of(size), size, 1U << width_of(size));
    put_raw(out, data, size);
}

static inline void put_text(Buf *out, const char *text)
{
    size_t size = text ? strlen(text) : 0;
    if (size < 32)
        put_code(out, CODE_SMALL_TEXT + (unsigned)size, 0, 0);
    else
        put_code(out, CODE_TEXT_8 + width_of(size), size, 1U << width_of(size));
    put_raw(out, text, size);
}

static inline void put_container(Buf *out, bool is_map, size_t count)
{
    bool wide = count > UINT16_MAX;
    if (count < 16)
        put_code(out, (is_map ? CODE_SMALL_MAP : CODE_SMALL_ARRAY) + (unsigned)count, 0, 0);
    else
        put_code(out, (is_map ? CODE_MAP_16 : CODE_ARRAY_16) + (unsigned)wide, count, wide ? 4 : 2);
}

typedef enum {
    TOKEN_DAMAGED, /* cut short, or no code of MessagePack's */
    TOKEN_NIL,
    TOKEN_BOOL,
    TOKEN_INT,
    TOKEN_FLOAT,
    TOKEN_TEXT,
    TOKEN_BYTES,
    TOKEN_EXTENSION, /* its bytes follow its type, which is the first of `data` */
    TOKEN_ARRAY,
    TOKEN_MAP,
    TOKEN_OTHER, /* a number that no field can hold */
} TokenKind;

typedef struct {
    TokenKind kind;
    uint64_t number; /* the value's bits, the size of `data`, or how many items follow */
    const uint8_t *data;
} Token;

typedef struct {
    const uint8_t *at, *end;
} Tokens;

/* A container's count is no more than the bytes that are left, so it is safe to allocate for. */
static inline Token token_finish(Tokens *tokens, TokenKind kind, uint64_t number)
{
    Token token = {kind, number, tokens->at};
    if (kind < TOKEN_TEXT || kind == TOKEN_OTHER)
        return token;
    token.number += kind == TOKEN_EXTENSION;
    if (token.number > (uint64_t)(tokens->end - tokens->at))
        token.kind = TOKEN_DAMAGED;
    else if (kind < TOKEN_ARRAY)
        tokens->at += token.number;
    return token;
}

static inline Token token_next_long(Tokens *tokens, uint8_t code)
{
    /* For the codes from CODE_NIL: the bytes of the number that follows, or else the number. */
    static const struct {
        uint8_t kind, bytes, number;
    } codes[] = {
        {TOKEN_NIL, 0, 0},        {TOKEN_DAMAGED, 0, 0},   {TOKEN_BOOL, 0, 0},      {TOKEN_BOOL, 0, 1},
        {TOKEN_BYTES, 1, 0},      {TOKEN_BYTES, 2, 0},     {TOKEN_BYTES, 4, 0},     {TOKEN_EXTENSION, 1, 0},
        {TOKEN_EXTENSION, 2, 0},  {TOKEN_EXTENSION, 4, 0}, {TOKEN_OTHER, 4, 0},     {TOKEN_FLOAT, 8, 0},
        {TOKEN_INT, 1, 0},        {TOKEN_INT, 2, 0},       {TOKEN_INT, 4, 0},       {TOKEN_INT, 8, 0},
        {TOKEN_INT, 1, 0},        {TOKEN_INT, 2, 0},       {TOKEN_INT, 4, 0},       {TOKEN_INT, 8, 0},
        {TOKEN_EXTENSION, 0, 1},  {TOKEN_EXTENSION, 0, 2}, {TOKEN_EXTENSION, 0, 4}, {TOKEN_EXTENSION, 0, 8},
        {TOKEN_EXTENSION, 0, 16}, {TOKEN_TEXT, 1, 0},      {TOKEN_TEXT, 2, 0},      {TOKEN_TEXT, 4, 0},
        {TOKEN_ARRAY, 2, 0},      {TOKEN_ARRAY, 4, 0},     {TOKEN_MAP, 2, 0},       {TOKEN_MAP, 4, 0},
    };
    TokenKind kind = codes[code - CODE_NIL].kind;
    unsigned bytes = codes[code - CODE_NIL].bytes;
    uint64_t number = codes[code - CODE_NIL].number;
    if (bytes > (size_t)(tokens->end - tokens->at))
        return (Token){.kind = TOKEN_DAMAGED};
    bool is_signed = kind == TOKEN_INT && code >= CODE_SIGNED_8;
    if (bytes) {
        uint64_t word = 0;
        if (tokens->end - tokens->at >= (ptrdiff_t)sizeof word)
            memcpy(&word, tokens->at, sizeof word);
        else
            memcpy(&word, tokens->at, bytes);
        word = be64toh(word);
        number = is_signed ? (uint64_t)((int64_t)word >> (64 - 8 * bytes)) : word >> (64 - 8 * bytes);
        tokens->at += bytes;
    }
    return token_finish(tokens, kind == TOKEN_INT && !is_signed && number > INT64_MAX ? TOKEN_OTHER : kind, number);
}

/* Most tokens are small numbers, for which a call would cost more than the work. */
__attribute__((always_inline)) static inline Token token_next(Tokens *tokens)
{
    if (tokens->at == tokens->end)
        return (Token){.kind = TOKEN_DAMAGED};
    uint8_t code = *tokens->at++;
    if (code < CODE_SMALL_MAP || code >= CODE_SMALL_NEGATIVE)
        return (Token){TOKEN_INT, .number = (uint64_t)(int64_t)(int8_t)code};
    if (code >= CODE_NIL)
        return token_next_long(tokens, code);
    if (code >= CODE_SMALL_TEXT)
        return token_finish(tokens, TOKEN_TEXT, code - (unsigned)CODE_SMALL_TEXT);
    return token_finish(tokens, code < CODE_SMALL_ARRAY ? TOKEN_MAP : TOKEN_ARRAY, code & 0x0fU);
}

/* Passes over one value, with all that is in it. */
static inline bool tokens_skip(Tokens *tokens)
{
    for (uint64_t pending = 1; pending > 0; pending--) {
        Token token = token_next(tokens);
        if (token.kind == TOKEN_DAMAGED)
            return false;
        pending += token.kind == TOKEN_MAP ? 2 * token.number : token.kind == TOKEN_ARRAY ? token.number : 0;
    }
    return true;
}
