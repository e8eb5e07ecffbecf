/* The bound on bodies that are on their way in. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "http/carrier.h"
#include "http/intake.h"

static void sixteen_full_bodies_fit_and_one_that_leaves_makes_room(void **state)
{
    (void)state;
    Intake intake = {0};
    IntakeShare shares[16] = {0}, late = {0};
    for (size_t at = 0; at < COUNT_OF(shares); at++)
        assert_true(intake_claim(&intake, &shares[at], EXCHANGE_MAX_BODY_BYTES));
    assert_false(intake_claim(&intake, &late, 1));
    intake_release(&intake, &late);
    intake_release(&intake, &shares[0]);
    assert_true(intake_claim(&intake, &late, EXCHANGE_MAX_BODY_BYTES));
}

static void one_large_body_arrives_at_a_time(void **state)
{
    (void)state;
    Intake intake = {0};
    IntakeShare first = {0}, second = {0};
    assert_true(intake_claim(&intake, &first, EXCHANGE_MAX_BODY_BYTES + 1));
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_false(intake_claim(&intake, &second, EXCHANGE_MAX_BODY_BYTES + 1));
        intake_release(&intake, &second);
    }
    assert_true(intake_claim(&intake, &first, 1 << 30));
    intake_release(&intake, &first);
    assert_true(intake_claim(&intake, &second, EXCHANGE_MAX_BODY_BYTES + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(sixteen_full_bodies_fit_and_one_that_leaves_makes_room),
                                       cmocka_unit_test(one_large_body_arrives_at_a_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
