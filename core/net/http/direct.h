/* HTTP/1.1 straight over a socket. Loading libcurl takes longer than all the rest of a typical command, so the usual
 * cases are done here. */
#pragma once

#include "net/http/client.h"
#include "net/tls/dialer.h"

/* A zeroed one is not connected. */
typedef struct {
    char *authority; /* HOST[:PORT], while connected */
    int fd;
    TlsDialer *tls;  /* NULL for plain HTTP */
    bool tls_failed; /* and the request had no effect: libcurl may do better, or else can say what is wrong */
    bool has_answered;
    Buf input;
    /* Of the request that is being made. */
    const HttpRequest *request;
    int64_t deadline_ns;
} DirectConnection;

/* Whether the request has no password or proxy, and is plain http to an agent or a named peer, or https to an agent
 * with the file of its authority. */
bool direct_suits(const HttpRequest *request);
/* As http_send. */
MUST_USE Error *direct_send(DirectConnection *connection, const HttpRequest *request, HttpResponse *response);
void direct_close(DirectConnection *connection);

/* What this shares with the path through libcurl. */
bool url_is_loopback(const char *url);
/* The request's line and headers, but for the empty line that ends them. */
void request_add_head(Buf *out, const HttpRequest *request);
/* Notes a line of the form "Name: value", and passes over any other. */
void response_add_header(HttpResponse *response, const char *line, size_t size);
MUST_USE Error *response_add_body(HttpResponse *response, const HttpRequest *request, const void *data, size_t size);
bool response_is_full(const HttpResponse *response, const HttpRequest *request);
MUST_USE Error *error_cut_short(void);
MUST_USE Error *error_cannot_connect(int number);
