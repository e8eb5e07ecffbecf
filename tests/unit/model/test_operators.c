/* The operators of constraints. */
#include "model/job/constraint.h"
#include "support/loop.h"

static void each_operator_compares_as_documented(void **state)
{
    (void)state;
    const struct {
        const char *left, *operand, *right;
        bool holds;
    } cases[] = {
        {"a", "=", "a", true},
        {"a", "is", "b", false},
        {NULL, "==", "", false},
        {NULL, "!=", "a", true},
        {"a", "not", "a", false},
        {"9", "<", "10", true},
        {"9.5", ">=", "10", false},
        {"b", ">", "a10", true},
        {"9a", "<", "10a", false},
        {NULL, "<", "1", false},
        {"4294967297", ">", "4294967296", true},
        {"2", "<=", "2.0", true},
        {"5.15.0-amd64", "regexp", "^5\\.1[0-9]", true},
        {"x\n", "regexp", "^x$", false},
        {NULL, "regexp", ".*", false},
        {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab", "regexp", "^(a|aa)+$", false},
        {"1.10.2", "version", ">= 1.9, < 2", true},
        {"1.9", "version", ">= 1.10", false},
        {"v1.2", "version", "1.2.0", true},
        {"1.4.7", "version", "~> 1.4.2", true},
        {"1.5.0", "version", "~> 1.4.2", false},
        {"1.9", "version", "~> 1.4", true},
        {"2.0", "version", "~> 1.4", false},
        {"junk", "version", ">= 0", false},
        {"1.3.0-beta1", "version", ">= 0.6.1", false},
        {"1.3.0-beta1", "semver", ">= 0.6.1", true},
        {"1.3.0-beta1", "semver", ">= 1.3.0", false},
        {"1.3.0-beta2", "version", "> 1.3.0-beta1", true},
        {"1.0.0-rc.10", "semver", "> 1.0.0-rc.9", true},
        {"1.0.0+build", "semver", "= 1.0.0", true},
        {"ssd, gpu", "set_contains", "gpu,ssd", true},
        {"ssd", "set_contains_all", "gpu,ssd", false},
        {"ssd", "set_contains_any", "gpu,ssd", true},
        {"hdd", "set_contains_any", "gpu,ssd", false},
        {"", "is_set", "", true},
        {NULL, "is_set", "", false},
        {NULL, "is_not_set", "", true},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        Matcher *matcher = matcher_new(cases[at].operand);
        bool holds = matcher_test(matcher, cases[at].left, cases[at].right);
        matcher_free(matcher);
        assert_null(operand_validate(cases[at].operand, cases[at].right));
        if (holds != cases[at].holds)
            fail_msg("%s %s %s", text_or(cases[at].left, "(unset)"), cases[at].operand, cases[at].right);
    }
}

static void a_wrong_operand_or_value_is_refused_with_its_cause(void **state)
{
    (void)state;
    const char *const cases[][3] = {
        {"regex", "a", "did you mean \"regexp\""},     {"regexp", "(a", "missing closing parenthesis"},
        {"version", ">= soon", "not a version range"}, {"distinct_property", "0", "at least 1"},
        {"is_set", "yes", "takes no value"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        AUTO_ERROR Error *error = operand_validate(cases[at][0], cases[at][1]);
        assert_non_null(error);
        assert_non_null(strstr(error->message, cases[at][2]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_operator_compares_as_documented),
        cmocka_unit_test(a_wrong_operand_or_value_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
