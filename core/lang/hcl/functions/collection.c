/* Functions on lists, sets and maps. */
#include "base/data/units.h"
#include "lang/hcl/functions.h"

static const HclValue *sequence_of(Call *call, HclKind kind, const HclValues *items)
{
    return hcl_sequence(call->hcl, kind, items->items, items->count);
}

static bool add_items(Call *call, HclValues *all, const HclValue *collection)
{
    if (!hcl_spend(call->hcl, collection->count))
        return false;
    VEC_EACH (item, collection)
        vec_push(all, item);
    return true;
}

static bool unify_arguments(Call *call)
{
    return hcl_unify(call->hcl, call->arguments, call->count) || call_fail(call, "the arguments must have one type");
}

static const HclValue *run_chunklist(Call *call)
{
    const HclValue *list = call->arguments[0];
    if (call_int(call, 1) < 0)
        return call_fail(call, "the size must not be negative");
    size_t size = call_int(call, 1) ? (size_t)MIN(call_int(call, 1), (int64_t)list->count) : list->count;
    AUTO_VEC HclValues chunks = {0};
    for (size_t at = 0; at < list->count; at += size)
        vec_push(&chunks, hcl_sequence(call->hcl, HCL_LIST, list->items + at, MIN(size, list->count - at)));
    return sequence_of(call, HCL_LIST, &chunks);
}

static const HclValue *run_coalesce(Call *call)
{
    if (!unify_arguments(call))
        return NULL;
    for (size_t i = 0; i < call->count; i++)
        if (call->arguments[i]->kind != HCL_NULL)
            return call->arguments[i];
    return call_fail(call, "every argument is null");
}

static const HclValue *run_coalescelist(Call *call)
{
    for (size_t i = 0; i < call->count; i++) {
        const HclValue *list = call->arguments[i];
        if (list->kind != HCL_NULL && !hcl_is_sequence(list))
            return call_fail(call, "takes lists, not %s", hcl_kind_name(list->kind));
        if (list->kind != HCL_NULL && list->count)
            return list;
    }
    return call_fail(call, "every list is empty");
}

static const HclValue *run_compact(Call *call)
{
    AUTO_VEC HclValues kept = {0};
    VEC_EACH (item, call->arguments[0])
        if (item->kind != HCL_NULL && item->size)
            vec_push(&kept, item);
    return sequence_of(call, HCL_LIST, &kept);
}

/* Lists whose items can share a type give a list, and anything else a tuple. */
static const HclValue *run_concat(Call *call)
{
    AUTO_VEC HclValues all = {0};
    bool only_lists = true;
    for (size_t i = 0; i < call->count; i++) {
        only_lists &= call->arguments[i]->kind == HCL_LIST;
        if (!add_items(call, &all, call->arguments[i]))
            return NULL;
    }
    const HclValue *tuple = sequence_of(call, HCL_TUPLE, &all);
    return only_lists && hcl_unify(call->hcl, all.items, all.count) ? sequence_of(call, HCL_LIST, &all) : tuple;
}

/* The count if the item is absent. */
static size_t position_of(Call *call, const HclValue *list, const HclValue *item)
{
    size_t at = 0;
    while (at < list->count && hcl_compare(call->hcl, list->items[at], item) != 0)
        at++;
    return at;
}

static const HclValue *run_contains(Call *call)
{
    return hcl_bool(position_of(call, call->arguments[0], call->arguments[1]) < call->arguments[0]->count);
}

/* A position in a list gives its item. Any other value gives its position. */
static const HclValue *run_index(Call *call)
{
    const HclValue *list = call->arguments[0], *key = call->arguments[1];
    if (!hcl_is_sequence(list) || key->kind == HCL_NUMBER)
        return hcl_index(call->hcl, list, key, call->expression->span);
    size_t at = position_of(call, list, key);
    return at < list->count ? hcl_int(call->hcl, (int64_t)at) : call_fail(call, "the list does not hold that value");
}

/* The count if the item is absent. */
static size_t position_in_set(Call *call, const HclValue *set, const HclValue *item)
{
    for (size_t low = 0, high = set->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = hcl_compare(call->hcl, item, set->items[middle]);
        if (order == 0)
            return middle;
        *(order < 0 ? &high : &low) = middle + (order > 0);
    }
    return set->count;
}

static const HclValue *run_distinct(Call *call)
{
    const HclValue *list = call->arguments[0], *set = hcl_sequence(call->hcl, HCL_SET, list->items, list->count);
    AUTO_FREE bool *seen = xcalloc(set->count + 1, sizeof *seen);
    AUTO_VEC HclValues kept = {0};
    VEC_EACH (item, list) {
        size_t at = position_in_set(call, set, item);
        if (!seen[at])
            vec_push(&kept, item);
        seen[at] = true;
    }
    return sequence_of(call, HCL_LIST, &kept);
}

static const HclValue *run_element(Call *call)
{
    int64_t count = (int64_t)call->arguments[0]->count;
    if (!count)
        return call_fail(call, "the list is empty");
    return call->arguments[0]->items[(call_int(call, 1) % count + count) % count];
}

static void flatten_into(Call *call, HclValues *flat, const HclValue *value)
{
    if (!hcl_is_sequence(value))
        vec_push(flat, value);
    else if (hcl_spend(call->hcl, value->count))
        VEC_EACH (item, value)
            flatten_into(call, flat, item);
}

static const HclValue *run_flatten(Call *call)
{
    AUTO_VEC HclValues flat = {0};
    flatten_into(call, &flat, call->arguments[0]);
    return sequence_of(call, HCL_TUPLE, &flat);
}

static const HclValue *run_keys_or_values(Call *call)
{
    const HclValue *map = call->arguments[0];
    return hcl_sequence(call->hcl, map->kind == HCL_MAP ? HCL_LIST : HCL_TUPLE,
                        call_is(call, "keys") ? map->keys : map->items, map->count);
}

static const HclValue *run_lookup(Call *call)
{
    const HclValue *map = call->arguments[0], *found = hcl_member(map, call_text(call, 1));
    if (found || map->kind != HCL_MAP || !map->count || hcl_is_collection(map->items[0]))
        return found ? found : call->arguments[2];
    return hcl_convert(call->hcl, call->arguments[2], map->items[0], call->expression->span, "the default of lookup()");
}

static const HclValue *run_merge(Call *call)
{
    AUTO_VEC HclValues pairs = {0};
    const HclValue *sample = NULL;
    bool alike_maps = call->count;
    for (size_t i = 0; i < call->count; i++) {
        const HclValue *map = call->arguments[i];
        if (map->kind == HCL_NULL)
            continue;
        if (!hcl_is_mapping(map))
            return call_fail(call, "takes maps, not %s", hcl_kind_name(map->kind));
        if (!hcl_spend(call->hcl, map->count))
            return NULL;
        alike_maps &= map->kind == HCL_MAP && !(sample && map->count && sample->kind != map->items[0]->kind);
        for (size_t k = 0; k < map->count; k++) {
            vec_push(&pairs, map->keys[k]);
            vec_push(&pairs, sample = map->items[k]);
        }
    }
    return hcl_mapping(call->hcl, alike_maps ? HCL_MAP : HCL_OBJECT, &pairs);
}

static const HclValue *run_setunion(Call *call)
{
    if (!unify_arguments(call))
        return NULL;
    AUTO_VEC HclValues all = {0};
    for (size_t i = 0; i < call->count; i++)
        if (!add_items(call, &all, call->arguments[i]))
            return NULL;
    return sequence_of(call, HCL_SET, &all);
}

static const HclValue *run_setintersection(Call *call)
{
    if (!unify_arguments(call))
        return NULL;
    AUTO_VEC HclValues common = {0};
    VEC_EACH (item, call->arguments[0]) {
        size_t i = 1;
        while (i < call->count && !call->hcl->stopped &&
               position_in_set(call, call->arguments[i], item) < call->arguments[i]->count)
            i++;
        if (i == call->count)
            vec_push(&common, item);
    }
    return sequence_of(call, HCL_SET, &common);
}

static const HclValue *run_setproduct(Call *call)
{
    HclKind kind = HCL_LIST;
    int64_t total = 1;
    for (size_t i = 0; i < call->count; i++) {
        kind = call->arguments[i]->kind == HCL_SET ? HCL_SET : kind;
        call->arguments[i] =
            hcl_convert(call->hcl, call->arguments[i], &hcl_list_type, call->expression->span, "each list");
        if (!call->arguments[i])
            return NULL;
        total = saturating_multiply(total, (int64_t)call->arguments[i]->count);
    }
    if (!hcl_value_may_grow_to(call->hcl, (uint64_t)saturating_multiply(total, (int64_t)call->count * 8)))
        return NULL;
    AUTO_VEC HclValues rows = {0};
    AUTO_FREE const HclValue **row = xcalloc(call->count, sizeof(void *));
    for (size_t number = 0; number < (size_t)total && hcl_spend(call->hcl, call->count); number++) {
        for (size_t i = call->count, rest = number; i--; rest /= call->arguments[i]->count)
            row[i] = call->arguments[i]->items[rest % call->arguments[i]->count];
        vec_push(&rows, hcl_sequence(call->hcl, HCL_TUPLE, row, call->count));
    }
    return sequence_of(call, kind, &rows);
}

static const HclValue *run_slice(Call *call)
{
    const HclValue *list = call->arguments[0];
    int64_t first = call_int(call, 1), end = call_int(call, 2);
    if (first < 0 || end < first || (uint64_t)end > list->count)
        return call_fail(call, "the start and end must rise from 0 to at most %zu, the list's length", list->count);
    return hcl_sequence(call->hcl, list->kind, list->items + first, (size_t)(end - first));
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp((*(const HclValue *const *)a)->text, (*(const HclValue *const *)b)->text);
}

static const HclValue *run_sort(Call *call)
{
    AUTO_VEC HclValues sorted = {0};
    VEC_EACH (item, call->arguments[0]) {
        if (item->kind == HCL_NULL)
            return call_fail(call, "cannot sort null");
        vec_push(&sorted, item);
    }
    if (hcl_spend(call->hcl, call->arguments[0]->weight / 4))
        vec_sort(&sorted, compare_texts);
    return sequence_of(call, HCL_LIST, &sorted);
}

static const HclValue *run_zipmap(Call *call)
{
    const HclValue *keys = call->arguments[0], *values = call->arguments[1];
    if (keys->count != values->count)
        return call_fail(call, "has %zu keys, but %zu values", keys->count, values->count);
    AUTO_VEC HclValues pairs = {0};
    for (size_t i = 0; i < keys->count; i++) {
        if (keys->items[i]->kind == HCL_NULL)
            return call_fail(call, "a key must not be null");
        vec_push(&pairs, keys->items[i]);
        vec_push(&pairs, values->items[i]);
    }
    return hcl_mapping(call->hcl, values->kind == HCL_LIST ? HCL_MAP : HCL_OBJECT, &pairs);
}

const Function collection_functions[] = {
    {"chunklist", "li", run_chunklist},
    {"coalesce", "??*", run_coalesce},
    {"coalescelist", "??*", run_coalescelist},
    {"compact", "L", run_compact},
    {"concat", "qq*", run_concat},
    {"contains", "ca", run_contains},
    {"distinct", "l", run_distinct},
    {"element", "qi", run_element},
    {"flatten", "c", run_flatten},
    {"index", "aa", run_index},
    {"keys", "m", run_keys_or_values},
    {"lookup", "ms?", run_lookup},
    {"merge", "?*", run_merge},
    {"setintersection", "SS*", run_setintersection},
    {"setproduct", "ccc*", run_setproduct},
    {"setunion", "SS*", run_setunion},
    {"slice", "qii", run_slice},
    {"sort", "L", run_sort},
    {"values", "m", run_keys_or_values},
    {"zipmap", "Lq", run_zipmap},
    {0},
};
