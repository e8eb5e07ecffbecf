/* Reads libconfig files with libconfig, and keeps its traps from the user.
 *
 * The library is handed a copy of the text with one token on each line. The line that it gives for a setting or an
 * error so names a token, and with it a line and column of the real file. On the way, comments and trailing commas are
 * dropped, and numbers are read here, as the library wraps large ones in silence. */
#include <ctype.h>
#include <libconfig.h>

#include "base/data/text.h"
#include "lang/config/settings.h"
#include "lang/hcl/number.h"
#include "lang/hcl/parser.h"

typedef struct {
    HclSpan span;
    const HclValue *value; /* of a number or string */
} Token;

typedef struct {
    Parser parser;
    Buf copy;
    VEC(Token) tokens;
} Scan;

static void scan_free(Scan *scan)
{
    buf_free(&scan->copy);
    vec_free(&scan->tokens);
}

static const HclValue *scan_number(Parser *parser)
{
    const char *start = parser->at;
    parser->at += strspn(start, "0123456789abcdefABCDEFxX.+-");
    size_t size = (size_t)(parser->at - start);
    parser->at += strspn(parser->at, "L");
    const char *text = hcl_copy(parser->hcl, start, size), *digits = text + (*text == '-' || *text == '+');
    HclSpan span = parser_span(parser, start);
    if (digits[0] == '0' && isdigit((uint8_t)digits[1]))
        return hcl_error(parser->hcl, span,
                         "a leading 0 does not make a number octal here; drop it, or put the number in quotes");
    bool hexadecimal = text[0] == '0' && tolower((uint8_t)text[1]) == 'x';
    const HclValue *number =
        hexadecimal ? hcl_number_parse_whole(parser->hcl, text + 2, 16) : hcl_number_parse(parser->hcl, text, size);
    if (!number || identifier_size(parser->at))
        return hcl_error(parser->hcl, span, "this is not a number; a duration or an address needs quotes");
    if (number->real && !strpbrk(text, hexadecimal ? "." : ".eE"))
        return hcl_error(parser->hcl, span, "this is too large for a 64-bit integer");
    return number;
}

/* Strings that follow each other are one. */
static const HclValue *scan_string(Parser *parser)
{
    AUTO_BUF Buf text = {0};
    for (Parser ahead = *parser; parser_peek(&ahead) == '"'; *parser = ahead) {
        const HclExpr *part = parser_plain_string(&ahead, "nrtf\"\\x");
        if (!part)
            return NULL;
        buf_add_text(&text, part->value->text);
    }
    return hcl_buf_string(parser->hcl, &text);
}

/* A value goes into the copy as its token's number. */
static bool scan_token(Scan *scan)
{
    Parser *parser = &scan->parser;
    const char *start = parser->at;
    Token token = {0};
    if (*start == '"' || isdigit((uint8_t)*start) || strchr("+-.", *start)) {
        if (!(token.value = *start == '"' ? scan_string(parser) : scan_number(parser)))
            return false;
        buf_printf(&scan->copy, "%zu\n", scan->tokens.count);
    } else if (isalpha((uint8_t)*start) || strchr("=:;,{}[]()", *start)) {
        parser->at++;
        while (isalpha((uint8_t)*start) && *parser->at && (isalnum((uint8_t)*parser->at) || strchr("-_*", *parser->at)))
            parser->at++;
        Parser ahead = *parser;
        if (*start == ',' && (parser_peek(&ahead) == ']' || *ahead.at == ')'))
            return true;
        if (strchr("{[(", *start) && !parser_descend(parser))
            return false;
        parser->depth -= strchr("}])", *start) && parser->depth;
        buf_printf(&scan->copy, "%.*s\n", (int)(parser->at - start), start);
    } else if (*start == '@') {
        return hcl_error(parser->hcl, parser_span(parser, start),
                         "@include is not read; give -config a folder, or repeat it for each file");
    } else {
        return parser_expected(parser, "a name or a value");
    }
    token.span = parser_span(parser, start);
    vec_push(&scan->tokens, token);
    /* The library looks through a group for each name that it adds. */
    return hcl_spend(parser->hcl, 10 + scan->tokens.count / 256);
}

static HclSpan span_of_line(const Scan *scan, size_t line)
{
    return line && line <= scan->tokens.count ? scan->tokens.items[line - 1].span
                                              : parser_span(&scan->parser, scan->parser.at);
}

static const HclExpr *convert(Scan *scan, const config_setting_t *setting)
{
    Hcl *hcl = scan->parser.hcl;
    HclSpan span = span_of_line(scan, config_setting_source_line(setting));
    if (config_setting_type(setting) == CONFIG_TYPE_BOOL)
        return hcl_literal_new(hcl, hcl_bool(config_setting_get_bool(setting)), span);
    if (config_setting_is_scalar(setting)) {
        const Token *token = &scan->tokens.items[config_setting_get_int(setting)];
        return hcl_literal_new(hcl, token->value, token->span);
    }
    AUTO_VEC ItemVec members = {0};
    AUTO_VEC ExprVec items = {0};
    for (int i = 0; i < config_setting_length(setting); i++) {
        const config_setting_t *inner = config_setting_get_elem(setting, (unsigned)i);
        vec_push(&items, convert(scan, inner));
        if (!config_setting_is_group(setting))
            continue;
        HclSpan name_span = span_of_line(scan, config_setting_source_line(inner));
        const HclExpr *key = hcl_literal_new(hcl, hcl_text(hcl, config_setting_name(inner)), name_span);
        vec_push(&members,
                 (HclItem){.name = key->value->text, .key = key, .span = name_span, .value = vec_last(&items)});
    }
    HclExpr *collection = config_setting_is_group(setting)
                              ? parser_new_body(&scan->parser, EXPR_OBJECT, scan->parser.at, &members)
                              : parser_new_tuple(&scan->parser, scan->parser.at, &items);
    collection->span = span;
    return collection;
}

static void report_failure(const Scan *scan, const config_t *parsed)
{
    size_t line = (size_t)config_error_line(parsed);
    const char *cause = config_error_text(parsed);
    if (text_equal(cause, "syntax error"))
        cause = line > scan->tokens.count
                    ? "the file ends inside a setting, group or list"
                    : "this is out of place: libconfig has NAME = VALUE; and NAME = { ... }; and text in "
                      "quotes (a file in HCL must end in .hcl)";
    hcl_error(scan->parser.hcl, span_of_line(scan, line), "%s", cause);
}

const HclExpr *parse_libconfig(Hcl *hcl, const HclSource *source)
{
    if (!source)
        return NULL;
    CLEANUP(scan_free) Scan scan = {.parser = parser_for(hcl, source)};
    scan.parser.in_brackets = true;
    while (parser_peek(&scan.parser))
        if (!scan_token(&scan))
            return NULL;
    CLEANUP(config_destroy) config_t parsed;
    config_init(&parsed);
    if (!hcl->stopped && !config_read_string(&parsed, buf_text(&scan.copy)))
        report_failure(&scan, &parsed);
    return hcl->error_count ? NULL : convert(&scan, config_root_setting(&parsed));
}
