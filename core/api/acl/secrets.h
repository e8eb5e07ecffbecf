/* The secrets that requests carry: those of stored tokens, and the workload tokens that a node makes for its
 * allocations. */
#pragma once

#include "base/data/id.h"
#include "net/http/exchange.h"

#define TOKEN_HEADER "X-Nomad-Token"

/* The secret that the request carries, or NULL. */
const char *exchange_secret(const Exchange *exchange);

/* What is stored in a secret's place. */
char *secret_digest(const char *secret);
/* The secret of a token that `maker` makes. The salt is stored and never shown, and the maker's secret is not stored,
 * so neither the state nor a revoked maker's secret gives it away alone. */
Id secret_derive(const char *maker, Id salt);

/* A workload token is signed with the secret of the allocation's node, so the servers can check it and need not store
 * it. With "" for the task it is the node's own, to fetch the disk of the allocation's predecessor. A task gets one in
 * place of a JWT below cluster version 2. */
char *workload_token_make(Id node_secret, Id alloc_id, const char *task);
/* False if the secret is no workload token. It says nothing of whether the token is good. */
bool workload_token_names_alloc(const char *secret, Id *alloc_id);
bool workload_token_is_for(const char *secret, Id node_secret, Id alloc_id, const char *task);
