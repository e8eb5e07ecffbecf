/* Converts a value to a type, and several values to a type that they share. */
#include "lang/hcl/convert.h"

#include <ctype.h>
#include <strings.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "lang/hcl/number.h"

#define ONE_ITEM(of_kind, item)                                                                                        \
    {                                                                                                                  \
        .kind = (of_kind), .items = (const HclValue *[]){item}, .count = 1                                             \
    }

const HclType hcl_bool_type = {.kind = HCL_BOOL};
const HclType hcl_number_type = {.kind = HCL_NUMBER};
const HclType hcl_string_type = {.kind = HCL_STRING, .text = ""};
const HclType hcl_string_list_type = ONE_ITEM(HCL_LIST, &hcl_string_type);
const HclType hcl_list_type = ONE_ITEM(HCL_LIST, &hcl_null);
const HclType hcl_set_type = ONE_ITEM(HCL_SET, &hcl_null);
const HclType hcl_string_map_type = ONE_ITEM(HCL_MAP, &hcl_string_type);

static const HclValue *to_primitive(Hcl *hcl, const HclValue *value, HclKind kind)
{
    if (value->kind == kind || value->kind == HCL_NULL)
        return value;
    if (kind == HCL_STRING && !hcl_is_collection(value)) {
        AUTO_BUF Buf text = {0};
        hcl_add_json(hcl, &text, value);
        return hcl_buf_string(hcl, &text);
    }
    if (value->kind != HCL_STRING)
        return NULL;
    if (kind == HCL_NUMBER)
        return hcl_number_parse(hcl, value->text, value->size);
    bool yes = text_equal(value->text, "true") || text_equal(value->text, "1");
    return yes || text_equal(value->text, "false") || text_equal(value->text, "0") ? hcl_bool(yes) : NULL;
}

static bool unify_primitives(Hcl *hcl, const HclValue **values, size_t count, unsigned kinds)
{
    if (!(kinds & 1U << HCL_STRING))
        return (kinds & (kinds - 1)) == 0;
    for (size_t i = 0; i < count; i++)
        values[i] = to_primitive(hcl, values[i], HCL_STRING);
    return true;
}

static bool same_shape(Hcl *hcl, const HclValue *a, const HclValue *b)
{
    if (a->kind != b->kind || a->count != b->count || (a->kind != HCL_TUPLE && a->kind != HCL_OBJECT))
        return false;
    for (size_t i = 0; a->keys && i < a->count; i++)
        if (hcl_compare(hcl, a->keys[i], b->keys[i]) != 0)
            return false;
    return true;
}

/* `items` holds those of tuples or objects of one shape, row after row. */
static bool unify_columns(Hcl *hcl, HclValues *items, size_t width)
{
    AUTO_VEC HclValues column = {0};
    for (size_t first = 0; first < width; first++) {
        column.count = 0;
        for (size_t i = first; i < items->count; i += width)
            vec_push(&column, items->items[i]);
        if (!hcl_unify(hcl, column.items, column.count))
            return false;
        for (size_t row = 0; row < column.count; row++)
            items->items[first + row * width] = column.items[row];
    }
    return true;
}

static bool unify_collections(Hcl *hcl, const HclValue **values, size_t count, HclKind kind)
{
    AUTO_VEC HclValues items = {0};
    vec_reserve(&items, count);
    const HclValue *shape = NULL;
    bool alike = true;
    for (size_t i = 0; i < count; i++) {
        if (values[i]->kind == HCL_NULL)
            continue;
        if (!hcl_spend(hcl, values[i]->count))
            return false;
        shape = shape ? shape : values[i];
        alike = alike && same_shape(hcl, shape, values[i]);
        VEC_EACH (item, values[i])
            vec_push(&items, item);
    }
    assert(shape);
    if (!(alike ? unify_columns(hcl, &items, shape->count) : hcl_unify(hcl, items.items, items.count)))
        return false;
    for (size_t i = 0, taken = 0; i < count; i++) {
        if (values[i]->kind == HCL_NULL)
            continue;
        const HclValue **own = items.items + taken;
        taken += values[i]->count;
        values[i] = hcl_with_items(hcl, alike ? shape->kind : kind, values[i], own);
    }
    return true;
}

bool hcl_unify(Hcl *hcl, const HclValue **values, size_t count)
{
    enum {
        PRIMITIVES = 1 << HCL_BOOL | 1 << HCL_NUMBER | 1 << HCL_STRING,
        SEQUENCES = 1 << HCL_TUPLE | 1 << HCL_LIST | 1 << HCL_SET,
        MAPPINGS = 1 << HCL_OBJECT | 1 << HCL_MAP
    };
    unsigned kinds = 0;
    size_t present = 0;
    for (size_t i = 0; i < count; i++) {
        if (values[i]->kind != HCL_NULL) {
            kinds |= 1U << values[i]->kind;
            present++;
        }
    }
    if (present < 2)
        return true;
    if ((kinds & PRIMITIVES) == kinds)
        return unify_primitives(hcl, values, count, kinds);
    if ((kinds & MAPPINGS) == kinds)
        return unify_collections(hcl, values, count, HCL_MAP);
    bool as_set = kinds & 1U << HCL_SET && !(kinds & 1U << HCL_LIST);
    return (kinds & SEQUENCES) == kinds && unify_collections(hcl, values, count, as_set ? HCL_SET : HCL_LIST);
}

/* On failure `cause` is set, and `path` grows on the way out to say where in the value. */
typedef struct {
    Hcl *hcl;
    const char *path, *cause;
} Conversion;

static const HclValue *convert(Conversion *conversion, const HclValue *value, const HclType *type);

static const HclValue *fail(Conversion *conversion, const char *cause)
{
    conversion->cause = cause;
    return NULL;
}

static const HclValue *mismatch(Conversion *conversion, const HclValue *value, const HclType *type)
{
    Hcl *hcl = conversion->hcl;
    const char *found =
        value->kind == HCL_STRING ? hcl_printf(hcl, "\"%.60s\"", value->text) : hcl_kind_name(value->kind);
    const char *advice = hcl_is_sequence(type) && !hcl_is_collection(value) ? "; put it in [ ]" : "";
    const char *wanted = type->kind == HCL_BOOL ? "true or false" : hcl_kind_name(type->kind);
    return fail(conversion, hcl_printf(hcl, "must be %s, not %s%s", wanted, found, advice));
}

static const HclValue *convert_items(Conversion *conversion, const HclValue *value, const HclType *type)
{
    Hcl *hcl = conversion->hcl;
    bool uniform = type->kind != HCL_TUPLE && type->kind != HCL_OBJECT;
    const HclValue *shape = uniform ? value : type;
    if (type->kind == HCL_TUPLE && value->count != type->count)
        return fail(conversion, hcl_printf(hcl, "must have %zu items, not %zu", type->count, value->count));

    AUTO_VEC HclValues items = {0};
    for (size_t i = 0; i < shape->count; i++) {
        const HclValue *item = type->kind == HCL_OBJECT ? hcl_member(value, type->keys[i]->text) : value->items[i];
        if (!item)
            return fail(conversion, hcl_printf(hcl, "must have the key \"%s\"", type->keys[i]->text));
        const HclType *item_type = !uniform ? type->items[i] : type->count ? type->items[0] : &hcl_null;
        if (!(item = convert(conversion, item, item_type))) {
            conversion->path = shape->keys ? hcl_printf(hcl, "[\"%s\"]%s", shape->keys[i]->text, conversion->path)
                                           : hcl_printf(hcl, "[%zu]%s", i, conversion->path);
            return NULL;
        }
        vec_push(&items, item);
    }
    if (uniform && !hcl_unify(hcl, items.items, items.count))
        return fail(conversion, "must have items of one type");
    return hcl_with_items(hcl, type->kind, shape, items.items);
}

static const HclValue *convert(Conversion *conversion, const HclValue *value, const HclType *type)
{
    if (!hcl_spend(conversion->hcl, 1))
        return NULL;
    if (type->kind == HCL_NULL || value->kind == HCL_NULL)
        return value;
    if (!hcl_is_collection(type)) {
        const HclValue *converted = to_primitive(conversion->hcl, value, type->kind);
        return converted ? converted : mismatch(conversion, value, type);
    }
    if (!hcl_is_collection(value) || hcl_is_mapping(value) != hcl_is_mapping(type))
        return mismatch(conversion, value, type);
    return convert_items(conversion, value, type);
}

const HclValue *hcl_convert(Hcl *hcl, const HclValue *value, const HclType *type, HclSpan span, const char *what)
{
    if (value->kind == type->kind && !hcl_is_collection(type))
        return value;
    Conversion conversion = {hcl, "", ""};
    const HclValue *converted = convert(&conversion, value, type);
    return converted ? converted : hcl_error(hcl, span, "%s%s %s", what, conversion.path, conversion.cause);
}

const HclValue *hcl_require(Hcl *hcl, const HclValue *value, const HclType *type, HclSpan span, const char *what)
{
    if (value && value->kind == HCL_NULL)
        return hcl_error(hcl, span, "%s must not be null", what);
    return value ? hcl_convert(hcl, value, type, span, what) : NULL;
}

bool hcl_require_int(Hcl *hcl, const HclValue *value, HclSpan span, const char *what, int64_t *integer)
{
    if (!(value = hcl_require(hcl, value, &hcl_number_type, span, what)))
        return false;
    if (value->real && hcl_number_is_whole(value))
        return hcl_error(hcl, span, "%s is too large for a 64-bit integer", what);
    if (value->real)
        return hcl_error(hcl, span, "%s must be a whole number, not %g", what, hcl_number_to_double(value));
    *integer = value->integer;
    return true;
}

bool hcl_require_size(Hcl *hcl, const HclValue *value, HclSpan span, const char *what, int64_t *bytes)
{
    static const char prefixes[] = "kmgtp";
    if (!value || value->kind != HCL_STRING)
        return hcl_require_int(hcl, value, span, what, bytes);
    const char *text = value->text, *unit = text + strspn(text, "0123456789.");
    const HclValue *number = hcl_number_parse(hcl, text, (size_t)(unit - text));
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, tolower((uint8_t)*unit)) : NULL;
    bool binary = prefix && tolower((uint8_t) * ++unit) == 'i';
    unit += binary;
    for (const char *each = prefixes; number && prefix && each <= prefix; each++)
        number = hcl_number_calculate(hcl, '*', number, hcl_int(hcl, binary ? 1024 : 1000));
    if (!number || (*unit && strcasecmp(unit, "b") != 0))
        return hcl_error(hcl, span, "%s must be a size such as \"10MB\" or \"2GiB\", not \"%s\"", what, text);
    return hcl_require_int(hcl, hcl_number_round(hcl, number, false), span, what, bytes);
}

bool hcl_require_duration(Hcl *hcl, const HclValue *value, HclSpan span, const char *what, int64_t *duration_ns)
{
    if (value && value->kind == HCL_NUMBER)
        return hcl_require_int(hcl, value, span, what, duration_ns);
    if (!(value = hcl_require(hcl, value, &hcl_string_type, span, what)))
        return false;
    AUTO_ERROR Error *error = duration_parse(value->text, duration_ns);
    return !error || hcl_error(hcl, span, "%s: %s", what, error->message);
}
