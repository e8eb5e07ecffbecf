/* The event stream: keeps what the latest commands changed, and feeds it to subscribers. */
#pragma once

#include <uv.h>

#include "lang/config/config.h"
#include "state/state.h"

typedef struct Events Events;

/* Watches the state, which must outlive it. NULL if the configuration turns the stream off. */
Events *events_start(uv_loop_t *loop, State *state, const ServerConfig *config);
/* Ends every subscription. Accepts NULL. */
void events_stop(Events *events);
