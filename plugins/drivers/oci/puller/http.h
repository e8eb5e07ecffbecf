/* One HTTP request, whose body is read as it arrives. A thread has one under way at a time, and keeps its connections
 * for the next. */
#pragma once

#include <curl/curl.h>

#include "drivers/oci/puller/stream.h"

/* The same for all the requests to one registry. The files may be NULL. */
typedef struct {
    const char *ca_file; /* in place of the system's authorities */
    const char *cert_file, *key_file;
    bool insecure;
    int64_t silence_ms; /* 0 for no limit */
} HttpSettings;

typedef struct {
    const char *url;
    const char *accept;        /* optional, as is the rest */
    const char *authorization; /* never sent to another scheme, host or port, nor is the form */
    const char *form;          /* makes it a POST */
    int64_t offset;            /* asks for the body from here on */
    bool is_verified;          /* the body is checked against a digest, so a redirect may lead to plain HTTP */
    bool is_head;
    /* For the scheme, host and port of this other address, should a redirect lead there. */
    const char *other_url, *other_authorization;
} HttpRequest;

typedef struct {
    Stream body;
    long status;
    bool is_elsewhere; /* a redirect has led to another scheme, host or port */
} HttpResponse;

/* Follows redirects, and returns whatever the last answer is. Close its body. If there is no answer, it fails the call,
 * and sets `cause` unless that is NULL. */
HttpResponse *http_send(OrchCall *call, const HttpSettings *settings, const HttpRequest *request, CURLcode *cause);
void http_close(HttpResponse **response);
#define AUTO_RESPONSE __attribute__((cleanup(http_close)))

/* Of several with this name, the one at `index`; or NULL. It lasts until the next is asked for. */
const char *http_header(HttpResponse *response, const char *name, size_t index);
/* The address that answered, after any redirects. */
const char *http_url(HttpResponse *response);
/* What Retry-After asks for, or 0. */
int64_t http_retry_after_ms(HttpResponse *response);
/* Whether the URL is of plain HTTP to somewhere other than this machine. */
bool http_is_exposed(const char *url);
void http_end_thread(void);
