/* Packs and unpacks records as MessagePack.
 *
 * A value tree is one flat array, in which a list or map is an extension that holds its length, followed by
 * its items, so that no reader's limit on nesting is met. */
#include "model/record/record_wire.h"

#include <inttypes.h>

#include "model/record/wire_tokens.h"

enum {
    EXTENSION_LIST = 1,
    EXTENSION_MAP = 2
};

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

static void pack_length(Buf *out, uint8_t extension, size_t length)
{
    put_code(out, CODE_EXTENSION_4, (uint64_t)extension << 32 | (uint32_t)length, 5);
}

static void pack_tokens(Buf *out, const Value *value)
{
    switch (value ? value->kind : VALUE_NULL) {
    case VALUE_NULL:
        put_code(out, CODE_NIL, 0, 0);
        break;
    case VALUE_BOOL:
        put_code(out, value->boolean ? CODE_TRUE : CODE_FALSE, 0, 0);
        break;
    case VALUE_INT:
        put_int(out, value->integer);
        break;
    case VALUE_FLOAT:
        put_float(out, value->real);
        break;
    case VALUE_STRING:
        put_text(out, value->string);
        break;
    case VALUE_LIST:
        pack_length(out, EXTENSION_LIST, value->list.count);
        VEC_EACH (item, &value->list)
            pack_tokens(out, item);
        break;
    case VALUE_MAP:
        pack_length(out, EXTENSION_MAP, value->map.count);
        VEC_EACH (member, &value->map) {
            put_text(out, member.key);
            pack_tokens(out, member.value);
        }
        break;
    }
}

typedef struct {
    int64_t version;
    Sharing *sharing; /* may be NULL */
} Packing;

static void pack_record(Buf *out, const void *record, const Packing *packing);

static void pack_part(Buf *out, const void *owner, const Field *field, const void *part, const Packing *packing)
{
    Sharing *sharing = packing->sharing;
    bool may_share = sharing && sharing->may_share(record_type(owner), field);
    intptr_t number = may_share ? (intptr_t)hash_get(&sharing->packed, &part, sizeof part) : 0;
    if (number) {
        put_int(out, number);
        return;
    }
    pack_record(out, part, packing);
    if (may_share) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        hash_put(&sharing->packed, &part, sizeof part, (void *)(sharing->packed.count + 1));
}

static void pack_field(Buf *out, const void *owner, const Field *field, const Packing *packing)
{
    const void *member = field_in(owner, field);
    switch (field->kind) {
    case FIELD_BOOL:
        put_code(out, CODE_TRUE, 0, 0);
        break;
    case FIELD_ENUM:
        put_int(out, *(const uint8_t *)member);
        break;
    case FIELD_INT:
    case FIELD_DURATION:
    case FIELD_TIME:
        put_int(out, *(const int64_t *)member);
        break;
    case FIELD_FLOAT:
        put_float(out, *(const double *)member);
        break;
    case FIELD_ID:
        put_bytes(out, member, sizeof(Id));
        break;
    case FIELD_STRING:
        put_text(out, *(char *const *)member);
        break;
    case FIELD_BYTES:
        put_bytes(out, ((const Buf *)member)->data, ((const Buf *)member)->size);
        break;
    case FIELD_STRINGS:
        put_container(out, false, ((const Strings *)member)->count);
        VEC_EACH (text, (const Strings *)member)
            put_text(out, text);
        break;
    case FIELD_INTS:
        put_container(out, false, ((const Ints *)member)->count);
        VEC_EACH (number, (const Ints *)member)
            put_int(out, number);
        break;
    case FIELD_IDS:
        put_container(out, false, ((const Ids *)member)->count);
        VEC_EACH (id, (const Ids *)member)
            put_bytes(out, &id, sizeof id);
        break;
    case FIELD_STRING_MAP:
        put_container(out, true, ((const StringMap *)member)->count);
        VEC_EACH (pair, (const StringMap *)member) {
            put_text(out, pair.key);
            put_text(out, pair.value);
        }
        break;
    case FIELD_INT_MAP:
        put_container(out, true, ((const IntMap *)member)->count);
        VEC_EACH (pair, (const IntMap *)member) {
            put_text(out, pair.key);
            put_int(out, pair.value);
        }
        break;
    case FIELD_VALUE:
        put_container(out, false, count_tokens(*(Value *const *)member));
        pack_tokens(out, *(Value *const *)member);
        break;
    case FIELD_RECORD:
        pack_part(out, owner, field, *(void *const *)member, packing);
        break;
    case FIELD_LIST:
    case FIELD_MAP:
        put_container(out, false, ((const Records *)member)->count);
        VEC_EACH (record, (const Records *)member)
            pack_part(out, owner, field, record, packing);
        break;
    default:
        abort();
    }
}

static void pack_record(Buf *out, const void *record, const Packing *packing)
{
    const Type *type = record_type(record);
    uint64_t present = 0;
    assert(type->field_count <= 64);
    for (size_t at = 0; at < type->field_count; at++) {
        const Field *field = &type->fields[at];
        present |= (uint64_t)(field->wire && !field_is_empty(record, field) && field->since <= packing->version) << at;
    }
    put_container(out, true, (size_t)__builtin_popcountll(present));
    for (; present; present &= present - 1) {
        const Field *field = &type->fields[__builtin_ctzll(present)];
        put_int(out, field->wire);
        pack_field(out, record, field, packing);
    }
}

void record_pack_shared(Buf *out, const void *record, int64_t version, Sharing *sharing)
{
    pack_record(out, record, &(Packing){version, sharing});
    buf_resize(out, out->size);
}

void record_pack_for(Buf *out, const void *record, int64_t version)
{
    record_pack_shared(out, record, version, NULL);
}

void record_pack(Buf *out, const void *record)
{
    record_pack_for(out, record, INT64_MAX);
}

void field_pack(Buf *out, const void *record, const Field *field)
{
    pack_field(out, record, field, &(Packing){.version = INT64_MAX});
    buf_resize(out, out->size);
}

static bool read_int(Token token, int64_t *number)
{
    *number = (int64_t)token.number;
    return token.kind == TOKEN_INT;
}

static bool read_float(Token token, double *number)
{
    memcpy(number, &token.number, sizeof *number);
    return token.kind == TOKEN_FLOAT;
}

static bool read_text(Token token, char **text)
{
    if (token.kind == TOKEN_TEXT)
        *text = xmemdup(token.data, (size_t)token.number);
    return token.kind == TOKEN_TEXT;
}

/* Maps are sorted arrays, and are packed in that order. Keys in any other would take quadratic time to put in place. */
static bool read_key(Token token, char **key)
{
    AUTO_FREE char *previous = TAKE(*key);
    return read_text(token, key) && (!previous || strcmp(previous, *key) < 0);
}

static bool read_id(Token token, Id *id)
{
    if (token.kind != TOKEN_BYTES || token.number != sizeof *id)
        return false;
    memcpy(id, token.data, sizeof *id);
    return true;
}

/* The tokens of one value tree. */
typedef struct {
    Tokens *tokens;
    uint64_t left;
} Flat;

static Token flat_next(Flat *flat)
{
    if (!flat->left)
        return (Token){.kind = TOKEN_DAMAGED};
    flat->left--;
    return token_next(flat->tokens);
}

static Value *read_value(Flat *flat, int depth);

static Value *read_container(Flat *flat, Token header, int depth)
{
    uint32_t length;
    if (header.number != 1 + sizeof length || (header.data[0] != EXTENSION_LIST && header.data[0] != EXTENSION_MAP))
        return NULL;
    memcpy(&length, header.data + 1, sizeof length);
    AUTO_VALUE Value *container = value_new(header.data[0] == EXTENSION_MAP ? VALUE_MAP : VALUE_LIST);
    AUTO_FREE char *key = NULL;
    for (length = be32toh(length); length; length--) {
        if (container->kind == VALUE_MAP && !read_key(flat_next(flat), &key))
            return NULL;
        Value *item = read_value(flat, depth + 1);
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
static Value *read_value(Flat *flat, int depth)
{
    /* Well above VALUE_MAX_DEPTH, so that whatever the edges let in can be read back inside a wrapper. */
    if (depth > 8 * VALUE_MAX_DEPTH)
        return NULL;
    Token token = flat_next(flat);
    double real;
    AUTO_FREE char *text = NULL;
    switch (token.kind) {
    case TOKEN_NIL:
        return value_new(VALUE_NULL);
    case TOKEN_BOOL:
        return value_bool(token.number);
    case TOKEN_INT:
        return value_int((int64_t)token.number);
    case TOKEN_EXTENSION:
        return read_container(flat, token, depth);
    default:
        return read_text(token, &text) ? value_string(text) : read_float(token, &real) ? value_float(real) : NULL;
    }
}

static bool read_pairs(Tokens *tokens, uint64_t count, void *member, FieldKind kind)
{
    AUTO_FREE char *key = NULL;
    for (; count; count--) {
        AUTO_FREE char *text = NULL;
        int64_t number = 0;
        if (!read_key(token_next(tokens), &key) ||
            !(kind == FIELD_INT_MAP ? read_int(token_next(tokens), &number) : read_text(token_next(tokens), &text)))
            return false;
        if (kind == FIELD_INT_MAP)
            int_map_add(member, key, number);
        else
            string_map_set(member, key, text);
    }
    return true;
}

static bool read_array(Tokens *tokens, uint64_t count, void *member, FieldKind kind)
{
    if (kind == FIELD_VALUE) {
        Flat flat = {tokens, count};
        *(Value **)member = read_value(&flat, 1);
        return *(Value **)member && !flat.left;
    }
    for (; count; count--) {
        Token token = token_next(tokens);
        char *text;
        int64_t number;
        Id id;
        if (kind == FIELD_STRINGS && read_text(token, &text))
            vec_push((Strings *)member, text);
        else if (kind == FIELD_INTS && read_int(token, &number))
            vec_push((Ints *)member, number);
        else if (kind == FIELD_IDS && read_id(token, &id))
            vec_push((Ids *)member, id);
        else
            return false;
    }
    return true;
}

/* Any field but enums and those that hold records. */
static bool read_member(Tokens *tokens, void *member, const Field *field)
{
    Token token = token_next(tokens);
    switch (field->kind) {
    case FIELD_BOOL:
        *(bool *)member = token.number;
        return token.kind == TOKEN_BOOL;
    case FIELD_INT:
    case FIELD_DURATION:
    case FIELD_TIME:
        return read_int(token, member);
    case FIELD_FLOAT:
        return read_float(token, member);
    case FIELD_ID:
        return read_id(token, member);
    case FIELD_STRING:
        return read_text(token, member);
    case FIELD_BYTES:
        if (token.kind == TOKEN_BYTES)
            *(Buf *)member =
                (Buf){xmemdup(token.data, (size_t)token.number), (size_t)token.number, (size_t)token.number + 1};
        return token.kind == TOKEN_BYTES;
    case FIELD_STRING_MAP:
    case FIELD_INT_MAP:
        return token.kind == TOKEN_MAP && read_pairs(tokens, token.number, member, field->kind);
    default:
        return token.kind == TOKEN_ARRAY && read_array(tokens, token.number, member, field->kind);
    }
}

static Error *damaged(const Type *type, const Field *field)
{
    return error_new(ERROR_INVALID, "field %d of a %s is missing or damaged", field->wire, type->name);
}

#define FROM_NEWER_RELEASE ", which orch " ORCH_VERSION " does not know; a newer release wrote it"

static Error *read_enum(Token token, void *record, const Field *field)
{
    const Type *type = record_type(record);
    if (token.kind != TOKEN_INT || token.number > UINT8_MAX)
        return damaged(type, field);
    for (size_t at = 0; at <= token.number; at++)
        if (!field->names[at])
            return error_new(ERROR_UNSUPPORTED, "field %d of a %s has the value %" PRIu64 FROM_NEWER_RELEASE,
                             field->wire, type->name, token.number);
    *(uint8_t *)field_in(record, field) = (uint8_t)token.number;
    return NULL;
}

typedef struct {
    WireUse use;
    Sharing *sharing; /* may be NULL */
} Unpacking;

static Error *read_record(Tokens *tokens, const Type *type, const Unpacking *how, void **out);

static Error *read_part(Tokens *tokens, const Type *owner, const Field *field, const Unpacking *how, void **out)
{
    if (!how->sharing || !how->sharing->may_share(owner, field))
        return read_record(tokens, field->type, how, out);
    Records *earlier = &how->sharing->unpacked;
    Tokens ahead = *tokens;
    Token token = token_next(&ahead);
    if (token.kind != TOKEN_INT) {
        TRY(read_record(tokens, field->type, how, out));
        vec_push(earlier, record_ref(*out));
        return NULL;
    }
    if (token.number - 1 >= earlier->count || record_type(earlier->items[token.number - 1]) != field->type)
        return damaged(owner, field);
    *tokens = ahead;
    *out = record_ref(earlier->items[token.number - 1]);
    return NULL;
}

static Error *read_field(Tokens *tokens, void *record, const Field *field, const Unpacking *how)
{
    void *member = field_in(record, field);
    if (field->kind == FIELD_ENUM)
        return read_enum(token_next(tokens), record, field);
    if (field->kind == FIELD_RECORD)
        return read_part(tokens, record_type(record), field, how, member);
    if (field->kind != FIELD_LIST && field->kind != FIELD_MAP)
        return read_member(tokens, member, field) ? NULL : damaged(record_type(record), field);
    Token token = token_next(tokens);
    if (token.kind != TOKEN_ARRAY)
        return damaged(record_type(record), field);
    Records *records = member;
    vec_reserve(records, (size_t)token.number);
    for (; records->count < token.number; records->count++)
        TRY(read_part(tokens, record_type(record), field, how, &records->items[records->count]));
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

static Error *cut_short(const Type *type)
{
    return error_new(ERROR_INVALID, "a %s is cut short or is not MessagePack", type->name);
}

static Error *pass_over(Tokens *tokens, const Type *type, int64_t number, WireUse use)
{
    if (use == WIRE_STORED)
        return error_new(ERROR_UNSUPPORTED, "a %s has field %" PRId64 FROM_NEWER_RELEASE, type->name, number);
    return tokens_skip(tokens) ? NULL : cut_short(type);
}

static Error *read_record(Tokens *tokens, const Type *type, const Unpacking *how, void **out)
{
    Token map = token_next(tokens);
    if (map.kind != TOKEN_MAP)
        return cut_short(type);
    AUTO_RECORD void *record = record_new(type);
    size_t position = 0;
    uint64_t seen = 0;
    for (; map.number; map.number--) {
        int64_t number;
        if (!read_int(token_next(tokens), &number))
            return cut_short(type);
        const Field *field = find_field(type, number, &position);
        uint64_t bit = field ? UINT64_C(1) << (field - type->fields) : 0;
        if (seen & bit)
            return damaged(type, field);
        seen |= bit;
        TRY(field ? read_field(tokens, record, field, how) : pass_over(tokens, type, number, how->use));
    }
    TYPE_EACH_FIELD (field, type)
        if (field->flags & FIELD_REQUIRED && field_is_empty(record, field))
            return damaged(type, field);
    *out = TAKE(record);
    return NULL;
}

static Error *read_next(const Type *type, const void *data, size_t size, size_t *offset, const Unpacking *how,
                        void *record)
{
    const uint8_t *bytes = data;
    if (*offset >= size)
        return cut_short(type);
    Tokens tokens = {bytes + *offset, bytes + size};
    TRY(read_record(&tokens, type, how, record));
    *offset = (size_t)(tokens.at - bytes);
    return NULL;
}

Error *record_unpack_next(const Type *type, const void *data, size_t size, size_t *offset, WireUse use, void *record)
{
    return read_next(type, data, size, offset, &(Unpacking){.use = use}, record);
}

Error *record_unpack_shared(const Type *type, const void *data, size_t size, size_t *offset, Sharing *sharing,
                            void *record)
{
    return read_next(type, data, size, offset, &(Unpacking){WIRE_STORED, sharing}, record);
}

void sharing_free(Sharing *sharing)
{
    hash_free(&sharing->packed);
    records_free(&sharing->unpacked);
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
