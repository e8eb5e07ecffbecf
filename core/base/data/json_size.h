/* Measures JSON text without parsing it. A parsed tree takes up to a hundred times the memory of its text, so a limit
 * on bytes alone bounds little. */
#pragma once

#include <stddef.h>

/* Exact for valid JSON. For other text, no less than a parser builds before it fails. */
typedef struct {
    size_t values;         /* of every kind, but not keys */
    size_t containers;     /* objects and arrays */
    size_t strings;        /* that are values */
    size_t longest_string; /* in bytes, as it is written */
} JsonSize;

JsonSize json_measure(const char *text, size_t size);
