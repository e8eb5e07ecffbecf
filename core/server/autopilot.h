/* Decides the next change to the set of servers. It reads no clock and does no I/O. */
#pragma once

#include "consensus/consensus.h"
#include "model/cluster.h"

/* A server as the leader sees it: one that is in the log's configuration, or wants to be, or both. */
typedef struct {
    uint64_t id;
    const Member *member;    /* NULL if nothing is known of it */
    const char *log_address; /* NULL unless it is in the configuration */
    bool self, leader, voter, replicates, alive;
    int64_t lag, silent_ms; /* as in ConsensusPeer */
    int64_t steady_ns;      /* for how long it has been alive, or else silent */
} Seat;
typedef VEC(Seat) Seats;

typedef struct {
    ConsensusChange what;
    const Seat *seat; /* NULL if nothing is to change */
} SeatChange;

/* `expected` is bootstrap_expect. While the cluster is `forming`, a server need not prove itself first. */
SeatChange autopilot_decide(const Seats *seats, const Autopilot *settings, int64_t expected, bool forming);

ShortText seat_id(const Seat *seat);
/* Whether this is its id, its RPC address, or its name with or without the region. */
bool seat_is_called(const Seat *seat, const char *wanted, const char *region);
bool seat_is_healthy(const Seat *seat, const Autopilot *settings);
/* The highest cluster version that every server of the configuration is known to support; 0 if one is unknown. */
int64_t seats_common_version(const Seats *seats);
