/* Joins each node's channel to a mux, and finds it again by the id and secret that it greeted with. */
#include "net/tunnel/relay.h"

#include "base/data/hash.h"
#include "base/data/memory.h"
#include "base/os/log.h"
#include "net/http/pending_queue.h"
#include "net/rpc/channel.h"

struct Relay {
    uv_loop_t *loop;
    ExchangeHandler *handler;
    void *context;
    ChannelListener *listener;
    Hash nodes; /* greeting to the newest link that gave it */
    List pending;
};

typedef struct NodeLink NodeLink;
struct NodeLink {
    Relay *relay;
    NodeLink *older; /* with the same greeting; it serves again if this one closes */
    char *greeting;
    Channel *channel;
    Mux *mux;
};

static void link_fill(void *context, Buf *out, size_t limit)
{
    mux_fill(((NodeLink *)context)->mux, out, limit);
}

static Error *link_received(void *context, const void *data, size_t size)
{
    return mux_receive(((NodeLink *)context)->mux, data, size);
}

static void link_wake(void *context)
{
    channel_wake(((NodeLink *)context)->channel);
}

static void link_closed(void *context, Error *reason)
{
    AUTO_FREE NodeLink *link = context;
    NodeLink *newest = hash_remove_text(&link->relay->nodes, link->greeting), **place = &newest;
    while (*place != link)
        place = &(*place)->older;
    *place = link->older;
    if (newest)
        hash_put_text(&link->relay->nodes, link->greeting, newest);
    reason = error_wrap(reason, "the link to the node is down");
    mux_free(link->mux, reason->message);
    log_failure(LEVEL_DEBUG, "relay", reason);
    free(link->greeting);
}

static void *link_accept(void *context, Channel *channel, const char *greeting, bool from_server)
{
    Relay *relay = context;
    NodeLink *link = NEW(NodeLink);
    *link = (NodeLink){.relay = relay, .greeting = xstrdup(greeting), .channel = channel};
    link->mux = mux_new(false, relay->handler, relay->context, link_wake, link);
    /* A server judges a request again. A mere node does not, and must not collect the tokens of those who ask it. */
    if (!from_server)
        mux_withhold_credentials(link->mux);
    link->older = hash_put_text(&relay->nodes, greeting, link);
    pending_queue_release(&relay->pending, greeting, link->mux);
    return link;
}

Relay *relay_start(uv_loop_t *loop, RpcServer *rpc, ExchangeHandler *handler, void *context)
{
    static const ChannelUser user = {.fill = link_fill, .received = link_received, .closed = link_closed};
    Relay *relay = NEW(Relay);
    *relay = (Relay){.loop = loop, .handler = handler, .context = context};
    relay->listener = channel_listen(loop, rpc, &user, link_accept, relay);
    return relay;
}

void relay_stop(Relay *relay)
{
    if (!relay)
        return;
    channel_listener_free(relay->listener);
    pending_queue_clear(&relay->pending);
    hash_free(&relay->nodes);
    free(relay);
}

void relay_send(Relay *relay, const char *node_id, const char *node_secret, Exchange *exchange)
{
    AUTO_FREE char *greeting = xasprintf("%s %s", node_id, node_secret);
    NodeLink *link = hash_get_text(&relay->nodes, greeting);
    if (link) {
        mux_send(link->mux, exchange);
        return;
    }
    AUTO_FREE char *excuse = xasprintf("node %s is not connected to this server", node_id);
    pending_queue_add(&relay->pending, relay->loop, greeting, excuse, exchange);
}
