/* gRPC's health protocol, which is one call over HTTP/2. Any thread. */
#pragma once

#include "net/http/client.h"

#define GRPC_HEALTH_PATH "/grpc.health.v1.Health/Check"

/* Fails unless the server says that it serves `service`; "" stands for the whole server. `place` gives all of the
 * request but its method, headers and body. */
MUST_USE Error *grpc_health_ask(HttpRequest place, const char *service);
