/* A growing list of strings that ends with NULL, such as an argument vector. A zeroed one is empty. */
#pragma once

#include "orch/call.h"

typedef struct {
    char **items;
    size_t count;
    bool failed; /* memory ran out, and a word is missing */
} Words;

void words_add(Words *words, const char *format, ...) ORCH_PRINTF(2, 3);
/* Fails the call if a word is missing. */
bool words_check(const Words *words, OrchCall *call);
void words_free(Words *words);
#define AUTO_WORDS __attribute__((cleanup(words_free)))
