/* What templates give, what they wait for, and how they fail. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/os/file.h"
#include "support/template_world.h"

/* The output; or the error, or what it waits for, after a word that says which. */
static char *outcome_of(const Template *block, const char *text)
{
    AUTO_RENDERING Rendering rendering = {0};
    AUTO_ERROR Error *error = sample_render(block, text, strlen(text), &rendering);
    AUTO_FREE char *missing = strings_join(&rendering.missing, ", ");
    return error                  ? xasprintf("ERROR %s", error->message)
           : rendering.unanswered ? xstrdup("UNANSWERED")
           : *missing             ? xasprintf("WAITS %s", missing)
                                  : buf_take(&rendering.text);
}

static void expect_with(const Template *block, const char *text, const char *expected)
{
    AUTO_FREE char *outcome = outcome_of(block, text);
    if (!text_matches_glob(outcome, expected))
        fail_msg("%.200s\n    gave %s\n    and not %s", text, outcome, expected);
}

static void expect(const char *text, const char *expected)
{
    expect_with(&(Template){0}, text, expected);
}

static void the_recorded_cases_give_what_nomad_gives(void **state)
{
    (void)state;
    AUTO_BUF Buf file = {0};
    assert_null(file_read(CASES, MEBIBYTE, &file));
    AUTO_STRINGS Strings lines = strings_split(file.data, '\n');
    size_t wrong = 0;
    assert_true(lines.count > 100);
    for (size_t at = 1; at + 1 < lines.count; at += 2) {
        AUTO_JSON json_t *expected = json_loads(lines.items[at + 1], JSON_DECODE_ANY, NULL);
        AUTO_FREE char *outcome = outcome_of(&(Template){0}, lines.items[at]);
        if (!text_equal(outcome, json_string_value(expected))) {
            print_error("%s\n    gave %s\n    and not %s\n", lines.items[at], outcome, json_string_value(expected));
            wrong++;
        }
    }
    assert_int_equal(wrong, 0);
}

static void consuls_functions_read_keys_and_healthy_instances(void **state)
{
    (void)state;
    expect("{{ key `app/port` }} {{ keyOrDefault `x` `d` }} {{ keyExists `x` }}", "80 d false");
    expect("{{ range ls `app` }}{{ .Key }} {{ .Path }} {{ .Value }};{{ end }}", "port app/port 80;");
    expect("{{ tree `app` | explode | toJSON }}", "{\"db\":{\"host\":\"h\",\"user\":\"u\"},\"port\":\"80\"}");
    expect("{{ range $k, $v := tree `app` | byKey }}{{ $k }}:{{ range $v }}{{ .Key }},{{ end }}{{ end }}",
           "db:host,user,");
    const char *const queries[][2] = {
        {"service `web`", "ab"},       {"service `web|any`", "abc"},      {"service `web` `critical, warning`", "c"},
        {"service `v1.2.web`", "a"},   {"service `web@dc2~_agent`", "b"}, {"service `none`", ""},
        {"nomadService `web`", "abc"}, {"nomadService `x.web`", "bc"},
    };
    for (size_t at = 0; at < COUNT_OF(queries); at++) {
        AUTO_FREE char *text = xasprintf("{{ range %s }}{{ .ID }}{{ end }}", queries[at][0]);
        expect(text, queries[at][1]);
    }
    expect("{{ nomadService 2 `key` `web` | len }} {{ nomadService 9 `key` `web` | len }}", "2 3");
    expect("{{ range services }}{{ .Name }}{{ .Tags }}{{ end }}", "web[v1.2 x]");
    expect("{{ range $t, $s := nomadService `web` | byTag }}{{ $t }}={{ len $s }} {{ end }}", "v1.2=1 x=2 ");
    expect("{{ service `web` | byMeta `rank|int,no` | sprig_keys }}", "[00000__no_no_ 00007__no_no_]");
    expect("{{ range service `web` }}<{{ .ServiceMeta.rank }}>{{ end }}", "<7><>");
}

static void it_has_functions_that_nomad_keeps_back(void **state)
{
    (void)state;
    expect("{{ sprig_date `Mon Jan _2 2006 15:04:05 3PM 01/02/06 .000 Z07:00` sprig_now }}",
           "Tue Nov 14 2023 22:13:20 10PM 11/14/23 .000 Z");
    expect("{{ timestamp }} {{ timestamp `unix` }} {{ (parseDuration `90s`).Minutes }}",
           "2023-11-14T22:13:20Z 1700000000 1.5");
    expect("{{ sprig_randAlphaNum 12 | len }} {{ sprig_uuidv4 }}", "12 07070707-0707-4707-8707-070707070707");
    expect("{{ define `t` }}<{{ . }}>{{ end }}{{ executeTemplate `t` `x` | toUpper }}", "<X>");
}

static void a_template_says_all_that_it_waits_for(void **state)
{
    (void)state;
    expect("{{ nomadVar `a` }}{{ key `b` }}{{ file `c` }}{{ nomadVar `a` }}",
           "WAITS the variable a, the key b, the file c");
    expect("{{ nomadVar `denied` }}", "WAITS the variable denied (which is not its own)");
    expect("{{ index (key `b` | split `,`) 3 }}", "WAITS the key b");
    expect("{{ keyOrDefault `sealed` `wrong` }}", "WAITS * sealed (the key is lost)");
    expect("{{ safeLs `none` }}", "WAITS a key under none");
    expect("{{ index (service `late`) 0 }}", "UNANSWERED");
}

static void mistakes_are_named_with_their_line(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"\n\n{{ if false }}{{ toUper 1 }}{{ end }}",
         "3: the function \"toUper\" is not defined; did you mean \"toUpper\"?"},
        {"{{ default 1 }}", "1: * did you mean \"sprig_default\"?"},
        {"{{ secret `a` `b` }}", "1: *KEY=VALUE*"},
        {"\n{{ if 1 }}\n\n", "2: this \"if\" has no \"end\""},
        {"\n{{ end }}", "2: this \"end\" belongs to no *"},
        {"{{ if 1 }}{{ else }}{{ else }}{{ end }}", "1: expected \"end\", not \"else\""},
        {"a\n{{ 1\n\n", "2: an action is not closed"},
        {"{{ \"a }}", "1: a string is not closed"},
        {"{{/* a", "1: a comment is not closed"},
        {"{{ }}", "1: expected a value *"},
        {"{{ (1 }}", "1: expected \")\" *"},
        {"{{ 1x }}", "1: 1x is not a number*"},
        {"{{ if 1 }}{{ $x := 1 }}{{ end }}\n{{ $x }}", "2: the variable $x is not defined here"},
        {"{{ break }}", "1: \"break\" is outside a range"},
        {"{{ 1 | 2 }}", "1: what follows a pipe must be a function"},
        {"{{ `\n` }}{{ template `no` }}", "2: the template \"no\" is not defined"},
        {"\n{{ toUpper 1 }}", "2: toUpper: argument 1 must be a string, not an integer"},
        {"{{ split `,` }}", "1: split: it takes 2 arguments, not 1"},
        {"{{ 1 | divide 0 }}", "1: divide: division by zero"},
        {"{{ eq 1 `1` }}", "1: eq: cannot compare an integer with a string"},
        {"{{ parseInt `hunter2` }}", "1: parseInt: the text is not a whole number"},
        {"{{ range service `web` }}{{ .Prot }}{{ end }}", "1: there is no field .Prot; there are * .Port *"},
        {"{{ file `../x` }}", "1: file: cannot open ../x"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        AUTO_FREE char *expected = xasprintf("ERROR line %s", cases[at][1]);
        expect(cases[at][0], expected);
    }
}

static void the_block_chooses_delimiters_and_strictness(void **state)
{
    (void)state;
    expect_with(&(Template){.left_delimiter = "[[", .right_delimiter = "]]"}, "{{ a }} [[- 1 -]] b", "{{ a }}1b");
    expect_with(&(Template){.left_delimiter = "((", .right_delimiter = "))"}, "(( len (print 12) ))", "2");
    expect_with(&(Template){.error_on_missing_key = true}, "{{ (nomadVar `nomad/jobs/j`).c }}", "ERROR * key \"c\"");
}

static void output_steps_memory_and_depth_are_limited(void **state)
{
    (void)state;
    expect("{{ range 100000 }}{{ sprig_repeat 100 `x` }}{{ end }}", "ERROR *output is larger*");
    expect("{{ sprig_repeat 9000000000000000000 `xxxxxxxx` }}", "ERROR *output is larger*");
    expect("{{ range 9000000000000000000 }}{{ end }}", "ERROR *steps");
    expect("{{ loop 9000000000000000000 }}", "ERROR *memory");
    expect("{{ sprig_repeat 40 `a` | printf `%sb` | regexMatch `^(a+)+\\1$` }}", "ERROR *");
    expect("{{ define `a` }}{{ template `a` }}{{ end }}{{ template `a` }}", "ERROR *deep");
    expect("{{ $d := sprig_dict }}{{ sprig_set $d `self` $d | toJSON }}", "ERROR *deep");
    expect("{{ sprig_repeat 5000 `[` | parseJSON }}", "ERROR *deep");
    AUTO_BUF Buf nested = {0}, chain = {0};
    buf_add_text(&nested, "{{ ");
    buf_add_text(&chain, "{{ if 0 }}");
    for (int at = 0; at < 10000; at++) {
        buf_add_char(&nested, '(');
        buf_add_text(&chain, "{{ else if 0 }}");
    }
    buf_add_text(&chain, "{{ else }}last{{ end }}");
    expect(nested.data, "ERROR *deep");
    expect(chain.data, "last");
}

static void env_files_have_quotes_escapes_and_comments(void **state)
{
    (void)state;
    const char *text = "# note\n\n  A=two words # note\r\nexport B = \"x\\n\\u003c\\ud83d\\ude00 \"\nC='a\"#'b=\\\nD=";
    AUTO_STRING_MAP StringMap variables = {0};
    assert_null(template_parse_env(text, strlen(text), &variables));
    assert_int_equal(variables.count, 4);
    assert_string_equal(string_map_get(&variables, "A"), "two words");
    assert_string_equal(string_map_get(&variables, "B"), "x\n<\xf0\x9f\x98\x80 ");
    assert_string_equal(string_map_get(&variables, "C"), "a\"#b=\\");
    assert_string_equal(string_map_get(&variables, "D"), "");
    const char *const wrong[] = {"\nhunter2", "\nA=\"hunter2", "\n1=hunter2", "\nA=\"hunter2\\q\""};
    for (size_t at = 0; at < COUNT_OF(wrong); at++) {
        AUTO_ERROR Error *error = template_parse_env(wrong[at], strlen(wrong[at]), &variables);
        assert_true(error && text_after(error->message, "line 2 ") && !strstr(error->message, "hunter2"));
    }
}

static void a_template_that_changes_an_instance_changes_it_for_no_other(void **state)
{
    sample_cache = answer_cache_new();
    const char *const reads = "{{ range service `web` }}{{ .ID }}{{ .ServiceMeta.rank }} {{ end }}";
    expect(reads, "a7 b ");
    expect("start {{ range service `web` }}{{ $_ := sprig_set .ServiceMeta `rank` 1 }}{{ .ServiceMeta.rank }}{{ end }}",
           "start 11");
    expect("{{ range service `web` }}{{ $_ := sprig_unset .ServiceMeta `rank` }}{{ len .ServiceMeta }}{{ end }}", "00");
    expect(reads, "a7 b ");
    /* All the sample answers have one digest. */
    consuls_functions_read_keys_and_healthy_instances(state);
    assert_true(answer_cache_unref(TAKE(sample_cache)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_recorded_cases_give_what_nomad_gives),
        cmocka_unit_test(consuls_functions_read_keys_and_healthy_instances),
        cmocka_unit_test(a_template_that_changes_an_instance_changes_it_for_no_other),
        cmocka_unit_test(it_has_functions_that_nomad_keeps_back),
        cmocka_unit_test(a_template_says_all_that_it_waits_for),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(the_block_chooses_delimiters_and_strictness),
        cmocka_unit_test(output_steps_memory_and_depth_are_limited),
        cmocka_unit_test(env_files_have_quotes_escapes_and_comments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
