/* The step that gets an allocation its turn to restart from the leader, and gives it back once the allocation is
 * healthy again, or has passed its healthy_deadline. */
#include "base/os/clock.h"
#include "client/context/wall_clock.h"
#include "client/lifecycle/health.h"
#include "client/steps/services.h"
#include "client/steps/tables.h"

enum {
    TIMEOUT_MS = 30000,
    /* Those that hold a turn tell a new leader before those that wait ask it. */
    HOLDER_PAUSE_MS = 100,
    WAITER_PAUSE_MS = 2000,
    /* With no leader for this many pauses, an outdated secret is the greater risk. */
    MOST_FAILURES = 30,
};

typedef struct {
    AllocRunner *runner;
    RpcCall *call;
    uint8_t told; /* the TurnStage of that call, or of the last */
    Alarm *pause, *verdict;
    bool is_paused;
    int failures;
} RestartTurn;

static RestartTurn **state_of(AllocRunner *runner)
{
    return (RestartTurn **)step_walk_state(runner->steps, &restart_turn_step);
}

static void wake(void *runner)
{
    alloc_runner_wake(runner, false);
}

static void resume(void *context)
{
    RestartTurn *turn = context;
    turn->is_paused = false;
    wake(turn->runner);
}

static void on_answer(void *context, Error *result, const void *data, size_t size)
{
    (void)data, (void)size;
    RestartTurn *turn = context;
    AllocRunner *runner = turn->runner;
    AUTO_ERROR Error *error = result;
    turn->call = NULL;
    bool has_failed = error && error->code != ERROR_TIMEOUT;
    turn->failures = has_failed ? turn->failures + 1 : 0;
    /* An older leader gives no turns. */
    bool may_go = !error || error->code == ERROR_UNSUPPORTED || turn->failures > MOST_FAILURES;
    if (runner->turn == TURN_WANTED && turn->told == TURN_WANTED && may_go) {
        runner->turn = TURN_HELD;
        runner->restarted_ns = client_now_ns(runner->client);
    }
    turn->is_paused = has_failed && turn->told != TURN_NONE;
    if (turn->is_paused)
        alarm_set(turn->pause,
                  runner->turn == TURN_HELD && error->code != ERROR_UNSUPPORTED ? HOLDER_PAUSE_MS : WAITER_PAUSE_MS);
    wake(runner);
}

static void tell_leader(RestartTurn *turn)
{
    AllocRunner *runner = turn->runner;
    Client *client = runner->client;
    TurnRequest request = {RECORD_OF(turn_request_type), client->identity.id, client->identity.secret,
                           runner->stored.alloc->id, runner->turn};
    rpc_cancel(turn->call);
    turn->told = runner->turn;
    turn->call = uplink_call(client->uplink, METHOD_TURN, &request, TIMEOUT_MS, on_answer, turn);
    if (runner->turn == TURN_HELD)
        alarm_set(turn->verdict, 0);
    if (!turn->call)
        on_answer(turn, error_new(ERROR_UNAVAILABLE, "no server can be reached"), NULL, 0);
}

static bool has_verdict(RestartTurn *turn)
{
    AllocRunner *runner = turn->runner;
    HealthContext context = {client_now_ns(runner->client), runner->restarted_ns, .is_of_restart = true};
    alloc_services_tell_health(runner, &context);
    HealthVerdict verdict = health_judge(runner->stored.alloc, runner->stored.progress, &context);
    free(verdict.reason);
    if (verdict.health == HEALTH_UNDECIDED)
        alarm_set(turn->verdict, (int64_t)timer_ms(verdict.next_ns - context.now_ns));
    return verdict.health != HEALTH_UNDECIDED;
}

static void free_turn(void *context)
{
    AllocRunner *runner = context;
    AUTO_FREE RestartTurn *turn = TAKE(*state_of(runner));
    if (!turn)
        return;
    if (!runner->client->halted)
        rpc_cancel(turn->call);
    alarm_free(turn->pause);
    alarm_free(turn->verdict);
}

static void advance(void *context)
{
    AllocRunner *runner = context;
    RestartTurn **state = state_of(runner);
    if (!*state && runner->turn == TURN_NONE)
        return;
    if (!*state) {
        *state = NEW(RestartTurn);
        **state = (RestartTurn){runner, .pause = alarm_new(runner->client->loop, resume, *state),
                                .verdict = alarm_new(runner->client->loop, wake, runner)};
    }
    RestartTurn *turn = *state;
    /* The tasks advance after this step, so they have used a turn by the time that the leader is told of it. */
    bool is_used = runner->turn == TURN_HELD && turn->told == TURN_HELD;
    const AllocProgress *progress = runner->stored.progress;
    if (progress->stop_ns || progress->status >= CLIENT_COMPLETE || (is_used && has_verdict(turn)))
        runner->turn = TURN_NONE;
    if (runner->turn != turn->told || (runner->turn != TURN_NONE && !turn->call && !turn->is_paused))
        tell_leader(turn);
    else if (runner->turn == TURN_NONE && !turn->call)
        free_turn(runner);
}

const RunnerStep restart_turn_step = {.advance = advance, .free = free_turn};
