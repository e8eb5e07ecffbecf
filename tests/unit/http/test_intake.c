/* The bound on the bodies that a listener holds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "net/http/body_budget.h"
#include "net/http/transport.h"

static bool fits(BodyBudget *body_budget, const char *address, size_t size)
{
    BodyBudgetShare share = {.address = address};
    bool fitted = body_budget_claim(body_budget, &share, size);
    body_budget_release(body_budget, &share);
    return fitted;
}

static void sixteen_full_bodies_fit_half_of_them_from_one_address_and_small_ones_always(void **state)
{
    (void)state;
    BodyBudget body_budget = {0};
    BodyBudgetShare shares[16];
    for (size_t at = 0; at < COUNT_OF(shares); at++) {
        assert_int_equal(fits(&body_budget, "first", 1 << 20), at < 8);
        shares[at] = (BodyBudgetShare){.address = at < 8 ? "first" : "second"};
        assert_true(body_budget_claim(&body_budget, &shares[at], EXCHANGE_MAX_BODY_BYTES));
    }
    assert_false(fits(&body_budget, "third", (64 << 10) + 1));
    assert_true(fits(&body_budget, "first", 64 << 10));
    for (size_t at = 0; at < COUNT_OF(shares); at++) {
        body_budget_release(&body_budget, &shares[at]);
        assert_true(fits(&body_budget, "first", EXCHANGE_MAX_BODY_BYTES));
    }
}

static void one_large_body_arrives_at_a_time(void **state)
{
    (void)state;
    BodyBudget body_budget = {0};
    BodyBudgetShare first = {.address = "first"}, second = {.address = "second"};
    assert_true(body_budget_claim(&body_budget, &first, EXCHANGE_MAX_BODY_BYTES + 1));
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_false(body_budget_claim(&body_budget, &second, EXCHANGE_MAX_BODY_BYTES + 1));
        body_budget_release(&body_budget, &second);
    }
    assert_true(body_budget_claim(&body_budget, &first, 1 << 30));
    body_budget_release(&body_budget, &first);
    assert_true(body_budget_claim(&body_budget, &second, EXCHANGE_MAX_BODY_BYTES + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sixteen_full_bodies_fit_half_of_them_from_one_address_and_small_ones_always),
        cmocka_unit_test(one_large_body_arrives_at_a_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
