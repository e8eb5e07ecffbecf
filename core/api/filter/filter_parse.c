/* Parses a filter, and checks its selectors and values against the field table as far as the table reaches. */
#include <ctype.h>

#include "api/filter/filter_tree.h"
#include "model/record/record_json.h"

enum {
    MAX_FILTER_BYTES = 16 << 10
};

/* What is known of a selected value. With FIELD_COMPUTED, nothing is. */
typedef struct {
    FieldKind kind;
    const Type *type;
} Shape;

typedef struct {
    char *name;
    Shape shape;
} Binding;

typedef struct {
    const char *text, *at;
    const Type *view;
    VEC(Binding) bindings;
    int depth;
} Parser;

static const Shape unknown_shape = {.kind = FIELD_COMPUTED};

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '-' || byte == '/' || (byte & 0x80);
}

static void skip_space(Parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
}

static bool accept(Parser *parser, const char *token)
{
    skip_space(parser);
    const char *after = text_after(parser->at, token);
    if (!after || (is_word_byte(*token) && (is_word_byte(*after) || *after == '.')))
        return false;
    parser->at = after;
    return true;
}

static Error *expected(Parser *parser, const char *what)
{
    skip_space(parser);
    if (!*parser->at)
        return error_new(ERROR_INVALID, "it ends where %s should come", what);
    return error_new(ERROR_INVALID, "at column %d, %s should come, not \"%.20s\"", (int)(parser->at - parser->text) + 1,
                     what, parser->at);
}

static Error *parse_quoted(Parser *parser, char **text)
{
    const char *start = parser->at;
    char quote = *parser->at++;
    while (*parser->at && *parser->at != quote)
        parser->at += quote == '"' && *parser->at == '\\' && parser->at[1] ? 2 : 1;
    if (!*parser->at)
        return expected(parser, "a closing quote");
    size_t size = (size_t)(++parser->at - start);
    AUTO_JSON json_t *decoded = quote == '"' ? json_loadb(start, size, JSON_DECODE_ANY, NULL) : NULL;
    if (quote == '"' && !decoded)
        return error_new(ERROR_INVALID,
                         "the string at column %d has a wrong escape; between `backquotes`, none is needed",
                         (int)(start - parser->text) + 1);
    *text = decoded ? xstrdup(json_string_value(decoded)) : xmemdup(start + 1, size - 2);
    return NULL;
}

static Error *parse_word(Parser *parser, const char *what, char **word)
{
    size_t size = 0;
    while (is_word_byte(parser->at[size]))
        size++;
    if (!size)
        return expected(parser, what);
    *word = xmemdup(parser->at, size);
    parser->at += size;
    return NULL;
}

/* A selector or a value: which it is shows only later. */
typedef struct {
    Strings parts;
    bool quoted;
} Term;

static void term_free(Term *term)
{
    strings_free(&term->parts);
}

static bool at_quote(const Parser *parser)
{
    return *parser->at == '"' || *parser->at == '`';
}

static Error *parse_term(Parser *parser, const char *what, Term *term)
{
    skip_space(parser);
    char *part = NULL;
    term->quoted = at_quote(parser);
    TRY(term->quoted ? parse_quoted(parser, &part) : parse_word(parser, what, &part));
    vec_push(&term->parts, part);
    while (!term->quoted && (*parser->at == '.' || *parser->at == '[')) {
        bool bracketed = *parser->at++ == '[';
        if (bracketed)
            skip_space(parser);
        TRY(bracketed && at_quote(parser) ? parse_quoted(parser, &part) : parse_word(parser, "a key", &part));
        vec_push(&term->parts, part);
        if (bracketed && !accept(parser, "]"))
            return expected(parser, "\"]\"");
    }
    return NULL;
}

/* A quoted selector is a JSON pointer. */
static Error *split_pointer(Term *term)
{
    AUTO_FREE char *pointer = vec_pop(&term->parts);
    if (pointer[0] != '/')
        return error_new(ERROR_INVALID, "\"%s\" is a value, where a field should be", pointer);
    for (const char *at = pointer; *at;) {
        Buf part = {0};
        for (at++; *at && *at != '/'; at++) {
            bool escape = *at == '~' && (at[1] == '0' || at[1] == '1');
            buf_add(&part, !escape ? at : *++at == '0' ? "~" : "/", 1);
        }
        vec_push(&term->parts, buf_take(&part));
    }
    return NULL;
}

static Shape item_shape(Shape collection)
{
    switch (collection.kind) {
    case FIELD_LIST:
    case FIELD_MAP:
        return (Shape){FIELD_RECORD, collection.type};
    case FIELD_STRINGS:
    case FIELD_IDS:
    case FIELD_STRING_MAP:
        return (Shape){.kind = FIELD_STRING};
    case FIELD_INTS:
    case FIELD_INT_MAP:
        return (Shape){.kind = FIELD_INT};
    default:
        return unknown_shape;
    }
}

static bool is_collection(Shape shape)
{
    return item_shape(shape).kind != FIELD_COMPUTED;
}

static bool is_unknown(Shape shape)
{
    return shape.kind == FIELD_COMPUTED || shape.kind == FIELD_VALUE;
}

static bool is_number(Shape shape)
{
    return shape.kind == FIELD_INT || shape.kind == FIELD_DURATION || shape.kind == FIELD_FLOAT;
}

static Error *find_field(const Type *type, const char *name, const Field **found)
{
    Suggestion suggestion = {.typed = name};
    TYPE_EACH_FIELD (field, type) {
        if (!field->json || (field->kind == FIELD_COMPUTED && !field->write))
            continue;
        *found = field;
        if (text_equal(field->json, name))
            return NULL;
        suggestion_offer(&suggestion, field->json);
    }
    return suggestion.best
               ? error_new(ERROR_INVALID, "there is no field \"%s\"; did you mean \"%s\"?", name, suggestion.best)
               : error_new(ERROR_INVALID, "there is no field \"%s\"", name);
}

static Error *resolve(const Parser *parser, Term *term, Selector *selector, Shape *shape)
{
    if (term->quoted)
        TRY(split_pointer(term));
    *shape = (Shape){FIELD_RECORD, parser->view};
    bool bound = false;
    for (size_t at = 0; at < parser->bindings.count; at++)
        if (parser->bindings.items[at].name && text_equal(parser->bindings.items[at].name, term->parts.items[0])) {
            bound = true;
            selector->binding = at;
            *shape = parser->bindings.items[at].shape;
        }
    for (size_t at = bound; at < term->parts.count; at++) {
        const char *part = term->parts.items[at];
        const Field *field = NULL;
        if (shape->kind == FIELD_RECORD) {
            TRY(find_field(shape->type, part, &field));
            *shape = (Shape){field->kind, field->type};
        } else if (is_collection(*shape) || is_unknown(*shape)) {
            *shape = item_shape(*shape);
        } else {
            return error_new(ERROR_INVALID, "\"%s\" has nothing in it, so no \"%s\"", term->parts.items[at - 1], part);
        }
        if (field && !bound && !selector->steps.count)
            vec_push(&selector->fields, field);
        else
            strings_add(&selector->steps, part);
    }
    return NULL;
}

static Error *check_comparable(Shape shape, const char *name, const char *value)
{
    char *end;
    if (is_number(shape) && ((void)strtod(value, &end), *end || end == value))
        return error_new(ERROR_INVALID, "%s is a number, and \"%s\" is not", name, value);
    if (shape.kind == FIELD_BOOL && strcasecmp(value, "true") != 0 && strcasecmp(value, "false") != 0)
        return error_new(ERROR_INVALID, "%s is true or false, not \"%s\"", name, value);
    if (shape.kind == FIELD_RECORD || is_collection(shape))
        return error_new(ERROR_INVALID, "%s holds several values, so it cannot be compared with one", name);
    return NULL;
}

static Error *check_test(Filter *filter, Shape shape, const char *name)
{
    bool is_text = !is_number(shape) && shape.kind != FIELD_BOOL && shape.kind != FIELD_RECORD && !is_collection(shape);
    if (filter->kind == FILTER_EQUAL)
        return check_comparable(shape, name, filter->value);
    if (filter->kind == FILTER_CONTAINS && !is_text && !is_collection(shape))
        return error_new(ERROR_INVALID, "%s is no text, list or map, so nothing is in it", name);
    if (filter->kind == FILTER_CONTAINS && shape.kind == FIELD_LIST)
        return error_new(ERROR_INVALID, "%s is a list of objects: look into it with \"any %s as each { ... }\"", name,
                         name);
    if (filter->kind != FILTER_MATCHES)
        return NULL;
    if (!is_text)
        return error_new(ERROR_INVALID, "%s is no text, so it cannot match a pattern", name);
    int code;
    PCRE2_SIZE offset;
    filter->pattern = pcre2_compile((PCRE2_SPTR)filter->value, PCRE2_ZERO_TERMINATED, PCRE2_UTF, &code, &offset, NULL);
    if (filter->pattern)
        return NULL;
    PCRE2_UCHAR cause[128];
    pcre2_get_error_message(code, cause, sizeof cause);
    return error_new(ERROR_INVALID, "the pattern \"%s\" is wrong: %s", filter->value, cause);
}

/* `reversed` says that the value came first. */
static Error *parse_operator(Parser *parser, Filter *filter, bool *reversed)
{
    if (accept(parser, "==") || (filter->negated = accept(parser, "!="))) {
        filter->kind = FILTER_EQUAL;
        return NULL;
    }
    bool is = accept(parser, "is");
    filter->negated = accept(parser, "not");
    if (is && accept(parser, "empty"))
        filter->kind = FILTER_EMPTY;
    else if (is && accept(parser, "nil"))
        filter->kind = FILTER_NIL;
    else if (!is && (accept(parser, "contains") || (*reversed = accept(parser, "in"))))
        filter->kind = FILTER_CONTAINS;
    else if (!is && accept(parser, "matches"))
        filter->kind = FILTER_MATCHES;
    else
        return expected(parser, is ? "\"empty\" or \"nil\"" : "one of ==, !=, is, in, contains and matches");
    return NULL;
}

static Error *parse_test(Parser *parser, Filter *filter)
{
    CLEANUP(term_free) Term left = {0};
    CLEANUP(term_free) Term right = {0};
    bool reversed = false;
    TRY(parse_term(parser, "a field", &left));
    TRY(parse_operator(parser, filter, &reversed));
    if (filter->kind != FILTER_EMPTY && filter->kind != FILTER_NIL) {
        TRY(parse_term(parser, reversed ? "a field" : "a value", &right));
        filter->value = strings_join(reversed ? &left.parts : &right.parts, ".");
    }
    Term *selected = reversed ? &right : &left;
    Shape shape;
    TRY(resolve(parser, selected, &filter->selector, &shape));
    AUTO_FREE char *name = strings_join(&selected->parts, ".");
    return check_test(filter, shape, name);
}

static Error *parse_chain(Parser *parser, FilterKind kind, Filter *filter);

static Filter *add_part(Filter *filter)
{
    vec_push(&filter->parts, NEW(Filter));
    return vec_last(&filter->parts);
}

static Error *parse_binding(Parser *parser, Shape shape)
{
    Binding binding = {.shape = shape};
    skip_space(parser);
    TRY(parse_word(parser, "a name", &binding.name));
    vec_push(&parser->bindings, binding);
    return NULL;
}

/* After "any" or "all": SELECTOR as NAME[, NAME] { FILTER } */
static Error *parse_quantifier(Parser *parser, Filter *filter)
{
    CLEANUP(term_free) Term term = {0};
    Shape shape;
    TRY(parse_term(parser, "a field", &term));
    TRY(resolve(parser, &term, &filter->selector, &shape));
    if (!is_collection(shape) && !is_unknown(shape))
        return error_new(ERROR_INVALID, "%s is no list or map", vec_last(&term.parts));
    if (!accept(parser, "as"))
        return expected(parser, "\"as\"");
    filter->binding = parser->bindings.count;
    TRY(parse_binding(parser, unknown_shape));
    filter->one_name = !accept(parser, ",");
    if (!filter->one_name) {
        TRY(parse_binding(parser, item_shape(shape)));
    } else {
        if (shape.kind == FIELD_LIST)
            vec_last(&parser->bindings).shape = item_shape(shape);
        vec_push(&parser->bindings, (Binding){0});
    }
    if (!accept(parser, "{"))
        return expected(parser, "\"{\"");
    TRY(parse_chain(parser, FILTER_OR, add_part(filter)));
    while (parser->bindings.count > filter->binding)
        free(vec_pop(&parser->bindings).name);
    return accept(parser, "}") ? NULL : expected(parser, "\"}\"");
}

static Error *parse_operand(Parser *parser, Filter *filter)
{
    bool negated = false;
    while (accept(parser, "not"))
        negated = !negated;
    if (++parser->depth > FILTER_MAX_DEPTH)
        return error_new(ERROR_INVALID, "it is nested more than %d deep", FILTER_MAX_DEPTH);
    bool any = accept(parser, "any");
    if (any || accept(parser, "all")) {
        filter->kind = any ? FILTER_ANY : FILTER_ALL;
        TRY(parse_quantifier(parser, filter));
    } else if (accept(parser, "(")) {
        TRY(parse_chain(parser, FILTER_OR, filter));
        if (!accept(parser, ")"))
            return expected(parser, "\")\"");
    } else {
        TRY(parse_test(parser, filter));
    }
    parser->depth--;
    filter->negated ^= negated;
    return NULL;
}

static Error *parse_chain(Parser *parser, FilterKind kind, Filter *filter)
{
    filter->kind = kind;
    do
        TRY(kind == FILTER_OR ? parse_chain(parser, FILTER_AND, add_part(filter))
                              : parse_operand(parser, add_part(filter)));
    while (accept(parser, kind == FILTER_OR ? "or" : "and"));
    return NULL;
}

Error *filter_parse(const char *text, const Type *view, Filter **filter)
{
    *filter = NULL;
    if (text_is_empty(text))
        return NULL;
    if (strlen(text) > MAX_FILTER_BYTES)
        return error_new(ERROR_INVALID, "the filter is longer than %d bytes", MAX_FILTER_BYTES);
    Parser parser = {.text = text, .at = text, .view = view};
    AUTO_FILTER Filter *root = NEW(Filter);
    Error *error = parse_chain(&parser, FILTER_OR, root);
    if (!error && *parser.at)
        error = expected(&parser, "\"and\", \"or\" or the end");
    VEC_EACH (binding, &parser.bindings)
        free(binding.name);
    vec_free(&parser.bindings);
    if (!error)
        *filter = TAKE(root);
    return error_wrap(error, "the filter is wrong");
}

bool filter_keeps_to(const Filter *filter, const Type *brief, const Type *extra)
{
    if (!filter)
        return true;
    VEC_EACH (part, &filter->parts)
        if (!filter_keeps_to(part, brief, extra))
            return false;
    if (filter->selector.fields.count != 1)
        return !filter->selector.fields.count;
    const char *name = filter->selector.fields.items[0]->json;
    return type_find_json_field(brief, name) || type_find_json_field(extra, name);
}

void filter_free(Filter *filter)
{
    if (!filter)
        return;
    VEC_EACH (part, &filter->parts)
        filter_free(part);
    vec_free(&filter->parts);
    vec_free(&filter->selector.fields);
    strings_free(&filter->selector.steps);
    pcre2_code_free(filter->pattern);
    free(filter->value);
    free(filter);
}
