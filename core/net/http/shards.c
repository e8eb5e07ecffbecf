/* Runs libmicrohttpd from the loop.
 *
 * One run of a daemon serves all of its connections that are ready, however many they are. So each daemon gets only a
 * few, and one turn of the loop runs only as many daemons as it has time for. */
#include <errno.h>
#include <unistd.h>

#include "base/data/units.h"
#include "net/http/serving.h"

#define TIME_PER_TURN (10 * MILLISECOND)

static void shard_free(Shard *shard)
{
    link_remove(&shard->link);
    link_remove(&shard->run.link);
    handle_free(shard->activity);
    MHD_stop_daemon(shard->daemon);
    deferred_free(shard->again);
    alarm_free(shard->timeout);
    free(shard);
}

static void run(void *context)
{
    Shard *shard = context;
    MHD_run(shard->daemon);
    shard->added = 0;
    MHD_UNSIGNED_LONG_LONG delay_ms;
    if (!shard->connections && shard->link.previous)
        shard_free(shard);
    else if (MHD_get_timeout(shard->daemon, &delay_ms) != MHD_YES)
        alarm_clear(shard->timeout);
    else if (delay_ms)
        alarm_set(shard->timeout, (int64_t)MIN(delay_ms, INT32_MAX));
    else
        deferred_schedule(shard->again);
}

static void run_in_turn(void *context)
{
    Shard *shard = context;
    pacer_call(&shard->listener->pacer, &shard->run);
}

static void on_activity(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    run_in_turn(poll->data);
}

static Shard *shard_new(HttpListener *listener)
{
    Shard *shard = NEW(Shard);
    *shard = (Shard){listener, .run = {.run = run, .context = shard}};
    shard->daemon = listener_start_daemon(shard);
    if (!shard->daemon) {
        free(shard);
        return NULL;
    }
    int fd = MHD_get_daemon_info(shard->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    shard->activity = poll_new(listener->loop, fd, shard);
    uv_poll_start(shard->activity, UV_READABLE, on_activity);
    shard->again = deferred_new(listener->loop, run_in_turn, shard);
    shard->timeout = alarm_new(listener->loop, run_in_turn, shard);
    list_append(&listener->shards, &shard->link);
    return shard;
}

Error *shards_start(HttpListener *listener)
{
    if (!shard_new(listener))
        return error_system(errno, "cannot serve HTTP");
    pacer_start(&listener->pacer, listener->loop, TIME_PER_TURN);
    return NULL;
}

static Shard *shard_with_room(HttpListener *listener)
{
    for (Link *link = listener->shards.first; link; link = link->next) {
        Shard *shard = CONTAINER_OF(link, Shard, link);
        if (shard->connections + shard->added < CONNECTIONS_PER_SHARD)
            return shard;
    }
    return shard_new(listener);
}

void shards_add_connection(HttpListener *listener, int fd, const SocketAddress *peer)
{
    Shard *shard = shard_with_room(listener);
    if (!shard) {
        close(fd);
        return;
    }
    shard->added++;
    MHD_add_connection(shard->daemon, fd, &peer->any,
                       peer->any.sa_family == AF_INET ? sizeof peer->v4 : sizeof peer->v6);
    deferred_schedule(shard->again);
}

void shards_stop(HttpListener *listener)
{
    while (listener->shards.first) {
        Shard *shard = CONTAINER_OF(listener->shards.first, Shard, link);
        MHD_run(shard->daemon);
        shard_free(shard);
    }
    pacer_stop(&listener->pacer);
}
