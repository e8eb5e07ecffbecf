/* Tells a running task that its files have changed. One signal or script is in flight at a time. */
#include "client/templates/template_changes.h"

#include "base/os/clock.h"
#include "base/os/signals.h"
#include "client/checks/check_probe.h"
#include "plugin/interfaces/driver.h"

struct TemplateChanges {
    TaskRunner *runner;
    const Task *task;
    Alarm *splay;
    bool splaying, due;

    /* The signal or script in flight. */
    const Template *cause;
    Ints telling; /* by template: the content that it tells of, or 0 */
    CheckProbe *script;
    Work work;
    bool signalling;
    const Plugin *driver;
    IdText run_id;
    int signal;
};

static TemplateProgress *progress_at(const TemplateChanges *changes, size_t position)
{
    return changes->runner->progress->templates.items[position];
}

static bool needs_notice(const TemplateChanges *changes, size_t position)
{
    const TemplateProgress *progress = progress_at(changes, position);
    return progress->written && progress->written != progress->told &&
           !text_equal(changes->task->templates.items[position]->change_mode, "noop");
}

static void conclude(TemplateChanges *changes)
{
    VEC_EACH (told, &changes->telling)
        if (told)
            progress_at(changes, told_at)->told = told;
    alloc_runner_wake(changes->runner->owner, true);
}

static Error *run_signal(Work *work)
{
    TemplateChanges *changes = CONTAINER_OF(work, TemplateChanges, work);
    return driver_signal(changes->driver, &work->call, changes->run_id.text, changes->signal);
}

static void on_signalled(Work *work, Error *result)
{
    TemplateChanges *changes = CONTAINER_OF(work, TemplateChanges, work);
    AUTO_ERROR Error *error = result;
    TaskRunner *runner = changes->runner;
    changes->signalling = false;
    if (runner->owner->client->halted)
        return;
    if (!text_equal(changes->run_id.text, ID_TEXT(runner->progress->run_id)))
        changes->telling.count = 0;
    else if (error)
        task_add_event(runner->progress, clock_unix_ns(), "Template", "The signal for \"%s\" could not be sent: %s",
                       changes->cause->destination, error->message);
    conclude(changes);
}

static void send_signal(TemplateChanges *changes)
{
    static const WorkKind kind = {"signal", WORK_QUICK, 0, run_signal, on_signalled, NULL};
    TaskRunner *runner = changes->runner;
    changes->driver = runner->driver->plugin;
    changes->run_id = id_format(runner->progress->run_id);
    changes->signalling = true;
    Error *error = signal_parse(changes->cause->change_signal, &changes->signal);
    if (error) {
        on_signalled(&changes->work, error);
        return;
    }
    task_add_event(runner->progress, clock_unix_ns(), "Signaling", "The template \"%s\" has changed, so it is sent %s",
                   changes->cause->destination, changes->cause->change_signal);
    workers_submit(runner->driver->workers, &changes->work, &kind, changes->run_id.text);
}

static void on_script_done(void *context, const CheckProbeResult *result)
{
    TemplateChanges *changes = context;
    TaskRunner *runner = changes->runner;
    const Template *block = changes->cause;
    changes->script = NULL;
    if (runner->owner->client->halted)
        return;
    TaskContext task_context = task_runner_context(runner);
    bool failed = result->status != CHECK_PASSING;
    AUTO_FREE char *output = text_trimmed(failed ? result->output : NULL);
    TaskEvent *event =
        task_add_event(runner->progress, task_context.now_ns, failed ? "Task hook failed" : "Task hook message",
                       "The template \"%s\" has changed, and its script %s %s%s%.300s", block->destination,
                       block->change_script->command, failed ? "failed" : "ran", *output ? ": " : "", output);
    if (failed && block->change_script->fail_on_error && runner->progress->stage == STAGE_RUNNING) {
        event->fails_task = runner->progress->state->failed = true;
        task_on_stop(runner->progress, &task_context, 0);
    }
    conclude(changes);
}

static void run_script(TemplateChanges *changes)
{
    const ChangeScript *script = changes->cause->change_script;
    AUTO_RECORD Check *command = record_clone(&(Check){RECORD_OF(check_type), .command = script->command,
                                                       .args = script->args, .timeout_ns = script->timeout_ns});
    AUTO_ERROR Error *error = check_probe_script(changes->runner, command, on_script_done, changes, &changes->script);
    if (error)
        on_script_done(changes, &(CheckProbeResult){CHECK_CRITICAL, .output = error->message});
}

/* Templates that ask for the same signal or script share one. */
static bool ask_the_same(const Template *a, const Template *b)
{
    return text_equal(a->change_mode, b->change_mode) &&
           (text_equal(a->change_mode, "signal") ? text_equal(a->change_signal, b->change_signal)
                                                 : record_equal(a->change_script, b->change_script));
}

static void act(TemplateChanges *changes, const Template *cause)
{
    TaskRunner *runner = changes->runner;
    changes->cause = cause;
    changes->telling.count = 0;
    VEC_EACH (block, &changes->task->templates)
        vec_push(&changes->telling, ask_the_same(block, cause) ? progress_at(changes, block_at)->written : 0);
    if (text_equal(cause->change_mode, "signal")) {
        send_signal(changes);
    } else if (text_equal(cause->change_mode, "script") && cause->change_script) {
        run_script(changes);
    } else if (alloc_runner_use_turn(runner->owner)) {
        AUTO_FREE char *reason = xasprintf("The template \"%s\" has changed", cause->destination);
        TaskContext context = task_runner_context(runner);
        task_on_restart(runner->progress, &context, reason);
        alloc_runner_wake(runner->owner, true);
    }
}

static void on_splayed(void *context)
{
    TemplateChanges *changes = context;
    changes->splaying = false;
    changes->due = true;
    alloc_runner_wake(changes->runner->owner, false);
}

bool template_changes_advance(TemplateChanges *changes)
{
    TaskRunner *runner = changes->runner;
    Client *client = runner->owner->client;
    if (runner->progress->stage != STAGE_RUNNING) {
        check_probe_abandon(TAKE(changes->script));
        alarm_clear(changes->splay);
        changes->splaying = changes->due = false;
        return changes->signalling;
    }
    if (changes->signalling || changes->script || changes->splaying || runner->unverified || !runner->driver ||
        !client->node)
        return changes->signalling;

    /* A restart makes the rest needless. */
    const Template *cause = NULL;
    int64_t splay_ns = 0;
    VEC_EACH (block, &changes->task->templates) {
        if (!needs_notice(changes, block_at))
            continue;
        splay_ns = MAX(splay_ns, block->splay_ns);
        cause = !cause || text_equal(block->change_mode, "restart") ? block : cause;
    }
    changes->due &= cause != NULL;
    changes->splaying = splay_ns > 0 && !changes->due;
    if (changes->splaying)
        alarm_set(changes->splay, random_below(&client->random, splay_ns) / MILLISECOND);
    else if (cause)
        act(changes, cause);
    return changes->signalling;
}

TemplateChanges *template_changes_new(TaskRunner *runner, const Task *task)
{
    TemplateChanges *changes = NEW(TemplateChanges);
    *changes = (TemplateChanges){runner, task, .splay = alarm_new(runner->owner->client->loop, on_splayed, changes)};
    return changes;
}

void template_changes_free(TemplateChanges *changes)
{
    if (changes->signalling) /* A thread that is stuck in a plugin as the agent ends still holds it. */
        return;
    alarm_free(changes->splay);
    vec_free(&changes->telling);
    free(changes);
}
