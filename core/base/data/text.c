/* Strings and lists of strings. */
#include "base/data/text.h"

#include <ctype.h>

const char *text_after(const char *text, const char *prefix)
{
    text = text_or_empty(text);
    prefix = text_or_empty(prefix);
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    text = text_or_empty(text);
    size_t length = strlen(text), wanted = strlen(text_or_empty(suffix));
    return length >= wanted && text_equal(text + length - wanted, suffix);
}

void text_set(char **slot, const char *text)
{
    char *copy = xstrdup(text);
    free(*slot);
    *slot = copy;
}

static char *trimmed(const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    return xmemdup(start, (size_t)(end - start));
}

char *text_trimmed(const char *text)
{
    text = text_or_empty(text);
    return trimmed(text, text + strlen(text));
}

bool text_read_bool(const char *text, bool *value)
{
    static const char *const words[] = {"1", "t", "T", "true",  "True",  "TRUE",
                                        "0", "f", "F", "false", "False", "FALSE"};
    for (size_t at = 0; at < COUNT_OF(words); at++) {
        if (text_equal(text, words[at])) {
            *value = at < COUNT_OF(words) / 2;
            return true;
        }
    }
    return false;
}

bool text_matches_glob(const char *text, const char *pattern)
{
    text = text_or_empty(text);
    pattern = text_or_empty(pattern);
    const char *after_star = NULL, *retry = text;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

size_t utf8_length(const char *text, size_t size)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf8 ? 0 : bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : bytes[0] >= 0xc0 ? 2 : 0;
    if (length == 0 || length > size)
        return 0;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t at = 1; at < length; at++) {
        if ((bytes[at] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[at] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

bool utf8_is_valid(const char *text, size_t size)
{
    for (size_t at = 0, length; at < size; at += length) {
        length = utf8_length(text + at, size - at);
        if (!length)
            return false;
    }
    return true;
}

void text_add_printable(Buf *out, const char *text)
{
    text = text_or_empty(text);
    for (size_t left = strlen(text), length; left; text += length, left -= length) {
        unsigned char first = (unsigned char)*text;
        length = utf8_length(text, left);
        bool c1_control = length == 2 && first == 0xc2 && (unsigned char)text[1] < 0xa0;
        if (length && first >= 0x20 && first != 0x7f && !c1_control) {
            buf_add(out, text, length);
        } else if (first == '\n' || first == '\t') {
            buf_add_text(out, first == '\n' ? "\\n" : "\\t");
        } else {
            buf_printf(out, "\\x%02x", first);
            length = 1;
        }
    }
}

enum {
    LONGEST_SUGGESTED = 64
};

/* Insertions, deletions, changes and swaps of neighbours, without regard to letter case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][LONGEST_SUGGESTED + 1] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_offer(Suggestion *suggestion, const char *word)
{
    const char *typed = text_or_empty(suggestion->typed);
    size_t typed_length = strlen(typed), word_length = strlen(text_or_empty(word));
    if (!word_length || typed_length > LONGEST_SUGGESTED || word_length > LONGEST_SUGGESTED)
        return;
    size_t distance = edit_distance(typed, typed_length, word, word_length);
    size_t allowed = typed_length <= 4 ? 1 : typed_length <= 10 ? 2 : 3;
    if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}

void strings_add(Strings *strings, const char *text)
{
    vec_push(strings, xstrdup(text_or_empty(text)));
}

bool strings_contain(const Strings *strings, const char *text)
{
    VEC_EACH (each, strings)
        if (text_equal(each, text))
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return text_compare(*(char *const *)a, *(char *const *)b);
}

void strings_sort(Strings *strings)
{
    vec_sort(strings, compare_strings);
}

Strings strings_split(const char *text, char separator)
{
    Strings parts = {0};
    for (text = text_or_empty(text); *text;) {
        const char *end = strchrnul(text, separator);
        char *part = trimmed(text, end);
        if (*part)
            vec_push(&parts, part);
        else
            free(part);
        text = *end ? end + 1 : end;
    }
    return parts;
}

char *strings_join(const Strings *strings, const char *separator)
{
    Buf joined = {0};
    for (size_t at = 0; at < strings->count; at++)
        buf_printf(&joined, "%s%s", at ? separator : "", text_or_empty(strings->items[at]));
    return buf_take(&joined);
}

void strings_free(Strings *strings)
{
    VEC_EACH (each, strings)
        free(each);
    vec_free(strings);
}

static const char base64_alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(Buf *out, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    size_t length = (size + 2) / 3 * 4;
    char *next = buf_room(out, length);
    for (size_t at = 0; at < size; at += 3) {
        size_t have = MIN(size - at, 3U);
        uint32_t bits = 0;
        for (size_t each = 0; each < 3; each++)
            bits = bits << 8 | (each < have ? bytes[at + each] : 0U);
        for (size_t each = 0; each < 4; each++)
            *next++ = (char)(each <= have ? base64_alphabet[bits >> (18 - 6 * each) & 63] : '=');
    }
    buf_resize(out, out->size + length);
}

Error *base64_decode(Buf *out, const char *text, size_t size)
{
    for (int padding = 0; padding < 2 && size && text[size - 1] == '='; padding++)
        size--;
    if (size % 4 == 1)
        return error_new(ERROR_INVALID, "the base64 text is cut short");
    uint32_t bits = 0;
    unsigned held = 0;
    for (size_t at = 0; at < size; at++) {
        const char *found = text[at] ? strchr(base64_alphabet, text[at]) : NULL;
        if (!found)
            return error_new(ERROR_INVALID, "character %zu is not base64", at + 1);
        bits = bits << 6 | (uint32_t)(found - base64_alphabet);
        held += 6;
        if (held >= 8) {
            held -= 8;
            buf_add_char(out, (char)(bits >> held));
        }
    }
    return NULL;
}

void hex_encode(Buf *out, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at++)
        buf_printf(out, "%02x", ((const unsigned char *)data)[at]);
}

int hex_digit(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}
