/* Keeps the sockets of the shims that started last, gives new runs to those that are idle, and reaps them all. */
#include "plugin/process/shim_pool.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/data/hash.h"
#include "base/data/list.h"
#include "base/data/text.h"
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
    char *run_id; /* NULL unless it has a run that is yet to be released */
    int socket;   /* -1 unless it is in a pool */
    int64_t expires_ns;
} Shim;

struct ShimPool {
    List kept, idle; /* each with the oldest first */
};

/* These are of the process, since after a reload two instances of a driver may watch one run. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Hash by_pid;

ShimPool *shim_pool_new(void)
{
    return NEW(ShimPool);
}

/* Closing is not enough while a child that is being spawned holds a copy. */
static void hang_up(int socket)
{
    if (socket < 0)
        return;
    shutdown(socket, SHUT_RDWR);
    close(socket);
}

/* With the lock. Takes the shim out of its pool, and returns its socket, which is now the caller's. */
static int take_socket(Shim *shim)
{
    int socket = shim->socket;
    shim->socket = -1;
    link_remove(&shim->link);
    return socket;
}

/* For a shim that has no run, and is in no pool. It is killed, since one that was stopped would never exit. */
static void reap(pid_t pid, int socket)
{
    kill(pid, SIGKILL);
    hang_up(socket);
    pthread_mutex_lock(&lock);
    free(hash_remove(&by_pid, &pid, sizeof pid)); /* first, for then its pid can be given to another */
    pthread_mutex_unlock(&lock);
    waitpid(pid, NULL, 0);
}

static bool take_newest_idle(ShimPool *pool, pid_t *pid, int *socket)
{
    pthread_mutex_lock(&lock);
    Shim *shim = pool->idle.last ? CONTAINER_OF(pool->idle.last, Shim, link) : NULL;
    if (shim) {
        *pid = shim->pid;
        *socket = take_socket(shim);
    }
    pthread_mutex_unlock(&lock);
    return shim != NULL;
}

void shim_pool_free(ShimPool *pool)
{
    pid_t pid;
    for (int socket; take_newest_idle(pool, &pid, &socket);)
        reap(pid, socket);
    pthread_mutex_lock(&lock);
    while (pool->kept.first)
        hang_up(take_socket(CONTAINER_OF(pool->kept.first, Shim, link)));
    pthread_mutex_unlock(&lock);
    free(pool);
}

Error *shim_pool_launch(ShimPool *pool, const Launch *launch, pid_t *pid, int *ready_fd)
{
    int socket;
    if (take_newest_idle(pool, pid, &socket)) {
        kill(*pid, SIGCONT); /* It may have been stopped for the sake of its last run. */
        AUTO_ERROR Error *error = launch_in_idle_shim(launch, socket);
        if (!error) {
            *ready_fd = socket;
            return NULL;
        }
        reap(*pid, socket); /* If the fault is the launch's own, a new shim meets it too. */
    }
    return launch_shim(launch, pid, ready_fd);
}

void shim_pool_assign(ShimPool *pool, pid_t pid, const char *run_id, int ready_fd)
{
    bool keeps = ready_fd >= 0 && descriptor_is_within(ready_fd, SHARE_OF_IDLE_SHIMS);
    int unwanted = keeps ? -1 : ready_fd;
    pthread_mutex_lock(&lock);
    Shim *shim = hash_get(&by_pid, &pid, sizeof pid);
    if (!shim) {
        shim = NEW(Shim);
        *shim = (Shim){.pid = pid, .socket = -1};
        hash_put(&by_pid, &pid, sizeof pid, shim);
    }
    text_set(&shim->run_id, run_id);
    if (keeps) {
        shim->socket = ready_fd;
        list_append(&pool->kept, &shim->link);
    }
    if (pool->kept.count > MOST_KEPT)
        unwanted = take_socket(CONTAINER_OF(pool->kept.first, Shim, link));
    pthread_mutex_unlock(&lock);
    hang_up(unwanted);
}

bool shim_pool_release(ShimPool *pool, pid_t pid, const char *run_id)
{
    pthread_mutex_lock(&lock);
    Shim *shim = hash_get(&by_pid, &pid, sizeof pid);
    if (!shim || !text_equal(shim->run_id, run_id)) {
        pthread_mutex_unlock(&lock);
        return false;
    }
    free(TAKE(shim->run_id));
    bool is_idle = pool && shim->link.list == &pool->kept && recv(shim->socket, &(char){0}, 1, MSG_DONTWAIT) == 1;
    if (is_idle) {
        shim->expires_ns = clock_monotonic_ns() + IDLE_MS * MILLISECOND;
        list_append(&pool->idle, &shim->link);
    }
    int socket = is_idle ? -1 : take_socket(shim);
    pthread_mutex_unlock(&lock);
    if (!is_idle)
        reap(pid, socket);
    return is_idle;
}

int shim_pool_expire(ShimPool *pool)
{
    pthread_mutex_lock(&lock);
    Shim *oldest = pool->idle.first ? CONTAINER_OF(pool->idle.first, Shim, link) : NULL;
    int left_ms = oldest ? (int)MAX((oldest->expires_ns - clock_monotonic_ns()) / MILLISECOND, 0) : -1;
    pid_t pid = left_ms == 0 ? oldest->pid : 0;
    int socket = pid ? take_socket(oldest) : -1;
    pthread_mutex_unlock(&lock);
    if (pid)
        reap(pid, socket);
    return left_ms;
}
