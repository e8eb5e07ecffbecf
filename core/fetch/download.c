/* Downloads a file over HTTP, and checks its checksum. */
#include "fetch/download.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <inttypes.h>
#include <limits.h>
#include <strings.h>
#include <unistd.h>

#include "base/os/file.h"
#include "net/http/exchange.h"

enum {
    MOST_REDIRECTS = 10,
    CONNECT_SECONDS = 30,
    LARGEST_DIGEST_BYTES = 64,
    CHUNK_BYTES = 64 * 1024,
};

typedef struct {
    int fd;
    int64_t size, limit;
    Error *error;
} Sink;

static const struct {
    const char *name;
    gnutls_digest_algorithm_t algorithm;
} digests[] = {
    {"md5", GNUTLS_DIG_MD5}, {"sha1", GNUTLS_DIG_SHA1}, {"sha256", GNUTLS_DIG_SHA256}, {"sha512", GNUTLS_DIG_SHA512}};

static size_t on_bytes(char *bytes, size_t one, size_t size, void *context)
{
    Sink *sink = context;
    sink->size += (int64_t)(one * size);
    if (sink->limit > 0 && sink->size > sink->limit)
        sink->error = error_new(ERROR_INVALID, "it is larger than %" PRId64 " bytes, the node's artifact.http_max_size",
                                sink->limit);
    else
        sink->error = fd_write_all(sink->fd, "the download", bytes, one * size);
    return sink->error ? 0 : size;
}

/* This program runs as the agent's user, whom the agent trusts. So that a server cannot have it fetch the cluster's
 * variables into a task, the requests that follow a redirect give up that trust. */
static size_t on_header(char *line, size_t one, size_t size, void *headers)
{
    static const char location[] = "Location:";
    if (one * size < strlen(location) || strncasecmp(line, location, strlen(location)) != 0)
        return size;
    for (const struct curl_slist *each = headers; each; each = each->next)
        if (text_after(each->data, RESTRICTION_HEADER ": the"))
            return size;
    return curl_slist_append(headers, RESTRICTION_HEADER ": the request follows a redirect") ? size : 0;
}

static Error *open_scratch(const char *folder, int *fd)
{
    AUTO_FREE char *path = xasprintf("%s/.download-XXXXXX", folder);
    *fd = mkostemp(path, O_CLOEXEC);
    return *fd < 0 || unlink(path) != 0 ? error_system(errno, "cannot make a file in %s", folder) : NULL;
}

static Error *get(const FetchRequest *request, const char *url, int *fd)
{
    AUTO_STRINGS Strings lines = {0};
    VEC_EACH (pair, &request->headers) {
        vec_push(&lines, xasprintf("%s: %s", pair.key, pair.value));
        if (strpbrk(vec_last(&lines), "\r\n"))
            return error_new(ERROR_INVALID, "the header %s has a line break in it", pair.key);
    }
    TRY(open_scratch(request->root, fd));
    CURL *curl = curl_easy_init();
    if (!curl)
        return error_new(ERROR_UNAVAILABLE, "libcurl does not start");
    /* The list is never empty, so that on_header can add to it. */
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    if (!headers)
        out_of_memory();
    VEC_EACH (line, &lines)
        headers = curl_slist_append(headers, line);

    char detail[CURL_ERROR_SIZE] = "";
    Sink sink = {.fd = *fd, .limit = request->max_download_bytes};
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "orch/" ORCH_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, headers);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, request->insecure ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, request->insecure ? 0L : 2L);
    if (getenv("SSL_CERT_FILE"))
        curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)MIN(request->http_timeout_ns / MILLISECOND, INT_MAX));
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &sink);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    lseek(*fd, 0, SEEK_SET);
    if (sink.error || code == CURLE_OK)
        return sink.error;
    return error_new(ERROR_UNAVAILABLE, "%s", text_or(detail, curl_easy_strerror(code)));
}

/* From a list as sha256sum writes it, or a file that holds the one checksum. */
static Error *look_up_checksum(const FetchRequest *request, const Source *source, const char *url, char **checksum)
{
    AUTO_CLOSE int fd = -1;
    AUTO_BUF Buf text = {0};
    TRY_WRAP(get(request, url, &fd), "cannot download the checksum file");
    TRY(fd_read_all(fd, "the checksum file", MEBIBYTE, &text));
    AUTO_FREE char *path = xmemdup(source->url, strcspn(source->url, "?"));
    AUTO_STRINGS Strings lines = strings_split(buf_text(&text), '\n');
    VEC_EACH (line, &lines) {
        size_t digits = strcspn(line, " \t");
        const char *name = line + digits + strspn(line + digits, " \t*");
        if (*name ? text_equal(basename(name), basename(path)) : lines.count == 1) {
            *checksum = xmemdup(line, digits);
            return NULL;
        }
    }
    return error_new(ERROR_INVALID, "the checksum file has no line for %s", basename(path));
}

static Error *digest_file(int fd, gnutls_digest_algorithm_t algorithm, Buf *hex)
{
    gnutls_hash_hd_t hash;
    int problem = gnutls_hash_init(&hash, algorithm);
    if (problem < 0)
        return error_new(ERROR_UNSUPPORTED, "cannot compute the checksum: %s", gnutls_strerror(problem));
    char bytes[CHUNK_BYTES];
    ssize_t size;
    for (off_t offset = 0; (size = pread(fd, bytes, sizeof bytes, offset)) > 0; offset += size)
        gnutls_hash(hash, bytes, (size_t)size);
    Error *error = size < 0 ? error_system(errno, "cannot read the download") : NULL;
    uint8_t digest[LARGEST_DIGEST_BYTES];
    gnutls_hash_deinit(hash, digest);
    hex_encode(hex, digest, gnutls_hash_get_len(algorithm));
    return error;
}

/* "TYPE:HEX", or hex digits whose number tells the type. */
static Error *verify(int fd, const char *checksum)
{
    const char *colon = strchr(checksum, ':'), *wanted = colon ? colon + 1 : checksum;
    for (size_t i = 0; i < COUNT_OF(digests); i++) {
        if (strlen(wanted) != 2 * (size_t)gnutls_hash_get_len(digests[i].algorithm) ||
            (colon && text_after(checksum, digests[i].name) != colon))
            continue;
        AUTO_BUF Buf found = {0};
        TRY(digest_file(fd, digests[i].algorithm, &found));
        if (strcasecmp(buf_text(&found), wanted) == 0)
            return NULL;
        return error_new(ERROR_UNAVAILABLE, "its %s checksum is %s, but the job expects %s", digests[i].name,
                         buf_text(&found), wanted);
    }
    return error_new(ERROR_INVALID, "the checksum \"%s\" is not md5:, sha1:, sha256: or sha512: with that many digits",
                     checksum);
}

Error *download(const FetchRequest *request, const Source *source, int *fd)
{
    AUTO_FREE char *checksum = text_trimmed(string_map_get(&source->options, "checksum"));
    AUTO_FREE char *listed = NULL;
    if (text_after(checksum, "file:"))
        TRY(look_up_checksum(request, source, text_after(checksum, "file:"), &listed));
    TRY(get(request, source->url, fd));
    return *checksum ? verify(*fd, listed ? listed : checksum) : NULL;
}
