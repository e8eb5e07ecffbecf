/* Strings, and lists of them. */
#include "orch/util/text.h"

#include <ctype.h>
#include <errno.h>

static ORCH_PRINTF(1, 0) char *format_list(const char *format, va_list arguments)
{
    char *text;
    return orch_allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *orch_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

const char *orch_skip_prefix(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

char *orch_trimmed(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    return orch_allocated(strndup(text, length));
}

bool orch_equal(const char *text, const char *other)
{
    return text && other && strcmp(text, other) == 0;
}

const char *orch_get_nonempty(const OrchValue *map, const char *key)
{
    const char *text = orch_get_string(map, key);
    return text && *text ? text : NULL;
}

bool orch_is_listed(const char *text, const OrchValue *list)
{
    ORCH_EACH (item, list)
        if (orch_equal(item->string, text))
            return true;
    return false;
}

const char *orch_parse_number(const char *text, int64_t *number)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return errno ? NULL : end;
}

bool orch_parse_field(const char *text, const char *key, char *value, size_t size)
{
    size_t key_length = strlen(key);
    for (const char *line = text; line && *line; line += strcspn(line, "\n"), line += *line == '\n') {
        if (strncmp(line, key, key_length) != 0)
            continue;
        const char *start = line + key_length + strspn(line + key_length, " \t");
        if (*start != ':' && *start != '=')
            continue;
        start += 1 + strspn(start + 1, " \t\"'");
        size_t length = strcspn(start, "\n");
        while (length && strchr(" \t\r\"'", start[length - 1]))
            length--;
        snprintf(value, size, "%.*s", (int)length, start);
        return length > 0;
    }
    return false;
}

bool orch_has_word(const char *list, const char *separators, const char *word)
{
    for (size_t length; *list; list += length + (list[length] != '\0')) {
        length = strcspn(list, separators);
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

void orch_strings_add(OrchStrings *strings, const char *format, ...)
{
    strings->items = orch_allocated(reallocarray(strings->items, strings->count + 2, sizeof *strings->items));
    va_list arguments;
    va_start(arguments, format);
    strings->items[strings->count++] = format_list(format, arguments);
    va_end(arguments);
    strings->items[strings->count] = NULL;
}

void orch_strings_add_pair(OrchStrings *strings, const char *first, const char *second)
{
    orch_strings_add(strings, "%s", first);
    orch_strings_add(strings, "%s", second);
}

void orch_strings_set_variable(OrchStrings *env, const char *variable)
{
    size_t length = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < env->count; i++) {
        if (strncmp(env->items[i], variable, length) == 0) {
            free(env->items[i]);
            env->items[i] = orch_format("%s", variable);
            return;
        }
    }
    orch_strings_add(env, "%s", variable);
}

OrchStrings orch_split(const char *text, const char *separators)
{
    OrchStrings parts = {0};
    for (size_t length; *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);
        orch_strings_add(&parts, "%.*s", (int)length, text);
    }
    return parts;
}

char *orch_join(const OrchStrings *strings, const char *separator)
{
    size_t size = 1;
    for (size_t i = 0; i < strings->count; i++)
        size += strlen(separator) + strlen(strings->items[i]);
    char *joined = orch_allocated(calloc(1, size)), *end = joined;
    for (size_t i = 0; i < strings->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), strings->items[i]);
    return joined;
}

void orch_strings_free(OrchStrings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
}
