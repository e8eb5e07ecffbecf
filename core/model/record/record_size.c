/* Measures a record by its field table. */
#include "model/record/record_size.h"

static void add_entry(RecordSize *size, const char *key, const char *text)
{
    size->entries++;
    size->bytes += strlen(text_or_empty(key)) + strlen(text_or_empty(text));
}

static void measure_value(const Value *value, const char *key, RecordSize *size)
{
    ValueKind kind = value_kind(value);
    add_entry(size, key, kind == VALUE_STRING ? value->string : NULL);
    for (size_t at = 0; kind == VALUE_LIST && at < value->list.count; at++)
        measure_value(value->list.items[at], NULL, size);
    for (size_t at = 0; kind == VALUE_MAP && at < value->map.count; at++)
        measure_value(value->map.items[at].value, value->map.items[at].key, size);
}

static void measure_member(const void *member, FieldKind kind, RecordSize limit, RecordSize *size)
{
    switch (kind) {
    case FIELD_STRING:
        size->bytes += strlen(text_or_empty(*(char *const *)member));
        break;
    case FIELD_BYTES:
        size->bytes += ((const Buf *)member)->size;
        break;
    case FIELD_STRINGS:
        VEC_EACH (text, (const Strings *)member)
            add_entry(size, NULL, text);
        break;
    case FIELD_STRING_MAP:
        VEC_EACH (pair, (const StringMap *)member)
            add_entry(size, pair.key, pair.value);
        break;
    case FIELD_INTS:
    case FIELD_IDS:
    case FIELD_INT_MAP:
        size->entries += ((const Records *)member)->count;
        break;
    case FIELD_VALUE:
        if (*(Value *const *)member)
            measure_value(*(Value *const *)member, NULL, size);
        break;
    case FIELD_RECORD:
        record_measure(*(void *const *)member, limit, size);
        break;
    case FIELD_LIST:
    case FIELD_MAP:
        VEC_EACH (record, (const Records *)member)
            record_measure(record, limit, size);
        break;
    default:
        break;
    }
}

void record_measure(const void *record, RecordSize limit, RecordSize *size)
{
    if (!record || record_size_exceeds(*size, limit))
        return;
    size->records++;
    TYPE_EACH_FIELD (field, record_type(record))
        if (field->kind >= FIELD_STRING && field->kind != FIELD_COMPUTED)
            measure_member(field_in(record, field), field->kind, limit, size);
}
