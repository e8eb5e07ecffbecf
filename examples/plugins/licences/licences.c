/* A fingerprinter that offers node-locked licences as a countable resource. Each file FOLDER/VENDOR/PRODUCT holds a
 * number of seats, and a task takes one with:
 *
 *     resources { device "VENDOR/licence/PRODUCT" { count = 1 } }
 */
#include <glob.h>
#include <limits.h>
#include <stdlib.h>

#include <orch/fingerprint.h>

static const OrchField *const settings_schema[] = {
    ORCH_FIELD("folder", ORCH_FIELD_STRING, .fallback = "/etc/licences", .help = "Where the files of seats are."),
    NULL,
};

static bool create(const OrchHost *host, OrchCall *call, const OrchValue *settings, void **self)
{
    (void)host;
    const char *folder = orch_get_string(settings, "folder");
    *self = (void *)folder;
    return folder[0] == '/' || orch_fail(call, ORCH_INVALID, "folder must be an absolute path, not \"%s\"", folder);
}

static void report(OrchFacts *facts, const char *path)
{
    char text[32] = "", name[2 * NAME_MAX + 16], *end = text;
    FILE *file = fopen(path, "re");
    long long seats = file && fgets(text, sizeof text, file) ? strtoll(text, &end, 10) : -1;
    if (file)
        fclose(file);
    if (end == text || seats < 0) {
        orch_warn(facts, "%s does not hold a number of seats", path);
        return;
    }
    const char *product = strrchr(path, '/'), *vendor = product;
    while (vendor[-1] != '/')
        vendor--;
    snprintf(name, sizeof name, "%.*s/licence%s", (int)(product - vendor), vendor, product);
    facts->resource(facts, name, seats, ORCH_PROBED, path);
}

static bool probe(void *folder, OrchCall *call, OrchFacts *facts)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*/*", (const char *)folder);
    glob_t found;
    int problem = glob(pattern, 0, NULL, &found);
    for (size_t i = 0; !problem && i < found.gl_pathc; i++)
        report(facts, found.gl_pathv[i]);
    globfree(&found);
    return !problem || problem == GLOB_NOMATCH || orch_fail_for_now(call, ORCH_FAILED, "cannot list %s", pattern);
}

static const void *find_interface(const char *id)
{
    static const OrchFingerprint fingerprint = {.size = sizeof fingerprint, .probe = probe};
    return strcmp(id, ORCH_FINGERPRINT) == 0 ? &fingerprint : NULL;
}

const OrchPlugin orch_plugin = {
    ORCH_PLUGIN_HEAD,
    .name = "licences",
    .version = "1.0.0",
    .summary = "Offers the seats of node-locked licences as a countable resource.",
    .settings = settings_schema,
    .create = create,
    .interface = find_interface,
};
