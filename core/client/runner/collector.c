/* Removes the folders of allocations that have ended. */
#include "client/runner/collector.h"

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "client/context/allocs.h"
#include "client/context/wall_clock.h"
#include "client/files/folders.h"
#include "client/node/host_stats.h"

enum {
    /* Removing a folder costs as much as starting a task, so it waits for a pause in a burst of short ones. */
    AFTER_END_MS = 1000,
    LONGEST_BURST_MS = 10000,
    /* However crowded the node, a user gets this long, or gc_interval if that is less, to read why a task ended. */
    GRACE_SECONDS = 60,
    MIGRATION_WAIT_HOURS = 24,
};

struct Collector {
    Client *client;
    Alarm *alarm;
    int64_t first_end_ms; /* since it last ran, on the loop's clock; or 0 */
    bool is_working, short_of_disk;
    Work work;
    DiskUsage disk;

    /* Folders of which the store knows nothing, as after it was wiped, keep their logs and lose their secrets. */
    enum {
        STRAYS_UNSEEN,
        STRAYS_SOUGHT,
        STRAYS_DONE
    } stray_search;
    Strings strays;
};

static int compare_age(const void *a, const void *b)
{
    return COMPARE((*(AllocRunner *const *)a)->settled_ns, (*(AllocRunner *const *)b)->settled_ns);
}

static int64_t grace_ns(const AllocRunner *runner)
{
    return MIN(runner->client->config->client.gc_interval_ns, GRACE_SECONDS * SECOND);
}

/* Whether a replacement on another node has yet to fetch its disk. One whose transfer breaks at the end asks again. */
static bool is_awaited_elsewhere(const AllocRunner *runner)
{
    const Alloc *alloc = runner->stored.alloc;
    const AllocHistory *history = alloc_history(alloc);
    bool is_replaced = id_is_set(history->next) || history->migrated || alloc->desired == DESIRED_EVICT;
    if (!alloc_group(alloc)->disk->migrate || !is_replaced || allocs_find(runner->client, history->next))
        return false;
    if (runner->disk_sent_ns)
        return clock_monotonic_ns() - runner->disk_sent_ns < grace_ns(runner);
    int64_t now_ns = client_now_ns(runner->client);
    return now_ns - runner->settled_ns < MIGRATION_WAIT_HOURS * HOUR;
}

/* The allocations whose folders may go, oldest first. `folders` gets how many allocations have one. */
static AllocRunners find_candidates(Client *client, int64_t *folders)
{
    AUTO_VEC AllocRunners all = allocs_list(client);
    AUTO_HASH Hash awaited = {0};
    VEC_EACH (runner, &all) {
        AllocRunner *predecessor =
            runner->prepared || runner->settled ? NULL : allocs_disk_predecessor(client, runner->stored.alloc);
        if (predecessor)
            hash_put_text(&awaited, predecessor->dir, predecessor);
    }
    AllocRunners candidates = {0};
    *folders = 0;
    VEC_EACH (runner, &all) {
        if (runner->stored.progress->folder_removed)
            alloc_runner_wake(runner, false); /* to be forgotten, if it can be by now */
        if (runner->stored.progress->folder_removed || runner->evicted)
            continue;
        ++*folders;
        if (runner->settled && !hash_get_text(&awaited, runner->dir) && !is_awaited_elsewhere(runner))
            vec_push(&candidates, runner);
    }
    vec_sort(&candidates, compare_age);
    return candidates;
}

static void evict(AllocRunner *runner, const char *reason)
{
    log_debug("client", "removing the folder of allocation %s: %s", ID_TEXT(runner->stored.alloc->id), reason);
    runner->evicted = true;
    alloc_runner_wake(runner, false);
}

/* An allocation that never became healthy is stopped rather than failed, and its logs are wanted just as much. */
static bool is_recent_failure(const AllocRunner *runner, int64_t now_ns)
{
    const AllocProgress *progress = runner->stored.progress;
    return (progress->status == CLIENT_FAILED || progress->health == HEALTH_BAD) &&
           now_ns - runner->settled_ns < runner->client->config->client.gc_failed_threshold_ns;
}

typedef struct {
    AllocRunner *runner;
    int64_t newer; /* failures of the same job */
} Failure;

static int compare_failures(const void *a, const void *b)
{
    const Failure *left = a, *right = b;
    return COMPARE(right->newer, left->newer) ?: compare_age(&left->runner, &right->runner);
}

/* Takes them oldest first, and puts them in the order in which they may go: those of the jobs that have the most come
 * first, so that a job which fails over and over does not push out another's only failure. */
static void order_failures(AllocRunners *runners)
{
    AUTO_VEC VEC(Failure) failures = {0};
    AUTO_HASH Hash latest = {0}; /* Failures, by job */
    vec_reserve(&failures, runners->count);
    for (size_t at = runners->count; at-- > 0;) {
        const Job *job = runners->items[at]->stored.alloc->job;
        AUTO_FREE char *key = xasprintf("%s/%s", job->namespace_name, text_or(job->parent_id, job->id));
        const Failure *next = hash_get_text(&latest, key);
        vec_push(&failures, (Failure){runners->items[at], next ? next->newer + 1 : 0});
        hash_put_text(&latest, key, &vec_last(&failures));
    }
    vec_sort(&failures, compare_failures);
    VEC_EACH (failure, &failures)
        runners->items[failure_at] = failure.runner;
}

static bool has_had_grace(const AllocRunner *runner, int64_t now_ns)
{
    return now_ns - runner->settled_ns >= grace_ns(runner);
}

/* One at a time: this one may be enough. */
static bool evict_for_room(const AllocRunners *runners, int64_t now_ns)
{
    VEC_EACH (runner, runners) {
        if (!runner->evicted && has_had_grace(runner, now_ns)) {
            evict(runner, "the disk is fuller than gc_disk_usage_threshold or gc_inode_usage_threshold");
            return true;
        }
    }
    return false;
}

static void collect(Collector *collector, bool is_disk_full)
{
    const ClientConfig *config = &collector->client->config->client;
    int64_t folders, now_ns = client_now_ns(collector->client);
    AUTO_VEC AllocRunners candidates = find_candidates(collector->client, &folders), failures = {0}, others = {0};
    VEC_EACH (runner, &candidates)
        vec_push(is_recent_failure(runner, now_ns) ? &failures : &others, runner);

    order_failures(&failures);
    for (size_t at = 0; (int64_t)(failures.count - at) > config->gc_max_failed_allocs; at++)
        evict(failures.items[at], "there are more than gc_max_failed_allocs");

    int64_t ended = (int64_t)others.count;
    folders -= (int64_t)failures.count;
    VEC_EACH (runner, &others) {
        if (ended-- <= config->gc_max_allocs && (folders <= config->gc_max_allocs || !has_had_grace(runner, now_ns)))
            break;
        evict(runner, "there are more than gc_max_allocs");
        folders--;
    }

    collector->short_of_disk = is_disk_full && (evict_for_room(&others, now_ns) || evict_for_room(&failures, now_ns));
}

static Error *run_wipe(Work *work)
{
    const Collector *collector = CONTAINER_OF(work, Collector, work);
    VEC_EACH (name, &collector->strays) {
        AUTO_FREE char *dir = xasprintf("%s/%s", collector->client->config->client.alloc_dir, name);
        log_failure(LEVEL_WARN, "client", folders_wipe_secrets(dir));
    }
    return NULL;
}

static void on_wiped(Work *work, Error *result)
{
    Collector *collector = CONTAINER_OF(work, Collector, work);
    error_free(result);
    strings_free(&collector->strays);
    collector->is_working = false;
}

static void wipe_strays(Collector *collector)
{
    static const WorkKind wipe = {"wiping secrets", WORK_STOP, 0, run_wipe, on_wiped, NULL};
    AUTO_STRINGS Strings names = collector->strays;
    collector->strays = (Strings){0};
    collector->stray_search = STRAYS_DONE;
    Id id;
    VEC_EACH (name, &names)
        if (id_parse(name, &id) && !allocs_find(collector->client, id))
            strings_add(&collector->strays, name);
    collector->is_working = collector->strays.count > 0;
    if (collector->is_working)
        workers_submit(collector->client->workers, &collector->work, &wipe, NULL);
}

static Error *run_measure(Work *work)
{
    Collector *collector = CONTAINER_OF(work, Collector, work);
    const char *alloc_dir = collector->client->config->client.alloc_dir;
    if (collector->stray_search == STRAYS_SOUGHT)
        TRY(folder_list(alloc_dir, &collector->strays));
    return disk_usage_read(alloc_dir, &collector->disk);
}

static void on_measured(Work *work, Error *result)
{
    AUTO_ERROR Error *error = result;
    Collector *collector = CONTAINER_OF(work, Collector, work);
    const ClientConfig *config = &collector->client->config->client;
    collector->is_working = false;
    if (collector->client->halted)
        return;
    bool is_known = !log_failure(LEVEL_WARN, "client", TAKE(error));
    collect(collector, is_known && (collector->disk.used_percent > config->gc_disk_usage_percent ||
                                    collector->disk.inodes_used_percent > config->gc_inode_usage_percent));
    if (collector->stray_search == STRAYS_SOUGHT)
        wipe_strays(collector);
}

static void on_alarm(void *context)
{
    static const WorkKind measure = {"measuring the disk", WORK_QUICK, 0, run_measure, on_measured, NULL};
    Collector *collector = context;
    Client *client = collector->client;
    collector->first_end_ms = 0;
    alarm_set(collector->alarm, MAX(client->config->client.gc_interval_ns / MILLISECOND, 1));
    if (collector->is_working)
        return;
    /* Until a server has answered, one of them may yet be wanted here. */
    if (collector->stray_search == STRAYS_UNSEEN && client->pulls_answered > 0)
        collector->stray_search = STRAYS_SOUGHT;
    else if (client->allocs.count == 0)
        return;
    collector->is_working = true;
    workers_submit(client->workers, &collector->work, &measure, NULL);
}

void collector_on_settled(Collector *collector)
{
    const Client *client = collector->client;
    int64_t now_ms = (int64_t)uv_now(client->loop);
    collector->first_end_ms = collector->first_end_ms ?: now_ms;
    int64_t longest_ms = MIN(client->config->client.gc_interval_ns / MILLISECOND, LONGEST_BURST_MS);
    alarm_set(collector->alarm, MAX(MIN(collector->first_end_ms + longest_ms - now_ms, AFTER_END_MS), 0));
}

void collector_on_removed(Collector *collector)
{
    if (collector->short_of_disk)
        on_alarm(collector);
}

void collector_sweep(Collector *collector)
{
    int64_t folders;
    AUTO_VEC AllocRunners candidates = find_candidates(collector->client, &folders);
    VEC_EACH (runner, &candidates)
        evict(runner, "an operator asked for it");
}

Collector *collector_new(Client *client)
{
    Collector *collector = NEW(Collector);
    collector->client = client;
    collector->alarm = alarm_new(client->loop, on_alarm, collector);
    alarm_set(collector->alarm, AFTER_END_MS);
    return collector;
}

void collector_free(Collector *collector)
{
    if (!collector)
        return;
    alarm_free(collector->alarm);
    strings_free(&collector->strays);
    free(collector);
}
