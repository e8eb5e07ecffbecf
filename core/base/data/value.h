/* A typed tree for data whose shape the core does not know: plugin settings, task configuration, facts.
 * A NULL pointer reads as null. A list or map owns what is put into it. */
#pragma once

#include <jansson.h>

#include "base/data/error.h"
#include "base/data/json_writer.h"
#include "base/data/vec.h"

typedef enum {
    VALUE_NULL,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_MAP
} ValueKind;

typedef struct Value Value;

typedef struct {
    char *key;
    Value *value;
} ValueMember;

struct Value {
    ValueKind kind;
    union {
        bool boolean;
        int64_t integer;
        double real;
        char *string;
        VEC(Value *) list;
        VEC(ValueMember) map; /* sorted by key */
    };
};

/* A value of this kind that is false, zero or empty. */
Value *value_new(ValueKind kind);
Value *value_bool(bool boolean);
Value *value_int(int64_t integer);
Value *value_float(double real);
Value *value_string(const char *string);

void value_append(Value *list, Value *item);
void value_set(Value *map, const char *key, Value *item);
/* NULL if the key is absent, or `map` is not a map. */
Value *value_get(const Value *map, const char *key);

static inline ValueKind value_kind(const Value *value)
{
    return value ? value->kind : VALUE_NULL;
}
/* For messages: "a string", "a list". */
const char *value_kind_name(ValueKind kind);

Value *value_copy(const Value *value);
bool value_equal(const Value *a, const Value *b);
void value_free(Value *value);

static inline void value_free_pointee(Value **variable)
{
    value_free(*variable);
}
#define AUTO_VALUE CLEANUP(value_free_pointee)

/* No stored or sent tree is deeper. */
enum {
    VALUE_MAX_DEPTH = 64
};

void value_write_json(JsonWriter *json, const Value *value);
MUST_USE Error *value_from_json(const json_t *json, Value **value);

/* Parses any JSON text, with the line and column in an error. */
MUST_USE Error *json_parse(const char *text, size_t size, json_t **json);

static inline void json_free_pointee(json_t **variable)
{
    json_decref(*variable);
}
#define AUTO_JSON CLEANUP(json_free_pointee)
