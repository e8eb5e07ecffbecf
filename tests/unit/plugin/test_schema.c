/* Checking what users write against a plugin's schema, and the tree that the plugin then reads. */
#include "plugin/host/export.h"
#include "plugin/host/schema.h"
#include "support/loop.h"

static const OrchField *const mount_fields[] = {
    ORCH_FIELD("target", ORCH_FIELD_STRING, .required = true),
    ORCH_FIELD("readonly", ORCH_FIELD_BOOL, .fallback = "false"),
    NULL,
};
static const OrchField *const gc_fields[] = {ORCH_FIELD("delay", ORCH_FIELD_DURATION, .fallback = "3s"), NULL};
static const OrchField *const fields[] = {
    ORCH_FIELD("image", ORCH_FIELD_STRING, .required = true),
    ORCH_FIELD("args", ORCH_FIELD_STRINGS, .help = "Arguments."),
    ORCH_FIELD("count", ORCH_FIELD_INT, .help = "How many."),
    ORCH_FIELD("labels", ORCH_FIELD_STRING_MAP, .help = "Labels."),
    ORCH_FIELD("mount", ORCH_FIELD_BLOCKS, .fields = mount_fields),
    ORCH_FIELD("gc", ORCH_FIELD_BLOCK, .fields = gc_fields),
    NULL,
};

/* JSON here has ' for ". */
static Value *parse(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    AUTO_JSON json_t *json = NULL;
    Value *value = NULL;
    assert_succeeds(json_parse(copy, strlen(copy), &json));
    assert_succeeds(value_from_json(json, &value));
    return value;
}

static Error *apply(const char *text, Value **output)
{
    AUTO_VALUE Value *schema = NULL, *input = parse(text);
    assert_succeeds(schema_import(fields, &schema));
    return schema_apply(schema, input, output);
}

static void assert_becomes(const char *text, const char *expected)
{
    AUTO_VALUE Value *output = NULL, *wanted = parse(expected);
    assert_succeeds(apply(text, &output));
    assert_true(value_equal(output, wanted));
}

static void every_spelling_arrives_in_one_form(void **state)
{
    (void)state;
    assert_becomes("{'image': 7, 'args': [1, true, 1.5], 'count': '4294967296'}",
                   "{'image': '7', 'args': ['1', 'true', '1.5'], 'count': 4294967296, 'gc': {'delay': 3000000000}}");
    const char *whole = "{'image': 'a', 'labels': {'x': '1', 'y': '2'}, 'gc': {'delay': 60000000000},"
                        " 'mount': [{'target': '/t', 'readonly': false}]}";
    assert_becomes(
        "{'image': 'a', 'labels': [{'x': 1}, {'y': 2}], 'gc': [{'delay': '1m'}], 'mount': [{'target': '/t'}]}", whole);
    assert_becomes(
        "{'image': 'a', 'labels': {'x': 1, 'y': 2}, 'gc': {'delay': '1m'}, 'mount': {'target': '/t'}, 'count': null}",
        whole);
}

static void a_mistake_is_named_with_its_place(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'imgae': 'a'}", "unknown key \"imgae\"; did you mean \"image\"?"},
        {"{'image': 'a', 'zzzzzzzz': 1}", "the keys here are: args, count, gc, image, labels, mount"},
        {"{}", "the key \"image\" is required"},
        {"{'image': 'a', 'args': 'x y'}", "args: a list is needed, not \"x y\""},
        {"{'image': 'a', 'count': 1.5}", "count: a whole number is needed"},
        {"{'image': 'a', 'mount': [{'target': '/'}, {'taget': '/'}]}", "mount: item 2: unknown key \"taget\""},
        {"{'image': 'a', 'gc': [{}, {}]}", "gc: there may be only one such block"},
        {"{'image': 'a', 'gc': {'delay': 5}}", "gc: delay: a duration"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails_with(apply(cases[i][0], &(Value *){NULL}), cases[i][1]);
}

static void a_reference_is_left_for_the_node_to_judge(void **state)
{
    (void)state;
    AUTO_VALUE Value *schema = NULL;
    AUTO_VALUE Value *fine = parse("{'image': '${A}', 'count': '${B}', 'gc': [{'delay': '${C}'}]}");
    AUTO_VALUE Value *wrong = parse("{'image': 'a', 'cuont': '${B}'}");
    assert_succeeds(schema_import(fields, &schema));
    assert_succeeds(schema_check(schema, fine));
    assert_fails_with(schema_check(schema, wrong), "did you mean \"count\"");
}

static void a_broken_schema_is_refused(void **state)
{
    (void)state;
    Value *schema = NULL;
    const OrchField *twice[] = {gc_fields[0], gc_fields[0], NULL};
    assert_fails_with(schema_import(twice, &schema), "listed twice");
    assert_fails_with(
        schema_import((const OrchField *[]){ORCH_FIELD("n", ORCH_FIELD_INT, .fallback = "many"), NULL}, &schema),
        "n: its default");
    OrchField loop = {.size = sizeof loop, .name = "loop", .type = ORCH_FIELD_BLOCK};
    const OrchField *endless[] = {&loop, NULL};
    loop.fields = endless;
    assert_fails_with(schema_import(endless, &schema), "nested more than");
}

static void a_plugin_reads_the_exported_tree(void **state)
{
    (void)state;
    AUTO_VALUE Value *value = parse("{'a': ['x', 'y'], 'b': {'on': true, 'n': -5}, 'c': 'text'}");
    AUTO_FREE OrchValue *tree = value_export(value);
    assert_int_equal(orch_count(tree), 3);
    assert_string_equal(orch_first(orch_get(tree, "a"))->next->string, "y");
    assert_true(orch_get_bool(orch_get(tree, "b"), "on"));
    assert_int_equal(orch_get_int(orch_get(tree, "b"), "n"), -5);
    assert_string_equal(orch_get_string(tree, "c"), "text");
    assert_null(orch_get_string(orch_get(tree, "absent"), "deeper"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_arrives_in_one_form),
        cmocka_unit_test(a_mistake_is_named_with_its_place),
        cmocka_unit_test(a_reference_is_left_for_the_node_to_judge),
        cmocka_unit_test(a_broken_schema_is_refused),
        cmocka_unit_test(a_plugin_reads_the_exported_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
