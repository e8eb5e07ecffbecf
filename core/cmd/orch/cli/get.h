/* Reads an agent's JSON. A path is keys joined by dots, and what is absent or of another type reads as NULL, "", 0 or
 * false, so that no answer can crash a command. All is borrowed unless said otherwise. */
#pragma once

#include <jansson.h>

#include "base/data/text.h"
#include "base/data/value.h"

/* NULL for JSON's null too. */
json_t *get(const json_t *json, const char *path);
const char *get_text(const json_t *json, const char *path);
int64_t get_int(const json_t *json, const char *path);
bool get_bool(const json_t *json, const char *path);
/* RFC 3339, as Unix nanoseconds. */
int64_t get_time(const json_t *json, const char *path);
bool get_is(const json_t *json, const char *path, const char *text);

/* The caller frees these two: an object's keys in order, and an array of strings joined by commas. */
Strings get_keys(const json_t *object);
char *get_joined(const json_t *json, const char *path);
/* The item of an array whose "Name" is this. */
json_t *get_named(const json_t *array, const char *name);
/* Sorts an array in place by a number, highest first, and then by "ID". */
void sort_newest_first(json_t *array, const char *key);

/* Declares `item` as each item of an array, which may be NULL. */
#define JSON_EACH(item, array)                                                                                         \
    for (size_t item##_at = 0, item##_on = 1; item##_on && item##_at < json_array_size(array);                         \
         item##_on = !item##_on, item##_at++)                                                                          \
        for (json_t *item = json_array_get(array, item##_at); item##_on; item##_on = 0)
