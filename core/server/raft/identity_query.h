/* Asks a server's Raft port who it is. Operators name servers by that port, as they do Nomad's, and the answer is
 * the address to call instead. */
#pragma once

#include <uv.h>

#include "base/data/error.h"

/* `asked` is as it was given. Borrows all: the answer, or else the error. Called once for each address that the name
 * has. */
typedef void IdentityAnswered(void *context, const char *asked, const char *answer, const Error *error);

typedef struct IdentityQueries IdentityQueries;

IdentityQueries *identity_queries_new(uv_loop_t *loop, IdentityAnswered *done, void *context);
/* HOST or HOST:PORT. `done` is never called before this returns. */
void identity_queries_ask(IdentityQueries *identity_queries, const char *address, int64_t default_port);
/* Whether all that was asked has been answered, or has failed. */
bool identity_queries_is_idle(const IdentityQueries *identity_queries);
/* Nothing more is answered. The loop must turn again. Accepts NULL. */
void identity_queries_free(IdentityQueries *identity_queries);
