/* Frees large jobs a few at a time. One turn of the loop may purge or collect hundreds of them. */
#pragma once

#include <uv.h>

#include "state/state.h"

typedef struct JobDisposal JobDisposal;

JobDisposal *job_disposal_start(uv_loop_t *loop, State *state);
/* Accepts NULL. */
void job_disposal_stop(JobDisposal *disposal);
