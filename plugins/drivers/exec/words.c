/* A growing list of strings that ends with NULL. */
#include "drivers/exec/words.h"

#include <stdlib.h>

void words_add(Words *words, const char *format, ...)
{
    char **items = reallocarray(words->items, words->count + 2, sizeof *items);
    if (!items) {
        words->failed = true;
        return;
    }
    words->items = items;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&items[words->count], format, arguments) < 0)
        words->failed = true;
    else
        words->count++;
    va_end(arguments);
    items[words->count] = NULL;
}

bool words_check(const Words *words, OrchCall *call)
{
    return !words->failed || orch_fail_for_now(call, ORCH_FAILED, "out of memory");
}

void words_free(Words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}
