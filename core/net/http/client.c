/* Plain requests through libcurl. */
#include "net/http/client.h"

#include "base/data/text.h"
#include "net/http/curl.h"

enum {
    CONNECT_TIMEOUT_MS = 10000
};

typedef struct {
    const HttpRequest *request;
    HttpResponse *response;
    CURL *handle;
    Error *sink_error;
} Transfer;

HttpClient *http_client_new(void)
{
    return NEW(HttpClient);
}

void http_client_free(HttpClient *client)
{
    if (!client)
        return;
    if (client->handle)
        curl.easy_cleanup(client->handle);
    direct_close(&client->direct);
    free(client->route.data);
    free(client);
}

void http_response_free(HttpResponse *response)
{
    string_map_free(&response->headers);
    buf_free(&response->body);
}

Error *curl_prepare(HttpClient *client, const HttpRequest *request)
{
    TRY(curl_load());
    if (!client->handle && !(client->handle = curl.easy_init()))
        out_of_memory();
    CURL *handle = client->handle;
    curl.easy_reset(handle);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, client->detail);
    curl.easy_setopt(handle, CURLOPT_URL, request->url);
    curl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl.easy_setopt(handle, CURLOPT_HTTP_VERSION,
                     (long)(request->http2 ? CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE : CURL_HTTP_VERSION_1_1));
    curl.easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl.easy_setopt(handle, CURLOPT_USERAGENT, "orch/" ORCH_VERSION);
    curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl.easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)MIN(request->timeout_ms, INT32_MAX));
    free(client->route.data);
    client->route.data = request->peer ? xasprintf("::%s", request->peer) : NULL;
    curl.easy_setopt(handle, CURLOPT_CONNECT_TO, request->peer ? &client->route : NULL);
    /* A proxy's loopback is not ours. */
    curl.easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, request->socket_path);
    if (request->peer || url_is_loopback(request->url))
        curl.easy_setopt(handle, CURLOPT_PROXY, "");

    /* An authority that is named replaces all of the system's. */
    if (request->ca_file || request->ca_folder) {
        curl.easy_setopt(handle, CURLOPT_CAINFO, request->ca_file);
        curl.easy_setopt(handle, CURLOPT_CAPATH, request->ca_folder);
    }
    curl.easy_setopt(handle, CURLOPT_SSLCERT, request->certificate_file);
    curl.easy_setopt(handle, CURLOPT_SSLKEY, request->key_file);
    curl.easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, request->skip_verification ? 0L : 1L);
    curl.easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, request->skip_verification ? 0L : 2L);
    return NULL;
}

Error *curl_failure(const HttpClient *client, CURLcode code)
{
    long number = 0;
    curl.easy_getinfo(client->handle, CURLINFO_OS_ERRNO, &number);
    if (code == CURLE_COULDNT_CONNECT && number)
        return error_cannot_connect((int)number);
    if (code == CURLE_PARTIAL_FILE || code == CURLE_GOT_NOTHING)
        return error_cut_short();
    ErrorCode kind = ERROR_FAILED;
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST)
        kind = ERROR_UNAVAILABLE;
    else if (code == CURLE_OPERATION_TIMEDOUT)
        kind = ERROR_TIMEOUT;
    return error_new(kind, "%s", text_or(client->detail, curl.easy_strerror(code)));
}

static size_t header_arrived(char *line, size_t one, size_t size, void *context)
{
    (void)one;
    Transfer *transfer = context;
    response_add_header(transfer->response, line, size);
    long status = 0;
    curl.easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
    transfer->response->status = (int)status;
    return size;
}

static size_t body_arrived(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    Transfer *transfer = context;
    transfer->sink_error = response_add_body(transfer->response, transfer->request, data, size);
    return transfer->sink_error || response_is_full(transfer->response, transfer->request) ? 0 : size;
}

static int is_cancelled(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return *((const Transfer *)context)->request->cancelled;
}

Error *http_send(HttpClient *client, const HttpRequest *request, HttpResponse *response)
{
    if (!request->http2 && !client->direct.tls_failed && direct_suits(request)) {
        Error *error = direct_send(&client->direct, request, response);
        if (!client->direct.tls_failed)
            return error;
        error_free(error);
    }
    TRY(curl_prepare(client, request));
    CURL *handle = client->handle;
    struct curl_slist *headers = curl.slist_append(NULL, "Expect:");
    VEC_EACH (header, &request->headers) {
        AUTO_FREE char *line = xasprintf("%s: %s", header.key, header.value);
        headers = curl.slist_append(headers, line);
    }
    curl.easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    curl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    curl.easy_setopt(handle, CURLOPT_NOBODY, (long)text_equal(request->method, "HEAD"));
    if (request->body) {
        curl.easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        curl.easy_setopt(handle, CURLOPT_POSTFIELDS, request->body);
    }
    Transfer transfer = {.request = request, .response = response, .handle = handle};
    curl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, header_arrived);
    curl.easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, body_arrived);
    curl.easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
    curl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_cancelled);
    curl.easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
    curl.easy_setopt(handle, CURLOPT_NOPROGRESS, (long)!request->cancelled);

    CURLcode code = curl.easy_perform(handle);
    /* Many servers end an answer by closing the socket without a word of TLS, and a part of the body will do. */
    if (response_is_full(response, request) || (code == CURLE_RECV_ERROR && request->body_limit && response->status))
        code = CURLE_OK;
    Error *error = transfer.sink_error ? transfer.sink_error : code ? curl_failure(client, code) : NULL;
    curl.easy_reset(handle);
    curl.slist_free_all(headers);
    return error;
}

Error *http_send_once(const HttpRequest *request, HttpResponse *response)
{
    HttpClient *client = http_client_new();
    Error *error = http_send(client, request, response);
    http_client_free(client);
    return error;
}
