/* Cuts a template into tokens. */
#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "lang/template/syntax.h"

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static bool is_in_name(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

static char peek(const Scanner *scanner, size_t at)
{
    return (char)(at < scanner->rest.size ? scanner->rest.data[at] : 0);
}

static bool has_at(const Scanner *scanner, size_t at, Span word)
{
    return at <= scanner->rest.size && span_starts_with((Span){scanner->rest.data + at, scanner->rest.size - at}, word);
}

static Span take(Scanner *scanner, size_t size)
{
    Span taken = {scanner->rest.data, size};
    for (size_t at = 0; at < size; at++)
        scanner->line += taken.data[at] == '\n';
    scanner->rest = (Span){taken.data + size, scanner->rest.size - size};
    return taken;
}

static size_t blanks_at(const Scanner *scanner, size_t from)
{
    size_t at = from;
    while (is_blank(peek(scanner, at)))
        at++;
    return at - from;
}

static Token refuse(Scanner *scanner, int line, const char *message)
{
    if (!scanner->run->error)
        scanner->run->line = line;
    fail(scanner->run, "%s", message);
    return (Token){.kind = TOKEN_END, .line = line};
}

/* Passes the right delimiter, if it is next, and what it trims. */
static bool take_close(Scanner *scanner)
{
    bool trims = is_blank(peek(scanner, 0)) && peek(scanner, 1) == '-' && has_at(scanner, 2, scanner->right);
    if (!trims && !has_at(scanner, 0, scanner->right))
        return false;
    take(scanner, scanner->right.size + (trims ? 2 : 0));
    if (trims)
        take(scanner, blanks_at(scanner, 0));
    scanner->action_line = 0;
    return true;
}

static Token scan_outside(Scanner *scanner)
{
    while (scanner->rest.size) {
        Token token = {.kind = TOKEN_TEXT, .line = scanner->line};
        const char *open = memmem(scanner->rest.data, scanner->rest.size, scanner->left.data, scanner->left.size);
        size_t size = open ? (size_t)(open - scanner->rest.data) : scanner->rest.size;
        size_t inside = size + scanner->left.size;
        bool trims = peek(scanner, inside) == '-' && is_blank(peek(scanner, inside + 1));
        if (size) {
            token.text = take(scanner, size);
            while (trims && token.text.size && is_blank(token.text.data[token.text.size - 1]))
                token.text.size--;
            return token;
        }
        take(scanner, inside + (trims ? 2 : 0));
        if (!has_at(scanner, 0, span_of("/*"))) {
            scanner->action_line = token.line;
            token.kind = TOKEN_OPEN;
            return token;
        }
        const char *end = memmem(scanner->rest.data + 2, scanner->rest.size - 2, "*/", 2);
        if (!end)
            return refuse(scanner, token.line, "a comment is not closed");
        take(scanner, (size_t)(end - scanner->rest.data) + 2);
        if (!take_close(scanner))
            return refuse(scanner, scanner->line, "the delimiter must follow a comment at once");
    }
    return (Token){.kind = TOKEN_END, .line = scanner->line};
}

/* Reads what follows a backslash in a quoted string of Go's, and moves `at` past it. False if it is no escape. */
static bool unescape(Span text, size_t *at, Buf *out)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    char letter = (char)(*at < text.size ? text.data[*at] : 0);
    const char *simple = letter ? strchr(letters, letter) : NULL;
    if (simple) {
        buf_add_char(out, meanings[simple - letters]);
        ++*at;
        return true;
    }
    int base = letter == 'x' || letter == 'u' || letter == 'U' ? 16 : 8;
    size_t digits = base == 8 ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    uint32_t value = 0;
    *at += base == 16;
    for (size_t done = 0; done < digits; done++) {
        int digit = *at < text.size ? hex_digit(text.data[(*at)++]) : -1;
        if (digit < 0 || digit >= base)
            return false;
        value = value * (uint32_t)base + (uint32_t)digit;
    }
    if (digits > 3)
        add_character(out, value);
    else
        buf_add_char(out, (char)value);
    return value <= (digits > 3 ? 0x10ffff : 0xff);
}

static Token scan_quoted(Scanner *scanner, Token token)
{
    char quote = peek(scanner, 0);
    AUTO_BUF Buf text = {0};
    size_t at = 1;
    for (char byte; (byte = peek(scanner, at++)) != quote;) {
        if (at > scanner->rest.size || (byte == '\n' && quote != '`'))
            return refuse(scanner, token.line, "a string is not closed");
        if (byte == '\\' && quote != '`') {
            if (!unescape(scanner->rest, &at, &text))
                return refuse(scanner, token.line, "a string has an unknown escape; write \\\\ for a backslash");
        } else if (byte != '\r' || quote != '`') {
            buf_add_char(&text, byte);
        }
    }
    token.text = take(scanner, at);
    token.constant = string_new(scanner->run, span_of_buf(&text));
    if (quote != '\'')
        return token;
    at = 0;
    token.constant = INTEGER(text.size ? span_next(span_of_buf(&text), &at) : 0);
    return at && at == text.size ? token
                                 : refuse(scanner, token.line, "single quotes hold one character; use double quotes");
}

static Token scan_number(Scanner *scanner, Token token)
{
    AUTO_BUF Buf digits = {0};
    size_t size = 0;
    for (char byte, last = 'e'; (byte = peek(scanner, size)); last = byte, size++) {
        if (!is_in_name(byte) && byte != '.' && !(strchr("+-", byte) && strchr("eEpP", last)))
            break;
        if (byte != '_')
            buf_add_char(&digits, byte);
    }
    token.text = take(scanner, size);
    const char *text = buf_text(&digits), *body = text + (*text == '-' || *text == '+');
    int base = body[0] != '0' ? 0 : tolower(body[1]) == 'b' ? 2 : tolower(body[1]) == 'o' ? 8 : 0;
    char *end;
    errno = 0;
    int64_t whole = strtoll(base ? body + 2 : text, &end, base);
    token.constant = INTEGER(base && *text == '-' ? -whole : whole);
    if (*end && strpbrk(text, ".eEpP"))
        token.constant = REAL(strtod(text, &end));
    if (*end || errno || (base && !body[2]) || !isfinite(real_of(token.constant))) {
        AUTO_FREE char *message = xasprintf("%s is not a number, or is too large", text);
        return refuse(scanner, token.line, message);
    }
    return token;
}

static Token scan_inside(Scanner *scanner)
{
    Token token = {.kind = TOKEN_CLOSE, .line = scanner->line};
    for (;; take(scanner, 1), token.after_space = true) {
        token.line = scanner->line;
        if (take_close(scanner))
            return token;
        if (!is_blank(peek(scanner, 0)))
            break;
    }
    if (!scanner->rest.size)
        return refuse(scanner, scanner->action_line, "an action is not closed");
    char first = peek(scanner, 0), second = peek(scanner, 1);
    token.kind = TOKEN_CONSTANT;
    if (first == '"' || first == '`' || first == '\'')
        return scan_quoted(scanner, token);
    if (isdigit((unsigned char)first) || first == '-' || first == '+' ||
        (first == '.' && isdigit((unsigned char)second)))
        return scan_number(scanner, token);

    size_t size = first == ':' && second == '=' ? 2 : 1;
    token.kind = first == '$'        ? TOKEN_VARIABLE
                 : first == '.'      ? (is_in_name(second) ? TOKEN_FIELD : TOKEN_DOT)
                 : is_in_name(first) ? TOKEN_WORD
                                     : TOKEN_SIGN;
    while (token.kind != TOKEN_SIGN && is_in_name(peek(scanner, size)))
        size++;
    token.text = take(scanner, size);
    if (token.kind == TOKEN_FIELD)
        token.text = (Span){token.text.data + 1, size - 1};
    return token;
}

Token scan(Scanner *scanner)
{
    if (scanner->run->error)
        return (Token){.kind = TOKEN_END, .line = scanner->line};
    return scanner->action_line ? scan_inside(scanner) : scan_outside(scanner);
}
