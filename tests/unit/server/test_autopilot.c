/* Which change autopilot makes to the set of servers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "server/autopilot.h"

static const Autopilot settings = {.removes_dead = true, .most_lag = 100, .stabilization_ns = 10 * SECOND};
static Member members[] = {{.raft_address = "a", .newest_version = 2},
                           {.raft_address = "b", .newest_version = 2},
                           {.raft_address = "c", .newest_version = 1},
                           {.raft_address = "d", .newest_version = 2}};

static Seat voter(size_t nth)
{
    return (Seat){nth,           &members[nth],    members[nth].raft_address,
                  .self = !nth,  .voter = true,    .replicates = true,
                  .alive = true, .steady_ns = HOUR};
}

static SeatChange decide(Seat *items, size_t count)
{
    return autopilot_decide(&(Seats){.items = items, .count = count}, &settings, 3, false);
}

static void test_a_new_server_votes_only_once_it_has_caught_up_and_stayed(void **unused)
{
    (void)unused;
    Seat seats[] = {voter(0), voter(1), {2, &members[2], .alive = true, .lag = 101}};
    assert_int_equal(decide(seats, 3).what, CONSENSUS_ADD);
    seats[2].log_address = "c";
    assert_int_equal(decide(seats, 3).what, CONSENSUS_REPLICATE);
    seats[2].replicates = true;
    seats[2].steady_ns = 10 * SECOND;
    assert_null(decide(seats, 3).seat);
    seats[2].lag = 100;
    assert_int_equal(decide(seats, 3).what, CONSENSUS_PROMOTE);
    seats[2].steady_ns--;
    assert_null(decide(seats, 3).seat);
}

static void test_a_dead_voter_stays_until_it_is_replaced(void **unused)
{
    (void)unused;
    Seat seats[] = {voter(0), voter(1), voter(2), voter(3)};
    seats[1].alive = false;
    assert_null(decide(seats, 3).seat);
    assert_int_equal(decide(seats, 4).what, CONSENSUS_REMOVE);
    assert_ptr_equal(decide(seats, 4).seat, &seats[1]);
    seats[1].steady_ns = SECOND;
    assert_null(decide(seats, 4).seat);
}

static void test_a_server_that_has_moved_keeps_its_vote_even_if_it_leads(void **unused)
{
    (void)unused;
    for (size_t moved = 0; moved < 2; moved++) {
        Seat seats[] = {voter(0), voter(1), voter(2)};
        seats[2].alive = false;
        seats[moved].log_address = "old";
        assert_int_equal(decide(seats, 3).what, CONSENSUS_READDRESS);
    }
}

static void test_the_version_rises_only_when_every_server_knows_it(void **unused)
{
    (void)unused;
    Seat seats[] = {voter(0), voter(1), voter(2)};
    assert_int_equal(seats_common_version(&(Seats){.items = seats, .count = 2}), 2);
    assert_int_equal(seats_common_version(&(Seats){.items = seats, .count = 3}), 1);
    seats[2].member = NULL;
    assert_int_equal(seats_common_version(&(Seats){.items = seats, .count = 3}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_new_server_votes_only_once_it_has_caught_up_and_stayed),
        cmocka_unit_test(test_a_dead_voter_stays_until_it_is_replaced),
        cmocka_unit_test(test_a_server_that_has_moved_keeps_its_vote_even_if_it_leads),
        cmocka_unit_test(test_the_version_rises_only_when_every_server_knows_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
