/* The values of the language. They never change once made, so they are shared freely. */
#pragma once

#include "base/data/buf.h"
#include "base/data/value.h"
#include "lang/hcl/hcl.h"

/* The items of a list, set or map have one type. Those of a tuple or object may differ. */
typedef enum {
    HCL_NULL,
    HCL_BOOL,
    HCL_NUMBER,
    HCL_STRING,
    HCL_TUPLE,
    HCL_LIST,
    HCL_SET,
    HCL_OBJECT,
    HCL_MAP
} HclKind;

typedef struct HclValue HclValue;
typedef struct HclReal HclReal;

struct HclValue {
    HclKind kind : 8;
    unsigned depth : 8;
    uint32_t weight; /* about its bytes when written out */
    union {
        bool boolean;
        struct {
            int64_t integer;
            const HclReal *real; /* NULL exactly when the number is whole and fits `integer` */
        };
        struct {
            const char *text; /* UTF-8 in normal form C, with no NUL byte inside */
            size_t size;
        };
        struct {
            const HclValue **items; /* a set's are sorted */
            const HclValue **keys;  /* of an object or map: sorted strings, one for each item */
            size_t count;
        };
    };
};

typedef VEC(const HclValue *) HclValues;

extern const HclValue hcl_null;
const HclValue *hcl_bool(bool boolean);
const HclValue *hcl_int(Hcl *hcl, int64_t integer);
const HclValue *hcl_string(Hcl *hcl, const char *text, size_t size);
const HclValue *hcl_text(Hcl *hcl, const char *text);
const HclValue *hcl_buf_string(Hcl *hcl, const Buf *text);
/* A tuple, list or set. Copies the array. */
const HclValue *hcl_sequence(Hcl *hcl, HclKind kind, const HclValue *const *items, size_t count);
/* An object or map from keys and values in turn. Of equal keys the last counts. */
const HclValue *hcl_mapping(Hcl *hcl, HclKind kind, const HclValues *pairs);
/* A collection of the given kind with the keys or the length of `shape`, and other items. */
const HclValue *hcl_with_items(Hcl *hcl, HclKind kind, const HclValue *shape, const HclValue *const *items);

static inline bool hcl_is_collection(const HclValue *value)
{
    return value->kind >= HCL_TUPLE;
}

static inline bool hcl_is_mapping(const HclValue *value)
{
    return value->kind >= HCL_OBJECT;
}

static inline bool hcl_is_sequence(const HclValue *value)
{
    return hcl_is_collection(value) && !hcl_is_mapping(value);
}

/* NULL if the object or map lacks the key. */
const HclValue *hcl_member(const HclValue *mapping, const char *key);
/* What a loop calls an item: its key, its position, or in a set the item itself. */
const HclValue *hcl_key_at(Hcl *hcl, const HclValue *collection, size_t position);
/* The order of sets. 0 means equal, which values of different kinds never are. */
int hcl_compare(Hcl *hcl, const HclValue *a, const HclValue *b);
/* For messages: "a string", "null". */
const char *hcl_kind_name(HclKind kind);

/* Compact JSON, escaped as jsonencode() does. */
void hcl_add_json(Hcl *hcl, Buf *out, const HclValue *value);
/* A copy that the caller owns and that outlives the reading. */
Value *hcl_export(Hcl *hcl, const HclValue *value);
