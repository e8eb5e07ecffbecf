/* What the listener is made of. Private to listener.c, shards.c and reply.c. */
#pragma once

#include <microhttpd.h>
#include <sys/epoll.h>

#include "base/data/hash.h"
#include "base/data/list.h"
#include "base/data/tally.h"
#include "base/loop/acceptor.h"
#include "base/loop/pacer.h"
#include "base/os/net.h"
#include "net/http/body_budget.h"
#include "net/http/listener.h"

struct HttpListener {
    uv_loop_t *loop;
    ExchangeHandler *handler;
    void *context;
    int port;
    const char *large_path, *large_title;
    bool (*trusts)(void *context, const Exchange *exchange);
    int64_t most_in_all, most_per_address, request_timeout_ms, connections;
    Tally addresses;
    List awaited; /* the peers that owe a request, or the rest of one */
    Alarm *sweep;
    BodyBudget body_budget;
    Acceptor *acceptor;
    Hash restrictions; /* by descriptor, of the connections that libmicrohttpd has yet to announce */
    bool has_tls;
    List shards;
    Pacer pacer; /* of the shards' runs, and the websockets' */
    uv_poll_t *hangups;
    int hangups_fd;
    List suspended;
    List websockets;
    bool stopping;
};

enum {
    CONNECTIONS_PER_SHARD = 128
};

/* A daemon of libmicrohttpd, which has some of the listener's connections. */
typedef struct {
    HttpListener *listener;
    Link link;
    struct MHD_Daemon *daemon;
    int connections;
    int added; /* since it last ran, which is when it announces them at the latest */
    uv_poll_t *activity;
    Deferred *again;
    Alarm *timeout;
    PacedCall run;
} Shard;

typedef enum {
    READING_HEAD,
    READING_BODY,
    DISPATCHED
} Stage;

typedef struct Request Request;

typedef struct {
    int fd;
    Shard *shard;
    Request *request; /* NULL between requests */
    IpText address;
    char *restriction;
    Link awaited;
    uint64_t due_ms; /* by the loop's clock */
    bool left, one_too_many, too_slow;
} Peer;

/* One request on a connection. */
struct Request {
    HttpListener *listener;
    Peer *peer;
    struct MHD_Connection *connection;
    Link suspension;
    Stage stage;
    Exchange *exchange; /* NULL once the client has left, or a websocket has it */
    size_t body_limit;
    BodyBudgetShare share;
    bool too_large, crowded_out;
    bool has_waited; /* libmicrohttpd has asked for the answer before */
};

static inline void watch_peer(HttpListener *listener, Peer *peer, int operation)
{
    struct epoll_event event = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = peer};
    epoll_ctl(listener->hangups_fd, operation, peer->fd, &event);
}

/* listener.c */
/* NULL if it fails, with errno set. */
struct MHD_Daemon *listener_start_daemon(Shard *shard);

/* shards.c */
/* Starts the first shard, which stays. */
MUST_USE Error *shards_start(HttpListener *listener);
/* Takes the descriptor. */
void shards_add_connection(HttpListener *listener, int fd, const SocketAddress *peer);
void shards_stop(HttpListener *listener);

/* reply.c */
/* Gives libmicrohttpd the handler's answer, or suspends the connection until there is one. */
enum MHD_Result reply_begin(Request *request);
/* Takes a Request, whose exchange has something new. */
void reply_resume(void *context);
void reply_hang_up(Request *request);
/* Ends all that is suspended or upgraded. */
void replies_abandon(HttpListener *listener);
