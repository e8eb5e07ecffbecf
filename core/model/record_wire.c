/* Packs and unpacks records as MessagePack.
 *
 * A value tree is one flat array, in which a list or map is an extension that holds its length, followed by
 * its items. Nested arrays would meet msgpack-c's limit of 32 levels, and only when they are read back. */
#include "model/record_wire.h"

#include <endian.h>
#include <inttypes.h>
#include <msgpack.h>

enum {
    EXTENSION_LIST = 1,
    EXTENSION_MAP = 2
};

static int append(void *out, const char *data, size_t size)
{
    buf_add(out, data, size);
    return 0;
}

static void pack_text(msgpack_packer *packer, const char *text)
{
    text = text_or_empty(text);
    msgpack_pack_str_with_body(packer, text, strlen(text));
}

static size_t count_tokens(const Value *value)
{
    size_t count = 1;
    if (value && value->kind == VALUE_LIST) {
        VEC_EACH (item, &value->list)
            count += count_tokens(item);
    } else if (value && value->kind == VALUE_MAP) {
        VEC_EACH (member, &value->map)
            count += 1 + count_tokens(member.value);
    }
    return count;
}

static void pack_length(msgpack_packer *packer, int8_t extension, size_t length)
{
    uint32_t bytes = htobe32((uint32_t)length);
    msgpack_pack_ext_with_body(packer, &bytes, sizeof bytes, extension);
}

static void pack_tokens(msgpack_packer *packer, const Value *value)
{
    switch (value ? value->kind : VALUE_NULL) {
    case VALUE_NULL:
        msgpack_pack_nil(packer);
        break;
    case VALUE_BOOL:
        (value->boolean ? msgpack_pack_true : msgpack_pack_false)(packer);
        break;
    case VALUE_INT:
        msgpack_pack_int64(packer, value->integer);
        break;
    case VALUE_FLOAT:
        msgpack_pack_double(packer, value->real);
        break;
    case VALUE_STRING:
        pack_text(packer, value->string);
        break;
    case VALUE_LIST:
        pack_length(packer, EXTENSION_LIST, value->list.count);
        VEC_EACH (item, &value->list)
            pack_tokens(packer, item);
        break;
    case VALUE_MAP:
        pack_length(packer, EXTENSION_MAP, value->map.count);
        VEC_EACH (member, &value->map) {
            pack_text(packer, member.key);
            pack_tokens(packer, member.value);
        }
        break;
    }
}

static void pack_record(msgpack_packer *packer, const void *record);

static void pack_member(msgpack_packer *packer, const void *member, FieldKind kind)
{
    switch (kind) {
    case FIELD_BOOL:
        msgpack_pack_true(packer);
        break;
    case FIELD_ENUM:
        msgpack_pack_uint8(packer, *(const uint8_t *)member);
        break;
    case FIELD_INT:
    case FIELD_DURATION:
    case FIELD_TIME:
        msgpack_pack_int64(packer, *(const int64_t *)member);
        break;
    case FIELD_FLOAT:
        msgpack_pack_double(packer, *(const double *)member);
        break;
    case FIELD_ID:
        msgpack_pack_bin_with_body(packer, member, sizeof(Id));
        break;
    case FIELD_STRING:
        pack_text(packer, *(char *const *)member);
        break;
    case FIELD_BYTES:
        msgpack_pack_bin_with_body(packer, ((const Buf *)member)->data, ((const Buf *)member)->size);
        break;
    case FIELD_STRINGS:
        msgpack_pack_array(packer, ((const Strings *)member)->count);
        VEC_EACH (text, (const Strings *)member)
            pack_text(packer, text);
        break;
    case FIELD_INTS:
        msgpack_pack_array(packer, ((const Ints *)member)->count);
        VEC_EACH (number, (const Ints *)member)
            msgpack_pack_int64(packer, number);
        break;
    case FIELD_IDS:
        msgpack_pack_array(packer, ((const Ids *)member)->count);
        VEC_EACH (id, (const Ids *)member)
            msgpack_pack_bin_with_body(packer, &id, sizeof id);
        break;
    case FIELD_STRING_MAP:
        msgpack_pack_map(packer, ((const StringMap *)member)->count);
        VEC_EACH (pair, (const StringMap *)member) {
            pack_text(packer, pair.key);
            pack_text(packer, pair.value);
        }
        break;
    case FIELD_INT_MAP:
        msgpack_pack_map(packer, ((const IntMap *)member)->count);
        VEC_EACH (pair, (const IntMap *)member) {
            pack_text(packer, pair.key);
            msgpack_pack_int64(packer, pair.value);
        }
        break;
    case FIELD_VALUE:
        msgpack_pack_array(packer, count_tokens(*(Value *const *)member));
        pack_tokens(packer, *(Value *const *)member);
        break;
    case FIELD_RECORD:
        pack_record(packer, *(void *const *)member);
        break;
    case FIELD_LIST:
    case FIELD_MAP:
        msgpack_pack_array(packer, ((const Records *)member)->count);
        VEC_EACH (record, (const Records *)member)
            pack_record(packer, record);
        break;
    case FIELD_COMPUTED:
        abort();
    }
}

static void pack_record(msgpack_packer *packer, const void *record)
{
    size_t count = 0;
    TYPE_EACH_FIELD (field, record_type(record))
        count += field->wire && !field_is_empty(record, field);
    msgpack_pack_map(packer, count);
    TYPE_EACH_FIELD (field, record_type(record)) {
        if (field->wire && !field_is_empty(record, field)) {
            msgpack_pack_uint16(packer, field->wire);
            pack_member(packer, field_in(record, field), field->kind);
        }
    }
}

void record_pack(Buf *out, const void *record)
{
    pack_record(&(msgpack_packer){out, append}, record);
}

static bool read_int(const msgpack_object *object, int64_t *number)
{
    *number = object->via.i64;
    return object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER ||
           (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 <= INT64_MAX);
}

static bool read_text(const msgpack_object *object, char **text)
{
    if (object->type != MSGPACK_OBJECT_STR)
        return false;
    *text = xmemdup(object->via.str.ptr, object->via.str.size);
    return true;
}

static bool read_id(const msgpack_object *object, Id *id)
{
    if (object->type != MSGPACK_OBJECT_BIN || object->via.bin.size != sizeof *id)
        return false;
    memcpy(id, object->via.bin.ptr, sizeof *id);
    return true;
}

typedef struct {
    const msgpack_object *next, *end;
} Tokens;

static Value *read_value(Tokens *tokens, int depth);

static Value *read_container(Tokens *tokens, const msgpack_object_ext *header, int depth)
{
    uint32_t length;
    if (header->size != sizeof length || (header->type != EXTENSION_LIST && header->type != EXTENSION_MAP))
        return NULL;
    memcpy(&length, header->ptr, sizeof length);
    AUTO_VALUE Value *container = value_new(header->type == EXTENSION_MAP ? VALUE_MAP : VALUE_LIST);
    for (length = be32toh(length); length; length--) {
        AUTO_FREE char *key = NULL;
        if (container->kind == VALUE_MAP && (tokens->next == tokens->end || !read_text(tokens->next++, &key)))
            return NULL;
        Value *item = read_value(tokens, depth + 1);
        if (!item)
            return NULL;
        if (key)
            value_set(container, key, item);
        else
            value_append(container, item);
    }
    return TAKE(container);
}

/* NULL if the tokens are damaged. */
static Value *read_value(Tokens *tokens, int depth)
{
    /* Well above VALUE_MAX_DEPTH, so that whatever the edges let in can be read back inside a wrapper. */
    if (tokens->next == tokens->end || depth > 8 * VALUE_MAX_DEPTH)
        return NULL;
    const msgpack_object *token = tokens->next++;
    int64_t number;
    AUTO_FREE char *text = NULL;
    switch (token->type) {
    case MSGPACK_OBJECT_NIL:
        return value_new(VALUE_NULL);
    case MSGPACK_OBJECT_BOOLEAN:
        return value_bool(token->via.boolean);
    case MSGPACK_OBJECT_FLOAT64:
        return value_float(token->via.f64);
    case MSGPACK_OBJECT_EXT:
        return read_container(tokens, &token->via.ext, depth);
    default:
        return read_text(token, &text) ? value_string(text) : read_int(token, &number) ? value_int(number) : NULL;
    }
}

static bool read_pairs(const msgpack_object_map *pairs, void *member, FieldKind kind)
{
    for (const msgpack_object_kv *pair = pairs->ptr; pair < pairs->ptr + pairs->size; pair++) {
        AUTO_FREE char *key = NULL;
        AUTO_FREE char *text = NULL;
        int64_t number = 0;
        if (!read_text(&pair->key, &key) ||
            !(kind == FIELD_INT_MAP ? read_int(&pair->val, &number) : read_text(&pair->val, &text)))
            return false;
        if (kind == FIELD_INT_MAP)
            int_map_add(member, key, number);
        else
            string_map_set(member, key, text);
    }
    return true;
}

static bool read_array(const msgpack_object_array *array, void *member, FieldKind kind)
{
    Tokens tokens = {array->ptr, array->ptr + array->size};
    if (kind == FIELD_VALUE) {
        *(Value **)member = read_value(&tokens, 1);
        return *(Value **)member && tokens.next == tokens.end;
    }
    for (; tokens.next < tokens.end; tokens.next++) {
        char *text;
        int64_t number;
        Id id;
        if (kind == FIELD_STRINGS && read_text(tokens.next, &text))
            vec_push((Strings *)member, text);
        else if (kind == FIELD_INTS && read_int(tokens.next, &number))
            vec_push((Ints *)member, number);
        else if (kind == FIELD_IDS && read_id(tokens.next, &id))
            vec_push((Ids *)member, id);
        else
            return false;
    }
    return true;
}

static bool read_enum(const msgpack_object *object, uint8_t *value, const char *const *names)
{
    int64_t number;
    if (!read_int(object, &number))
        return false;
    for (*value = 0; names[*value]; ++*value)
        if (*value == number)
            return true;
    return false;
}

/* Any field but those that hold records. */
static bool read_member(const msgpack_object *object, void *member, const Field *field)
{
    switch (field->kind) {
    case FIELD_BOOL:
        *(bool *)member = object->type == MSGPACK_OBJECT_BOOLEAN && object->via.boolean;
        return object->type == MSGPACK_OBJECT_BOOLEAN;
    case FIELD_ENUM:
        return read_enum(object, member, field->names);
    case FIELD_INT:
    case FIELD_DURATION:
    case FIELD_TIME:
        return read_int(object, member);
    case FIELD_FLOAT:
        *(double *)member = object->via.f64;
        return object->type == MSGPACK_OBJECT_FLOAT64;
    case FIELD_ID:
        return read_id(object, member);
    case FIELD_STRING:
        return read_text(object, member);
    case FIELD_BYTES:
        if (object->type == MSGPACK_OBJECT_BIN)
            *(Buf *)member = (Buf){xmemdup(object->via.bin.ptr, object->via.bin.size), object->via.bin.size,
                                   object->via.bin.size + (size_t)1};
        return object->type == MSGPACK_OBJECT_BIN;
    case FIELD_STRING_MAP:
    case FIELD_INT_MAP:
        return object->type == MSGPACK_OBJECT_MAP && read_pairs(&object->via.map, member, field->kind);
    default:
        return object->type == MSGPACK_OBJECT_ARRAY && read_array(&object->via.array, member, field->kind);
    }
}

static Error *damaged(const Type *type, const Field *field)
{
    return error_new(ERROR_INVALID, "field %d of a %s is missing or damaged", field->wire, type->name);
}

static Error *read_record(const Type *type, const msgpack_object *object, WireUse use, void **out);

static Error *read_field(void *record, const Field *field, const msgpack_object *object, WireUse use)
{
    void *member = field_in(record, field);
    if (field->kind == FIELD_RECORD)
        return read_record(field->type, object, use, member);
    if (field->kind != FIELD_LIST && field->kind != FIELD_MAP)
        return read_member(object, member, field) ? NULL : damaged(record_type(record), field);
    if (object->type != MSGPACK_OBJECT_ARRAY)
        return damaged(record_type(record), field);
    Records *records = member;
    vec_reserve(records, object->via.array.size);
    for (; records->count < object->via.array.size; records->count++)
        TRY(read_record(field->type, &object->via.array.ptr[records->count], use, &records->items[records->count]));
    return NULL;
}

/* Fields mostly come in their table's order, so the search starts after the one before. */
static const Field *find_field(const Type *type, int64_t number, size_t *position)
{
    for (size_t tried = 0; number && tried < type->field_count; tried++) {
        if (*position == type->field_count)
            *position = 0;
        const Field *field = &type->fields[(*position)++];
        if (field->wire == number)
            return field;
    }
    return NULL;
}

static Error *read_record(const Type *type, const msgpack_object *object, WireUse use, void **out)
{
    if (object->type != MSGPACK_OBJECT_MAP)
        return error_new(ERROR_INVALID, "a %s is not a map", type->name);
    AUTO_RECORD void *record = record_new(type);
    size_t position = 0;
    for (uint32_t at = 0; at < object->via.map.size; at++) {
        const msgpack_object_kv *pair = &object->via.map.ptr[at];
        int64_t number;
        if (!read_int(&pair->key, &number))
            return error_new(ERROR_INVALID, "a key of a %s is not a number", type->name);
        const Field *field = find_field(type, number, &position);
        if (field) {
            field_clear(record, field);
            TRY(read_field(record, field, &pair->val, use));
        } else if (use == WIRE_STORED) {
            return error_new(ERROR_UNSUPPORTED,
                             "a %s has field %" PRId64 ", which orch " ORCH_VERSION
                             " does not know; a newer release wrote it",
                             type->name, number);
        }
    }
    TYPE_EACH_FIELD (field, type)
        if (field->flags & FIELD_REQUIRED && field_is_empty(record, field))
            return damaged(type, field);
    *out = TAKE(record);
    return NULL;
}

/* msgpack-c allocates for all the items that a container claims, before it has seen one. This walks one object without
 * allocating, and tells whether the claims are true. */
static bool is_whole(const uint8_t *at, const uint8_t *end)
{
    /* For the codes from 0xc0: the bytes of its length, the bytes that always follow, and the items for each unit of
     * that length (0 if the length counts bytes). */
    static const struct {
        uint8_t length_bytes, fixed_bytes, items;
    } codes[] = {
        {0, 0, 0},  {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, {1, 0, 0}, {2, 0, 0}, {4, 0, 0}, {1, 1, 0},
        {2, 1, 0},  {4, 1, 0}, {0, 4, 0}, {0, 8, 0}, {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},
        {0, 1, 0},  {0, 2, 0}, {0, 4, 0}, {0, 8, 0}, {0, 2, 0}, {0, 3, 0}, {0, 5, 0}, {0, 9, 0},
        {0, 17, 0}, {1, 0, 0}, {2, 0, 0}, {4, 0, 0}, {2, 0, 1}, {4, 0, 1}, {2, 0, 2}, {4, 0, 2},
    };
    for (uint64_t pending = 1; pending > 0; pending--) {
        if (pending > (uint64_t)(end - at))
            return false;
        uint8_t code = *at++;
        uint64_t length = 0, skipped = 0, items = 0;
        if (code >= 0x80 && code < 0xc0) {
            length = code & (code < 0xa0 ? 0x0fU : 0x1fU);
            items = code < 0x90 ? 2 : code < 0xa0;
        } else if (code >= 0xc0 && code < 0xe0) {
            for (int i = 0; i < codes[code - 0xc0].length_bytes && at < end; i++)
                length = length << 8 | *at++;
            skipped = codes[code - 0xc0].fixed_bytes;
            items = codes[code - 0xc0].items;
        }
        skipped += items ? 0 : length;
        if (skipped > (uint64_t)(end - at))
            return false;
        at += skipped;
        pending += items * length;
    }
    return true;
}

Error *record_unpack_next(const Type *type, const void *data, size_t size, size_t *offset, WireUse use, void *record)
{
    CLEANUP(msgpack_unpacked_destroy) msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    const uint8_t *bytes = data;
    if (*offset >= size || (use == WIRE_MESSAGE && !is_whole(bytes + *offset, bytes + size)) ||
        msgpack_unpack_next(&unpacked, data, size, offset) != MSGPACK_UNPACK_SUCCESS)
        return error_new(ERROR_INVALID, "a %s is cut short or is not MessagePack", type->name);
    return read_record(type, &unpacked.data, use, record);
}

Error *record_unpack(const Type *type, const void *data, size_t size, WireUse use, void *record)
{
    size_t offset = 0;
    AUTO_RECORD void *read = NULL;
    TRY(record_unpack_next(type, data, size, &offset, use, &read));
    if (offset != size)
        return error_new(ERROR_INVALID, "%zu stray bytes follow a %s", size - offset, type->name);
    *(void **)record = TAKE(read);
    return NULL;
}
