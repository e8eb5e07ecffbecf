/* A task's templates, on the loop: decides when a worker makes a pass over them, and what follows from it. */
#include "client/templates/templates.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "client/environment/task_spec.h"
#include "client/templates/feed.h"
#include "client/templates/template_changes.h"
#include "client/templates/template_pass.h"

enum {
    FILE_POLL_MS = 1000,
    NODE_POLL_MS = 50,
    MOST_NAMED = 5,
    DEFAULT_MAX_WAIT_FACTOR = 4,
};

/* What the loop alone knows of a template. Times are monotonic. */
typedef struct {
    int64_t held, first_held_ns, due_ns; /* for its `wait` block */
    char *trouble;                       /* as last told */
} TemplateTiming;

struct TaskTemplates {
    TaskRunner *runner;
    const Task *task;
    TemplateStates states; /* the worker's, during a pass */
    TemplateTiming *timings;
    Hash subscriptions; /* by query_key */
    StringMap env;
    TemplateChanges *changes;

    Work work;
    TemplatePass pass;
    Alarm *alarm;
    bool passing, dirty, has_passed;
    bool lacked_secrets; /* in the last pass */

    Id wanted_run, passing_run, checked_run; /* each start has a pass of its own, which these follow */
    bool complete;                           /* by the last pass, the task can start */
    Error *fatal;                            /* or never can */
};

static Client *client_of(const TaskTemplates *templates)
{
    return templates->runner->owner->client;
}

static void mark_dirty(void *context)
{
    TaskTemplates *templates = context;
    templates->dirty = true;
    alloc_runner_wake(templates->runner->owner, false);
}

static Error *run_pass(Work *work)
{
    template_pass_run(&CONTAINER_OF(work, TaskTemplates, work)->pass);
    return NULL;
}

static void follow_queries(TaskTemplates *templates, bool drops_unused)
{
    Feed *feed = client_of(templates)->feed;
    HASH_EACH (slot, &templates->pass.asked) {
        const TemplateQuery *asked = slot->value;
        Subscription *subscription = hash_get_text(&templates->subscriptions, hash_key(slot).bytes);
        if (subscription && !asked->used && drops_unused) {
            feed_unsubscribe(feed, hash_remove_text(&templates->subscriptions, hash_key(slot).bytes));
        } else if (!subscription && asked->kind >= QUERY_SECRET) {
            hash_put_text(&templates->subscriptions, hash_key(slot).bytes,
                          subscribe_to_secret(templates->runner, asked->kind, asked->subject, mark_dirty, templates));
        } else if (!subscription) {
            Query query = {RECORD_OF(query_type), templates->runner->owner->stored.alloc->id, templates->task->name,
                           (uint8_t)asked->kind, .subject = asked->subject};
            hash_put_text(&templates->subscriptions, hash_key(slot).bytes,
                          feed_subscribe(feed, record_clone(&query), mark_dirty, templates));
        }
    }
}

/* NULL if all is well. */
static char *describe_trouble(const TemplateState *state, bool disconnected)
{
    if (!state->error && !state->missing.count && !(state->unanswered && disconnected && !state->written))
        return NULL;
    Buf text = {0};
    buf_printf(&text, "\"%s\"%s", state->block->destination, state->written ? " keeps its last content, since it" : "");
    if (state->error)
        buf_printf(&text, " failed: %s", state->error->message);
    else
        buf_printf(&text, " waits for %s", state->missing.count ? "" : "a server");
    for (size_t at = 0; at < MIN(state->missing.count, MOST_NAMED); at++) {
        buf_add_text(&text, at ? ", " : "");
        text_add_printable(&text, state->missing.items[at]);
    }
    if (state->missing.count > MOST_NAMED)
        buf_printf(&text, " and %zu more", state->missing.count - MOST_NAMED);
    return buf_take(&text);
}

static void report_trouble(TaskTemplates *templates, const TemplateState *state, TemplateTiming *timing,
                           bool disconnected)
{
    TaskRunner *runner = templates->runner;
    AUTO_FREE char *trouble = describe_trouble(state, disconnected);
    if ((state->unanswered && !disconnected) || text_equal(trouble, timing->trouble))
        return;
    if (state->error && !state->written && runner->progress->stage == STAGE_STARTING)
        return; /* The failed start will say it. */
    text_set(&timing->trouble, trouble);
    if (trouble)
        task_add_event(runner->progress, clock_unix_ns(), "Template", "%s", trouble);
    else
        task_add_event(runner->progress, clock_unix_ns(), "Template", "\"%s\" is rendered", state->block->destination);
    if (state->error)
        log_warn("client", "task %s of %s: %s", runner->progress->name, ID_TEXT(runner->owner->stored.alloc->id),
                 trouble);
    alloc_runner_wake(runner->owner, true);
}

/* A change is written once it has been quiet for `min`, or has been held for `max`. */
static void schedule_change(TemplateTiming *timing, const TemplateState *state, int64_t now_ns)
{
    if (!timing->held)
        timing->first_held_ns = now_ns;
    if (state->held && state->held != timing->held) {
        const TemplateWait *wait = state->block->wait;
        int64_t max_ns = wait->max_ns ?: saturating_multiply(wait->min_ns, DEFAULT_MAX_WAIT_FACTOR);
        timing->due_ns = MIN(saturating_add(now_ns, wait->min_ns), saturating_add(timing->first_held_ns, max_ns));
    }
    timing->held = state->held;
}

static void keep_progress(TaskTemplates *templates)
{
    TaskRunner *runner = templates->runner;
    bool changed = false;
    string_map_free(&templates->env);
    VEC_EACH (state, &templates->states) {
        TemplateProgress *stored = runner->progress->templates.items[state_at];
        /* A task that has yet to start will find the file as it is. */
        int64_t told = runner->progress->stage == STAGE_STARTING && !runner->call ? state.written : stored->told;
        changed |= stored->inputs != state.inputs || stored->written != state.written || stored->told != told;
        stored->told = told;
        stored->inputs = state.inputs;
        stored->written = state.written;
        string_map_merge(&templates->env, &state.env);
    }
    if (changed)
        store_put(client_of(templates)->store, &runner->owner->stored, false);
}

static void apply_pass_results(TaskTemplates *templates)
{
    bool disconnected = feed_is_disconnected(client_of(templates)->feed), unanswered = false;
    int64_t now_ns = clock_monotonic_ns();
    int64_t next_ns = templates->pass.reads_files ? now_ns + FILE_POLL_MS * MILLISECOND : INT64_MAX;
    error_free(TAKE(templates->fatal));
    templates->complete = true;
    VEC_EACH (state, &templates->states) {
        TemplateTiming *timing = &templates->timings[state_at];
        schedule_change(timing, &state, now_ns);
        next_ns = MIN(next_ns, timing->held ? timing->due_ns : INT64_MAX);
        report_trouble(templates, &state, timing, disconnected);
        unanswered |= state.unanswered;
        /* With no server to ask, the last file will do. */
        templates->complete &= state.written && (!state.unanswered || disconnected);
        if (state.error && !state.written && !templates->fatal)
            templates->fatal =
                error_new(ERROR_INVALID, "template \"%s\": %s", state.block->destination, state.error->message);
    }
    if (next_ns != INT64_MAX)
        alarm_set(templates->alarm, (int64_t)timer_ms(next_ns - now_ns) + 1);
    templates->checked_run = templates->passing_run;
    templates->has_passed = true;
    follow_queries(templates, !unanswered);
    keep_progress(templates);
}

static void on_passed(Work *work, Error *result)
{
    TaskTemplates *templates = CONTAINER_OF(work, TaskTemplates, work);
    AUTO_ERROR Error *cancelled = result;
    if (!client_of(templates)->halted) {
        if (!cancelled)
            apply_pass_results(templates);
        alloc_runner_wake(templates->runner->owner, false);
    }
    feed_return_cache(client_of(templates)->feed, templates->pass.cache);
    template_pass_clear(&templates->pass);
    templates->passing = false;
}

static bool has_references_in_paths(const Task *task)
{
    VEC_EACH (block, &task->templates)
        if (strchr(text_or_empty(block->destination), '$') || strchr(text_or_empty(block->source), '$'))
            return true;
    return false;
}

static void begin_pass(TaskTemplates *templates)
{
    static const WorkKind kind = {"render", WORK_QUICK, 0, run_pass, on_passed, NULL};
    TaskRunner *runner = templates->runner;
    bool lacks_secrets = templates->task->secrets.count && !runner->has_secret_items;
    templates->dirty |= templates->lacked_secrets && !lacks_secrets;
    if (!templates->dirty || templates->passing || !runner->owner->adopted)
        return;
    if (!runner->driver || !client_of(templates)->node) {
        alarm_set(templates->alarm, client_of(templates)->node ? FILE_POLL_MS : NODE_POLL_MS);
        return;
    }
    bool starts = !id_equal(templates->wanted_run, templates->checked_run);
    templates->pass = (TemplatePass){
        .states = &templates->states,
        .alloc_dir = xstrdup(runner->owner->dir),
        .task_dir = xasprintf("%s/%s", runner->owner->dir, templates->task->name),
        .environment = task_environment_with(runner, false, NULL),
        .host_environment =
            has_references_in_paths(templates->task) ? task_environment_with(runner, true, NULL) : (Environment){0},
        .cache = feed_borrow_cache(client_of(templates)->feed),
        .restores_files = starts,
        .checks_content = !id_is_set(templates->checked_run),
        .lacks_secrets = lacks_secrets,
    };
    templates->lacked_secrets = lacks_secrets;
    record_ref(templates->pass.environment.node);
    HASH_EACH (slot, &templates->subscriptions) {
        const Subscription *subscription = slot->value;
        TemplateQuery asked = {.answer = record_ref(subscription->answer)};
        hash_put_text(&templates->pass.asked, hash_key(slot).bytes, xmemdup(&asked, sizeof asked));
    }
    for (size_t at = 0; at < templates->states.count; at++) {
        TemplateState *state = &templates->states.items[at];
        const TemplateTiming *timing = &templates->timings[at];
        state->hold = runner->progress->stage != STAGE_STARTING && state->block->wait &&
                      state->block->wait->min_ns > 0 && !(timing->held && clock_monotonic_ns() >= timing->due_ns);
        if (starts && task_runner_task(runner)->restart->render_templates) {
            state->written = 0;
            state->has_source = false;
        }
    }
    templates->passing_run = templates->wanted_run;
    templates->passing = true;
    templates->dirty = false;
    workers_submit(client_of(templates)->workers, &templates->work, &kind, NULL);
}

static TaskTemplates *templates_of(TaskRunner *runner)
{
    if (runner->templates)
        return runner->templates;
    const Task *task = task_runner_task(runner);
    TaskTemplates *templates = runner->templates = NEW(TaskTemplates);
    *templates = (TaskTemplates){
        .runner = runner,
        .task = record_ref(task),
        .timings = xcalloc(task->templates.count, sizeof(TemplateTiming)),
        .changes = template_changes_new(runner, task),
        .alarm = alarm_new(runner->owner->client->loop, mark_dirty, templates),
        .dirty = true,
    };
    runner->template_env = &templates->env;
    VEC_EACH (block, &task->templates) {
        if (block_at == runner->progress->templates.count)
            records_add_new(&runner->progress->templates, &template_progress_type);
        const TemplateProgress *stored = runner->progress->templates.items[block_at];
        vec_push(&templates->states, (TemplateState){block, stored->inputs, .written = stored->written});
    }
    return templates;
}

Error *templates_prepare(TaskRunner *runner, bool *ready)
{
    *ready = task_runner_task(runner)->templates.count == 0;
    if (*ready)
        return NULL;
    TaskTemplates *templates = templates_of(runner);
    templates->dirty |= !id_equal(templates->wanted_run, runner->progress->run_id);
    templates->wanted_run = runner->progress->run_id;
    if (!id_equal(templates->checked_run, templates->wanted_run))
        return NULL;
    TRY(error_copy(templates->fatal));
    *ready = templates->complete;
    return NULL;
}

void templates_advance(TaskRunner *runner)
{
    if (!runner->templates && (runner->progress->stage != STAGE_RUNNING || !task_runner_task(runner)->templates.count))
        return;
    TaskTemplates *templates = templates_of(runner);
    bool is_acting = template_changes_advance(templates->changes);
    if (runner->progress->stage != STAGE_DEAD)
        begin_pass(templates);
    else if (!templates->passing && !is_acting)
        templates_free(TAKE(runner->templates));
}

bool templates_env_is_known(const TaskRunner *runner)
{
    VEC_EACH (block, &task_runner_task(runner)->templates)
        if (block->env)
            return runner->templates && runner->templates->has_passed;
    return true;
}

void templates_free(TaskTemplates *templates)
{
    if (!templates || templates->passing) /* A thread that is stuck on the disk as the agent ends still holds it. */
        return;
    templates->runner->template_env = NULL;
    HASH_EACH (slot, &templates->subscriptions)
        feed_unsubscribe(client_of(templates)->feed, slot->value);
    hash_free(&templates->subscriptions);
    VEC_EACH (state, &templates->states) {
        template_state_clear(&state);
        free(templates->timings[state_at].trouble);
    }
    vec_free(&templates->states);
    template_changes_free(templates->changes);
    string_map_free(&templates->env);
    alarm_free(templates->alarm);
    error_free(templates->fatal);
    record_unref(templates->task);
    free(templates->timings);
    free(templates);
}
