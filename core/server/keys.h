/* Reads variables as Consul's keys (see model/cluster/key_places.h), for templates and for the API. */
#pragma once

#include "api/acl/rights.h"
#include "server/server.h"

/* It sees only the variables that the rights may read. All is borrowed. */
typedef struct {
    Server *server;
    const Rights *rights;
    const char *namespace_name;
} KeyReader;

typedef struct {
    char *name, *value;
    int64_t create_index, modify_index; /* of its variable */
    int rank;
} Key;

/* Accepts NULL. */
void key_free(Key *key);
static inline void key_free_pointee(Key **variable)
{
    key_free(*variable);
}
#define AUTO_KEY CLEANUP(key_free_pointee)

/* Whether the reader would see the key in any of its places. */
bool key_may_be_read(const KeyReader *reader, const char *name);
/* Leaves `*key` NULL if there is none. */
MUST_USE Error *key_find(const KeyReader *reader, const char *name, Key **key);

/* Finds the keys whose names have a prefix, a variable at a time, in a pinned view. */
typedef struct {
    Tree found;   /* of Key, by name */
    size_t bytes; /* in those */

    /* The rest is private. */
    KeyReader reader;
    char *prefix;
    bool wants_values;
    Tree variables;
    char *start;     /* of the paths: the prefix, and then the same under KEYS_FOLDER */
    bool is_shared;  /* it is the second */
    size_t ancestor; /* how much of `start` has been tried as a path */
    TreeCursor cursor;
    const Variable *next;
} KeySearch;

void key_search_start(KeySearch *search, const KeyReader *reader, const char *prefix, bool wants_values);
MUST_USE Error *key_search_step(KeySearch *search, bool *done);
void key_search_free(KeySearch *search, uv_loop_t *loop);
