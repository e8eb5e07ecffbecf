/* The part of Consul's API that proxies and scrapers read. Its routes are orch's own, under CONSUL_ROUTES, so they are
 * forwarded, judged and audited as any are. A listener on Consul's port gives them their usual paths. */
#pragma once

#include "api/request/route.h"

#define CONSUL_ROUTES "/v1/consul"

extern const Route consul_catalog_routes[], consul_key_routes[];

/* Turns a request to Consul into one for api_handle, or refuses it by name. */
MUST_USE Error *consul_translate(const AgentConfig *config, Exchange *exchange);
