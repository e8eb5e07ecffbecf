/* Makes, compares and writes out values. */
#include "lang/hcl/value.h"

#include <uninorm.h>

#include "lang/hcl/number.h"

enum {
    ITEM_WEIGHT = 8,
    BYTES_PER_STEP = 64
};

const HclValue hcl_null = {.kind = HCL_NULL};

const HclValue *hcl_bool(bool boolean)
{
    static const HclValue both[] = {{.kind = HCL_BOOL, .boolean = false}, {.kind = HCL_BOOL, .boolean = true}};
    return &both[boolean];
}

const HclValue *hcl_int(Hcl *hcl, int64_t integer)
{
    HclValue *value = HCL_NEW(hcl, HclValue);
    value->kind = HCL_NUMBER;
    value->integer = integer;
    return value;
}

/* Everything below U+0300, where the combining marks start, is in normal form already. */
static bool may_compose(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if ((uint8_t)text[i] >= 0xcc)
            return true;
    return false;
}

const HclValue *hcl_string(Hcl *hcl, const char *text, size_t size)
{
    AUTO_FREE uint8_t *normal = NULL;
    if (!hcl_value_may_grow_to(hcl, size))
        size = 0;
    if (may_compose(text, size)) {
        hcl_spend(hcl, size / 4);
        normal = u8_normalize(UNINORM_NFC, (const uint8_t *)text, size, NULL, &size);
        if (!normal)
            out_of_memory();
        text = (const char *)normal;
    }
    HclValue *value = hcl_alloc(hcl, 1, sizeof *value + size + 1);
    value->kind = HCL_STRING;
    value->text = memcpy(value + 1, text, size);
    value->size = size;
    value->weight = (uint32_t)size;
    return value;
}

const HclValue *hcl_text(Hcl *hcl, const char *text)
{
    return hcl_string(hcl, text, strlen(text));
}

const HclValue *hcl_buf_string(Hcl *hcl, const Buf *text)
{
    return hcl_string(hcl, buf_text(text), text->size);
}

/* One that would pass a limit stops the reading and comes out empty, so nothing ever walks it. */
static const HclValue *make_collection(Hcl *hcl, HclKind kind, const HclValue **keys, const HclValue **items,
                                       size_t count)
{
    uint64_t weight = 0;
    unsigned depth = 0;
    for (size_t i = 0; i < count; i++) {
        weight += (uint64_t)ITEM_WEIGHT + items[i]->weight + (keys ? keys[i]->weight : 0);
        depth = MAX(depth, items[i]->depth);
    }
    if (depth >= HCL_MAX_NESTING)
        hcl_stop(hcl, hcl->at, "this value is nested deeper than the limit of %d levels", HCL_MAX_NESTING);
    HclValue *value = HCL_NEW(hcl, HclValue);
    *value = (HclValue){.kind = kind, .items = items, .keys = keys};
    if (hcl_value_may_grow_to(hcl, weight) && hcl_spend(hcl, count / 4)) {
        value->depth = (uint8_t)(depth + 1);
        value->weight = (uint32_t)weight;
        value->count = count;
    }
    return value;
}

static int compare_items(const void *a, const void *b, void *hcl)
{
    return hcl_compare(hcl, *(const HclValue *const *)a, *(const HclValue *const *)b);
}

const HclValue *hcl_sequence(Hcl *hcl, HclKind kind, const HclValue *const *items, size_t count)
{
    const HclValue **copy = hcl_copy(hcl, items, count * sizeof(void *));
    if (kind == HCL_SET) {
        qsort_r(copy, count, sizeof(void *), compare_items, hcl);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (!kept || hcl_compare(hcl, copy[kept - 1], copy[i]) != 0)
                copy[kept++] = copy[i];
        count = kept;
    }
    return make_collection(hcl, kind, NULL, copy, count);
}

/* Sorts pointers into an array of pairs by key, and equal keys by their place in it. */
static int compare_pairs(const void *a, const void *b, void *hcl)
{
    const HclValue *const *first = *(const HclValue *const *const *)a, *const *second =
                                                                           *(const HclValue *const *const *)b;
    int order = hcl_compare(hcl, *first, *second);
    return order ? order : COMPARE(first, second);
}

const HclValue *hcl_mapping(Hcl *hcl, HclKind kind, const HclValues *pairs)
{
    size_t count = pairs->count / 2, kept = 0;
    AUTO_FREE const HclValue ***sorted = xcalloc(count + 1, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &pairs->items[2 * i];
    qsort_r(sorted, count, sizeof(void *), compare_pairs, hcl);

    const HclValue **keys = hcl_alloc(hcl, count, sizeof(void *)), **items = hcl_alloc(hcl, count, sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && hcl_compare(hcl, sorted[i][0], sorted[i + 1][0]) == 0)
            continue;
        keys[kept] = sorted[i][0];
        items[kept++] = sorted[i][1];
    }
    return make_collection(hcl, kind, keys, items, kept);
}

const HclValue *hcl_with_items(Hcl *hcl, HclKind kind, const HclValue *shape, const HclValue *const *items)
{
    if (!hcl_is_mapping(shape))
        return hcl_sequence(hcl, kind, items, shape->count);
    return make_collection(hcl, kind, shape->keys, hcl_copy(hcl, items, shape->count * sizeof(void *)), shape->count);
}

const HclValue *hcl_member(const HclValue *mapping, const char *key)
{
    for (size_t low = 0, high = mapping->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(key, mapping->keys[middle]->text);
        if (order == 0)
            return mapping->items[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

const HclValue *hcl_key_at(Hcl *hcl, const HclValue *collection, size_t position)
{
    if (hcl_is_mapping(collection))
        return collection->keys[position];
    return collection->kind == HCL_SET ? collection->items[position] : hcl_int(hcl, (int64_t)position);
}

/* Inside a collection, numbers and strings are ordered as their written forms are, terminator included. It is the order
 * in which Nomad goes through a set of collections, and so the order of the blocks that a job makes from one. */
static int compare_as_written(Hcl *hcl, const HclValue *a, const HclValue *b)
{
    AUTO_BUF Buf first = {0};
    AUTO_BUF Buf second = {0};
    hcl_add_json(hcl, &first, a);
    hcl_add_json(hcl, &second, b);
    buf_add_char(&first, ';');
    buf_add_char(&second, ';');
    return strcmp(first.data, second.data);
}

static int compare_collections(Hcl *hcl, const HclValue *a, const HclValue *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++) {
        const HclValue *first = a->items[i], *second = b->items[i];
        int order = a->keys ? hcl_compare(hcl, a->keys[i], b->keys[i]) : 0;
        if (order)
            return order;
        if ((order = hcl_compare(hcl, first, second)))
            return first->kind == second->kind && !hcl_is_collection(first) ? compare_as_written(hcl, first, second)
                                                                            : order;
    }
    return COMPARE(b->count, a->count);
}

int hcl_compare(Hcl *hcl, const HclValue *a, const HclValue *b)
{
    if (!hcl_spend(hcl, 1) || a == b)
        return 0;
    if (a->kind != b->kind)
        return COMPARE(b->kind, a->kind); /* null comes last */
    switch (a->kind) {
    case HCL_NULL:
        return 0;
    case HCL_BOOL:
        return COMPARE(a->boolean, b->boolean);
    case HCL_NUMBER:
        return hcl_number_compare(a, b);
    case HCL_STRING:
        hcl_spend(hcl, MIN(a->size, b->size) / BYTES_PER_STEP);
        return strcmp(a->text, b->text);
    default:
        return compare_collections(hcl, a, b);
    }
}

const char *hcl_kind_name(HclKind kind)
{
    static const char *const names[] = {"null",   "a bool", "a number", "a string", "a list",
                                        "a list", "a set",  "a map",    "a map"};
    return names[kind];
}

static void add_json_string(Buf *out, const char *text)
{
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    buf_add_char(out, '"');
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found) {
            buf_printf(out, "\\%c", letters[found - special]);
        } else if ((uint8_t)*text < ' ' || strchr("<>&", *text)) {
            buf_printf(out, "\\u%04x", (unsigned)*text);
        } else if (strncmp(text, "\u2028", 3) == 0 || strncmp(text, "\u2029", 3) == 0) {
            text += 2;
            buf_printf(out, "\\u202%x", (uint8_t)*text & 0xfU);
        } else {
            buf_add_char(out, *text);
        }
    }
    buf_add_char(out, '"');
}

void hcl_add_json(Hcl *hcl, Buf *out, const HclValue *value)
{
    if (!hcl_spend(hcl, 1) || !hcl_value_may_grow_to(hcl, out->size))
        return;
    if (value->kind == HCL_NULL) {
        buf_add_text(out, "null");
    } else if (value->kind == HCL_BOOL) {
        buf_add_text(out, value->boolean ? "true" : "false");
    } else if (value->kind == HCL_NUMBER) {
        hcl_number_add_text(hcl, out, value);
    } else if (value->kind == HCL_STRING) {
        hcl_spend(hcl, value->size / 4);
        add_json_string(out, value->text);
    } else {
        buf_add_char(out, value->keys ? '{' : '[');
        for (size_t i = 0; i < value->count; i++) {
            if (i)
                buf_add_char(out, ',');
            if (value->keys) {
                hcl_add_json(hcl, out, value->keys[i]);
                buf_add_char(out, ':');
            }
            hcl_add_json(hcl, out, value->items[i]);
        }
        buf_add_char(out, value->keys ? '}' : ']');
    }
}

Value *hcl_export(Hcl *hcl, const HclValue *value)
{
    if (!hcl_spend_memory(hcl, 2 * sizeof(Value) + (value->kind == HCL_STRING ? value->size : 0)))
        return value_new(VALUE_NULL);
    switch (value->kind) {
    case HCL_NULL:
        return value_new(VALUE_NULL);
    case HCL_BOOL:
        return value_bool(value->boolean);
    case HCL_NUMBER:
        return value->real ? value_float(hcl_number_to_double(value)) : value_int(value->integer);
    case HCL_STRING:
        return value_string(value->text);
    default:
        break;
    }
    Value *copy = value_new(value->keys ? VALUE_MAP : VALUE_LIST);
    for (size_t i = 0; i < value->count; i++) {
        if (!value->keys)
            value_append(copy, hcl_export(hcl, value->items[i]));
        else if (hcl_spend_memory(hcl, value->keys[i]->size))
            value_set(copy, value->keys[i]->text, hcl_export(hcl, value->items[i]));
    }
    return copy;
}
