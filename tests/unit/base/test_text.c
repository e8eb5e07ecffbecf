/* Reading and writing text, numbers, times and ids. */
#include "base/data/id.h"
#include "base/data/json_writer.h"
#include "base/data/text.h"
#include "base/data/units.h"
#include "support/loop.h"

static void durations_read_back_as_they_are_written(void **state)
{
    (void)state;
    const struct {
        const char *written, *shown;
        int64_t ns;
    } cases[] = {
        {"0", "0s", 0},
        {"90m", "1h30m0s", 90 * MINUTE},
        {"1.5s", "1.5s", 1500 * MILLISECOND},
        {"-.25ms", "-250µs", -250 * MICROSECOND},
        {"1h1ns", "1h0m0.000000001s", HOUR + 1},
        {"100ms", "100ms", 100 * MILLISECOND},
    };
    int64_t ns;
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        assert_null(duration_parse(cases[at].written, &ns));
        assert_int_equal(ns, cases[at].ns);
        assert_string_equal(duration_format(ns).text, cases[at].shown);
    }
    const char *const wrong[] = {"", "5", "s", "1d", "1s ", "--1s", ".s"};
    for (size_t at = 0; at < COUNT_OF(wrong); at++)
        assert_fails_with(duration_parse(wrong[at], &ns), "not a duration");
    assert_fails_with(duration_parse("9999999999h", &ns), "292 years");
}

static void numbers_that_do_not_fit_are_refused_and_never_wrap(void **state)
{
    (void)state;
    int64_t number;
    assert_null(int_parse("-9223372036854775808", &number));
    assert_true(number == INT64_MIN);
    assert_fails_with(int_parse("9223372036854775808", &number), "64 bits");
    assert_fails_with(int_parse(" 1", &number), "whole number");
    assert_true(saturating_multiply(INT64_MAX / 2, -3) == INT64_MIN && saturating_add(INT64_MAX, 1) == INT64_MAX);
}

static void times_keep_their_zone_and_their_nanoseconds(void **state)
{
    (void)state;
    int64_t ns;
    assert_null(time_parse("2030-01-31T14:00:00.000000025+02:00", &ns));
    assert_string_equal(time_format(ns).text, "2030-01-31T12:00:00.000000025Z");
    assert_null(time_parse(time_format(0).text, &ns));
    assert_int_equal(ns, 0);
    assert_fails_with(time_parse("2030-01-31", &ns), "not a time");
}

static void an_id_and_its_prefixes_read_back(void **state)
{
    (void)state;
    Id id = id_new(), read;
    assert_true(id_parse(ID_TEXT(id), &read) && id_equal(id, read));
    assert_true(id_parse_prefix("0123abcd-e", &read));
    assert_string_equal(ID_TEXT(read), "0123abcd-e000-0000-0000-000000000000");
    assert_false(id_parse_prefix("0123abcde", &read) || id_parse_prefix("web", &read) || id_parse("0123", &read));
}

static void json_stays_valid_whatever_bytes_go_in(void **state)
{
    (void)state;
    AUTO_BUF Buf out = {0};
    JsonWriter json = {.out = &out};
    json_begin_object(&json);
    json_put_string(&json, "a\"", "é\n\x01\xff\xed\xa0\x80");
    json_put_array(&json, "b");
    json_write_int(&json, INT64_MIN);
    json_write_float(&json, 0.1);
    json_write_base64(&json, "hi", 2);
    json_end_array(&json);
    json_end_object(&json);
    assert_string_equal(
        out.data, "{\"a\\\"\":\"é\\n\\u0001\\ufffd\\ufffd\\ufffd\\ufffd\",\"b\":[-9223372036854775808,0.1,\"aGk=\"]}");
}

static void base64_reads_back_at_every_length(void **state)
{
    (void)state;
    for (size_t size = 0; size <= 7; size++) {
        AUTO_BUF Buf text = {0};
        AUTO_BUF Buf bytes = {0};
        base64_encode(&text, "\xff\x00\xfe\x10zz\x80", size);
        assert_null(base64_decode(&bytes, text.data, text.size));
        assert_int_equal(bytes.size, size);
        assert_memory_equal(buf_text(&bytes), "\xff\x00\xfe\x10zz\x80", size);
    }
    AUTO_BUF Buf bytes = {0};
    assert_fails_with(base64_decode(&bytes, "aG!k", 4), "character 3");
}

static void a_suggestion_is_near_or_absent(void **state)
{
    (void)state;
    Suggestion near = {.typed = "imgae"}, far = {.typed = "zebra"};
    const char *const words[] = {"args", "image", "images"};
    for (size_t at = 0; at < COUNT_OF(words); at++) {
        suggestion_offer(&near, words[at]);
        suggestion_offer(&far, words[at]);
    }
    assert_string_equal(near.best, "image");
    assert_null(far.best);
}

static void globs_and_terminal_escapes_are_handled(void **state)
{
    (void)state;
    assert_true(text_matches_glob("eu-west-1", "eu-*-1") && text_matches_glob("", "*") &&
                text_matches_glob("aab", "*ab"));
    assert_false(text_matches_glob("eu-west-2", "eu-*-1") || text_matches_glob("a", ""));
    AUTO_BUF Buf out = {0};
    text_add_printable(&out, "é\x1b[2J\xc2\x9b");
    assert_string_equal(out.data, "é\\x1b[2J\\xc2\\x9b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_read_back_as_they_are_written),
        cmocka_unit_test(numbers_that_do_not_fit_are_refused_and_never_wrap),
        cmocka_unit_test(times_keep_their_zone_and_their_nanoseconds),
        cmocka_unit_test(an_id_and_its_prefixes_read_back),
        cmocka_unit_test(json_stays_valid_whatever_bytes_go_in),
        cmocka_unit_test(base64_reads_back_at_every_length),
        cmocka_unit_test(a_suggestion_is_near_or_absent),
        cmocka_unit_test(globs_and_terminal_escapes_are_handled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
