/* The life of records: making, copying, comparing, defaulting and freeing them by their field tables. */
#include "model/record/record.h"

#include <stdatomic.h>

static size_t field_size(const Field *field)
{
    switch ((FieldKind)field->kind) {
    case FIELD_BOOL:
    case FIELD_ENUM:
        return 1;
    case FIELD_INT:
    case FIELD_DURATION:
    case FIELD_TIME:
    case FIELD_FLOAT:
        return sizeof(int64_t);
    case FIELD_ID:
        return sizeof(Id);
    case FIELD_STRING:
    case FIELD_VALUE:
    case FIELD_RECORD:
    case FIELD_STRING_ARRAY:
    case FIELD_TREE:
    case FIELD_STRUCT:
    case FIELD_STRUCT_ARRAY:
        return sizeof(void *);
    case FIELD_INT32:
    case FIELD_FD:
        return sizeof(int32_t);
    case FIELD_CHARS:
        return field->length;
    case FIELD_COMPUTED:
        return 0;
    default:
        return sizeof(Records);
    }
}

/* Whether the member is a plain value. Every other member starts with a pointer to what it owns. */
static bool is_plain(const Field *field)
{
    return field->kind <= FIELD_ID || (field->kind >= FIELD_COMPUTED && field->kind <= FIELD_CHARS);
}

/* A bit for each field that is not plain. The highest says that they are known. */
static uint64_t owning_fields(const Type *type)
{
    const uint64_t known = UINT64_C(1) << 63;
    uint64_t fields = atomic_load_explicit(type->owning_fields, memory_order_relaxed);
    if (!fields) {
        assert(type->field_count < 64);
        for (size_t at = 0; at < type->field_count; at++)
            fields |= (uint64_t)!is_plain(&type->fields[at]) << at;
        atomic_store_explicit(type->owning_fields, fields | known, memory_order_relaxed);
    }
    return fields & ~known;
}

enum {
    SIZE_STEP = 8,
    SPARE_SIZES = 32,
    SPARES_OF_A_SIZE = 2048,
};

typedef struct Spare {
    struct Spare *next;
} Spare;

static _Thread_local struct {
    size_t limit;
    Spare *first[SPARE_SIZES];
    size_t count[SPARE_SIZES];
} spares;

void records_keep_spares(void)
{
#ifndef __SANITIZE_ADDRESS__
    spares.limit = SPARES_OF_A_SIZE;
#endif
}

static void *take_memory(const Type *type)
{
    size_t step = (type->size + SIZE_STEP - 1) / SIZE_STEP;
    Spare *spare = step < SPARE_SIZES ? spares.first[step] : NULL;
    if (!spare)
        return xmalloc(step * SIZE_STEP);
    spares.first[step] = spare->next;
    spares.count[step]--;
    __builtin_prefetch(spare->next, 1);
    return spare;
}

static void give_memory(Record *record)
{
    size_t step = (record->type->size + SIZE_STEP - 1) / SIZE_STEP;
    if (step >= SPARE_SIZES || spares.count[step] >= spares.limit) {
        free(record);
        return;
    }
    Spare *spare = (Spare *)record;
    spare->next = spares.first[step];
    spares.first[step] = spare;
    spares.count[step]++;
}

void *record_new(const Type *type)
{
    Record *record = memset(take_memory(type), 0, type->size);
    record->type = type;
    record->references = 1;
    return record;
}

void *record_new_unset(const Type *type)
{
    Record *record = record_new(type);
    record->unset = UINT32_MAX;
    return record;
}

void *record_ref(const void *record)
{
    Record *header = (Record *)record;
    if (header) {
        assert(header->references);
        header->references++;
    }
    return header;
}

void record_unref(const void *record)
{
    Record *header = (Record *)record;
    if (!header)
        return;
    assert(header->references);
    if (--header->references)
        return;
    for (uint64_t left = owning_fields(header->type); left; left &= left - 1) {
        const Field *field = &header->type->fields[__builtin_ctzll(left)];
        if (*(void **)field_in(header, field))
            field_clear(header, field);
    }
    give_memory(header);
}

void record_replace(void *slot, const void *record)
{
    void *old = *(void **)slot;
    *(const void **)slot = record;
    record_unref(old);
}

void field_clear(void *record, const Field *field)
{
    void *member = field_in(record, field);
    switch (field->kind) {
    case FIELD_STRINGS:
        strings_free(member);
        break;
    case FIELD_STRING_MAP:
        string_map_free(member);
        break;
    case FIELD_INT_MAP:
        int_map_free(member);
        break;
    case FIELD_VALUE:
        value_free(*(Value **)member);
        break;
    case FIELD_RECORD:
        record_unref(*(void **)member);
        break;
    case FIELD_LIST:
    case FIELD_MAP:
        records_free(member);
        break;
    case FIELD_STRUCT:
        struct_free(field->type, *(void **)member);
        break;
    case FIELD_STRING_ARRAY:
    case FIELD_STRUCT_ARRAY:
        for (void **item = *(void ***)member; item && *item; item++)
            struct_free(field->kind == FIELD_STRUCT_ARRAY ? field->type : NULL, *item);
        free(*(void **)member);
        break;
    default:
        if (!is_plain(field))
            free(*(void **)member);
    }
    memset(member, 0, field_size(field));
}

void *struct_new(const Type *type)
{
    void *plain = type ? xcalloc(1, type->size) : NULL;
    if (plain && type->starts_with_size)
        *(size_t *)plain = type->size;
    return plain;
}

void struct_clear(const Type *type, void *plain)
{
    if (type && plain)
        TYPE_EACH_FIELD (field, type)
            field_clear(plain, field);
}

void struct_free(const Type *type, void *plain)
{
    struct_clear(type, plain);
    free(plain);
}

#define vec_detach(vec)                                                                                                \
    ((vec)->items = xmemdup((vec)->items, (vec)->count * vec_item_size(vec)), (vec)->capacity = (vec)->count)

/* Turns a member that was copied as bits into one that owns what it points to. */
static void detach(void *member, const Field *field, void *(*inner)(const void *record))
{
    if (is_plain(field) || !*(void **)member)
        return;
    Buf *bytes = member;
    Strings *strings = member;
    StringMap *string_map = member;
    IntMap *int_map = member;
    Records *records = member;
    switch (field->kind) {
    case FIELD_STRING:
        *(char **)member = xstrdup(*(char **)member);
        break;
    case FIELD_BYTES:
        *bytes = (Buf){xmemdup(bytes->data, bytes->size), bytes->size, bytes->size + 1};
        break;
    case FIELD_STRINGS:
        vec_detach(strings);
        for (size_t at = 0; at < strings->count; at++)
            strings->items[at] = xstrdup(strings->items[at]);
        break;
    case FIELD_INTS:
        vec_detach((Ints *)member);
        break;
    case FIELD_IDS:
        vec_detach((Ids *)member);
        break;
    case FIELD_STRING_MAP:
        vec_detach(string_map);
        VEC_EACH_POINTER (pair, string_map)
            *pair = (StringPair){xstrdup(pair->key), xstrdup(pair->value)};
        break;
    case FIELD_INT_MAP:
        vec_detach(int_map);
        for (size_t at = 0; at < int_map->count; at++)
            int_map->items[at].key = xstrdup(int_map->items[at].key);
        break;
    case FIELD_VALUE:
        *(Value **)member = value_copy(*(Value **)member);
        break;
    case FIELD_RECORD:
        *(void **)member = inner(*(void **)member);
        break;
    default:
        vec_detach(records);
        for (size_t at = 0; at < records->count; at++)
            records->items[at] = inner(records->items[at]);
    }
}

static void *duplicate(const Record *record, void *(*inner)(const void *record))
{
    if (!record)
        return NULL;
    Record *copy = memcpy(take_memory(record->type), record, record->type->size);
    copy->references = 1;
    for (uint64_t left = owning_fields(record->type); left; left &= left - 1) {
        const Field *field = &record->type->fields[__builtin_ctzll(left)];
        detach(field_in(copy, field), field, inner);
    }
    return copy;
}

void *record_clone(const void *record)
{
    return duplicate(record, record_ref);
}

void *record_copy(const void *record)
{
    return duplicate(record, record_copy);
}

static bool same_record(const void *a, const void *b, unsigned skipped_flags);

static bool same_item(const void *a, const void *b, size_t at, FieldKind kind, unsigned skipped_flags)
{
    switch (kind) {
    case FIELD_STRINGS:
        return text_equal(((const Strings *)a)->items[at], ((const Strings *)b)->items[at]);
    case FIELD_INTS:
        return ((const Ints *)a)->items[at] == ((const Ints *)b)->items[at];
    case FIELD_IDS:
        return id_equal(((const Ids *)a)->items[at], ((const Ids *)b)->items[at]);
    case FIELD_INT_MAP: {
        IntPair left = ((const IntMap *)a)->items[at], right = ((const IntMap *)b)->items[at];
        return left.value == right.value && text_equal(left.key, right.key);
    }
    default:
        return same_record(((const Records *)a)->items[at], ((const Records *)b)->items[at], skipped_flags);
    }
}

static bool same_items(const void *a, const void *b, FieldKind kind, unsigned skipped_flags)
{
    size_t count = ((const Records *)a)->count;
    bool same = count == ((const Records *)b)->count;
    for (size_t at = 0; same && at < count; at++)
        same = same_item(a, b, at, kind, skipped_flags);
    return same;
}

static bool same_member(const void *a, const void *b, const Field *field, unsigned skipped_flags)
{
    if (is_plain(field))
        return memcmp(a, b, field_size(field)) == 0;
    switch (field->kind) {
    case FIELD_STRING:
        return text_equal(*(char *const *)a, *(char *const *)b);
    case FIELD_BYTES:
        return ((const Buf *)a)->size == ((const Buf *)b)->size &&
               memcmp(buf_text(a), buf_text(b), ((const Buf *)a)->size) == 0;
    case FIELD_STRING_MAP:
        return string_map_equal(a, b);
    case FIELD_VALUE:
        return value_equal(*(Value *const *)a, *(Value *const *)b);
    case FIELD_RECORD:
        return same_record(*(void *const *)a, *(void *const *)b, skipped_flags);
    default:
        return same_items(a, b, field->kind, skipped_flags);
    }
}

static bool same_record(const void *a, const void *b, unsigned skipped_flags)
{
    if (a == b || !a || !b)
        return a == b;
    assert(record_type(a) == record_type(b));
    TYPE_EACH_FIELD (field, record_type(a))
        if (!(field->flags & skipped_flags) &&
            !same_member(field_in(a, field), field_in(b, field), field, skipped_flags))
            return false;
    return true;
}

bool field_equal(const void *a, const void *b, const Field *field)
{
    return same_member(field_in(a, field), field_in(b, field), field, 0);
}

bool record_equal(const void *a, const void *b)
{
    return same_record(a, b, 0);
}

bool record_same_spec(const void *a, const void *b)
{
    return same_record(a, b, FIELD_FROM_SERVER);
}

bool records_equal(const void *a, const void *b)
{
    return same_items(a, b, FIELD_LIST, 0);
}

void records_free(void *list)
{
    Records *records = list;
    VEC_EACH (record, records)
        record_unref(record);
    vec_free(records);
}

void *records_add_new(void *list, const Type *type)
{
    void *record = record_new(type);
    vec_push((Records *)list, record);
    return record;
}

void *records_find(const void *list, const char *key)
{
    VEC_EACH (record, (const Records *)list) {
        const Field *first = record_type(record)->fields;
        assert(first->kind == FIELD_STRING);
        if (text_equal(*(char **)field_in(record, first), key))
            return record;
    }
    return NULL;
}

const char *record_label(const void *record)
{
    TYPE_EACH_FIELD (field, record_type(record))
        if (field->flags & (FIELD_LABEL | FIELD_NAMING))
            return text_or_empty(*(char **)field_in(record, field));
    return NULL;
}

Error *field_parse_enum(const Field *field, const char *name, uint8_t *value)
{
    AUTO_BUF Buf known = {0};
    for (uint8_t each = 0; field->names[each]; each++) {
        if (text_equal(field->names[each], name)) {
            *value = each;
            return NULL;
        }
        if (*field->names[each])
            buf_printf(&known, "%s\"%s\"", known.size ? ", " : "", field->names[each]);
    }
    return error_new(ERROR_INVALID, "\"%s\" is not one of %s", name, buf_text(&known));
}

static uint32_t unset_bit(const void *record, const Field *field)
{
    if (!(field->flags & FIELD_OPTIONAL))
        return 0;
    uint32_t bit = 1;
    for (const Field *earlier = record_type(record)->fields; earlier < field; earlier++)
        bit <<= earlier->flags & FIELD_OPTIONAL ? 1 : 0;
    assert(bit);
    return bit;
}

bool field_is_unset(const void *record, const Field *field)
{
    if (field->kind == FIELD_STRING)
        return field_is_empty(record, field);
    if (!is_plain(field) && !(field->flags & FIELD_OPTIONAL))
        return !*(void **)field_in(record, field);
    uint32_t unset = ((const Record *)record)->unset;
    return unset && unset & unset_bit(record, field);
}

void field_mark_unset(void *record, const Field *field, bool unset)
{
    Record *header = record;
    uint32_t bit = unset_bit(record, field);
    header->unset = unset ? header->unset | bit : header->unset & ~bit;
}

const Field *record_field_at(const void *record, const void *member)
{
    TYPE_EACH_FIELD (field, record_type(record))
        if (field_in(record, field) == member)
            return field;
    abort();
}

void record_inherit(void *record, const void *parent)
{
    if (!parent)
        return;
    assert(record_type(record) == record_type(parent));
    TYPE_EACH_FIELD (field, record_type(record)) {
        if (field_is_unset(record, field) && !field_is_unset(parent, field)) {
            field_clear(record, field);
            detach(memcpy(field_in(record, field), field_in(parent, field), field_size(field)), field, record_copy);
            field_mark_unset(record, field, false);
        }
    }
}

void record_fill_defaults(void *record)
{
    if (!record)
        return;
    TYPE_EACH_FIELD (field, record_type(record)) {
        void *member = field_in(record, field);
        if (field->kind == FIELD_RECORD) {
            record_fill_defaults(*(void **)member);
        } else if (field->kind == FIELD_LIST || field->kind == FIELD_MAP) {
            VEC_EACH (item, (Records *)member)
                record_fill_defaults(item);
        } else if (!field_is_unset(record, field)) {
            continue;
        } else if (field->kind == FIELD_STRING) {
            text_set(member, field->default_text);
        } else if (field->kind == FIELD_BOOL || field->kind == FIELD_ENUM) {
            *(uint8_t *)member = (uint8_t)field->default_number;
        } else if (field->kind == FIELD_INT || field->kind == FIELD_DURATION) {
            *(int64_t *)member = field->default_number;
        }
    }
    ((Record *)record)->unset = 0;
}

static IntPair *int_map_find(const IntMap *map, const char *key, size_t *at)
{
    return sorted_keys_find(map->items, map->count, sizeof(IntPair), key, at) ? map->items + *at : NULL;
}

int64_t int_map_get(const IntMap *map, const char *key)
{
    size_t at;
    const IntPair *pair = int_map_find(map, key, &at);
    return pair ? pair->value : 0;
}

void int_map_add(IntMap *map, const char *key, int64_t amount)
{
    size_t at;
    IntPair *pair = int_map_find(map, key, &at);
    if (pair)
        pair->value = saturating_add(pair->value, amount);
    else
        vec_insert(map, at, (IntPair){xstrdup(key), amount});
}

void int_map_free(IntMap *map)
{
    VEC_EACH (pair, map)
        free(pair.key);
    vec_free(map);
}
