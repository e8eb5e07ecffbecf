/* The bound on the bodies that a listener holds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "http/carrier.h"
#include "http/intake.h"

static bool fits(Intake *intake, const char *address, size_t size)
{
    IntakeShare share = {.address = address};
    bool fitted = intake_claim(intake, &share, size);
    intake_release(intake, &share);
    return fitted;
}

static void sixteen_full_bodies_fit_half_of_them_from_one_address_and_small_ones_always(void **state)
{
    (void)state;
    Intake intake = {0};
    IntakeShare shares[16];
    for (size_t at = 0; at < COUNT_OF(shares); at++) {
        assert_int_equal(fits(&intake, "first", 1 << 20), at < 8);
        shares[at] = (IntakeShare){.address = at < 8 ? "first" : "second"};
        assert_true(intake_claim(&intake, &shares[at], EXCHANGE_MAX_BODY_BYTES));
    }
    assert_false(fits(&intake, "third", (64 << 10) + 1));
    assert_true(fits(&intake, "first", 64 << 10));
    for (size_t at = 0; at < COUNT_OF(shares); at++) {
        intake_release(&intake, &shares[at]);
        assert_true(fits(&intake, "first", EXCHANGE_MAX_BODY_BYTES));
    }
}

static void one_large_body_arrives_at_a_time(void **state)
{
    (void)state;
    Intake intake = {0};
    IntakeShare first = {.address = "first"}, second = {.address = "second"};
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
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sixteen_full_bodies_fit_half_of_them_from_one_address_and_small_ones_always),
        cmocka_unit_test(one_large_body_arrives_at_a_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
