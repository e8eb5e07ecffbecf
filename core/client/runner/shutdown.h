/* Brings an allocation's tasks to a stop or a restart, in their order and after their shutdown delays. */
#pragma once

#include "client/context/runners.h"

/* Moves on each task whose turn it is. Sets `changed` if there was any. */
void shutdown_advance(AllocRunner *runner);
