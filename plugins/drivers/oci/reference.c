/* Parses the name of an image. Its parts go into addresses, so nothing outside the grammar passes. */
#include "drivers/oci/reference.h"

#include "orch/util/registry.h"
#include "orch/util/text.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALPHANUMERIC LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

bool is_digest(const char *text)
{
    const char *hex = orch_skip_prefix(text, "sha256:") ?: orch_skip_prefix(text, "sha512:");
    return hex && consists_of(hex, "0123456789abcdef") && strlen(hex) == (text[3] == '2' ? 64 : 128);
}

static bool is_tag(const char *text)
{
    return consists_of(text, ALPHANUMERIC "_.-") && !strchr(".-", *text) && strlen(text) <= TAG_MAX;
}

static bool is_host(const char *text)
{
    size_t length = *text == '[' ? 1 + strspn(text + 1, "0123456789abcdefABCDEF:") : strspn(text, ALPHANUMERIC ".-");
    if (length == 0 || strchr(".-", *text) || (*text == '[' && text[length++] != ']'))
        return false;
    return !text[length] || (text[length] == ':' && consists_of(text + length + 1, "0123456789"));
}

/* Words, joined by "/", ".", "_", "__" or dashes. */
static bool is_repository(const char *text)
{
    for (size_t word; (word = strspn(text, LOWER)) > 0;) {
        text += word;
        if (!*text)
            return true;
        text += orch_skip_prefix(text, "__") ? 2 : strchr("/._", *text) ? 1 : strspn(text, "-");
    }
    return false;
}

/* Returns what is wrong, or NULL. */
static const char *split(char *text, Reference *reference)
{
    char *digest = text;
    strsep(&digest, "@");
    char *tag = strchr(strrchr(text, '/') ?: text, ':');
    if (tag)
        *tag++ = '\0';
    if (digest && !is_digest(digest))
        return "a digest is sha256: or sha512:, and that many hexadecimal digits";
    if (tag && !is_tag(tag))
        return "a tag has up to 128 letters, digits, dots, dashes and underscores";
    if (strlen(text) > REPOSITORY_MAX)
        return "it is too long";

    ORCH_AUTO_FREE char *registry = orch_registry_of(text);
    size_t first = strcspn(text, "/");
    bool has_host = text[first] && (strcspn(text, ".:") < first || orch_skip_prefix(text, "localhost/"));
    const char *repository = has_host ? text + first + 1 : text;
    if (!is_host(registry))
        return "its registry is not a host with an optional port";
    if (!is_repository(repository))
        return "a repository has small letters and digits, joined by slashes, dots, dashes or underscores";
    bool is_official = orch_equal(registry, HUB) && !strchr(repository, '/');
    snprintf(reference->registry, sizeof reference->registry, "%s", registry);
    snprintf(reference->repository, sizeof reference->repository, "%s%s", is_official ? "library/" : "", repository);
    snprintf(reference->version, sizeof reference->version, "%s", digest ?: tag ?: "latest");
    reference->has_digest = digest != NULL;
    return NULL;
}

bool reference_parse(OrchCall *call, const char *image, Reference *reference)
{
    const char *bare = orch_skip_prefix(image, "https://") ?: orch_skip_prefix(image, "http://");
    ORCH_AUTO_FREE char *text = orch_format("%s", bare ?: orch_skip_prefix(image, "docker://") ?: image);
    const char *problem = split(text, reference);
    if (problem)
        return orch_fail(call, ORCH_INVALID, "image: \"%.400s\" is not the name of an image, such as redis:7: %s",
                         image, problem);
    ORCH_AUTO_FREE char *name = orch_format("%s/%s%c%s", reference->registry, reference->repository,
                                            reference->has_digest ? '@' : ':', reference->version);
    snprintf(reference->name, sizeof reference->name, "%s", name);
    return true;
}
