#include "members.h"

#include <unistd.h>

#include "base/os/file.h"
#include "server/raft/transport.h"

typedef struct {
    Member *member;
    int64_t sum;
} View;

Member members[3];
int answers, refusals;

/* libraft gets what it would if all three had started in one millisecond. They must elect a leader even so. */
int rand(void)
{
    return 1;
}

static Error *apply(void *member, uint64_t index, const void *data, size_t size, void **result)
{
    (void)index, (void)size, (void)result;
    ((Member *)member)->sum += *(const char *)data;
    return NULL;
}

static Error *restore(void *context, const void *data, size_t size)
{
    Member *member = context;
    assert_int_equal(size, sizeof member->sum);
    assert_false(member->pinned);
    memcpy(&member->sum, data, size);
    member->restores++;
    return NULL;
}

static void *pin(void *context)
{
    Member *member = context;
    member->pinned = true;
    return xmemdup(&(View){member, member->sum}, sizeof(View));
}

static void encode(void *context, SnapshotWriter *writer)
{
    View *view = context;
    while (view->member->hold_encoder)
        usleep(1000);
    snapshot_write(writer, &view->sum, sizeof view->sum);
}

static void release(void *member, void *view)
{
    ((Member *)member)->pinned = false;
    free(view);
}

static void leadership(void *context, bool leading)
{
    Member *member = context;
    assert_true(member->leading != leading);
    member->leading = leading;
}

static void failed(void *member, Error *error)
{
    (void)member;
    assert_succeeds(error);
}

void start(Member *member, int64_t threshold)
{
    static const ConsensusMachine machine = {apply, restore, pin, encode, release, leadership, failed, NULL};
    ConsensusOptions options = {member->folder,         member->address,     .snapshot_threshold = threshold,
                                .trailing_commands = 2, .machine = &machine, .context = member};
    member->sum = member->restores = 0;
    assert_succeeds(consensus_start(uv_default_loop(), &options, &member->log));
}

void stopped(void *member)
{
    ((Member *)member)->log = NULL;
}

void stop(Member *member)
{
    member->leading = false;
    consensus_stop(member->log, stopped, member);
    RUN_UNTIL(!member->log);
}

Member *leader(void)
{
    RUN_UNTIL(members[0].leading + members[1].leading + members[2].leading == 1);
    return &members[members[1].leading + 2 * members[2].leading];
}

void answered(void *context, Error *error, uint64_t index, void *result)
{
    (void)context, (void)index, (void)result;
    answers++;
    refusals += error != NULL;
    error_free(error);
}

void raise_sum_to(int64_t sum)
{
    for (Member *member; (member = leader())->sum < sum;) {
        int before = answers;
        consensus_submit(member->log, "\1", 1, answered, NULL);
        RUN_UNTIL(answers > before);
    }
}

bool all_have(int64_t sum)
{
    return members[0].sum == sum && members[1].sum == sum && members[2].sum == sum;
}

static void io_closed(struct raft_io *io)
{
    (void)io;
}

static void bootstrap(Member *member, raft_id id, const struct raft_configuration *voters)
{
    struct raft_uv_transport transport;
    struct raft_io io = {0};
    assert_succeeds(transport_open(&transport, uv_default_loop(), member->address));
    assert_int_equal(raft_uv_init(&io, uv_default_loop(), member->folder, &transport), 0);
    assert_int_equal(io.init(&io, id, member->address), 0);
    assert_int_equal(io.bootstrap(&io, voters), 0);
    io.close(&io, io_closed);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    raft_uv_close(&io);
    transport_free(&transport);
    assert_succeeds(log_folder_seal(member->folder, id, 7));
}

int set_up(void **state)
{
    (void)state;
    answers = refusals = 0;
    struct raft_configuration voters;
    raft_configuration_init(&voters);
    for (unsigned at = 0; at < 3; at++) {
        members[at] = (Member){.folder = "/tmp/orch-log-XXXXXX"};
        /* Addresses that are this process's own. */
        members[at].address = xasprintf("127.%u.%d.%d:14648", 100 + at, getpid() >> 8 & 255, getpid() & 255);
        assert_non_null(mkdtemp(members[at].folder));
        assert_int_equal(raft_configuration_add(&voters, at + 1, members[at].address, RAFT_VOTER), 0);
    }
    for (unsigned at = 0; at < 3; at++)
        bootstrap(&members[at], at + 1, &voters);
    raft_configuration_close(&voters);
    for (unsigned at = 0; at < 3; at++)
        start(&members[at], 32);
    return 0;
}

int tear_down(void **state)
{
    (void)state;
    for (Member *member = members; member < members + 3; member++) {
        member->hold_encoder = false;
        if (member->log)
            stop(member);
        assert_succeeds(path_remove(member->folder));
        free(member->address);
    }
    loop_drain();
    return 0;
}
