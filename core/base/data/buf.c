/* A growable run of bytes. */
#include "base/data/buf.h"

#include <stdio.h>

#include "base/data/vec.h"

enum {
    FIRST_CAPACITY = 32
};

char *buf_room(Buf *buf, size_t size)
{
    size_t wanted;
    if (__builtin_add_overflow(buf->size + 1, size, &wanted))
        out_of_memory();
    if (wanted > buf->capacity || !buf->data) {
        buf->data = vec_grow(buf->data, &buf->capacity, MAX(wanted, (size_t)FIRST_CAPACITY), 1);
        buf->data[buf->size] = '\0';
    }
    return buf->data + buf->size;
}

void buf_resize(Buf *buf, size_t size)
{
    assert(size < buf->capacity || size == 0);
    buf->size = size;
    if (buf->data)
        buf->data[size] = '\0';
}

void buf_add(Buf *buf, const void *data, size_t size)
{
    char *room = buf_room(buf, size);
    if (size)
        memcpy(room, data, size);
    room[size] = '\0';
    buf->size += size;
}

void buf_add_text(Buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_terminated(Buf *buf, const char *text)
{
    buf_add(buf, text ?: "", (text ? strlen(text) : 0) + 1);
}

void buf_add_char(Buf *buf, char byte)
{
    buf_add(buf, &byte, 1);
}

void buf_add_int(Buf *buf, int64_t number)
{
    char digits[20];
    size_t at = sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        digits[--at] = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        digits[--at] = '-';
    buf_add(buf, digits + at, sizeof digits - at);
}

void buf_vprintf(Buf *buf, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char *room = buf_room(buf, 0);
    size_t available = buf->capacity - buf->size;
    int length = vsnprintf(room, available, format, arguments);
    if (length < 0)
        out_of_memory();
    if ((size_t)length >= available)
        vsnprintf(buf_room(buf, (size_t)length), (size_t)length + 1, format, again);
    va_end(again);
    buf->size += (size_t)length;
}

void buf_printf(Buf *buf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(buf, format, arguments);
    va_end(arguments);
}

void buf_consume(Buf *buf, size_t size)
{
    assert(size <= buf->size);
    if (!size)
        return;
    memmove(buf->data, buf->data + size, buf->size - size);
    buf_resize(buf, buf->size - size);
}

const char *buf_text(const Buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(Buf *buf)
{
    char *text = buf->data ? buf->data : xstrdup("");
    *buf = (Buf){0};
    return text;
}

void buf_free(Buf *buf)
{
    free(buf->data);
    *buf = (Buf){0};
}
