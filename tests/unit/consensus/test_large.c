/* A large command is prepared off the loop, while the log goes on. */
#include <stdatomic.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/log.h"
#include "server/raft/consensus.h"
#include "support/loop.h"

enum {
    LARGE_BYTES = 3 << 20
};

static char folder[] = "/tmp/orch-large-XXXXXX";
static Consensus *consensus;
static bool leading, stopped;
static int acknowledged, refused, applied_small, applied_large;
static atomic_bool hold_worker;
static atomic_int begun, held;

static Error *apply(void *context, uint64_t index, const void *data, size_t size, void **result)
{
    (void)context, (void)index, (void)data, (void)result;
    ++*(size == LARGE_BYTES ? &applied_large : &applied_small);
    return NULL;
}

static void *prepare(const void *data, size_t size)
{
    begun++;
    while (hold_worker)
        usleep(1000);
    held++;
    return xmemdup(data, size);
}

static void discard(void *prepared)
{
    held--;
    free(prepared);
}

static Error *apply_prepared(void *context, uint64_t index, void *prepared, void **result)
{
    Error *error = apply(context, index, prepared, strlen(prepared), result);
    discard(prepared);
    return error;
}

static void leadership(void *context, bool leads)
{
    (void)context;
    leading = leads;
}

static void submitted(void *context, Error *error, uint64_t index, void *result)
{
    (void)context, (void)index, (void)result;
    ++*(error ? &refused : &acknowledged);
    error_free(error);
}

static void note_stop(void *context)
{
    (void)context;
    stopped = true;
}

static void start(void)
{
    static const ConsensusMachine machine = {.apply = apply, .leadership = leadership};
    static const ConsensusPreparer preparer = {prepare, apply_prepared, discard};
    ConsensusOptions options = {folder, "127.0.0.1:0", .machine = &machine, .preparer = &preparer};
    leading = stopped = false;
    applied_small = applied_large = 0;
    assert_succeeds(consensus_start(uv_default_loop(), &options, &consensus));
    RUN_UNTIL(leading);
}

static void stop(void)
{
    consensus_stop(consensus, note_stop, NULL);
    RUN_UNTIL(stopped);
    hold_worker = false;
    loop_drain();
    assert_int_equal(held, 0);
}

static void submit_large_and_hold_it(void)
{
    Buf command = {0};
    memset(buf_room(&command, LARGE_BYTES), 'x', LARGE_BYTES);
    buf_resize(&command, LARGE_BYTES);
    hold_worker = true;
    begun = 0;
    assert_succeeds(consensus_submit_large(consensus, &command, submitted, NULL));
    RUN_UNTIL(begun);
}

static void other_commands_go_on_while_a_large_one_is_prepared_and_a_stop_drops_it(void **state)
{
    (void)state;
    start();
    submit_large_and_hold_it();
    consensus_submit(consensus, "small", 5, submitted, NULL);
    RUN_UNTIL(acknowledged == 1);
    assert_int_equal(applied_small, 1);
    assert_int_equal(applied_large, 0);
    hold_worker = false;
    RUN_UNTIL(acknowledged == 2);
    assert_int_equal(applied_large, 1);

    submit_large_and_hold_it();
    stop();
    assert_int_equal(refused, 1);
    start();
    stop();
    assert_int_equal(applied_small, 1);
    assert_int_equal(applied_large, 1);
}

int main(void)
{
    log_configure(LEVEL_WARN, false);
    if (!mkdtemp(folder))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_commands_go_on_while_a_large_one_is_prepared_and_a_stop_drops_it),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    error_free(path_remove(folder));
    return failures;
}
