/* Reads records from JSON. */
#include <math.h>
#include <strings.h>

#include "model/record/record_json.h"

/* The way from the top of the document to a value, kept on the stack and printed only for a message. */
typedef struct Path {
    const struct Path *parent;
    const char *key; /* NULL for a position in a list */
    size_t position;
} Path;

static void add_path(Buf *out, const Path *path)
{
    if (!path)
        return;
    add_path(out, path->parent);
    if (path->key)
        buf_printf(out, "%s%s", out->size ? "." : "", path->key);
    else
        buf_printf(out, "[%zu]", path->position);
}

static Error *at_path(Error *error, const Path *path)
{
    if (!error || !path)
        return error;
    AUTO_BUF Buf where = {0};
    add_path(&where, path);
    return error_wrap(error, "%s", buf_text(&where));
}

static Error *expect(bool is_right, const char *wanted, const json_t *json, const Path *path)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object",
        [JSON_ARRAY] = "a list",
        [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number",
        [JSON_REAL] = "a fraction or a number too large",
        [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",
        [JSON_NULL] = "null",
    };
    if (is_right)
        return NULL;
    return at_path(error_new(ERROR_INVALID, "expected %s, not %s", wanted, kinds[json ? json_typeof(json) : JSON_NULL]),
                   path);
}

static Error *read_int(const json_t *json, const Path *path, int64_t *number)
{
    double real = json_real_value(json);
    bool whole = json_is_real(json) && real == trunc(real) && fabs(real) < 0x1p63;
    *number = whole ? (int64_t)real : json_integer_value(json);
    return expect(whole || json_is_integer(json), "a whole number", json, path);
}

static Error *read_id(const char *text, Id *id)
{
    *id = (Id){{0}};
    return !*text || id_parse(text, id) ? NULL : error_new(ERROR_INVALID, "\"%s\" is not a UUID", text);
}

/* The kinds of field that are a string in JSON. */
static Error *read_text(void *member, const Field *field, const char *text)
{
    switch (field->kind) {
    case FIELD_ENUM:
        return field_parse_enum(field, text, member);
    case FIELD_DURATION:
        return duration_parse(text, member);
    case FIELD_TIME:
        return time_parse(text, member);
    case FIELD_ID:
        return read_id(text, member);
    case FIELD_BYTES:
        return base64_decode(member, text, strlen(text));
    default:
        text_set(member, text);
        return NULL;
    }
}

static Error *read_record(const Type *type, json_t *json, const Path *path, Strings *unknown, void **out);

static Error *read_item(void *member, const Field *field, json_t *json, const Path *path, Strings *unknown)
{
    int64_t number;
    Id id;
    void *record = NULL;
    const char *text = json_string_value(json);
    switch (field->kind) {
    case FIELD_STRINGS:
        TRY(expect(text, "a string", json, path));
        strings_add(member, text);
        break;
    case FIELD_IDS:
        TRY(expect(text, "a string", json, path));
        TRY(at_path(read_id(text_or_empty(text), &id), path));
        vec_push((Ids *)member, id);
        break;
    case FIELD_STRING_MAP:
        TRY(expect(text || json_is_null(json), "a string", json, path));
        string_map_set(member, path->key, text);
        break;
    case FIELD_INTS:
        TRY(read_int(json, path, &number));
        vec_push((Ints *)member, number);
        break;
    case FIELD_INT_MAP:
        TRY(read_int(json, path, &number));
        int_map_add(member, path->key, number);
        break;
    default:
        TRY(read_record(field->type, json, path, unknown, &record));
        if (field->kind == FIELD_MAP)
            text_set(field_in(record, field->type->fields), path->key);
        vec_push((Records *)member, record);
    }
    return NULL;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static Error *read_collection(void *member, const Field *field, json_t *json, const Path *path, Strings *unknown)
{
    bool keyed = field->kind == FIELD_STRING_MAP || field->kind == FIELD_INT_MAP || field->kind == FIELD_MAP;
    TRY(expect(keyed ? json_is_object(json) : json_is_array(json), keyed ? "an object" : "a list", json, path));
    for (size_t at = 0; at < json_array_size(json); at++)
        TRY(read_item(member, field, json_array_get(json, at), &(Path){path, NULL, at}, unknown));
    AUTO_VEC VEC(const char *) keys = {0};
    for (void *each = json_object_iter(json); each; each = json_object_iter_next(json, each))
        vec_push(&keys, json_object_iter_key(each));
    /* These maps are sorted arrays, in which each key that came out of order would move all the others. */
    if (field->kind != FIELD_MAP)
        vec_sort(&keys, compare_keys);
    VEC_EACH (key, &keys)
        TRY(read_item(member, field, json_object_get(json, key), &(Path){path, key, 0}, unknown));
    return NULL;
}

static Error *read_field(void *member, const Field *field, json_t *json, const Path *path, Strings *unknown)
{
    switch (field->kind) {
    case FIELD_BOOL:
        *(bool *)member = json_is_true(json);
        return expect(json_is_boolean(json), "true or false", json, path);
    case FIELD_INT:
        return read_int(json, path, member);
    case FIELD_FLOAT:
        *(double *)member = json_number_value(json);
        return expect(json_is_number(json), "a number", json, path);
    case FIELD_DURATION:
    case FIELD_ENUM:
    case FIELD_TIME:
    case FIELD_ID:
    case FIELD_STRING:
    case FIELD_BYTES:
        if (json_is_string(json))
            return at_path(read_text(member, field, json_string_value(json)), path);
        return field->kind == FIELD_DURATION ? read_int(json, path, member) : expect(false, "a string", json, path);
    case FIELD_VALUE:
        return at_path(value_from_json(json, member), path);
    case FIELD_RECORD:
        return read_record(field->type, json, path, unknown, member);
    case FIELD_COMPUTED:
        return NULL;
    default:
        return read_collection(member, field, json, path, unknown);
    }
}

static bool holds_something(json_t *json)
{
    for (void *each = json_object_iter(json); each; each = json_object_iter_next(json, each))
        if (holds_something(json_object_iter_value(each)))
            return true;
    return json_is_true(json) || json_number_value(json) != 0 || json_string_length(json) || json_array_size(json);
}

/* Go's clients write "" for a duration or a choice that is not set. */
static bool is_left_blank(const Field *field, json_t *json)
{
    return (field->kind == FIELD_ENUM || (field->kind == FIELD_DURATION && json_is_string(json))) &&
           !holds_something(json);
}

static Error *report_unknown(const Type *type, const Path *path, Strings *unknown)
{
    if (unknown && unknown->count == MOST_UNKNOWN_KEYS)
        return NULL;
    AUTO_BUF Buf where = {0};
    add_path(&where, path);
    if (unknown) {
        vec_push(unknown, buf_take(&where));
        return NULL;
    }
    Suggestion nearest = {.typed = path->key};
    TYPE_EACH_FIELD (field, type)
        suggestion_offer(&nearest, field->json);
    if (nearest.best)
        return error_new(ERROR_INVALID, "unknown key %s; did you mean \"%s\"?", buf_text(&where), nearest.best);
    return error_new(ERROR_INVALID, "unknown key %s", buf_text(&where));
}

const Field *type_find_json_field(const Type *type, const char *name)
{
    TYPE_EACH_FIELD (field, type)
        if (field->json && (field->json[0] | 0x20) == (name[0] | 0x20) && strcasecmp(field->json, name) == 0)
            return field;
    return NULL;
}

static Error *read_record(const Type *type, json_t *json, const Path *path, Strings *unknown, void **out)
{
    TRY(expect(json_is_object(json), "an object", json, path));
    AUTO_RECORD void *record = record_new_unset(type);
    for (void *each = json_object_iter(json); each; each = json_object_iter_next(json, each)) {
        Path inner = {path, json_object_iter_key(each), 0};
        json_t *value = json_object_iter_value(each);
        if (json_is_null(value))
            continue;
        const Field *field = type_find_json_field(type, inner.key);
        if (!field) {
            if (holds_something(value))
                TRY(report_unknown(type, &inner, unknown));
        } else if (!is_left_blank(field, value)) {
            field_clear(record, field);
            field_mark_unset(record, field, false);
            TRY(read_field(field_in(record, field), field, value, &inner, unknown));
        }
    }
    *out = TAKE(record);
    return NULL;
}

Error *record_from_json(const Type *type, const json_t *json, Strings *unknown, void *record)
{
    return read_record(type, (json_t *)json, NULL, unknown, record);
}

Error *record_parse_json(const Type *type, const char *text, size_t size, Strings *unknown, void *record)
{
    AUTO_JSON json_t *json = NULL;
    TRY(json_parse(text, size, &json));
    return record_from_json(type, json, unknown, record);
}
