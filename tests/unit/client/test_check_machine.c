/* What the results of a check add up to. */
#include "client/checks/check_machine.h"
#include "support/loop.h"

/* A letter for each second after a start: p, w or c for the result, and for the status, in capitals if it restarts. */
static CheckState assert_trace(Check check, const char *results, const char *expected)
{
    static const char letters[] = "pwc", capitals[] = "PWC";
    CheckState state = check_state_new(&check, NULL);
    check_on_started(&state, HOUR);
    AUTO_BUF Buf seen = {0};
    for (int64_t at = 0; results[at]; at++) {
        CheckStatus result = (CheckStatus)(strchr(letters, results[at]) - letters);
        bool restarts = check_on_result(&state, &check, result, HOUR + at * SECOND);
        buf_add_char(&seen, (restarts ? capitals : letters)[state.status]);
    }
    assert_string_equal(buf_text(&seen), expected);
    return state;
}

static void thresholds_count_results_in_a_row(void **state)
{
    (void)state;
    assert_trace((Check){0}, "cpwc", "cpwc");
    assert_trace((Check){.success_before_passing = 2}, "pcppc", "cccpc");
    assert_trace((Check){.failures_before_warning = 2, .failures_before_critical = 3}, "ccpcpccc", "ccppppwc");
    assert_trace((Check){.initial_status = "passing", .failures_before_critical = 2}, "cc", "pc");
}

static void a_restart_takes_the_limit_in_a_row_after_the_grace(void **state)
{
    (void)state;
    CheckRestart restart = {.limit = 2, .grace_ns = 3 * SECOND};
    assert_trace((Check){.restart = &restart}, "ccccpcw", "ccccpcW");
    restart.ignore_warnings = true;
    assert_trace((Check){.restart = &restart}, "pppcwwcc", "pppcwwcC");
    restart.limit = 0;
    assert_trace((Check){.restart = &restart}, "cccccc", "cccccc");
}

static void a_deployment_sees_only_real_and_unbroken_success(void **state)
{
    (void)state;
    assert_int_equal(
        assert_trace((Check){.initial_status = "passing", .failures_before_critical = 9}, "c", "p").good_since_ns, 0);
    assert_int_equal(assert_trace((Check){0}, "pwpp", "pwpp").good_since_ns, HOUR + 2 * SECOND);
    assert_int_equal(assert_trace((Check){.on_update = "ignore_warnings"}, "pwpp", "pwpp").good_since_ns, HOUR);
}

static void tries_are_hurried_only_while_it_may_be_starting_and_they_do_not_count(void **state)
{
    (void)state;
    Check check = {.interval_ns = MINUTE};
    CheckState failing = assert_trace(check, "c", "c"), lapsed = assert_trace(check, "pc", "pc");
    assert_int_equal(check_pause_ns(&failing, &check, HOUR + 4 * SECOND), SECOND);
    assert_int_equal(check_pause_ns(&failing, &check, HOUR + WARM_UP_NS), MINUTE);
    assert_int_equal(check_pause_ns(&lapsed, &check, HOUR + 4 * SECOND), MINUTE);
    check.restart = &(CheckRestart){.limit = 3, .grace_ns = SECOND};
    assert_int_equal(check_pause_ns(&failing, &check, HOUR + 4 * SECOND), MINUTE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thresholds_count_results_in_a_row),
        cmocka_unit_test(a_restart_takes_the_limit_in_a_row_after_the_grace),
        cmocka_unit_test(a_deployment_sees_only_real_and_unbroken_success),
        cmocka_unit_test(tries_are_hurried_only_while_it_may_be_starting_and_they_do_not_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
