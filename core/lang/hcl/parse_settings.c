/* Parses the older, looser HCL in which agent configurations, quotas and namespaces are written. */
#include <ctype.h>

#include "base/data/text.h"
#include "lang/hcl/number.h"
#include "lang/hcl/parser.h"

static const char escapes[] = "nrt\"\\abfvxuU";

static const HclExpr *parse_value(Parser *parser);

static const HclExpr *parse_heredoc(Parser *parser)
{
    Heredoc heredoc;
    if (!parser_heredoc_start(parser, &heredoc))
        return NULL;
    const char *first = parser->at, *last;
    while (last = parser->at, !parser_heredoc_end(parser, &heredoc)) {
        if (!*(parser->at = strchrnul(parser->at, '\n')))
            return parser_unclosed_heredoc(parser, &heredoc);
        parser->at++;
    }
    /* Here it is the closing line's indentation that the others lose. */
    size_t indent = heredoc.indented ? strspn(last, " \t") : 0;
    AUTO_BUF Buf text = {0};
    for (const char *line = first, *end; line < last; line = end) {
        end = strchrnul(line, '\n') + 1;
        line += strncmp(line, last, indent) == 0 ? indent : 0;
        buf_add(&text, line, (size_t)(end - line));
    }
    return hcl_literal_new(parser->hcl, hcl_buf_string(parser->hcl, &text), parser_span(parser, heredoc.opening));
}

/* A leading 0x makes a number hexadecimal, and a leading 0 octal. */
static const HclExpr *parse_number(Parser *parser)
{
    const char *start = parser->at;
    bool hexadecimal = start[0] == '0' && tolower((uint8_t)start[1]) == 'x';
    if (!hexadecimal && !(start[0] == '0' && isdigit((uint8_t)start[1])))
        return parser_number(parser);
    const char *digits = start + 1 + hexadecimal;
    size_t size = strspn(digits, "0123456789abcdefABCDEF");
    parser->at = digits + size;
    const HclValue *number =
        hcl_number_parse_whole(parser->hcl, hcl_copy(parser->hcl, digits, size), hexadecimal ? 16 : 8);
    if (!number)
        return hcl_error(parser->hcl, parser_span(parser, start), "this is not %s number",
                         hexadecimal ? "a hexadecimal" : "an octal");
    return hcl_literal_new(parser->hcl, number, parser_span(parser, start));
}

static bool parse_key(Parser *parser, HclItem *item)
{
    const char *start = parser->at;
    if (*start == '"') {
        item->key = parser_plain_string(parser, escapes);
    } else if (identifier_size(start)) {
        do
            parser->at += identifier_size(parser->at) + strspn(parser->at + identifier_size(parser->at), ".0123456789");
        while (identifier_size(parser->at));
        const HclValue *name = hcl_string(parser->hcl, start, (size_t)(parser->at - start));
        item->key = hcl_literal_new(parser->hcl, name, parser_span(parser, start));
    } else {
        return parser_expected(parser, "a name");
    }
    if (item->key) {
        item->name = item->key->value->text;
        item->span = item->key->span;
    }
    return item->key;
}

/* `a "b" { }` is `a = { b = { } }`. */
static bool parse_item(Parser *parser, HclItem *item)
{
    if (!parse_key(parser, item))
        return false;
    if (parser_accept(parser, "=") || *parser->at == '{')
        return (item->value = parse_value(parser));
    if (*parser->at != '"' && !identifier_size(parser->at))
        return parser_expected(parser, "= and a value, or { and a block");
    const char *start = parser->at;
    HclItem labelled = {0};
    bool parsed = parser_descend(parser) && parse_item(parser, &labelled);
    parser->depth--;
    if (parsed && labelled.value->kind != EXPR_OBJECT)
        return hcl_error(parser->hcl, item->span, "expected = and a value after \"%s\"", item->name);
    if (parsed)
        item->value = parser_new_body(parser, EXPR_OBJECT, start, &(ItemVec){&labelled, 1, 1});
    return parsed;
}

/* `opening` is the brace, or NULL for a file. */
static const HclExpr *parse_items(Parser *parser, const char *opening)
{
    AUTO_VEC ItemVec items = {0};
    while (parser_peek(parser) && !(opening && *parser->at == '}')) {
        HclItem item = {0};
        if (!parse_item(parser, &item))
            return NULL;
        vec_push(&items, item);
        parser_accept(parser, ",");
    }
    if (opening && !parser_close(parser, opening, "}"))
        return NULL;
    return parser_new_body(parser, EXPR_OBJECT, opening ? opening : parser->text, &items);
}

static const HclExpr *parse_list(Parser *parser, const char *opening)
{
    AUTO_VEC ExprVec items = {0};
    for (bool more = true; more && parser_peek(parser) && *parser->at != ']'; more = parser_accept(parser, ",")) {
        const HclExpr *item = parse_value(parser);
        if (!item)
            return NULL;
        vec_push(&items, item);
    }
    return parser_close(parser, opening, "a comma or ]") ? parser_new_tuple(parser, opening, &items) : NULL;
}

static const HclExpr *parse_value(Parser *parser)
{
    char next = parser_peek(parser);
    if (next == '"')
        return parser_plain_string(parser, escapes);
    if (next == '<' && parser->at[1] == '<')
        return parse_heredoc(parser);
    if (isdigit((uint8_t)next) || next == '-') {
        const HclExpr *number = parse_number(parser);
        if (number && (isalpha((uint8_t)*parser->at) || *parser->at == '.'))
            return hcl_error(parser->hcl, number->span, "this is not a number; a duration or an address needs quotes");
        return number;
    }
    if (next != '{' && next != '[') {
        const HclExpr *constant = parser_constant(parser);
        return constant ? constant : parser_expected(parser, "a value (text needs quotes)");
    }
    const HclExpr *value =
        parser_descend(parser) ? (next == '{' ? parse_items : parse_list)(parser, parser->at++) : NULL;
    parser->depth--;
    return value;
}

const HclExpr *hcl_parse_settings(Hcl *hcl, const HclSource *source)
{
    if (!source || hcl_source_is_json(source))
        return hcl_parse_json(hcl, source, false);
    Parser parser = parser_for(hcl, source);
    parser.in_brackets = true;
    const HclExpr *settings = parse_items(&parser, NULL);
    return hcl->stopped ? NULL : settings;
}
