/* Keeps the sockets of the shims that started last, and gives new runs to those that are idle. */
#include "plugin/process/shim_pool.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/data/hash.h"
#include "base/data/list.h"
#include "base/data/memory.h"
#include "base/data/units.h"
#include "base/os/clock.h"
#include "base/os/descriptors.h"
#include "base/os/file.h"

enum {
    MOST_KEPT = 512,
    /* Longer than the servers take to fill the room that a task has left. */
    IDLE_MS = 250,
};

typedef struct {
    Link link;
    pid_t pid;
    int socket; /* -1 unless it is in `kept` or `idle` */
    int64_t expires_ns;
} Shim;

struct ShimPool {
    pthread_mutex_t lock;
    Hash by_pid;
    List kept, idle, others; /* each with the oldest first */
};

ShimPool *shim_pool_new(void)
{
    ShimPool *pool = NEW(ShimPool);
    pthread_mutex_init(&pool->lock, NULL);
    return pool;
}

/* Closing is not enough while a child that is being spawned holds a copy. */
static void hang_up(int *socket)
{
    if (*socket >= 0)
        shutdown(*socket, SHUT_RDWR);
    close_pointee(socket);
    *socket = -1;
}

/* With the lock. Returns the shim's socket, which is now the caller's. */
static int take_socket(ShimPool *pool, Shim *shim)
{
    int socket = shim->socket;
    shim->socket = -1;
    list_append(&pool->others, &shim->link);
    return socket;
}

/* For a shim that has no run. */
static void reap(ShimPool *pool, pid_t pid, int socket)
{
    hang_up(&socket);
    waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    /* Its pid is not given to another shim while the pool still has it. */
    pthread_mutex_lock(&pool->lock);
    waitpid(pid, NULL, WNOHANG);
    AUTO_FREE Shim *shim = hash_remove(&pool->by_pid, &pid, sizeof pid);
    if (shim)
        link_remove(&shim->link);
    pthread_mutex_unlock(&pool->lock);
}

static bool take_newest_idle(ShimPool *pool, pid_t *pid, int *socket)
{
    pthread_mutex_lock(&pool->lock);
    Shim *shim = pool->idle.last ? CONTAINER_OF(pool->idle.last, Shim, link) : NULL;
    if (shim) {
        *pid = shim->pid;
        *socket = take_socket(pool, shim);
    }
    pthread_mutex_unlock(&pool->lock);
    return shim != NULL;
}

void shim_pool_free(ShimPool *pool)
{
    pid_t pid;
    for (int socket; take_newest_idle(pool, &pid, &socket);)
        reap(pool, pid, socket);
    const List *lists[] = {&pool->kept, &pool->others};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (Link *link = lists[i]->first, *next; link; link = next) {
            next = link->next;
            AUTO_FREE Shim *shim = CONTAINER_OF(link, Shim, link);
            hang_up(&shim->socket);
        }
    }
    hash_free(&pool->by_pid);
    free(pool);
}

Error *shim_pool_launch(ShimPool *pool, const Launch *launch, pid_t *pid, int *ready_fd)
{
    int socket;
    if (take_newest_idle(pool, pid, &socket)) {
        AUTO_ERROR Error *error = launch_in_idle_shim(launch, socket);
        if (!error) {
            *ready_fd = socket;
            return NULL;
        }
        reap(pool, *pid, socket); /* If the fault is the launch's own, a new shim meets it too. */
    }
    TRY(launch_shim(launch, pid, ready_fd));
    Shim *shim = NEW(Shim);
    *shim = (Shim){.pid = *pid, .socket = -1};
    pthread_mutex_lock(&pool->lock);
    hash_put(&pool->by_pid, &shim->pid, sizeof shim->pid, shim);
    list_append(&pool->others, &shim->link);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

void shim_pool_keep(ShimPool *pool, pid_t pid, int ready_fd)
{
    int unwanted = ready_fd;
    if (descriptor_is_within(ready_fd, SHARE_OF_IDLE_SHIMS)) {
        pthread_mutex_lock(&pool->lock);
        Shim *shim = hash_get(&pool->by_pid, &pid, sizeof pid);
        shim->socket = ready_fd;
        list_append(&pool->kept, &shim->link);
        unwanted = pool->kept.count > MOST_KEPT ? take_socket(pool, CONTAINER_OF(pool->kept.first, Shim, link)) : -1;
        pthread_mutex_unlock(&pool->lock);
    }
    hang_up(&unwanted);
}

void shim_pool_release(ShimPool *pool, pid_t pid)
{
    pthread_mutex_lock(&pool->lock);
    Shim *shim = hash_get(&pool->by_pid, &pid, sizeof pid);
    bool is_idle = shim && shim->socket >= 0 && recv(shim->socket, &(char){0}, 1, MSG_DONTWAIT) == 1;
    if (is_idle) {
        shim->expires_ns = clock_monotonic_ns() + IDLE_MS * MILLISECOND;
        list_append(&pool->idle, &shim->link);
    }
    int socket = shim && !is_idle ? take_socket(pool, shim) : -1;
    pthread_mutex_unlock(&pool->lock);
    if (!is_idle)
        reap(pool, pid, socket);
}

int shim_pool_expire(ShimPool *pool)
{
    pthread_mutex_lock(&pool->lock);
    Shim *oldest = pool->idle.first ? CONTAINER_OF(pool->idle.first, Shim, link) : NULL;
    int left_ms = oldest ? (int)MAX((oldest->expires_ns - clock_monotonic_ns()) / MILLISECOND, 0) : -1;
    pid_t pid = left_ms == 0 ? oldest->pid : 0;
    int socket = pid ? take_socket(pool, oldest) : -1;
    pthread_mutex_unlock(&pool->lock);
    if (pid)
        reap(pool, pid, socket);
    return left_ms;
}

bool shim_pool_has(ShimPool *pool, pid_t pid)
{
    pthread_mutex_lock(&pool->lock);
    bool has = hash_get(&pool->by_pid, &pid, sizeof pid) != NULL;
    pthread_mutex_unlock(&pool->lock);
    return has;
}
