/* The shim's side of SHIM_FD_READY, over which the agent can give it another run. */
#pragma once

#include <stdbool.h>

/* Tells the agent that the program runs. */
void report_running(void);
/* Tells the agent that this shim is free. False if it does not listen. */
bool offer_next_run(void);
/* With the last run's descriptors closed, waits for those of the next. False if there is none. */
bool take_next_run(void);
