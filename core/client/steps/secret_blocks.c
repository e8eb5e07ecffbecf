/* The step that reads a task's `secret` blocks, whose items the rest of the task refers to as ${secret.NAME.KEY}. A
 * change shows at the task's next start. */
#include "base/os/clock.h"
#include "client/environment/task_spec.h"
#include "client/secrets/credentials.h"
#include "client/steps/tables.h"
#include "client/steps/walk.h"
#include "client/templates/feed.h"

typedef struct {
    TaskRunner *runner;
    const Secret *block;
    Subscription *variable; /* one of these two is set */
    SecretRead *read;
    Answer *answer; /* of the read */
    bool has_items;
} SecretBlock;

typedef VEC(SecretBlock) SecretBlocks;

static SecretBlocks **state_of(TaskRunner *runner)
{
    return (SecretBlocks **)step_walk_state(runner->steps, &secret_blocks_step);
}

static void forget_items(const SecretBlock *secret)
{
    StringMap *items = &secret->runner->secret_items;
    AUTO_FREE char *prefix = xasprintf("%s.", secret->block->name);
    for (size_t at = items->count; at-- > 0;)
        if (text_after(items->items[at].key, prefix))
            string_map_remove(items, items->items[at].key);
}

static void on_answer(void *context)
{
    SecretBlock *secret = context;
    TaskRunner *runner = secret->runner;
    const Answer *answer = secret->variable ? secret->variable->answer : secret->answer;
    AUTO_JSON json_t *json = answer && answer->json ? json_loads(answer->json, 0, NULL) : NULL;
    json_t *items = secret->variable ? json_object_get(json, "Items") : json, *value;
    const char *key;
    if (json_is_object(items))
        forget_items(secret);
    json_object_foreach(items, key, value)
    {
        AUTO_FREE char *name = xasprintf("%s.%s", secret->block->name, key);
        AUTO_FREE char *text = json_is_string(value) ? xstrdup(json_string_value(value))
                                                     : json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        string_map_set(&runner->secret_items, name, text);
    }
    secret->has_items = secret->has_items || json_is_object(items);
    if (!secret->has_items)
        task_add_event(runner->progress, clock_unix_ns(), "Secret", "It waits for the secret \"%s\": %s",
                       secret->block->name,
                       answer ? text_or(answer->reason, "there is nothing at its path") : "no server can be reached");
    alloc_runner_wake(runner->owner, !secret->has_items);
}

static void subscribe(SecretBlock *secret, const Environment *environment)
{
    TaskRunner *runner = secret->runner;
    const Secret *block = secret->block;
    AUTO_FREE char *path = environment_expand(environment, block->path);
    AUTO_VALUE Value *config = block->config ? environment_expand_value(environment, block->config) : NULL;
    if (text_equal(block->provider, VARIABLES_PROVIDER)) {
        const char *namespace_name = message_text(config, "namespace");
        AUTO_FREE char *subject = xasprintf("%s%s%s", path, namespace_name ? "@" : "", text_or_empty(namespace_name));
        Query query = {RECORD_OF(query_type), runner->owner->stored.alloc->id, runner->progress->name, QUERY_VARIABLE,
                       .subject = subject};
        secret->variable = feed_subscribe(runner->owner->client->feed, record_clone(&query), on_answer, secret);
        return;
    }
    AUTO_VALUE Value *arguments = value_new(VALUE_MAP);
    VEC_EACH (pair, &block->env) {
        AUTO_FREE char *value = environment_expand(environment, text_or_empty(pair.value));
        value_set(arguments, pair.key, value_string(value));
    }
    secret->read = secret_read_start(runner, (SecretName){block->provider, path, ORCH_SECRET_ITEMS, arguments, config},
                                     &secret->answer, on_answer, secret);
}

static const SecretBlocks *blocks_of(TaskRunner *runner)
{
    SecretBlocks **state = state_of(runner);
    if (*state)
        return *state;
    *state = NEW(SecretBlocks);
    VEC_EACH (block, &task_runner_task(runner)->secrets)
        vec_push(*state, (SecretBlock){runner, .block = record_ref(block)});
    AUTO_ENVIRONMENT Environment environment = task_environment_with(runner, false, NULL);
    for (size_t at = 0; at < (*state)->count; at++)
        subscribe(&(*state)->items[at], &environment);
    return *state;
}

/* Returns whether each has its items. */
static bool keep_read(TaskRunner *runner)
{
    VEC_EACH (secret, blocks_of(runner))
        if (!secret.has_items)
            return false;
    runner->has_secret_items = true;
    return true;
}

static StepResult prepare(void *runner)
{
    return (StepResult){.waits = task_runner_task(runner)->secrets.count && !keep_read(runner)};
}

/* A new agent reads them again, for the task's scripts and templates. */
static void advance(void *context)
{
    TaskRunner *runner = context;
    if (task_needs_upkeep(runner->progress) && task_runner_task(runner)->secrets.count && runner->driver &&
        runner->owner->client->node && runner->owner->adopted)
        keep_read(runner);
}

static void free_blocks(void *context)
{
    TaskRunner *runner = context;
    AUTO_FREE SecretBlocks *blocks = TAKE(*state_of(runner));
    if (!blocks)
        return;
    VEC_EACH (secret, blocks) {
        if (secret.variable)
            feed_unsubscribe(runner->owner->client->feed, secret.variable);
        secret_read_stop(secret.read);
        record_unref(secret.answer);
        record_unref(secret.block);
    }
    vec_free(blocks);
    string_map_free(&runner->secret_items);
    runner->has_secret_items = false;
}

static StepResult release(void *runner)
{
    free_blocks(runner);
    return (StepResult){0};
}

const RunnerStep secret_blocks_step = {.is_rechecked = true,
                                       .shares_worker = true,
                                       .prepare = prepare,
                                       .advance = advance,
                                       .release = release,
                                       .free = free_blocks};
