/* Strings, and lists of them. */
#pragma once

#include "orch/call.h"
#include "orch/util/base.h"
#include "orch/value.h"

ORCH_BEGIN_C

char *orch_format(const char *format, ...) ORCH_PRINTF(1, 2);
/* False if either is NULL. */
bool orch_equal(const char *text, const char *other);
/* What follows the prefix, or NULL if the text is NULL or does not start with it. */
const char *orch_skip_prefix(const char *text, const char *prefix);
/* A copy without the white space at its ends. */
char *orch_trimmed(const char *text);
/* Whether a list with these separators, such as "cpu,cpuacct", has the word. */
bool orch_has_word(const char *list, const char *separators, const char *word);
/* Reads a number that is not negative from the start of the text, and returns what follows it, or NULL. */
const char *orch_parse_number(const char *text, int64_t *number);
/* Copies the value of the first line that reads `KEY: VALUE` or `KEY=VALUE`, without quotes. `text` may be NULL. */
bool orch_parse_field(const char *text, const char *key, char *value, size_t size);

/* A string of a map, or NULL if it is absent or empty. */
const char *orch_get_nonempty(const OrchValue *map, const char *key);
/* Whether a list of strings, which may be NULL, has this one. */
bool orch_is_listed(const char *text, const OrchValue *list);

/* A growing list of strings that ends with NULL, such as an argument vector. A zeroed one is empty, and has no items:
 *
 *     ORCH_AUTO_STRINGS OrchStrings args = {0};
 *     orch_strings_add(&args, "--memory=%d", megabytes);
 */
typedef struct OrchStrings {
    char **items;
    size_t count;
} OrchStrings;

void orch_strings_add(OrchStrings *strings, const char *format, ...) ORCH_PRINTF(2, 3);
/* Adds two, such as an option and its value. */
void orch_strings_add_pair(OrchStrings *strings, const char *first, const char *second);
/* For a list of "NAME=value": adds one, in place of any of that name. */
void orch_strings_set_variable(OrchStrings *env, const char *variable);
/* The parts of the text between any of these characters, but for those that are empty. */
OrchStrings orch_split(const char *text, const char *separators);
char *orch_join(const OrchStrings *strings, const char *separator);
void orch_strings_free(OrchStrings *strings);
#define ORCH_AUTO_STRINGS __attribute__((cleanup(orch_strings_free)))

ORCH_END_C
