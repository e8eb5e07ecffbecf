/* What policies allow, alone and together. */
#include "api/acl/policy.h"
#include "api/acl/rights.h"
#include "support/loop.h"

#define IN(name, policy) "namespace \"" name "\" { policy = \"" policy "\" }\n"
#define ON(path, capability)                                                                                           \
    "namespace \"a\" { variables { path \"" path "\" { capabilities = [\"" capability "\"] } } }\n"

static const struct {
    const char *first, *second, *permission, *name, *path;
    bool allowed;
} cases[] = {
    {IN("a", "read"), NULL, "read-job", "a", NULL, true},
    {IN("a", "read"), NULL, "read-logs", "a", NULL, false},
    {IN("a", "read"), NULL, "read-job", "ab", NULL, false},
    {IN("a", "write"), NULL, "alloc-node-exec", "a", NULL, false},
    {IN("a", "write"), NULL, "variables:read", "a", "x", false},
    {IN("*", "write"), NULL, "management", "a", NULL, false},
    {IN("a", "read"), IN("a", "scale"), "scale-job", "a", NULL, true},
    {IN("a", "write"), IN("a", "deny"), "read-job", "a", NULL, false},
    {IN("*", "write"), IN("a*", "read"), "submit-job", "ab", NULL, false},
    {IN("*", "deny"), IN("a*", "read"), "read-job", "ab", NULL, true},
    {IN("a*", "write"), IN("a", "read"), "submit-job", "a", NULL, false},
    {IN("a*", "write"), IN("*b", "deny"), "read-job", "ab", NULL, false},
    {"namespace { policy = \"read\" }", NULL, "read-job", "default", NULL, true},
    {IN("policy", "read") IN("variables", "read"), NULL, "read-job", "variables", NULL, true},
    {"{\"namespace\": [{\"a\": [{\"policy\": \"read\"}]}]}", NULL, "read-job", "a", NULL, true},
    {ON("x/*", "read"), NULL, "variables:list", "a", "x/y/z", true},
    {ON("x/*", "read"), NULL, "variables:read", "a", "x", false},
    {ON("x/*", "write"), NULL, "variables:destroy", "a", "x/y", false},
    {ON("*", "read"), ON("x/*", "deny"), "variables:read", "a", "x/y", false},
    {ON("*", "read"), IN("a", "deny"), "variables:read", "a", "x", false},
    {"node { policy = \"write\" }", NULL, "node:read", "a", NULL, true},
    {"node { policy = \"write\" }", "node { policy = \"deny\" }", "node:read", NULL, NULL, false},
    {"node { policy = \"write\" }", NULL, "agent:read", NULL, NULL, false},
    {"operator { policy = \"write\" }", NULL, "operator:snapshot-save", NULL, NULL, false},
    {"host_volume \"db-*\" { policy = \"read\" }", NULL, "host_volume:mount-readonly", "db-1", NULL, true},
    {"host_volume \"db-*\" { policy = \"read\" }", NULL, "host_volume:mount-readwrite", "db-1", NULL, false},
    {"node_pool \"gpu\" { policy = \"write\" }", NULL, "node_pool:delete", "cpu", NULL, false},
};

static void add_policy(Rights *rights, const char *text)
{
    if (!text)
        return;
    AclPolicy *policy = records_add_new(&rights->policies, &acl_policy_type);
    assert_succeeds(policy_parse(text, strlen(text), &policy->rules));
}

static void the_closest_rules_decide_in_whichever_order_they_come(void **unused)
{
    (void)unused;
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        for (int swapped = 0; swapped < 2; swapped++) {
            AUTO_RECORD Rights *rights = record_new(&rights_type);
            add_policy(rights, swapped ? cases[at].second : cases[at].first);
            add_policy(rights, swapped ? cases[at].first : cases[at].second);
            if (rights_permit(rights, cases[at].permission, cases[at].name, cases[at].path) != cases[at].allowed)
                fail_msg("case %zu, about %s, has the wrong verdict", at, cases[at].permission);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_closest_rules_decide_in_whichever_order_they_come),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
