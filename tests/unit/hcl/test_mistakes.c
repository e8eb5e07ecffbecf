/* What is said of wrong expressions, and of those that pass a limit. Right ones are in tests/jobfiles. */
#include "evaluate.h"
#include "support/loop.h"

static void assert_says(const char *text, const char *words)
{
    AUTO_FREE char *said = evaluate(text);
    if (!strstr(said, words))
        fail_msg("for %.200s, wanted \"%s\", and got: %.500s", text, words, said);
}

static void a_mistake_has_its_place_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[1 2]", "x:1:4: expected a comma or ], but found \"2\"\n    1 | [1 2]\n      |    ^"},
        {"[\"é\",\n\t\"é\" + 1]",
         "x:2:2: the left operand must be a number, not \"é\"\n    2 |  \"é\" + 1]\n      |  ^~~"},
        {"(1", "x:1:1: this ( is never closed"},
        {"1 /* a", "x:1:3: this comment is never closed"},
        {"<<E\na", "x:1:1: this heredoc is never closed"},
        {"\"a\nb\"", "x:1:1: this string is not closed on its line"},
        {"\"\\d\"", "x:1:2: this is not an escape sequence"},
        {"\"\\u0000\"", "other than NUL"},
        {"\"\\ud800\"", "Unicode character"},
        {"\"%{if true ~ }a%{endif}\"", "x:1:12: expected }"},
        {"\"${A:-b}\"", "x:1:5: expected } (write $${ to pass a ${ on to a shell)"},
        {"\"%{ if true }\"", "never closed with %{ endif }"},
        {"\"%{ endfor }\"", "belongs to no open directive"},
        {"'a'", "a string takes double quotes"},
        {"“a”", "x:1:1: this is the typographic quote “ (U+201C)"},
        {"\"a”", "x:1:3: this is the typographic quote ” (U+201D)"},
        {"1\u00a0+ 1", "x:1:2: this is a non-breaking space (U+00A0)"},
        {"1\u200b", "an invisible character (U+200B)"},
        {"30s", "as text or a duration it is \"30s\""},
        {"0x1f", "write parseint(\"1f\", 16)"},
        {"${a}", "works only inside a string"},
        {"{ a.b = 1 }", "put this key in quotes"},
        {"1 / 0", "divides by zero"},
        {"1e999", "not a number between"},
        {"1e300 * 1e300", "out of the range of numbers"},
        {"[1][1]", "a list of 1 items has no position 1"},
        {"{ alpha = 1 }.alpah", "no key \"alpah\"; did you mean \"alpha\"?"},
        {"true ? 1 : [1]", "must have one type"},
        {"\"a${null}\"", "must not be null"},
        {"[for x in 1 : x]", "a loop needs a list, set or map, not a number"},
        {"{ for x in [1, 1] : x => x }", "two items give the key \"1\""},
        {"uper(\"a\")", "no function uper; did you mean \"upper\"?"},
        {"toset([1])", "use convert(x, set(string))"},
        {"upper()", "upper(): takes 1 argument, not 0"},
        {"join(\",\", [[1]])", "x:1:11: this argument[0] must be a string, not a list"},
        {"format(\"%d\", 1.5)", "%d needs a whole number"},
        {"format(\"%s\")", "needs 1 values, but has 0"},
        {"regex_replace(\"a\", \"(\", \"\")", "missing closing parenthesis"},
        {"jsondecode(\"[1,]\")", "x:1:1: jsondecode(): at byte 4: expected a JSON value"},
        {"yamldecode(\"a: [\")", "yamldecode(): line 2"},
        {"yamldecode(\"&a [*a]\")", "no finished anchor"},
        {"csvdecode(\"a,b\\n1\")", "row 1 has 1 fields"},
        {"base64decode(\"AA==\")", "the result is not text"},
        {"cidrhost(\"10.0.0.0/30\", 4)", "has no host number 4"},
        {"cidrsubnets(\"10.0.0.0/24\", 1, 1, 1)", "no room left for range number 3"},
        {"timeadd(\"2021-02-29T00:00:00Z\", \"1h\")", "is not a time"},
        {"rsadecrypt(\"YQ==\", \"a\")", "cannot decrypt"},
        {"convert({}, object({ a = string }))", "must have the key \"a\""},
        {"convert(1, \"string\")", "the bare word string, without quotes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_says(cases[i][0], cases[i][1]);
}

static void with_no_folder_the_machine_is_out_of_reach(void **state)
{
    (void)state;
    static const char *const calls[] = {"file(\"a\")",           "filebase64(\"a\")", "fileexists(\"a\")",
                                        "fileset(\".\", \"*\")", "abspath(\".\")",    "pathexpand(\"~\")"};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_says(calls[i], "out of reach");
}

/* Nomad's manual promises these, though its functions refuse them. */
static void functions_take_what_their_manual_says(void **state)
{
    (void)state;
    assert_says("[length(\"é!\"), length({ a = 1 }), index([\"a\", \"b\"], \"b\"), reverse([1, \"a\"])]",
                "[2,1,1,[\"a\",1]]");
}

static void json_that_is_cut_short_can_be_caught(void **state)
{
    (void)state;
    assert_says(
        "[try(jsondecode(\"{\"), 7), can(jsondecode(\"[1\")), can(jsondecode(\"/*\")), can(jsondecode(\"1 /*\"))]",
        "[7,false,false,false]");
    assert_says("jsondecode(\"{\")", "jsondecode(): at byte 1: this { is never closed");
}

/* Nomad repeats the brace. */
static void a_brace_after_a_reference_stays_single(void **state)
{
    (void)state;
    AUTO_FREE char *said = evaluate("\"{ ${NOMAD_PORT_http} }\"");
    assert_string_equal(said, "\"{ ${NOMAD_PORT_http} }\"");
}

static void assert_nesting_says(const char *opening, const char *middle, const char *closing, int count,
                                const char *words)
{
    AUTO_BUF Buf text = {0};
    for (int i = 0; i < 2 * count + 1; i++)
        buf_add_text(&text, i < count ? opening : i == count ? middle : closing);
    assert_says(text.data, words);
}

static void each_limit_is_named(void **state)
{
    (void)state;
    assert_nesting_says("(", "7", ")", 90, "7");
    assert_nesting_says("(", "7", ")", 100000, "limit of 100 levels");
    assert_nesting_says("\"${", "7", "}\"", 100000, "limit of 100 levels");
    assert_nesting_says("!", "true", "", 100000, "limit of 100 levels");
    assert_nesting_says("", "1", "[*]", 100000, "limit of 100 levels");
    assert_nesting_says("\uFEFF", "6 * 7", "", 2000000, "42");
    assert_nesting_says("", "1", "+1", 900, "901");
    assert_nesting_says("", "1", "+1", 100000, "limit of 1000 levels");
    assert_nesting_says("[for x in [", "[1]", "] : [x, x]][0]", 30, "limit of 16 MiB");
    assert_nesting_says("replace(", "\"a\"", ", \"a\", \"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\")", 9, "limit of 16 MiB");
    assert_says("format(\"%99999999999s\", 1)", "limit of 16 MiB");
    assert_says("indent(9223372036854775807, \"\\n\")", "limit of 16 MiB");
    assert_says("setproduct(range(1000), range(1000), range(1000))", "limit of 16 MiB");
    assert_says("range(1025)", "limit of 1024 numbers");
    assert_says("bcrypt(\"a\", 31)", "limit of 20000000 steps");
    assert_says("[for big in [format(\"%1000000s\", 1)] : [for i in range(1000) : length([\"${big}.\"])]]",
                "limit of 256 MiB");
    /* A limit is not an error that can be caught. */
    assert_says("try(bcrypt(\"a\", 31), 1)", "limit of 20000000 steps");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_has_its_place_and_cause),
        cmocka_unit_test(with_no_folder_the_machine_is_out_of_reach),
        cmocka_unit_test(functions_take_what_their_manual_says),
        cmocka_unit_test(json_that_is_cut_short_can_be_caught),
        cmocka_unit_test(a_brace_after_a_reference_stays_single),
        cmocka_unit_test(each_limit_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
