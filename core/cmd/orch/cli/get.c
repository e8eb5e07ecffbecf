/* Reads an agent's JSON. */
#include "cmd/orch/cli/get.h"

#include "base/data/units.h"

json_t *get(const json_t *json, const char *path)
{
    for (size_t size; json && *path; path += size + (path[size] == '.')) {
        size = strcspn(path, ".");
        json = json_object_getn(json, path, size);
    }
    return json_is_null(json) ? NULL : (json_t *)json;
}

const char *get_text(const json_t *json, const char *path)
{
    return text_or_empty(json_string_value(get(json, path)));
}

int64_t get_int(const json_t *json, const char *path)
{
    const json_t *value = get(json, path);
    double real = json_real_value(value);
    return real > 0 && real < 9e18 ? (int64_t)real : json_integer_value(value);
}

bool get_bool(const json_t *json, const char *path)
{
    const json_t *value = get(json, path);
    return json_is_true(value);
}

int64_t get_time(const json_t *json, const char *path)
{
    int64_t unix_ns = 0;
    AUTO_ERROR Error *error = time_parse(get_text(json, path), &unix_ns);
    return error ? 0 : unix_ns;
}

bool get_is(const json_t *json, const char *path, const char *text)
{
    return text_equal(get_text(json, path), text);
}

Strings get_keys(const json_t *object)
{
    Strings keys = {0};
    for (void *at = json_object_iter((json_t *)object); at; at = json_object_iter_next((json_t *)object, at))
        strings_add(&keys, json_object_iter_key(at));
    strings_sort(&keys);
    return keys;
}

char *get_joined(const json_t *json, const char *path)
{
    AUTO_STRINGS Strings items = {0};
    JSON_EACH (item, get(json, path))
        strings_add(&items, get_text(item, ""));
    return strings_join(&items, ",");
}

json_t *get_named(const json_t *array, const char *name)
{
    JSON_EACH (item, array)
        if (get_is(item, "Name", name))
            return item;
    return NULL;
}

typedef struct {
    int64_t number;
    json_t *item;
} Ranked;

static int by_rank(const void *first, const void *second)
{
    const Ranked *a = first, *b = second;
    return a->number != b->number ? COMPARE(b->number, a->number)
                                  : strcmp(get_text(a->item, "ID"), get_text(b->item, "ID"));
}

void sort_newest_first(json_t *array, const char *key)
{
    VEC(Ranked) ranked = {0};
    JSON_EACH (item, array)
        vec_push(&ranked, (Ranked){get_int(item, key), json_incref(item)});
    vec_sort(&ranked, by_rank);
    json_array_clear(array);
    VEC_EACH (each, &ranked)
        json_array_append_new(array, each.item);
    vec_free(&ranked);
}
