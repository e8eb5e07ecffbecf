/* What the results of one check add up to. */
#include "client/checks/check_machine.h"

#define SHORTEST_PAUSE_NS (20 * MILLISECOND)

CheckState check_state_new(const Check *check, const Registration *inherited)
{
    CheckState state = {.status = inherited ? inherited->status : CHECK_CRITICAL};
    for (CheckStatus status = CHECK_PASSING; !inherited && status < CHECK_CRITICAL; status++)
        if (text_equal(check->initial_status, check_status_names[status]))
            state.status = status;
    return state;
}

void check_on_started(CheckState *state, int64_t started_ns)
{
    state->started_ns = started_ns;
    state->strikes = 0;
    state->has_passed = false;
}

static bool counts_strikes(const CheckState *state, const Check *check, int64_t now_ns)
{
    return check->restart && check->restart->limit > 0 && state->started_ns &&
           now_ns >= saturating_add(state->started_ns, check->restart->grace_ns);
}

static CheckStatus next_status(const CheckState *state, const Check *check, CheckStatus result)
{
    if (result != CHECK_CRITICAL)
        return state->successes >= check->success_before_passing ? result : state->status;
    if (state->failures >= check->failures_before_critical)
        return CHECK_CRITICAL;
    bool warns = check->failures_before_warning > 0 && state->failures >= check->failures_before_warning;
    return warns ? MAX(CHECK_WARNING, state->status) : state->status;
}

bool check_on_result(CheckState *state, const Check *check, CheckStatus result, int64_t now_ns)
{
    bool failed = result == CHECK_CRITICAL;
    state->results++;
    state->successes = failed ? 0 : state->successes + 1;
    state->failures = failed ? state->failures + 1 : 0;
    state->has_passed |= !failed;
    state->status = next_status(state, check, result);

    bool warns = state->status == CHECK_WARNING;
    bool is_good = state->status == CHECK_PASSING || (warns && text_equal(check->on_update, "ignore_warnings"));
    if (!is_good)
        state->good_since_ns = 0;
    else if (!state->good_since_ns && !failed)
        state->good_since_ns = now_ns;

    bool is_strike = counts_strikes(state, check, now_ns) && state->status != CHECK_PASSING &&
                     !(warns && check->restart->ignore_warnings);
    state->strikes = is_strike ? state->strikes + 1 : 0;
    return is_strike && state->strikes >= check->restart->limit;
}

/* Tries that count against a limit keep their interval, since the limit was chosen with that in mind. */
int64_t check_pause_ns(const CheckState *state, const Check *check, int64_t now_ns)
{
    int64_t age_ns = now_ns - state->started_ns;
    bool hurries = !state->has_passed && state->status == CHECK_CRITICAL && age_ns < WARM_UP_NS &&
                   !counts_strikes(state, check, now_ns);
    return hurries ? MIN(MAX(age_ns / 4, SHORTEST_PAUSE_NS), check->interval_ns) : check->interval_ns;
}
