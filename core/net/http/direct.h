/* Plain HTTP/1.1 straight over a socket. Loading libcurl takes longer than all the rest of a typical command, so the
 * one case that needs none of it is done here. */
#pragma once

#include "net/http/client.h"

/* A zeroed one is not connected. */
typedef struct {
    char *authority; /* HOST[:PORT], while connected */
    int fd;
    Buf input;
    /* Of the request that is being made. */
    const HttpRequest *request;
    int64_t deadline_ns;
} DirectConnection;

/* Whether the request is plain http, to an agent or a named peer, with no password or proxy. */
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
