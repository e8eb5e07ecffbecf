/* Reading an artifact's source. Nothing here is fetched. */
#include "orch/util/wait.h"
#include "providers/fetch/program/source.h"

/* After the SDK, whose `fail` it would replace. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void a_source_is_taken_apart(void **state)
{
    (void)state;
    static const struct {
        const char *text, *url, *shown, *subfolder, *file_name;
        bool is_git;
        Packing packing;
    } cases[] = {
        {"https://h.test/a/app.tar.gz//bin?checksum=md5:00&sig=a%2Bb", "https://h.test/a/app.tar.gz?sig=a%2Bb",
         "https://h.test/a/app.tar.gz//bin", "bin", "app", false, PACKING_ARCHIVE},
        {"http://ann:secret@h.test/my%20file.gz", "http://ann:secret@h.test/my%20file.gz", "http://h.test/my%20file.gz",
         NULL, "my file", false, PACKING_COMPRESSED},
        {"http://h.test/a.zip?archive=false", "http://h.test/a.zip", "http://h.test/a.zip", NULL, "a.zip", false,
         PACKING_NONE},
        {"http://h.test/get?archive=zip&filename=b", "http://h.test/get", "http://h.test/get", NULL, "b", false,
         PACKING_ARCHIVE},
        {"http://h.test/raw?ref=main&depth=1", "http://h.test/raw?ref=main&depth=1", "http://h.test/raw", NULL, "raw",
         false, PACKING_NONE},
        {"git::https://h.test/r.git//docs?ref=v2", "https://h.test/r.git", "https://h.test/r.git//docs", "docs", NULL,
         true, PACKING_NONE},
        {"git@h.test:team/r.git", "git@h.test:team/r.git", "h.test:team/r.git", NULL, NULL, true, PACKING_NONE},
        {"github.com/team/r?archive=false", "https://github.com/team/r", "github.com/team/r", NULL, NULL, true,
         PACKING_NONE},
    };
    for (size_t i = 0; i < ORCH_COUNT_OF(cases); i++) {
        OrchLocalCall local = orch_local_call(-1);
        AUTO_SOURCE Source source = {0};
        assert_true(source_parse(&local.call, cases[i].text, NULL, &source));
        assert_string_equal(source.url, cases[i].url);
        assert_string_equal(source.shown, cases[i].shown);
        assert_string_equal(source.subfolder ?: "", cases[i].subfolder ?: "");
        assert_string_equal(source.file_name ?: "", cases[i].file_name ?: "");
        assert_int_equal(source.is_git, cases[i].is_git);
        assert_int_equal(source.packing, cases[i].packing);
    }
}

static void what_orch_cannot_fetch_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"s3::https://h.test/bucket/key", "not with s3"},
        {"file:///notes.txt", "http:// and https://"},
        {"/notes.txt", "http:// and https://"},
        {"http://h.test/a?archive=rar", "not \"rar\""},
        {"http://h.test/a?sshkey=YQ", "sshkey is only for a git repository"},
        {"git::https://h.test/r.git?archive=zip", "takes no option archive"},
        {"github.com/team/r?filename=a", "takes no option filename"},
        {"git@h.test:r.git?checksum=md5:00", "has no checksum"},
        {"http://h.test/a%2", "two hexadecimal digits"},
        {"http://h.test/a?filename=a%00b", "other than 00"},
        {"git::", "it has no address"},
        {"git:://docs", "it has no address"},
    };
    for (size_t i = 0; i < ORCH_COUNT_OF(cases); i++) {
        OrchLocalCall local = orch_local_call(-1);
        AUTO_SOURCE Source source = {0};
        assert_false(source_parse(&local.call, cases[i][0], NULL, &source));
        assert_non_null(strstr(local.message, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_source_is_taken_apart),
        cmocka_unit_test(what_orch_cannot_fetch_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
