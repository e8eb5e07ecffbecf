/* An HTTP client, for the command line and for worker threads: every call blocks. It hides libcurl. A client is used
 * by one thread at a time, and keeps its connection between requests. */
#pragma once

#include <stdatomic.h>

#include "base/data/buf.h"
#include "base/data/error.h"
#include "base/data/string_map.h"

typedef struct HttpClient HttpClient;

typedef struct {
    const char *method; /* NULL for GET */
    const char *url;
    StringMap headers; /* borrowed, like all the rest */
    const void *body;
    size_t body_size;
    int64_t timeout_ms; /* for the whole request; 0 for none */
    bool to_agent;      /* then libcurl is seldom loaded: see direct.h */

    bool http2; /* from the first byte; then trailers are among the response's headers */

    /* For a health check, or a certificate with another name than the address. `peer` is the HOST:PORT to connect to,
     * with no proxy. Plain http then needs no libcurl. */
    const char *peer;
    const char *socket_path;      /* a Unix socket to connect to in place of the URL's host */
    size_t body_limit;            /* the rest of a longer body is not read; 0 for none */
    const atomic_bool *cancelled; /* ends the request within a second of being set; may be NULL */

    /* For https. NULL leaves each to the system. */
    const char *ca_file, *ca_folder, *certificate_file, *key_file;
    bool skip_verification;

    /* If set, gets the body of a 2xx answer as it arrives, in place of the response. An error ends the request. */
    Error *(*sink)(void *context, const void *data, size_t size);
    void *sink_context;
} HttpRequest;

typedef struct {
    int status;
    StringMap headers; /* with names in lower case */
    Buf body;
} HttpResponse;

HttpClient *http_client_new(void);
void http_client_free(HttpClient *client);

/* Any status is a success. ERROR_UNAVAILABLE means that no connection could be made. Free the response either way. */
MUST_USE Error *http_send(HttpClient *client, const HttpRequest *request, HttpResponse *response);
/* The same on a connection of its own. */
MUST_USE Error *http_send_once(const HttpRequest *request, HttpResponse *response);
/* Only connects to the request's `peer`, and hangs up. */
MUST_USE Error *http_reach(const HttpRequest *request);
void http_response_free(HttpResponse *response);
#define AUTO_RESPONSE CLEANUP(http_response_free)

typedef struct WebSocketClient WebSocketClient;

/* Opens a websocket at an http or https address. Each message goes to the request's `sink`, from
 * websocket_client_pump. The client serves nothing else until the websocket is freed. */
MUST_USE Error *websocket_client_open(HttpClient *client, const HttpRequest *request, WebSocketClient **websocket);
void websocket_client_free(WebSocketClient *websocket);
/* Queues a text message. */
void websocket_client_send(WebSocketClient *websocket, const void *data, size_t size);
/* Reads and writes what it can without waiting. Sets `open` to false once the other end has closed. */
MUST_USE Error *websocket_client_pump(WebSocketClient *websocket, bool *open);
/* What to poll before the next pump: for reading, and for writing while messages are queued. */
int websocket_client_fd(const WebSocketClient *websocket);
bool websocket_client_has_queue(const WebSocketClient *websocket);
