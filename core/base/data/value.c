/* The typed value tree, and its JSON form. */
#include "base/data/value.h"

#include <math.h>

#include "base/data/string_map.h"
#include "base/data/text.h"

Value *value_new(ValueKind kind)
{
    Value *value = NEW(Value);
    value->kind = kind;
    if (kind == VALUE_STRING)
        value->string = xstrdup("");
    return value;
}

Value *value_bool(bool boolean)
{
    Value *value = value_new(VALUE_BOOL);
    value->boolean = boolean;
    return value;
}

Value *value_int(int64_t integer)
{
    Value *value = value_new(VALUE_INT);
    value->integer = integer;
    return value;
}

Value *value_float(double real)
{
    Value *value = value_new(VALUE_FLOAT);
    value->real = real;
    return value;
}

Value *value_string(const char *string)
{
    Value *value = NEW(Value);
    value->kind = VALUE_STRING;
    value->string = xstrdup(text_or_empty(string));
    return value;
}

void value_append(Value *list, Value *item)
{
    assert(list->kind == VALUE_LIST);
    vec_push(&list->list, item);
}

static ValueMember *find_member(const Value *map, const char *key, size_t *at)
{
    return sorted_keys_find(map->map.items, map->map.count, sizeof(ValueMember), key, at) ? map->map.items + *at : NULL;
}

void value_set(Value *map, const char *key, Value *item)
{
    assert(map->kind == VALUE_MAP);
    size_t at;
    ValueMember *member = find_member(map, key, &at);
    if (member) {
        value_free(member->value);
        member->value = item;
    } else {
        vec_insert(&map->map, at, (ValueMember){xstrdup(key), item});
    }
}

Value *value_get(const Value *map, const char *key)
{
    size_t at;
    const ValueMember *member = value_kind(map) == VALUE_MAP ? find_member(map, key, &at) : NULL;
    return member ? member->value : NULL;
}

const char *value_kind_name(ValueKind kind)
{
    static const char *const names[] = {"null", "a bool", "a whole number", "a number", "a string", "a list", "a map"};
    return names[kind];
}

Value *value_copy(const Value *value)
{
    if (!value)
        return NULL;
    if (value->kind == VALUE_STRING)
        return value_string(value->string);
    Value *copy = value_new(value->kind);
    if (value->kind == VALUE_LIST) {
        VEC_EACH (item, &value->list)
            vec_push(&copy->list, value_copy(item));
    } else if (value->kind == VALUE_MAP) {
        VEC_EACH (member, &value->map)
            vec_push(&copy->map, (ValueMember){xstrdup(member.key), value_copy(member.value)});
    } else {
        *copy = *value;
    }
    return copy;
}

bool value_equal(const Value *a, const Value *b)
{
    if (!a || !b || a->kind != b->kind)
        return value_kind(a) == value_kind(b);
    bool same = true;
    switch (a->kind) {
    case VALUE_NULL:
        break;
    case VALUE_BOOL:
        return a->boolean == b->boolean;
    case VALUE_INT:
        return a->integer == b->integer;
    case VALUE_FLOAT:
        return a->real == b->real;
    case VALUE_STRING:
        return text_equal(a->string, b->string);
    case VALUE_LIST:
        same = a->list.count == b->list.count;
        for (size_t at = 0; same && at < a->list.count; at++)
            same = value_equal(a->list.items[at], b->list.items[at]);
        break;
    case VALUE_MAP:
        same = a->map.count == b->map.count;
        for (size_t at = 0; same && at < a->map.count; at++)
            same = text_equal(a->map.items[at].key, b->map.items[at].key) &&
                   value_equal(a->map.items[at].value, b->map.items[at].value);
        break;
    }
    return same;
}

void value_free(Value *value)
{
    if (!value)
        return;
    if (value->kind == VALUE_STRING) {
        free(value->string);
    } else if (value->kind == VALUE_LIST) {
        VEC_EACH (item, &value->list)
            value_free(item);
        vec_free(&value->list);
    } else if (value->kind == VALUE_MAP) {
        VEC_EACH (member, &value->map) {
            free(member.key);
            value_free(member.value);
        }
        vec_free(&value->map);
    }
    free(value);
}

void value_write_json(JsonWriter *json, const Value *value)
{
    switch (value ? value->kind : VALUE_NULL) {
    case VALUE_NULL:
        json_write_null(json);
        break;
    case VALUE_BOOL:
        json_write_bool(json, value->boolean);
        break;
    case VALUE_INT:
        json_write_int(json, value->integer);
        break;
    case VALUE_FLOAT:
        json_write_float(json, value->real);
        break;
    case VALUE_STRING:
        json_write_string(json, value->string);
        break;
    case VALUE_LIST:
        json_begin_array(json);
        VEC_EACH (item, &value->list)
            value_write_json(json, item);
        json_end_array(json);
        break;
    case VALUE_MAP:
        json_begin_object(json);
        VEC_EACH (member, &value->map) {
            json_write_key(json, member.key);
            value_write_json(json, member.value);
        }
        json_end_object(json);
        break;
    }
}

static Value *scalar_from_json(const json_t *json)
{
    if (json_is_string(json))
        return value_string(json_string_value(json));
    if (json_is_boolean(json))
        return value_bool(json_is_true(json));
    if (json_is_integer(json))
        return value_int(json_integer_value(json));
    if (!json_is_real(json))
        return value_new(VALUE_NULL);
    /* JSON has one kind of number, so 2.0 is the same as 2. */
    double real = json_real_value(json);
    return real == trunc(real) && fabs(real) < 0x1p53 ? value_int((int64_t)real) : value_float(real);
}

static int compare_members(const void *a, const void *b)
{
    return strcmp(((const ValueMember *)a)->key, ((const ValueMember *)b)->key);
}

static Error *tree_from_json(json_t *json, int depth, Value **out)
{
    if (depth > VALUE_MAX_DEPTH)
        return error_new(ERROR_INVALID, "values are nested more than %d deep", VALUE_MAX_DEPTH);
    AUTO_VALUE Value *value = NULL;
    if (json_is_array(json)) {
        value = value_new(VALUE_LIST);
        for (size_t at = 0; at < json_array_size(json); at++) {
            Value *item = NULL;
            TRY(tree_from_json(json_array_get(json, at), depth + 1, &item));
            vec_push(&value->list, item);
        }
    } else if (json_is_object(json)) {
        value = value_new(VALUE_MAP);
        for (void *each = json_object_iter(json); each; each = json_object_iter_next(json, each)) {
            Value *item = NULL;
            TRY(tree_from_json(json_object_iter_value(each), depth + 1, &item));
            vec_push(&value->map, (ValueMember){xstrdup(json_object_iter_key(each)), item});
        }
        vec_sort(&value->map, compare_members);
    } else {
        value = scalar_from_json(json);
    }
    *out = TAKE(value);
    return NULL;
}

Error *value_from_json(const json_t *json, Value **value)
{
    return tree_from_json((json_t *)json, 1, value);
}

Error *json_parse(const char *text, size_t size, json_t **json)
{
    json_error_t problem;
    *json = json_loadb(text_or_empty(text), size, JSON_DECODE_ANY, &problem);
    if (*json)
        return NULL;
    return error_new(ERROR_INVALID, "invalid JSON at line %d, column %d: %s", problem.line, problem.column,
                     problem.text);
}
