/* Reads an artifact's `source`. */
#include "source.h"

#include <ctype.h>
#include <curl/curl.h>

#include "orch/util/text.h"

static const struct {
    const char *extension;
    Packing packing;
} packings[] = {
    {"tar.gz", PACKING_ARCHIVE},  {"tar.bz2", PACKING_ARCHIVE}, {"tar.xz", PACKING_ARCHIVE},
    {"tar.zst", PACKING_ARCHIVE}, {"tgz", PACKING_ARCHIVE},     {"tbz2", PACKING_ARCHIVE},
    {"txz", PACKING_ARCHIVE},     {"tzst", PACKING_ARCHIVE},    {"tar", PACKING_ARCHIVE},
    {"zip", PACKING_ARCHIVE},     {"gz", PACKING_COMPRESSED},   {"bz2", PACKING_COMPRESSED},
    {"xz", PACKING_COMPRESSED},   {"zst", PACKING_COMPRESSED},
};

const char *source_option(const Source *source, const char *name)
{
    return json_string_value(json_object_get(source->options, name));
}

/* A web server may have its own use for "ref" and "depth", as those that show a repository's files do. */
static bool is_own_option(const Source *source, const char *name)
{
    return orch_has_word("archive checksum filename sshkey", " ", name) ||
           (source->is_git && orch_has_word("ref depth", " ", name));
}

/* libcurl would let a bad escape through, and a NUL would cut the text short. */
static char *url_decode(OrchCall *call, const char *text)
{
    for (const char *at = text; (at = strchr(at, '%')); at++) {
        if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]) || orch_skip_prefix(at, "%00")) {
            orch_fail(call, ORCH_INVALID, "a \"%%\" must be followed by two hexadecimal digits, other than 00");
            return NULL;
        }
    }
    return orch_allocated(curl_easy_unescape(NULL, text, 0, NULL));
}

/* Keeps orch's parameters, and passes the others on as they were written, since a signature may cover them. */
static bool take_query(OrchCall *call, const char *query, Source *source, OrchStrings *passed)
{
    ORCH_AUTO_STRINGS OrchStrings parameters = orch_split(query, "&");
    for (size_t i = 0; i < parameters.count; i++) {
        const char *parameter = parameters.items[i], *end = strchrnul(parameter, '=');
        ORCH_AUTO_FREE char *name = orch_format("%.*s", (int)(end - parameter), parameter);
        if (!is_own_option(source, name)) {
            orch_strings_add(passed, "%s", parameter);
            continue;
        }
        ORCH_AUTO_FREE char *value = url_decode(call, end + (*end == '='));
        if (!value)
            return false;
        json_object_set_new(source->options, name, json_string_nocheck(value));
    }
    return true;
}

static void take_options(json_t *options, Source *source, OrchStrings *passed)
{
    const char *name;
    json_t *value;
    json_object_foreach(options, name, value)
    {
        if (is_own_option(source, name)) {
            json_object_set(source->options, name, value);
            continue;
        }
        ORCH_AUTO_FREE char *encoded_name = orch_allocated(curl_easy_escape(NULL, name, 0)),
                            *encoded_value = orch_allocated(curl_easy_escape(NULL, json_string_value(value) ?: "", 0));
        orch_strings_add(passed, "%s=%s", encoded_name, encoded_value);
    }
}

static char *without_credentials(const char *url)
{
    const char *scheme_end = strstr(url, "://"), *host = scheme_end ? scheme_end + 3 : url;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    return orch_format("%.*s%s", (int)(host - url), url, at ? at + 1 : host);
}

static bool choose_getter(OrchCall *call, const char *getter, char **location, Source *source)
{
    static const char *const forges[] = {"github.com/", "gitlab.com/", "bitbucket.org/"};
    for (size_t i = 0; i < ORCH_COUNT_OF(forges); i++) {
        if (orch_skip_prefix(*location, forges[i])) {
            ORCH_AUTO_FREE char *bare = *location;
            *location = orch_format("https://%s", bare);
            getter = getter ?: "git";
        }
    }
    bool looks_like_git = orch_skip_prefix(*location, "git@") || orch_skip_prefix(*location, "git://");
    source->is_git = getter ? orch_equal(getter, "git") : looks_like_git;
    bool is_http = (!getter || orch_has_word("http https", " ", getter)) &&
                   (orch_skip_prefix(*location, "http://") || orch_skip_prefix(*location, "https://"));
    return source->is_git || is_http ||
           orch_fail(call, ORCH_INVALID, "it fetches from http:// and https:// addresses, and with git::%s%s",
                     getter ? ", not with " : "", getter ?: "");
}

static bool is_archive_off(const Source *source)
{
    const char *given = source_option(source, "archive");
    return orch_equal(given, "false") || orch_equal(given, "0");
}

static bool check_options(OrchCall *call, const Source *source)
{
    if (!source->is_git && source_option(source, "sshkey"))
        return orch_fail(call, ORCH_INVALID,
                         "the option sshkey is only for a git repository; put git:: before the address");
    if (source->is_git && source_option(source, "checksum"))
        return orch_fail(call, ORCH_INVALID, "a repository has no checksum; give a commit as ref instead");
    if (source->is_git && source_option(source, "filename"))
        return orch_fail(call, ORCH_INVALID, "a repository takes no option filename; name its folder in destination");
    if (source->is_git && source_option(source, "archive") && !is_archive_off(source))
        return orch_fail(call, ORCH_INVALID,
                         "a repository takes no option archive; to download an archive, give its https:// address");
    return true;
}

/* Where the name's ending begins, if that is ".EXTENSION". */
static char *find_ending(char *name, const char *extension)
{
    size_t length = strlen(name), size = strlen(extension) + 1;
    char *dot = length >= size ? name + length - size : NULL;
    return dot && *dot == '.' && orch_equal(dot + 1, extension) ? dot : NULL;
}

static bool choose_packing(OrchCall *call, const char *location, Source *source)
{
    const char *path = strchr(strstr(location, "://") + 3, '/');
    const char *given = source_option(source, "archive"), *name = source_option(source, "filename");
    source->file_name = url_decode(call, path ? strrchr(path, '/') + 1 : "");
    if (!source->file_name)
        return false;
    bool is_off = is_archive_off(source);
    for (size_t i = 0; !is_off && !source->packing && i < ORCH_COUNT_OF(packings); i++) {
        char *ending = find_ending(source->file_name, packings[i].extension);
        if (given ? orch_equal(given, packings[i].extension) : ending != NULL)
            source->packing = packings[i].packing;
        if (source->packing && ending)
            *ending = '\0';
    }
    if (given && !is_off && !source->packing)
        return orch_fail(call, ORCH_INVALID,
                         "the option archive must be false or a format such as zip or tar.gz, not \"%s\"", given);
    if (name) {
        free(source->file_name);
        source->file_name = orch_format("%s", name);
    }
    return true;
}

bool source_parse(OrchCall *call, const char *text, json_t *options, Source *source)
{
    size_t letters = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789");
    bool has_getter = letters > 0 && orch_skip_prefix(text + letters, "::");
    ORCH_AUTO_FREE char *getter = has_getter ? orch_format("%.*s", (int)letters, text) : NULL;
    text += has_getter ? letters + 2 : 0;
    const char *end = strchrnul(text, '?');
    ORCH_AUTO_FREE char *location = orch_format("%.*s", (int)(end - text), text);
    source->shown = without_credentials(location);
    source->options = json_object();
    ORCH_AUTO_STRINGS OrchStrings passed = {0};
    if (!choose_getter(call, getter, &location, source) || !take_query(call, end + (*end == '?'), source, &passed))
        return false;
    take_options(options, source, &passed);
    if (!check_options(call, source))
        return false;

    char *scheme_end = strstr(location, "://"), *subfolder = strstr(scheme_end ? scheme_end + 3 : location, "//");
    if (subfolder) {
        source->subfolder = orch_format("%s", subfolder + 2);
        *subfolder = '\0';
    }
    if (!*location)
        return orch_fail(call, ORCH_INVALID, "it has no address");
    ORCH_AUTO_FREE char *query = orch_join(&passed, "&");
    source->url = orch_format("%s%s%s", location, passed.count ? "?" : "", query);
    return source->is_git || choose_packing(call, location, source);
}

void source_free(Source *source)
{
    free(source->url);
    free(source->shown);
    free(source->subfolder);
    free(source->file_name);
    json_decref(source->options);
}
