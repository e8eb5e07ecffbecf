/* Asks a server's Raft port who it is. Operators name servers by that port, as they do Nomad's, and the answer is
 * the address to call instead. */
#pragma once

#include <uv.h>

#include "base/error.h"

/* `asked` is as it was given. Borrows all: the answer, or else the error. Called once for each address that the name
 * has. */
typedef void Enquired(void *context, const char *asked, const char *answer, const Error *error);

typedef struct Enquirer Enquirer;

Enquirer *enquirer_new(uv_loop_t *loop, Enquired *done, void *context);
/* HOST or HOST:PORT. `done` is never called before this returns. */
void enquirer_ask(Enquirer *enquirer, const char *address, int64_t default_port);
/* Whether all that was asked has been answered, or has failed. */
bool enquirer_is_idle(const Enquirer *enquirer);
/* Nothing more is answered. The loop must turn again. Accepts NULL. */
void enquirer_free(Enquirer *enquirer);
