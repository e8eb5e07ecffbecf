/* Replication, barriers, handing over, and elections. */
#include "base/data/text.h"
#include "base/os/log.h"
#include "members.h"

enum {
    NEVER_MS = 3600 * 1000
};

static void writes_reach_all_and_leadership_can_be_handed_over(void **state)
{
    (void)state;
    raise_sum_to(20);
    RUN_UNTIL(all_have(20));
    Member *first = leader();
    assert_true(consensus_step_down(first->log, 0));
    RUN_UNTIL(!first->leading);
    raise_sum_to(30);
    RUN_UNTIL(all_have(30));
    RUN_UNTIL(consensus_leader_address(first->log) && !strcmp(consensus_leader_address(first->log), leader()->address));
}

static void readers_share_barriers_and_are_refused_without_a_quorum(void **state)
{
    (void)state;
    Member *member = leader();
    uint64_t before = consensus_status(member->log).last_index;
    for (int count = 0; count < 50; count++)
        consensus_read_barrier(member->log, answered, NULL);
    assert_int_equal(answers, 0);
    RUN_UNTIL(answers == 50);
    assert_in_range(consensus_status(member->log).last_index - before, 1, 4);

    member = leader();
    for (Member *other = members; other < members + 3; other++)
        if (other != member)
            stop(other);
    answers = refusals = 0;
    consensus_read_barrier(member->log, answered, NULL);
    consensus_submit(member->log, "\1", 1, answered, NULL);
    RUN_UNTIL(answers == 2 && !member->leading);
    assert_int_equal(refusals, 2);
    assert_int_equal(member->sum, 0);
}

static bool follows(const Member *member, const Member *whom)
{
    return text_equal(consensus_leader_address(member->log), whom->address);
}

static int (*send_message)(struct raft_io *, struct raft_io_send *, const struct raft_message *, raft_io_send_cb);
static bool cut_off[1 + COUNT_OF(members)]; /* by id */
static int requests_to_lose;

static int send_some(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                     raft_io_send_cb sent)
{
    /* libraft does not expect a send to fail at once, so a lost one goes where nobody listens. */
    AUTO_FREE char *nowhere = xasprintf("%.*s:14649", (int)strcspn(members->address, ":"), members->address);
    struct raft_message routed = *message;
    if (cut_off[message->server_id] || (message->type == RAFT_REQUEST_VOTE && requests_to_lose-- > 0)) {
        routed.server_id = 99;
        routed.server_address = nowhere;
    }
    return send_message(io, request, &routed, sent);
}

/* No election ever times out here. Only the follower with the longer log can win, and its first requests are lost. */
static void end_a_leader(bool first_follower_is_ahead)
{
    Member *former, *followers[2];
    RUN_UNTIL((former = leader(), followers[0] = &members[former == members],
               followers[1] = &members[former == members + 2 ? 1 : 2],
               follows(followers[0], former) && follows(followers[1], former)));
    Member *ahead = followers[!first_follower_is_ahead], *behind = followers[first_follower_is_ahead];
    for (Member *member = members; member < members + 3; member++)
        raft_set_election_timeout(&member->log->raft, NEVER_MS);
    send_message = former->log->backend.send;
    former->log->backend.send = send_some;
    cut_off[consensus_id(behind->log)] = true;
    raise_sum_to(1);
    cut_off[consensus_id(ahead->log)] = true;
    RUN_UNTIL(consensus_leader_silence_ms(ahead->log) > 1000 && consensus_leader_silence_ms(behind->log) > 1000);
    assert_true(follows(ahead, former) && follows(behind, former));

    requests_to_lose = 4;
    stop(former);
    memset(cut_off, 0, sizeof cut_off);
    ahead->log->backend.send = send_some;
    RUN_UNTIL(ahead->leading && follows(behind, ahead) && behind->sum == 1);
    assert_true(behind->log->raft.follower_state.randomized_election_timeout >= NEVER_MS);
}

static void a_silent_leader_is_waited_for_only_while_its_port_is_open(void **state)
{
    (void)state;
    end_a_leader(true);
}

static void so_it_is_when_the_first_to_stand_cannot_win(void **state)
{
    (void)state;
    end_a_leader(false);
}

static void note_sent(struct raft_io_send *request, int status)
{
    assert_int_equal(status, 0);
    request->data = NULL;
}

static void a_late_answer_to_a_pre_vote_starts_no_term(void **state)
{
    (void)state;
    for (Member *member = members; member < members + 3; member++)
        raft_set_election_timeout(&member->log->raft, NEVER_MS);
    Consensus *asker = members[0].log, *voter = members[1].log;
    uint64_t term = consensus_status(asker).term;
    struct raft_message answer = {.type = RAFT_REQUEST_VOTE_RESULT, consensus_id(asker), members[0].address};
    answer.request_vote_result = (struct raft_request_vote_result){.version = 2, .term = term + 1, .pre_vote = true};
    struct raft_io_send request = {.data = voter};
    assert_int_equal(voter->io.send(&voter->io, &request, &answer, note_sent), 0);
    RUN_UNTIL(!request.data && consensus_contact(asker, consensus_id(voter)));
    assert_int_equal(consensus_status(asker).term, term);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    log_configure(LEVEL_WARN, false);
    const struct CMUnitTest tests[] = {
        TEST(writes_reach_all_and_leadership_can_be_handed_over),
        TEST(readers_share_barriers_and_are_refused_without_a_quorum),
        TEST(a_silent_leader_is_waited_for_only_while_its_port_is_open),
        TEST(so_it_is_when_the_first_to_stand_cannot_win),
        TEST(a_late_answer_to_a_pre_vote_starts_no_term),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
