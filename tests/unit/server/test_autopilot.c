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

static ClusterPeer voter(size_t nth)
{
    return (ClusterPeer){nth,           &members[nth],    members[nth].raft_address,
                         .self = !nth,  .voter = true,    .replicates = true,
                         .alive = true, .steady_ns = HOUR};
}

static PeerChange decide(ClusterPeer *items, size_t count)
{
    return autopilot_decide(&(ClusterPeers){.items = items, .count = count}, &settings, 3, false);
}

static void test_a_new_server_votes_only_once_it_has_caught_up_and_stayed(void **unused)
{
    (void)unused;
    ClusterPeer peer_states[] = {voter(0), voter(1), {2, &members[2], .alive = true, .lag = 101}};
    assert_int_equal(decide(peer_states, 3).what, CONSENSUS_ADD);
    peer_states[2].log_address = "c";
    assert_int_equal(decide(peer_states, 3).what, CONSENSUS_REPLICATE);
    peer_states[2].replicates = true;
    peer_states[2].steady_ns = 10 * SECOND;
    assert_null(decide(peer_states, 3).peer_state);
    peer_states[2].lag = 100;
    assert_int_equal(decide(peer_states, 3).what, CONSENSUS_PROMOTE);
    peer_states[2].steady_ns--;
    assert_null(decide(peer_states, 3).peer_state);
}

static void test_a_dead_voter_stays_until_it_is_replaced(void **unused)
{
    (void)unused;
    ClusterPeer peer_states[] = {voter(0), voter(1), voter(2), voter(3)};
    peer_states[1].alive = false;
    assert_null(decide(peer_states, 3).peer_state);
    assert_int_equal(decide(peer_states, 4).what, CONSENSUS_REMOVE);
    assert_ptr_equal(decide(peer_states, 4).peer_state, &peer_states[1]);
    peer_states[1].steady_ns = SECOND;
    assert_null(decide(peer_states, 4).peer_state);
}

static void test_a_server_that_has_moved_keeps_its_vote_even_if_it_leads(void **unused)
{
    (void)unused;
    for (size_t moved = 0; moved < 2; moved++) {
        ClusterPeer peer_states[] = {voter(0), voter(1), voter(2)};
        peer_states[2].alive = false;
        peer_states[moved].log_address = "old";
        assert_int_equal(decide(peer_states, 3).what, CONSENSUS_READDRESS);
    }
}

static void test_the_version_rises_only_when_every_server_knows_it(void **unused)
{
    (void)unused;
    ClusterPeer peer_states[] = {voter(0), voter(1), voter(2)};
    assert_int_equal(cluster_peers_common_version(&(ClusterPeers){.items = peer_states, .count = 2}), 2);
    assert_int_equal(cluster_peers_common_version(&(ClusterPeers){.items = peer_states, .count = 3}), 1);
    peer_states[2].member = NULL;
    assert_int_equal(cluster_peers_common_version(&(ClusterPeers){.items = peer_states, .count = 3}), 0);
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
