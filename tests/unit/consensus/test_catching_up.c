/* A server that is left behind catches up by snapshot, whatever goes wrong with that. */
#include "base/os/file.h"
#include "base/os/log.h"
#include "members.h"

static int snapshots_sent;

static int (*send_message)(struct raft_io *, struct raft_io_send *, const struct raft_message *, raft_io_send_cb);

static int count_and_send(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                          raft_io_send_cb sent)
{
    snapshots_sent += message->type == RAFT_INSTALL_SNAPSHOT;
    return send_message(io, request, message, sent);
}

static void raise_sum_until_both_have_taken(Member *const others[2], uint64_t snapshots)
{
    while (MIN(consensus_status(others[0]->log).snapshots_taken, consensus_status(others[1]->log).snapshots_taken) <
           snapshots)
        raise_sum_to(leader()->sum + 1);
}

/* Until then a snapshot for it may wait for its connection. */
static bool has_given_up_on(const Member *member, raft_id id)
{
    const Contact *contact = consensus_contact(member->log, id);
    return !contact || (contact->snapshot != DELIVERY_UNDER_WAY &&
                        uv_now(uv_default_loop()) > contact->time_ms + 2 * (uint64_t)ELECTION_TIMEOUT_MS);
}

/* Stops a follower, and goes on until what it lacks has left the logs of both others. */
static Member *leave_one_behind(Member *others[2])
{
    raise_sum_to(5);
    RUN_UNTIL(all_have(5));
    Member *late = &members[(leader() - members + 1) % 3];
    raft_id id = consensus_id(late->log);
    stop(late);
    others[0] = &members[(late - members + 1) % 3];
    others[1] = &members[(late - members + 2) % 3];
    raise_sum_until_both_have_taken(others, 3);
    RUN_UNTIL(has_given_up_on(others[0], id) && has_given_up_on(others[1], id));
    return late;
}

static void a_snapshot_sent_during_a_local_one_is_installed_later(void **state)
{
    (void)state;
    Member *others[2], *late = leave_one_behind(others);
    stop(others[0]);
    stop(others[1]);

    late->hold_encoder = true;
    start(late, 1);
    RUN_UNTIL(late->pinned);
    for (size_t at = 0; at < COUNT_OF(others); at++) {
        start(others[at], 1000);
        send_message = others[at]->log->backend.send;
        others[at]->log->backend.send = count_and_send;
    }
    /* The second shows that the first had arrived, and was dropped. */
    RUN_UNTIL(snapshots_sent >= 2);
    assert_int_equal(late->restores, 0);
    late->hold_encoder = false;
    int64_t sum = leader()->sum;
    RUN_UNTIL(all_have(sum));
    assert_true(sum > 90 && late->restores > 0);
}

typedef struct {
    struct raft_io *io;
    struct raft_io_snapshot_get *request;
    raft_io_snapshot_get_cb loaded;
} Load;
static VEC(Load) held_loads;

static int hold_load(struct raft_io *io, struct raft_io_snapshot_get *request, raft_io_snapshot_get_cb loaded)
{
    vec_push(&held_loads, (Load){io, request, loaded});
    return 0;
}

static void a_snapshot_that_is_overtaken_by_one_of_a_later_term_is_sent_with_that_term(void **state)
{
    (void)state;
    Member *others[2], *late = leave_one_behind(others), *former = leader();
    assert_true(consensus_step_down(former->log, consensus_id(others[others[0] == former]->log)));
    RUN_UNTIL(!former->leading);
    __auto_type load = former->log->backend.snapshot_get;
    others[0]->log->backend.snapshot_get = others[1]->log->backend.snapshot_get = hold_load;
    start(late, 1000);
    RUN_UNTIL(held_loads.count);
    raise_sum_until_both_have_taken(others, 5);

    others[0]->log->backend.snapshot_get = others[1]->log->backend.snapshot_get = load;
    VEC_EACH (held, &held_loads)
        assert_int_equal(load(held.io, held.request, held.loaded), 0);
    vec_free(&held_loads);
    RUN_UNTIL(late->restores);
    int64_t sum = leader()->sum + 1;
    raise_sum_to(sum);
    RUN_UNTIL(all_have(sum));
}

static void a_snapshot_that_is_read_while_the_log_closes_is_not_sent(void **state)
{
    (void)state;
    Member *others[2], *late = leave_one_behind(others);
    __auto_type load = others[0]->log->backend.snapshot_get;
    others[0]->log->backend.snapshot_get = others[1]->log->backend.snapshot_get = hold_load;
    start(late, 1000);
    RUN_UNTIL(held_loads.count);
    stop(late);
    VEC_EACH (held, &held_loads)
        assert_int_equal(load(held.io, held.request, held.loaded), 0);
    vec_free(&held_loads);
    for (size_t at = 0; at < COUNT_OF(others); at++) {
        consensus_stop(others[at]->log, stopped, others[at]);
        consensus_close_when_ready(others[at]->log);
    }
    RUN_UNTIL(!others[0]->log && !others[1]->log);
    /* A connection that outlived its log would keep trying. */
    loop_drain();
}

static int (*take_message)(struct raft_io *, struct raft_io_send *, const struct raft_message *, raft_io_send_cb);
static int snapshots_wanted;

static int count_wishes(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                        raft_io_send_cb sent)
{
    snapshots_wanted += message->type == RAFT_INSTALL_SNAPSHOT;
    return take_message(io, request, message, sent);
}

static void a_snapshot_is_read_once_however_often_it_is_asked_for_and_again_if_that_fails(void **state)
{
    (void)state;
    Member *others[2], *late = leave_one_behind(others);
    /* The failure has a new one taken. Were that stored, the log behind it would go, and both might be needed. */
    RUN_UNTIL(snapshots_idle(others[0]->log->snapshots) && snapshots_idle(others[1]->log->snapshots));
    others[0]->hold_encoder = others[1]->hold_encoder = true;
    __auto_type load = others[0]->log->backend.snapshot_get;
    take_message = others[0]->log->io.send;
    others[0]->log->io.send = others[1]->log->io.send = count_wishes;
    others[0]->log->backend.snapshot_get = others[1]->log->backend.snapshot_get = hold_load;
    start(late, 1000);
    RUN_UNTIL(snapshots_wanted >= 5);
    /* Two only if the other has come to lead. */
    assert_true(held_loads.count == 1 || (held_loads.count == 2 && held_loads.items[0].io != held_loads.items[1].io));

    others[0]->log->backend.snapshot_get = others[1]->log->backend.snapshot_get = load;
    VEC_EACH (held, &held_loads)
        held.loaded(held.request, NULL, RAFT_IOERR);
    vec_free(&held_loads);
    int64_t sum = leader()->sum;
    RUN_UNTIL(all_have(sum));
    others[0]->hold_encoder = others[1]->hold_encoder = false;
    assert_int_equal(late->restores, 1);
}

static void catch_up_after(void (*spoil)(const char *folder))
{
    Member *others[2], *late = leave_one_behind(others);
    RUN_UNTIL(snapshots_idle(others[0]->log->snapshots) && snapshots_idle(others[1]->log->snapshots));
    spoil(others[0]->folder);
    spoil(others[1]->folder);
    start(late, 1000);
    int64_t sum = leader()->sum;
    RUN_UNTIL(all_have(sum));
}

static void damage_snapshot(const char *folder)
{
    AUTO_FREE char *path = log_folder_newest_snapshot(folder);
    assert_succeeds(file_replace(path, "damage", 6, 0600, WRITE_ATOMIC));
}

static void empty_snapshot(const char *folder)
{
    AUTO_FREE char *path = log_folder_newest_snapshot(folder);
    assert_succeeds(file_replace(path, "", 0, 0600, WRITE_ATOMIC));
}

static void remove_snapshots(const char *folder)
{
    for (char *path; (path = log_folder_newest_snapshot(folder)); free(path))
        assert_succeeds(path_remove(path));
}

static void a_damaged_snapshot_is_taken_anew_for_a_server_that_needs_it(void **state)
{
    (void)state;
    catch_up_after(damage_snapshot);
}

static void so_is_one_that_is_empty(void **state)
{
    (void)state;
    catch_up_after(empty_snapshot);
}

static void so_is_one_that_is_missing(void **state)
{
    (void)state;
    catch_up_after(remove_snapshots);
}

static struct raft_message last_sent;
static int heartbeats_sent;

static int keep_message(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                        raft_io_send_cb sent)
{
    (void)io, (void)request, (void)sent;
    last_sent = *message;
    heartbeats_sent += message->type == RAFT_APPEND_ENTRIES;
    return 0;
}

static void a_snapshot_that_is_on_its_way_is_replaced_by_a_heartbeat_and_not_in_a_tight_loop(void **state)
{
    (void)state;
    Member *others[2], *late = leave_one_behind(others);
    start(late, 1000);
    int64_t sum = leader()->sum;
    RUN_UNTIL(all_have(sum));
    Consensus *log = leader()->log;
    struct raft_message snapshot = {.type = RAFT_INSTALL_SNAPSHOT, consensus_id(late->log), late->address};
    consensus_note_contact(log, snapshot.server_id)->snapshot = DELIVERY_MADE;
    consensus_contact(log, snapshot.server_id)->heartbeat_ms = 0;
    send_message = log->backend.send;
    log->backend.send = keep_message;
    assert_int_equal(log->io.send(&log->io, NULL, &snapshot, NULL), 0);
    assert_int_equal(log->io.send(&log->io, NULL, &snapshot, NULL), RAFT_BUSY);
    log->backend.send = send_message;
    assert_int_equal(heartbeats_sent, 1);
    assert_in_range(last_sent.append_entries.prev_log_index, 32, raft_last_index(&log->raft));
}

static void note_end(struct raft_io_send *request, int status)
{
    (void)request;
    assert_int_equal(status, RAFT_IOERR);
}

static void a_second_server_gets_heartbeats_until_the_snapshot_for_the_first_is_done_with(void **state)
{
    (void)state;
    raise_sum_to(40);
    RUN_UNTIL(consensus_status(members[0].log).snapshots_taken && snapshots_idle(members[0].log->snapshots));
    Consensus *log = members[0].log;
    __auto_type load = log->backend.snapshot_get;
    log->backend.snapshot_get = hold_load;
    send_message = log->backend.send;
    log->backend.send = keep_message;
    heartbeats_sent = 0;
    struct raft_message snapshots[2];
    for (raft_id at = 0; at < 2; at++) {
        snapshots[at] = (struct raft_message){.type = RAFT_INSTALL_SNAPSHOT, 8 + at, members[1].address};
        consensus_note_contact(log, 8 + at);
        assert_int_equal(log->io.send(&log->io, NULL, &snapshots[at], note_end), 0);
    }
    assert_int_equal(held_loads.count, 1);
    assert_int_equal(heartbeats_sent, 1);
    assert_int_equal(last_sent.server_id, 9);

    held_loads.items[0].loaded(held_loads.items[0].request, NULL, RAFT_IOERR);
    assert_int_equal(log->io.send(&log->io, NULL, &snapshots[1], note_end), 0);
    assert_int_equal(held_loads.count, 2);

    /* Nor is one waited for whose server has long been silent. */
    consensus_contact(log, 9)->time_ms -= 60000;
    assert_int_equal(log->io.send(&log->io, NULL, &snapshots[0], note_end), 0);
    assert_int_equal(held_loads.count, 3);
    for (size_t at = 1; at < 3; at++)
        held_loads.items[at].loaded(held_loads.items[at].request, NULL, RAFT_IOERR);
    vec_free(&held_loads);
    log->backend.snapshot_get = load;
    log->backend.send = send_message;
}

static bool refused_whole;

static int note_and_send(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                         raft_io_send_cb sent)
{
    const struct raft_append_entries_result *result = &message->append_entries_result;
    if (message->type == RAFT_APPEND_ENTRIES_RESULT && result->rejected == UINT64_MAX && !result->last_log_index)
        refused_whole = true;
    return send_message(io, request, message, sent);
}

static int backdate_and_send(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                             raft_io_send_cb sent)
{
    struct raft_message dated = *message;
    if (message->type == RAFT_INSTALL_SNAPSHOT && !snapshots_sent++)
        dated.install_snapshot.term = 1;
    return send_message(io, request, &dated, sent);
}

static void a_snapshot_of_a_past_term_is_refused_and_not_said_to_be_stored(void **state)
{
    (void)state;
    Member *others[2], *late = leave_one_behind(others);
    snapshots_sent = 0;
    send_message = others[0]->log->backend.send;
    others[0]->log->backend.send = others[1]->log->backend.send = backdate_and_send;
    start(late, 1000);
    late->log->backend.send = note_and_send;
    int64_t sum = leader()->sum;
    RUN_UNTIL(all_have(sum));
    assert_true(refused_whole);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    log_configure(LEVEL_WARN, false);
    const struct CMUnitTest tests[] = {
        TEST(a_snapshot_sent_during_a_local_one_is_installed_later),
        TEST(a_snapshot_that_is_overtaken_by_one_of_a_later_term_is_sent_with_that_term),
        TEST(a_snapshot_that_is_read_while_the_log_closes_is_not_sent),
        TEST(a_snapshot_is_read_once_however_often_it_is_asked_for_and_again_if_that_fails),
        TEST(a_damaged_snapshot_is_taken_anew_for_a_server_that_needs_it),
        TEST(so_is_one_that_is_empty),
        TEST(so_is_one_that_is_missing),
        TEST(a_snapshot_that_is_on_its_way_is_replaced_by_a_heartbeat_and_not_in_a_tight_loop),
        TEST(a_second_server_gets_heartbeats_until_the_snapshot_for_the_first_is_done_with),
        TEST(a_snapshot_of_a_past_term_is_refused_and_not_said_to_be_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
