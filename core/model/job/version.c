/* Version numbers and ranges. */
#include "model/job/version.h"

#include <ctype.h>

#include "base/data/text.h"

enum {
    MOST_PARTS = 8
};
#define DIGITS "0123456789"

typedef struct {
    unsigned long long parts[MOST_PARTS];
    size_t part_count;
    const char *prerelease; /* ends at NUL or '+' */
} Version;

static bool is_release(const Version *version)
{
    return strcspn(version->prerelease, "+") == 0;
}

static bool parse_version(const char *text, Version *version)
{
    *version = (Version){0};
    text += *text == 'v';
    for (;; text++) {
        if (!isdigit((unsigned char)*text) || version->part_count == MOST_PARTS)
            return false;
        char *end;
        version->parts[version->part_count++] = strtoull(text, &end, 10);
        text = end;
        if (*text != '.')
            break;
    }
    version->prerelease = text + (*text == '-');
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && !strchr("-.+~", *text))
            return false;
    return true;
}

/* How many leading parts are equal. */
static size_t common_parts(const Version *a, const Version *b)
{
    size_t at = 0;
    while (at < MOST_PARTS && a->parts[at] == b->parts[at])
        at++;
    return at;
}

/* Word by word, with numbers before other words. */
static int compare_prereleases(const char *a, const char *b)
{
    for (;; a++, b++) {
        size_t a_length = strcspn(a, ".+"), b_length = strcspn(b, ".+");
        bool a_number = strspn(a, DIGITS) == a_length, b_number = strspn(b, DIGITS) == b_length;
        int order = a_number != b_number ? b_number - a_number : a_number ? COMPARE(a_length, b_length) : 0;
        order = order ? order : memcmp(a, b, MIN(a_length, b_length));
        order = order ? order : COMPARE(a_length, b_length);
        a += a_length;
        b += b_length;
        if (order || *a != '.' || *b != '.')
            return order ? order : (*a == '.') - (*b == '.');
    }
}

static int compare_versions(const Version *a, const Version *b)
{
    size_t at = common_parts(a, b);
    if (at < MOST_PARTS)
        return COMPARE(a->parts[at], b->parts[at]);
    if (is_release(a) || is_release(b))
        return is_release(a) - is_release(b);
    return compare_prereleases(a->prerelease, b->prerelease);
}

typedef struct {
    const char *sign;
    bool below, equal, above;
} Relation;

/* Longer signs come before their prefixes. */
static const Relation relations[] = {
    {"~>", false, true, true}, {">=", false, true, true}, {"<=", true, true, false}, {"!=", true, false, true},
    {">", false, false, true}, {"<", true, false, false}, {"=", false, true, false}, {"", false, true, false},
};

/* NULL if the text is not a relation and a version. */
static const Relation *parse_bound(const char *text, Version *bound)
{
    const Relation *relation = relations;
    while (!text_after(text, relation->sign))
        relation++;
    text += strlen(relation->sign);
    return parse_version(text + strspn(text, " \t"), bound) ? relation : NULL;
}

static bool within(const Version *version, const char *text, bool semver)
{
    Version bound;
    const Relation *relation = parse_bound(text, &bound);
    if (!relation)
        return false;
    size_t common = common_parts(version, &bound);
    if (text_equal(relation->sign, "~>") && common + 1 < bound.part_count)
        return false;
    bool orders = relation->below != relation->above;
    if (!semver && orders && !is_release(version) && (is_release(&bound) || common < MOST_PARTS))
        return false;
    int order = compare_versions(version, &bound);
    return order < 0 ? relation->below : order > 0 ? relation->above : relation->equal;
}

Error *version_range_validate(const char *range)
{
    AUTO_STRINGS Strings bounds = strings_split(range, ',');
    bool valid = bounds.count > 0;
    VEC_EACH (text, &bounds)
        valid = valid && parse_bound(text, &(Version){0});
    return valid ? NULL : error_new(ERROR_INVALID, "\"%s\" is not a version range such as \">= 1.2, < 2\"", range);
}

bool version_in_range(const char *version, const char *range, bool semver)
{
    Version parsed;
    AUTO_STRINGS Strings bounds = strings_split(range, ',');
    bool inside = bounds.count > 0 && parse_version(version, &parsed);
    VEC_EACH (text, &bounds)
        inside = inside && within(&parsed, text, semver);
    return inside;
}
