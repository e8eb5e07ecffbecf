/* Adds servers as they arrive, and removes those that are dead once that costs the cluster nothing. */
#include "server/autopilot.h"

#include <inttypes.h>
#include <stdio.h>

/* Longer than a restart takes. */
#define DEAD_AFTER (10 * SECOND)

ShortText seat_id(const Seat *seat)
{
    ShortText id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64, seat->id);
    return id;
}

bool seat_is_called(const Seat *seat, const char *wanted, const char *region)
{
    const char *rest = seat->member ? text_after(wanted, seat->member->name) : NULL;
    return (rest && (!*rest || text_equal(text_after(rest, "."), region))) || text_equal(wanted, seat_id(seat).text) ||
           text_equal(wanted, seat->member ? seat->member->rpc_address : seat->log_address);
}

bool seat_is_healthy(const Seat *seat, const Autopilot *settings)
{
    return seat->alive && seat->lag <= settings->most_lag;
}

/* It is silent, and another server has its address now. */
static bool is_displaced(const Seats *seats, const Seat *seat)
{
    if (seat->alive)
        return false;
    VEC_EACH (other, seats)
        if (other.alive && text_equal(other.member->raft_address, seat->log_address))
            return true;
    return false;
}

SeatChange autopilot_decide(const Seats *seats, const Autopilot *settings, int64_t expected, bool forming)
{
    int64_t voters = 0;
    VEC_EACH (seat, seats)
        voters += seat.voter;
    const Seat *end = seats->items + seats->count;
    for (const Seat *seat = seats->items; seat < end; seat++)
        if (seat->log_address && !seat->self && is_displaced(seats, seat))
            return (SeatChange){CONSENSUS_REMOVE, seat};
    for (const Seat *seat = seats->items; seat < end; seat++)
        if (seat->log_address && seat->alive && !text_equal(seat->member->raft_address, seat->log_address))
            return (SeatChange){CONSENSUS_READDRESS, seat};

    for (const Seat *seat = seats->items; seat < end; seat++) {
        if (!seat->alive || seat->voter)
            continue;
        if (!seat->replicates)
            return (SeatChange){seat->log_address ? CONSENSUS_REPLICATE : CONSENSUS_ADD, seat};
        if (seat_is_healthy(seat, settings) && (forming || seat->steady_ns >= settings->stabilization_ns))
            return (SeatChange){CONSENSUS_PROMOTE, seat};
    }

    /* A dead voter keeps its seat until it has been replaced: two of two voters are no safer than two of three, and
     * it may yet come back. */
    for (const Seat *seat = seats->items; seat < end && settings->removes_dead; seat++)
        if (seat->log_address && !seat->alive && seat->steady_ns >= DEAD_AFTER &&
            (!seat->voter || voters > MAX(MAX(expected, settings->min_quorum), 3)))
            return (SeatChange){CONSENSUS_REMOVE, seat};
    return (SeatChange){0};
}

int64_t seats_common_version(const Seats *seats)
{
    int64_t version = INT64_MAX;
    VEC_EACH (seat, seats)
        if (seat.log_address)
            version = MIN(version, seat.member ? seat.member->newest_version : 0);
    return version == INT64_MAX ? 0 : version;
}
