/* Starts threads. */
#include "base/os/thread.h"

#include <signal.h>

enum {
    MODEST_STACK_BYTES = 1 << 20,
};

static int start(pthread_t *thread, size_t stack_bytes, void *(*main)(void *), void *argument)
{
    pthread_attr_t attributes;
    sigset_t blocked;
    sigfillset(&blocked);
    /* POSIX leaves a fault undefined while its signal is blocked, and no sanitizer could report it. */
    for (const int *fault = (const int[]){SIGBUS, SIGFPE, SIGILL, SIGSEGV, 0}; *fault; fault++)
        sigdelset(&blocked, *fault);
    pthread_attr_init(&attributes);
    if (stack_bytes)
        pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_attr_setsigmask_np(&attributes, &blocked);
    int problem = pthread_create(thread, &attributes, main, argument);
    pthread_attr_destroy(&attributes);
    return problem;
}

int thread_start(pthread_t *thread, void *(*main)(void *), void *argument)
{
    return start(thread, MODEST_STACK_BYTES, main, argument);
}

int thread_start_deep(pthread_t *thread, void *(*main)(void *), void *argument)
{
    return start(thread, 0, main, argument);
}

bool thread_run_detached(void *(*work)(void *), void *context)
{
    pthread_t thread;
    if (thread_start_deep(&thread, work, context))
        return false;
    pthread_detach(thread);
    return true;
}
