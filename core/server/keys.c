/* Finds keys among the items of variables. */
#include "server/keys.h"

#include "base/loop/deferred_free.h"
#include "model/cluster/key_places.h"

enum {
    RANK_OF_SHARED = 1 << 20
};

void key_free(Key *key)
{
    if (!key)
        return;
    free(key->name);
    free(key->value);
    free(key);
}

static Key *key_new(const char *name, const char *value, const Variable *variable, int rank)
{
    Key *key = NEW(Key);
    *key = (Key){xstrdup(name), xstrdup(value), variable->create_index, variable->modify_index, rank};
    return key;
}

static bool may_read(const KeyReader *reader, const char *path)
{
    return rights_allow(reader->rights, REALM_VARIABLES, reader->namespace_name, path, "read");
}

/* Leaves the items empty for a variable that is NULL, may not be read, or is only a lock. */
static Error *open_variable(const KeyReader *reader, const Variable *variable, StringMap *items)
{
    return variable && variable->sealed.size && may_read(reader, variable->path)
               ? server_open_variable(reader->server, variable, items)
               : NULL;
}

/* The places borrow from both names. */
static KeyPlaces places_of(const char *name, char **shared_name)
{
    KeyPlaces places = {0};
    *shared_name = xasprintf(KEYS_FOLDER "/%s", name);
    key_places_add(&places, name);
    key_places_add(&places, *shared_name);
    return places;
}

bool key_may_be_read(const KeyReader *reader, const char *name)
{
    AUTO_FREE char *shared_name = NULL;
    AUTO_KEY_PLACES KeyPlaces places = places_of(name, &shared_name);
    VEC_EACH (place, &places)
        if (may_read(reader, place.path))
            return true;
    return false;
}

Error *key_find(const KeyReader *reader, const char *name, Key **key)
{
    AUTO_FREE char *shared_name = NULL;
    AUTO_KEY_PLACES KeyPlaces places = places_of(name, &shared_name);
    VEC_EACH (place, &places) {
        const Variable *variable = state_variable(server_state(reader->server), reader->namespace_name, place.path);
        AUTO_STRING_MAP StringMap items = {0};
        TRY(open_variable(reader, variable, &items));
        const char *value = string_map_get(&items, place.item);
        if (value) {
            *key = key_new(name, value, variable, 0);
            break;
        }
    }
    return NULL;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const Key *)a)->name, ((const Key *)b)->name);
}

static void release_key(void *key)
{
    key_free(key);
}

static Variable probe_of(const KeySearch *search, char *path)
{
    return (Variable){.namespace_name = (char *)search->reader.namespace_name, .path = path};
}

static void begin_pass(KeySearch *search, bool is_shared)
{
    free(search->start);
    search->start = xasprintf("%s%s", is_shared ? KEYS_FOLDER "/" : "", search->prefix);
    search->is_shared = is_shared;
    search->ancestor = 0;
    Variable first = probe_of(search, search->start);
    search->next = tree_seek(&search->variables, &first, &search->cursor);
}

void key_search_start(KeySearch *search, const KeyReader *reader, const char *prefix, bool wants_values)
{
    static const TreeOrder order = {.compare = compare_keys, .release = release_key}; /* It is never pinned. */
    *search = (KeySearch){.found.order = &order,
                          .reader = *reader,
                          .prefix = xstrdup(prefix),
                          .wants_values = wants_values,
                          .variables = tree_pin(&server_state(reader->server)->tables[TABLE_VARIABLES])};
    begin_pass(search, false);
}

static Error *add_items(KeySearch *search, const Variable *variable)
{
    AUTO_STRING_MAP StringMap items = {0};
    TRY(open_variable(&search->reader, variable, &items));
    VEC_EACH (item, &items) {
        const char *folder = search->is_shared ? key_path_within_folder(variable->path) : variable->path;
        bool is_whole = text_equal(item.key, WHOLE_ITEM) && *folder && text_after(folder, search->prefix);
        AUTO_FREE char *name = is_whole ? xstrdup(folder) : xasprintf("%s%s%s", folder, *folder ? "/" : "", item.key);
        int rank = key_item_rank(item.key) + (search->is_shared ? RANK_OF_SHARED : 0);
        const Key *rival = tree_find(&search->found, &(Key){.name = name});
        if (!text_after(name, search->prefix) || (rival && rival->rank <= rank))
            continue;
        const char *value = search->wants_values ? item.value : "";
        search->bytes += strlen(name) + strlen(value);
        tree_put(&search->found, key_new(name, value, variable, rank));
    }
    return NULL;
}

Error *key_search_step(KeySearch *search, bool *done)
{
    const char *slash = strchr(search->start + search->ancestor, '/');
    if (slash && slash - search->start <= VARIABLE_LONGEST_PATH) {
        search->ancestor = (size_t)(slash - search->start) + 1;
        AUTO_FREE char *path = xmemdup(search->start, search->ancestor - 1);
        Variable probe = probe_of(search, path);
        return add_items(search, tree_find(&search->variables, &probe));
    }
    const Variable *variable = search->next;
    if (variable && text_equal(variable->namespace_name, search->reader.namespace_name) &&
        text_after(variable->path, search->start)) {
        search->next = tree_next(&search->cursor);
        /* Those are listed once, without the folder, unless it is asked for by name. */
        bool is_left_out = !search->is_shared && key_path_within_folder(variable->path) &&
                           !text_after(search->prefix, KEYS_FOLDER "/");
        return is_left_out ? NULL : add_items(search, variable);
    }
    *done = search->is_shared;
    if (!*done)
        begin_pass(search, true);
    return NULL;
}

void key_search_free(KeySearch *search, uv_loop_t *loop)
{
    tree_free_later(loop, &search->found);
    tree_free_later(loop, &search->variables);
    free(search->prefix);
    free(search->start);
}
