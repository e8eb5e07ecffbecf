/* Where exchanges wait a few seconds for the link that should carry them, as after a restart of either agent. */
#pragma once

#include "base/list.h"
#include "http/mux.h"

/* Takes the exchange. Unless lobby_release comes for its key in time, it is answered with a 502 and the excuse. */
void lobby_add(List *lobby, uv_loop_t *loop, const char *key, const char *excuse, Exchange *exchange);
void lobby_release(List *lobby, const char *key, Mux *mux);
/* Answers all that wait with their excuses. */
void lobby_clear(List *lobby);
