/* Growth of arrays. */
#include "base/vec.h"

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    *capacity = MAX(wanted, *capacity * 2);
    return xreallocarray(items, *capacity, item_size);
}
