/* Parses expressions, by precedence climbing. */
#include <ctype.h>

#include "base/data/text.h"
#include "lang/hcl/parser.h"

static HclExpr *new_operation(Parser *parser, HclExprKind kind, const HclExpr *first, const HclExpr *second)
{
    if (!second)
        return NULL;
    HclExpr *operation = hcl_expr_new(parser->hcl, kind, hcl_span_join(first->span, second->span));
    operation->operands[0] = first;
    operation->operands[1] = second;
    return operation;
}

/* At an opening bracket: runs `parse` on what follows, with newlines counting as space or not. */
static const HclExpr *parse_bracketed(Parser *parser, const HclExpr *(*parse)(Parser *, const char *opening))
{
    bool outer = parser->in_brackets;
    parser->in_brackets = true;
    const HclExpr *expression = parse(parser, parser->at++);
    parser->in_brackets = outer;
    return expression;
}

bool parse_loop_head(Parser *parser, HclLoop *loop)
{
    loop->value_name = parser_identifier(parser);
    if (loop->value_name && parser_accept(parser, ",")) {
        loop->key_name = loop->value_name;
        loop->value_name = parser_identifier(parser);
    }
    if (!loop->value_name)
        return parser_expected(parser, "a name for the items of the loop");
    if (!parser_accept_word(parser, "in"))
        return parser_expected(parser, "\"in\" and a collection");
    return (loop->collection = parse_expression(parser));
}

static const HclExpr *parse_for(Parser *parser, const char *opening)
{
    HclLoop *loop = HCL_NEW(parser->hcl, HclLoop);
    if (!parse_loop_head(parser, loop))
        return NULL;
    if (!parser_accept(parser, ":"))
        return parser_expected(parser, "a colon after the collection");
    if (*opening == '{') {
        if (!(loop->key = parse_expression(parser)))
            return NULL;
        if (!parser_accept(parser, "=>"))
            return parser_expected(parser, "=> and a value, as a loop in { } makes a map");
    }
    if (!(loop->value = parse_expression(parser)))
        return NULL;
    loop->grouped = loop->key && parser_accept(parser, "...");
    if (parser_accept_word(parser, "if") && !(loop->condition = parse_expression(parser)))
        return NULL;
    if (!parser_close(parser, opening, "the end of the loop"))
        return NULL;
    HclExpr *expression = hcl_expr_new(parser->hcl, EXPR_FOR, parser_span(parser, opening));
    expression->loop = loop;
    return expression;
}

static const HclExpr *parse_tuple(Parser *parser, const char *opening)
{
    if (parser_accept_word(parser, "for"))
        return parse_for(parser, opening);
    AUTO_VEC ExprVec items = {0};
    while (parser_peek(parser) && *parser->at != ']') {
        const HclExpr *item = parse_expression(parser);
        if (!item)
            return NULL;
        vec_push(&items, item);
        if (!parser_accept(parser, ","))
            break;
    }
    return parser_close(parser, opening, "a comma or ]") ? parser_new_tuple(parser, opening, &items) : NULL;
}

static bool parse_member_key(Parser *parser, HclItem *member)
{
    const char *start = parser->at;
    size_t size = identifier_size(start);
    char after = start[size + strspn(start + size, " \t")];
    if (size && (after == '=' || after == ':')) {
        parser->at += size;
        member->key = hcl_literal_new(parser->hcl, hcl_string(parser->hcl, start, size), parser_span(parser, start));
    } else if (!(member->key = parse_expression(parser))) {
        return false;
    }
    member->span = member->key->span;
    if (size && member->key->kind == EXPR_REFERENCE && member->key->reference.keys.count)
        return hcl_error(parser->hcl, member->span,
                         "put this key in quotes if it is a name, or in ( ) if it is a reference");
    if (member->key->kind == EXPR_LITERAL && member->key->value->kind == HCL_STRING)
        member->name = member->key->value->text;
    return true;
}

static const HclExpr *parse_object(Parser *parser, const char *opening)
{
    if (parser_accept_word(parser, "for"))
        return parse_for(parser, opening);
    AUTO_VEC ItemVec members = {0};
    parser->in_brackets = false;
    while (parser_peek_past_lines(parser) && *parser->at != '}') {
        HclItem member = {0};
        if (!parse_member_key(parser, &member))
            return NULL;
        if (!parser_accept(parser, "=") && !parser_accept(parser, ":"))
            return parser_expected(parser, "= after the key, as a map holds no blocks");
        if (!(member.value = parse_expression(parser)))
            return NULL;
        vec_push(&members, member);
        if (!parser_accept(parser, ",") && *parser->at != '\n')
            break;
    }
    if (!parser_close(parser, opening, "a comma, a new line or }"))
        return NULL;
    return parser_new_body(parser, EXPR_OBJECT, opening, &members);
}

static const HclExpr *parse_enclosed(Parser *parser, const char *opening)
{
    const HclExpr *inner = parse_expression(parser);
    return inner && parser_close(parser, opening, *opening == '(' ? ")" : "]") ? inner : NULL;
}

static const HclExpr *parse_parentheses(Parser *parser, const char *opening)
{
    const HclExpr *inner = parse_enclosed(parser, opening);
    if (!inner)
        return NULL;
    HclExpr *wrapper = hcl_expr_new(parser->hcl, EXPR_WRAPPED, parser_span(parser, opening));
    wrapper->operands[0] = inner;
    return wrapper;
}

static const HclExpr *parse_arguments(Parser *parser, const char *opening)
{
    AUTO_VEC ExprVec arguments = {0};
    bool spread = false;
    while (parser_peek(parser) && *parser->at != ')') {
        const HclExpr *argument = parse_expression(parser);
        if (!argument)
            return NULL;
        vec_push(&arguments, argument);
        if ((spread = parser_accept(parser, "...")) || !parser_accept(parser, ","))
            break;
    }
    if (!parser_close(parser, opening, spread ? ") after the dots" : "a comma or )"))
        return NULL;
    HclExpr *call = hcl_expr_new(parser->hcl, EXPR_CALL, parser_span(parser, opening));
    call->call.arguments = parser_keep_list(parser, &arguments);
    call->call.spread = spread;
    return call;
}

/* The byte after the dot or bracket that comes next, or 0 if neither does. */
static char peek_step(Parser *parser, char symbol)
{
    if (parser_peek(parser) != symbol || text_after(parser->at, "..."))
        return '\0';
    Parser ahead = *parser;
    ahead.at++;
    char next = (char)(symbol == '[' ? parser_peek_past_lines(&ahead) : parser_peek(&ahead));
    return (char)(next ? next : '\n');
}

/* At a dot: the name or position after it, as a literal. */
static const HclExpr *parse_dotted_key(Parser *parser)
{
    parser->at++;
    if (isdigit((uint8_t)parser_peek(parser))) {
        const HclExpr *position = parser_number(parser);
        if (position && position->value->real)
            return hcl_error(parser->hcl, position->span, "write these positions in brackets, as in [0][1]");
        return position;
    }
    const char *start = parser->at;
    parser->at += identifier_size(start);
    if (parser->at == start)
        return parser_expected(parser, "a name after the dot");
    const HclValue *name = hcl_string(parser->hcl, start, (size_t)(parser->at - start));
    return hcl_literal_new(parser->hcl, name, parser_span(parser, start));
}

static bool key_is_next(Parser *parser, bool dotted_only)
{
    char next = peek_step(parser, '.');
    if (!next && !dotted_only)
        next = peek_step(parser, '[');
    return next && next != '*';
}

static const HclExpr *parse_key(Parser *parser)
{
    return *parser->at == '.' ? parse_dotted_key(parser) : parse_bracketed(parser, parse_enclosed);
}

/* A name with the constant keys that follow it. */
static const HclExpr *parse_reference(Parser *parser, const char *start, const char *name, const char *end)
{
    AUTO_VEC ExprVec keys = {0};
    const HclExpr *computed = NULL;
    while (!computed && key_is_next(parser, false)) {
        const HclExpr *key = parse_key(parser);
        if (!key)
            return NULL;
        if (key->kind != EXPR_LITERAL) {
            computed = key;
        } else {
            vec_push(&keys, key);
            end = parser->at;
        }
    }
    HclExpr *reference = hcl_expr_new(parser->hcl, EXPR_REFERENCE, parser_span(parser, start));
    size_t size = (size_t)(end - start);
    reference->span.end = reference->span.start + (uint32_t)size;
    reference->reference.name = name;
    reference->reference.keys = parser_keep_list(parser, &keys);
    char *text = hcl_alloc(parser->hcl, size + sizeof "${}", 1);
    *(char *)mempcpy(stpcpy(text, "${"), start, size) = '}';
    reference->reference.text = text;
    return computed ? new_operation(parser, EXPR_INDEX, reference, computed) : reference;
}

static const HclExpr *parse_word(Parser *parser)
{
    const HclExpr *constant = parser_constant(parser);
    if (constant)
        return constant;
    const char *start = parser->at, *name = parser_identifier(parser), *end = parser->at;
    if (!name)
        return parser_expected(parser, "a value");
    if (parser_peek(parser) != '(')
        return parse_reference(parser, start, name, end);
    HclExpr *call = (HclExpr *)parse_bracketed(parser, parse_arguments);
    if (call) {
        call->span = parser_span(parser, start);
        call->call.name = name;
    }
    return call;
}

static const HclExpr *parse_number(Parser *parser)
{
    const char *start = parser->at;
    const HclExpr *number = parser_number(parser);
    if (!number || !isalpha((uint8_t)*parser->at))
        return number;
    parser->at += identifier_size(parser->at);
    int size = (int)(parser->at - start);
    if (text_after(start, "0x"))
        return hcl_error(parser->hcl, parser_span(parser, start), "numbers are decimal; write parseint(\"%.*s\", 16)",
                         size - 2, start + 2);
    return hcl_error(parser->hcl, parser_span(parser, start),
                     "this is not a number; as text or a duration it is \"%.*s\"", size, start);
}

static const HclExpr *parse_primary(Parser *parser)
{
    char next = parser_peek(parser);
    if (next == '"')
        return parse_quoted_template(parser);
    if (next == '(' || next == '[' || next == '{')
        return parse_bracketed(parser, next == '(' ? parse_parentheses : next == '[' ? parse_tuple : parse_object);
    if (next == '<' && parser->at[1] == '<')
        return parse_heredoc_template(parser);
    if (next == '$' && parser->at[1] == '{')
        return hcl_error(parser->hcl, parser_span(parser, parser->at),
                         "${ } works only inside a string; here, write the expression without it");
    return isdigit((uint8_t)next) ? parse_number(parser) : parse_word(parser);
}

/* Indexes and splats after a value. `x.*.a[0]` indexes the result of the splat, and `x[*].a[0]` each item. */
static const HclExpr *parse_steps(Parser *parser, const HclExpr *value, bool dotted_only)
{
    while (value) {
        if (key_is_next(parser, dotted_only)) {
            value = new_operation(parser, EXPR_INDEX, value, parse_key(parser));
            continue;
        }
        bool dotted = peek_step(parser, '.');
        if (dotted_only || (!dotted && !peek_step(parser, '[')))
            break;
        const char *opening = parser->at++;
        parser_peek_past_lines(parser);
        parser->at++;
        if (!dotted && !parser_close(parser, opening, "] after the *"))
            return NULL;
        const HclExpr *item = hcl_expr_new(parser->hcl, EXPR_SPLAT_ITEM, parser_span(parser, opening));
        value =
            new_operation(parser, EXPR_SPLAT, value, parser_descend(parser) ? parse_steps(parser, item, dotted) : NULL);
        parser->depth--;
    }
    return value;
}

static const HclExpr *parse_unary(Parser *parser)
{
    char next = parser_peek(parser);
    if (next != '-' && next != '!')
        return parse_steps(parser, parse_primary(parser), false);
    const char *start = parser->at++;
    const HclExpr *operand = parser_descend(parser) ? parse_unary(parser) : NULL;
    parser->depth--;
    if (!operand)
        return NULL;
    HclSpan span = hcl_span_join(parser_span(parser, start), operand->span);
    HclExpr *operation = hcl_expr_new(parser->hcl, next == '-' ? EXPR_NEGATE : EXPR_NOT, span);
    operation->operands[0] = operand;
    return operation;
}

typedef struct {
    char symbol[3];
    int precedence;
} Operator;

static const Operator *peek_operator(Parser *parser)
{
    static const Operator operators[] = {{"||", 1}, {"&&", 2}, {"==", 3}, {"!=", 3}, {"<=", 4}, {">=", 4}, {"<", 4},
                                         {">", 4},  {"+", 5},  {"-", 5},  {"*", 6},  {"/", 6},  {"%", 6}};
    char next = parser_peek(parser);
    if (next == '\n' || next == ',')
        return NULL;
    for (const Operator *each = operators; each < operators + COUNT_OF(operators); each++)
        if (each->symbol[0] == next && text_after(parser->at, each->symbol))
            return each;
    return NULL;
}

static const HclExpr *parse_binary(Parser *parser, int weakest)
{
    const HclExpr *left = parse_unary(parser);
    for (const Operator *next; left && (next = peek_operator(parser)) && next->precedence >= weakest;) {
        parser->at += strlen(next->symbol);
        HclExpr *operation = new_operation(parser, EXPR_BINARY, left, parse_binary(parser, next->precedence + 1));
        if (operation)
            memcpy(operation->operation, next->symbol, sizeof next->symbol);
        left = parser->hcl->stopped ? NULL : operation;
    }
    return left;
}

static const HclExpr *parse_conditional(Parser *parser)
{
    const HclExpr *condition = parse_binary(parser, 1);
    if (!condition || !parser_accept(parser, "?"))
        return condition;
    const HclExpr *yes = parse_expression(parser);
    if (yes && !parser_accept(parser, ":"))
        return parser_expected(parser, "a colon and the value for a false condition");
    HclExpr *conditional = yes ? new_operation(parser, EXPR_CONDITIONAL, condition, parse_expression(parser)) : NULL;
    if (conditional) {
        conditional->operands[2] = conditional->operands[1];
        conditional->operands[1] = yes;
    }
    return conditional;
}

const HclExpr *parse_expression(Parser *parser)
{
    const HclExpr *expression = parser_descend(parser) ? parse_conditional(parser) : NULL;
    parser->depth--;
    return expression;
}

static const HclExpr *parse_whole_expression(Parser *parser)
{
    parser->in_brackets = true;
    const HclExpr *expression = parse_expression(parser);
    return expression && parser_peek(parser) ? parser_expected(parser, "the end of the expression") : expression;
}

const HclExpr *hcl_parse_expression(Hcl *hcl, const HclSource *source)
{
    if (!source)
        return NULL;
    Parser parser = parser_for(hcl, source);
    return parse_whole_expression(&parser);
}

const HclExpr *hcl_parse_json_string(Hcl *hcl, const HclExpr *string, bool as_template)
{
    /* Places are those of the file, but for a shift after each JSON escape. */
    HclSource source = {.text = string->value->text, .base = string->span.start + 1};
    Parser parser = parser_for(hcl, &source);
    if (!hcl_spend(hcl, string->value->size / 4))
        return NULL;
    return as_template ? parse_bare_template(&parser) : parse_whole_expression(&parser);
}
