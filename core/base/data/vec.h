/* Growable arrays of any type. A zeroed one is empty. The macros evaluate `vec` more than once. */
#pragma once

#include <string.h>

#include "base/data/memory.h"

#define VEC(type)                                                                                                      \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }

typedef VEC(char *) Strings; /* owns its strings: see text.h */
typedef VEC(int64_t) Ints;

/* Returns the items, moved if need be so that `wanted` of them fit. */
void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) __attribute__((returns_nonnull));

#define vec_item_size(vec) sizeof(__typeof__(*(vec)->items))

#define vec_reserve(vec, wanted)                                                                                       \
    do {                                                                                                               \
        if ((wanted) > (vec)->capacity || !(vec)->items)                                                               \
            (vec)->items = vec_grow((vec)->items, &(vec)->capacity, (wanted), vec_item_size(vec));                     \
    } while (0)

#define vec_push(vec, ...)                                                                                             \
    do {                                                                                                               \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                                               \
        vec_reserve((vec), (vec)->count + 1);                                                                          \
        (vec)->items[(vec)->count++] = pushed_;                                                                        \
    } while (0)

#define vec_insert(vec, position, ...)                                                                                 \
    do {                                                                                                               \
        __typeof__(*(vec)->items) inserted_ = __VA_ARGS__;                                                             \
        size_t at_ = (position);                                                                                       \
        vec_reserve((vec), (vec)->count + 1);                                                                          \
        memmove((vec)->items + at_ + 1, (vec)->items + at_, ((vec)->count++ - at_) * vec_item_size(vec));              \
        (vec)->items[at_] = inserted_;                                                                                 \
    } while (0)

/* Keeps the order of the rest. */
#define vec_remove(vec, position)                                                                                      \
    do {                                                                                                               \
        size_t at_ = (position);                                                                                       \
        memmove((vec)->items + at_, (vec)->items + at_ + 1, (--(vec)->count - at_) * vec_item_size(vec));              \
    } while (0)

#define vec_pop(vec) ((vec)->items[--(vec)->count])
#define vec_last(vec) ((vec)->items[(vec)->count - 1])

#define vec_sort(vec, compare)                                                                                         \
    do {                                                                                                               \
        if ((vec)->count > 1)                                                                                          \
            qsort((vec)->items, (vec)->count, vec_item_size(vec), (compare));                                          \
    } while (0)

/* Frees the array, not what its items point to, and leaves it empty. */
#define vec_free(vec)                                                                                                  \
    do {                                                                                                               \
        free((vec)->items);                                                                                            \
        memset((vec), 0, sizeof *(vec));                                                                               \
    } while (0)
#define AUTO_VEC AUTO_FREE

/* Declares `item` as a copy of each item in turn. The body may push to the array. */
#define VEC_EACH(item, vec)                                                                                            \
    for (size_t item##_at = 0, item##_on = 1; item##_on && item##_at < (vec)->count;                                   \
         item##_on = !item##_on, item##_at++)                                                                          \
        for (__auto_type item = (vec)->items[item##_at]; item##_on; item##_on = 0)

/* Declares `item` as a pointer to each item in turn. The body must not change the array's length. */
#define VEC_EACH_POINTER(item, vec)                                                                                    \
    for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

/* For ascending lists. */
/* The position of the first that is at least `number`, or the count. */
size_t ints_first_not_below(const Ints *numbers, int64_t number);
bool ints_contain(const Ints *numbers, int64_t number);
void ints_insert(Ints *numbers, int64_t number);
/* Removes one occurrence. */
void ints_remove(Ints *numbers, int64_t number);
