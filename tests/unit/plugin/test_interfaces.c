/* An interface that the core has never heard of is loaded, listed, called, isolated and checked by its table alone. */
#include <fcntl.h>
#include <unistd.h>

#include "base/data/text.h"
#include "base/data/units.h"
#include "base/loop/workers.h"
#include "base/os/file.h"
#include "plugin/check/rules.h"
#include "plugin/host/facts.h"
#include "plugin/interfaces/fingerprint.h"
#include "support/loop.h"
#include "toy/toy.h"

#define GREETER BUILD_DIR "/tests/unit/plugin/greeter.so"
#define HELPER BUILD_DIR "/tests/unit/plugin/toy-plugin-host"

static Plugin *load(const char *isolation, PluginOptions options)
{
    options.helper_path = HELPER;
    Plugin *plugin = plugin_load_file(GREETER, options, (PluginChoice){.isolation = isolation});
    assert_succeeds(error_copy(plugin->load_error));
    return plugin;
}

static Error *greet(const Plugin *plugin, const char *const *names, int fd, OrchGreeting *greeting)
{
    AUTO_CALL Call call;
    call_init(&call);
    return plugin_call(plugin, &toy_interface, TOY_GREET, &call, &(GreetArguments){names, fd}, greeting);
}

static void arguments_results_and_errors_are_the_same_isolated_or_not(void **state)
{
    (void)state;
    for (int isolated = 0; isolated < 2; isolated++) {
        Plugin *plugin = load(isolated ? "process" : "none", (PluginOptions){0});
        assert_int_equal(((const OrchToy *)plugin_offer(plugin, &toy_interface)->table)->loudness, 11);
        int ends[2];
        assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
        AUTO_CLOSE int from = ends[0], to = ends[1];
        OrchGreeting greeting = {0};
        assert_succeeds(greet(plugin, (const char *[]){"Ada", "Bob", NULL}, to, &greeting));
        assert_string_equal(greeting.text, "hello Ada and Bob");
        assert_int_equal(greeting.pid != getpid(), isolated);
        char written[sizeof greeting.text] = "";
        assert_true(read(from, written, sizeof written - 1) > 0);
        assert_string_equal(written, greeting.text);

        AUTO_ERROR Error *error = greet(plugin, (const char *[]){NULL}, -1, &(OrchGreeting){0});
        assert_int_equal(error->code, ERROR_INVALID);
        assert_string_equal(error->message, "there is nobody to greet");
        plugin_free(plugin);
    }
}

static void a_plugin_is_served_for_each_interface_that_the_agent_has_a_use_for(void **state)
{
    (void)state;
    Plugin *both = load("process", (PluginOptions){0});
    assert_true(plugin_serves(both, &toy_interface));
    AUTO_CALL Call call;
    call_init(&call);
    AUTO_FACTS Facts facts = {0};
    assert_succeeds(plugin_probe(both, &call, &facts));
    assert_int_equal(facts.list.count, 1);
    AUTO_BUF Buf listing = {0};
    plugin_registry_write_json(&(PluginRegistry){{&both, 1, 1}}, false, &(JsonWriter){.out = &listing});
    assert_non_null(strstr(buf_text(&listing), "\"fingerprint,toy\""));
    plugin_free(both);

    Plugin *on_server = load("process", (PluginOptions){.lacks_role[RUNS_ON_CLIENT] = true});
    assert_true(plugin_serves(on_server, &toy_interface) && !plugin_can_probe(on_server));
    plugin_free(on_server);
    Plugin *on_client = load("process", (PluginOptions){.lacks_role[RUNS_ON_SERVER] = true});
    assert_true(plugin_serves(on_client, &fingerprint_interface) && !plugin_serves(on_client, &toy_interface));
    plugin_free(on_client);
}

static void a_borrowed_plugin_outlives_its_owner(void **state)
{
    (void)state;
    Plugin *owned = load("process", (PluginOptions){0}), *borrowed = plugin_borrow(owned);
    plugin_free(owned);
    assert_succeeds(greet(borrowed, (const char *[]){"Ada", NULL}, -1, &(OrchGreeting){0}));
    plugin_free(borrowed);
}

typedef struct {
    Work work;
    Plugin *plugin;
    Error *error;
} Waiting;

static Error *run_wait(Work *work)
{
    return plugin_call(CONTAINER_OF(work, Waiting, work)->plugin, &toy_interface, TOY_WAIT, &work->call, NULL, NULL);
}

static void on_waited(Work *work, Error *error)
{
    CONTAINER_OF(work, Waiting, work)->error = error;
}

static void a_worker_holds_a_call_to_its_methods_deadline(void **state)
{
    (void)state;
    static const WorkKind kind = {"some work", WORK_QUICK, 0, run_wait, on_waited, NULL};
    Workers *workers = workers_new(uv_default_loop(), NULL, NULL);
    Waiting waiting = {.plugin = load("process", (PluginOptions){0})};
    workers_submit(workers, &waiting.work, &kind, NULL);
    RUN_UNTIL(waiting.error);
    assert_string_equal(waiting.error->message, "wait made no progress for 1ms: gave up");
    error_free(waiting.error);
    assert_true(workers_stop(workers));
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    plugin_free(waiting.plugin);
}

static void note_rule(void *lines, bool isolated, const char *rule, RuleOutcome outcome, const char *reason)
{
    assert_string_equal(text_or_empty(reason), "");
    assert_int_equal(outcome, RULE_KEPT);
    buf_printf(lines, "%s: %s\n", isolated ? "isolated" : "direct", rule);
}

static void its_rules_are_tried_isolated_and_not(void **state)
{
    (void)state;
    AUTO_BUF Buf lines = {0};
    Conformance conformance = {GREETER, .options.helper_path = HELPER, .timeout_ns = MINUTE};
    assert_succeeds(conformance_run(&conformance, note_rule, &lines));
    assert_non_null(strstr(buf_text(&lines), "direct: it greets by name"));
    assert_non_null(strstr(buf_text(&lines), "isolated: it greets by name"));
    assert_non_null(strstr(buf_text(&lines), "isolated: each probe gives all the facts"));
}

static void assert_crosses(const Type *type, bool may_have_fds)
{
    if (!type)
        return;
    TYPE_EACH_FIELD (field, type) {
        if (!marshal_knows(field->kind) || (field->kind == FIELD_FD && !may_have_fds))
            fail_msg("%s.%s is of a kind that cannot cross to another process", type->name, field->json);
        if (field->kind == FIELD_STRUCT || field->kind == FIELD_STRUCT_ARRAY || field->kind == FIELD_LIST)
            assert_crosses(field->type, may_have_fds);
    }
}

static void arguments_and_results_can_cross_to_a_helper(void **state)
{
    (void)state;
    INTERFACE_EACH (interface) {
        for (size_t i = 0; i < interface->method_count; i++) {
            assert_crosses(interface->methods[i].arguments, true);
            assert_crosses(interface->methods[i].results, false);
        }
    }
}

static void each_interface_of_the_core_has_rules_and_a_template(void **state)
{
    (void)state;
    INTERFACE_EACH (interface) {
        AUTO_FREE char *template = xasprintf(BUILD_DIR "/share/orch/templates/%s.c", interface->name);
        assert_non_null(interface->rules[0].name);
        if (interface != &toy_interface && access(template, R_OK) != 0)
            fail_msg("there is no %s", template);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_rules_are_tried_isolated_and_not), /* It forks, so it comes before any thread. */
        cmocka_unit_test(arguments_results_and_errors_are_the_same_isolated_or_not),
        cmocka_unit_test(a_plugin_is_served_for_each_interface_that_the_agent_has_a_use_for),
        cmocka_unit_test(a_borrowed_plugin_outlives_its_owner),
        cmocka_unit_test(a_worker_holds_a_call_to_its_methods_deadline),
        cmocka_unit_test(arguments_and_results_can_cross_to_a_helper),
        cmocka_unit_test(each_interface_of_the_core_has_rules_and_a_template),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
