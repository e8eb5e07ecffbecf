/* A run's memory and limits, and its values. */
#include "lang/template/run.h"

#include <unistr.h>

enum {
    BLOCK_BYTES = 16 << 10,
    ALIGNMENT = 8,
    BYTES_PER_STEP = 64
};

void run_free(Run *run)
{
    VEC_EACH (block, &run->blocks)
        free(block);
    vec_free(&run->blocks);
    hash_free(&run->definitions);
    hash_free(&run->functions);
    hash_free(&run->answers);
    error_free(run->error);
}

Datum fail(Run *run, const char *format, ...)
{
    if (run->error)
        return NIL;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = xvasprintf(format, arguments);
    va_end(arguments);
    AUTO_BUF Buf printable = {0};
    text_add_printable(&printable, message);
    run->error = error_new(ERROR_INVALID, "line %d: %s%s%.500s", run->line, text_or_empty(run->function),
                           run->function ? ": " : "", buf_text(&printable));
    return NIL;
}

bool fail_on(Run *run, Error *error)
{
    AUTO_ERROR Error *taken = error;
    if (taken)
        fail(run, "%s", taken->message);
    return taken != NULL;
}

bool spend(Run *run, size_t steps)
{
    run->steps += MIN(steps, (size_t)TEMPLATE_MAX_STEPS + 1);
    if (run->steps > TEMPLATE_MAX_STEPS)
        fail(run, "the template takes more than %d steps", TEMPLATE_MAX_STEPS);
    return !run->error;
}

bool descend(Run *run)
{
    if (run->depth >= TEMPLATE_MAX_DEPTH)
        fail(run, "the template or its data is nested more than %d deep", TEMPLATE_MAX_DEPTH);
    if (!spend(run, 1))
        return false;
    run->depth++;
    return true;
}

void *run_allocate(Run *run, size_t size)
{
    size = (size / ALIGNMENT + 1) * ALIGNMENT;
    run->memory_bytes += size;
    if (run->memory_bytes > TEMPLATE_MAX_MEMORY_BYTES)
        fail(run, "the template needs more than %d MiB of memory", TEMPLATE_MAX_MEMORY_BYTES >> 20);
    if (size > BLOCK_BYTES / 8) {
        vec_push(&run->blocks, xcalloc(1, size));
        return vec_last(&run->blocks);
    }
    if (size > run->room_bytes) {
        run->room = xcalloc(1, BLOCK_BYTES);
        run->room_bytes = BLOCK_BYTES;
        vec_push(&run->blocks, run->room);
    }
    run->room_bytes -= size;
    return run->room + run->room_bytes;
}

void emit(Run *run, Buf *out, Span text)
{
    if (out->size + text.size > TEMPLATE_MAX_BYTES)
        fail(run, "the output is larger than %d MiB", TEMPLATE_MAX_BYTES >> 20);
    if (spend(run, text.size / BYTES_PER_STEP))
        buf_add(out, text.data, text.size);
}

void emit_repeated(Run *run, Buf *out, Span text, int64_t times)
{
    for (int64_t done = 0; text.size && done < times && spend(run, done % 16 == 0); done++)
        emit(run, out, text);
}

int span_compare(Span a, Span b)
{
    int order = memcmp(a.data, b.data, MIN(a.size, b.size));
    return order ? order : COMPARE(a.size, b.size);
}

bool span_starts_with(Span text, Span prefix)
{
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

bool span_ends_with(Span text, Span suffix)
{
    return text.size >= suffix.size && memcmp(text.data + text.size - suffix.size, suffix.data, suffix.size) == 0;
}

uint32_t span_next(Span text, size_t *at)
{
    ucs4_t character;
    int length = u8_mbtoucr(&character, (const uint8_t *)text.data + *at, text.size - *at);
    *at += length > 0 ? (size_t)length : 1;
    return length > 0 ? character : 0xfffd;
}

void add_character(Buf *out, uint32_t character)
{
    uint8_t bytes[6];
    int length = u8_uctomb(bytes, character, sizeof bytes);
    if (length > 0)
        buf_add(out, bytes, (size_t)length);
    else
        buf_add_text(out, "\xef\xbf\xbd");
}

Datum string_new(Run *run, Span text)
{
    if (text.size > TEMPLATE_MAX_BYTES)
        fail(run, "a string is larger than %d MiB", TEMPLATE_MAX_BYTES >> 20);
    if (run->error || !text.size)
        return (Datum){.kind = DATUM_STRING, .text = span_of("")};
    char *copy = run_allocate(run, text.size + 1);
    memcpy(copy, text.data, text.size);
    return (Datum){.kind = DATUM_STRING, .text = {copy, text.size}};
}

Datum string_from(Run *run, const char *text)
{
    return string_new(run, span_of(text));
}

Datum list_new(Run *run)
{
    return (Datum){.kind = DATUM_LIST, .collection = run_allocate(run, sizeof(Collection))};
}

Datum map_new(Run *run, Shape shape)
{
    Datum map = {.kind = DATUM_MAP, .collection = run_allocate(run, sizeof(Collection))};
    map.collection->shape = shape;
    return map;
}

static void insert(Run *run, Collection *collection, size_t at, Entry entry)
{
    size_t moved_bytes = (collection->count - at) * sizeof entry;
    if (!spend(run, moved_bytes / BYTES_PER_STEP / 16))
        return;
    if (collection->count == collection->capacity) {
        collection->capacity = MAX(4, 2 * collection->capacity);
        Entry *grown = run_allocate(run, collection->capacity * sizeof entry);
        if (collection->count)
            memcpy(grown, collection->items, collection->count * sizeof entry);
        collection->items = grown;
    }
    memmove(collection->items + at + 1, collection->items + at, moved_bytes);
    collection->items[at] = entry;
    collection->count++;
}

void list_add(Run *run, Datum list, Datum item)
{
    insert(run, list.collection, list.collection->count, (Entry){.value = item});
}

static bool locate(const Collection *map, Span key, size_t *at)
{
    size_t low = 0, high = map->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (span_compare(map->items[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *at = low;
    return low < map->count && span_compare(map->items[low].key, key) == 0;
}

static bool may_change(Run *run, Datum map)
{
    if (!map.collection->is_frozen)
        return true;
    run->needs_own_values = true;
    fail(run, "the map is frozen");
    return false;
}

void map_set(Run *run, Datum map, Span key, Datum value)
{
    size_t at;
    if (!may_change(run, map))
        return;
    spend(run, key.size / BYTES_PER_STEP);
    if (locate(map.collection, key, &at))
        map.collection->items[at].value = value;
    else
        insert(run, map.collection, at, (Entry){key, value});
}

Datum *map_find(Datum map, Span key)
{
    size_t at;
    return map.kind == DATUM_MAP && locate(map.collection, key, &at) ? &map.collection->items[at].value : NULL;
}

void map_remove(Run *run, Datum map, Span key)
{
    size_t at;
    Collection *entries = map.collection;
    if (may_change(run, map) && locate(entries, key, &at) && spend(run, entries->count / 16))
        memmove(entries->items + at, entries->items + at + 1, (--entries->count - at) * sizeof(Entry));
}

Datum map_get(Datum map, const char *key)
{
    const Datum *found = map_find(map, span_of(key));
    return found ? *found : NIL;
}

bool is_true(Datum value)
{
    switch (value.kind) {
    case DATUM_NIL:
        return false;
    case DATUM_BOOL:
        return value.boolean;
    case DATUM_FLOAT:
        return value.real != 0;
    case DATUM_STRING:
        return value.text.size > 0 || value.item_key;
    case DATUM_LIST:
    case DATUM_MAP:
        return count_of(value) > 0;
    default:
        return value.integer != 0;
    }
}

static bool collections_are_equal(Run *run, Datum a, Datum b)
{
    if (count_of(a) != count_of(b) || !descend(run))
        return false;
    bool equal = true;
    for (size_t at = 0; equal && at < count_of(a); at++) {
        const Entry *left = &a.collection->items[at], *right = &b.collection->items[at];
        spend(run, left->key.size / BYTES_PER_STEP);
        equal = (a.kind == DATUM_LIST || span_compare(left->key, right->key) == 0) &&
                are_equal(run, left->value, right->value);
    }
    run->depth--;
    return equal;
}

bool are_equal(Run *run, Datum a, Datum b)
{
    if (!spend(run, 1) || a.kind != b.kind)
        return is_number(a) && is_number(b) && real_of(a) == real_of(b);
    switch (a.kind) {
    case DATUM_NIL:
        return true;
    case DATUM_BOOL:
        return a.boolean == b.boolean;
    case DATUM_FLOAT:
        return a.real == b.real;
    case DATUM_STRING:
        return a.text.size == b.text.size && spend(run, a.text.size / BYTES_PER_STEP) &&
               span_compare(a.text, b.text) == 0;
    case DATUM_LIST:
    case DATUM_MAP:
        return collections_are_equal(run, a, b);
    default:
        return a.integer == b.integer;
    }
}

bool list_has(Run *run, Datum list, Datum item)
{
    EACH_ENTRY (entry, run, list)
        if (are_equal(run, entry.value, item))
            return true;
    return false;
}

const char *kind_name(DatumKind kind)
{
    static const char *const names[] = {"no value", "a boolean", "an integer", "a float",   "a string",
                                        "a list",   "a map",     "a time",     "a duration"};
    return names[kind];
}
