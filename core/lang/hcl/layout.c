/* Splits a file into tokens and lines, and decides how many spaces go before each token. */
#include "lang/hcl/layout.h"

#include <ctype.h>

#include "base/data/text.h"
#include "lang/hcl/parser.h"

enum {
    INDENT = 2,
    /* Columns can make a file grow with the square of its size. */
    LARGEST_RESULT = 4 * HCL_MAX_FILE_BYTES,
};

typedef enum {
    TOKEN_NONE,
    TOKEN_NEWLINE,
    TOKEN_COMMENT, /* one that runs to the end of its line */
    TOKEN_WORD,
    TOKEN_NUMBER,
    TOKEN_TEXT, /* a piece of a string or a heredoc; or a comment that has an end of its own */
    TOKEN_SIGN,
    TOKEN_OPENING, /* a bracket */
    TOKEN_CLOSING,
    TOKEN_INTERPOLATION, /* ${ or %{ */
    TOKEN_INTERPOLATION_END,
} TokenKind;

typedef struct {
    const char *text;
    uint32_t size, spaces;
    uint8_t kind;
    bool is_in_text; /* a space before it would become part of a string */
} Token;
typedef VEC(Token) Tokens;

/* Positions among the tokens. The newline is at `end`. */
typedef struct {
    size_t start, end;
    size_t equals, comment; /* of those that go in columns, or 0 */
} Line;
typedef VEC(Line) Lines;

typedef struct {
    Parser parser;
    Tokens tokens;
} Scanner;

static void scan_code(Scanner *scanner, bool is_interpolated);

static void take(Scanner *scanner, TokenKind kind, size_t size)
{
    vec_push(&scanner->tokens, (Token){scanner->parser.at, (uint32_t)size, .kind = (uint8_t)kind});
    scanner->parser.at += size;
}

static void add_text(Scanner *scanner, const char *start, bool is_in_text)
{
    vec_push(&scanner->tokens,
             (Token){start, (uint32_t)(scanner->parser.at - start), .kind = TOKEN_TEXT, .is_in_text = is_in_text});
}

/* From just inside a string, or a heredoc if that is given, which began at `start`. */
static void scan_template(Scanner *scanner, const char *start, const Heredoc *heredoc)
{
    Parser *parser = &scanner->parser;
    bool is_in_text = false;
    while (*parser->at && !(heredoc && parser->at[-1] == '\n' && parser_heredoc_end(parser, heredoc))) {
        const char *at = parser->at;
        bool is_marker = *at == '$' || *at == '%';
        if (is_marker && at[1] == '{') {
            add_text(scanner, start, is_in_text);
            take(scanner, TOKEN_INTERPOLATION, at[2] == '~' ? 3 : 2);
            vec_last(&scanner->tokens).is_in_text = is_in_text = true;
            scan_code(scanner, true);
            start = parser->at;
            continue;
        }
        bool is_escape = !heredoc && *at == '\\' && at[1];
        parser->at += is_marker && at[1] == *at && at[2] == '{' ? 3 : is_escape ? 2 : 1;
        if (!heredoc && *at == '"')
            break;
    }
    add_text(scanner, start, is_in_text);
}

static size_t number_size(const char *text)
{
    static const char digits[] = "0123456789";
    size_t size = strspn(text, digits);
    if (text[size] == '.' && isdigit((uint8_t)text[size + 1]))
        size += 1 + strspn(text + size + 1, digits);
    if (text[size] != 'e' && text[size] != 'E')
        return size;
    size_t exponent = size + 1 + (text[size + 1] == '+' || text[size + 1] == '-');
    return isdigit((uint8_t)text[exponent]) ? exponent + strspn(text + exponent, digits) : size;
}

static size_t sign_size(const char *text)
{
    static const char *const longer[] = {"==", "!=", "<=", ">=", "&&", "||", "=>", "::", "..."};
    for (size_t at = 0; at < COUNT_OF(longer); at++)
        if (text_after(text, longer[at]))
            return strlen(longer[at]);
    return 1;
}

static void scan_token(Scanner *scanner)
{
    Parser *parser = &scanner->parser;
    const char *at = parser->at, *comment_end = text_after(at, "/*") ? strstr(at + 2, "*/") : NULL;
    Heredoc heredoc;
    if (*at == '\n') {
        take(scanner, TOKEN_NEWLINE, 1);
    } else if (*at == '#' || text_after(at, "//")) {
        take(scanner, TOKEN_COMMENT, strcspn(at, "\n"));
    } else if (comment_end) {
        take(scanner, TOKEN_TEXT, (size_t)(comment_end + 2 - at));
    } else if (*at == '"') {
        parser->at++;
        scan_template(scanner, at, NULL);
    } else if (text_after(at, "<<")) {
        scan_template(scanner, at, parser_heredoc_start(parser, &heredoc) ? &heredoc : NULL);
    } else if (isdigit((uint8_t)*at)) {
        take(scanner, TOKEN_NUMBER, number_size(at));
    } else if (identifier_size(at)) {
        take(scanner, TOKEN_WORD, identifier_size(at));
    } else {
        take(scanner,
             strchr("([{", *at)   ? TOKEN_OPENING
             : strchr(")]}", *at) ? TOKEN_CLOSING
                                  : TOKEN_SIGN,
             sign_size(at));
    }
}

/* The file has been parsed, which bounds the recursion. */
static void scan_code(Scanner *scanner, bool is_interpolated)
{
    Parser *parser = &scanner->parser;
    for (int braces = 0; *(parser->at += strspn(parser->at, " \t\r"));) {
        if (is_interpolated && !braces && (*parser->at == '}' || text_after(parser->at, "~}"))) {
            take(scanner, TOKEN_INTERPOLATION_END, *parser->at == '}' ? 1 : 2);
            return;
        }
        braces += (*parser->at == '{') - (*parser->at == '}');
        scan_token(scanner);
    }
}

static bool is(const Token *token, const char *text)
{
    return token->kind != TOKEN_TEXT && token->size == strlen(text) && memcmp(token->text, text, token->size) == 0;
}

static int depth_change(const Token *token)
{
    return (token->kind == TOKEN_OPENING || token->kind == TOKEN_INTERPOLATION) -
           (token->kind == TOKEN_CLOSING || token->kind == TOKEN_INTERPOLATION_END);
}

static int depth_change_over(const Tokens *tokens, size_t start, size_t end)
{
    int change = 0;
    for (size_t at = start; at < end; at++)
        change += depth_change(&tokens->items[at]);
    return change;
}

/* Whether a minus after this token negates. */
static bool awaits_operand(const Token *token)
{
    return token->kind == TOKEN_NONE || token->kind == TOKEN_OPENING || (token->kind == TOKEN_SIGN && !is(token, "=>"));
}

static bool has_space_between(const Token *earlier, const Token *left, const Token *right)
{
    bool is_index =
        is(right, "[") && (left->kind == TOKEN_WORD || left->kind == TOKEN_NUMBER || depth_change(left) < 0);
    bool is_call = is(right, "(") && left->kind == TOKEN_WORD;
    bool is_path = is(left, ".") || is(right, ".") || is(left, "::") || is(right, "::");
    /* Without a space, the two positions of `a.0 .1` would read as one number. */
    if (earlier->kind == TOKEN_NUMBER && is(left, ".") && right->kind == TOKEN_NUMBER)
        return true;
    if (right->is_in_text || is_call || is_path || is(right, ",") || is(right, "..."))
        return false;
    if (is(left, ",") || (is(left, "in") && earlier->kind == TOKEN_WORD))
        return true;
    if (is(left, "-"))
        return !awaits_operand(earlier);
    if (is_index || is(left, "!"))
        return false;
    bool opens_braces = is(left, "{"), closes_braces = right->kind == TOKEN_CLOSING && is(right, "}");
    if (opens_braces || closes_braces)
        return opens_braces != closes_braces;
    /* An object's braces stand apart from those of the interpolation around it. */
    if ((left->kind == TOKEN_INTERPOLATION && is(right, "{")) ||
        (left->kind == TOKEN_CLOSING && is(left, "}") && right->kind == TOKEN_INTERPOLATION_END))
        return true;
    return depth_change(left) <= 0 && depth_change(right) >= 0;
}

static void space_line(Tokens *tokens, Line *line)
{
    static const Token none;
    Token *items = tokens->items;
    bool has_equals = false;
    for (size_t at = line->start + 1; at < line->end; at++) {
        items[at].spaces = has_space_between(at > line->start + 1 ? &items[at - 2] : &none, &items[at - 1], &items[at]);
        if (items[at].kind == TOKEN_COMMENT)
            line->comment = at;
        if (has_equals || !is(&items[at], "="))
            continue;
        has_equals = true;
        /* A value that goes on in the next line is set apart from its neighbours. */
        if (!depth_change_over(tokens, at, line->end))
            line->equals = at;
    }
}

/* However many brackets a line leaves open, they indent by one level. `levels` has their counts. */
static void indent_line(Tokens *tokens, const Line *line, Ints *levels)
{
    int64_t change = depth_change_over(tokens, line->start, line->end);
    while (change < 0 && levels->count) {
        int64_t closed = MIN(-change, vec_last(levels));
        change += closed;
        vec_last(levels) -= closed;
        levels->count -= !vec_last(levels);
    }
    if (line->end > line->start)
        tokens->items[line->start].spaces = (uint32_t)levels->count * INDENT;
    if (change > 0)
        vec_push(levels, change);
}

static size_t width_before(const Tokens *tokens, const Line *line, size_t position)
{
    size_t width = 0;
    for (const Token *token = &tokens->items[line->start]; token < &tokens->items[position]; token++) {
        width += token->spaces;
        for (size_t at = 0; at < token->size; at++)
            width += (token->text[at] & 0xc0) != 0x80;
    }
    return width;
}

static size_t equals_of(const Line *line)
{
    return line->equals;
}

static size_t comment_of(const Line *line)
{
    return line->comment;
}

/* Puts one token of each line under that of the line before, for as long as every line has one. */
static void align(Tokens *tokens, const Lines *lines, size_t (*position_of)(const Line *))
{
    for (size_t first = 0, end = 0; first < lines->count; first = ++end) {
        size_t widest = 0;
        for (; end < lines->count && position_of(&lines->items[end]); end++) {
            size_t width = width_before(tokens, &lines->items[end], position_of(&lines->items[end]));
            widest = MAX(widest, width);
        }
        for (const Line *line = &lines->items[first]; line < &lines->items[end]; line++)
            tokens->items[position_of(line)].spaces =
                (uint32_t)MIN(widest + 1 - width_before(tokens, line, position_of(line)), LARGEST_RESULT);
    }
}

static void arrange(Tokens *tokens)
{
    AUTO_VEC Lines lines = {0};
    AUTO_VEC Ints levels = {0};
    for (size_t start = 0, end = 0; start < tokens->count; start = ++end) {
        while (end < tokens->count && tokens->items[end].kind != TOKEN_NEWLINE)
            end++;
        vec_push(&lines, (Line){.start = start, .end = end});
        indent_line(tokens, &vec_last(&lines), &levels);
        space_line(tokens, &vec_last(&lines));
    }
    align(tokens, &lines, equals_of);
    align(tokens, &lines, comment_of);
}

static void write_token(Buf *out, const Token *token, const char *line_end)
{
    buf_printf(out, "%*s", (int)token->spaces, "");
    for (size_t at = 0; at < token->size; at++) {
        if (token->text[at] == '\n')
            buf_add_text(out, line_end);
        else
            buf_add_char(out, token->text[at]);
    }
}

Error *hcl_lay_out(const char *name, const char *bytes, size_t size, Buf *out)
{
    AUTO_HCL Hcl *hcl = hcl_new();
    const HclSource *source = hcl_add_source(hcl, name, bytes, size);
    hcl_parse_body(hcl, source);
    TRY(hcl_failure(hcl));
    Scanner scanner = {.parser = parser_for(hcl, source)};
    scan_code(&scanner, false);
    AUTO_VEC Tokens tokens = scanner.tokens;
    arrange(&tokens);

    const char *first_newline = memchr(bytes, '\n', size);
    const char *line_end = first_newline && first_newline > bytes && first_newline[-1] == '\r' ? "\r\n" : "\n";
    VEC_EACH (token, &tokens) {
        write_token(out, &token, line_end);
        if (out->size > LARGEST_RESULT)
            return error_new(ERROR_INVALID, "%s would grow beyond %d MiB", name, LARGEST_RESULT >> 20);
    }
    return NULL;
}
