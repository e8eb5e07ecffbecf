/* Carries any number of exchanges, in both directions, over one ordered run of bytes between two agents. It does no
 * I/O. Each exchange has its own credit, so a slow reader holds up only its own. */
#pragma once

#include "base/data/error.h"
#include "base/loop/alarm.h"
#include "net/http/exchange.h"

typedef struct Mux Mux;

/* Requests from the other end go to `handler`. `wake` says that mux_fill has something, and must only note that.
 * Exactly one of the two ends is the `dialler`. */
Mux *mux_new(bool dialler, ExchangeHandler *handler, void *handler_context, Callback *wake, void *wake_context);
/* Fails or breaks off the exchanges that were sent, with this reason, and tells the handlers of the others that
 * their peer has gone. Accepts NULL. */
void mux_free(Mux *mux, const char *reason);
/* Whether any exchange is under way. */
bool mux_is_busy(const Mux *mux);

/* From now on, requests go without their callers' tokens and cookies. */
void mux_withhold_credentials(Mux *mux);
/* Takes the exchange, and has the other end answer it. */
void mux_send(Mux *mux, Exchange *exchange);

/* Appends whole frames, stopping once `out` has about `limit` bytes. */
void mux_fill(Mux *mux, Buf *out, size_t limit);
/* Takes whole frames. After an error, only mux_free is of use. */
MUST_USE Error *mux_receive(Mux *mux, const void *data, size_t size);
