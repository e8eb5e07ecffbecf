/* What a server is doing, for someone who looks for a fault. */
#pragma once

#include "base/data/json_writer.h"
#include "server/server.h"

/* Adds the members "Raft" and, on the leader, "Scheduler". */
void server_put_report(Server *server, JsonWriter *json);
