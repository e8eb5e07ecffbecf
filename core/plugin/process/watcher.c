/* A thread that notices when runs end. The writing end of a FIFO polls as an error once its last reader is gone. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/data/hash.h"
#include "base/data/list.h"
#include "base/data/memory.h"
#include "base/os/descriptors.h"
#include "base/os/thread.h"
#include "plugin/process/watcher.h"

typedef struct {
    Link link;
    char *run_id;
    int fd;
    pid_t shim;
} Watch;

struct Watcher {
    ShimPool *pool;
    WatchEnded *on_end;
    void *context;
    pthread_mutex_t lock;
    pthread_t thread;
    int epoll, stop; /* -1 until the thread runs */
    List watches;
    Hash by_run;
};

static void watch_free(Watcher *watcher, Watch *watch)
{
    if (hash_get_text(&watcher->by_run, watch->run_id) == watch)
        hash_remove_text(&watcher->by_run, watch->run_id);
    link_remove(&watch->link);
    /* Closing is not enough while a child that is being spawned holds a copy. */
    epoll_ctl(watcher->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    close(watch->fd);
    free(watch->run_id);
    free(watch);
}

static void *serve(void *argument)
{
    Watcher *watcher = argument;
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(watcher->epoll, &event, 1, shim_pool_expire(watcher->pool)) != 1)
            continue;
        Watch *watch = event.data.ptr;
        if (!watch)
            return NULL;
        pthread_mutex_lock(&watcher->lock);
        AUTO_FREE char *run_id = xstrdup(watch->run_id);
        pid_t shim = watch->shim;
        watch_free(watcher, watch);
        pthread_mutex_unlock(&watcher->lock);
        watcher->on_end(watcher->context, run_id, shim_pool_release(watcher->pool, shim, run_id));
    }
}

static void close_descriptors(Watcher *watcher)
{
    if (watcher->epoll >= 0)
        close(watcher->epoll);
    if (watcher->stop >= 0)
        close(watcher->stop);
    watcher->epoll = watcher->stop = -1;
}

static int start_thread(Watcher *watcher)
{
    watcher->epoll = epoll_create1(EPOLL_CLOEXEC);
    watcher->stop = eventfd(0, EFD_CLOEXEC);
    bool ready = watcher->epoll >= 0 && watcher->stop >= 0 &&
                 epoll_ctl(watcher->epoll, EPOLL_CTL_ADD, watcher->stop, &(struct epoll_event){.events = EPOLLIN}) == 0;
    int problem = ready ? thread_start(&watcher->thread, serve, watcher) : errno;
    if (problem)
        close_descriptors(watcher);
    return problem;
}

Watcher *watcher_new(ShimPool *pool, WatchEnded *on_end, void *context)
{
    Watcher *watcher = NEW(Watcher);
    *watcher = (Watcher){.pool = pool, .on_end = on_end, .context = context, .epoll = -1, .stop = -1};
    pthread_mutex_init(&watcher->lock, NULL);
    return watcher;
}

void watcher_free(Watcher *watcher)
{
    if (!watcher)
        return;
    if (watcher->epoll >= 0) {
        eventfd_write(watcher->stop, 1);
        pthread_join(watcher->thread, NULL);
    }
    for (Link *link = watcher->watches.first, *next; link; link = next) {
        next = link->next;
        watch_free(watcher, CONTAINER_OF(link, Watch, link));
    }
    close_descriptors(watcher);
    hash_free(&watcher->by_run);
    free(watcher);
}

Error *watcher_add(Watcher *watcher, const char *run_id, int control_fd, pid_t shim, bool is_new)
{
    pthread_mutex_lock(&watcher->lock);
    int problem = watcher->epoll < 0 ? start_thread(watcher) : 0;
    if (problem || (!is_new && hash_get_text(&watcher->by_run, run_id))) {
        close(control_fd);
    } else {
        control_fd = descriptor_make_way(control_fd);
        Watch *watch = NEW(Watch);
        *watch = (Watch){.run_id = xstrdup(run_id), .fd = control_fd, .shim = shim};
        list_append(&watcher->watches, &watch->link);
        hash_put_text(&watcher->by_run, run_id, watch);
        if (epoll_ctl(watcher->epoll, EPOLL_CTL_ADD, control_fd, &(struct epoll_event){.data.ptr = watch}) != 0) {
            problem = errno;
            watch_free(watcher, watch);
        }
    }
    pthread_mutex_unlock(&watcher->lock);
    return problem ? error_system(problem, "cannot watch the run %s", run_id) : NULL;
}

bool watcher_has(Watcher *watcher, const char *run_id)
{
    pthread_mutex_lock(&watcher->lock);
    bool has = hash_get_text(&watcher->by_run, run_id) != NULL;
    pthread_mutex_unlock(&watcher->lock);
    return has;
}
