/* Keeps a channel to the server open, with a mux on it. Its greeting is the node's id and secret. */
#include "link/tunnel.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "http/lobby.h"
#include "rpc/channel.h"

enum {
    FIRST_RETRY_MS = 50,
    LAST_RETRY_MS = 2000,
};

struct Tunnel {
    uv_loop_t *loop;
    char *greeting, *address;
    ExchangeHandler *handler;
    void *context;
    Channel *channel;
    Mux *mux; /* once the server has accepted the channel */
    List lobby;
    Alarm *retry;
    int64_t retry_ms;
    Random random;
};

static void link_fill(void *context, Buf *out, size_t limit)
{
    mux_fill(((Tunnel *)context)->mux, out, limit);
}

static Error *link_received(void *context, const void *data, size_t size)
{
    return mux_receive(((Tunnel *)context)->mux, data, size);
}

static void link_wake(void *context)
{
    channel_wake(((Tunnel *)context)->channel);
}

static void link_opened(void *context)
{
    Tunnel *tunnel = context;
    tunnel->retry_ms = FIRST_RETRY_MS;
    tunnel->mux = mux_new(true, tunnel->handler, tunnel->context, link_wake, tunnel);
    lobby_release(&tunnel->lobby, "", tunnel->mux);
}

static void link_closed(void *context, Error *reason)
{
    Tunnel *tunnel = context;
    tunnel->channel = NULL;
    mux_free(TAKE(tunnel->mux), reason->message);
    log_failure(LEVEL_DEBUG, "tunnel", reason);
    /* At random, so that a fleet does not come back all at once. */
    alarm_set(tunnel->retry, tunnel->retry_ms / 2 + random_below(&tunnel->random, tunnel->retry_ms / 2));
    tunnel->retry_ms = MIN(tunnel->retry_ms * 2, LAST_RETRY_MS);
}

static void dial(void *context)
{
    static const ChannelUser user = {
        .fill = link_fill, .received = link_received, .closed = link_closed, .opened = link_opened};
    Tunnel *tunnel = context;
    if (!tunnel->channel && tunnel->address)
        tunnel->channel = channel_dial(tunnel->loop, tunnel->address, tunnel->greeting, &user, tunnel);
}

static void hang_up(Tunnel *tunnel, const char *reason)
{
    mux_free(TAKE(tunnel->mux), reason);
    channel_close(TAKE(tunnel->channel));
}

Tunnel *tunnel_start(uv_loop_t *loop, const char *node_id, const char *node_secret, ExchangeHandler *handler,
                     void *context)
{
    Tunnel *tunnel = NEW(Tunnel);
    *tunnel = (Tunnel){.loop = loop, .handler = handler, .context = context, .retry_ms = FIRST_RETRY_MS};
    tunnel->greeting = xasprintf("%s %s", node_id, node_secret);
    tunnel->retry = alarm_new(loop, dial, tunnel);
    tunnel->random = random_seeded();
    return tunnel;
}

void tunnel_set_server(Tunnel *tunnel, const char *address)
{
    if (text_equal(tunnel->address, address))
        return;
    text_set(&tunnel->address, address);
    hang_up(tunnel, "the leader changed during the request, which may or may not have been carried out");
    dial(tunnel);
}

void tunnel_stop(Tunnel *tunnel)
{
    if (!tunnel)
        return;
    hang_up(tunnel, "this agent is stopping");
    lobby_clear(&tunnel->lobby);
    alarm_free(tunnel->retry);
    free(tunnel->greeting);
    free(tunnel->address);
    free(tunnel);
}

void tunnel_forward(Tunnel *tunnel, Exchange *exchange)
{
    if (tunnel->mux) {
        mux_send(tunnel->mux, exchange);
        return;
    }
    AUTO_FREE char *excuse = xasprintf("only a server can answer this, and this agent cannot reach %s%s",
                                       tunnel->address ? "its server at " : "any", text_or_empty(tunnel->address));
    lobby_add(&tunnel->lobby, tunnel->loop, "", excuse, exchange);
    dial(tunnel);
}
