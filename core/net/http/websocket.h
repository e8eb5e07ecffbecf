/* The server's side of a websocket: carries an upgraded exchange's messages over a socket. */
#pragma once

#include "base/loop/pacer.h"
#include "net/http/exchange.h"

typedef struct WebSocket WebSocket;

/* What the handshake answers to a Sec-WebSocket-Key. The caller frees it. */
char *websocket_accept_key(const char *key);

/* Becomes the exchange's transport. `early` is what was read past the request. `ended` is called once, when the
 * websocket has been freed and the socket may be closed. */
WebSocket *websocket_serve(uv_loop_t *loop, Pacer *pacer, int fd, const char *early, size_t early_size,
                           Exchange *exchange, Callback *ended, void *context);
/* Ends it at once. */
void websocket_close(WebSocket *websocket);
