/* The value tree in which settings and task configuration reach a plugin.
 *
 * A tree is read-only and belongs to the host. The helpers accept NULL, so look-ups chain, and may be used on any
 * thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef enum OrchType {
    ORCH_NULL,
    ORCH_BOOL,
    ORCH_INT,
    ORCH_FLOAT,
    ORCH_STRING,
    ORCH_LIST,
    ORCH_MAP,
} OrchType;

typedef struct OrchValue OrchValue;
struct OrchValue {
    size_t size;
    OrchType type;
    const char *key;        /* Its name in the enclosing map, else NULL. */
    const OrchValue *next;  /* The next item of the enclosing list or map. */
    const OrchValue *first; /* ORCH_LIST, ORCH_MAP: the first item. */
    const char *string;     /* ORCH_STRING. */
    int64_t integer;        /* ORCH_INT; 0 or 1 for ORCH_BOOL. */
    double number;          /* ORCH_FLOAT. */
};

/* Walks the items of a list or map. */
#define ORCH_EACH(item, parent) for (const OrchValue *item = orch_first(parent); item; item = item->next)

static inline const OrchValue *orch_first(const OrchValue *parent)
{
    return parent ? parent->first : NULL;
}

static inline size_t orch_count(const OrchValue *parent)
{
    size_t count = 0;
    ORCH_EACH (item, parent)
        count++;
    return count;
}

/* The item of a map with this key, or NULL. */
static inline const OrchValue *orch_get(const OrchValue *map, const char *key)
{
    ORCH_EACH (item, map)
        if (item->key && strcmp(item->key, key) == 0)
            return item;
    return NULL;
}

/* These three give NULL, 0 or false for a key that is absent. */
static inline const char *orch_get_string(const OrchValue *map, const char *key)
{
    const OrchValue *item = orch_get(map, key);
    return item ? item->string : NULL;
}

static inline int64_t orch_get_int(const OrchValue *map, const char *key)
{
    const OrchValue *item = orch_get(map, key);
    return item ? item->integer : 0;
}

static inline bool orch_get_bool(const OrchValue *map, const char *key)
{
    return orch_get_int(map, key) != 0;
}
