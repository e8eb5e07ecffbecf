/* Has a large heap use huge pages. */
#pragma once

#include <stdbool.h>

/* Asks for huge pages for the heap, once it is large: a large state is read at random, and most of the cost of that is
 * in translating addresses. Call it now and then while the heap grows; it costs nothing if it has not.
 * With `clear_ahead`, another thread clears new pages before their use. That is a sixth of the work of a restart, but
 * it comes in bursts that can hold up the caller for tens of milliseconds. */
void memory_follow_growth(bool clear_ahead);
