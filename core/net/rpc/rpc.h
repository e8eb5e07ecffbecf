/* Calls between agents: a method number and bytes go one way, and bytes or an error come back. Callers encode their
 * own records. Everything here runs on the loop, and no callback runs before the function that asked for it returns. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <uv.h>

#include "base/data/error.h"
#include "base/data/id.h"

enum {
    /* The versions of the protocol that this build speaks. A connection's hello picks the highest common one. */
    RPC_VERSION_OLDEST = 1,
    RPC_VERSION_NEWEST = 1,
    /* A larger request or reply fails the call, with an error that says so. */
    RPC_MAX_MESSAGE_BYTES = 64 << 20,
    /* A connection with more requests that are unanswered, or whose answers it has not read, is closed. */
    RPC_MAX_OPEN_REQUESTS = 10000,
    /* Methods run from 1 to RPC_METHOD_LIMIT - 1. Those from RPC_METHOD_RESERVED up belong to this folder. */
    RPC_METHOD_RESERVED = 100,
    RPC_METHOD_LIMIT = 128,
};

typedef struct RpcServer RpcServer;
typedef struct RpcRequest RpcRequest;

/* The handler owns the request until it answers it, now or later, with rpc_reply or rpc_reply_error: exactly once,
 * even if the caller has gone or the server has stopped. `data` lives until then. */
typedef void RpcHandler(void *context, RpcRequest *request, const void *data, size_t size);

/* Without TLS, it refuses the hello of a caller over loopback that base/loop/caller.h does not trust. */
RpcServer *rpc_server_new(uv_loop_t *loop);
/* On an IP address. Port 0 takes a free one. */
MUST_USE Error *rpc_server_listen(RpcServer *server, const char *host, int port);
/* Limits the connections from one address (0: not at all), and how long one may take to say hello. */
void rpc_server_limit(RpcServer *server, int64_t per_address, int64_t hello_timeout_ms);
int rpc_server_port(const RpcServer *server);
/* Whether, since this was last asked, more requests have waited than one turn of the loop takes. */
bool rpc_server_fell_behind(RpcServer *server);
/* Is asked before each request of a caller whose certificate has an id. An error refuses it. */
typedef Error *RpcGate(void *context, Id holder);
void rpc_server_set_gate(RpcServer *server, RpcGate *gate, void *context);
/* Sets a method's handler, or with NULL removes it. A call of a method that has none gets an error. */
void rpc_server_handle(RpcServer *server, int method, RpcHandler *handler, void *context);
/* Closes every connection, tells the watchers of unanswered requests, and frees the server. Accepts NULL. */
void rpc_server_stop(RpcServer *server);

/* Copies the bytes. */
void rpc_reply(RpcRequest *request, const void *data, size_t size);
/* Takes the error. The caller gets its code and message. */
void rpc_reply_error(RpcRequest *request, Error *error);
/* Calls `gone`, at most once, if the connection closes or the server stops before the request is answered. A long
 * poll answers then, to free the request. Set it before the handler returns. */
void rpc_request_watch(RpcRequest *request, void (*gone)(void *context), void *context);
/* How long the caller said that it would wait, when it sent the request. A long poll answers well before that. */
int64_t rpc_request_timeout_ms(const RpcRequest *request);
/* The caller's IP address. */
const char *rpc_request_peer(const RpcRequest *request);
/* Whether the caller has shown a server's certificate. Without TLS nobody can, and everybody is believed. */
bool rpc_request_is_from_server(const RpcRequest *request);
/* The id in the caller's certificate, if it has one: see certificate_holder. */
Id rpc_request_holder(const RpcRequest *request);
/* The version that the connection's hello settled on. */
int rpc_request_version(const RpcRequest *request);

typedef struct RpcClient RpcClient;
typedef struct RpcCall RpcCall;

/* Owns `error`, which is NULL on success; `data` is borrowed for the call. It may call, cancel, dial or free. */
typedef void RpcDone(void *context, Error *error, const void *data, size_t size);

/* One connection to one server at a time, which carries any number of calls at once. It is made when a call needs it,
 * and made again after a loss. */
RpcClient *rpc_client_new(uv_loop_t *loop);
/* Chooses the server: "HOST:PORT", with a name, an IPv4 address or a bracketed IPv6 one. Any present connection is
 * dropped, even one to the same address, and the calls in flight fail. */
void rpc_client_dial(RpcClient *client, const char *address);
/* What was last dialled, or NULL. */
const char *rpc_client_address(const RpcClient *client);
/* Cancels the calls in flight, without their callbacks. Accepts NULL. */
void rpc_client_free(RpcClient *client);

/* Copies the bytes, and calls `done` once: with the answer, or when the deadline passes, the connection is lost, or
 * none could be made within two seconds. A failed call may have been carried out. It is never sent twice.
 * The handle is valid until `done` is called. */
RpcCall *rpc_call(RpcClient *client, int method, const void *data, size_t size, int64_t timeout_ms, RpcDone *done,
                  void *context);
/* Forgets a call: `done` is not called. Accepts NULL. */
void rpc_cancel(RpcCall *call);
