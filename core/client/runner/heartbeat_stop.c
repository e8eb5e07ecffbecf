/* The client's half of stop_on_client_after. The servers wait as long before they replace what it stops. */
#include "client/runner/heartbeat_stop.h"

#include <inttypes.h>

#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/log.h"
#include "client/context/allocs.h"
#include "client/lifecycle/lifecycle.h"
#include "client/runner/alloc_runner.h"
#include "cmd/shim/procfs.h"

enum {
    /* A new agent gets this long to reach a server, since it may be only the agent that was away. */
    FIRST_CONTACT_MS = 2500,
    LARGEST_FILE_BYTES = 256,
};

struct HeartbeatStop {
    Client *client;
    Alarm *alarm;
    int64_t silent_since_ns; /* monotonic */

    /* That time is kept in a file while it matters, or each restart of the agent would begin the count again. */
    char *path, boot_id[SHIM_BOOT_ID_SIZE];
    bool may_have_file, is_saving;
    Work work;
    char *text; /* the worker's; NULL to remove the file */
};

/* 0 if it has no such limit, or is ending anyway. */
static int64_t limit_ns(const AllocRunner *runner)
{
    const DisconnectStrategy *rules = alloc_group(runner->stored.alloc)->disconnect;
    const AllocProgress *progress = runner->stored.progress;
    return !rules || progress->stop_ns || progress->status >= CLIENT_COMPLETE ? 0 : rules->stop_on_client_after_ns;
}

/* If the servers never missed the node, they must not take this end for finished work. */
static void fail_unfinished(AllocRunner *runner)
{
    VEC_EACH (task, &runner->tasks) {
        if (task->progress->stage == STAGE_DEAD || task_role(task_runner_task(task)) != ROLE_MAIN)
            continue;
        TaskEvent *event = task_add_event(task->progress, clock_unix_ns(), "Cut Off",
                                          "No server has answered within its stop_on_client_after");
        event->fails_task = task->progress->state->failed = true;
    }
}

static void review(void *context)
{
    HeartbeatStop *heartbeat_stop = context;
    int64_t silent_ns = clock_monotonic_ns() - heartbeat_stop->silent_since_ns, next_ns = INT64_MAX;
    HASH_EACH (slot, &heartbeat_stop->client->allocs) {
        AllocRunner *runner = slot->value;
        int64_t allowed_ns = limit_ns(runner);
        if (!allowed_ns)
            continue;
        if (silent_ns < allowed_ns) {
            next_ns = MIN(next_ns, allowed_ns);
            continue;
        }
        log_warn("client", "stopping allocation %s: no server has answered for %s, its stop_on_client_after",
                 ID_TEXT(runner->stored.progress->id), duration_format(allowed_ns).text);
        fail_unfinished(runner);
        alloc_runner_stop(runner);
    }
    if (next_ns != INT64_MAX)
        alarm_set(heartbeat_stop->alarm, (int64_t)timer_ms(saturating_add(next_ns, -silent_ns)));
}

static Error *run_save(Work *work)
{
    const HeartbeatStop *heartbeat_stop = CONTAINER_OF(work, HeartbeatStop, work);
    /* An earlier time that stayed behind would stop tasks too soon. */
    Error *error = heartbeat_stop->text ? file_replace(heartbeat_stop->path, heartbeat_stop->text,
                                                       strlen(heartbeat_stop->text), 0600, WRITE_ATOMIC)
                                        : NULL;
    if (error || !heartbeat_stop->text)
        error_free(path_remove(heartbeat_stop->path));
    return error;
}

static void on_saved(Work *work, Error *error)
{
    log_failure(LEVEL_DEBUG, "client", error);
    CONTAINER_OF(work, HeartbeatStop, work)->is_saving = false;
}

static void save(HeartbeatStop *heartbeat_stop)
{
    static const WorkKind kind = {"saving", WORK_QUICK, 0, run_save, on_saved, NULL};
    bool matters = false;
    HASH_EACH (slot, &heartbeat_stop->client->allocs)
        matters |= limit_ns(slot->value) > 0;
    if (heartbeat_stop->is_saving || !(matters || heartbeat_stop->may_have_file))
        return;
    free(heartbeat_stop->text);
    heartbeat_stop->text =
        matters ? xasprintf("%s %" PRId64, heartbeat_stop->boot_id, heartbeat_stop->silent_since_ns) : NULL;
    heartbeat_stop->may_have_file = matters;
    heartbeat_stop->is_saving = true;
    workers_submit(heartbeat_stop->client->workers, &heartbeat_stop->work, &kind, NULL);
}

static bool load(HeartbeatStop *heartbeat_stop)
{
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = file_read(heartbeat_stop->path, LARGEST_FILE_BYTES, &text);
    heartbeat_stop->may_have_file = !error;
    const char *time = text_after(buf_text(&text), heartbeat_stop->boot_id);
    if (!time || *time != ' ')
        return false;
    AUTO_ERROR Error *malformed = int_parse(time + 1, &heartbeat_stop->silent_since_ns);
    return !malformed;
}

HeartbeatStop *heartbeat_stop_new(Client *client)
{
    HeartbeatStop *heartbeat_stop = NEW(HeartbeatStop);
    *heartbeat_stop = (HeartbeatStop){client, .alarm = alarm_new(client->loop, review, heartbeat_stop)};
    heartbeat_stop->path = xasprintf("%s/last-contact", client->config->client.state_dir);
    procfs_boot_id(heartbeat_stop->boot_id);
    bool is_known = load(heartbeat_stop);
    if (!is_known)
        heartbeat_stop->silent_since_ns = clock_monotonic_ns();
    alarm_set(heartbeat_stop->alarm, is_known ? FIRST_CONTACT_MS : 0);
    return heartbeat_stop;
}

void heartbeat_stop_free(HeartbeatStop *heartbeat_stop)
{
    if (!heartbeat_stop)
        return;
    alarm_free(heartbeat_stop->alarm);
    if (heartbeat_stop->is_saving) /* Its thread is stuck on the disk. */
        return;
    free(heartbeat_stop->path);
    free(heartbeat_stop->text);
    free(heartbeat_stop);
}

void heartbeat_stop_heard(HeartbeatStop *heartbeat_stop, int64_t next_heartbeat_ms)
{
    heartbeat_stop->silent_since_ns = clock_monotonic_ns() + next_heartbeat_ms * MILLISECOND;
    alarm_set(heartbeat_stop->alarm, next_heartbeat_ms);
    save(heartbeat_stop);
}
