/* Percent-encoding. */
#include "net/http/url.h"

#include <ctype.h>

#include "base/data/text.h"

void url_add_encoded(Buf *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text_or_empty(text); *at; at++) {
        if ((*at < 0x80 && isalnum(*at)) || strchr("-._~", *at))
            buf_add_char(out, (char)*at);
        else
            buf_printf(out, "%%%02X", *at);
    }
}

Error *url_decode(const char *text, size_t size, bool in_query, char **decoded)
{
    AUTO_BUF Buf out = {0};
    for (size_t at = 0; at < size; at++) {
        int byte = in_query && text[at] == '+' ? ' ' : text[at];
        if (byte == '%') {
            if (size - at < 3 || hex_digit(text[at + 1]) < 0 || hex_digit(text[at + 2]) < 0)
                return error_new(ERROR_INVALID, "a \"%%\" is not followed by two hexadecimal digits");
            byte = hex_digit(text[at + 1]) * 16 + hex_digit(text[at + 2]);
            at += 2;
        }
        if (!byte)
            return error_new(ERROR_INVALID, "it holds a NUL byte");
        buf_add_char(&out, (char)byte);
    }
    *decoded = buf_take(&out);
    return NULL;
}
