/* Writes records as JSON. */
#include "model/record/record_json.h"

static void write_item(JsonWriter *json, const void *member, FieldKind kind, size_t at)
{
    switch (kind) {
    case FIELD_STRINGS:
        json_write_string(json, ((const Strings *)member)->items[at]);
        break;
    case FIELD_INTS:
        json_write_int(json, ((const Ints *)member)->items[at]);
        break;
    case FIELD_IDS:
        json_write_string(json, ID_TEXT(((const Ids *)member)->items[at]));
        break;
    case FIELD_STRING_MAP:
        json_put_string(json, ((const StringMap *)member)->items[at].key, ((const StringMap *)member)->items[at].value);
        break;
    case FIELD_INT_MAP:
        json_put_int(json, ((const IntMap *)member)->items[at].key, ((const IntMap *)member)->items[at].value);
        break;
    default: {
        const void *record = ((const Records *)member)->items[at];
        if (kind == FIELD_MAP)
            json_write_key(json, *(char **)field_in(record, record_type(record)->fields));
        record_write_json(json, record);
    }
    }
}

static void write_collection(JsonWriter *json, const void *member, const Field *field)
{
    FieldKind kind = field->kind;
    size_t count = ((const Records *)member)->count;
    if (!count && !(field->flags & FIELD_NEVER_NULL)) {
        json_write_null(json);
        return;
    }
    bool keyed = kind == FIELD_STRING_MAP || kind == FIELD_INT_MAP || kind == FIELD_MAP;
    (keyed ? json_begin_object : json_begin_array)(json);
    for (size_t at = 0; at < count; at++)
        write_item(json, member, kind, at);
    (keyed ? json_end_object : json_end_array)(json);
}

void field_write_json(JsonWriter *json, const void *record, const Field *field)
{
    const void *member = field_in(record, field);
    bool absent = field->kind == FIELD_BYTES ? field_is_empty(record, field)
                                             : field->flags & FIELD_OPTIONAL && field_is_unset(record, field);
    /* Until its defaults are filled in, a record tells a string that was not given from an empty one. */
    absent |= field->kind == FIELD_STRING && !*(char *const *)member && ((const Record *)record)->unset;
    if (absent) {
        json_write_null(json);
        return;
    }
    switch (field->kind) {
    case FIELD_BOOL:
        json_write_bool(json, *(const bool *)member);
        break;
    case FIELD_ENUM:
        json_write_string(json, field->names[*(const uint8_t *)member]);
        break;
    case FIELD_INT:
    case FIELD_DURATION:
        json_write_int(json, *(const int64_t *)member);
        break;
    case FIELD_TIME:
        json_write_string(json, time_format(*(const int64_t *)member).text);
        break;
    case FIELD_FLOAT:
        json_write_float(json, *(const double *)member);
        break;
    case FIELD_ID:
        json_write_string(json, ID_TEXT(*(const Id *)member));
        break;
    case FIELD_STRING:
        json_write_string(json, *(char *const *)member);
        break;
    case FIELD_BYTES:
        json_write_base64(json, ((const Buf *)member)->data, ((const Buf *)member)->size);
        break;
    case FIELD_VALUE:
        value_write_json(json, *(Value *const *)member);
        break;
    case FIELD_RECORD:
        record_write_json(json, *(void *const *)member);
        break;
    case FIELD_COMPUTED:
        field->write(json, record);
        break;
    default:
        write_collection(json, member, field);
    }
}

void record_write_members(JsonWriter *json, const Type *view, const void *record)
{
    TYPE_EACH_FIELD (field, view) {
        bool omitted = field->flags & FIELD_OMIT_EMPTY && field_is_empty(record, field);
        if (field->json && !omitted && (field->kind != FIELD_COMPUTED || field->write)) {
            json_write_key(json, field->json);
            field_write_json(json, record, field);
        }
    }
}

void record_write_json_as(JsonWriter *json, const Type *view, const void *record)
{
    json_begin_object(json);
    record_write_members(json, view, record);
    json_end_object(json);
}

void record_write_json(JsonWriter *json, const void *record)
{
    if (record)
        record_write_json_as(json, record_type(record), record);
    else
        json_write_null(json);
}

char *record_to_json(const void *record, bool pretty)
{
    Buf out = {0};
    record_write_json(&(JsonWriter){.out = &out, .pretty = pretty}, record);
    return buf_take(&out);
}
