/* The ids of nodes, allocations and evaluations: UUIDs, held as 16 bytes. All zeros means none. */
#pragma once

#include <string.h>

#include "base/data/random.h"

typedef struct {
    uint8_t bytes[16];
} Id;

typedef struct {
    char text[37];
} IdText;

/* From the kernel, so fit for a secret. */
Id id_new(void);
Id id_from(Random *random);

/* "" for no id. */
IdText id_format(Id id);
/* The text lasts to the end of the enclosing statement. */
#define ID_TEXT(id) (id_format(id).text)

bool id_parse(const char *text, Id *id);
/* Sets `first` to the lowest id that starts with the prefix. False if no id can. */
bool id_parse_prefix(const char *prefix, Id *first);

static inline int id_compare(Id a, Id b)
{
    return memcmp(&a, &b, sizeof a);
}

static inline bool id_equal(Id a, Id b)
{
    return id_compare(a, b) == 0;
}

static inline bool id_is_set(Id id)
{
    return !id_equal(id, (Id){{0}});
}

/* The first eight bytes, as a number that sorts as the id does. */
uint64_t id_sort_key(Id id);
