/* The client's half of stop_on_client_after. The servers wait as long before they replace what it stops. */
#include "client/cutoff.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "client/allocs.h"
#include "client/lifecycle.h"
#include "shim/procfs.h"

enum {
    /* A new agent gets this long to reach a server, since it may be only the agent that was away. */
    FIRST_CONTACT_MS = 2500,
    LARGEST_FILE_BYTES = 256,
};

struct Cutoff {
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
        if (task->progress->step == STEP_DEAD || task_role(task_runner_task(task)) != ROLE_MAIN)
            continue;
        TaskEvent *event = task_add_event(task->progress, clock_unix_ns(), "Cut Off",
                                          "No server has answered within its stop_on_client_after");
        event->fails_task = task->progress->state->failed = true;
    }
}

static void review(void *context)
{
    Cutoff *cutoff = context;
    int64_t silent_ns = clock_monotonic_ns() - cutoff->silent_since_ns, next_ns = INT64_MAX;
    HASH_EACH (slot, &cutoff->client->allocs) {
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
        alarm_set(cutoff->alarm, (int64_t)timer_ms(saturating_add(next_ns, -silent_ns)));
}

static Error *run_save(Work *work)
{
    const Cutoff *cutoff = CONTAINER_OF(work, Cutoff, work);
    /* An earlier time that stayed behind would stop tasks too soon. */
    Error *error =
        cutoff->text ? file_replace(cutoff->path, cutoff->text, strlen(cutoff->text), 0600, WRITE_ATOMIC) : NULL;
    if (error || !cutoff->text)
        error_free(path_remove(cutoff->path));
    return error;
}

static void on_saved(Work *work, Error *error)
{
    log_failure(LEVEL_DEBUG, "client", error);
    CONTAINER_OF(work, Cutoff, work)->is_saving = false;
}

static void save(Cutoff *cutoff)
{
    static const WorkKind kind = {"saving", WORK_QUICK, 0, run_save, on_saved, NULL};
    bool matters = false;
    HASH_EACH (slot, &cutoff->client->allocs)
        matters |= limit_ns(slot->value) > 0;
    if (cutoff->is_saving || !(matters || cutoff->may_have_file))
        return;
    free(cutoff->text);
    cutoff->text = matters ? xasprintf("%s %" PRId64, cutoff->boot_id, cutoff->silent_since_ns) : NULL;
    cutoff->may_have_file = matters;
    cutoff->is_saving = true;
    workers_submit(cutoff->client->workers, &cutoff->work, &kind, NULL);
}

static bool load(Cutoff *cutoff)
{
    AUTO_BUF Buf text = {0};
    AUTO_ERROR Error *error = file_read(cutoff->path, LARGEST_FILE_BYTES, &text);
    cutoff->may_have_file = !error;
    const char *time = text_after(buf_text(&text), cutoff->boot_id);
    if (!time || *time != ' ')
        return false;
    AUTO_ERROR Error *malformed = int_parse(time + 1, &cutoff->silent_since_ns);
    return !malformed;
}

Cutoff *cutoff_new(Client *client)
{
    Cutoff *cutoff = NEW(Cutoff);
    *cutoff = (Cutoff){client, .alarm = alarm_new(client->loop, review, cutoff)};
    cutoff->path = xasprintf("%s/last-contact", client->config->client.state_dir);
    procfs_boot_id(cutoff->boot_id);
    bool is_known = load(cutoff);
    if (!is_known)
        cutoff->silent_since_ns = clock_monotonic_ns();
    alarm_set(cutoff->alarm, is_known ? FIRST_CONTACT_MS : 0);
    return cutoff;
}

void cutoff_free(Cutoff *cutoff)
{
    if (!cutoff)
        return;
    alarm_free(cutoff->alarm);
    if (cutoff->is_saving) /* Its thread is stuck on the disk. */
        return;
    free(cutoff->path);
    free(cutoff->text);
    free(cutoff);
}

void cutoff_heard(Cutoff *cutoff, int64_t next_heartbeat_ms)
{
    cutoff->silent_since_ns = clock_monotonic_ns() + next_heartbeat_ms * MILLISECOND;
    alarm_set(cutoff->alarm, next_heartbeat_ms);
    save(cutoff);
}
