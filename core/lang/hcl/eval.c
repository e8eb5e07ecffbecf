/* Walks the syntax tree of an expression. */
#include "lang/hcl/eval.h"

#include <inttypes.h>

#include "base/data/hash.h"
#include "base/data/text.h"
#include "lang/hcl/convert.h"
#include "lang/hcl/functions.h"
#include "lang/hcl/number.h"

/* What a splat calls its present item. No identifier looks like it. */
static const char splat_item[] = "*";

static const HclValue *eval_as(Hcl *hcl, const HclExpr *expression, const HclScope *scope, const HclType *type,
                               const char *what)
{
    return hcl_require(hcl, hcl_eval(hcl, expression, scope), type, expression->span, what);
}

static const HclValue *index_mapping(Hcl *hcl, const HclValue *mapping, const HclValue *key, HclSpan span)
{
    if (!(key = hcl_require(hcl, key, &hcl_string_type, span, "a key")) || !hcl_spend(hcl, key->size / 64))
        return NULL;
    const HclValue *member = hcl_member(mapping, key->text);
    if (member || hcl->muted || !hcl_spend(hcl, mapping->count * 10))
        return member;
    Suggestion suggestion = {.typed = key->text};
    for (size_t i = 0; i < mapping->count; i++)
        suggestion_offer(&suggestion, mapping->keys[i]->text);
    return hcl_error(hcl, span, "the map has no key \"%s\"%s", key->text, hcl_hint(hcl, suggestion.best));
}

const HclValue *hcl_index(Hcl *hcl, const HclValue *collection, const HclValue *key, HclSpan span)
{
    if (hcl_is_mapping(collection))
        return index_mapping(hcl, collection, key, span);
    if (!hcl_is_collection(collection) || collection->kind == HCL_SET)
        return hcl_error(hcl, span, "%s has no keys or positions to look up", hcl_kind_name(collection->kind));
    int64_t position;
    if (!hcl_require_int(hcl, key, span, "a position in a list", &position))
        return NULL;
    if (position < 0 || (uint64_t)position >= collection->count)
        return hcl_error(hcl, span, "a list of %zu items has no position %" PRId64, collection->count, position);
    return collection->items[position];
}

static const HclScope *find_scope(const HclScope *scope, const char *name)
{
    while (scope && strcmp(scope->name, name) != 0)
        scope = scope->outer;
    return scope;
}

static const HclValue *eval_reference(Hcl *hcl, const HclExpr *expression, const HclScope *scope)
{
    const HclExprs *keys = &expression->reference.keys;
    const HclScope *found = find_scope(scope, expression->reference.name);
    if (!found && hcl->constants_only)
        return hcl_error(hcl, expression->span,
                         "only a constant is allowed here; text needs quotes, and a plain ${ is written $${");
    if (!found)
        return hcl_text(hcl, expression->reference.text);
    size_t taken = found->look_up && keys->count;
    const HclValue *value = found->look_up ? found->look_up(hcl, found, taken ? keys->items[0] : NULL) : found->value;
    for (size_t i = taken; value && i < keys->count && hcl_spend(hcl, 1); i++)
        value = hcl_index(hcl, value, keys->items[i]->value, keys->items[i]->span);
    return value;
}

static const HclValue *eval_tuple(Hcl *hcl, const HclExpr *tuple, const HclScope *scope)
{
    AUTO_VEC HclValues items = {0};
    VEC_EACH (expression, &tuple->list) {
        const HclValue *item = hcl_eval(hcl, expression, scope);
        if (item)
            vec_push(&items, item);
        else if (hcl->muted || hcl->stopped)
            break;
    }
    hcl->at = tuple->span;
    return items.count == tuple->list.count ? hcl_sequence(hcl, HCL_TUPLE, items.items, items.count) : NULL;
}

static const HclValue *eval_object(Hcl *hcl, const HclExpr *object, const HclScope *scope)
{
    AUTO_VEC HclValues pairs = {0};
    VEC_EACH (member, &object->body) {
        const HclValue *key = eval_as(hcl, member.key, scope, &hcl_string_type, "a key");
        const HclValue *value = hcl_eval(hcl, member.value, scope);
        if (key && value) {
            vec_push(&pairs, key);
            vec_push(&pairs, value);
        } else if (hcl->muted || hcl->stopped) {
            break;
        }
    }
    hcl->at = object->span;
    return pairs.count == 2 * object->body.count ? hcl_mapping(hcl, HCL_OBJECT, &pairs) : NULL;
}

static bool add_text(Hcl *hcl, Buf *text, const HclValue *string)
{
    if (!string || !hcl_value_may_grow_to(hcl, (uint64_t)text->size + string->size))
        return false;
    buf_add(text, string->text, string->size);
    return hcl_spend(hcl, string->size / 256);
}

static const HclValue *eval_template(Hcl *hcl, const HclExpr *template, const HclScope *scope)
{
    AUTO_BUF Buf text = {0};
    bool whole = true;
    VEC_EACH (part, &template->list) {
        whole &= add_text(hcl, &text, eval_as(hcl, part, scope, &hcl_string_type, "a value inside a string"));
        if (!whole && (hcl->muted || hcl->stopped))
            break;
    }
    return whole ? hcl_buf_string(hcl, &text) : NULL;
}

static const HclValue *eval_unary(Hcl *hcl, const HclExpr *operation, const HclScope *scope)
{
    if (operation->kind == EXPR_NOT) {
        const HclValue *operand = eval_as(hcl, operation->operands[0], scope, &hcl_bool_type, "the operand of !");
        return operand ? hcl_bool(!operand->boolean) : NULL;
    }
    const HclValue *operand = eval_as(hcl, operation->operands[0], scope, &hcl_number_type, "the operand of -");
    return operand ? hcl_number_calculate(hcl, '-', &hcl_number_type, operand) : NULL;
}

static const HclValue *calculate(Hcl *hcl, const HclExpr *operation, const HclValue *left, const HclValue *right)
{
    const char *symbol = operation->operation;
    if (*symbol == '<' || *symbol == '>') {
        int order = hcl_number_compare(left, right);
        return hcl_bool(order == 0 ? symbol[1] == '=' : (order < 0) == (*symbol == '<'));
    }
    if (*symbol == '/' && hcl_number_sign(right) == 0)
        return hcl_error(hcl, operation->span, "this divides by zero");
    const HclValue *result = hcl_number_calculate(hcl, *symbol, left, right);
    return result ? result : hcl_error(hcl, operation->span, "the result is out of the range of numbers");
}

/* Both sides are evaluated, even where the first decides. */
static const HclValue *eval_binary(Hcl *hcl, const HclExpr *operation, const HclScope *scope)
{
    char symbol = operation->operation[0];
    if (symbol == '=' || symbol == '!') {
        const HclValue *left = hcl_eval(hcl, operation->operands[0], scope);
        const HclValue *right = hcl_eval(hcl, operation->operands[1], scope);
        return left && right ? hcl_bool((hcl_compare(hcl, left, right) == 0) == (symbol == '=')) : NULL;
    }
    bool logical = symbol == '&' || symbol == '|';
    const HclType *type = logical ? &hcl_bool_type : &hcl_number_type;
    const HclValue *left = eval_as(hcl, operation->operands[0], scope, type, "the left operand");
    const HclValue *right = eval_as(hcl, operation->operands[1], scope, type, "the right operand");
    if (!left || !right)
        return NULL;
    if (logical)
        return hcl_bool(symbol == '&' ? left->boolean && right->boolean : left->boolean || right->boolean);
    return calculate(hcl, operation, left, right);
}

static bool always_gives_text(const HclExpr *expression)
{
    return expression->kind == EXPR_TEMPLATE ||
           (expression->kind == EXPR_LITERAL && expression->value->kind == HCL_STRING);
}

/* The side that is not chosen may fail. If it does not, it has a say in the type of the result. */
static const HclValue *eval_conditional(Hcl *hcl, const HclExpr *conditional, const HclScope *scope)
{
    const HclValue *condition = eval_as(hcl, conditional->operands[0], scope, &hcl_bool_type, "a condition");
    if (!condition)
        return NULL;
    const HclExpr *other = conditional->operands[condition->boolean ? 2 : 1];
    const HclValue *sides[2] = {hcl_eval(hcl, conditional->operands[condition->boolean ? 1 : 2], scope)};
    if (!sides[0])
        return NULL;
    sides[1] = always_gives_text(other) ? &hcl_string_type : hcl_eval_quietly(hcl, other, scope);
    if (!sides[1] || hcl_unify(hcl, sides, 2))
        return sides[0];
    return hcl_error(hcl, conditional->span,
                     "the two results of a condition must have one type, but %s and %s%s have none",
                     hcl_kind_name(sides[0]->kind), hcl_kind_name(sides[1]->kind),
                     hcl_is_collection(sides[0]) && hcl_is_collection(sides[1]) ? " with these items" : "");
}

static const HclValue *eval_index(Hcl *hcl, const HclExpr *index, const HclScope *scope)
{
    const HclValue *collection = hcl_eval(hcl, index->operands[0], scope);
    const HclValue *key = hcl_eval(hcl, index->operands[1], scope);
    return collection && key ? hcl_index(hcl, collection, key, index->operands[1]->span) : NULL;
}

static const HclValue *eval_splat(Hcl *hcl, const HclExpr *splat, const HclScope *scope)
{
    const HclValue *source = hcl_eval(hcl, splat->operands[0], scope);
    if (!source)
        return NULL;
    if (!hcl_is_sequence(source))
        source = hcl_sequence(hcl, HCL_TUPLE, &source, source->kind != HCL_NULL);
    AUTO_VEC HclValues results = {0};
    VEC_EACH (item, source) {
        const HclValue *result = hcl_eval(hcl, splat->operands[1], &(HclScope){scope, splat_item, item, NULL});
        if (!result)
            return NULL;
        vec_push(&results, result);
    }
    return hcl_sequence(hcl, source->kind == HCL_TUPLE ? HCL_TUPLE : HCL_LIST, results.items, results.count);
}

/* Appends what one turn of a loop gives: nothing, a value, or a key and a value. */
static bool run_turn(Hcl *hcl, const HclLoop *loop, const HclScope *scope, HclValues *results)
{
    if (loop->condition) {
        const HclValue *wanted = eval_as(hcl, loop->condition, scope, &hcl_bool_type, "a condition");
        if (!wanted || !wanted->boolean)
            return wanted;
    }
    const HclValue *key = loop->key ? eval_as(hcl, loop->key, scope, &hcl_string_type, "a key") : &hcl_null;
    const HclValue *value = key ? hcl_eval(hcl, loop->value, scope) : NULL;
    if (!value)
        return false;
    if (loop->key)
        vec_push(results, key);
    vec_push(results, value);
    return true;
}

static const HclValue *group_pairs(Hcl *hcl, const HclLoop *loop, const HclValues *pairs)
{
    AUTO_HASH Hash by_key = {0};
    AUTO_FREE HclValues *groups = xcalloc(pairs->count / 2 + 1, sizeof *groups);
    AUTO_VEC HclValues grouped = {0};
    const char *repeated = NULL;
    for (size_t i = 0; i < pairs->count && hcl_spend(hcl, 2 + pairs->items[i]->size / 16); i += 2) {
        const HclValue *key = pairs->items[i];
        HclValues *group = hash_get_text(&by_key, key->text);
        if (group) {
            repeated = key->text;
        } else {
            hash_put_text(&by_key, key->text, group = &groups[grouped.count / 2]);
            vec_push(&grouped, key);
            vec_push(&grouped, pairs->items[i + 1]);
        }
        if (loop->grouped)
            vec_push(group, pairs->items[i + 1]);
    }
    for (size_t i = 0; loop->grouped && i < grouped.count / 2; i++) {
        grouped.items[2 * i + 1] = hcl_sequence(hcl, HCL_TUPLE, groups[i].items, groups[i].count);
        vec_free(&groups[i]);
    }
    if (repeated && !loop->grouped)
        return hcl_error(hcl, loop->key->span, "two items give the key \"%s\"; put ... after the value to collect them",
                         repeated);
    return hcl_mapping(hcl, HCL_OBJECT, &grouped);
}

static const HclValue *eval_for(Hcl *hcl, const HclExpr *expression, const HclScope *scope)
{
    const HclLoop *loop = expression->loop;
    const HclValue *collection = hcl_eval(hcl, loop->collection, scope);
    if (!collection)
        return NULL;
    if (!hcl_is_collection(collection))
        return hcl_error(hcl, loop->collection->span, "a loop needs a list, set or map, not %s",
                         hcl_kind_name(collection->kind));
    AUTO_VEC HclValues results = {0};
    for (size_t i = 0; i < collection->count; i++) {
        HclScope key = {scope, loop->key_name, loop->key_name ? hcl_key_at(hcl, collection, i) : NULL, NULL};
        HclScope item = {loop->key_name ? &key : scope, loop->value_name, collection->items[i], NULL};
        if (!run_turn(hcl, loop, &item, &results))
            return NULL;
    }
    hcl->at = expression->span;
    if (loop->key)
        return group_pairs(hcl, loop, &results);
    if (!loop->joined)
        return hcl_sequence(hcl, HCL_TUPLE, results.items, results.count);
    AUTO_BUF Buf text = {0};
    VEC_EACH (result, &results)
        if (!add_text(hcl, &text, result))
            return NULL;
    return hcl_buf_string(hcl, &text);
}

static const HclValue *eval_json_string(Hcl *hcl, const HclExpr *string, const HclScope *scope)
{
    if (hcl->constants_only || (hcl_spend(hcl, string->value->size / 256) && !strchr(string->value->text, '{')))
        return string->value;
    const HclExpr *template = hcl_parse_json_string(hcl, string, true);
    return template ? hcl_eval(hcl, template, scope) : NULL;
}

static const HclValue *eval_by_kind(Hcl *hcl, const HclExpr *expression, const HclScope *scope)
{
    switch (expression->kind) {
    case EXPR_LITERAL:
        return expression->value;
    case EXPR_JSON_STRING:
        return eval_json_string(hcl, expression, scope);
    case EXPR_TUPLE:
        return eval_tuple(hcl, expression, scope);
    case EXPR_OBJECT:
        return eval_object(hcl, expression, scope);
    case EXPR_TEMPLATE:
        return eval_template(hcl, expression, scope);
    case EXPR_REFERENCE:
        return eval_reference(hcl, expression, scope);
    case EXPR_CALL:
        return hcl_eval_call(hcl, expression, scope);
    case EXPR_WRAPPED:
        return hcl_eval(hcl, expression->operands[0], scope);
    case EXPR_NEGATE:
    case EXPR_NOT:
        return eval_unary(hcl, expression, scope);
    case EXPR_BINARY:
        return eval_binary(hcl, expression, scope);
    case EXPR_CONDITIONAL:
        return eval_conditional(hcl, expression, scope);
    case EXPR_INDEX:
        return eval_index(hcl, expression, scope);
    case EXPR_SPLAT:
        return eval_splat(hcl, expression, scope);
    case EXPR_SPLAT_ITEM:
        return find_scope(scope, splat_item)->value;
    case EXPR_FOR:
        return eval_for(hcl, expression, scope);
    case EXPR_BODY:
        return hcl_error(hcl, expression->span, "expected = and a value, not a block");
    case EXPR_INVALID:
        break;
    }
    return NULL;
}

const HclValue *hcl_eval(Hcl *hcl, const HclExpr *expression, const HclScope *scope)
{
    hcl->at = expression->span;
    if (hcl->depth >= HCL_MAX_EVALUATION_DEPTH)
        hcl_stop(hcl, expression->span, "evaluation goes deeper than the limit of %d levels", HCL_MAX_EVALUATION_DEPTH);
    if (!hcl_spend(hcl, 1))
        return NULL;
    hcl->depth++;
    const HclValue *value = eval_by_kind(hcl, expression, scope);
    hcl->depth--;
    return hcl->stopped ? NULL : value;
}

const HclValue *hcl_eval_constant(Hcl *hcl, const HclExpr *expression)
{
    bool before = hcl->constants_only;
    hcl->constants_only = true;
    const HclValue *value = hcl_eval(hcl, expression, NULL);
    hcl->constants_only = before;
    return value;
}

const HclValue *hcl_eval_quietly(Hcl *hcl, const HclExpr *expression, const HclScope *scope)
{
    hcl->muted++;
    const HclValue *value = hcl_eval(hcl, expression, scope);
    hcl->muted--;
    return value;
}
