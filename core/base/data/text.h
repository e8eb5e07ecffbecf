/* Strings and lists of strings. Everywhere here, NULL reads as the empty string. */
#pragma once

#include "base/data/buf.h"
#include "base/data/error.h"
#include "base/data/vec.h"

static inline const char *text_or_empty(const char *text)
{
    return text ? text : "";
}

static inline bool text_is_empty(const char *text)
{
    return !text || !*text;
}

static inline const char *text_or(const char *text, const char *fallback)
{
    return text_is_empty(text) ? fallback : text;
}

static inline int text_compare(const char *a, const char *b)
{
    return strcmp(text_or_empty(a), text_or_empty(b));
}

static inline bool text_equal(const char *a, const char *b)
{
    return text_compare(a, b) == 0;
}

/* What follows the prefix, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Frees the string in `slot` and puts a copy of `text` there. */
void text_set(char **slot, const char *text);
/* A copy without white space at either end. */
char *text_trimmed(const char *text);
/* Reads 1, t, T, true, True or TRUE, or their opposites. With any other text, returns false and leaves `value` alone.
 */
bool text_read_bool(const char *text, bool *value);
/* Whether the text matches a pattern in which `*` stands for any run of characters. */
bool text_matches_glob(const char *text, const char *pattern);
/* Adds the text with control characters and bytes that are not UTF-8 written as \xNN. */
void text_add_printable(Buf *out, const char *text);

/* The length of the UTF-8 character at `text`, or 0 if it is not valid. `size` is at least 1. */
size_t utf8_length(const char *text, size_t size);
bool utf8_is_valid(const char *text, size_t size);

/* Finds the nearest known word to a mistyped one: set `typed`, offer each known word, and read
 * `best`, which stays NULL unless one was near enough. Words are borrowed. */
typedef struct {
    const char *typed, *best;
    size_t distance;
} Suggestion;
void suggestion_offer(Suggestion *suggestion, const char *word);

void strings_add(Strings *strings, const char *text);
bool strings_contain(const Strings *strings, const char *text);
void strings_sort(Strings *strings);
/* The trimmed parts between separators, without the empty ones. */
Strings strings_split(const char *text, char separator);
char *strings_join(const Strings *strings, const char *separator);
void strings_free(Strings *strings);
#define AUTO_STRINGS CLEANUP(strings_free)

void base64_encode(Buf *out, const void *data, size_t size);
MUST_USE Error *base64_decode(Buf *out, const char *text, size_t size);
void hex_encode(Buf *out, const void *data, size_t size);
/* The value of a hexadecimal digit, or -1. */
int hex_digit(char digit);
