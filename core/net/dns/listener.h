/* Answers DNS queries for services and nodes, over UDP and TCP. It asks the agent's own API, so it works alike on a
 * server and on a client. */
#pragma once

#include <uv.h>

#include "base/data/text.h"
#include "net/http/exchange.h"

typedef struct DnsListener DnsListener;

/* Names of other zones go to the `recursors`, each IP:PORT, and are refused if there are none. */
MUST_USE Error *dns_listener_start(uv_loop_t *loop, const char *host, int port, const Strings *recursors,
                                   ExchangeHandler *api, void *context, DnsListener **listener);
/* Accepts NULL. */
void dns_listener_stop(DnsListener *listener);
