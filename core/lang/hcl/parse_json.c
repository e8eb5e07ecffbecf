/* Parses JSON, keeping what jansson drops: places, repeated keys and the digits of large numbers. */
#include <ctype.h>

#include "lang/hcl/parser.h"

static const HclExpr *parse_value(Parser *parser, bool templates);

static const HclExpr *parse_string(Parser *parser, bool templates)
{
    HclExpr *string = (HclExpr *)parser_plain_string(parser, "nrt\"\\/bfu");
    if (string && templates)
        string->kind = EXPR_JSON_STRING;
    return string;
}

static const HclExpr *parse_object(Parser *parser, bool templates)
{
    AUTO_VEC ItemVec members = {0};
    const char *opening = parser->at++;
    for (bool more = parser_peek(parser) != '}'; more && parser_peek(parser); more = parser_accept(parser, ",")) {
        if (*parser->at != '"')
            return parser_expected(parser, "a key in quotes, as JSON allows no comma before }");
        HclItem member = {.key = parse_string(parser, templates)};
        if (!member.key)
            return NULL;
        if (!parser_accept(parser, ":"))
            return parser_expected(parser, "a colon after the key");
        if (!(member.value = parse_value(parser, templates)))
            return NULL;
        member.name = member.key->value->text;
        member.span = member.key->span;
        vec_push(&members, member);
    }
    return parser_close(parser, opening, "a comma or }") ? parser_new_body(parser, EXPR_OBJECT, opening, &members)
                                                         : NULL;
}

static const HclExpr *parse_array(Parser *parser, bool templates)
{
    AUTO_VEC ExprVec items = {0};
    const char *opening = parser->at++;
    for (bool more = parser_peek(parser) != ']'; more && parser_peek(parser); more = parser_accept(parser, ",")) {
        const HclExpr *item = parse_value(parser, templates);
        if (!item)
            return NULL;
        vec_push(&items, item);
    }
    return parser_close(parser, opening, "a comma or ]") ? parser_new_tuple(parser, opening, &items) : NULL;
}

static const HclExpr *parse_value(Parser *parser, bool templates)
{
    char next = parser_peek(parser);
    if (next == '"')
        return parse_string(parser, templates);
    if (isdigit((uint8_t)next) || next == '-')
        return parser_number(parser);
    if (next != '{' && next != '[') {
        const HclExpr *constant = parser_constant(parser);
        return constant ? constant : parser_expected(parser, "a JSON value");
    }
    const HclExpr *value =
        parser_descend(parser) ? (next == '{' ? parse_object : parse_array)(parser, templates) : NULL;
    parser->depth--;
    return value;
}

const HclExpr *hcl_parse_json(Hcl *hcl, const HclSource *source, bool templates)
{
    if (!source)
        return NULL;
    Parser parser = parser_for(hcl, source);
    parser.in_brackets = true;
    const HclExpr *value = parse_value(&parser, templates);
    if (value && parser_peek(&parser))
        return parser_expected(&parser, "the end of the JSON text");
    return hcl->stopped ? NULL : value;
}

bool hcl_source_is_json(const HclSource *source)
{
    const char *at = source->text;
    while (*(at += strspn(at, " \t\n")) == '#' || (at[0] == '/' && at[1] == '/'))
        at = strchrnul(at, '\n');
    return *at == '{';
}
