/* Reads type expressions. */
#include "base/data/text.h"
#include "lang/hcl/convert.h"

static const struct {
    const char *name;
    const HclType *type;
} primitives[] = {
    {"string", &hcl_string_type}, {"number", &hcl_number_type}, {"bool", &hcl_bool_type}, {"any", &hcl_null}};

static const struct {
    const char *name;
    HclKind kind;
    const char *example;
} constructors[] = {
    {"list", HCL_LIST, "list(string)"},
    {"set", HCL_SET, "set(string)"},
    {"map", HCL_MAP, "map(string)"},
    {"tuple", HCL_TUPLE, "tuple([string, number])"},
    {"object", HCL_OBJECT, "object({ name = string })"},
};

/* Explains a word that is not a type by itself. */
static const HclType *not_a_type(Hcl *hcl, HclSpan span, const char *word)
{
    Suggestion suggestion = {.typed = word};
    for (size_t i = 0; i < COUNT_OF(constructors); i++) {
        if (text_equal(word, constructors[i].name))
            return hcl_error(hcl, span, "this type is written as in %s", constructors[i].example);
        suggestion_offer(&suggestion, constructors[i].name);
    }
    for (size_t i = 0; i < COUNT_OF(primitives); i++) {
        if (text_equal(word, primitives[i].name))
            return hcl_error(hcl, span, "this type is written as the bare word %s, without quotes or brackets", word);
        suggestion_offer(&suggestion, primitives[i].name);
    }
    return hcl_error(hcl, span, "expected a type: string, number, bool, list(), set(), map(), tuple() or object()%s",
                     hcl_hint(hcl, suggestion.best));
}

static const HclType *structure_type(Hcl *hcl, HclKind kind, const HclExpr *members)
{
    AUTO_VEC HclValues parts = {0};
    bool is_object = kind == HCL_OBJECT;
    for (size_t i = 0; i < (is_object ? members->body.count : members->list.count); i++) {
        const HclItem *item = is_object ? &members->body.items[i] : NULL;
        if (item && !item->name)
            return hcl_error(hcl, item->span, "a key of an object type must be a plain name");
        const HclType *type = hcl_type(hcl, item ? item->value : members->list.items[i]);
        if (!type)
            return NULL;
        if (item)
            vec_push(&parts, hcl_text(hcl, item->name));
        vec_push(&parts, type);
    }
    return is_object ? hcl_mapping(hcl, kind, &parts) : hcl_sequence(hcl, kind, parts.items, parts.count);
}

static const HclType *constructed_type(Hcl *hcl, const HclExpr *call)
{
    for (size_t i = 0; i < COUNT_OF(constructors) && call->call.arguments.count == 1; i++) {
        if (!text_equal(call->call.name, constructors[i].name))
            continue;
        HclKind kind = constructors[i].kind;
        const HclExpr *argument = call->call.arguments.items[0];
        if (kind == HCL_TUPLE || kind == HCL_OBJECT) {
            if (argument->kind != (kind == HCL_TUPLE ? EXPR_TUPLE : EXPR_OBJECT))
                break;
            return structure_type(hcl, kind, argument);
        }
        const HclType *item = hcl_type(hcl, argument);
        const HclType *type = item ? hcl_sequence(hcl, kind, &item, 1) : NULL;
        return hcl->stopped ? NULL : type;
    }
    return not_a_type(hcl, call->span, call->call.name);
}

const HclType *hcl_type(Hcl *hcl, const HclExpr *expression)
{
    if (expression->kind == EXPR_JSON_STRING && !(expression = hcl_parse_json_string(hcl, expression, false)))
        return NULL;
    if (expression->kind == EXPR_INVALID)
        return NULL;
    if (expression->kind == EXPR_CALL)
        return constructed_type(hcl, expression);
    const char *word = hcl_keyword(expression);
    for (size_t i = 0; word && i < COUNT_OF(primitives); i++)
        if (text_equal(word, primitives[i].name))
            return primitives[i].type;
    if (expression->kind == EXPR_LITERAL && expression->value->kind == HCL_STRING)
        word = expression->value->text;
    return not_a_type(hcl, expression->span, word);
}
