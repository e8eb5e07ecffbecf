/* Turns tokens into statements. Functions and variables are looked up here, so a wrong name shows before any run. */
#include "lang/template/syntax.h"

typedef struct {
    VEC(Span) names; /* of the variables in scope, by slot */
    size_t slot_count;
    int loops;
} Scope;

typedef struct {
    Run *run;
    Scanner scanner;
    Token token;
    Scope scope;
    int blocks; /* that are open */
} Parser;

#define MAKE(parser, type) ((type *)run_allocate((parser)->run, sizeof(type)))
#define SHOWN(span) (int)MIN((span).size, 60), (span).data

static Token advance(Parser *parser)
{
    Token passed = parser->token;
    parser->token = scan(&parser->scanner);
    parser->run->line = parser->token.line;
    return passed;
}

static bool is_at(const Parser *parser, TokenKind kind, const char *text)
{
    return parser->token.kind == kind && (!text || span_compare(parser->token.text, span_of(text)) == 0);
}

static bool accept_token(Parser *parser, TokenKind kind, const char *text)
{
    bool found = is_at(parser, kind, text);
    if (found)
        advance(parser);
    return found;
}

static void unexpected(Parser *parser, const char *wanted)
{
    if (is_at(parser, TOKEN_CLOSE, NULL) || is_at(parser, TOKEN_END, NULL))
        fail(parser->run, "expected %s before the end of the action", wanted);
    else
        fail(parser->run, "expected %s, not \"%.*s\"", wanted, SHOWN(parser->token.text));
}

static void expect_close(Parser *parser)
{
    if (!accept_token(parser, TOKEN_CLOSE, NULL))
        unexpected(parser, "the end of the action");
}

static size_t declare(Parser *parser, Span name)
{
    Scope *scope = &parser->scope;
    vec_push(&scope->names, name);
    scope->slot_count = MAX(scope->slot_count, scope->names.count);
    return scope->names.count - 1;
}

static size_t find_variable(Parser *parser, Span name)
{
    for (size_t slot = parser->scope.names.count; slot-- > 0 && spend(parser->run, 1);)
        if (span_compare(parser->scope.names.items[slot], name) == 0)
            return slot;
    fail(parser->run, "the variable %.*s is not defined here", SHOWN(name));
    return 0;
}

static const Pipeline *parse_pipeline(Parser *parser, size_t most_variables);

static void parse_word(Parser *parser, Operand *operand)
{
    if (is_at(parser, TOKEN_WORD, "true") || is_at(parser, TOKEN_WORD, "false")) {
        operand->constant = BOOLEAN(is_at(parser, TOKEN_WORD, "true"));
    } else if (!is_at(parser, TOKEN_WORD, "nil")) {
        operand->kind = OPERAND_FUNCTION;
        operand->function = function_find(parser->run, string_new(parser->run, parser->token.text).text.data);
    }
}

static Operand *parse_operand(Parser *parser)
{
    Operand *operand = MAKE(parser, Operand);
    operand->line = parser->token.line;
    TokenKind kind = parser->token.kind;
    if (kind == TOKEN_CONSTANT) {
        operand->constant = parser->token.constant;
    } else if (kind == TOKEN_DOT || kind == TOKEN_FIELD) {
        operand->kind = OPERAND_DOT;
    } else if (kind == TOKEN_VARIABLE) {
        operand->kind = OPERAND_VARIABLE;
        operand->slot = find_variable(parser, parser->token.text);
    } else if (kind == TOKEN_WORD) {
        parse_word(parser, operand);
    } else if (accept_token(parser, TOKEN_SIGN, "(")) {
        operand->kind = OPERAND_PIPELINE;
        operand->pipeline = parse_pipeline(parser, 1);
        if (!is_at(parser, TOKEN_SIGN, ")"))
            unexpected(parser, "\")\"");
    } else {
        unexpected(parser, "a value");
    }
    if (kind == TOKEN_FIELD)
        parser->token.after_space = false;
    else
        advance(parser);
    if (operand->kind == OPERAND_CONSTANT || kind == TOKEN_DOT)
        return operand;
    for (Name **last = &operand->fields; is_at(parser, TOKEN_FIELD, NULL) && !parser->token.after_space;
         last = &(*last)->next) {
        *last = MAKE(parser, Name);
        (*last)->text = string_new(parser->run, advance(parser).text).text;
    }
    return operand;
}

static bool is_at_end_of_pipeline(const Parser *parser)
{
    return parser->run->error || is_at(parser, TOKEN_CLOSE, NULL) || is_at(parser, TOKEN_SIGN, ")");
}

static Stage *parse_stage(Parser *parser)
{
    Stage *stage = MAKE(parser, Stage);
    Operand *last = stage->operands = parse_operand(parser);
    while (!is_at_end_of_pipeline(parser) && !is_at(parser, TOKEN_SIGN, "|")) {
        if (!parser->token.after_space)
            unexpected(parser, "a space, a pipe or the end of the action");
        last = last->next = parse_operand(parser);
    }
    return stage;
}

/* Reads "$a, $b :=" or the like, if that is next. Returns how many names there are. */
static size_t parse_targets(Parser *parser, size_t most, Span *names, bool *declares)
{
    Parser before = *parser;
    size_t count = 0;
    while (count < most && is_at(parser, TOKEN_VARIABLE, NULL)) {
        names[count++] = advance(parser).text;
        *declares = accept_token(parser, TOKEN_SIGN, ":=");
        if (*declares || accept_token(parser, TOKEN_SIGN, "="))
            return count;
        if (!accept_token(parser, TOKEN_SIGN, ","))
            break;
    }
    *parser = before;
    parser->run->line = parser->token.line;
    return 0;
}

static const Pipeline *parse_pipeline(Parser *parser, size_t most_variables)
{
    Pipeline *pipeline = MAKE(parser, Pipeline);
    if (!descend(parser->run))
        return pipeline;
    Span names[2];
    bool declares = false;
    pipeline->slot_count = parse_targets(parser, most_variables, names, &declares);
    Stage *last = pipeline->stages = parse_stage(parser);
    while (accept_token(parser, TOKEN_SIGN, "|") && !is_at_end_of_pipeline(parser)) {
        last = last->next = parse_stage(parser);
        if (last->operands->kind != OPERAND_FUNCTION && !last->operands->fields)
            fail(parser->run, "what follows a pipe must be a function");
    }
    for (size_t at = 0; at < pipeline->slot_count; at++)
        pipeline->slots[at] = (declares ? declare : find_variable)(parser, names[at]);
    parser->run->depth--;
    return pipeline;
}

static Statement *parse_statements(Parser *parser);

static void expect_end(Parser *parser, const char *keyword, int line)
{
    if (is_at(parser, TOKEN_END, NULL)) {
        parser->run->line = line;
        fail(parser->run, "this \"%s\" has no \"end\"", keyword);
    }
    if (!accept_token(parser, TOKEN_WORD, "end"))
        unexpected(parser, "\"end\"");
    expect_close(parser);
}

/* Reads the rest of an `if`, `with` or `range`. A chain of `else if` does not count as nesting. */
static void parse_control(Parser *parser, Statement *statement, const char *keyword)
{
    size_t outer_names = parser->scope.names.count;
    bool loops = statement->kind == STATEMENT_RANGE;
    parser->blocks++;
    for (Statement *branch = statement;; branch = branch->otherwise) {
        branch->pipeline = parse_pipeline(parser, loops ? 2 : 1);
        expect_close(parser);
        size_t branch_names = parser->scope.names.count;
        parser->scope.loops += loops;
        branch->body = parse_statements(parser);
        parser->scope.loops -= loops;
        parser->scope.names.count = branch_names;
        if (!accept_token(parser, TOKEN_WORD, "else"))
            break;
        if (loops || !accept_token(parser, TOKEN_WORD, keyword)) {
            expect_close(parser);
            branch->otherwise = parse_statements(parser);
            break;
        }
        branch->otherwise = MAKE(parser, Statement);
        *branch->otherwise = (Statement){.kind = statement->kind, .line = parser->token.line};
    }
    expect_end(parser, keyword, statement->line);
    parser->blocks--;
    parser->scope.names.count = outer_names;
}

static Body *parse_body(Parser *parser)
{
    Scope outer = parser->scope;
    parser->scope = (Scope){0};
    declare(parser, span_of("$"));
    Body *body = MAKE(parser, Body);
    body->statements = parse_statements(parser);
    body->slot_count = parser->scope.slot_count;
    vec_free(&parser->scope.names);
    parser->scope = outer;
    return body;
}

static bool is_blank_body(const Body *body)
{
    for (const Statement *statement = body->statements; statement; statement = statement->next)
        if (statement->kind != STATEMENT_TEXT || strspn(statement->text.data, " \t\r\n") < statement->text.size)
            return false;
    return true;
}

static void parse_definition(Parser *parser, Span name, const char *keyword, int line)
{
    parser->blocks++;
    Body *body = parse_body(parser);
    expect_end(parser, keyword, line);
    parser->blocks--;
    const Body *earlier = hash_get(&parser->run->definitions, name.data, name.size);
    if (!earlier || is_blank_body(earlier)) {
        hash_put(&parser->run->definitions, name.data, name.size, body);
    } else if (!is_blank_body(body)) {
        parser->run->line = line;
        fail(parser->run, "the template \"%s\" is defined twice", name.data);
    }
}

static Span parse_template_name(Parser *parser)
{
    if (is_at(parser, TOKEN_CONSTANT, NULL) && parser->token.constant.kind == DATUM_STRING)
        return advance(parser).constant.text;
    unexpected(parser, "a template's name in quotes");
    return span_of("");
}

static void parse_action(Parser *parser, Statement *statement)
{
    if (accept_token(parser, TOKEN_WORD, "if")) {
        statement->kind = STATEMENT_IF;
        parse_control(parser, statement, "if");
    } else if (accept_token(parser, TOKEN_WORD, "with")) {
        statement->kind = STATEMENT_WITH;
        parse_control(parser, statement, "with");
    } else if (accept_token(parser, TOKEN_WORD, "range")) {
        statement->kind = STATEMENT_RANGE;
        parse_control(parser, statement, "range");
    } else if (accept_token(parser, TOKEN_WORD, "define")) {
        if (parser->blocks)
            fail(parser->run, "\"define\" cannot be inside another action");
        Span name = parse_template_name(parser);
        expect_close(parser);
        parse_definition(parser, name, "define", statement->line);
    } else if (is_at(parser, TOKEN_WORD, "template") || is_at(parser, TOKEN_WORD, "block")) {
        bool defines = advance(parser).text.data[0] == 'b';
        statement->kind = STATEMENT_TEMPLATE;
        statement->text = parse_template_name(parser);
        statement->pipeline = defines || !is_at(parser, TOKEN_CLOSE, NULL) ? parse_pipeline(parser, 1) : NULL;
        expect_close(parser);
        if (defines)
            parse_definition(parser, statement->text, "block", statement->line);
    } else if (is_at(parser, TOKEN_WORD, "break") || is_at(parser, TOKEN_WORD, "continue")) {
        if (!parser->scope.loops)
            fail(parser->run, "\"%.*s\" is outside a range", SHOWN(parser->token.text));
        statement->kind = advance(parser).text.data[0] == 'b' ? STATEMENT_BREAK : STATEMENT_CONTINUE;
        expect_close(parser);
    } else {
        statement->kind = STATEMENT_ACTION;
        statement->pipeline = parse_pipeline(parser, 1);
        expect_close(parser);
    }
}

/* Stops at the end of the text, or at the word `end` or `else`. */
static Statement *parse_statements(Parser *parser)
{
    Statement *first = NULL;
    if (!descend(parser->run))
        return NULL;
    for (Statement **last = &first; !parser->run->error && !is_at(parser, TOKEN_END, NULL); last = &(*last)->next) {
        Token token = advance(parser);
        if (token.kind == TOKEN_OPEN && (is_at(parser, TOKEN_WORD, "end") || is_at(parser, TOKEN_WORD, "else")))
            break;
        *last = MAKE(parser, Statement);
        (*last)->line = token.line;
        (*last)->text = token.kind == TOKEN_TEXT ? string_new(parser->run, token.text).text : span_of("");
        if (token.kind == TOKEN_OPEN)
            parse_action(parser, *last);
    }
    parser->run->depth--;
    return first;
}

const Body *parse(Run *run, Span text)
{
    Parser parser = {.run = run,
                     .scanner = {run, text, span_of(text_or(run->block->left_delimiter, "{{")),
                                 span_of(text_or(run->block->right_delimiter, "}}")), .line = 1}};
    run->line = 1;
    if (text.size > TEMPLATE_MAX_BYTES)
        fail(run, "the template is larger than %d MiB", TEMPLATE_MAX_BYTES >> 20);
    advance(&parser);
    const Body *body = parse_body(&parser);
    if (is_at(&parser, TOKEN_WORD, NULL))
        fail(run, "this \"%.*s\" belongs to no \"if\", \"with\" or \"range\"", SHOWN(parser.token.text));
    return body;
}
