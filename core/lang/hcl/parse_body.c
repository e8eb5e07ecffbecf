/* Parses attributes and blocks, and finds the next one after a syntax error. */
#include "base/data/hash.h"
#include "base/data/text.h"
#include "lang/hcl/parser.h"

static const HclExpr *parse_items(Parser *parser, const char *opening);

static void skip_string(Parser *parser)
{
    for (parser->at++; *parser->at && *parser->at != '\n' && *parser->at++ != '"';)
        if (parser->at[-1] == '\\' && (*parser->at == '"' || *parser->at == '\\'))
            parser->at++;
}

static void skip_heredoc(Parser *parser)
{
    Heredoc heredoc;
    parser->hcl->muted++;
    if (parser_heredoc_start(parser, &heredoc)) {
        while (*parser->at && !parser_heredoc_end(parser, &heredoc)) {
            parser->at = strchrnul(parser->at, '\n');
            parser->at += *parser->at == '\n';
        }
    }
    parser->hcl->muted--;
}

/* Skips the broken item at `start`: up to the end of a line outside its brackets, or to its block's brace. */
static void skip_item(Parser *parser, const char *start)
{
    const char *error = parser->at;
    size_t braces = 0, brackets = 0;
    parser->at = start;
    parser->in_brackets = false;
    for (char next; (next = parser_peek(parser));) {
        bool past = parser->at >= error && parser->at > start;
        if (past && !braces && (next == '}' || (next == '\n' && !brackets)))
            return;
        if (next == '"') {
            skip_string(parser);
        } else if (next == '<' && parser->at[1] == '<') {
            skip_heredoc(parser);
        } else {
            size_t *open = strchr("{}", next) ? &braces : &brackets;
            if (strchr("{[(", next))
                ++*open;
            else if (strchr("}])", next) && *open)
                --*open;
            parser->at++;
        }
    }
}

static const HclExpr *parse_label(Parser *parser)
{
    const char *start = parser->at;
    if (*start != '"') {
        const char *word = parser_identifier(parser);
        return word ? hcl_literal_new(parser->hcl, hcl_text(parser->hcl, word), parser_span(parser, start))
                    : parser_expected(parser, "= and a value, or { and a block");
    }
    const HclExpr *label = parse_quoted_template(parser);
    if (label && label->kind != EXPR_LITERAL)
        return hcl_error(parser->hcl, parser_span(parser, start),
                         "a label cannot be computed; use a dynamic block with `labels`, or write $${ for a plain ${");
    return label;
}

static const HclExpr *parse_block(Parser *parser, HclItem *item)
{
    AUTO_VEC ExprVec labels = {0};
    while (parser_peek(parser) != '{') {
        if (*parser->at == '=')
            return hcl_error(parser->hcl, parser_span(parser, parser->at),
                             "a block takes no = after its label: write %s \"...\" {", item->name);
        if (*parser->at == '.' && !labels.count)
            return hcl_error(parser->hcl, item->span,
                             "a name with dots must be the quoted key of a map, as in meta = { \"%s.x\" = \"...\" }",
                             item->name);
        const HclExpr *label = parse_label(parser);
        if (!label)
            return NULL;
        vec_push(&labels, label);
    }
    item->labels = parser_keep_list(parser, &labels);
    const HclExpr *body = parser_descend(parser) ? parse_items(parser, parser->at++) : NULL;
    parser->depth--;
    return body;
}

static bool parse_item(Parser *parser, HclItem *item)
{
    const char *start = parser->at;
    if (*start == '"') {
        skip_string(parser);
        int size = (int)(parser->at - start);
        return hcl_error(parser->hcl, parser_span(parser, start),
                         "a name in a block cannot be quoted; drop the quotes, or write the block as a map: "
                         "NAME = { %.*s = ... }",
                         size, start);
    }
    if (!(item->name = parser_identifier(parser)))
        return parser_expected(parser, "the name of an attribute or block");
    item->span = parser_span(parser, start);
    item->value = parser_accept(parser, "=") ? parse_expression(parser) : parse_block(parser, item);
    return item->value;
}

static bool parse_item_end(Parser *parser, bool in_block)
{
    char next = parser_peek(parser);
    if (!next || next == '\n' || (next == '}' && in_block))
        return true;
    if (next == ',' || next == ';')
        return hcl_error(parser->hcl, parser_span(parser, parser->at),
                         "the items of a block take no \"%c\": put each on a line of its own", next);
    return parser_expected(parser, "a new line, as each item of a block takes its own");
}

enum {
    FEW_ITEMS = 16
};

/* `names` indexes the attributes after the first few, to keep long bodies linear. */
static void check_not_repeated(Parser *parser, const ItemVec *items, Hash *names, const HclItem *item)
{
    const HclSpan *earlier = NULL;
    if (items->count >= FEW_ITEMS)
        earlier = hash_put_text(names, item->name, hcl_copy(parser->hcl, &item->span, sizeof item->span));
    for (size_t i = 0; i < items->count && i < FEW_ITEMS; i++)
        if (hcl_item_is(&items->items[i], item->name) && !hcl_item_is_block(&items->items[i]))
            earlier = &items->items[i].span;
    if (earlier)
        hcl_error(parser->hcl, item->span, "\"%s\" is already set, at %s", item->name,
                  hcl_place(parser->hcl, *earlier));
}

/* `opening` is the block's brace, or NULL for a file. */
static const HclExpr *parse_items(Parser *parser, const char *opening)
{
    AUTO_VEC ItemVec items = {0};
    AUTO_HASH Hash names = {0};
    vec_reserve(&items, FEW_ITEMS);
    const char *body_start = opening ? opening : parser->at;
    for (char next; (next = parser_peek_past_lines(parser)) && !(opening && next == '}') && !parser->hcl->stopped;) {
        const char *start = parser->at;
        HclItem item = {0};
        if ((!parse_item(parser, &item) || !parse_item_end(parser, opening)) && !parser->hcl->stopped)
            skip_item(parser, start);
        if (!item.name)
            continue;
        if (!item.value)
            item.value = hcl_expr_new(parser->hcl, EXPR_INVALID, item.span);
        else if (!hcl_item_is_block(&item))
            check_not_repeated(parser, &items, &names, &item);
        vec_push(&items, item);
    }
    if (opening && !parser_close(parser, opening, "}"))
        return NULL;
    return parser_new_body(parser, EXPR_BODY, body_start, &items);
}

const HclExpr *hcl_parse_body(Hcl *hcl, const HclSource *source)
{
    if (!source)
        return NULL;
    Parser parser = parser_for(hcl, source);
    const HclExpr *body = parse_items(&parser, NULL);
    return hcl->stopped ? NULL : body;
}
