/* Reads the small files of /proc, /sys and /etc. */
#include "orch/util/probe.h"

#include <errno.h>
#include <limits.h>

char *orch_probe_read(const OrchProber *prober, OrchFileKind kind, const char *path)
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
    if (kind == ORCH_FILE_EXPECTED || (kind == ORCH_FILE_OPTIONAL && cause != ENOENT))
        orch_warn(prober->facts, "%s %s%s", path, cause ? "cannot be read: " : "is empty",
                  cause ? strerror(cause) : "");
    return NULL;
}

bool orch_probe_number(const OrchProber *prober, OrchFileKind kind, const char *path, int64_t *number)
{
    ORCH_AUTO_FREE char *text = orch_probe_read(prober, kind, path);
    const char *rest = text ? orch_parse_number(text, number) : NULL;
    /* The kernel ends each of these with a newline, so without one the number may be cut short. */
    if (rest && strcmp(rest, "\n") == 0)
        return true;
    if (text && kind != ORCH_FILE_UNRELIABLE)
        orch_warn(prober->facts, "%s is cut short or does not hold a number: \"%.*s\"", path, (int)strcspn(text, "\n"),
                  text);
    return false;
}
