/* Where exchanges wait a few seconds for the link that should carry them, as after a restart of either agent. */
#pragma once

#include "base/data/list.h"
#include "net/http/mux.h"

/* Takes the exchange. Unless pending_queue_release comes for its key in time, it is answered with a 502 and the excuse.
 */
void pending_queue_add(List *pending, uv_loop_t *loop, const char *key, const char *excuse, Exchange *exchange);
void pending_queue_release(List *pending, const char *key, Mux *mux);
/* Answers all that wait with their excuses. */
void pending_queue_clear(List *pending);
