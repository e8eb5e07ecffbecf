/* Growth of arrays, and ascending lists of numbers. */
#include "base/data/vec.h"

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    *capacity = MAX(wanted, *capacity * 2);
    return xreallocarray(items, *capacity, item_size);
}

size_t ints_first_not_below(const Ints *numbers, int64_t number)
{
    size_t low = 0, high = numbers->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (numbers->items[middle] < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool ints_contain(const Ints *numbers, int64_t number)
{
    size_t at = ints_first_not_below(numbers, number);
    return at < numbers->count && numbers->items[at] == number;
}

void ints_insert(Ints *numbers, int64_t number)
{
    vec_insert(numbers, ints_first_not_below(numbers, number), number);
}

void ints_remove(Ints *numbers, int64_t number)
{
    if (ints_contain(numbers, number))
        vec_remove(numbers, ints_first_not_below(numbers, number));
}
