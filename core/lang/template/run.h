/* One run of a template: its values, its limits and its first error. Private to this folder.
 *
 * Values live until the run ends. After a failure every function here still returns something harmless, so a caller
 * need look at `error` only where it loops. */
#pragma once

#include "base/data/hash.h"
#include "lang/template/template.h"

typedef struct {
    const char *data; /* followed by a NUL byte, in a Datum */
    size_t size;
} Span;

typedef enum {
    DATUM_NIL,
    DATUM_BOOL,
    DATUM_INT,
    DATUM_FLOAT,
    DATUM_STRING,
    DATUM_LIST,
    DATUM_MAP,
    DATUM_TIME,     /* Unix nanoseconds, in UTC */
    DATUM_DURATION, /* nanoseconds */
} DatumKind;

/* What Go's type would add to a list or a map. */
typedef enum {
    SHAPE_PLAIN,
    SHAPE_STRINGS,  /* a key that is missing reads as "" */
    SHAPE_STRUCT,   /* a key that is missing is an error */
    SHAPE_METADATA, /* of a variable: as SHAPE_STRUCT, but it prints as its path */
    SHAPE_ITEMS,    /* of a variable: as SHAPE_STRINGS, with methods */
    SHAPE_SCRATCH,
} Shape;

typedef struct Collection Collection;

typedef struct {
    DatumKind kind;
    union {
        bool boolean;
        int64_t integer;
        double real;
        Span text;
        Collection *collection;
    };
    const char *item_key; /* set in a string that is an item of a variable */
} Datum;

typedef struct {
    Span key; /* only in a map */
    Datum value;
} Entry;

struct Collection {
    Entry *items; /* a map's are sorted by key */
    size_t count, capacity;
    Shape shape;
    bool is_frozen; /* other runs read it too: see `needs_own_values` */
    Datum metadata; /* of SHAPE_ITEMS */
};

typedef struct Body Body;

typedef struct {
    const Template *block;
    const TemplateWorld *world;
    Rendering *rendering;
    AnswerCache *cache;    /* may be NULL */
    bool needs_own_values; /* it failed at changing a frozen map, and must run again without the cache */
    Error *error;
    int line, depth;
    bool takes_any_function; /* only to be parsed, never executed */
    const char *function;    /* the one that is running, or NULL */
    size_t steps, memory_bytes;
    VEC(void *) blocks;
    char *room; /* what is left of the last small block */
    size_t room_bytes;
    Hash definitions; /* Bodies, by name */
    Hash functions;   /* those that have been looked up, by name */
    Hash answers;     /* Datums, by kind and subject */
    Datum scratch;
} Run;

void run_free(Run *run);
#define AUTO_RUN CLEANUP(run_free)
/* Keeps only the first failure. Returns nil. */
Datum fail(Run *run, const char *format, ...) PRINTF_LIKE(2, 3);
/* The same with an error, which it frees. Returns whether there was one. */
bool fail_on(Run *run, Error *error);
/* These two return whether the run goes on. Each `descend` that does is followed by `run->depth--`. */
bool spend(Run *run, size_t steps);
bool descend(Run *run);
/* Zeroed. */
void *run_allocate(Run *run, size_t size) __attribute__((returns_nonnull));
/* Appends, unless the run has failed or the text would grow beyond its limit. */
void emit(Run *run, Buf *out, Span text);
void emit_repeated(Run *run, Buf *out, Span text, int64_t times);

static inline Span span_of(const char *text)
{
    return (Span){text_or_empty(text), strlen(text_or_empty(text))};
}

static inline Span span_of_buf(const Buf *buf)
{
    return (Span){buf_text(buf), buf->size};
}

int span_compare(Span a, Span b);
bool span_starts_with(Span text, Span prefix);
bool span_ends_with(Span text, Span suffix);
/* The next character, or U+FFFD for a byte that is not UTF-8. Moves `at` past it. */
uint32_t span_next(Span text, size_t *at);
void add_character(Buf *out, uint32_t character);

#define NIL ((Datum){.kind = DATUM_NIL})
#define BOOLEAN(value) ((Datum){.kind = DATUM_BOOL, .boolean = (value)})
#define INTEGER(value) ((Datum){.kind = DATUM_INT, .integer = (int64_t)(value)})
#define REAL(value) ((Datum){.kind = DATUM_FLOAT, .real = (value)})
/* These two copy. */
Datum string_new(Run *run, Span text);
Datum string_from(Run *run, const char *text);
Datum list_new(Run *run);
Datum map_new(Run *run, Shape shape);

void list_add(Run *run, Datum list, Datum item);
/* The key is a Datum's, or a constant. */
void map_set(Run *run, Datum map, Span key, Datum value);
/* NULL if it is absent. Good until the map changes. */
Datum *map_find(Datum map, Span key);
void map_remove(Run *run, Datum map, Span key);
/* Nil if it is absent, or `map` is no map. */
Datum map_get(Datum map, const char *key);

static inline bool is_collection(Datum value)
{
    return value.kind == DATUM_LIST || value.kind == DATUM_MAP;
}

static inline bool is_number(Datum value)
{
    return value.kind == DATUM_INT || value.kind == DATUM_FLOAT;
}

static inline double real_of(Datum number)
{
    return number.kind == DATUM_FLOAT ? number.real : (double)number.integer;
}

/* 0 for what is no collection. */
static inline size_t count_of(Datum value)
{
    return is_collection(value) ? value.collection->count : 0;
}

static inline Datum nth(Datum collection, size_t position)
{
    return collection.collection->items[position].value;
}

/* Declares `entry` as a copy of each entry of a list or map, while the run goes on. Each costs a step. */
#define EACH_ENTRY(entry, run, datum)                                                                                  \
    for (size_t entry##_at = 0, entry##_on = 1; entry##_on && entry##_at < count_of(datum) && spend(run, 1);           \
         entry##_on = !entry##_on, entry##_at++)                                                                       \
        for (Entry entry = (datum).collection->items[entry##_at]; entry##_on; entry##_on = 0)

bool is_true(Datum value);
bool are_equal(Run *run, Datum a, Datum b);
bool list_has(Run *run, Datum list, Datum item);
/* For messages: "a string". */
const char *kind_name(DatumKind kind);
