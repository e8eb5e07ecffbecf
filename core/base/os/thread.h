/* Threads that are not work for the loop: those that serve for long, and those that nobody waits for. Anything whose
 * result the loop awaits goes to base/loop/workers.h. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* pthread_create, for a thread that takes no signals and has a modest stack. */
int thread_start(pthread_t *thread, void *(*main)(void *), void *argument);
/* The same with the system's usual stack, for deep recursion. */
int thread_start_deep(pthread_t *thread, void *(*main)(void *), void *argument);
/* Returns false, and `work` is not called, if no thread can be started. */
bool thread_run_detached(void *(*work)(void *), void *context);
