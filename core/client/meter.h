/* Measures what the host and all running tasks use. It does nothing until it is asked, and all who ask during one round
 * get that round's reading. */
#pragma once

#include "client/node/host_stats.h"
#include "client/usage.h"

typedef struct {
    TaskUsages tasks; /* without those whose driver failed, or was too slow */
    HostStats host;
    bool has_host;
} MeterReading;

/* Lives in the asker's own struct. To stop waiting, remove the link. */
typedef struct MeterReader MeterReader;
struct MeterReader {
    Link link;
    bool wants_tasks, wants_host; /* the reading may have more, for others */
    /* The reading is borrowed. It is NULL if the client stops first. */
    void (*done)(MeterReader *reader, const MeterReading *reading);
};

Meter *meter_new(Client *client);
/* Calls `done` within two seconds, and never before returning. */
void meter_read(Meter *meter, MeterReader *reader);
/* After the client's and the drivers' workers have stopped. Accepts NULL. */
void meter_free(Meter *meter);
