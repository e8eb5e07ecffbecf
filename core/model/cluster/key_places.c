/* From a key to the items that may hold it. */
#include "model/cluster/key_places.h"

#include "model/cluster/variable.h"

static void add_place(KeyPlaces *places, const char *key, size_t path_size, const char *item)
{
    AUTO_FREE char *path = xmemdup(key, path_size);
    AUTO_ERROR Error *error = variable_validate(path, NULL);
    if (!error && *item && path[path_size - 1] != '/')
        vec_push(places, (KeyPlace){TAKE(path), item});
}

void key_places_add(KeyPlaces *places, const char *key)
{
    size_t size = strlen(key);
    const char *last = strrchr(key, '/');
    /* The item "value" of a is the key a before it is a/value. */
    bool is_whole_first = !last || text_equal(last + 1, WHOLE_ITEM);
    if (!is_whole_first)
        add_place(places, key, (size_t)(last - key), last + 1);
    add_place(places, key, size, WHOLE_ITEM);
    for (size_t at = MIN(size, VARIABLE_LONGEST_PATH); at > 0; at--)
        if (key[at] == '/' && (is_whole_first || key + at != last))
            add_place(places, key, at, key + at + 1);
}

void key_places_free(KeyPlaces *places)
{
    VEC_EACH (place, places)
        free(place.path);
    vec_free(places);
}

int key_item_rank(const char *item)
{
    int rank = text_equal(item, WHOLE_ITEM);
    for (; *item; item++)
        rank += *item == '/' ? 2 : 0;
    return rank;
}

const char *key_path_within_folder(const char *path)
{
    return text_equal(path, KEYS_FOLDER) ? "" : text_after(path, KEYS_FOLDER "/");
}
