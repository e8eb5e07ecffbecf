/* Walks the field table of a plain struct: to a value tree, and from one. */
#include "plugin/host/marshal.h"

#include "plugin/host/export.h"

bool marshal_knows(FieldKind kind)
{
    static const bool of_records[FIELD_COMPUTED + 1] = {
        [FIELD_BOOL] = true, [FIELD_INT] = true,   [FIELD_STRING] = true, [FIELD_STRINGS] = true,
        [FIELD_INTS] = true, [FIELD_VALUE] = true, [FIELD_LIST] = true,
    };
    return kind > FIELD_COMPUTED || of_records[kind];
}

/* Gives its position among the descriptors, from 1. */
static Value *attach_fd(int fd, MessageFds *fds)
{
    if (fd < 0)
        return NULL;
    assert(fds->count < MESSAGE_MOST_FDS);
    fds->fds[fds->count++] = fd;
    return value_int((int64_t)fds->count);
}

static Value *marshal_list(const Field *field, const void *member, MessageFds *fds)
{
    Value *list = value_new(VALUE_LIST);
    if (field->kind == FIELD_INTS) {
        VEC_EACH (number, (const Ints *)member)
            value_append(list, value_int(number));
        return list;
    }
    bool is_array = field->kind == FIELD_STRING_ARRAY || field->kind == FIELD_STRUCT_ARRAY;
    bool of_strings = field->kind == FIELD_STRING_ARRAY || field->kind == FIELD_STRINGS;
    void *const *items = *(void *const *const *)member;
    for (size_t i = 0; is_array ? items[i] != NULL : i < ((const Records *)member)->count; i++)
        value_append(list, of_strings ? value_string(items[i]) : marshal(field->type, items[i], fds));
    return list;
}

/* NULL if it is to be left out. */
static Value *marshal_member(const Field *field, const void *member, MessageFds *fds)
{
    switch (field->kind) {
    case FIELD_BOOL:
        return value_int(*(const bool *)member);
    case FIELD_INT32:
        return value_int(*(const int32_t *)member);
    case FIELD_INT:
        return value_int(*(const int64_t *)member);
    case FIELD_FD:
        return attach_fd(*(const int *)member, fds);
    case FIELD_CHARS: {
        AUTO_FREE char *text = xmemdup(member, strnlen(member, field->length - 1));
        return value_string(text);
    }
    default:
        break;
    }
    const void *pointer = *(const void *const *)member;
    if (!pointer)
        return NULL;
    switch (field->kind) {
    case FIELD_STRING:
        return value_string(pointer);
    case FIELD_TREE:
        return value_import(pointer);
    case FIELD_VALUE:
        return value_copy(pointer);
    case FIELD_STRUCT:
        return marshal(field->type, pointer, fds);
    default:
        return marshal_list(field, member, fds);
    }
}

Value *marshal(const Type *type, const void *from, MessageFds *fds)
{
    Value *map = value_new(VALUE_MAP);
    if (!type)
        return map;
    TYPE_EACH_FIELD (field, type) {
        assert(marshal_knows(field->kind));
        Value *value = marshal_member(field, field_in(from, field), fds);
        if (value)
            value_set(map, field->json, value);
    }
    return map;
}

static int64_t number_in(const Value *value)
{
    return value_kind(value) == VALUE_INT ? value->integer : 0;
}

static const char *text_in(const Value *value)
{
    return value_kind(value) == VALUE_STRING ? value->string : NULL;
}

static void *unmarshal_inner(const Field *field, const Value *value, const MessageFds *fds)
{
    if (field->kind == FIELD_STRINGS || field->kind == FIELD_STRING_ARRAY)
        return xstrdup(text_or_empty(text_in(value)));
    void *inner = field->kind == FIELD_LIST ? record_new(field->type) : struct_new(field->type);
    unmarshal(field->type, value, inner, fds);
    return inner;
}

static void unmarshal_list(const Field *field, const Value *list, void *member, const MessageFds *fds)
{
    size_t count = value_kind(list) == VALUE_LIST ? list->list.count : 0;
    if (field->kind == FIELD_INTS) {
        *(Ints *)member = (Ints){0};
        for (size_t i = 0; i < count; i++)
            vec_push((Ints *)member, number_in(list->list.items[i]));
        return;
    }
    void **items = xcalloc(count + 1, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = unmarshal_inner(field, list->list.items[i], fds);
    if (field->kind == FIELD_STRING_ARRAY || field->kind == FIELD_STRUCT_ARRAY)
        *(void ***)member = items;
    else
        *(Records *)member = (Records){items, count, count};
}

static void unmarshal_member(const Field *field, const Value *value, void *member, const MessageFds *fds)
{
    int64_t number = number_in(value);
    switch (field->kind) {
    case FIELD_BOOL:
        *(bool *)member = number != 0;
        break;
    case FIELD_INT32:
        *(int32_t *)member = (int32_t)number;
        break;
    case FIELD_INT:
        *(int64_t *)member = number;
        break;
    case FIELD_FD:
        *(int *)member = number > 0 && number <= (int64_t)fds->count ? fds->fds[number - 1] : -1;
        break;
    case FIELD_CHARS:
        snprintf(member, field->length, "%s", text_or_empty(text_in(value)));
        break;
    case FIELD_STRING:
        *(char **)member = xstrdup(text_in(value));
        break;
    case FIELD_TREE:
        *(OrchValue **)member = value_export(value);
        break;
    case FIELD_VALUE:
        *(Value **)member = value ? value_copy(value) : NULL;
        break;
    case FIELD_STRUCT:
        *(void **)member = value ? unmarshal_inner(field, value, fds) : NULL;
        break;
    default:
        unmarshal_list(field, value, member, fds);
    }
}

void unmarshal(const Type *type, const Value *value, void *to, const MessageFds *fds)
{
    if (!type)
        return;
    if (type->starts_with_size)
        *(size_t *)to = type->size;
    TYPE_EACH_FIELD (field, type)
        unmarshal_member(field, value_get(value, field->json), field_in(to, field), fds);
}
