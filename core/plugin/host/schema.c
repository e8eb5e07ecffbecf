/* Imports a plugin's schemas, and checks values against them. */
#include <inttypes.h>
#include <math.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/loop/call.h"
#include "plugin/host/schema.h"
#include "plugin/isolate/message.h"

enum {
    SCHEMA_MAX_DEPTH = 8,
};

typedef Error *Converter(const Value *field, const Value *input, Value **output);

static Error *mismatch(const char *wanted, const Value *input)
{
    if (value_kind(input) == VALUE_STRING)
        return error_new(ERROR_INVALID, "%s is needed, not \"%s\"", wanted, input->string);
    return error_new(ERROR_INVALID, "%s is needed, not %s", wanted, value_kind_name(value_kind(input)));
}

static Error *to_string(const Value *field, const Value *input, Value **output)
{
    (void)field;
    AUTO_FREE char *text = NULL;
    switch (value_kind(input)) {
    case VALUE_STRING:
        text = xstrdup(input->string);
        break;
    case VALUE_BOOL:
        text = xstrdup(input->boolean ? "true" : "false");
        break;
    case VALUE_INT:
        text = xasprintf("%" PRId64, input->integer);
        break;
    case VALUE_FLOAT:
        text = xasprintf("%.15g", input->real);
        break;
    default:
        return mismatch("a string", input);
    }
    *output = value_string(text);
    return NULL;
}

static Error *to_int(const Value *field, const Value *input, Value **output)
{
    (void)field;
    int64_t number = 0;
    if (input->kind == VALUE_STRING)
        TRY(int_parse(input->string, &number));
    else if (input->kind == VALUE_INT)
        number = input->integer;
    else if (input->kind == VALUE_FLOAT && fabs(input->real) < 0x1p63 && input->real == trunc(input->real))
        number = (int64_t)input->real;
    else
        return mismatch("a whole number", input);
    *output = value_int(number);
    return NULL;
}

static Error *to_float(const Value *field, const Value *input, Value **output)
{
    (void)field;
    char *end = NULL;
    double number = input->kind == VALUE_STRING  ? strtod(input->string, &end)
                    : input->kind == VALUE_INT   ? (double)input->integer
                    : input->kind == VALUE_FLOAT ? input->real
                                                 : NAN;
    if (!isfinite(number) || (end && (end == input->string || *end)))
        return mismatch("a number", input);
    *output = value_float(number);
    return NULL;
}

static Error *to_bool(const Value *field, const Value *input, Value **output)
{
    (void)field;
    bool is_word =
        input->kind == VALUE_STRING && (text_equal(input->string, "true") || text_equal(input->string, "false"));
    if (input->kind != VALUE_BOOL && !is_word)
        return mismatch("true or false", input);
    *output = value_bool(is_word ? text_equal(input->string, "true") : input->boolean);
    return NULL;
}

static Error *to_duration(const Value *field, const Value *input, Value **output)
{
    (void)field;
    if (input->kind != VALUE_STRING)
        return mismatch("a duration such as \"30s\"", input);
    int64_t duration_ns;
    TRY(duration_parse(input->string, &duration_ns));
    *output = value_int(duration_ns);
    return NULL;
}

static Error *to_list(const Value *field, const Value *input, Converter *convert, Value **output)
{
    AUTO_VALUE Value *list = value_new(VALUE_LIST);
    VEC_EACH (item, &input->list) {
        Value *converted = NULL;
        TRY_WRAP(convert(field, item, &converted), "item %zu", list->list.count + 1);
        value_append(list, converted);
    }
    *output = TAKE(list);
    return NULL;
}

static Error *to_strings(const Value *field, const Value *input, Value **output)
{
    return input->kind == VALUE_LIST ? to_list(field, input, to_string, output) : mismatch("a list", input);
}

static Error *merge_strings(Value *map, const Value *input)
{
    if (value_kind(input) != VALUE_MAP)
        return mismatch("a map", input);
    VEC_EACH (member, &input->map) {
        Value *converted = NULL;
        TRY_WRAP(to_string(NULL, member.value, &converted), "%s", member.key);
        value_set(map, member.key, converted);
    }
    return NULL;
}

/* A job file gives a map, or a block, as a list of one. */
static Error *to_string_map(const Value *field, const Value *input, Value **output)
{
    (void)field;
    AUTO_VALUE Value *map = value_new(VALUE_MAP);
    if (input->kind != VALUE_LIST)
        TRY(merge_strings(map, input));
    else
        VEC_EACH (item, &input->list)
            TRY(merge_strings(map, item));
    *output = TAKE(map);
    return NULL;
}

static Error *to_block(const Value *field, const Value *input, Value **output)
{
    if (value_kind(input) == VALUE_LIST) {
        if (input->list.count > 1)
            return error_new(ERROR_INVALID, "there may be only one such block, not %zu", input->list.count);
        input = input->list.count ? input->list.items[0] : NULL;
    }
    return schema_apply(value_get(field, "fields"), input, output);
}

static Error *to_blocks(const Value *field, const Value *input, Value **output)
{
    if (input->kind == VALUE_LIST)
        return to_list(field, input, to_block, output);
    Value *block = NULL;
    TRY(to_block(field, input, &block));
    *output = value_new(VALUE_LIST);
    value_append(*output, block);
    return NULL;
}

static Error *to_any(const Value *field, const Value *input, Value **output)
{
    (void)field;
    *output = value_copy(input);
    return NULL;
}

static const struct {
    const char *name;
    Converter *convert;
} types[] = {
    [ORCH_FIELD_STRING] = {"string", to_string},
    [ORCH_FIELD_INT] = {"integer", to_int},
    [ORCH_FIELD_FLOAT] = {"number", to_float},
    [ORCH_FIELD_BOOL] = {"boolean", to_bool},
    [ORCH_FIELD_DURATION] = {"duration", to_duration},
    [ORCH_FIELD_STRINGS] = {"list of strings", to_strings},
    [ORCH_FIELD_STRING_MAP] = {"map of strings", to_string_map},
    [ORCH_FIELD_BLOCK] = {"block", to_block},
    [ORCH_FIELD_BLOCKS] = {"blocks", to_blocks},
    [ORCH_FIELD_ANY] = {"any", to_any},
};

static Converter *converter_of(const Value *field)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_equal(types[i].name, message_text(field, "type")))
            return types[i].convert;
    return to_any; /* A type that a newer node published. That node checks it. */
}

static bool has_defaults(const Value *field)
{
    const Value *fields = value_get(field, "fields");
    if (converter_of(field) == to_block && value_kind(fields) == VALUE_MAP)
        VEC_EACH (member, &fields->map)
            if (has_defaults(member.value))
                return true;
    return value_get(field, "default") != NULL;
}

/* Leaves `output` NULL for a field that has no default. */
static Error *to_default(const Value *field, Value **output)
{
    if (!has_defaults(field))
        return NULL;
    if (converter_of(field) != to_block)
        return converter_of(field)(field, value_get(field, "default"), output);
    AUTO_VALUE Value *block = value_new(VALUE_MAP);
    const Value *fields = value_get(field, "fields");
    if (value_kind(fields) == VALUE_MAP) {
        VEC_EACH (member, &fields->map) {
            Value *fallback = NULL;
            TRY(to_default(member.value, &fallback));
            if (fallback)
                value_set(block, member.key, fallback);
        }
    }
    *output = TAKE(block);
    return NULL;
}

static Error *refuse_key(const Value *schema, const char *key)
{
    Suggestion nearest = {.typed = key};
    AUTO_STRINGS Strings known = {0};
    VEC_EACH (member, &schema->map) {
        suggestion_offer(&nearest, member.key);
        strings_add(&known, member.key);
    }
    if (nearest.best)
        return error_new(ERROR_INVALID, "unknown key \"%s\"; did you mean \"%s\"?", key, nearest.best);
    AUTO_FREE char *list = strings_join(&known, ", ");
    return error_new(ERROR_INVALID, "unknown key \"%s\"; the keys here are: %s", key, text_or(list, "none"));
}

Error *schema_apply(const Value *schema, const Value *input, Value **output)
{
    if (value_kind(schema) != VALUE_MAP)
        return error_new(ERROR_INVALID, "the schema is not a map");
    if (value_kind(input) == VALUE_MAP) {
        VEC_EACH (member, &input->map)
            if (!value_get(schema, member.key))
                return refuse_key(schema, member.key);
    } else if (value_kind(input) != VALUE_NULL) {
        return mismatch("a block", input);
    }

    AUTO_VALUE Value *map = value_new(VALUE_MAP);
    VEC_EACH (member, &schema->map) {
        const Value *given = value_get(input, member.key);
        Value *converted = NULL;
        if (value_kind(given) != VALUE_NULL)
            TRY_WRAP(converter_of(member.value)(member.value, given, &converted), "%s", member.key);
        else if (value_get(member.value, "required"))
            return error_new(ERROR_INVALID, "the key \"%s\" is required", member.key);
        else
            TRY_WRAP(to_default(member.value, &converted), "the default of %s", member.key);
        if (converted)
            value_set(map, member.key, converted);
    }
    *output = TAKE(map);
    return NULL;
}

/* A copy without the members that must be converted, and hold a reference that only a node can fill in. */
static Value *without_references(const Value *schema, const Value *input)
{
    if (value_kind(input) != VALUE_LIST && value_kind(input) != VALUE_MAP)
        return value_copy(input);
    Value *copy = value_new(input->kind);
    if (input->kind == VALUE_LIST) {
        VEC_EACH (item, &input->list)
            value_append(copy, without_references(schema, item));
        return copy;
    }
    VEC_EACH (member, &input->map) {
        const Value *field = value_get(schema, member.key);
        Converter *convert = converter_of(field);
        bool is_parsed = convert == to_int || convert == to_float || convert == to_bool || convert == to_duration;
        if (!is_parsed || value_kind(member.value) != VALUE_STRING || !strstr(member.value->string, "${"))
            value_set(copy, member.key, without_references(value_get(field, "fields"), member.value));
        else if (value_get(field, "required"))
            value_set(copy, member.key, value_string(convert == to_bool ? "true" : "0"));
    }
    return copy;
}

Error *schema_check(const Value *schema, const Value *input)
{
    AUTO_VALUE Value *known = without_references(schema, input), *output = NULL;
    return schema_apply(schema, known, &output);
}

static Error *import_fields(OrchSchema fields, int depth, Value **schema);

static Error *import_field(const OrchField *field, int depth, Value **imported)
{
    if ((size_t)field->type >= COUNT_OF(types))
        return error_new(ERROR_UNSUPPORTED, "its type, %d, is unknown to this orch", (int)field->type);
    AUTO_VALUE Value *map = value_new(VALUE_MAP);
    value_set(map, "type", value_string(types[field->type].name));
    if (field->required)
        value_set(map, "required", value_bool(true));
    if (field->help)
        value_set(map, "help", value_string(field->help));
    if (field->type == ORCH_FIELD_BLOCK || field->type == ORCH_FIELD_BLOCKS) {
        Value *fields = NULL;
        TRY(import_fields(field->fields, depth + 1, &fields));
        value_set(map, "fields", fields);
    }
    if (field->fallback) {
        value_set(map, "default", value_string(field->fallback));
        AUTO_VALUE Value *tried = NULL;
        TRY_WRAP(types[field->type].convert(map, value_get(map, "default"), &tried), "its default");
    }
    *imported = TAKE(map);
    return NULL;
}

static Error *import_fields(OrchSchema fields, int depth, Value **schema)
{
    if (depth > SCHEMA_MAX_DEPTH)
        return error_new(ERROR_INVALID, "blocks are nested more than %d deep", SCHEMA_MAX_DEPTH);
    AUTO_VALUE Value *map = value_new(VALUE_MAP);
    for (; fields && *fields; fields++) {
        OrchField field;
        sized_copy(&field, sizeof field, *fields);
        if (text_is_empty(field.name))
            return error_new(ERROR_INVALID, "a field has no name, or its size is not set");
        if (value_get(map, field.name))
            return error_new(ERROR_INVALID, "the key \"%s\" is listed twice", field.name);
        Value *imported = NULL;
        TRY_WRAP(import_field(&field, depth, &imported), "%s", field.name);
        value_set(map, field.name, imported);
    }
    *schema = TAKE(map);
    return NULL;
}

Error *schema_import(OrchSchema fields, Value **schema)
{
    return import_fields(fields, 0, schema);
}
