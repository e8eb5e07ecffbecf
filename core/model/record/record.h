/* Records: structs that are described once, in a table of fields. JSON, the wire form, job-file decoding,
 * copy, comparison and free are walks over that table.
 *
 * A record starts with a Record and is reference-counted, by one thread. Once it is shared it does not
 * change: clone it, change the clone, and put that in its place.
 *
 * The same tables describe plain structs, which have no Record: the SDK's, and the arguments and results of a plugin's
 * methods. Those are only freed, and sent to and from an isolated plugin (plugin/host/marshal.h). */
#pragma once

#include "base/data/buf.h"
#include "base/data/id.h"
#include "base/data/string_map.h"
#include "base/data/text.h"
#include "base/data/units.h"
#include "base/data/value.h"

typedef struct Type Type;

typedef struct {
    const Type *type;
    uint32_t references;
    uint32_t unset; /* a bit for each FIELD_OPTIONAL field that was not given */
} Record;

typedef VEC(void *) Records;
typedef VEC(Id) Ids;

static inline int compare_id_items(const void *a, const void *b)
{
    return id_compare(*(const Id *)a, *(const Id *)b);
}

/* For ids that are sorted by compare_id_items. */
static inline bool sorted_ids_have(const Ids *ids, Id id)
{
    return ids->count && bsearch(&id, ids->items, ids->count, sizeof id, compare_id_items);
}

typedef struct {
    char *key;
    int64_t value;
} IntPair;
typedef VEC(IntPair) IntMap; /* sorted by key */

typedef enum {
    FIELD_BOOL,       /* bool */
    FIELD_ENUM,       /* uint8_t: a position in `names`, which therefore only grows at its end */
    FIELD_INT,        /* int64_t */
    FIELD_DURATION,   /* int64_t nanoseconds: "30s" in a file */
    FIELD_TIME,       /* int64_t Unix nanoseconds: RFC 3339 in JSON */
    FIELD_FLOAT,      /* double */
    FIELD_ID,         /* Id */
    FIELD_STRING,     /* char *: NULL when not given, which reads as "" */
    FIELD_BYTES,      /* Buf: base64 in JSON */
    FIELD_STRINGS,    /* Strings */
    FIELD_INTS,       /* Ints */
    FIELD_IDS,        /* Ids */
    FIELD_STRING_MAP, /* StringMap */
    FIELD_INT_MAP,    /* IntMap */
    FIELD_VALUE,      /* Value * */
    FIELD_RECORD,     /* a pointer to a record of `type`, or NULL */
    FIELD_LIST,       /* a VEC of pointers to records of `type`, none NULL */
    FIELD_MAP,        /* the same, but in JSON an object keyed by each record's first field, a string */
    FIELD_COMPUTED,   /* no member: `write` adds its value to JSON, and input of that name is passed over */
    /* Only in plain structs. */
    FIELD_INT32,        /* int32_t, or a C enum */
    FIELD_FD,           /* int: a borrowed descriptor, or -1 */
    FIELD_CHARS,        /* char[length] */
    FIELD_STRING_ARRAY, /* char **, which ends with NULL */
    FIELD_TREE,         /* OrchValue *, in one allocation */
    FIELD_STRUCT,       /* a pointer to a plain struct of `type`, or NULL */
    FIELD_STRUCT_ARRAY, /* an array of such pointers, which ends with NULL */
} FieldKind;

enum {
    /* For a bool, enum, number or list of strings, "not given" differs from zero: it is null in JSON until defaults are
     * filled in. The wire form does not keep that difference. A type has at most 32 such fields. */
    FIELD_OPTIONAL = 1 << 0,
    FIELD_LABEL = 1 << 1,       /* in a file, the label of the record's block */
    FIELD_FROM_SERVER = 1 << 2, /* bookkeeping, which record_same_spec and diffs pass over */
    FIELD_REQUIRED = 1 << 3,    /* a record or id without which the wire form is refused */
    FIELD_NAMING = 1 << 4,      /* tells a record from the others of its list, as a label does */
    FIELD_NEVER_NULL = 1 << 5,  /* a list or map that is [] or {} in JSON when it is empty */
    FIELD_OMIT_EMPTY = 1 << 6,  /* it is left out of JSON when it is empty */
    /* No user asked for it. Where it, or a field inside it, is too new for the cluster, it is left out of the log, and
     * the command is not refused. */
    FIELD_ADVISORY = 1 << 7,
};

/* What a field of a job, a group or a task bears on. Each of their rows must say. */
enum {
    BEARS_ON_NEITHER = 1 << 0,
    BEARS_ON_PLACEMENT = 1 << 1, /* which nodes suit the group, or how well: groups that differ in it wait apart */
    BEARS_ON_TASKS = 1 << 2,     /* what runs: a change to it replaces the allocations */
    BEARS_ON_BOTH = BEARS_ON_PLACEMENT | BEARS_ON_TASKS,
};

/* The values of an enum from `first` on came with the cluster version `since`. */
typedef struct {
    uint8_t first, since;
} NewValues;

typedef struct {
    uint16_t wire; /* never reused within a type; 0 if the field is neither stored nor sent */
    uint16_t offset;
    uint8_t kind, flags;
    uint8_t since; /* the cluster version that brought it, unless that is the first: see cluster_version.h */
    uint8_t bears;
    const char *json; /* NULL if it is not in JSON */
    const char *file; /* its name in a job or configuration file, or NULL */
    union {
        const Type *type;
        const char *const *names; /* ends with NULL */
        void (*write)(JsonWriter *json, const void *record);
        const char *default_text;
        size_t length;
    };
    int64_t default_number;
    const NewValues *new_values; /* see NEW_VALUES */
} Field;

struct Type {
    const char *name;
    size_t size;
    const Field *fields;
    size_t field_count;
    _Atomic uint64_t *owning_fields; /* a memo of record.c's */
    bool starts_with_size;           /* it is a struct of the SDK's */
};

/* clang-format off */
#define FIELD_SIZE_BOOL       sizeof(bool)
#define FIELD_SIZE_ENUM       sizeof(uint8_t)
#define FIELD_SIZE_INT        sizeof(int64_t)
#define FIELD_SIZE_DURATION   sizeof(int64_t)
#define FIELD_SIZE_TIME       sizeof(int64_t)
#define FIELD_SIZE_FLOAT      sizeof(double)
#define FIELD_SIZE_ID         sizeof(Id)
#define FIELD_SIZE_STRING     sizeof(char *)
#define FIELD_SIZE_BYTES      sizeof(Buf)
#define FIELD_SIZE_STRINGS    sizeof(Strings)
#define FIELD_SIZE_INTS       sizeof(Ints)
#define FIELD_SIZE_IDS        sizeof(Ids)
#define FIELD_SIZE_STRING_MAP sizeof(StringMap)
#define FIELD_SIZE_INT_MAP    sizeof(IntMap)
#define FIELD_SIZE_VALUE      sizeof(void *)
#define FIELD_SIZE_RECORD     sizeof(void *)
#define FIELD_SIZE_LIST       sizeof(Records)
#define FIELD_SIZE_MAP        sizeof(Records)
#define FIELD_SIZE_INT32      sizeof(int32_t)
#define FIELD_SIZE_FD         sizeof(int)
#define FIELD_SIZE_TREE       sizeof(void *)
#define FIELD_SIZE_STRUCT     sizeof(void *)
#define FIELD_SIZE_STRING_ARRAY sizeof(void *)
#define FIELD_SIZE_STRUCT_ARRAY sizeof(void *)

/* A row of a table. It does not compile if the member has the wrong size for its kind.
 *     FIELD(Job, priority, INT, 7, "Priority", .file = "priority", .flags = FIELD_OPTIONAL, .default_number = 50) */
#define FIELD(Struct, member, KIND, number, json_name, ...)                                                    \
    {.wire = (number), .kind = FIELD_##KIND, .json = (json_name),                                              \
     .offset = offsetof(Struct, member) /                                                                      \
               sizeof(char[sizeof(__typeof__(((Struct *)0)->member)) == FIELD_SIZE_##KIND ? 1 : -1]),          \
     __VA_ARGS__}
/* In the row of an enum that has grown, oldest first: NEW_VALUES({STOP_THIS, 2}, {STOP_THAT, 3}) */
#define NEW_VALUES(...) .new_values = (const NewValues[]){__VA_ARGS__, {0}}
/* With NULL for a function, the field is only passed over in input. */
#define COMPUTED(json_name, function) {.kind = FIELD_COMPUTED, .json = (json_name), .write = (function)}
/* Rows for plugins' structs, whose fields go by their members' names. */
#define MEMBER(Struct, member, KIND, ...) FIELD(Struct, member, KIND, 0, #member, __VA_ARGS__)
#define CHARS(Struct, member)                                                                                  \
    {.kind = FIELD_CHARS, .json = #member, .offset = offsetof(Struct, member), .length = sizeof(((Struct *)0)->member)}

#define TYPE_OF(Struct, is_sized, ...)                                                                         \
    {#Struct, sizeof(Struct), (const Field[]){__VA_ARGS__}, sizeof((const Field[]){__VA_ARGS__}) / sizeof(Field), \
     (_Atomic uint64_t[1]){0}, (is_sized)}
/* const Type job_type = TYPE(Job, FIELD(...), FIELD(...)); */
#define TYPE(Struct, ...) TYPE_OF(Struct, false, __VA_ARGS__)
/* For a struct of the SDK. Follow it with ENDS_WITH, so that the table grows when the struct does. */
#define SDK_TYPE(Struct, ...) TYPE_OF(Struct, true, __VA_ARGS__)
#define ENDS_WITH(Struct, member)                                                                              \
    _Static_assert(sizeof(Struct) - offsetof(Struct, member) - sizeof(__typeof__(((Struct *)0)->member)) <     \
                   _Alignof(Struct), #Struct " has a new member, which needs a row in its table")

/* Starts a record on the stack that borrows all it points to, to be encoded and never unreferenced:
 *     Reply reply = {RECORD_OF(reply_type), .name = job->name}; */
#define RECORD_OF(its_type) .record = {.type = &(its_type)}
/* clang-format on */

#define TYPE_EACH_FIELD(field, type)                                                                                   \
    for (const Field *field = (type)->fields; field < (type)->fields + (type)->field_count; field++)

static inline const Type *record_type(const void *record)
{
    return ((const Record *)record)->type;
}

static inline void *field_in(const void *record, const Field *field)
{
    return (char *)record + field->offset;
}

/* All zeros, with one reference. */
void *record_new(const Type *type) __attribute__((returns_nonnull));
/* The same, with every optional field not given. */
void *record_new_unset(const Type *type) __attribute__((returns_nonnull));

/* From now on this thread, which must last as long as the process, keeps the memory of some freed records for new ones.
 * They come and go by the thousand, which is more than malloc is quick for. */
void records_keep_spares(void);

/* These accept NULL. */
void *record_ref(const void *record);
void record_unref(const void *record);
/* A new record that shares the records inside it. Members that are not in the table are copied as bits. */
void *record_clone(const void *record);
/* A new record that shares nothing. */
void *record_copy(const void *record);
bool record_equal(const void *a, const void *b);
/* Equal but for FIELD_FROM_SERVER fields. */
bool record_same_spec(const void *a, const void *b);

static inline void record_unref_pointee(void *variable)
{
    record_unref(*(void **)variable);
}
#define AUTO_RECORD CLEANUP(record_unref_pointee)

/* Puts a record, whose reference it takes over, in the pointer at `slot`, and drops what was there. */
void record_replace(void *slot, const void *record);

/* A plain struct of zeros, but for the size that the SDK's start with. A NULL type gives NULL. */
void *struct_new(const Type *type);
/* Frees what the fields of a plain struct hold, and zeroes them. Either may be NULL. */
void struct_clear(const Type *type, void *plain);
/* The same, and frees the struct. */
void struct_free(const Type *type, void *plain);

/* `list` is a VEC of pointers to records. */
void records_free(void *list);
#define AUTO_RECORDS CLEANUP(records_free)
/* Appends a new record to the list, and returns it. */
void *records_add_new(void *list, const Type *type) __attribute__((returns_nonnull));
/* The record in the list whose first field is this string, or NULL. */
void *records_find(const void *list, const char *key);
bool records_equal(const void *a, const void *b);

/* Whether the field is zero, empty or NULL. */
static inline bool field_is_empty(const void *record, const Field *field)
{
    const void *member = field_in(record, field);
    switch ((FieldKind)field->kind) {
    case FIELD_BOOL:
    case FIELD_ENUM:
        return *(const uint8_t *)member == 0;
    case FIELD_INT:
    case FIELD_DURATION:
    case FIELD_TIME:
        return *(const int64_t *)member == 0;
    case FIELD_FLOAT:
        return *(const double *)member == 0;
    case FIELD_ID:
        return !id_is_set(*(const Id *)member);
    case FIELD_STRING:
        return text_is_empty(*(char *const *)member);
    case FIELD_VALUE:
        return value_kind(*(Value *const *)member) == VALUE_NULL;
    case FIELD_RECORD:
        return !*(void *const *)member;
    case FIELD_COMPUTED:
        return true;
    default:
        return ((const Records *)member)->count == 0;
    }
}

/* Empty and NULL count as equal. */
bool field_equal(const void *a, const void *b, const Field *field);
/* Frees what the field holds and zeroes it. */
void field_clear(void *record, const Field *field);
/* The record's label or other name, or NULL if its type has none. */
const char *record_label(const void *record);
/* The value of an enum's name, or an error that lists the names. */
MUST_USE Error *field_parse_enum(const Field *field, const char *name, uint8_t *value);

/* Not given: an optional field that is marked so, an empty string, or a record, value, list or map that is NULL. */
bool field_is_unset(const void *record, const Field *field);
/* Does nothing unless the field is optional. */
void field_mark_unset(void *record, const Field *field, bool unset);
const Field *record_field_at(const void *record, const void *member);
#define record_is_unset(pointer, member) field_is_unset(pointer, record_field_at(pointer, &(pointer)->member))
/* Assigns to an optional field. */
#define record_give(pointer, member, value)                                                                            \
    ((pointer)->member = (value), field_mark_unset(pointer, record_field_at(pointer, &(pointer)->member), false))

/* Gives each field that is not given a copy of the parent's. Does not descend. The parent may be NULL. */
void record_inherit(void *record, const void *parent);
/* Gives each field that is not given its table's default, here and in the records inside. */
void record_fill_defaults(void *record);

/* 0 if the key is absent. */
int64_t int_map_get(const IntMap *map, const char *key);
void int_map_add(IntMap *map, const char *key, int64_t amount);
void int_map_free(IntMap *map);
