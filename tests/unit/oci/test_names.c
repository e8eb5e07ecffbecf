/* The names of images and of platforms, and a registry's challenges. Nothing here is fetched. */
#include "drivers/oci/puller/login.h"
#include "drivers/oci/puller/platform.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

/* After the SDK, whose `fail` it would replace. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void every_way_to_write_a_name_comes_to_one(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"redis", "docker.io/library/redis:latest"},
        {"index.docker.io/redis:7", "docker.io/library/redis:7"},
        {"docker://team/a__b.c--d:V_1", "docker.io/team/a__b.c--d:V_1"},
        {"https://h.test:5000/a/b/c", "h.test:5000/a/b/c:latest"},
        {"localhost/a:1@" DIGEST, "localhost/a@" DIGEST},
        {"localhost:5000", "docker.io/library/localhost:5000"},
        {"[::1]:5000/a:1", "[::1]:5000/a:1"},
        {"index.docker.io.h.test/a", "index.docker.io.h.test/a:latest"},
    };
    for (size_t i = 0; i < ORCH_COUNT_OF(cases); i++) {
        OrchLocalCall local = orch_local_call(-1);
        Reference reference;
        assert_true(reference_parse(&local.call, cases[i][0], &reference));
        assert_string_equal(reference.name, cases[i][1]);
    }
}

static void a_name_outside_the_grammar_is_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {"",           "Redis",     "a/",     "a//b",  "a/../b",      "a___b",
                                        "a-",         "a:",        "a:.1",   "a:1?x", "a@sha256:00", "a@md5:00",
                                        "h.test:x/a", "h.test#/a", "[::1/a", ".h/a",  "a b"};
    for (size_t i = 0; i < ORCH_COUNT_OF(cases); i++) {
        OrchLocalCall local = orch_local_call(-1);
        assert_false(reference_parse(&local.call, cases[i], &(Reference){0}));
        assert_non_null(strstr(local.message, "is not the name of an image"));
    }
}

static int rank_of(const char *machine, const char *platform)
{
    ORCH_AUTO_STRINGS OrchStrings parts = orch_split(platform, "/");
    json_auto_t *json =
        json_pack("{ss ss ss*}", "os", "linux", "architecture", parts.items[0], "variant", parts.items[1]);
    return platform_rank(machine, json);
}

static void a_machine_prefers_its_own_platform_and_runs_older_ones(void **state)
{
    (void)state;
    /* The machine; what it runs, from the best; and what it does not. */
    static const char *const cases[][3] = {
        {"x86_64", "amd64/v1 386", "amd64/v3 arm64"}, {"aarch64", "arm64/v8 arm arm/v6", "arm64/v9 amd64"},
        {"armv8l", "arm/v8 arm/v7", "arm64"},         {"armv7l", "arm arm/v6 arm/v5", "arm64 arm/v8"},
        {"armv6l", "arm/v6 arm/v5", "arm arm/v7"},    {"riscv64", "riscv64", "s390x"},
    };
    for (size_t i = 0; i < ORCH_COUNT_OF(cases); i++) {
        ORCH_AUTO_STRINGS OrchStrings good = orch_split(cases[i][1], " "), bad = orch_split(cases[i][2], " ");
        assert_int_equal(rank_of(cases[i][0], good.items[0]), 0);
        for (size_t j = 1; j < good.count; j++)
            assert_true(rank_of(cases[i][0], good.items[j]) > rank_of(cases[i][0], good.items[j - 1]));
        for (size_t j = 0; j < bad.count; j++)
            assert_int_equal(rank_of(cases[i][0], bad.items[j]), -1);
    }
}

static void a_header_may_hold_several_challenges_with_quoted_commas(void **state)
{
    (void)state;
    json_auto_t *found = json_object();
    challenges_parse("Basic realm=a , BEARER Realm = \"http://h.test/\",scope=\"x:pull,push\", error=\"a \\\"b\\\"\"",
                     found);
    assert_string_equal(orch_json_text(found, "basic.realm"), "a");
    assert_string_equal(orch_json_text(found, "bearer.realm"), "http://h.test/");
    assert_string_equal(orch_json_text(found, "bearer.scope"), "x:pull,push");
    assert_string_equal(orch_json_text(found, "bearer.error"), "a \"b\"");
}

static void only_loopback_may_be_sent_a_login_without_tls(void **state)
{
    (void)state;
    static const char *const safe[] = {"https://h.test/", "http://127.3.2.1:5/", "http://localhost/", "http://[::1]/"};
    static const char *const exposed[] = {"http://h.test/", "http://127.0.0.1.h.test/", "http://localhost@h.test/", ""};
    for (size_t i = 0; i < ORCH_COUNT_OF(safe); i++) {
        assert_false(http_is_exposed(safe[i]));
        assert_true(http_is_exposed(exposed[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_write_a_name_comes_to_one),
        cmocka_unit_test(a_name_outside_the_grammar_is_refused),
        cmocka_unit_test(a_machine_prefers_its_own_platform_and_runs_older_ones),
        cmocka_unit_test(a_header_may_hold_several_challenges_with_quoted_commas),
        cmocka_unit_test(only_loopback_may_be_sent_a_login_without_tls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
