/* Reads KEY=VALUE lines. A value may join bare words, 'literal text' and "text with JSON's escapes". */
#include <ctype.h>

#include "lang/template/syntax.h"

typedef struct {
    Span text;
    size_t at;
} Line;

static char next_byte(const Line *line)
{
    return (char)(line->at < line->text.size ? line->text.data[line->at] : 0);
}

static void skip_blanks(Line *line)
{
    while (isspace((unsigned char)next_byte(line)))
        line->at++;
}

static bool read_code_unit(Line *line, uint32_t *unit)
{
    if (!span_starts_with((Span){line->text.data + line->at, line->text.size - line->at}, span_of("\\u")))
        return false;
    line->at += 2;
    *unit = 0;
    for (int digits = 0; digits < 4; digits++, line->at++) {
        int digit = hex_digit(next_byte(line));
        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)digit;
    }
    return true;
}

/* At the backslash. */
static bool read_escape(Line *line, Buf *value)
{
    static const char letters[] = "bfnrt\"\\/", meanings[] = "\b\f\n\r\t\"\\/";
    const char *simple =
        line->at + 1 < line->text.size ? memchr(letters, line->text.data[line->at + 1], sizeof letters - 1) : NULL;
    if (simple) {
        buf_add_char(value, meanings[simple - letters]);
        line->at += 2;
        return true;
    }
    uint32_t character, low;
    if (!read_code_unit(line, &character) || !character)
        return false;
    if ((character & 0xfc00) == 0xd800) {
        if (!read_code_unit(line, &low) || (low & 0xfc00) != 0xdc00)
            return false;
        character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
    }
    add_character(value, character);
    return true;
}

/* These two return what is wrong, or NULL. */
static const char *read_value(Line *line, Buf *value)
{
    size_t kept = 0;
    char quote = 0;
    for (char byte; (byte = next_byte(line)) && (quote || byte != '#');) {
        if (byte == '\\' && quote == '"') {
            if (!read_escape(line, value))
                return "has an escape that JSON lacks";
            continue;
        }
        line->at++;
        if (quote ? byte == quote : byte == '"' || byte == '\'')
            quote = (char)(quote ? 0 : byte);
        else
            buf_add_char(value, byte);
        if (!isspace((unsigned char)byte))
            kept = value->size;
    }
    if (value->size)
        buf_resize(value, kept);
    return quote ? "has a quote that is not closed; pass the value through toJSON" : NULL;
}

static const char *read_line(Line *line, StringMap *variables)
{
    if (memchr(line->text.data, 0, line->text.size))
        return "has a NUL byte";
    skip_blanks(line);
    if (!next_byte(line) || next_byte(line) == '#')
        return NULL;
    const char *start = line->text.data + line->at, *equals = memchr(start, '=', line->text.size - line->at);
    if (!equals)
        return "is not KEY=VALUE";
    AUTO_FREE char *left = xmemdup(start, (size_t)(equals - start)), *words = text_trimmed(left);
    AUTO_FREE char *key = text_trimmed(text_after(words, "export ") ?: words);
    bool is_name = isalpha((unsigned char)*key) || *key == '_';
    for (const char *at = key; *at; at++)
        is_name &= isalnum((unsigned char)*at) || strchr("_./-", *at);
    if (!is_name)
        return "has a key that is not a letter or _, followed by letters, digits and _ . / -";
    line->at = (size_t)(equals - line->text.data) + 1;
    skip_blanks(line);
    AUTO_BUF Buf value = {0};
    const char *problem = read_value(line, &value);
    if (!problem)
        string_map_set(variables, key, buf_text(&value));
    return problem;
}

Error *template_parse_env(const char *text, size_t size, StringMap *variables)
{
    enum {
        MOST_VARIABLES = 10000
    };
    for (size_t at = 0, number = 1; at < size; number++) {
        const char *end = memchr(text + at, '\n', size - at);
        Line line = {{text + at, end ? (size_t)(end - text) - at : size - at}, 0};
        const char *problem = read_line(&line, variables);
        if (problem)
            return error_new(ERROR_INVALID, "line %zu of the output, for env = true, %s", number, problem);
        if (variables->count > MOST_VARIABLES)
            return error_new(ERROR_INVALID, "the output sets more than %d variables", MOST_VARIABLES);
        at += line.text.size + 1;
    }
    return NULL;
}
