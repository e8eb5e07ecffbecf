/* Removes the folders of allocations that have ended, oldest first and failures last, by the client's gc_* settings. */
#pragma once

#include "client/context/context.h"

Collector *collector_new(Client *client);
/* After the client's workers have stopped. Accepts NULL. */
void collector_free(Collector *collector);

void collector_on_settled(Collector *collector);
void collector_on_removed(Collector *collector);
/* Removes every folder that it may, whatever the settings say. */
void collector_sweep(Collector *collector);
