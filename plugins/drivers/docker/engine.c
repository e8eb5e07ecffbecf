/* Speaks the Engine API through libcurl. */
#include "drivers/docker/engine.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

enum {
    /* The versions 1.N of the API that the driver was written for. */
    OLDEST_API = 40,
    NEWEST_API = 44,
    GREETING_MS = 5000,
    /* A transfer that is quiet for this long renews its call's deadline, if it has a limit of its own. */
    RENEWAL_MS = 5000,
    IDLE_MS = 3600 * 1000,
    MOST_UNUSED_BYTES = 64 << 20,
};

/* clang-format off */
#define FUNCTIONS(X) \
    X(global_init) X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_perform) X(easy_send) X(easy_recv) \
    X(easy_strerror) X(easy_cleanup) X(slist_append) X(slist_free_all) X(multi_init) X(multi_add_handle) \
    X(multi_perform) X(multi_poll) X(multi_info_read) X(multi_remove_handle) X(multi_cleanup)
/* clang-format on */
#define DECLARE(name) __typeof__(curl_##name) *name;
#define RESOLVE(name) found = found && (*(void **)&libcurl.name = dlsym(library, "curl_" #name));

static struct {
    FUNCTIONS(DECLARE)
    char load_error[256];
} libcurl;

typedef struct {
    Request *request;
    CURL *handle;
    int64_t heard_ms;
    bool satisfied;
} Transfer;

static void load_libcurl(void)
{
    void *library = dlopen(CURL_SONAME, RTLD_LAZY);
    bool found = library;
    FUNCTIONS(RESOLVE)
    if (!found || libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        snprintf(libcurl.load_error, sizeof libcurl.load_error, "%s", found ? "libcurl does not start" : dlerror());
}

static bool unreachable(const Engine *engine, OrchCall *call, Request *request, const char *reason)
{
    snprintf(request->message, sizeof request->message, "no answer from a Docker engine at %s: %s", engine->endpoint,
             reason);
    return orch_fail_for_now(call, ORCH_UNAVAILABLE, "%s", request->message);
}

bool engine_check_endpoint(const Engine *engine, OrchCall *call)
{
    const char *endpoint = engine->endpoint;
    return orch_skip_prefix(endpoint, "unix:///") || orch_skip_prefix(endpoint, "tcp://") ||
           orch_skip_prefix(endpoint, "http://") || orch_skip_prefix(endpoint, "https://") ||
           orch_fail(call, ORCH_INVALID, "the engine's endpoint must be unix:///PATH or tcp://HOST:PORT, not \"%s\"",
                     endpoint);
}

pid_t engine_pid(const Engine *engine)
{
    const char *path = orch_skip_prefix(engine->endpoint, "unix://");
    ORCH_AUTO_CLOSE int file = path ? open(path, O_PATH | O_CLOEXEC) : -1;
    ORCH_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    struct ucred peer = {0};
    if (file >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

/* Returns a handle aimed at the path, or NULL. `socket_fd` must stay open for as long as the handle is used. */
static CURL *aim(const Engine *engine, OrchCall *call, Request *request, const char *path, int *socket_fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *socket_path = orch_skip_prefix(engine->endpoint, "unix://");
    if (socket_path && (faccessat(AT_FDCWD, socket_path, W_OK, AT_EACCESS) != 0 ||
                        (*socket_fd = open(socket_path, O_PATH | O_CLOEXEC)) < 0)) {
        unreachable(engine, call, request, strerror(errno));
        return NULL;
    }
    pthread_once(&once, load_libcurl);
    if (libcurl.load_error[0]) {
        unreachable(engine, call, request, libcurl.load_error);
        return NULL;
    }
    CURL *handle = orch_allocated(libcurl.easy_init());
    bool secure = !socket_path && (engine->ca || engine->cert || orch_skip_prefix(engine->endpoint, "https://"));
    const char *address = socket_path ? "docker" : strstr(engine->endpoint, "//") + 2;
    ORCH_AUTO_FREE char *url =
        orch_format("%s://%.*s%s", secure ? "https" : "http", (int)strcspn(address, "/"), address, path);
    libcurl.easy_setopt(handle, CURLOPT_URL, url);
    libcurl.easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    libcurl.easy_setopt(handle, CURLOPT_PROXY, "");
    libcurl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    libcurl.easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    libcurl.easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    libcurl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)GREETING_MS);
    libcurl.easy_setopt(handle, CURLOPT_SSLCERT, engine->cert);
    libcurl.easy_setopt(handle, CURLOPT_SSLKEY, engine->key);
    if (engine->ca) {
        libcurl.easy_setopt(handle, CURLOPT_CAINFO, engine->ca);
        libcurl.easy_setopt(handle, CURLOPT_CAPATH, NULL);
    }
    if (socket_path) {
        ORCH_AUTO_FREE char *alias = orch_format("/proc/self/fd/%d", *socket_fd);
        bool fits = strlen(socket_path) < sizeof(struct sockaddr_un){0}.sun_path;
        libcurl.easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, fits ? socket_path : alias);
    }
    return handle;
}

static bool is_success(long status)
{
    return (status >= 200 && status < 300) || status == 304;
}

static size_t receive(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    Transfer *transfer = context;
    Request *request = transfer->request;
    transfer->heard_ms = orch_monotonic_ms();
    if (request->rest_size > MOST_UNUSED_BYTES)
        return 0;
    request->rest = orch_allocated(realloc(request->rest, request->rest_size + size + 1));
    memcpy(request->rest + request->rest_size, bytes, size);
    request->rest_size += size;
    request->rest[request->rest_size] = '\0';
    libcurl.easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &request->status);
    if (!request->consume || !is_success(request->status))
        return size;
    size_t used = request->consume(request->context, request->rest, request->rest_size);
    if ((transfer->satisfied = used == CONSUMED_ENOUGH))
        return 0;
    request->rest_size -= used;
    memmove(request->rest, request->rest + used, request->rest_size + 1);
    return size;
}

/* curl_easy_perform, but for noticing at once that the call is cancelled. */
static CURLcode perform(Transfer *transfer, OrchCall *call)
{
    const Request *request = transfer->request;
    CURLM *multi = orch_allocated(libcurl.multi_init());
    libcurl.multi_add_handle(multi, transfer->handle);
    struct curl_waitfd cancel = {.fd = call->cancel_fd(call), .events = CURL_WAIT_POLLIN};
    CURLcode code = CURLE_ABORTED_BY_CALLBACK;
    int64_t renewed_ms = transfer->heard_ms = orch_monotonic_ms();
    int limit_ms = request->timeout_ms ? (int)MIN(RENEWAL_MS, request->silence_ms ?: RENEWAL_MS) : IDLE_MS;
    for (int count; !call->cancelled(call) && libcurl.multi_perform(multi, &count) == CURLM_OK;) {
        const CURLMsg *done = libcurl.multi_info_read(multi, &count);
        int64_t now_ms = orch_monotonic_ms();
        if (done || (request->silence_ms && now_ms - transfer->heard_ms >= request->silence_ms)) {
            code = done ? done->data.result : CURLE_OPERATION_TIMEDOUT;
            break;
        }
        if (request->timeout_ms && now_ms - renewed_ms >= RENEWAL_MS) {
            call->progress(call, NULL);
            renewed_ms = now_ms;
        }
        libcurl.multi_poll(multi, &cancel, cancel.fd >= 0, limit_ms, NULL);
    }
    libcurl.multi_remove_handle(multi, transfer->handle);
    libcurl.multi_cleanup(multi);
    return transfer->satisfied ? CURLE_OK : code;
}

static bool check_response(OrchCall *call, Request *request)
{
    if (request->rest && (!request->consume || !is_success(request->status)))
        request->json = json_loadb(request->rest, request->rest_size, 0, NULL);
    if (is_success(request->status))
        return true;
    const char *text = request->json ? orch_json_text(request->json, "message") : request->rest ?: "";
    if (*text)
        snprintf(request->message, sizeof request->message, "%s", text);
    else
        snprintf(request->message, sizeof request->message, "HTTP status %ld", request->status);
    if (request->status >= 500)
        return orch_fail_for_now(call, ORCH_FAILED, "Docker failed: %s", request->message);
    return orch_fail(call, request->status == HTTP_NOT_FOUND ? ORCH_NOT_FOUND : ORCH_INVALID, "Docker refused: %s",
                     request->message);
}

static bool exchange(const Engine *engine, OrchCall *call, Request *request, const char *path)
{
    request_free(request);
    ORCH_AUTO_CLOSE int socket_fd = -1;
    Transfer transfer = {.request = request, .handle = aim(engine, call, request, path, &socket_fd)};
    CURL *handle = transfer.handle;
    if (!handle)
        return false;
    char detail[CURL_ERROR_SIZE] = "";
    ORCH_AUTO_FREE char *body = request->body ? orch_allocated(json_dumps(request->body, JSON_COMPACT)) : NULL;
    struct curl_slist *headers = orch_allocated(libcurl.slist_append(NULL, "Expect:"));
    libcurl.slist_append(headers,
                         request->upload ? "Content-Type: application/x-tar" : "Content-Type: application/json");
    if (request->header)
        libcurl.slist_append(headers, request->header);
    if (request->upload) {
        libcurl.easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        libcurl.easy_setopt(handle, CURLOPT_READDATA, request->upload);
    } else if (orch_equal(request->method, "POST")) {
        libcurl.easy_setopt(handle, CURLOPT_POSTFIELDS, body ?: "");
    }
    libcurl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    libcurl.easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    libcurl.easy_setopt(handle, CURLOPT_ERRORBUFFER, detail);
    libcurl.easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)MIN(request->timeout_ms, INT32_MAX));
    libcurl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    libcurl.easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);

    CURLcode code = perform(&transfer, call);
    libcurl.easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &request->status);
    libcurl.easy_cleanup(handle);
    libcurl.slist_free_all(headers);
    if (code == CURLE_OK)
        return check_response(call, request);
    request->status = 0;
    request->timed_out = code == CURLE_OPERATION_TIMEDOUT;
    if (call->cancelled(call))
        return orch_fail(call, ORCH_CANCELLED, "cancelled while waiting for the Docker engine");
    return unreachable(engine, call, request,
                       *detail && code != CURLE_COULDNT_CONNECT ? detail : libcurl.easy_strerror(code));
}

void request_free(Request *request)
{
    json_decref(request->json);
    free(request->rest);
    request->json = NULL;
    request->rest = NULL;
    request->rest_size = 0;
    request->status = 0;
}

static int minor_of(const json_t *version, const char *key)
{
    return (int)strtol(orch_skip_prefix(orch_json_text(version, key), "1.") ?: "0", NULL, 10);
}

bool engine_negotiate(Engine *engine, OrchCall *call, Request *request)
{
    request->timeout_ms = GREETING_MS;
    if (!engine_check_endpoint(engine, call) || !exchange(engine, call, request, "/version"))
        return false;
    int newest = minor_of(request->json, "ApiVersion");
    if (newest < OLDEST_API) {
        ORCH_AUTO_FREE char *reason = orch_format("its API has the version \"%s\", and orch needs 1.%d or later",
                                                  orch_json_text(request->json, "ApiVersion"), OLDEST_API);
        return unreachable(engine, call, request, reason);
    }
    const json_t *component = json_array_get(orch_json_at(request->json, "Components"), 0);
    engine->is_podman = orch_skip_prefix(orch_json_text(component, "Name"), "Podman") != NULL;
    engine->api_minor = MAX(MIN(newest, NEWEST_API), minor_of(request->json, "MinAPIVersion"));
    return true;
}

bool engine_request(Engine *engine, OrchCall *call, Request *request, const char *path_format, ...)
{
    AUTO_REQUEST Request greeting = {0};
    if (!engine->api_minor && !engine_negotiate(engine, call, &greeting)) {
        request_free(request);
        memcpy(request->message, greeting.message, sizeof request->message);
        return false;
    }
    char path[2048];
    int length = snprintf(path, sizeof path, "/v1.%d", engine->api_minor);
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path + length, sizeof path - (size_t)length, path_format, arguments);
    va_end(arguments);
    return exchange(engine, call, request, path);
}

bool connection_open(Engine *engine, OrchCall *call, Connection *connection)
{
    Request request = {0};
    ORCH_AUTO_CLOSE int socket_fd = -1;
    if (!(connection->handle = aim(engine, call, &request, "/", &socket_fd)))
        return false;
    libcurl.easy_setopt(connection->handle, CURLOPT_CONNECT_ONLY, 1L);
    CURLcode code = libcurl.easy_perform(connection->handle);
    if (code == CURLE_OK)
        code = libcurl.easy_getinfo(connection->handle, CURLINFO_ACTIVESOCKET, &connection->fd);
    return code == CURLE_OK || unreachable(engine, call, &request, libcurl.easy_strerror(code));
}

ssize_t connection_send(Connection *connection, const char *bytes, size_t size)
{
    size_t count = 0;
    CURLcode code = libcurl.easy_send(connection->handle, bytes, size, &count);
    return code == CURLE_AGAIN ? 0 : code == CURLE_OK ? (ssize_t)count : -1;
}

ssize_t connection_receive(Connection *connection, char *bytes, size_t size)
{
    size_t count = 0;
    CURLcode code = libcurl.easy_recv(connection->handle, bytes, size, &count);
    return code == CURLE_AGAIN ? 0 : code == CURLE_OK && count > 0 ? (ssize_t)count : -1;
}

void connection_close(Connection *connection)
{
    if (connection->handle)
        libcurl.easy_cleanup(connection->handle);
}

int64_t engine_time_ns(const char *text)
{
    struct tm fields = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
    if (!rest || fields.tm_year < 70 || fields.tm_year > 360)
        return 0;
    int64_t time_ns = timegm(&fields);
    rest += *rest == '.';
    for (int digits = 0; digits < 9; digits++)
        time_ns = time_ns * 10 + (*rest >= '0' && *rest <= '9' ? *rest++ - '0' : 0);
    struct tm zone = {0};
    strptime(rest, "%z", &zone);
    return time_ns - (int64_t)zone.tm_gmtoff * 1000000000;
}
