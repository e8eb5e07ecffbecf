/* Downloads a file over HTTP, and checks its checksum. */
#include "download.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <inttypes.h>
#include <limits.h>
#include <strings.h>
#include <sys/param.h>

#include "failure.h"
#include "orch/artifact.h"
#include "orch/util/text.h"

#define AFTER_REDIRECT ORCH_RESTRICTED_HEADER ": the request follows a redirect"

enum {
    MOST_REDIRECTS = 10,
    CONNECT_SECONDS = 30,
    LARGEST_DIGEST_BYTES = 64,
    LARGEST_CHECKSUM_FILE_BYTES = 1 << 20,
    CHUNK_BYTES = 64 * 1024,
    NS_PER_MS = 1000000,
};

typedef struct {
    OrchCall *call;
    int fd;
    int64_t size, limit;
    bool failed;
} Sink;

static const struct {
    const char *name;
    gnutls_digest_algorithm_t algorithm;
} digests[] = {
    {"md5", GNUTLS_DIG_MD5}, {"sha1", GNUTLS_DIG_SHA1}, {"sha256", GNUTLS_DIG_SHA256}, {"sha512", GNUTLS_DIG_SHA512}};

static bool store(Sink *sink, const char *bytes, size_t size)
{
    sink->size += (int64_t)size;
    if (sink->limit > 0 && sink->size > sink->limit)
        return orch_fail(sink->call, ORCH_INVALID,
                         "it is larger than %" PRId64 " bytes, the node's artifact.http_max_size", sink->limit);
    return write_all(sink->call, sink->fd, "the download", bytes, size);
}

static size_t on_bytes(char *bytes, size_t one, size_t size, void *context)
{
    Sink *sink = context;
    sink->failed = !store(sink, bytes, one * size);
    return sink->failed ? 0 : size;
}

/* This program runs as the agent's user, whom the agent trusts. So that a server cannot have it fetch the cluster's
 * variables into a task, the requests that follow a redirect give up that trust. */
static size_t on_header(char *line, size_t one, size_t size, void *headers)
{
    static const char location[] = "Location:";
    if (one * size < strlen(location) || strncasecmp(line, location, strlen(location)) != 0)
        return size;
    for (const struct curl_slist *each = headers; each; each = each->next)
        if (orch_equal(each->data, AFTER_REDIRECT))
            return size;
    return curl_slist_append(headers, AFTER_REDIRECT) ? size : 0;
}

static bool open_scratch(OrchCall *call, const char *folder, int *fd)
{
    ORCH_AUTO_FREE char *path = orch_format("%s/.download-XXXXXX", folder);
    *fd = mkostemp(path, O_CLOEXEC);
    return (*fd >= 0 && unlink(path) == 0) ||
           orch_fail(call, ORCH_FAILED, "cannot make a file in %s: %s", folder, strerror(errno));
}

/* The list is never empty, so that on_header can add to it. */
static struct curl_slist *list_headers(OrchCall *call, const Request *request)
{
    struct curl_slist *headers = orch_allocated(curl_slist_append(NULL, "Expect:"));
    const char *name;
    json_t *value;
    json_object_foreach(request->headers, name, value)
    {
        ORCH_AUTO_FREE char *line = orch_format("%s: %s", name, json_string_value(value) ?: "");
        if (strpbrk(line, "\r\n")) {
            orch_fail(call, ORCH_INVALID, "the header %s has a line break in it", name);
            curl_slist_free_all(headers);
            return NULL;
        }
        headers = orch_allocated(curl_slist_append(headers, line));
    }
    return headers;
}

static bool get(OrchCall *call, const Request *request, const char *url, int *fd)
{
    struct curl_slist *headers = open_scratch(call, request->root, fd) ? list_headers(call, request) : NULL;
    if (!headers)
        return false;
    CURL *curl = orch_allocated(curl_easy_init());
    char detail[CURL_ERROR_SIZE] = "";
    Sink sink = {call, *fd, .limit = request_limit(request, "http_max_size")};
    int64_t timeout_ms = request_limit(request, "http_read_timeout") / NS_PER_MS;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "orch/" PLUGIN_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, headers);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, request->insecure ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, request->insecure ? 0L : 2L);
    if (getenv("SSL_CERT_FILE"))
        curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)MIN(timeout_ms, INT_MAX));
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &sink);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    lseek(*fd, 0, SEEK_SET);
    if (sink.failed || code == CURLE_OK)
        return !sink.failed;
    return orch_fail_for_now(call, ORCH_UNAVAILABLE, "%s", *detail ? detail : curl_easy_strerror(code));
}

/* From a list as sha256sum writes it, or a file that holds the one checksum. */
static bool look_up_checksum(OrchCall *call, const Request *request, const Source *source, const char *url,
                             char **checksum)
{
    ORCH_AUTO_CLOSE int fd = -1;
    if (!get(call, request, url, &fd))
        return fail_within(call, "cannot download the checksum file");
    ORCH_AUTO_FREE char *text = orch_allocated(calloc(1, LARGEST_CHECKSUM_FILE_BYTES + 1));
    ssize_t size = read(fd, text, LARGEST_CHECKSUM_FILE_BYTES + 1);
    if (size < 0)
        return fail_to(call, "read the checksum file");
    if (size > LARGEST_CHECKSUM_FILE_BYTES)
        return orch_fail(call, ORCH_INVALID, "the checksum file is larger than %d bytes", LARGEST_CHECKSUM_FILE_BYTES);
    ORCH_AUTO_FREE char *path = orch_format("%.*s", (int)strcspn(source->url, "?"), source->url),
                        *listing = orch_trimmed(text);
    ORCH_AUTO_STRINGS OrchStrings lines = orch_split(listing, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        ORCH_AUTO_FREE char *line = orch_trimmed(lines.items[i]);
        size_t digits = strcspn(line, " \t");
        const char *name = line + digits + strspn(line + digits, " \t*");
        if (*name ? orch_equal(basename(name), basename(path)) : lines.count == 1) {
            *checksum = orch_format("%.*s", (int)digits, line);
            return true;
        }
    }
    return orch_fail(call, ORCH_INVALID, "the checksum file has no line for %s", basename(path));
}

static bool digest_file(OrchCall *call, int fd, gnutls_digest_algorithm_t algorithm, char *hex, size_t hex_size)
{
    gnutls_hash_hd_t hash;
    int problem = gnutls_hash_init(&hash, algorithm);
    if (problem < 0)
        return orch_fail(call, ORCH_FAILED, "cannot compute the checksum: %s", gnutls_strerror(problem));
    char bytes[CHUNK_BYTES];
    ssize_t size;
    for (off_t offset = 0; (size = pread(fd, bytes, sizeof bytes, offset)) > 0; offset += size)
        gnutls_hash(hash, bytes, (size_t)size);
    bool was_read = size == 0 || fail_to(call, "read the download");
    uint8_t digest[LARGEST_DIGEST_BYTES];
    gnutls_hash_deinit(hash, digest);
    gnutls_hex_encode(&(gnutls_datum_t){digest, gnutls_hash_get_len(algorithm)}, hex, &hex_size);
    return was_read;
}

/* "TYPE:HEX", or hex digits whose number tells the type. */
static bool verify(OrchCall *call, int fd, const char *checksum)
{
    const char *colon = strchr(checksum, ':'), *wanted = colon ? colon + 1 : checksum;
    for (size_t i = 0; i < ORCH_COUNT_OF(digests); i++) {
        if (strlen(wanted) != 2 * (size_t)gnutls_hash_get_len(digests[i].algorithm) ||
            (colon && orch_skip_prefix(checksum, digests[i].name) != colon))
            continue;
        char found[2 * LARGEST_DIGEST_BYTES + 1] = "";
        if (!digest_file(call, fd, digests[i].algorithm, found, sizeof found))
            return false;
        return strcasecmp(found, wanted) == 0 ||
               orch_fail_for_now(call, ORCH_FAILED, "its %s checksum is %s, but the job expects %s", digests[i].name,
                                 found, wanted);
    }
    return orch_fail(call, ORCH_INVALID,
                     "the checksum \"%s\" is not md5:, sha1:, sha256: or sha512: with that many digits", checksum);
}

bool download(OrchCall *call, const Request *request, const Source *source, int *fd)
{
    ORCH_AUTO_FREE char *checksum = orch_trimmed(source_option(source, "checksum") ?: ""), *listed = NULL;
    const char *list_url = orch_skip_prefix(checksum, "file:");
    if (list_url && !look_up_checksum(call, request, source, list_url, &listed))
        return false;
    return get(call, request, source->url, fd) && (!*checksum || verify(call, *fd, listed ?: checksum));
}
