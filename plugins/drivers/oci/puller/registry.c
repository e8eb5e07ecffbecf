/* Pulls an image from a registry, by the OCI distribution spec. */
#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>

#include "drivers/oci/puller/install.h"
#include "drivers/oci/puller/login.h"
#include "drivers/oci/puller/sources.h"
#include "drivers/oci/puller/trust.h"
#include "orch/util/text.h"
#include "orch/util/wait.h"

#define HUB_HOST "registry-1.docker.io"

enum {
    /* In a row, with no byte gained. */
    ATTEMPTS = 6,
    FIRST_PAUSE_MS = 250,
    HTTP_PARTIAL_CONTENT = 206,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_REQUEST_TIMEOUT = 408,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500,
};

typedef struct {
    Source source;
    const Reference *reference;
    const json_t *credentials;
    HttpSettings settings;
    int64_t deadline_ms;
    /* These two change only during the first request, when there is one thread. */
    char *base, *other_base; /* the scheme, host and any prefix; and the same with a scheme that is yet to be tried */
    bool has_answered;

    pthread_mutex_t lock;
    char *authorization;
    char *other_url, *other_authorization; /* of a host that it redirects to */
} Registry;

typedef struct {
    Stream stream;
    Registry *registry;
    char *path;
    bool is_manifest;
    int64_t size; /* -1 if it is not known */
    HttpResponse *response;
    int64_t offset;   /* of the next byte to hand on */
    int64_t position; /* of the response's next byte, which is less if the registry starts over */
    int failures;
    int64_t pause_ms; /* what the last failure asked for */
    Digest claimed;   /* Docker-Content-Digest */
    bool is_head;
} Download;

static void replace(char **text, char *next)
{
    free(*text);
    *text = next;
}

/* A registry may redirect to another, which is asked for a token without the login. Leaves the response open if it has
 * no challenge to answer. */
static bool log_in(Registry *registry, OrchCall *call, HttpResponse **response)
{
    json_auto_t *challenges = json_object();
    const char *header;
    for (size_t i = 0; (header = http_header(*response, "WWW-Authenticate", i)); i++)
        challenges_parse(header, challenges);
    if ((*response)->is_elsewhere && !json_object_get(challenges, "bearer"))
        return false;
    ORCH_AUTO_FREE char *other_url = (*response)->is_elsewhere ? orch_format("%s", http_url(*response)) : NULL;
    http_close(response);
    char *authorization = login_authorize(call, &registry->settings, challenges,
                                          other_url ? NULL : registry->credentials, registry->reference->repository);
    if (!authorization)
        return false;
    pthread_mutex_lock(&registry->lock);
    replace(other_url ? &registry->other_authorization : &registry->authorization, authorization);
    if (other_url)
        replace(&registry->other_url, orch_format("%s", other_url));
    pthread_mutex_unlock(&registry->lock);
    return true;
}

static char *copy_of(const char *text)
{
    return text ? orch_format("%s", text) : NULL;
}

static HttpResponse *send_request(const Download *download, OrchCall *call, CURLcode *cause)
{
    Registry *registry = download->registry;
    pthread_mutex_lock(&registry->lock);
    ORCH_AUTO_FREE char *authorization = copy_of(registry->authorization), *other_url = copy_of(registry->other_url);
    ORCH_AUTO_FREE char *other_authorization = copy_of(registry->other_authorization);
    pthread_mutex_unlock(&registry->lock);
    ORCH_AUTO_FREE char *url =
        orch_format("%s/v2/%s/%s", registry->base, registry->reference->repository, download->path);
    const HttpRequest request = {
        .url = url,
        .accept = download->is_manifest ? MANIFEST_TYPES : NULL,
        .authorization = authorization,
        .offset = download->offset,
        .is_verified = download->size >= 0,
        .is_head = download->is_head,
        .other_url = other_url,
        .other_authorization = other_authorization,
    };
    return http_send(call, &registry->settings, &request, cause);
}

/* The first request, which has no login, also finds out which scheme the registry speaks. */
static HttpResponse *send_first_request(const Download *download, OrchCall *call)
{
    Registry *registry = download->registry;
    CURLcode cause = CURLE_OK;
    HttpResponse *response = send_request(download, call, &cause);
    bool is_wrong_scheme =
        response ? response->status == HTTP_BAD_REQUEST : cause != CURLE_OPERATION_TIMEDOUT && cause != CURLE_OK;
    if (is_wrong_scheme && registry->other_base) {
        http_close(&response);
        free(registry->base);
        registry->base = registry->other_base;
        registry->other_base = NULL;
        response = send_request(download, call, &cause);
    }
    registry->has_answered = response != NULL;
    if (cause == CURLE_PEER_FAILED_VERIFICATION)
        orch_fail(call, ORCH_DENIED,
                  "the certificate of %s is not for that host, or not from a known authority; name a private one as "
                  "ca_file in the oci plugin's `registry` block",
                  registry->base);
    if (cause == CURLE_SSL_CACERT_BADFILE)
        orch_fail(call, ORCH_DENIED,
                  "the certificate of %s cannot be checked, since this node knows no authority; install "
                  "ca-certificates, or name one as ca_file in the oci plugin's `registry` block",
                  registry->base);
    return response;
}

/* ORCH_UNAVAILABLE stands for what is worth another attempt. */
static bool fail_for_status(Download *download, OrchCall *call, HttpResponse *response)
{
    const Registry *registry = download->registry;
    long status = response->status;
    download->pause_ms = http_retry_after_ms(response);
    ORCH_AUTO_FREE char *reason = refusal_explain(response, call);
    if (status == HTTP_NOT_FOUND)
        return orch_fail(call, ORCH_NOT_FOUND, "it was not found at %s (%s)", registry->base, reason);
    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
        return orch_fail(call, ORCH_DENIED, "%s denied access %s (%s); check the image's name and the login",
                         response->is_elsewhere ? "a host that the registry redirects to" : registry->base,
                         registry->credentials ? "with the login" : "without a login", reason);
    if (status == HTTP_TOO_MANY_REQUESTS)
        return orch_fail(call, ORCH_UNAVAILABLE, "%s limits the rate of requests (%s); log in, or use a mirror",
                         registry->base, reason);
    bool may_pass = status == HTTP_REQUEST_TIMEOUT || status >= HTTP_SERVER_ERROR;
    return orch_fail(call, may_pass ? ORCH_UNAVAILABLE : ORCH_FAILED, "%s answered with %s", registry->base, reason);
}

static bool connect_download(Download *download, OrchCall *call)
{
    Registry *registry = download->registry;
    AUTO_RESPONSE HttpResponse *response =
        registry->has_answered ? send_request(download, call, NULL) : send_first_request(download, call);
    /* A token may run out at any time. The registry gets one answer, and so does a host that it redirects to. */
    for (int is_elsewhere = false; is_elsewhere <= true; is_elsewhere++)
        if (response && response->status == HTTP_UNAUTHORIZED && response->is_elsewhere == is_elsewhere &&
            log_in(registry, call, &response))
            response = send_request(download, call, NULL);
    if (!response)
        return false;
    if (response->status / 100 != 2)
        return fail_for_status(download, call, response);
    download->position = 0;
    if (response->status == HTTP_PARTIAL_CONTENT) {
        const char *range = orch_skip_prefix(http_header(response, "Content-Range", 0), "bytes ");
        if (!range || !orch_parse_number(range, &download->position) || download->position > download->offset)
            return orch_fail(call, ORCH_FAILED, "%s resumed the download at the wrong place", registry->base);
    }
    snprintf(download->claimed.text, sizeof download->claimed.text, "%s",
             http_header(response, "Docker-Content-Digest", 0) ?: "");
    download->response = response;
    response = NULL;
    return true;
}

static ssize_t read_response(Download *download, OrchCall *call, const void **bytes)
{
    if (!download->response && !connect_download(download, call))
        return -1;
    ssize_t size;
    while ((size = download->response->body.read(&download->response->body, call, bytes)) > 0) {
        download->position += size;
        ssize_t fresh = (ssize_t)MAX(download->position - download->offset, 0);
        *bytes = (const char *)*bytes + (size - fresh);
        if (fresh > 0)
            return fresh;
    }
    if (download->offset == download->size)
        return 0;
    /* A body with no stated length ends when its connection breaks, and a range may be shorter than was asked for. */
    bool may_go_on =
        download->response->status == HTTP_PARTIAL_CONTENT || !http_header(download->response, "Content-Length", 0);
    if (size < 0 || download->offset > download->size || !may_go_on)
        return size;
    orch_fail(call, ORCH_UNAVAILABLE, "the download ended after %" PRId64 " of its %" PRId64 " bytes", download->offset,
              download->size);
    return -1;
}

static ssize_t read_download(Stream *stream, OrchCall *call, const void **bytes)
{
    Download *download = (Download *)stream;
    for (;;) {
        OrchLocalCall attempt = orch_local_call(call->cancel_fd(call));
        download->pause_ms = 0;
        ssize_t size = read_response(download, &attempt.call, bytes);
        if (size >= 0) {
            download->offset += size;
            download->failures = 0;
            return size;
        }
        http_close(&download->response);
        int64_t pause_ms = MAX(download->pause_ms, FIRST_PAUSE_MS << download->failures);
        bool is_worth_repeating = attempt.code == ORCH_UNAVAILABLE && download->registry->has_answered;
        bool has_time = orch_monotonic_ms() + pause_ms < download->registry->deadline_ms;
        if (!is_worth_repeating || !has_time || ++download->failures == ATTEMPTS) {
            orch_fail(call, attempt.code, "%s", attempt.message);
            return -1;
        }
        if (!orch_sleep(call, (int)pause_ms))
            return -1;
    }
}

static void close_download(Stream *stream)
{
    Download *download = (Download *)stream;
    http_close(&download->response);
    free(download->path);
    free(download);
}

static Download *download_new(Registry *registry, bool is_manifest, const char *name, int64_t size)
{
    Download *download = orch_allocated(malloc(sizeof *download));
    *download = (Download){{read_download, close_download},
                           registry,
                           orch_format("%s/%s", is_manifest ? "manifests" : "blobs", name),
                           is_manifest,
                           .size = size};
    return download;
}

static Stream *open_part(Source *source, OrchCall *call, const Descriptor *descriptor, bool is_manifest)
{
    (void)call;
    return &download_new((Registry *)source, is_manifest, descriptor->digest, descriptor->size)->stream;
}

/* Docker Hub counts a GET of a manifest against its limit on pulls, and not a HEAD. Any failure is left to the GET. */
static bool is_unchanged(Registry *registry, const json_t *stored)
{
    const char *digest = orch_json_text(stored, "digest");
    if (!*digest)
        return false;
    Download *download = download_new(registry, true, registry->reference->version, -1);
    AUTO_STREAM Stream *stream = &download->stream;
    OrchLocalCall quiet = orch_local_call(-1);
    download->is_head = true;
    return connect_download(download, &quiet.call) && orch_equal(download->claimed.text, digest);
}

static json_t *fetch_first_manifest(Registry *registry, OrchCall *call, Digest *digest)
{
    const Reference *reference = registry->reference;
    Download *download = download_new(registry, true, reference->version, -1);
    AUTO_STREAM Stream *stream = &download->stream;
    size_t size;
    ORCH_AUTO_FREE char *text = stream_read_all(stream, call, "its manifest", DOCUMENT_MAX_BYTES, &size);
    json_auto_t *parsed = text ? json_loadb(text, size, 0, NULL) : NULL;
    const char *wanted = reference->has_digest ? reference->version : download->claimed.text;
    /* The first schema's digest leaves out its signatures, and it is better refused for what it is. */
    bool is_first_schema = json_integer_value(json_object_get(parsed, "schemaVersion")) == 1;
    if (!text)
        return NULL;
    *digest = digest_of(wanted, text, size);
    if (is_digest(wanted) && !is_first_schema && !digest_check(call, "its manifest", digest->text, wanted))
        return NULL;
    return json_incref(parsed) ?: document_parse(call, "its manifest", text, size);
}

/* A registry on loopback may speak plain HTTP, and so may one that the operator calls insecure. */
static void choose_bases(Registry *registry, const char *address)
{
    if (strstr(address, "://")) {
        registry->base = orch_format("%s", address);
        return;
    }
    const char *host = orch_equal(address, HUB) ? HUB_HOST : address;
    char *plain = orch_format("http://%s", host), *secure = orch_format("https://%s", host);
    bool is_local = !http_is_exposed(plain);
    registry->base = is_local ? plain : secure;
    if (is_local || registry->settings.insecure)
        registry->other_base = is_local ? secure : plain;
    else
        free(plain);
}

static void registry_free(Registry *registry)
{
    free(registry->base);
    free(registry->other_base);
    free(registry->authorization);
    free(registry->other_url);
    free(registry->other_authorization);
}

bool registry_pull(OrchCall *call, const PullRequest *request, const json_t *endpoint, const Reference *reference,
                   const char *machine)
{
    ORCH_AUTO_FREE char *certs = orch_format("%s/%s", request->certs_dir, orch_json_text(endpoint, "host"));
    AUTO_TRUST Trust trust;
    if (!trust_load(call, orch_json_text(endpoint, "ca_file"), certs, &trust))
        return false;
    __attribute__((cleanup(registry_free))) Registry registry = {
        .source = {open_part},
        .reference = reference,
        .credentials = json_object_get(endpoint, "credentials"),
        .settings = {trust.ca_file, trust.cert_file, trust.key_file,
                     json_is_true(json_object_get(endpoint, "insecure")), request->silence_ms},
        .deadline_ms = orch_monotonic_ms() + request->timeout_ms,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    choose_bases(&registry, orch_json_text(endpoint, "address"));
    if (is_unchanged(&registry, request->stored))
        return record_write(call, request, request->stored);
    AUTO_IMAGE Image image = {0};
    json_auto_t *document = fetch_first_manifest(&registry, call, &image.digest);
    return document && image_resolve(&registry.source, call, machine, document, &image) &&
           image_install(&registry.source, call, request, reference, &image);
}
