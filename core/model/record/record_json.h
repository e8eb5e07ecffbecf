/* Records as JSON. */
#pragma once

#include "model/record/record.h"

/* NULL is written as null, and so are empty lists and maps. */
void record_write_json(JsonWriter *json, const void *record);
/* Writes by another table for the same struct, such as the short form that lists use. */
void record_write_json_as(JsonWriter *json, const Type *view, const void *record);
/* The keys and values alone, into an object that the caller has begun. */
void record_write_members(JsonWriter *json, const Type *view, const void *record);
/* One field's value. */
void field_write_json(JsonWriter *json, const void *record, const Field *field);
char *record_to_json(const void *record, bool pretty);

/* The field with this JSON name, in any letter case, or NULL. */
const Field *type_find_json_field(const Type *type, const char *name);

enum {
    MOST_UNKNOWN_KEYS = 1000 /* that are reported */
};

/* Makes a record in `*(void **)record`. Null is "not given". An error names the path to the wrong value.
 * The paths of unknown keys that hold something are added to `unknown`, for the caller to report; if that
 * is NULL, such a key is an error. */
MUST_USE Error *record_from_json(const Type *type, const json_t *json, Strings *unknown, void *record);
MUST_USE Error *record_parse_json(const Type *type, const char *text, size_t size, Strings *unknown, void *record);

/* Writes a steady time (see state/steady_time.h) as the wall clock had it. 0 stays 0. */
static inline void json_write_steady_time(JsonWriter *json, int64_t steady_ns, int64_t clock_offset_ns)
{
    json_write_string(json, time_format(steady_ns ? saturating_add(steady_ns, clock_offset_ns) : 0).text);
}
