/* A thread that sleeps on the kernel's news of links, addresses and routes. */
#include "fingerprint/network/watch.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fingerprint/network/netlink.h"

/* Changes come in bursts, as when containers start. After each hint it lets this much time pass. */
enum {
    PAUSE_MS = 200
};

static void *run(void *context)
{
    const Watch *watch = context;
    struct pollfd waits[] = {{.fd = watch->stop, .events = POLLIN}, {.fd = watch->changes, .events = POLLIN}};
    while (!waits[0].revents) {
        if (poll(waits, 2, -1) <= 0 || waits[0].revents)
            continue;
        /* The probe reads everything afresh, so neither what the messages say nor a lost one matters. */
        char byte;
        while (recv(watch->changes, &byte, 1, 0) >= 0 || errno == ENOBUFS)
            continue;
        watch->host->facts_changed(watch->host);
        poll(waits, 1, PAUSE_MS);
    }
    return NULL;
}

static void close_both(const Watch *watch)
{
    if (watch->changes >= 0)
        close(watch->changes);
    if (watch->stop >= 0)
        close(watch->stop);
}

int watch_start(Watch *watch)
{
    if (watch->running)
        return 0;
    watch->changes = links_subscribe();
    watch->stop = watch->changes < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
    int cause = watch->stop < 0 ? errno : pthread_create(&watch->thread, NULL, run, watch);
    watch->running = cause == 0;
    if (cause)
        close_both(watch);
    return cause;
}

void watch_stop(Watch *watch)
{
    if (!watch->running)
        return;
    eventfd_write(watch->stop, 1);
    pthread_join(watch->thread, NULL);
    close_both(watch);
    watch->running = false;
}
