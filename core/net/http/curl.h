/* libcurl, loaded when it is first needed. With the libraries that it brings, it would cost every agent megabytes and
 * every command milliseconds. */
#pragma once

#include <curl/curl.h>

#include "net/http/direct.h"

#define CURL_FUNCTIONS(each)                                                                                           \
    each(global_init) each(easy_init) each(easy_reset) each(easy_cleanup) each(easy_setopt) each(easy_getinfo)         \
        each(easy_perform) each(easy_send) each(easy_recv) each(easy_strerror) each(slist_append) each(slist_free_all)

#define CURL_MEMBER(name) __typeof__(curl_##name) *name;
typedef struct {
    CURL_FUNCTIONS(CURL_MEMBER)
} Curl;

/* Its members are set once curl_load has succeeded. */
extern Curl curl;

/* Any thread. */
MUST_USE Error *curl_load(void);

struct HttpClient {
    DirectConnection direct;
    CURL *handle;
    struct curl_slist route; /* to the request's peer */
    char detail[CURL_ERROR_SIZE];
};

/* Resets the handle, and sets what every request has: the address, the timeouts and the settings of TLS. */
MUST_USE Error *curl_prepare(HttpClient *client, const HttpRequest *request);
MUST_USE Error *curl_failure(const HttpClient *client, CURLcode code);
