/* Writes JSON straight into a buffer, with no tree in between. Bytes that are not UTF-8 become U+FFFD. */
#pragma once

#include "base/data/buf.h"

/* Set `out`, and `pretty` for indented lines. */
typedef struct {
    Buf *out;
    bool pretty;
    int depth;
    bool has_items, after_key;
} JsonWriter;

void json_begin_object(JsonWriter *json);
void json_end_object(JsonWriter *json);
void json_begin_array(JsonWriter *json);
void json_end_array(JsonWriter *json);
void json_write_key(JsonWriter *json, const char *key);

void json_write_null(JsonWriter *json);
void json_write_bool(JsonWriter *json, bool value);
void json_write_int(JsonWriter *json, int64_t value);
/* Infinity and NaN are written as null. */
void json_write_float(JsonWriter *json, double value);
/* NULL is written as "". */
void json_write_string(JsonWriter *json, const char *text);
void json_write_sized_string(JsonWriter *json, const char *text, size_t size);
void json_write_base64(JsonWriter *json, const void *data, size_t size);

/* A key and its value. */
void json_put_bool(JsonWriter *json, const char *key, bool value);
void json_put_int(JsonWriter *json, const char *key, int64_t value);
void json_put_float(JsonWriter *json, const char *key, double value);
void json_put_string(JsonWriter *json, const char *key, const char *text);
/* A key and the start of its value. */
void json_put_object(JsonWriter *json, const char *key);
void json_put_array(JsonWriter *json, const char *key);
