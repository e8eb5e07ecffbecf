/* Answers DNS queries for services, over UDP and TCP. It asks the agent's own API, so it works alike on a server and on
 * a client. */
#pragma once

#include <uv.h>

#include "base/data/error.h"
#include "net/http/exchange.h"

typedef struct DnsListener DnsListener;

MUST_USE Error *dns_listener_start(uv_loop_t *loop, const char *host, int port, ExchangeHandler *api, void *context,
                                   DnsListener **listener);
/* Accepts NULL. */
void dns_listener_stop(DnsListener *listener);
