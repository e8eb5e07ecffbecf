/* Threads that nobody waits for. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Returns false, and `work` is not called, if no thread can be started. */
static inline bool thread_run_detached(void *(*work)(void *), void *context)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, context))
        return false;
    pthread_detach(thread);
    return true;
}
