/* Keeps one secret fresh for a task. A secret that is issued anew by each read is also kept in the task's secrets
 * folder, which is in memory, so that a new agent renews it and does not restart the task with another. */
#include "client/secrets/reads.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/os/beneath.h"
#include "base/os/file.h"
#include "client/secrets/attempts.h"
#include "client/secrets/credentials.h"
#include "client/secrets/provider_call.h"
#include "client/secrets/secret_files.h"
#include "model/record/record_wire.h"
#include "plugin/host/export.h"

#define EVENT "Secret"
enum {
    MOST_KEPT_BYTES = 8 << 20
};

typedef struct {
    Record record;
    char *content, *lease_id;
    Lease *lease;
    int64_t token_digest;
    bool is_issued;
} Held;

/* clang-format off */
static const Type held_type = TYPE(Held,
    FIELD(Held, content, STRING, 1, NULL, .flags = FIELD_REQUIRED),
    FIELD(Held, lease_id, STRING, 2, NULL),
    FIELD(Held, lease, RECORD, 3, NULL, .flags = FIELD_REQUIRED, .type = &lease_type),
    FIELD(Held, token_digest, INT, 4, NULL),
    FIELD(Held, is_issued, BOOL, 5, NULL));
/* clang-format on */

struct SecretRead {
    Link link; /* in TaskRunner.secret_reads */
    Client *client;
    Attempts attempts;
    char *provider, *path, *what;
    OrchSecretUse use;
    Value *arguments, *config;
    char *task_dir, *kept_path;
    Answer **answer; /* NULL once it has been stopped */
    Callback *changed;
    void *context;

    Held *held;
    bool has_looked; /* for what an earlier agent kept */
    bool is_working;
    Work work;
    ProviderCall call;
    Buf kept; /* the file, on its way in or out */
};

static void read_free(SecretRead *read)
{
    void *owned[] = {read->provider, read->path, read->what, read->task_dir, read->kept_path};
    for (size_t at = 0; at < COUNT_OF(owned); at++)
        free(owned[at]);
    value_free(read->arguments);
    value_free(read->config);
    record_unref(read->held);
    provider_call_free(&read->call);
    buf_free(&read->kept);
    free(read);
}

static int64_t token_digest(const SecretRead *read)
{
    const Credential *token =
        text_equal(read->provider, VAULT_PROVIDER) ? task_credential(read->attempts.runner, VAULT_CREDENTIAL) : NULL;
    return token ? digest_add_text(0, token->secret) : 0;
}

static void set_answer(SecretRead *read, const char *json, const char *reason)
{
    int64_t digest = digest_add_text(digest_add_text(0, json), reason);
    if (*read->answer && (*read->answer)->digest == digest)
        return;
    Answer *answer = record_new(&answer_type);
    answer->json = xstrdup(json);
    answer->reason = xstrdup(reason);
    answer->digest = digest;
    record_replace(read->answer, answer);
    read->changed(read->context);
}

/* Returns false if nobody wants the outcome. */
static bool end_work(SecretRead *read)
{
    read->is_working = false;
    if (read->answer)
        return !read->client->halted;
    read_free(read);
    return false;
}

static void advance(void *context);

static void submit(SecretRead *read, const WorkKind *kind)
{
    read->is_working = true;
    workers_submit(read->client->workers, &read->work, kind, NULL);
}

static Error *write_kept(Work *work)
{
    const SecretRead *read = CONTAINER_OF(work, SecretRead, work);
    return secret_file_replace(read->task_dir, read->kept_path, 0600, read->kept.data, read->kept.size);
}

/* A secret that cannot be kept is still good. */
static void on_kept(Work *work, Error *result)
{
    SecretRead *read = CONTAINER_OF(work, SecretRead, work);
    error_free(result);
    buf_free(&read->kept);
    if (!end_work(read))
        return;
    set_answer(read, read->held->content, NULL);
    advance(read);
}

static void take_given(SecretRead *read)
{
    const GivenSecret *given = &read->call.given;
    if (read->call.method == SECRETS_RENEW) {
        record_replace(&read->held->lease,
                       lease_extended(read->client, read->held->lease, given->ttl_ns, given->renewable));
        return;
    }
    Held *held = record_new(&held_type);
    held->content = xstrdup(given->content);
    held->lease_id = text_is_empty(given->lease) ? NULL : xstrdup(given->lease);
    held->lease = lease_new(read->client, given->ttl_ns, given->renewable && held->lease_id);
    held->token_digest = read->call.request.token ? digest_add_text(0, read->call.request.token) : 0;
    held->is_issued = given->is_issued;
    record_replace(&read->held, held);
}

static void take_failure(SecretRead *read, const Error *error)
{
    if (read->call.method == SECRETS_RENEW && !error_may_pass(error)) {
        record_replace(&read->held->lease, lease_ended(read->held->lease));
        return;
    }
    /* Whoever waits for the first answer tells why. */
    attempts_fail(&read->attempts, EVENT, read->what, read->held ? error : NULL);
    if (!read->held)
        set_answer(read, error->code == ERROR_NOT_FOUND ? "null" : NULL, error->message);
}

static Error *run_call(Work *work)
{
    return provider_call_run(&CONTAINER_OF(work, SecretRead, work)->call, &work->call);
}

static void on_called(Work *work, Error *result)
{
    static const WorkKind keeping = {"keep a secret", WORK_QUICK, 0, write_kept, on_kept, NULL};
    SecretRead *read = CONTAINER_OF(work, SecretRead, work);
    AUTO_ERROR Error *error = result;
    if (!end_work(read))
        return;
    if (error)
        take_failure(read, error);
    else
        take_given(read);
    provider_call_free(&read->call);
    if (!error)
        attempts_succeed(&read->attempts, EVENT, read->what);
    if (!error && read->held->is_issued) {
        record_pack(&read->kept, read->held);
        submit(read, &keeping);
        return;
    }
    if (!error)
        set_answer(read, read->held->content, NULL);
    advance(read);
}

static Error *read_kept(Work *work)
{
    SecretRead *read = CONTAINER_OF(work, SecretRead, work);
    AUTO_CLOSE int fd = -1;
    TRY(beneath_open(read->task_dir, read->kept_path, O_RDONLY, &fd, NULL));
    return fd_read_all(fd, read->kept_path, MOST_KEPT_BYTES, &read->kept);
}

/* The task may have written the file, and can mislead only itself with it. */
static void on_looked(Work *work, Error *result)
{
    SecretRead *read = CONTAINER_OF(work, SecretRead, work);
    AUTO_ERROR Error *error =
        result ?: record_unpack(&held_type, read->kept.data, read->kept.size, WIRE_MESSAGE, &read->held);
    buf_free(&read->kept);
    if (!end_work(read))
        return;
    read->has_looked = true;
    if (read->held && !lease_holds(read->held->lease))
        record_replace(&read->held, NULL);
    if (read->held)
        set_answer(read, read->held->content, NULL);
    advance(read);
}

static bool is_of_old_token(const SecretRead *read)
{
    return read->held && read->held->lease_id && read->held->token_digest != token_digest(read);
}

static void advance(void *context)
{
    static const WorkKind looking = {"look for a secret", WORK_QUICK, 0, read_kept, on_looked, NULL};
    static const WorkKind calling = {"read a secret", WORK_START, 0, run_call, on_called, NULL};
    SecretRead *read = context;
    const TaskRunner *runner = read->attempts.runner;
    const Lease *lease = read->held && !is_of_old_token(read) ? read->held->lease : NULL;
    if (read->is_working || runner->progress->stage == STAGE_DEAD)
        return;
    if (text_equal(read->provider, VAULT_PROVIDER) && !token_digest(read)) {
        if (!task_runner_task(runner)->vault)
            set_answer(read, NULL, "the task has no vault block");
    } else if (!read->has_looked) {
        submit(read, &looking);
    } else if (attempts_is_due(&read->attempts, lease_due_ns(lease))) {
        bool renews = lease_holds(lease) && lease->renewable && read->held->lease_id;
        read->call = provider_call_begin(runner, read->provider, renews ? SECRETS_RENEW : SECRETS_READ);
        read->call.request.lease = renews ? xstrdup(read->held->lease_id) : NULL;
        read->call.request.use = read->use;
        read->call.request.path = xstrdup(read->path);
        read->call.request.arguments = value_export(read->arguments);
        read->call.request.config = value_export(read->config);
        submit(read, &calling);
    }
}

static int64_t digest_of(SecretName name)
{
    AUTO_BUF Buf text = {0};
    buf_printf(&text, "%s %d %s", name.provider, name.use, name.path);
    value_write_json(&(JsonWriter){.out = &text}, name.arguments);
    value_write_json(&(JsonWriter){.out = &text}, name.config);
    return digest_add(0, text.data, text.size);
}

SecretRead *secret_read_start(TaskRunner *runner, SecretName name, Answer **answer, Callback *changed, void *context)
{
    SecretRead *read = NEW(SecretRead);
    *read = (SecretRead){
        .client = runner->owner->client,
        .attempts = attempts_begin(runner, advance, read),
        .provider = xstrdup(name.provider),
        .path = xstrdup(name.path),
        .what = xasprintf("the secret %.200s", name.path),
        .use = name.use,
        .arguments = value_copy(name.arguments),
        .config = value_copy(name.config),
        .task_dir = xasprintf("%s/%s", runner->owner->dir, runner->progress->name),
        .kept_path = xasprintf("secrets/.lease-%016" PRIx64, (uint64_t)digest_of(name)),
        .answer = answer,
        .changed = changed,
        .context = context,
        .has_looked = !runner->progress->state->started_ns,
    };
    list_append(&runner->secret_reads, &read->link);
    alarm_set(read->attempts.alarm, 0);
    return read;
}

void secret_read_stop(SecretRead *read)
{
    if (!read)
        return;
    link_remove(&read->link);
    attempts_free(&read->attempts);
    read->answer = NULL;
    if (!read->is_working)
        read_free(read);
    else if (!read->client->halted)
        work_cancel(&read->work);
}

void secret_reads_follow_token(TaskRunner *runner)
{
    for (Link *link = runner->secret_reads.first; link; link = link->next) {
        Attempts *attempts = &CONTAINER_OF(link, SecretRead, link)->attempts;
        attempts->paused_until_ns = 0;
        alarm_set(attempts->alarm, 0);
    }
}
