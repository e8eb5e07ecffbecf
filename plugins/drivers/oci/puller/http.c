/* HTTP requests, by way of libcurl. Redirects are followed here, so that it is plain what goes where. */
#include "drivers/oci/puller/http.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <sys/param.h>

#include "orch/artifact.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

enum {
    REDIRECTS_MAX = 10,
    CONNECT_SECONDS = 30,
    RECEIVE_BYTES = 128 << 10,
    POLL_MS = 1000,
    RETRY_AFTER_MAX_SECONDS = 1 << 20,
};

typedef struct {
    HttpResponse response;
    CURL *curl;
    struct curl_slist *headers;
    int64_t silence_ms;
    char *bytes; /* received, and not yet read */
    size_t size, capacity;
    bool is_done;
    CURLcode result;
    char detail[CURL_ERROR_SIZE];
} Transfer;

static _Thread_local CURLM *connections;

void http_end_thread(void)
{
    curl_multi_cleanup(connections);
    connections = NULL;
}

static size_t on_bytes(char *bytes, size_t one, size_t size, void *context)
{
    Transfer *transfer = context;
    if (transfer->size + one * size > transfer->capacity) {
        transfer->capacity = 2 * (transfer->size + size);
        transfer->bytes = orch_allocated(realloc(transfer->bytes, transfer->capacity));
    }
    if (size > 0)
        memcpy(transfer->bytes + transfer->size, bytes, size);
    transfer->size += size;
    return size;
}

/* Waits until there are bytes to read, or the body has ended. Bytes that came before a failure are read first. */
static bool receive(Transfer *transfer, OrchCall *call)
{
    int64_t began_ms = orch_monotonic_ms();
    while (transfer->size == 0 && !transfer->is_done) {
        int count;
        curl_multi_perform(connections, &count);
        const CURLMsg *message = curl_multi_info_read(connections, &count);
        if (message) {
            transfer->is_done = true;
            transfer->result = message->data.result;
        } else if (transfer->size > 0) {
            break;
        } else if (transfer->silence_ms && orch_monotonic_ms() - began_ms >= transfer->silence_ms) {
            transfer->result = CURLE_OPERATION_TIMEDOUT;
            return orch_fail(call, ORCH_CANCELLED, "it ran past its pull_activity_timeout of %gs",
                             (double)transfer->silence_ms / 1000);
        } else {
            struct curl_waitfd cancel = {call->cancel_fd(call), CURL_WAIT_POLLIN, 0};
            curl_multi_poll(connections, &cancel, cancel.fd >= 0, (int)MIN(POLL_MS, transfer->silence_ms ?: POLL_MS),
                            NULL);
            if (cancel.revents)
                return orch_fail(call, ORCH_CANCELLED, "cancelled");
        }
    }
    return transfer->size > 0 || transfer->result == CURLE_OK ||
           orch_fail_for_now(call, ORCH_UNAVAILABLE, "%s",
                             *transfer->detail ? transfer->detail : curl_easy_strerror(transfer->result));
}

static ssize_t read_body(Stream *stream, OrchCall *call, const void **bytes)
{
    Transfer *transfer = (Transfer *)stream;
    if (!receive(transfer, call))
        return -1;
    ssize_t size = (ssize_t)transfer->size;
    *bytes = transfer->bytes;
    transfer->size = 0;
    return size;
}

static void close_body(Stream *stream)
{
    Transfer *transfer = (Transfer *)stream;
    curl_multi_remove_handle(connections, transfer->curl);
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    free(transfer->bytes);
    free(transfer);
}

void http_close(HttpResponse **response)
{
    if (*response)
        close_body(&(*response)->body);
    *response = NULL;
}

static void add_header(Transfer *transfer, const char *name, const char *value)
{
    ORCH_AUTO_FREE char *line = value ? orch_format("%s: %.*s", name, (int)strcspn(value, "\r\n"), value) : NULL;
    if (line)
        transfer->headers = orch_allocated(curl_slist_append(transfer->headers, line));
}

static char *url_part(const char *url, CURLUPart part)
{
    CURLU *parsed = orch_allocated(curl_url());
    char *text = NULL;
    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parsed, part, &text, CURLU_DEFAULT_PORT);
    char *copy = orch_format("%s", text ?: "");
    curl_free(text);
    curl_url_cleanup(parsed);
    return copy;
}

static bool is_loopback(const char *url)
{
    ORCH_AUTO_FREE char *host = url_part(url, CURLUPART_HOST);
    struct in_addr address;
    return orch_equal(host, "localhost") || orch_equal(host, "[::1]") ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

bool http_is_exposed(const char *url)
{
    ORCH_AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME);
    return !orch_equal(scheme, "https") && !is_loopback(url);
}

static bool has_same_origin(const char *url, const char *other)
{
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    for (size_t i = 0; i < ORCH_COUNT_OF(parts); i++) {
        ORCH_AUTO_FREE char *own = url_part(url, parts[i]), *others = url_part(other, parts[i]);
        if (!orch_equal(own, others))
            return false;
    }
    return true;
}

static void set_tls(CURL *curl, const HttpSettings *settings)
{
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, settings->insecure ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, settings->insecure ? 0L : 2L);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, settings->cert_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, settings->key_file);
    if (settings->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file);
}

static Transfer *begin(const HttpSettings *settings, const HttpRequest *request, const char *url)
{
    Transfer *transfer = orch_allocated(malloc(sizeof *transfer));
    CURL *curl = orch_allocated(curl_easy_init());
    bool is_elsewhere = !has_same_origin(url, request->url);
    *transfer =
        (Transfer){{{read_body, close_body}, .is_elsewhere = is_elsewhere}, curl, .silence_ms = settings->silence_ms};
    ORCH_AUTO_FREE char *range = request->offset ? orch_format("bytes=%" PRId64 "-", request->offset) : NULL;
    /* An agent trusts this program's user, and a registry chooses where it is sent. */
    add_header(transfer, ORCH_RESTRICTED_HEADER, "the request is for an image");
    add_header(transfer, "Accept", request->accept);
    add_header(transfer, "Range", range);
    if (!is_elsewhere)
        add_header(transfer, "Authorization", request->authorization);
    else if (request->other_url && has_same_origin(url, request->other_url))
        add_header(transfer, "Authorization", request->other_authorization);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)request->is_head);
    if (request->form && !is_elsewhere)
        curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, request->form);
    if (is_loopback(url))
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    set_tls(curl, settings);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "orch/" PLUGIN_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    connections = connections ?: orch_allocated(curl_multi_init());
    curl_multi_add_handle(connections, curl);
    return transfer;
}

HttpResponse *http_send(OrchCall *call, const HttpSettings *settings, const HttpRequest *request, CURLcode *cause)
{
    ORCH_AUTO_FREE char *url = orch_format("%s", request->url);
    for (int redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
        Transfer *transfer = begin(settings, request, url);
        HttpResponse *response = &transfer->response;
        if (!receive(transfer, call)) {
            if (cause)
                *cause = transfer->result;
            http_close(&response);
            return NULL;
        }
        curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &response->status);
        const char *location = response->status / 100 == 3 ? http_header(response, "Location", 0) : NULL;
        if (!location)
            return response;
        /* A second address is read as relative to the first. */
        CURLU *next = orch_allocated(curl_url());
        char *resolved = NULL;
        if (!curl_url_set(next, CURLUPART_URL, url, 0) && !curl_url_set(next, CURLUPART_URL, location, 0))
            curl_url_get(next, CURLUPART_URL, &resolved, 0);
        free(url);
        url = orch_format("%s", resolved ?: "");
        curl_free(resolved);
        curl_url_cleanup(next);
        http_close(&response);
        if (!request->is_verified && !settings->insecure && !http_is_exposed(request->url) && http_is_exposed(url)) {
            orch_fail(call, ORCH_DENIED, "it was redirected to an address that is not HTTPS");
            return NULL;
        }
    }
    orch_fail(call, ORCH_FAILED, "it was redirected more than %d times", REDIRECTS_MAX);
    return NULL;
}

const char *http_header(HttpResponse *response, const char *name, size_t index)
{
    struct curl_header *header;
    CURLHcode code = curl_easy_header(((Transfer *)response)->curl, name, index, CURLH_HEADER, -1, &header);
    return code == CURLHE_OK ? header->value : NULL;
}

const char *http_url(HttpResponse *response)
{
    const char *url = NULL;
    curl_easy_getinfo(((Transfer *)response)->curl, CURLINFO_EFFECTIVE_URL, &url);
    return url ?: "";
}

int64_t http_retry_after_ms(HttpResponse *response)
{
    curl_off_t seconds = 0;
    curl_easy_getinfo(((Transfer *)response)->curl, CURLINFO_RETRY_AFTER, &seconds);
    return MIN(MAX(seconds, 0), RETRY_AFTER_MAX_SECONDS) * 1000;
}
