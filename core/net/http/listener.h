/* Serves HTTP on the loop, and turns each request into an exchange. It hides libmicrohttpd. */
#pragma once

#include <uv.h>

#include "base/data/error.h"
#include "base/os/net.h"
#include "net/http/exchange.h"

enum {
    HTTP_MAX_CONNECTIONS = 20000
};

typedef struct HttpListener HttpListener;

/* It speaks TLS if the process does. Port 0 takes a free one. The process must ignore SIGPIPE. */
MUST_USE Error *http_listener_start(uv_loop_t *loop, const char *host, int port, ExchangeHandler *handler,
                                    void *context, HttpListener **listener);
/* One with no port and no TLS, which serves the connections that it is given. */
MUST_USE Error *http_listener_start_unbound(uv_loop_t *loop, ExchangeHandler *handler, void *context,
                                            HttpListener **listener);
/* Takes the connection. Limits and exchanges go by `peer`, which is an IP address. */
void http_listener_adopt(HttpListener *listener, int fd, const SocketAddress *peer);
/* Lifts the usual limit on a request's body for this path, which is borrowed, if `trusts` says so. That is given the
 * handler's context, and an exchange that has only its headers so far. Of a body that does not begin with `title`, only
 * the start is kept, for the handler to refuse. */
void http_listener_allow_large(HttpListener *listener, const char *path, const char *title,
                               bool (*trusts)(void *context, const Exchange *exchange));
/* Limits the connections, those from one address (0: no further), and how long a request may take to arrive. */
void http_listener_limit(HttpListener *listener, int64_t in_all, int64_t per_address, int64_t request_timeout_ms);
/* Gives an exchange_restriction to each request of a caller over loopback that base/loop/caller.h does not trust. */
void http_listener_check_callers(HttpListener *listener);
int http_listener_port(const HttpListener *listener);
/* Closes every connection, which tells the watchers of open exchanges. Not from a handler. Accepts NULL. */
void http_listener_stop(HttpListener *listener);
