/* Functions of lists and maps, defaults, and the scratch pad. */
#include "lang/template/functions.h"

static Datum key_of(Entry entry)
{
    return (Datum){.kind = DATUM_STRING, .text = entry.key};
}

static void add_all(Run *run, Datum list, Datum from)
{
    EACH_ENTRY (entry, run, from)
        list_add(run, list, entry.value);
}

static bool holds(Run *run, Datum container, Datum item)
{
    if (container.kind == DATUM_STRING && item.kind == DATUM_STRING)
        return memmem(container.text.data, container.text.size, item.text.data, item.text.size);
    return container.kind == DATUM_LIST && list_has(run, container, item);
}

/* The variant is the container's position. */
static Datum run_contains(const Invocation *call)
{
    return BOOLEAN(holds(call->run, call->arguments[call->variant], call->arguments[!call->variant]));
}

enum {
    ALL = 1,
    NEGATED = 2
};

static Datum run_contains_many(const Invocation *call)
{
    bool all = call->variant & ALL, result = all;
    EACH_ENTRY (wanted, call->run, call->arguments[0])
        if (holds(call->run, call->arguments[1], wanted.value) != all)
            result = !all;
    return BOOLEAN(call->variant & NEGATED ? !result : result);
}

static Datum run_default(const Invocation *call)
{
    return is_true(last_argument(call)) ? last_argument(call) : call->arguments[0];
}

static Datum run_empty(const Invocation *call)
{
    return BOOLEAN(!is_true(call->arguments[0]));
}

static Datum run_coalesce(const Invocation *call)
{
    for (size_t at = 0; at < call->count; at++)
        if (is_true(call->arguments[at]))
            return call->arguments[at];
    return NIL;
}

static Datum run_all_or_any(const Invocation *call)
{
    for (size_t at = 0; at < call->count; at++)
        if (is_true(call->arguments[at]) != call->variant)
            return BOOLEAN(!call->variant);
    return BOOLEAN(call->variant);
}

static Datum run_ternary(const Invocation *call)
{
    return call->arguments[!call->arguments[2].boolean];
}

static Datum run_deep_equal(const Invocation *call)
{
    return BOOLEAN(are_equal(call->run, call->arguments[0], call->arguments[1]));
}

static Datum run_list(const Invocation *call)
{
    Datum list = list_new(call->run);
    for (size_t at = 0; at < call->count; at++)
        list_add(call->run, list, call->arguments[at]);
    return list;
}

static Datum run_concat(const Invocation *call)
{
    Datum list = list_new(call->run);
    for (size_t at = 0; at < call->count; at++)
        add_all(call->run, list, call->arguments[at]);
    return list;
}

/* Here and in the next two, the variant says whether it is at the back. */
static Datum run_push(const Invocation *call)
{
    Datum list = list_new(call->run);
    if (!call->variant)
        list_add(call->run, list, call->arguments[1]);
    add_all(call->run, list, call->arguments[0]);
    if (call->variant)
        list_add(call->run, list, call->arguments[1]);
    return list;
}

static Datum run_end(const Invocation *call)
{
    Datum list = call->arguments[0];
    return count_of(list) ? nth(list, call->variant ? count_of(list) - 1 : 0) : NIL;
}

static Datum run_without_end(const Invocation *call)
{
    Datum list = call->arguments[0], rest = list_new(call->run);
    EACH_ENTRY (entry, call->run, list)
        if (entry_at != (call->variant ? count_of(list) - 1 : 0))
            list_add(call->run, rest, entry.value);
    return rest;
}

static Datum run_reverse(const Invocation *call)
{
    Datum list = call->arguments[0], reversed = list_new(call->run);
    for (size_t at = count_of(list); at-- > 0 && spend(call->run, 1);)
        list_add(call->run, reversed, nth(list, at));
    return reversed;
}

enum {
    DROP_REPEATS,
    DROP_EMPTY,
    DROP_GIVEN
};

static Datum run_filter(const Invocation *call)
{
    Datum kept = list_new(call->run);
    EACH_ENTRY (entry, call->run, call->arguments[0]) {
        bool drops = call->variant == DROP_REPEATS ? list_has(call->run, kept, entry.value)
                                                   : call->variant == DROP_EMPTY && !is_true(entry.value);
        for (size_t at = 1; at < call->count; at++)
            drops |= are_equal(call->run, entry.value, call->arguments[at]);
        if (!drops)
            list_add(call->run, kept, entry.value);
    }
    return kept;
}

static int compare_strings(const void *a, const void *b)
{
    return span_compare(((const Entry *)a)->value.text, ((const Entry *)b)->value.text);
}

/* With the variant, sorted. */
static Datum run_to_strings(const Invocation *call)
{
    Datum list = list_new(call->run);
    EACH_ENTRY (entry, call->run, call->arguments[0]) {
        Datum text = to_string(call->run, entry.value);
        spend(call->run, 4 + text.text.size / 32);
        list_add(call->run, list, text);
    }
    if (call->variant && !call->run->error)
        vec_sort(list.collection, compare_strings);
    return list;
}

static Datum run_dict(const Invocation *call)
{
    Datum map = map_new(call->run, SHAPE_PLAIN);
    for (size_t at = 0; at < call->count; at += 2)
        map_set(call->run, map, to_string(call->run, call->arguments[at]).text,
                at + 1 < call->count ? call->arguments[at + 1] : string_from(call->run, ""));
    return map;
}

static Datum run_get(const Invocation *call)
{
    const Datum *found = map_find(call->arguments[0], text_at(call, 1));
    return found ? *found : call->variant ? string_from(call->run, "") : NIL;
}

static Datum run_has_key(const Invocation *call)
{
    return BOOLEAN(map_find(call->arguments[0], text_at(call, 1)) != NULL);
}

static Datum run_set(const Invocation *call)
{
    if (call->count > 2)
        map_set(call->run, call->arguments[0], text_at(call, 1), call->arguments[2]);
    else
        map_remove(call->run, call->arguments[0], text_at(call, 1));
    return call->arguments[0];
}

/* With the variant, the values instead. */
static Datum run_keys(const Invocation *call)
{
    Datum list = list_new(call->run);
    for (size_t at = 0; at < call->count; at++)
        EACH_ENTRY (entry, call->run, call->arguments[at])
            list_add(call->run, list, call->variant ? entry.value : key_of(entry));
    return list;
}

/* The variant says whether the named keys are those to keep. */
static Datum run_pick(const Invocation *call)
{
    Datum map = map_new(call->run, SHAPE_PLAIN);
    EACH_ENTRY (entry, call->run, call->arguments[0]) {
        bool named = false;
        for (size_t at = 1; at < call->count; at++)
            named |= are_equal(call->run, key_of(entry), call->arguments[at]);
        if (named == call->variant)
            map_set(call->run, map, entry.key, entry.value);
    }
    return map;
}

static Datum run_pluck(const Invocation *call)
{
    Datum list = list_new(call->run);
    for (size_t at = 1; at < call->count; at++) {
        const Datum *found = map_find(call->arguments[at], text_at(call, 0));
        if (found)
            list_add(call->run, list, *found);
    }
    return list;
}

static Datum run_dig(const Invocation *call)
{
    const Datum *found = &call->arguments[call->count - 1];
    for (size_t at = 0; found && at + 2 < call->count; at++)
        found = map_find(*found, to_string(call->run, call->arguments[at]).text);
    return found ? *found : call->arguments[call->count - 2];
}

static void merge(Run *run, Datum into, Datum from, bool overwrites)
{
    if (!descend(run))
        return;
    EACH_ENTRY (entry, run, from) {
        const Datum *present = map_find(into, entry.key);
        if (present && present->kind == DATUM_MAP && entry.value.kind == DATUM_MAP)
            merge(run, *present, entry.value, overwrites);
        else if (!present || overwrites || !is_true(*present))
            map_set(run, into, entry.key, entry.value);
    }
    run->depth--;
}

static Datum run_merge(const Invocation *call)
{
    for (size_t at = 1; at < call->count; at++)
        merge(call->run, call->arguments[0], call->arguments[at], call->variant);
    return call->arguments[0];
}

static Datum copy_deeply(Run *run, Datum value)
{
    if (!is_collection(value) || !descend(run))
        return value;
    Datum copy = value.kind == DATUM_MAP ? map_new(run, value.collection->shape) : list_new(run);
    EACH_ENTRY (entry, run, value) {
        if (value.kind == DATUM_MAP)
            map_set(run, copy, entry.key, copy_deeply(run, entry.value));
        else
            list_add(run, copy, copy_deeply(run, entry.value));
    }
    run->depth--;
    return copy;
}

static Datum run_copy(const Invocation *call)
{
    return copy_deeply(call->run, call->arguments[0]);
}

static Datum run_scratch(const Invocation *call)
{
    if (call->run->scratch.kind == DATUM_NIL)
        call->run->scratch = map_new(call->run, SHAPE_SCRATCH);
    return call->run->scratch;
}

/* With a second key, in a map under the first. The variant says whether it replaces a value. */
static Datum run_scratch_set(const Invocation *call)
{
    Datum map = call->arguments[0];
    if (call->count > 3) {
        const Datum *inner = map_find(map, text_at(call, 1));
        if (inner && inner->kind != DATUM_MAP)
            return fail(call->run, "\"%s\" is not a map", text_at(call, 1).data);
        map = inner ? *inner : map_new(call->run, SHAPE_PLAIN);
        map_set(call->run, call->arguments[0], text_at(call, 1), map);
    }
    Span key = text_at(call, call->count - 2);
    if (call->variant || !map_find(map, key))
        map_set(call->run, map, key, last_argument(call));
    return string_from(call->run, "");
}

static Datum run_scratch_values(const Invocation *call)
{
    Datum list = list_new(call->run);
    add_all(call->run, list, run_get(call));
    return list;
}

const Function scratch_methods[] = {
    {"Key", "ms", run_has_key, 0},
    {"Get", "ms", run_get, false},
    {"Set", "msa", run_scratch_set, true},
    {"SetX", "msa", run_scratch_set, false},
    {"MapSet", "mssa", run_scratch_set, true},
    {"MapSetX", "mssa", run_scratch_set, false},
    {"MapValues", "ms", run_scratch_values, 0},
    {0},
};

const Function collection_builtins[] = {
    {"contains +has +mustHas", "aa", run_contains, 1},
    {"in", "aa", run_contains, 0},
    {"containsAll", "la", run_contains_many, ALL},
    {"containsAny", "la", run_contains_many, 0},
    {"containsNone", "la", run_contains_many, NEGATED},
    {"containsNotAll", "la", run_contains_many, ALL | NEGATED},
    {"+default", "a?a", run_default, 0},
    {"+empty", "a", run_empty, 0},
    {"+coalesce", "a*", run_coalesce, 0},
    {"+all", "a*", run_all_or_any, true},
    {"+any", "a*", run_all_or_any, false},
    {"+ternary", "aab", run_ternary, 0},
    {"+deepEqual", "aa", run_deep_equal, 0},
    {"+list +tuple", "a*", run_list, 0},
    {"+concat", "l*", run_concat, 0},
    {"+append +push +mustAppend", "la", run_push, true},
    {"+prepend +mustPrepend", "la", run_push, false},
    {"+first +mustFirst", "l", run_end, false},
    {"+last +mustLast", "l", run_end, true},
    {"+rest +mustRest", "l", run_without_end, false},
    {"+initial +mustInitial", "l", run_without_end, true},
    {"+reverse +mustReverse", "l", run_reverse, 0},
    {"+uniq +mustUniq", "l", run_filter, DROP_REPEATS},
    {"+compact +mustCompact", "l", run_filter, DROP_EMPTY},
    {"+without +mustWithout", "la*", run_filter, DROP_GIVEN},
    {"+toStrings", "l", run_to_strings, false},
    {"+sortAlpha", "l", run_to_strings, true},
    {"+dict", "a*", run_dict, 0},
    {"+get", "ms", run_get, true},
    {"+hasKey", "ms", run_has_key, 0},
    {"+set", "msa", run_set, 0},
    {"+unset", "ms", run_set, 0},
    {"+keys", "m*", run_keys, false},
    {"+values", "m", run_keys, true},
    {"+pick", "ms*", run_pick, true},
    {"+omit", "ms*", run_pick, false},
    {"+pluck", "sm*", run_pluck, 0},
    {"+dig", "saaa*", run_dig, 0},
    {"mergeMap +merge +mustMerge", "mm*", run_merge, false},
    {"mergeMapWithOverride +mergeOverwrite +mustMergeOverwrite", "mm*", run_merge, true},
    {"+deepCopy +mustDeepCopy", "a", run_copy, 0},
    {"scratch", "", run_scratch, 0},
    {0},
};
