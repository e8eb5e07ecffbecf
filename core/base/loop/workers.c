/* Threads that make blocking calls for the loop. */
#include <errno.h>

#include "base/data/hash.h"
#include "base/data/text.h"
#include "base/loop/workers.h"
#include "base/os/clock.h"
#include "base/os/thread.h"

enum {
    IDLE_SECONDS = 5,
    STOP_WAIT_SECONDS = 3,
    DEADLINE_CHECK_MS = 250,
    MOST_YIELDED = 256,
};

static const size_t thread_limits[WORK_CLASS_COUNT] = {
    [WORK_QUICK] = 4, [WORK_START] = 16, [WORK_STOP] = 8, [WORK_SESSION] = 256, [WORK_COMPUTE] = 4};

/* The threads and the queue of one class. */
typedef struct {
    Workers *workers;
    List queue;
    size_t threads, busy, yielded,
        limit; /* those that have yielded are also busy, but do not count against the limit */
    pthread_cond_t wake;
} Pool;

struct Workers {
    Mailbox *mailbox;
    uv_timer_t timer;
    OverdueHandler *on_overdue;
    void *context;
    size_t outstanding, overdue; /* these three belong to the loop */
    bool closing;

    pthread_mutex_t lock;
    pthread_cond_t thread_ended;
    Pool pools[WORK_CLASS_COUNT];
    List running;
    Hash busy_keys;
    size_t threads;
    pthread_t last_ended; /* if `has_unjoined` */
    bool stopping, abandoned, has_unjoined;
};

typedef struct {
    MailboxMessage mail;
    Work *work;
    char *message;
} ProgressMessage;

static struct timespec seconds_from_now(int seconds)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    time.tv_sec += seconds;
    return time;
}

static void deliver_done(MailboxMessage *mail)
{
    Work *work = CONTAINER_OF(mail, Work, mail);
    Workers *workers = work->workers;
    if (--workers->outstanding == 0)
        uv_timer_stop(&workers->timer);
    Error *error = TAKE(work->error);
    if (work->overdue && error) {
        Error *late = error_new(ERROR_UNAVAILABLE, "%s made no progress for %s: %s", work->deadline.name,
                                duration_format(work->deadline.timeout_ns).text, error->message);
        error_free(error);
        error = late;
    }
    if (work->overdue && --workers->overdue == 0 && workers->on_overdue)
        workers->on_overdue(workers->context, NULL);
    call_free(&work->call);
    work->kind->done(work, error);
    if (workers->closing)
        workers_close(workers);
}

/* Messages arrive in order, so the work is still there. */
static void deliver_progress(MailboxMessage *mail)
{
    AUTO_FREE ProgressMessage *progress = CONTAINER_OF(mail, ProgressMessage, mail);
    progress->work->kind->progress(progress->work, progress->message);
    free(progress->message);
}

/* With the lock. */
static void renew_deadline(Work *work)
{
    work->due_ns = work->deadline.timeout_ns ? clock_monotonic_ns() + work->deadline.timeout_ns : INT64_MAX;
}

static Deadline own_deadline(const WorkKind *kind)
{
    return (Deadline){kind->name, kind->deadline_ns};
}

static void on_set_deadline(Call *call, const Deadline *deadline)
{
    Work *work = CONTAINER_OF(call, Work, call);
    pthread_mutex_lock(&work->workers->lock);
    if (!work->overdue) /* Its error is to name the deadline that it missed. */
        work->deadline = deadline ? *deadline : own_deadline(work->kind);
    renew_deadline(work);
    pthread_mutex_unlock(&work->workers->lock);
}

static void yield_place(Work *work);

static void on_progress(Call *call, const char *message)
{
    Work *work = CONTAINER_OF(call, Work, call);
    pthread_mutex_lock(&work->workers->lock);
    renew_deadline(work);
    yield_place(work);
    if (message && work->kind->progress && !work->workers->abandoned) {
        ProgressMessage *progress = NEW(ProgressMessage);
        *progress = (ProgressMessage){{.deliver = deliver_progress}, work, xstrdup(message)};
        mailbox_post(work->workers->mailbox, &progress->mail);
    }
    pthread_mutex_unlock(&work->workers->lock);
}

/* The functions from here to workers_new need the lock. */

static void finish(Work *work, Error *error)
{
    link_remove(&work->link);
    work->error = error;
    if (!work->workers->abandoned)
        mailbox_post(work->workers->mailbox, &work->mail);
}

static Work *take_work(Pool *pool)
{
    Workers *workers = pool->workers;
    if (pool->busy - pool->yielded >= pool->limit)
        return NULL;
    for (Link *link = pool->queue.first; link; link = link->next) {
        Work *work = CONTAINER_OF(link, Work, link);
        if (work->key && hash_get_text(&workers->busy_keys, work->key))
            continue;
        if (work->key)
            hash_put_text(&workers->busy_keys, work->key, work);
        renew_deadline(work);
        list_append(&workers->running, link);
        return work;
    }
    return NULL;
}

static void perform(Pool *pool, Work *work)
{
    Workers *workers = pool->workers;
    pool->busy++;
    pthread_mutex_unlock(&workers->lock);
    Error *error = work->kind->run(work);
    pthread_mutex_lock(&workers->lock);
    pool->busy--;
    pool->yielded -= work->yielded;
    if (work->key && !workers->abandoned) {
        hash_remove_text(&workers->busy_keys, work->key);
        for (Pool *other = workers->pools; other < workers->pools + WORK_CLASS_COUNT; other++)
            if (other->queue.count > 0)
                pthread_cond_signal(&other->wake);
    }
    finish(work, error);
}

/* Releases the lock, and waits until the thread that ended last is gone. Each thread that ends joins the one before
 * it, and workers_stop the last, so no library's destructors for a thread run while the process exits. */
static void unlock_and_join(Workers *workers, bool is_ending)
{
    pthread_t previous = workers->last_ended;
    bool has_previous = workers->has_unjoined;
    workers->last_ended = pthread_self();
    workers->has_unjoined = is_ending;
    pthread_mutex_unlock(&workers->lock);
    if (has_previous)
        pthread_join(previous, NULL);
}

static void *serve(void *argument)
{
    Pool *pool = argument;
    Workers *workers = pool->workers;
    pthread_mutex_lock(&workers->lock);
    while (!workers->stopping) {
        Work *work = take_work(pool);
        if (work) {
            perform(pool, work);
            continue;
        }
        struct timespec until = seconds_from_now(IDLE_SECONDS);
        if (pthread_cond_clockwait(&pool->wake, &workers->lock, CLOCK_MONOTONIC, &until) == ETIMEDOUT &&
            pool->queue.count == 0)
            break;
    }
    pool->threads--;
    workers->threads--;
    pthread_cond_signal(&workers->thread_ended);
    unlock_and_join(workers, true);
    return NULL;
}

/* Wakes a thread for the queue, or starts one if the pool has room. Returns an errno. */
static int find_thread(Pool *pool)
{
    pthread_cond_signal(&pool->wake);
    if (pool->busy + pool->queue.count <= pool->threads || pool->threads >= pool->limit + pool->yielded)
        return 0;
    pthread_t thread;
    bool is_deep = pool == &pool->workers->pools[WORK_COMPUTE];
    int problem = (is_deep ? thread_start_deep : thread_start)(&thread, serve, pool);
    if (problem == 0) {
        pool->threads++;
        pool->workers->threads++;
    }
    return problem;
}

static void yield_place(Work *work)
{
    Pool *pool = &work->workers->pools[work->kind->work_class];
    if (work->yielded || pool->yielded == MOST_YIELDED || work->workers->stopping)
        return;
    work->yielded = true;
    pool->yielded++;
    find_thread(pool); /* Without another thread, the queue waits as it did before. */
}

static void enqueue(Pool *pool, Work *work)
{
    list_append(&pool->queue, &work->link);
    int problem = find_thread(pool);
    if (problem && pool->threads == 0)
        finish(work, error_new(ERROR_UNAVAILABLE, "cannot start a thread: %s", strerror(problem)));
}

static void cancel(Work *work)
{
    call_cancel(&work->call);
    if (work->link.list && work->link.list != &work->workers->running)
        finish(work, error_new(ERROR_CANCELED, "%s was cancelled", work->kind->name));
}

Workers *workers_new(uv_loop_t *loop, OverdueHandler *on_overdue, void *context)
{
    Workers *workers = NEW(Workers);
    *workers = (Workers){.mailbox = mailbox_open(loop), .on_overdue = on_overdue, .context = context};
    uv_timer_init(loop, &workers->timer);
    workers->timer.data = workers;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->thread_ended, NULL);
    for (Pool *pool = workers->pools; pool < workers->pools + WORK_CLASS_COUNT; pool++) {
        pool->workers = workers;
        pool->limit = thread_limits[pool - workers->pools];
        pthread_cond_init(&pool->wake, NULL);
    }
    return workers;
}

static void check_deadlines(uv_timer_t *timer)
{
    Workers *workers = timer->data;
    const Deadline *first = NULL;
    int64_t now_ns = clock_monotonic_ns();
    pthread_mutex_lock(&workers->lock);
    for (Link *link = workers->running.first; link; link = link->next) {
        Work *work = CONTAINER_OF(link, Work, link);
        if (work->overdue || now_ns < work->due_ns)
            continue;
        work->overdue = true;
        cancel(work);
        if (workers->overdue++ == 0)
            first = &work->deadline;
    }
    pthread_mutex_unlock(&workers->lock);
    if (first && workers->on_overdue)
        workers->on_overdue(workers->context, first);
}

void workers_submit(Workers *workers, Work *work, const WorkKind *kind, const char *key)
{
    assert(!workers->stopping);
    *work = (Work){.kind = kind, .key = key, .workers = workers, .mail.deliver = deliver_done};
    work->deadline = own_deadline(kind);
    call_init(&work->call);
    work->call.set_deadline = on_set_deadline;
    work->call.progress = on_progress;
    if (workers->outstanding++ == 0)
        uv_timer_start(&workers->timer, check_deadlines, DEADLINE_CHECK_MS, DEADLINE_CHECK_MS);
    pthread_mutex_lock(&workers->lock);
    enqueue(&workers->pools[kind->work_class], work);
    pthread_mutex_unlock(&workers->lock);
}

void work_cancel(Work *work)
{
    pthread_mutex_lock(&work->workers->lock);
    cancel(work);
    pthread_mutex_unlock(&work->workers->lock);
}

bool workers_are_idle(const Workers *workers)
{
    return workers->outstanding == 0;
}

static void on_closed(uv_handle_t *timer)
{
    Workers *workers = timer->data;
    if (workers->abandoned) /* A thread still holds it. */
        return;
    hash_free(&workers->busy_keys);
    free(workers);
}

bool workers_stop(Workers *workers)
{
    if (!workers)
        return true;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    for (Pool *pool = workers->pools; pool < workers->pools + WORK_CLASS_COUNT; pool++) {
        while (pool->queue.first)
            cancel(CONTAINER_OF(pool->queue.first, Work, link));
        pthread_cond_broadcast(&pool->wake);
    }
    for (Link *link = workers->running.first; link; link = link->next)
        cancel(CONTAINER_OF(link, Work, link));
    struct timespec until = seconds_from_now(STOP_WAIT_SECONDS);
    while (workers->threads > 0 &&
           pthread_cond_clockwait(&workers->thread_ended, &workers->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    workers->abandoned = workers->threads > 0;
    unlock_and_join(workers, false);

    mailbox_close(workers->mailbox);
    uv_close((uv_handle_t *)&workers->timer, on_closed);
    return !workers->abandoned;
}

void workers_close(Workers *workers)
{
    if (!workers || workers->stopping)
        return;
    workers->closing = true;
    if (workers->outstanding == 0)
        workers_stop(workers);
}
