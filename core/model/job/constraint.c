/* The operators of constraints and affinities. */
#include "model/job/constraint.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <math.h>
#include <pcre2.h>

#include "model/job/version.h"

/* clang-format off */
const Type constraint_type = TYPE(Constraint,
    FIELD(Constraint, left, STRING, 1, "LTarget", .file = "attribute"),
    FIELD(Constraint, right, STRING, 2, "RTarget", .file = "value"),
    FIELD(Constraint, operand, STRING, 3, "Operand", .file = "operator", .default_text = "="));

const Type affinity_type = TYPE(Affinity,
    FIELD(Affinity, left, STRING, 1, "LTarget", .file = "attribute"),
    FIELD(Affinity, right, STRING, 2, "RTarget", .file = "value"),
    FIELD(Affinity, operand, STRING, 3, "Operand", .file = "operator", .default_text = "="),
    FIELD(Affinity, weight, INT, 4, "Weight", .file = "weight", .flags = FIELD_OPTIONAL, .default_number = 50));

static const Type spread_target_type = TYPE(SpreadTarget,
    FIELD(SpreadTarget, value, STRING, 1, "Value", .flags = FIELD_LABEL),
    FIELD(SpreadTarget, percent, INT, 2, "Percent", .file = "percent"));

const Type spread_type = TYPE(Spread,
    FIELD(Spread, attribute, STRING, 1, "Attribute", .file = "attribute"),
    FIELD(Spread, weight, INT, 2, "Weight", .file = "weight", .flags = FIELD_OPTIONAL, .default_number = 50),
    FIELD(Spread, targets, LIST, 3, "SpreadTarget", .file = "target", .type = &spread_target_type));
/* clang-format on */

typedef enum {
    EQUAL,
    UNEQUAL,
    BELOW,
    AT_MOST,
    ABOVE,
    AT_LEAST,
    REGEXP,
    VERSION,
    SEMVER,
    HAS_ALL,
    HAS_ANY,
    IS_SET,
    IS_NOT_SET,
    DISTINCT_HOSTS,
    DISTINCT_PROPERTY,
    UNKNOWN
} Operator;

static const struct {
    const char *name;
    Operator meaning;
} operators[] = {
    {"=", EQUAL},
    {"==", EQUAL},
    {"is", EQUAL},
    {"!=", UNEQUAL},
    {"not", UNEQUAL},
    {"<", BELOW},
    {"<=", AT_MOST},
    {">", ABOVE},
    {">=", AT_LEAST},
    {"regexp", REGEXP},
    {"version", VERSION},
    {"semver", SEMVER},
    {"set_contains", HAS_ALL},
    {"set_contains_all", HAS_ALL},
    {"set_contains_any", HAS_ANY},
    {"is_set", IS_SET},
    {"is_not_set", IS_NOT_SET},
    {OPERAND_DISTINCT_HOSTS, DISTINCT_HOSTS},
    {OPERAND_DISTINCT_PROPERTY, DISTINCT_PROPERTY},
};

struct Matcher {
    Operator meaning;
    char *pattern; /* what `code` was compiled from */
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    int64_t effort;
};

static Operator find_operator(const char *operand)
{
    for (size_t each = 0; each < COUNT_OF(operators); each++)
        if (text_equal(operators[each].name, operand))
            return operators[each].meaning;
    return UNKNOWN;
}

enum {
    PARSING_EFFORT = 8,
    BYTES_PER_EFFORT = 8,
    /* Of backtracking, from each place in the text. A pattern that needs more matches nothing. */
    FEW_STEPS = 32,
    MOST_STEPS = 20000
};

static Error *compile(const char *pattern, pcre2_code **code)
{
    int problem;
    PCRE2_SIZE at;
    *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                          PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOLLAR_ENDONLY, &problem, &at, NULL);
    if (*code)
        return NULL;
    PCRE2_UCHAR cause[160];
    pcre2_get_error_message(problem, cause, sizeof cause);
    return error_new(ERROR_INVALID, "\"%s\" is not a regular expression: %s", pattern, (char *)cause);
}

static Error *unknown_operator(const char *operand)
{
    Suggestion nearest = {.typed = operand};
    for (size_t each = 0; each < COUNT_OF(operators); each++)
        suggestion_offer(&nearest, operators[each].name);
    if (nearest.best)
        return error_new(ERROR_INVALID, "unknown operator \"%s\"; did you mean \"%s\"?", text_or_empty(operand),
                         nearest.best);
    return error_new(ERROR_INVALID, "unknown operator \"%s\"", text_or_empty(operand));
}

Error *operand_validate(const char *operand, const char *right)
{
    Operator meaning = find_operator(operand);
    right = text_or_empty(right);
    if (meaning == UNKNOWN)
        return unknown_operator(operand);
    if ((meaning == IS_SET || meaning == IS_NOT_SET) && *right)
        return error_new(ERROR_INVALID, "the operator %s takes no value, but has \"%s\"", operand, right);
    if (meaning == DISTINCT_PROPERTY && *right) {
        int64_t limit;
        TRY_WRAP(int_parse(right, &limit), "the limit of distinct_property");
        return limit < 1
                   ? error_new(ERROR_INVALID, "the limit of distinct_property is %s, but must be at least 1", right)
                   : NULL;
    }
    if (text_after(right, "${"))
        return NULL;
    if (meaning == VERSION || meaning == SEMVER)
        return version_range_validate(right);
    pcre2_code *code = NULL;
    Error *error = meaning == REGEXP ? compile(right, &code) : NULL;
    pcre2_code_free(code);
    return error;
}

Matcher *matcher_new(const char *operand)
{
    Matcher *matcher = NEW(Matcher);
    matcher->meaning = find_operator(operand);
    return matcher;
}

void matcher_free(Matcher *matcher)
{
    if (!matcher)
        return;
    pcre2_match_data_free(matcher->match);
    pcre2_match_context_free(matcher->context);
    pcre2_code_free(matcher->code);
    free(matcher->pattern);
    free(matcher);
}

static bool matches_pattern(Matcher *matcher, const char *text, const char *pattern)
{
    if (!matcher->pattern || !text_equal(matcher->pattern, pattern)) {
        text_set(&matcher->pattern, pattern);
        pcre2_code_free(matcher->code);
        /* A literal pattern was validated. One that comes from a node's facts and is broken matches nothing. */
        error_free(compile(pattern, &matcher->code));
        matcher->effort += (int64_t)strlen(pattern);
    }
    if (!matcher->code)
        return false;
    if (!matcher->match) {
        matcher->match = pcre2_match_data_create(1, NULL);
        matcher->context = pcre2_match_context_create(NULL);
    }
    /* PCRE2 does not say how many steps it took, so it is given more and more. */
    for (uint32_t steps = FEW_STEPS;; steps = MIN(8 * steps, MOST_STEPS)) {
        pcre2_set_match_limit(matcher->context, steps);
        int result =
            pcre2_match(matcher->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, matcher->match, matcher->context);
        if (result != PCRE2_ERROR_MATCHLIMIT || steps == MOST_STEPS)
            return result >= 0;
        matcher->effort += 8 * (int64_t)steps;
    }
}

static bool read_number(const char *text, long double *number)
{
    char *end;
    *number = strtold(text, &end);
    return end != text && !*end && !isspace((unsigned char)*text) && isfinite(*number) && !strpbrk(text, "xX");
}

/* As numbers if both are numbers, and otherwise as text. */
static int order(const char *left, const char *right)
{
    long double a, b;
    return read_number(left, &a) && read_number(right, &b) ? COMPARE(a, b) : strcmp(left, right);
}

static bool contains(Matcher *matcher, const char *left, const char *right, bool all)
{
    AUTO_STRINGS Strings have = strings_split(left, ',');
    AUTO_STRINGS Strings wanted = strings_split(right, ',');
    matcher->effort += (int64_t)((have.count / BYTES_PER_EFFORT + 2) * (wanted.count + 2));
    VEC_EACH (each, &wanted)
        if (strings_contain(&have, each) != all)
            return !all;
    return all;
}

int64_t matcher_take_effort(Matcher *matcher)
{
    int64_t effort = matcher->effort;
    matcher->effort = 0;
    return effort;
}

bool matcher_test(Matcher *matcher, const char *left, const char *right)
{
    bool both = left && right;
    if (both && matcher->meaning >= BELOW && matcher->meaning <= HAS_ANY)
        matcher->effort += PARSING_EFFORT + (int64_t)(strlen(left) + strlen(right)) / BYTES_PER_EFFORT;
    switch (matcher->meaning) {
    case EQUAL:
        return both && text_equal(left, right);
    case UNEQUAL:
        return both ? !text_equal(left, right) : left || right;
    case BELOW:
        return both && order(left, right) < 0;
    case AT_MOST:
        return both && order(left, right) <= 0;
    case ABOVE:
        return both && order(left, right) > 0;
    case AT_LEAST:
        return both && order(left, right) >= 0;
    case REGEXP:
        return both && matches_pattern(matcher, left, right);
    case VERSION:
    case SEMVER:
        return both && version_in_range(left, right, matcher->meaning == SEMVER);
    case HAS_ALL:
    case HAS_ANY:
        return both && contains(matcher, left, right, matcher->meaning == HAS_ALL);
    case IS_SET:
        return left;
    case IS_NOT_SET:
        return !left;
    case DISTINCT_HOSTS:
    case DISTINCT_PROPERTY:
        return true;
    case UNKNOWN:
        break;
    }
    return false;
}
