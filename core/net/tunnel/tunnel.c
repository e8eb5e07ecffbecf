/* Keeps a channel to the server open, with a mux on it. Its greeting is the node's id and secret. */
#include "net/tunnel/tunnel.h"

#include "base/data/random.h"
#include "base/data/text.h"
#include "base/os/log.h"
#include "net/http/pending_queue.h"
#include "net/rpc/channel.h"

enum {
    FIRST_RETRY_MS = 50,
    LAST_RETRY_MS = 2000,
    /* News of the next leader can overtake the replies of one that has handed over. */
    PARTING_MS = 300,
};

#define LEADER_CHANGED "the leader changed during the request, which may or may not have been carried out"

typedef struct {
    Tunnel *tunnel;
    Channel *channel;
    Mux *mux; /* once the server has accepted the channel */
} Line;

struct Tunnel {
    uv_loop_t *loop;
    char *greeting, *address;
    ExchangeHandler *handler;
    void *context;
    Line *line, *former_line; /* each may be NULL; the second only finishes what it carries */
    List pending;
    Alarm *retry, *parting;
    int64_t retry_ms;
    Random random;
};

static void hang_up(Line *line, const char *reason)
{
    if (!line)
        return;
    mux_free(line->mux, reason);
    channel_close(line->channel);
    free(line);
}

static void link_fill(void *context, Buf *out, size_t limit)
{
    mux_fill(((Line *)context)->mux, out, limit);
}

static Error *link_received(void *context, const void *data, size_t size)
{
    return mux_receive(((Line *)context)->mux, data, size);
}

static void link_wake(void *context)
{
    channel_wake(((Line *)context)->channel);
}

static void link_opened(void *context)
{
    Line *line = context;
    Tunnel *tunnel = line->tunnel;
    tunnel->retry_ms = FIRST_RETRY_MS;
    line->mux = mux_new(true, tunnel->handler, tunnel->context, link_wake, line);
    pending_queue_release(&tunnel->pending, "", line->mux);
}

static void link_closed(void *context, Error *reason)
{
    Line *line = context;
    Tunnel *tunnel = line->tunnel;
    bool is_former = line == tunnel->former_line;
    line->channel = NULL;
    hang_up(is_former ? TAKE(tunnel->former_line) : TAKE(tunnel->line), is_former ? LEADER_CHANGED : reason->message);
    log_failure(LEVEL_DEBUG, "tunnel", reason);
    if (is_former)
        return;
    /* At random, so that a fleet does not come back all at once. */
    alarm_set(tunnel->retry, tunnel->retry_ms / 2 + random_below(&tunnel->random, tunnel->retry_ms / 2));
    tunnel->retry_ms = MIN(tunnel->retry_ms * 2, LAST_RETRY_MS);
}

static void dial(void *context)
{
    static const ChannelUser user = {
        .fill = link_fill, .received = link_received, .closed = link_closed, .opened = link_opened};
    Tunnel *tunnel = context;
    if (tunnel->line || !tunnel->address)
        return;
    tunnel->line = NEW(Line);
    tunnel->line->tunnel = tunnel;
    tunnel->line->channel = channel_dial(tunnel->loop, tunnel->address, tunnel->greeting, &user, tunnel->line);
}

static void part(void *context)
{
    Tunnel *tunnel = context;
    hang_up(TAKE(tunnel->former_line), LEADER_CHANGED);
}

Tunnel *tunnel_start(uv_loop_t *loop, const char *node_id, const char *node_secret, ExchangeHandler *handler,
                     void *context)
{
    Tunnel *tunnel = NEW(Tunnel);
    *tunnel = (Tunnel){.loop = loop, .handler = handler, .context = context, .retry_ms = FIRST_RETRY_MS};
    tunnel->greeting = xasprintf("%s %s", node_id, node_secret);
    tunnel->retry = alarm_new(loop, dial, tunnel);
    tunnel->parting = alarm_new(loop, part, tunnel);
    tunnel->random = random_seeded();
    return tunnel;
}

void tunnel_set_server(Tunnel *tunnel, const char *address)
{
    if (text_equal(tunnel->address, address))
        return;
    text_set(&tunnel->address, address);
    Line *line = TAKE(tunnel->line);
    if (line && line->mux && mux_is_busy(line->mux)) {
        part(tunnel);
        tunnel->former_line = line;
        alarm_set(tunnel->parting, PARTING_MS);
    } else {
        hang_up(line, LEADER_CHANGED);
    }
    dial(tunnel);
}

void tunnel_stop(Tunnel *tunnel)
{
    if (!tunnel)
        return;
    part(tunnel);
    hang_up(TAKE(tunnel->line), "this agent is stopping");
    pending_queue_clear(&tunnel->pending);
    alarm_free(tunnel->retry);
    alarm_free(tunnel->parting);
    free(tunnel->greeting);
    free(tunnel->address);
    free(tunnel);
}

void tunnel_forward(Tunnel *tunnel, Exchange *exchange)
{
    if (tunnel->line && tunnel->line->mux) {
        mux_send(tunnel->line->mux, exchange);
        return;
    }
    AUTO_FREE char *excuse = xasprintf("only a server can answer this, and this agent cannot reach %s%s",
                                       tunnel->address ? "its server at " : "any", text_or_empty(tunnel->address));
    pending_queue_add(&tunnel->pending, tunnel->loop, "", excuse, exchange);
    dial(tunnel);
}
