/* Reads an artifact's `source`. */
#include "fetch/source.h"

#include "base/data/text.h"
#include "net/http/url.h"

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

/* A web server may have its own use for "ref" and "depth", as those that show a repository's files do. */
static bool is_own_option(const Source *source, const char *name)
{
    AUTO_STRINGS Strings own = strings_split("archive,checksum,filename,sshkey", ',');
    return strings_contain(&own, name) || (source->is_git && (text_equal(name, "ref") || text_equal(name, "depth")));
}

/* Keeps orch's parameters, and passes the others on as they were written, since a signature may cover them. */
static Error *split_query(const char *query, const StringMap *options, Source *source, Buf *passed)
{
    AUTO_STRINGS Strings parameters = strings_split(query, '&');
    VEC_EACH (parameter, &parameters) {
        size_t length = strcspn(parameter, "=");
        AUTO_FREE char *name = xmemdup(parameter, length), *value = NULL;
        const char *encoded = parameter + length + (parameter[length] == '=');
        if (!is_own_option(source, name)) {
            buf_printf(passed, "%c%s", passed->size ? '&' : '?', parameter);
            continue;
        }
        TRY(url_decode(encoded, strlen(encoded), false, &value));
        string_map_set(&source->options, name, value);
    }
    VEC_EACH (pair, options) {
        if (is_own_option(source, pair.key)) {
            string_map_set(&source->options, pair.key, pair.value);
            continue;
        }
        buf_add_char(passed, passed->size ? '&' : '?');
        url_add_encoded(passed, pair.key);
        buf_add_char(passed, '=');
        url_add_encoded(passed, pair.value);
    }
    return NULL;
}

static char *without_credentials(const char *url)
{
    const char *scheme_end = strstr(url, "://"), *host = scheme_end ? scheme_end + 3 : url;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    return xasprintf("%.*s%s", (int)(host - url), url, at ? at + 1 : host);
}

static Error *choose_getter(const char *getter, char **location, Source *source)
{
    static const char *const forges[] = {"github.com/", "gitlab.com/", "bitbucket.org/"};
    for (size_t i = 0; i < COUNT_OF(forges); i++) {
        if (text_after(*location, forges[i])) {
            AUTO_FREE char *bare = *location;
            *location = xasprintf("https://%s", bare);
            getter = text_or(getter, "git");
        }
    }
    source->is_git =
        text_equal(getter, "git") || (!getter && (text_after(*location, "git@") || text_after(*location, "git://")));
    bool is_http = (!getter || text_equal(getter, "http") || text_equal(getter, "https")) &&
                   (text_after(*location, "http://") || text_after(*location, "https://"));
    if (source->is_git || is_http)
        return NULL;
    return error_new(ERROR_UNSUPPORTED,
                     "orch fetches artifacts from http:// and https:// addresses, and with git::%s%s",
                     getter ? ", not with " : "", text_or_empty(getter));
}

static bool is_archive_off(const Source *source)
{
    const char *given = string_map_get(&source->options, "archive");
    return text_equal(given, "false") || text_equal(given, "0");
}

static Error *check_options(const Source *source)
{
    const StringMap *options = &source->options;
    if (!source->is_git && string_map_get(options, "sshkey"))
        return error_new(ERROR_INVALID, "the option sshkey is only for a git repository; put git:: before the address");
    if (source->is_git && string_map_get(options, "checksum"))
        return error_new(ERROR_INVALID, "a repository has no checksum; give a commit as ref instead");
    if (source->is_git && string_map_get(options, "filename"))
        return error_new(ERROR_INVALID, "a repository takes no option filename; name its folder in destination");
    if (source->is_git && string_map_get(options, "archive") && !is_archive_off(source))
        return error_new(ERROR_INVALID,
                         "a repository takes no option archive; to download an archive, give its https:// address");
    return NULL;
}

static Error *choose_packing(const char *location, Source *source)
{
    const char *path = strchr(strstr(location, "://") + 3, '/'), *last = path ? strrchr(path, '/') + 1 : "";
    const char *given = string_map_get(&source->options, "archive"),
               *name = string_map_get(&source->options, "filename");
    TRY(url_decode(last, strlen(last), false, &source->file_name));
    bool is_off = is_archive_off(source);
    for (size_t i = 0; !is_off && !source->packing && i < COUNT_OF(packings); i++) {
        AUTO_FREE char *ending = xasprintf(".%s", packings[i].extension);
        bool has_ending = text_ends_with(source->file_name, ending);
        if (given ? text_equal(given, packings[i].extension) : has_ending)
            source->packing = packings[i].packing;
        if (source->packing && has_ending)
            source->file_name[strlen(source->file_name) - strlen(ending)] = '\0';
    }
    if (given && !is_off && !source->packing)
        return error_new(ERROR_INVALID,
                         "the option archive must be false or a format such as zip or tar.gz, not \"%s\"", given);
    if (name)
        text_set(&source->file_name, name);
    return NULL;
}

Error *source_parse(const char *text, const StringMap *options, Source *source)
{
    size_t letters = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789");
    AUTO_FREE char *getter = letters > 0 && text_after(text + letters, "::") ? xmemdup(text, letters) : NULL;
    text += getter ? letters + 2 : 0;
    size_t length = strcspn(text, "?");
    AUTO_FREE char *location = xmemdup(text, length);
    source->shown = without_credentials(location);
    TRY(choose_getter(getter, &location, source));
    AUTO_BUF Buf query = {0};
    TRY(split_query(text + length + (text[length] == '?'), options, source, &query));
    TRY(check_options(source));

    char *scheme_end = strstr(location, "://"), *subfolder = strstr(scheme_end ? scheme_end + 3 : location, "//");
    if (subfolder) {
        source->subfolder = xstrdup(subfolder + 2);
        *subfolder = '\0';
    }
    if (!*location)
        return error_new(ERROR_INVALID, "it has no address");
    source->url = xasprintf("%s%s", location, buf_text(&query));
    return source->is_git ? NULL : choose_packing(location, source);
}

void source_free(Source *source)
{
    free(source->url);
    free(source->shown);
    free(source->subfolder);
    free(source->file_name);
    string_map_free(&source->options);
}
