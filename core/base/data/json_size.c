/* Measures JSON text without parsing it. */
#include "base/data/json_size.h"

#include "base/data/macros.h"

/* The position of the quote that ends a string, or the end of the text. */
static size_t end_of_string(const char *text, size_t size, size_t at)
{
    while (at < size && text[at] != '"')
        at += text[at] == '\\' ? 2 : 1;
    return MIN(at, size);
}

/* Each value but the outermost either follows a comma or is the first of its container. */
JsonSize json_measure(const char *text, size_t size)
{
    JsonSize measured = {.values = 1};
    char previous = 0;
    for (size_t at = 0; at < size; at++) {
        char byte = text[at];
        if ((unsigned char)byte <= ' ')
            continue;
        if (previous == ',' || (previous == '[' && byte != ']') || (previous == '{' && byte != '}'))
            measured.values++;
        if (byte == '[' || byte == '{')
            measured.containers++;
        measured.strings -= byte == ':' && previous == '"';
        if (byte == '"') {
            measured.strings++;
            size_t start = at + 1;
            at = end_of_string(text, size, start);
            measured.longest_string = MAX(measured.longest_string, at - start);
        }
        previous = byte;
    }
    return measured;
}
