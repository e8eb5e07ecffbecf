/* Job files as people save them, values for variables, and what is said of wrong files. */
#include <iconv.h>

#include "lang/jobspec/jobspec.h"
#include "model/record/record_json.h"
#include "support/loop.h"

#define TASK(lines) "job \"j\" {\ngroup \"g\" {\ntask \"t\" {\ndriver = \"d\"\n" lines "\n}\n}\n}\n"

static JobspecFile file_of(const char *name, const char *text)
{
    return (JobspecFile){name, text, strlen(text)};
}

/* The job as JSON, or the errors; then the warnings. */
static char *outcome(JobspecInput input)
{
    AUTO_JOBSPEC Jobspec jobspec = {0};
    AUTO_ERROR Error *error = jobspec_read(&input, &jobspec);
    AUTO_FREE char *json = error ? NULL : record_to_json(jobspec.job, false);
    AUTO_FREE char *warnings = strings_join(&jobspec.warnings, "\n");
    return xasprintf("%s\n%s", error ? error->message : json, warnings);
}

static char *validated(const char *text)
{
    return outcome(
        (JobspecInput){.file = file_of("f", text), .limits = &job_default_limits, .validation_warnings = true});
}

static void assert_has(char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("wanted \"%s\" in: %.1000s", words, text);
    free(text);
}

static const char clean[] = "job \"é\" {\n\tmeta {\n\t\ta = <<-E\n\t\t\tone €\n\t\t\ttwo\n\t\tE\n\t}\n}\n";

static Buf saved_as(const char *encoding, const char *start, const char *line_end)
{
    AUTO_BUF Buf text = {0};
    buf_add_text(&text, start);
    for (const char *at = clean; at[1]; at++)
        buf_add(&text, *at == '\n' ? line_end : at, *at == '\n' ? strlen(line_end) : 1);
    Buf saved = {0};
    size_t left = text.size, room = 4 * text.size;
    char *from = text.data, *to = buf_room(&saved, room);
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(converter, &from, &left, &to, &room), 0);
    iconv_close(converter);
    buf_resize(&saved, (size_t)(to - saved.data));
    return saved;
}

static void a_file_gives_the_same_job_however_it_is_saved(void **state)
{
    (void)state;
    static const char *const forms[][3] = {{"UTF-8", "", "\n"},          {"UTF-8", "\uFEFF", "\r\n"},
                                           {"UTF-8", "", "\r"},          {"UTF-16LE", "\uFEFF", "\r\n"},
                                           {"UTF-16BE", "\uFEFF", "\n"}, {"UTF-32LE", "\uFEFF", "\n"}};
    AUTO_FREE char *wanted = outcome((JobspecInput){.file = file_of("f", clean)});
    assert_non_null(strstr(wanted, "\"Meta\":{\"a\":\"one €\\ntwo\\n\"}"));
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        AUTO_BUF Buf saved = saved_as(forms[i][0], forms[i][1], forms[i][2]);
        AUTO_FREE char *got = outcome((JobspecInput){.file = {"f", saved.data, saved.size}});
        assert_string_equal(got, wanted);
    }
}

static void bytes_that_cannot_be_read_are_refused_with_their_line(void **state)
{
    (void)state;
    assert_has(outcome((JobspecInput){.file = file_of("f", "job\r\n# caf\xe9")}),
               "f:2:6: the bytes here are not valid UTF-8");
    assert_has(outcome((JobspecInput){.file = {"f", "\xff\xfe\n\0\0\xd8", 6}}),
               "f:2:1: the bytes here are not valid UTF-16");
    assert_has(outcome((JobspecInput){.file = {"f", "j\0o\0b\0", 6}}), "UTF-16 without a byte order mark");
    assert_has(outcome((JobspecInput){.file = {"f", "job\n\0", 5}}), "f:2:1: there is a NUL byte");
}

static void json_keys_match_in_any_case_with_or_without_the_wrapper(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "{\"Job\":{\"ID\":\"j\",\"Name\":\"j\",\"TaskGroups\":[{\"Name\":\"g\",\"Count\":0}],\"Novel\":null}}",
        "{\"id\": \"j\", \"NAME\": \"j\", \"Type\": \"\", \"taskgroups\": [{\"name\": \"g\", \"count\": 0}]}",
        "{\"Job\": {\"j\": {\"GROUP\": {\"g\": {\"Count\": 0}}}}}",
    };
    AUTO_FREE char *wanted = outcome((JobspecInput){.file = file_of("f", "job j {\ngroup g { count = 0 }\n}")});
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        AUTO_FREE char *got = outcome((JobspecInput){.file = file_of("f", forms[i])});
        assert_string_equal(got, wanted);
    }
}

static void a_mistake_has_its_place_and_its_remedy(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "there is no job"},
        {"job \"a\" {}\njob \"b\" {}", "f:2:1: a file holds one job"},
        {"jbo \"a\" {}", "did you mean \"job\"?"},
        {"job \"a\" {\n", "f:1:9: this { is never closed"},
        {"job {}", "needs a name: job \"NAME\""},
        {"job \"${var.a}\" {}", "a label cannot be computed"},
        {TASK("kill_timout = \"1s\""), "f:5:1: unknown key \"kill_timout\" in task; did you mean \"kill_timeout\"?"},
        {TASK("memory = 1"), "did you mean to put it in a resources block?"},
        {TASK("user = 1\nuser = 2"), "f:6:1: \"user\" is already set, at f:5:1"},
        {TASK("logs {}\nlogs {}"), "f:6:1: \"logs\" may be given only once"},
        {TASK("kill_timeout = \"5\""), "f:5:16: \"kill_timeout\": \"5\" is not a duration"},
        {TASK("resources { cpu = 1.5 }"), "must be a whole number, not 1.5"},
        {TASK("resources { cpu = 1e19 }"), "too large for a 64-bit integer"},
        {TASK("env { A = null }"), "A must not be null"},
        {TASK("user = var.nobody"), "f:5:12: there is no variable \"nobody\""},
        {TASK("dynamic \"artifact\" {\nfor_each = 1\ncontent {}\n}"), "f:6:12: \"for_each\" must be a list"},
        {"job \"j\" { datacenters = \"a\" }", "must be a list, not \"a\"; put it in [ ]"},
        {"job \"j\" { type = \"bach\" }", "\"bach\" is not one of"},
        {"locals {\na = local.b\nb = local.a\n}", "depends on itself"},
        {"locals {\na = can(local.b)\nb = [][0]\n}", "f:3:8: a list of 0 items"},
        {"variable \"a\" {}", "f:1:1: the variable \"a\" has no value"},
        {"variable \"a\" { default = \"${attr.a}\" }", "a plain ${ is written $${"},
        {"variable \"a\" {\ndefault = 1\nvalidation {\ncondition = var.a > 1\nerror_message = \"Too few.\"\n}\n}",
         "f:4:13: the value of var.a is not valid: Too few."},
        /* Habits of the older HCL. */
        {TASK("env {\n\"a.b\" = 1\n}"), "f:6:1: a name in a block cannot be quoted; drop the quotes, or write the "
                                        "block as a map: NAME = { \"a.b\" = ... }"},
        {TASK("meta {\na.b = 1\n}"), "as in meta = { \"a.x\""},
        {TASK("resources = { cpu = 1 }"), "f:5:1: \"resources\" is a block: write resources { ... }, without ="},
        {TASK("resources { cpu = 1, memory = 10 }"), "f:5:20: the items of a block take no \",\""},
        {"job \"j\" = {}", "a block takes no = after its label"},
        {"variable \"a\" { type = \"string\" }", "the bare word string"},
        {"variable \"a\" { type = list }", "as in list(string)"},
        /* Problems of the job itself, also where they are inherited or in JSON. */
        {TASK("resources {\n  memory = 1\n}"),
         "f:6:3: group \"g\", task \"t\", resources: \"memory\" must be at least 10, not 1"},
        {"job \"j\" {\nupdate {\ncanary = -1\n}\ngroup \"g\" {}\n}",
         "f:3:1: group \"g\", update: \"canary\" must be at least 0"},
        {"job \"j\" {\nvault { cluster = \"a b\" }\ntask \"t\" {}\n}",
         "f:2:9: group \"t\", task \"t\", vault: \"cluster\" must have at most 128 letters"},
        {"{\"ID\": \"j\",\n\"Priority\": -1}", "f:2:1: \"priority\" must be at least 1"},
        {"{\"ID\": \"j\",\n\"Priority\": []}", "f:2:13: \"Priority\" must be a number"},
        {"{\"ID\": \"j\",\n\"Priorty\": 1}", "f:2:1: unknown key \"Priorty\" in Job; did you mean \"Priority\"?"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_has(validated(cases[i][0]), cases[i][1]);
}

static void all_problems_show_at_once_and_none_that_only_follow(void **state)
{
    (void)state;
    AUTO_FREE char *said = validated("job \"j\" {\n"
                                     "  priority = 500\n"
                                     "  group \"g\" {\n"
                                     "    cuont = 2\n"
                                     "    task \"t\" {\n"
                                     "      driver = 'exec'\n"
                                     "      config { a = [1,\n 2 3] }\n"
                                     "      user = nope()\n"
                                     "      resources { memory = \"x\" }\n"
                                     "    }\n"
                                     "  }\n"
                                     "}\n");
    AUTO_STRINGS Strings lines = strings_split(said, '\n');
    AUTO_BUF Buf places = {0};
    VEC_EACH (line, &lines)
        if (text_after(line, "f:"))
            buf_printf(&places, "%.*s", (int)strcspn(line, " "), line);
    assert_string_equal(buf_text(&places), "f:2:3:f:4:5:f:6:16:f:8:4:f:9:14:f:10:28:");
}

static const char with_variables[] = "variables {\na = \"default\"\nb = \"\"\nc = \"\"\nd = \"\"\n}\n"
                                     "variable \"e\" { type = map(number) }\n"
                                     "job \"j\" { name = \"${var.a} ${var.b} ${var.c} ${var.d} ${var.e.k + 1}\" }";

static void later_values_win_and_what_is_kept_gives_the_same_job(void **state)
{
    (void)state;
    StringPair environment[] = {{"b", "env"}, {"c", "secret"}, {"other", "secret"}};
    StringPair flags[] = {{"d", "[flag"}, {"e", "{ k = \"1\" }"}};
    JobspecFile files[] = {file_of("1", "c = \"one\"\nd = \"one\""), file_of("2", "{\"c\": \"${two}\"}")};
    JobspecInput input = {.file = file_of("f", with_variables),
                          .environment = {environment, 3, 3},
                          .flags = {flags, 2, 2},
                          .variable_files = {files, 2, 2}};
    AUTO_JOBSPEC Jobspec first = {0};
    assert_succeeds(jobspec_read(&input, &first));
    assert_string_equal(first.job->name, "default env ${two} [flag 2");
    assert_string_equal(first.source, with_variables);
    VEC_EACH (pair, &first.values)
        assert_string_not_equal(pair.value, "secret");

    JobspecFile kept = file_of("kept", first.variables);
    AUTO_JOBSPEC Jobspec again = {0};
    assert_succeeds(jobspec_read(
        &(JobspecInput){.file = input.file, .flags = first.values, .variable_files = {&kept, 1, 1}}, &again));
    assert_true(record_equal(first.job, again.job));

    flags[1].value = "{ k = true }";
    assert_has(outcome(input), "-var e:1:1: var.e[\"k\"] must be a number, not a bool");
    flags[1] = (StringPair){"f", ""};
    assert_has(outcome(input), "a value is given for \"f\", but the job has no such variable");
}

static void a_default_that_is_an_empty_list_or_map_takes_any_items(void **state)
{
    (void)state;
    static const char text[] = "variables {\na = true ? [] : [1]\nb = true ? {} : { k = 1 }\n}\n"
                               "job \"j\" { name = \"${var.a[0]} ${var.b.k}\" }";
    StringPair flags[] = {{"a", "[\"x\"]"}, {"b", "{ k = 2 }"}};
    assert_has(outcome((JobspecInput){.file = file_of("f", text), .flags = {flags, 2, 2}}), "\"Name\":\"x 2\"");
}

/* Nomad drops the same, without a word. */
static void a_value_that_is_dropped_is_warned_of(void **state)
{
    (void)state;
    StringPair flags[] = {{"a", "[{ b = { c = 1 } }]"}};
    JobspecInput input = {.file = file_of("f", "variables { a = [{ b = {} }] }\njob j {}"), .flags = {flags, 1, 1}};
    assert_has(outcome(input), "-var a:1:1: var.a, which has the type of its default, drops the key \"c\"");
    assert_has(validated(TASK("constraint {\nattribute = \"a\"\nregexp = \"b\"\nvalue = \"c\"\n}")),
               "\"value\" has no effect beside regexp");
    assert_has(validated(TASK("affinity {\nattribute = \"a\"\nregexp = \"b\"\noperator = \"!=\"\n}")),
               "\"operator\" has no effect beside regexp");
    assert_has(validated(TASK("config {\nmount = []\nmount {}\n}")), "f:6:1: this has no effect: the mount blocks");
}

static void a_comment_in_json_is_no_variable_or_local(void **state)
{
    (void)state;
    static const char text[] =
        "{\"locals\": {\"//\": \"as in ${\"}, \"variables\": {\"//\": 1, \"a\": \"\", \"//\": 2},"
        "\"job\": {\"j\": {\"name\": \"${var.a}\"}}}";
    JobspecFile values = file_of("v", "{\"//\": \"for tests\", \"a\": \"given\"}");
    assert_has(outcome((JobspecInput){.file = file_of("f", text), .variable_files = {&values, 1, 1}}),
               "\"Name\":\"given\"");
}

static void what_is_handed_down_counts_against_the_limits(void **state)
{
    (void)state;
    assert_has(validated("job \"j\" {\nvault { role = format(\"%1000000s\", 1) }\n"
                         "dynamic \"task\" {\nfor_each = range(1000)\nlabels = [task.key]\ncontent {}\n}\n}"),
               "limit of 256 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_gives_the_same_job_however_it_is_saved),
        cmocka_unit_test(bytes_that_cannot_be_read_are_refused_with_their_line),
        cmocka_unit_test(json_keys_match_in_any_case_with_or_without_the_wrapper),
        cmocka_unit_test(a_mistake_has_its_place_and_its_remedy),
        cmocka_unit_test(all_problems_show_at_once_and_none_that_only_follow),
        cmocka_unit_test(later_values_win_and_what_is_kept_gives_the_same_job),
        cmocka_unit_test(a_default_that_is_an_empty_list_or_map_takes_any_items),
        cmocka_unit_test(a_value_that_is_dropped_is_warned_of),
        cmocka_unit_test(a_comment_in_json_is_no_variable_or_local),
        cmocka_unit_test(what_is_handed_down_counts_against_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
