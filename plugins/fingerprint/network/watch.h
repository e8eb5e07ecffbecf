/* Tells the host when the network changes, so that it probes again at once. */
#pragma once

#include <pthread.h>

#include "orch/host.h"

/* Zeroed but for `host`, it is not watching. */
typedef struct {
    const OrchHost *host;
    bool running;
    pthread_t thread;
    int changes, stop;
} Watch;

/* Does nothing if it runs already. Returns 0 or an errno. */
int watch_start(Watch *watch);
void watch_stop(Watch *watch);
