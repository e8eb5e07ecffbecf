/* Both ends of a channel. OPEN carries the greeting and is answered with a random token, which starts each later
 * request. PULL is the long poll, and PUSH carries the client's bytes. */
#include "net/rpc/channel.h"

#include "base/data/bytes.h"
#include "base/data/hash.h"
#include "base/data/id.h"
#include "base/data/text.h"
#include "base/loop/alarm.h"

enum {
    METHOD_OPEN = RPC_METHOD_RESERVED,
    METHOD_PULL,
    METHOD_PUSH,

    BATCH_BYTES = 1 << 20,
    MAX_GREETING_BYTES = 1024,
    /* A poll is answered after this long at the latest, so that each end learns of the other's silent death. */
    POLL_MS = 30000,
    CALL_TIMEOUT_MS = 15000,
};

struct ChannelListener {
    uv_loop_t *loop;
    RpcServer *server;
    const ChannelUser *user;
    ChannelAccept *accept;
    void *context;
    Hash channels; /* by token */
};

struct Channel {
    const ChannelUser *user;
    void *context;
    Id token;
    Deferred *flush;

    /* The dialling end. */
    RpcClient *client;
    bool pushing;

    /* The accepting end. */
    ChannelListener *listener;
    RpcRequest *poll;
    Alarm *alarm; /* to answer the poll, or with none, to give up on the client */
};

static Error *channel_unknown(void)
{
    return error_new(ERROR_UNAVAILABLE, "the server has closed the channel");
}

void channel_close(Channel *channel)
{
    if (!channel)
        return;
    rpc_client_free(channel->client);
    if (channel->listener)
        hash_remove(&channel->listener->channels, &channel->token, sizeof channel->token);
    if (channel->poll)
        rpc_reply_error(channel->poll, channel_unknown());
    alarm_free(channel->alarm);
    deferred_free(channel->flush);
    free(channel);
}

/* Returns whether there was an error, and so whether the channel is gone. */
static bool channel_fail(Channel *channel, Error *error)
{
    if (!error)
        return false;
    const ChannelUser *user = channel->user;
    void *context = channel->context;
    channel_close(channel);
    user->closed(context, error);
    return true;
}

void channel_wake(Channel *channel)
{
    deferred_schedule(channel->flush);
}

static void pull(Channel *channel);

static void pulled(void *context, Error *error, const void *data, size_t size)
{
    Channel *channel = context;
    if (channel_fail(channel, error))
        return;
    pull(channel);
    if (size)
        channel_fail(channel, channel->user->received(channel->context, data, size));
}

static void pull(Channel *channel)
{
    rpc_call(channel->client, METHOD_PULL, &channel->token, sizeof channel->token, POLL_MS + CALL_TIMEOUT_MS, pulled,
             channel);
}

static void pushed(void *context, Error *error, const void *data, size_t size)
{
    (void)data;
    (void)size;
    Channel *channel = context;
    channel->pushing = false;
    if (!channel_fail(channel, error))
        channel_wake(channel);
}

static void push(void *context)
{
    Channel *channel = context;
    if (channel->pushing || !id_is_set(channel->token))
        return;
    AUTO_BUF Buf out = {0};
    buf_add(&out, &channel->token, sizeof channel->token);
    channel->user->fill(channel->context, &out, BATCH_BYTES);
    channel->pushing = out.size > sizeof channel->token;
    if (channel->pushing)
        rpc_call(channel->client, METHOD_PUSH, out.data, out.size, CALL_TIMEOUT_MS, pushed, channel);
}

static void opened(void *context, Error *error, const void *data, size_t size)
{
    Channel *channel = context;
    if (!error && size != sizeof channel->token)
        error = error_new(ERROR_INVALID, "the server's answer is not a channel's token");
    if (channel_fail(channel, error))
        return;
    memcpy(&channel->token, data, size);
    pull(channel);
    channel_wake(channel);
    if (channel->user->opened)
        channel->user->opened(channel->context);
}

Channel *channel_dial(uv_loop_t *loop, const char *address, const char *greeting, const ChannelUser *user,
                      void *context)
{
    Channel *channel = NEW(Channel);
    *channel = (Channel){.user = user, .context = context, .client = rpc_client_new(loop)};
    channel->flush = deferred_new(loop, push, channel);
    rpc_client_dial(channel->client, address);
    rpc_call(channel->client, METHOD_OPEN, greeting, strlen(greeting), CALL_TIMEOUT_MS, opened, channel);
    return channel;
}

static void answer_poll(Channel *channel, const Buf *out)
{
    rpc_reply(TAKE(channel->poll), out->data, out->size);
    alarm_set(channel->alarm, CALL_TIMEOUT_MS);
}

static void flush_to_poll(void *context)
{
    Channel *channel = context;
    AUTO_BUF Buf out = {0};
    if (channel->poll)
        channel->user->fill(channel->context, &out, BATCH_BYTES);
    if (out.size)
        answer_poll(channel, &out);
}

static void alarm_rang(void *context)
{
    Channel *channel = context;
    if (channel->poll)
        answer_poll(channel, &(Buf){0});
    else
        channel_fail(channel, error_new(ERROR_TIMEOUT, "the other agent has fallen silent"));
}

static void poller_gone(void *context)
{
    channel_fail(context, error_new(ERROR_UNAVAILABLE, "the connection to the other agent was lost"));
}

static void serve_open(void *context, RpcRequest *request, const void *data, size_t size)
{
    ChannelListener *listener = context;
    if (size > MAX_GREETING_BYTES) {
        rpc_reply_error(request, error_new(ERROR_INVALID, "the channel's greeting is too long"));
        return;
    }
    AUTO_FREE char *greeting = xmemdup(data, size);
    if (text_after(greeting, CHANNEL_OF_SERVER) && !rpc_request_is_from_server(request)) {
        rpc_reply_error(request, error_new(ERROR_DENIED, "only a server's certificate may forward as a server"));
        return;
    }
    Channel *channel = NEW(Channel);
    *channel = (Channel){.user = listener->user, .listener = listener, .token = id_new()};
    channel->flush = deferred_new(listener->loop, flush_to_poll, channel);
    channel->alarm = alarm_new(listener->loop, alarm_rang, channel);
    alarm_set(channel->alarm, CALL_TIMEOUT_MS);
    hash_put(&listener->channels, &channel->token, sizeof channel->token, channel);
    channel->context = listener->accept(listener->context, channel, greeting, rpc_request_is_from_server(request));
    rpc_reply(request, &channel->token, sizeof channel->token);
}

static void serve_pull(void *context, RpcRequest *request, const void *data, size_t size)
{
    ChannelListener *listener = context;
    Channel *channel = hash_get(&listener->channels, data, size);
    if (!channel || channel->poll) {
        rpc_reply_error(request, channel_unknown());
        return;
    }
    channel->poll = request;
    rpc_request_watch(request, poller_gone, channel);
    alarm_set(channel->alarm, POLL_MS);
    channel_wake(channel);
}

static void serve_push(void *context, RpcRequest *request, const void *data, size_t size)
{
    ChannelListener *listener = context;
    Channel *channel = hash_get(&listener->channels, data, MIN(size, sizeof(Id)));
    Error *error = channel
                       ? channel->user->received(channel->context, (const char *)data + sizeof(Id), size - sizeof(Id))
                       : channel_unknown();
    if (!error) {
        rpc_reply(request, NULL, 0);
        return;
    }
    if (channel)
        channel_fail(channel, error_copy(error));
    rpc_reply_error(request, error);
}

ChannelListener *channel_listen(uv_loop_t *loop, RpcServer *server, const ChannelUser *user, ChannelAccept *accept,
                                void *context)
{
    ChannelListener *listener = NEW(ChannelListener);
    *listener = (ChannelListener){.loop = loop, .server = server, .user = user, .accept = accept, .context = context};
    rpc_server_handle(server, METHOD_OPEN, serve_open, listener);
    rpc_server_handle(server, METHOD_PULL, serve_pull, listener);
    rpc_server_handle(server, METHOD_PUSH, serve_push, listener);
    return listener;
}

void channel_listener_free(ChannelListener *listener)
{
    for (int method = METHOD_OPEN; method <= METHOD_PUSH; method++)
        rpc_server_handle(listener->server, method, NULL, NULL);
    AUTO_HASH Hash channels = listener->channels;
    listener->channels = (Hash){0};
    HASH_EACH (slot, &channels)
        channel_fail(slot->value, error_new(ERROR_UNAVAILABLE, "the server is stopping"));
    free(listener);
}
