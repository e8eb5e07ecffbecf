/* Walks the layout of a struct: to a value tree, from one, and to free it. */
#include "plugin/host/marshal.h"

#include "base/data/text.h"
#include "plugin/host/export.h"

typedef VEC(char) AnyVector;

#define MEMBER_EACH(member, of)                                                                                        \
    for (const LayoutMember *member = (of) ? (of)->members : NULL; member && member->name; member++)

void attachments_free(Attachments *attachments)
{
    VEC_EACH (block, &attachments->blocks)
        free(block);
    vec_free(&attachments->blocks);
}

static void *keep(Attachments *attachments, void *block)
{
    vec_push(&attachments->blocks, block);
    return block;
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

static Value *marshal_pointee(const LayoutMember *member, const void *pointer, Attachments *attachments)
{
    switch (member->kind) {
    case MEMBER_TEXT:
    case MEMBER_STRING:
        return value_string(pointer);
    case MEMBER_TREE:
        return value_import(pointer);
    case MEMBER_VALUE:
        return value_copy(pointer);
    case MEMBER_STRUCT:
        return marshal(member->layout, pointer, attachments);
    default:
        break;
    }
    Value *list = value_new(VALUE_LIST);
    for (const void *const *item = pointer; *item; item++)
        value_append(list, member->layout ? marshal(member->layout, *item, attachments) : value_string(*item));
    return list;
}

/* NULL if it is to be left out. */
static Value *marshal_item(const LayoutMember *member, const void *at, Attachments *attachments)
{
    switch (member->kind) {
    case MEMBER_NUMBER:
        return value_int(member->size == sizeof(bool)      ? *(const bool *)at
                         : member->size == sizeof(int32_t) ? *(const int32_t *)at
                                                           : *(const int64_t *)at);
    case MEMBER_CHARS: {
        AUTO_FREE char *text = xmemdup(at, strnlen(at, member->size - 1));
        return value_string(text);
    }
    case MEMBER_INLINE:
        return marshal(member->layout, at, attachments);
    case MEMBER_FD:
        return attach_fd(*(const int *)at, &attachments->fds);
    default:
        return *(const void *const *)at ? marshal_pointee(member, *(const void *const *)at, attachments) : NULL;
    }
}

static Value *marshal_vector(const LayoutMember *member, const void *at, Attachments *attachments)
{
    AnyVector vector;
    memcpy(&vector, at, sizeof vector);
    Value *list = value_new(VALUE_LIST);
    for (size_t i = 0; i < vector.count; i++)
        value_append(list, marshal_item(member, vector.items + i * member->size, attachments) ?: value_new(VALUE_NULL));
    return list;
}

Value *marshal(const Layout *layout, const void *from, Attachments *attachments)
{
    Value *map = value_new(VALUE_MAP);
    MEMBER_EACH (member, layout) {
        const void *at = (const char *)from + member->offset;
        Value *value = (member->is_vector ? marshal_vector : marshal_item)(member, at, attachments);
        if (value)
            value_set(map, member->name, value);
    }
    return map;
}

static size_t item_count(const Value *list)
{
    return value_kind(list) == VALUE_LIST ? list->list.count : 0;
}

static const void *unmarshal_struct(const Layout *layout, const Value *value, Attachments *attachments)
{
    void *inner = keep(attachments, xcalloc(1, layout->size));
    unmarshal(layout, value, inner, attachments);
    return inner;
}

static const void *unmarshal_array(const LayoutMember *member, const Value *list, Attachments *attachments)
{
    const void **items = keep(attachments, xcalloc(item_count(list) + 1, sizeof *items)), **next = items;
    for (size_t i = 0; i < item_count(list); i++) {
        const Value *item = list->list.items[i];
        if (member->layout)
            *next++ = unmarshal_struct(member->layout, item, attachments);
        else if (value_kind(item) == VALUE_STRING)
            *next++ = item->string;
    }
    return items;
}

static void unmarshal_item(const LayoutMember *member, const Value *value, void *at, Attachments *attachments)
{
    int64_t number = value_kind(value) == VALUE_INT ? value->integer : 0;
    const char *text = value_kind(value) == VALUE_STRING ? value->string : NULL;
    switch (member->kind) {
    case MEMBER_NUMBER:
        if (member->size == sizeof(bool))
            *(bool *)at = number != 0;
        else if (member->size == sizeof(int32_t))
            *(int32_t *)at = (int32_t)number;
        else
            *(int64_t *)at = number;
        break;
    case MEMBER_CHARS:
        snprintf(at, member->size, "%s", text_or_empty(text));
        break;
    case MEMBER_INLINE:
        unmarshal(member->layout, value, at, attachments);
        break;
    case MEMBER_TEXT:
        *(const char **)at = text;
        break;
    case MEMBER_TREE:
        *(const OrchValue **)at = keep(attachments, value_export(value));
        break;
    case MEMBER_STRUCT:
        *(const void **)at = value ? unmarshal_struct(member->layout, value, attachments) : NULL;
        break;
    case MEMBER_TEXTS:
    case MEMBER_STRUCTS:
        *(const void **)at = unmarshal_array(member, value, attachments);
        break;
    case MEMBER_FD:
        *(int *)at = number > 0 && number <= (int64_t)attachments->fds.count ? attachments->fds.fds[number - 1] : -1;
        break;
    case MEMBER_STRING:
        *(char **)at = xstrdup(member->is_vector ? text_or_empty(text) : text);
        break;
    case MEMBER_VALUE:
        *(Value **)at = value ? value_copy(value) : NULL;
        break;
    }
}

static void unmarshal_vector(const LayoutMember *member, const Value *list, void *at, Attachments *attachments)
{
    size_t count = item_count(list);
    AnyVector vector = {count ? xcalloc(count, member->size) : NULL, count, count};
    for (size_t i = 0; i < count; i++)
        unmarshal_item(member, list->list.items[i], vector.items + i * member->size, attachments);
    memcpy(at, &vector, sizeof vector);
}

void unmarshal(const Layout *layout, const Value *value, void *to, Attachments *attachments)
{
    if (layout && layout->starts_with_size)
        *(size_t *)to = layout->size;
    MEMBER_EACH (member, layout) {
        void *at = (char *)to + member->offset;
        (member->is_vector ? unmarshal_vector : unmarshal_item)(member, value_get(value, member->name), at,
                                                                attachments);
    }
}

static void free_item(const LayoutMember *member, void *at)
{
    if (member->kind == MEMBER_STRING)
        free(TAKE(*(char **)at));
    else if (member->kind == MEMBER_VALUE)
        value_free(TAKE(*(Value **)at));
    else if (member->kind == MEMBER_INLINE)
        layout_free(member->layout, at);
}

static void free_vector(const LayoutMember *member, void *at)
{
    AnyVector vector;
    memcpy(&vector, at, sizeof vector);
    for (size_t i = 0; i < vector.count; i++)
        free_item(member, vector.items + i * member->size);
    free(vector.items);
    memset(at, 0, sizeof vector);
}

void layout_free(const Layout *layout, void *results)
{
    MEMBER_EACH (member, layout)
        (member->is_vector ? free_vector : free_item)(member, (char *)results + member->offset);
}
