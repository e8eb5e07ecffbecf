/* Calls Vault's HTTP API, with libcurl. */
#include "api.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include "orch/util/text.h"

enum {
    CONNECT_TIMEOUT_S = 10,
    TIMEOUT_S = 30,
    MOST_REDIRECTS = 3,
    MOST_ANSWER_BYTES = 8 << 20,
};

/* clang-format off */
#define FUNCTIONS(EACH) \
    EACH(global_init) EACH(easy_init) EACH(easy_setopt) EACH(easy_perform) EACH(easy_getinfo) EACH(easy_cleanup) \
    EACH(easy_strerror) EACH(slist_append) EACH(slist_free_all) EACH(url) EACH(url_set) EACH(url_get) \
    EACH(url_cleanup) EACH(free)
/* clang-format on */
#define DECLARE(name) __typeof__(curl_##name) *(name);
static struct {
    FUNCTIONS(DECLARE)
} libcurl;

bool api_load(OrchCall *call)
{
    if (libcurl.free)
        return true;
    void *library = dlopen(CURL_SONAME, RTLD_LAZY);
#define RESOLVE(name) &&(*(void **)&libcurl.name = dlsym(library, "curl_" #name))
    if (!(library FUNCTIONS(RESOLVE)))
        return orch_fail(call, ORCH_UNAVAILABLE, "cannot load libcurl: %s", dlerror());
    return libcurl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
           orch_fail(call, ORCH_FAILED, "libcurl does not start");
}

typedef struct {
    CURL *handle;
    CURLU *url;
    struct curl_slist *headers, *route;
    char *body, *answer;
    size_t answer_size;
    char problem[CURL_ERROR_SIZE];
} Transfer;

static void transfer_free(Transfer *transfer)
{
    libcurl.easy_cleanup(transfer->handle);
    libcurl.url_cleanup(transfer->url);
    libcurl.slist_free_all(transfer->headers);
    libcurl.slist_free_all(transfer->route);
    free(transfer->body);
    free(transfer->answer);
}

static size_t take_bytes(const char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    Transfer *transfer = context;
    if (transfer->answer_size + size > MOST_ANSWER_BYTES)
        return 0;
    transfer->answer = orch_allocated(realloc(transfer->answer, transfer->answer_size + size + 1));
    memcpy(transfer->answer + transfer->answer_size, bytes, size);
    transfer->answer_size += size;
    return size;
}

static int is_cancelled(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    OrchCall *call = context;
    return call->cancelled(call);
}

static bool add_header(Transfer *transfer, const char *name, const char *value)
{
    ORCH_AUTO_FREE char *line = value && *value ? orch_format("%s: %s", name, value) : NULL;
    if (line)
        transfer->headers = libcurl.slist_append(transfer->headers, line);
    return !line || !strpbrk(line, "\r\n");
}

/* The path is a job's text, so it is encoded. It cannot name another host. */
static bool set_url(const Session *session, Transfer *transfer, const char *path)
{
    const char *address = orch_get_string(session->cluster, "address"), *query = strchr(path, '?');
    const char *server_name = orch_get_nonempty(session->cluster, "tls_server_name");
    char *base = NULL, *host = NULL;
    bool is_set = !libcurl.url_set(transfer->url, CURLUPART_URL, address, 0) &&
                  !libcurl.url_get(transfer->url, CURLUPART_PATH, &base, CURLU_URLDECODE) &&
                  !libcurl.url_get(transfer->url, CURLUPART_HOST, &host, 0);
    if (is_set) {
        ORCH_AUTO_FREE char *whole =
            orch_format("%s%sv1/%.*s", base, base[strlen(base) - 1] == '/' ? "" : "/", (int)strcspn(path, "?"), path);
        is_set = !libcurl.url_set(transfer->url, CURLUPART_PATH, whole, CURLU_URLENCODE) &&
                 !libcurl.url_set(transfer->url, CURLUPART_QUERY, query ? query + 1 : NULL, 0);
    }
    if (is_set && server_name) {
        ORCH_AUTO_FREE char *route = orch_format("%s::%s:", server_name, host);
        transfer->route = libcurl.slist_append(NULL, route);
        is_set = !libcurl.url_set(transfer->url, CURLUPART_HOST, server_name, 0);
    }
    libcurl.free(base);
    libcurl.free(host);
    return is_set || orch_fail(session->call, ORCH_INVALID, "%s and %s make no URL", address, path);
}

static void set_tls(const OrchValue *cluster, CURL *handle)
{
    const char *ca_file = orch_get_nonempty(cluster, "ca_file"), *ca_path = orch_get_nonempty(cluster, "ca_path");
    bool verifies = !orch_get_bool(cluster, "tls_skip_verify");
    if (ca_file || ca_path) {
        libcurl.easy_setopt(handle, CURLOPT_CAINFO, ca_file);
        libcurl.easy_setopt(handle, CURLOPT_CAPATH, ca_path);
    }
    libcurl.easy_setopt(handle, CURLOPT_SSLCERT, orch_get_nonempty(cluster, "cert_file"));
    libcurl.easy_setopt(handle, CURLOPT_SSLKEY, orch_get_nonempty(cluster, "key_file"));
    libcurl.easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, (long)verifies);
    libcurl.easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, verifies ? 2L : 0L);
    /* A standby sends the caller on to the active server. The token must not then go in the clear. */
    bool is_plain = orch_skip_prefix(orch_get_string(cluster, "address"), "http://");
    libcurl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR, is_plain ? "http,https" : "https");
    libcurl.easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    libcurl.easy_setopt(handle, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
}

static bool prepare(const Session *session, Transfer *transfer, const char *path, const json_t *body)
{
    const OrchSecretRequest *request = session->request;
    const char *namespace_name = request->store_namespace && *request->store_namespace
                                     ? request->store_namespace
                                     : orch_get_string(session->cluster, "namespace");
    if (!add_header(transfer, "X-Vault-Request", "true") || !add_header(transfer, "X-Vault-Token", request->token) ||
        !add_header(transfer, "X-Vault-Namespace", namespace_name))
        return orch_fail(session->call, ORCH_INVALID, "a Vault namespace or token cannot have a line break");
    if (!set_url(session, transfer, path))
        return false;
    CURL *handle = transfer->handle;
    if (body) {
        transfer->body = orch_allocated(json_dumps(body, JSON_COMPACT));
        add_header(transfer, "Content-Type", "application/json");
        libcurl.easy_setopt(handle, CURLOPT_POSTFIELDS, transfer->body);
        libcurl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, "PUT");
    }
    set_tls(session->cluster, handle);
    libcurl.easy_setopt(handle, CURLOPT_CURLU, transfer->url);
    libcurl.easy_setopt(handle, CURLOPT_CONNECT_TO, transfer->route);
    libcurl.easy_setopt(handle, CURLOPT_HTTPHEADER, transfer->headers);
    libcurl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    libcurl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    libcurl.easy_setopt(handle, CURLOPT_TIMEOUT, (long)TIMEOUT_S);
    libcurl.easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->problem);
    libcurl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_bytes);
    libcurl.easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    libcurl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_cancelled);
    libcurl.easy_setopt(handle, CURLOPT_XFERINFODATA, session->call);
    libcurl.easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    return true;
}

static bool refuse(const Session *session, long status, const json_t *answer)
{
    ORCH_AUTO_FREE char *said =
        orch_trimmed(json_string_value(json_array_get(json_object_get(answer, "errors"), 0)) ?: "");
    /* Vault puts a count before a list of reasons. */
    const char *reason = strstr(said, "* ") ? strstr(said, "* ") + 2 : said;
    bool may_pass = status >= 500 || status == 412 || status == 429 || status == 472 || status == 473;
    return (may_pass ? orch_fail_for_now : orch_fail)(session->call,
                                                      status == 404   ? ORCH_NOT_FOUND
                                                      : status == 403 ? ORCH_DENIED
                                                                      : ORCH_FAILED,
                                                      "Vault answers %ld%s%.300s", status, *reason ? ": " : "", reason);
}

bool api_call(const Session *session, const char *path, const json_t *body, json_t **answer, long *status)
{
    __attribute__((cleanup(transfer_free)))
    Transfer transfer = {orch_allocated(libcurl.easy_init()), .url = orch_allocated(libcurl.url())};
    if (!prepare(session, &transfer, path, body))
        return false;
    CURLcode code = libcurl.easy_perform(transfer.handle);
    if (code != CURLE_OK) {
        /* libcurl's own text has times in it, which would make each attempt's event another. */
        bool is_timing = code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT || !*transfer.problem;
        return orch_fail_for_now(session->call, ORCH_UNAVAILABLE, "no answer from Vault at %s: %s",
                                 orch_get_string(session->cluster, "address"),
                                 is_timing ? libcurl.easy_strerror(code) : transfer.problem);
    }
    long own_status = 0;
    status = status ?: &own_status;
    libcurl.easy_getinfo(transfer.handle, CURLINFO_RESPONSE_CODE, status);
    *answer = transfer.answer ? json_loadb(transfer.answer, transfer.answer_size, 0, NULL) : NULL;
    if (*status / 100 != 2)
        return refuse(session, *status, *answer);
    return json_is_object(*answer) || !transfer.answer_size ||
           orch_fail_for_now(session->call, ORCH_FAILED, "what answers at %s is not Vault",
                             orch_get_string(session->cluster, "address"));
}
