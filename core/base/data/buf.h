/* A growable run of bytes. A zeroed one is empty; once it has data, a NUL byte follows the data. */
#pragma once

#include <stdarg.h>

#include "base/data/macros.h"

typedef struct {
    char *data;
    size_t size, capacity;
} Buf;

void buf_add(Buf *buf, const void *data, size_t size);
void buf_add_text(Buf *buf, const char *text);
/* Adds the NUL too, so that texts in a row stay apart, as the parts of a key must. NULL counts as "". */
void buf_add_terminated(Buf *buf, const char *text);
void buf_add_char(Buf *buf, char byte);
void buf_add_int(Buf *buf, int64_t number);
void buf_printf(Buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);
void buf_vprintf(Buf *buf, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Room for `size` more bytes at the end. After filling some, call buf_resize. */
char *buf_room(Buf *buf, size_t size);
/* Sets the size, to no more than what is there or was reserved. */
void buf_resize(Buf *buf, size_t size);
/* Drops the first `size` bytes. */
void buf_consume(Buf *buf, size_t size);

/* The content as a string, "" if there is none. */
const char *buf_text(const Buf *buf);
/* The content as a string that the caller frees. Leaves the buffer empty. */
char *buf_take(Buf *buf);
void buf_free(Buf *buf);
#define AUTO_BUF CLEANUP(buf_free)
