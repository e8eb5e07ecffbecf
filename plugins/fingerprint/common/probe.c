/* Reads small files, and picks fields out of them. */
#include "fingerprint/common/probe.h"

#include <ctype.h>

char *probe_read(const Prober *prober, FileKind kind, const char *path)
{
    char full[2 * PATH_MAX];
    snprintf(full, sizeof full, "%s%s", prober->host->system_root, path);
    FILE *file = fopen(full, "re");
    int cause = errno;
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length = -1;
    if (file) {
        length = getdelim(&text, &capacity, '\0', file);
        cause = ferror(file) ? errno : 0;
        fclose(file);
    }
    if (length > 0 && !cause && text[strspn(text, " \n")])
        return text;
    free(text);
    if (kind == FILE_EXPECTED || (kind == FILE_OPTIONAL && cause != ENOENT))
        orch_warn(prober->facts, "%s %s%s", path, cause ? "cannot be read: " : "is empty",
                  cause ? strerror(cause) : "");
    return NULL;
}

const char *text_number(const char *text, int64_t *number)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return errno ? NULL : end;
}

bool probe_number(const Prober *prober, FileKind kind, const char *path, int64_t *number)
{
    AUTO_FREE char *text = probe_read(prober, kind, path);
    const char *rest = text ? text_number(text, number) : NULL;
    /* The kernel ends each of these with a newline, so without one the number may be cut short. */
    if (rest && strcmp(rest, "\n") == 0)
        return true;
    if (text && kind != FILE_FICKLE)
        orch_warn(prober->facts, "%s is cut short or does not hold a number: \"%.*s\"", path, (int)strcspn(text, "\n"),
                  text);
    return false;
}

bool text_field(const char *text, const char *key, char *value, size_t size)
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

bool text_has_word(const char *list, const char *separators, const char *word)
{
    for (size_t length; *list; list += length + (list[length] != '\0')) {
        length = strcspn(list, separators);
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}
