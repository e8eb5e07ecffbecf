/* Keeps a task's credentials in its progress, and asks the servers for identities. */
#include "client/secrets/credentials.h"

#include "model/record/record_wire.h"

enum {
    SIGN_TIMEOUT_MS = 30000,
    /* A shorter value is found in any text, and hiding it there would give it away. */
    SHORTEST_SECRET = 4,
};

Credential *task_credential(const TaskRunner *runner, const char *name)
{
    return records_find(&runner->progress->credentials, name);
}

void task_drop_credential(TaskRunner *runner, const char *name)
{
    for (size_t at = runner->progress->credentials.count; at-- > 0;) {
        if (!text_equal(runner->progress->credentials.items[at]->name, name))
            continue;
        record_unref(runner->progress->credentials.items[at]);
        vec_remove(&runner->progress->credentials, at);
        store_put(runner->owner->client->store, &runner->owner->stored, false);
    }
}

void task_keep_credential(TaskRunner *runner, const char *name, const char *secret, Lease *lease)
{
    Credential *credential = task_credential(runner, name);
    if (credential) {
        credential->is_untold |= secret != NULL;
    } else {
        credential = records_add_new(&runner->progress->credentials, &credential_type);
        credential->name = xstrdup(name);
    }
    if (secret)
        text_set(&credential->secret, secret);
    record_replace(&credential->lease, lease);
    store_put(runner->owner->client->store, &runner->owner->stored, false);
    alloc_runner_wake(runner->owner, false);
}

RpcCall *identity_request(TaskRunner *runner, const char *name, RpcDone *done, void *context)
{
    Client *client = runner->owner->client;
    SignRequest request = {RECORD_OF(sign_request_type),    client->identity.id,    client->identity.secret,
                           runner->owner->stored.alloc->id, runner->progress->name, (char *)name};
    return uplink_call(client->uplink, METHOD_SIGN, &request, SIGN_TIMEOUT_MS, done, context);
}

Error *identity_read_reply(Error *failure, const void *data, size_t size, SignReply **reply)
{
    return failure ?: record_unpack(&sign_reply_type, data, size, WIRE_MESSAGE, reply);
}

Error *error_no_server(void)
{
    return error_new(ERROR_UNAVAILABLE, "no server can be reached");
}

bool identity_is_refused(const Error *error)
{
    return error->code == ERROR_DENIED || error->code == ERROR_INVALID;
}

/* The length of the secret if the text starts with it, or with enough of it and then ends, as a message that was cut
 * short does. Otherwise 0. */
static size_t quoted_length(const char *text, const char *secret)
{
    size_t size = 0;
    while (text[size] && text[size] == secret[size])
        size++;
    return size >= SHORTEST_SECRET && (!secret[size] || !text[size]) ? size : 0;
}

static size_t secret_length_at(const TaskRunner *runner, const char *text)
{
    size_t longest = 0;
    VEC_EACH (credential, &runner->progress->credentials)
        longest = MAX(longest, quoted_length(text, credential->secret));
    VEC_EACH (item, &runner->secret_items)
        longest = MAX(longest, quoted_length(text, item.value));
    if (runner->template_env && task_runner_task(runner)->vault)
        VEC_EACH (variable, runner->template_env)
            longest = MAX(longest, quoted_length(text, variable.value));
    return longest;
}

char *task_redact(const TaskRunner *runner, const char *message)
{
    Buf out = {0};
    buf_add_text(&out, "");
    while (*message) {
        size_t size = secret_length_at(runner, message);
        if (size)
            buf_add_text(&out, "[secret]");
        else
            buf_add_char(&out, *message);
        message += MAX(size, 1);
    }
    return buf_take(&out);
}
