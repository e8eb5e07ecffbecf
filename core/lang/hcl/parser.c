/* Reads space, words, numbers and escapes, and names what it finds in their place. */
#include "lang/hcl/parser.h"

#include <ctype.h>
#include <unictype.h>
#include <unistr.h>

#include "base/data/text.h"
#include "lang/hcl/number.h"

/* What is never closed stops the reading, since all further errors would only follow from it. But try() and can() must
 * be able to catch it in the text that jsondecode() is given, so while problems are muted it is a plain failure. */
static bool skip_block_comment(Parser *parser)
{
    const char *start = parser->at, *end = strstr(start + 2, "*/");
    if (!end && parser->hcl->muted)
        return false;
    parser->at += 2;
    if (!end)
        hcl_stop(parser->hcl, parser_span(parser, start), "this comment is never closed with */");
    parser->at = end ? end + 2 : strchr(start, '\0');
    return true;
}

static char skip_space(Parser *parser, bool newlines)
{
    for (;;) {
        const char *at = parser->at;
        while (*at == ' ')
            at++;
        char byte = *(parser->at = at);
        if (byte == '\t' || byte == '\r' || (byte == '\n' && newlines))
            parser->at++;
        else if (byte == '#' || (byte == '/' && parser->at[1] == '/'))
            parser->at = strchrnul(parser->at, '\n');
        else if (byte != '/' || parser->at[1] != '*' || !skip_block_comment(parser))
            return byte;
    }
}

char parser_skip_space(Parser *parser)
{
    return skip_space(parser, parser->in_brackets);
}

char parser_peek_past_lines(Parser *parser)
{
    return skip_space(parser, true);
}

bool parser_accept(Parser *parser, const char *symbol)
{
    const char *rest = parser_peek(parser) == *symbol ? text_after(parser->at, symbol) : NULL;
    if (rest)
        parser->at = rest;
    return rest;
}

bool parser_accept_word(Parser *parser, const char *word)
{
    return parser_peek(parser) == *word && identifier_size(parser->at) == strlen(word) && parser_accept(parser, word);
}

static ucs4_t character_at(const char *text, size_t *size)
{
    ucs4_t character = 0;
    *size = (size_t)MAX(u8_strmbtouc(&character, (const uint8_t *)text), 0);
    return character;
}

static bool is_typographic_quote(ucs4_t character)
{
    return (character >= 0x2018 && character <= 0x201f) || character == 0xab || character == 0xbb;
}

/* What word processors and web pages put in place of plain characters, or NULL. */
static const char *describe_lookalike(Hcl *hcl, const char *text)
{
    size_t size;
    ucs4_t character = character_at(text, &size);
    if (character < 0x80)
        return NULL;
    if (is_typographic_quote(character))
        return hcl_printf(hcl, "the typographic quote %.*s (U+%04X); use a straight \"", (int)size, text, character);
    if (character == 0xa0 || character == 0x202f || character == 0x2007)
        return hcl_printf(hcl, "a non-breaking space (U+%04X); use a plain space", character);
    if (uc_is_property_white_space(character) || uc_is_property_default_ignorable_code_point(character))
        return hcl_printf(hcl, "an invisible character (U+%04X); remove it or use a plain space", character);
    if (uc_is_property_dash(character))
        return hcl_printf(hcl, "the typographic dash %.*s (U+%04X); use a plain -", (int)size, text, character);
    return NULL;
}

void *parser_expected(Parser *parser, const char *wanted)
{
    Hcl *hcl = parser->hcl;
    const char *at = parser->at, *lookalike = describe_lookalike(hcl, at);
    size_t size = identifier_size(at);
    if (!size)
        character_at(at, &size);
    HclSpan span = parser_span(parser, at);
    span.end += (uint32_t)size;

    if (lookalike)
        return hcl_error(hcl, span, "this is %s", lookalike);
    if (text_after(at, "```"))
        return hcl_error(hcl, span, "this is a Markdown code fence; remove its line");
    if (*at == '\'' || *at == '`')
        return hcl_error(hcl, span, "a string takes double quotes, not %c", *at);
    if (!*at || *at == '\n')
        return hcl_error(hcl, span, "expected %s, but the %s ends", wanted, *at ? "line" : "text");
    return hcl_error(hcl, span, "expected %s, but found %s%.*s%s", wanted, *at == '"' ? "a " : "\"", (int)size, at,
                     *at == '"' ? "" : "\"");
}

bool parser_close(Parser *parser, const char *opening, const char *wanted)
{
    char closing = (char)(*opening == '(' ? ')' : *opening == '[' ? ']' : '}'), next = parser_peek_past_lines(parser);
    if (next == closing) {
        parser->at++;
        return true;
    }
    if (next || parser->hcl->muted)
        return parser_expected(parser, wanted);
    HclSpan span = parser_span(parser, opening);
    span.end = span.start + 1;
    return hcl_stop(parser->hcl, span, "this %c is never closed with %c", *opening, closing);
}

bool parser_descend(Parser *parser)
{
    if (++parser->depth > HCL_MAX_NESTING)
        hcl_stop(parser->hcl, parser_span(parser, parser->at), "this is nested deeper than the limit of %d levels",
                 HCL_MAX_NESTING);
    return !parser->hcl->stopped;
}

size_t identifier_size(const char *text)
{
    for (const char *at = text;;) {
        uint8_t byte = (uint8_t)*at;
        size_t size = 1;
        bool belongs;
        if (byte < 0x80) {
            bool is_letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
            belongs = is_letter || byte == '_' || (at > text && ((byte >= '0' && byte <= '9') || byte == '-'));
        } else {
            ucs4_t character = character_at(at, &size);
            belongs = at > text ? uc_is_property_id_continue(character) : uc_is_property_id_start(character);
        }
        if (!belongs)
            return (size_t)(at - text);
        at += size;
    }
}

bool hcl_is_identifier(const char *text)
{
    return *text && !text[identifier_size(text)];
}

const char *parser_identifier(Parser *parser)
{
    parser_peek(parser);
    size_t size = identifier_size(parser->at);
    parser->at += size;
    return size ? hcl_copy(parser->hcl, parser->at - size, size) : NULL;
}

static const char *skip_digits(const char *at)
{
    while (isdigit((uint8_t)*at))
        at++;
    return at;
}

const HclExpr *parser_number(Parser *parser)
{
    const char *start = parser->at, *at = skip_digits(start + (*start == '-'));
    if (*at == '.' && isdigit((uint8_t)at[1]))
        at = skip_digits(at + 1);
    if (*at == 'e' || *at == 'E') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        at = isdigit((uint8_t)*exponent) ? skip_digits(exponent) : at;
    }
    parser->at = at;
    HclSpan span = parser_span(parser, start);
    const HclValue *number = hcl_number_parse(parser->hcl, start, (size_t)(at - start));
    if (!number)
        return hcl_error(parser->hcl, span, "this is not a number between -1e307 and 1e307 of reasonable length");
    return hcl_literal_new(parser->hcl, number, span);
}

const HclExpr *parser_constant(Parser *parser)
{
    const char *start = parser->at;
    const HclValue *value = parser_accept_word(parser, "true")    ? hcl_bool(true)
                            : parser_accept_word(parser, "false") ? hcl_bool(false)
                            : parser_accept_word(parser, "null")  ? &hcl_null
                                                                  : NULL;
    return value ? hcl_literal_new(parser->hcl, value, parser_span(parser, start)) : NULL;
}

/* After the backslash and its letter. 0 if there are too few digits. */
static ucs4_t read_code(Parser *parser, int digits)
{
    ucs4_t code = 0;
    for (; digits && hex_digit(*parser->at) >= 0; digits--)
        code = code << 4 | (ucs4_t)hex_digit(*parser->at++);
    return digits ? 0 : code;
}

static bool add_code_escape(Parser *parser, Buf *out, const char *start)
{
    ucs4_t code = read_code(parser, start[1] == 'u' ? 4 : start[1] == 'U' ? 8 : 2);
    if (code >> 10 == 0xd800 >> 10 && text_after(parser->at, "\\u")) {
        parser->at += 2;
        ucs4_t low = read_code(parser, 4);
        code = low >> 10 == 0xdc00 >> 10 ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : 0;
    }
    uint8_t bytes[6];
    int size = code ? u8_uctomb(bytes, code, sizeof bytes) : 0;
    if (size <= 0)
        return hcl_error(parser->hcl, parser_span(parser, start),
                         "this escape must be \\uXXXX or \\UXXXXXXXX, and give a Unicode character other than NUL");
    buf_add(out, bytes, (size_t)size);
    return true;
}

bool parser_escape(Parser *parser, Buf *out, const char *allowed_letters)
{
    static const char letters[] = "nrt\"\\/abfv", meanings[] = "\n\r\t\"\\/\a\b\f\v";
    const char *start = parser->at++;
    char letter = *parser->at;
    if (!letter || !strchr(allowed_letters, letter))
        return hcl_error(parser->hcl, parser_span(parser, start),
                         "this is not an escape sequence; write \\\\ for a backslash");
    parser->at++;
    const char *known = strchr(letters, letter);
    if (!known)
        return add_code_escape(parser, out, start);
    buf_add_char(out, meanings[known - letters]);
    return true;
}

void *parser_unclosed_string(Parser *parser, const char *opening)
{
    size_t size;
    for (const char *at = parser->at; --at > opening;) {
        if ((*at & 0xc0) == 0xc0 && is_typographic_quote(character_at(at, &size))) {
            parser->at = at;
            return parser_expected(parser, "a quote");
        }
    }
    return hcl_error(parser->hcl, parser_span(parser, opening),
                     "this string is not closed on its line; write \\n for a line break, or use a <<EOT heredoc");
}

const HclExpr *parser_plain_string(Parser *parser, const char *allowed_letters)
{
    AUTO_BUF Buf text = {0};
    const char *start = parser->at++;
    for (;;) {
        size_t size = strcspn(parser->at, "\"\\\n");
        buf_add(&text, parser->at, size);
        parser->at += size;
        if (*parser->at == '"')
            break;
        if (*parser->at != '\\')
            return parser_unclosed_string(parser, start);
        if (!parser_escape(parser, &text, allowed_letters))
            return NULL;
    }
    parser->at++;
    return hcl_literal_new(parser->hcl, hcl_buf_string(parser->hcl, &text), parser_span(parser, start));
}

bool parser_heredoc_start(Parser *parser, Heredoc *heredoc)
{
    *heredoc = (Heredoc){.opening = parser->at, .indented = parser->at[2] == '-'};
    parser->at += 2 + heredoc->indented;
    heredoc->marker = parser->at;
    heredoc->marker_size = identifier_size(parser->at);
    if (!heredoc->marker_size)
        return parser_expected(parser, "a word to end the heredoc with, as in <<EOT");
    parser->at += heredoc->marker_size;
    parser->at += strspn(parser->at, " \t");
    if (*parser->at != '\n')
        return parser_expected(parser, "a new line after the start of the heredoc");
    parser->at++;
    return true;
}

bool parser_heredoc_end(Parser *parser, const Heredoc *heredoc)
{
    const char *at = parser->at + strspn(parser->at, " \t");
    if (strncmp(at, heredoc->marker, heredoc->marker_size) != 0)
        return false;
    at += heredoc->marker_size;
    at += strspn(at, " \t");
    if (*at && *at != '\n')
        return false;
    parser->at = at;
    return true;
}

void *parser_unclosed_heredoc(Parser *parser, const Heredoc *heredoc)
{
    return hcl_stop(parser->hcl, parser_span(parser, heredoc->opening),
                    "this heredoc is never closed: no line holds only %.*s", (int)heredoc->marker_size,
                    heredoc->marker);
}

HclExprs parser_keep_list(Parser *parser, const ExprVec *list)
{
    return list->count ? (HclExprs){HCL_COPY_VEC(parser->hcl, list), list->count} : (HclExprs){0};
}

HclExpr *parser_new_body(Parser *parser, HclExprKind kind, const char *start, const ItemVec *items)
{
    HclExpr *body = hcl_expr_new(parser->hcl, kind, parser_span(parser, start));
    body->body.items = HCL_COPY_VEC(parser->hcl, items);
    body->body.count = items->count;
    return body;
}

HclExpr *parser_new_tuple(Parser *parser, const char *start, const ExprVec *items)
{
    HclExpr *tuple = hcl_expr_new(parser->hcl, EXPR_TUPLE, parser_span(parser, start));
    tuple->list = parser_keep_list(parser, items);
    return tuple;
}
